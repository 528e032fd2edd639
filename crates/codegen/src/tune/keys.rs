//! What schedules are filed under: a kernel's key, and a bucket of the free dimensions that it depends on.

use super::Bucket;
use crate::Fused;
use crate::fuse::Group;
use crate::machine::Machine;
use std::cell::RefCell;
use std::collections::BTreeSet;
use tensmith_graph::{Graph, Kind, Node, NodeId};
use tensmith_plan::Signature;
use tensmith_plan::sym::Atom;

/// A bucket's kernels are made for its largest sizes, whatever sizes they were tuned at.
pub fn machine_for(fused: &Fused, group: &Group, bucket: &Bucket) -> Machine {
    fused.machine.expecting(dims_of(&fused.graph, group).into_iter().zip(bucket.iter().map(|&top| top as i64)))
}

pub fn dims_of(graph: &Graph, group: &Group) -> BTreeSet<usize> {
    let dims = RefCell::new(BTreeSet::new());
    let note = |atom: &Atom| {
        dims.borrow_mut().extend(if let Atom::Dim(dim) = atom { Some(*dim) } else { None });
        false
    };
    group.nodes.iter().flat_map(|&node| graph[node].space()).for_each(|extent| _ = extent.mentions(&note));
    dims.into_inner()
}

/// Hashes the group as a graph of its own, in the graph's text form.
pub fn kernel_key(fused: &Fused, group: &Group) -> String {
    let Fused { graph, storage, .. } = fused;
    let members: Vec<NodeId> = group.reads.iter().chain(&group.nodes).copied().collect();
    let (mut alone, mut placing) = (Graph { signature: numbered_dims(graph), ..Graph::default() }, String::new());
    for (position, &id) in members.iter().enumerate() {
        let mut node = Node { origin: None, ..graph[id].clone() };
        if position < group.reads.len() {
            placing += if matches!(node.kind, Kind::Constant(_)) { "constant " } else { "" };
            (node.kind, node.inputs) = (Kind::Input(0), Vec::new());
        }
        node.inputs.iter_mut().for_each(|input| *input = members.iter().position(|id| id == input).unwrap_or(0));
        placing += &format!("{} {:?}\n", storage.dtypes[id], storage.layouts.orders[id]);
        alone.push(node);
    }
    hash(&format!("{alone}{placing}"))
}

pub fn numbered_dims(graph: &Graph) -> Signature {
    Signature { dims: (0..graph.signature.dims.len()).map(|dim| format!("d{dim}")).collect(), ..Signature::default() }
}

pub fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..24].into()
}
