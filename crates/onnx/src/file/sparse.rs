//! Sparse tensors, which are a way to store weights and are made dense as they are read.

use super::Source;
use super::proto::{AttributeProto, GraphProto, NodeProto, SparseTensorProto};
use super::tensor::shape_of;
use crate::error::{Error, Result, ensure};
use crate::limits::MAX_DENSIFIED_BYTES;
use std::collections::HashSet;
use tensmith_graph::memory::check_room;
use tensmith_plan::{DType, Tensor, shape_text};

/// Turns each sparse initializer into a `Constant` node, here and in subgraphs.
pub fn as_nodes(graph: &mut GraphProto) {
    in_subgraphs(&mut graph.node);
    let mut names = HashSet::new();
    for sparse in std::mem::take(&mut graph.sparse_initializer) {
        let name = sparse.values.as_ref().map(|values| values.fields.name.clone()).unwrap_or_default();
        let sparse_tensor = Some(Box::new(sparse));
        let attribute = vec![AttributeProto { name: "sparse_value".into(), sparse_tensor, ..Default::default() }];
        names.insert(name.clone());
        graph.node.push(NodeProto { op_type: "Constant".into(), output: vec![name], attribute, ..Default::default() });
    }
    graph.input.retain(|input| !names.contains(&input.name));
}

pub fn in_subgraphs(nodes: &mut [NodeProto]) {
    let attributes = nodes.iter_mut().flat_map(|node| &mut node.attribute);
    attributes.filter_map(|attribute| attribute.g.as_deref_mut()).for_each(as_nodes);
}

impl Source<'_> {
    pub fn load_sparse(&mut self, proto: SparseTensorProto) -> Result<Tensor> {
        let shape = shape_of(&proto.dims)?;
        let values = self.load(proto.values.ok_or_else(|| Error::new("a sparse tensor has no values"))?)?;
        let indices = proto.indices.map_or_else(|| Ok(Tensor::zeros(DType::I64, &[0])?), |proto| self.load(proto))?;
        let (dtype, count) = (values.dtype(), values.len());
        let bytes = Tensor::byte_len(dtype, &shape)?;
        // Each value has a place in the flattened tensor, or else an index for each axis.
        let extents = if indices.shape().len() == 2 { shape.clone() } else { vec![bytes / dtype.size()] };
        ensure!(
            indices.dtype().is_int() && count.checked_mul(extents.len()) == Some(indices.len()),
            "a sparse tensor has {count} values, but {} indices of shape {}",
            indices.dtype(),
            shape_text(indices.shape())
        );
        self.densified = self.densified.saturating_add(bytes as u64);
        ensure!(self.densified <= MAX_DENSIFIED_BYTES, "made dense, the sparse tensors pass the limit of 4 GiB");
        check_room(bytes as u64, || format!("a sparse {dtype} tensor of shape {}", shape_text(&shape)))?;

        let mut dense = Tensor::zeros(dtype, &shape)?;
        let (into, size) = (dense.bytes_mut(), dtype.size());
        for (i, value) in values.bytes().chunks(size).enumerate() {
            let mut place = 0;
            for (axis, &extent) in extents.iter().enumerate() {
                let index = indices.get(i * extents.len() + axis).as_int();
                let is_inside = bytes > 0 && (0..extent as i128).contains(&index);
                ensure!(is_inside, "the index {index} is outside a sparse tensor of shape {}", shape_text(&shape));
                place = place * extent + index as usize;
            }
            into[place * size..][..size].copy_from_slice(value);
        }
        Ok(dense)
    }
}
