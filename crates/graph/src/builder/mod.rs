//! Builds a graph node by node. The operators are further methods of [`Builder`], in `ops`.

mod flow;
mod known;
mod loops;
mod rebuild;
mod require;
mod size;

pub use loops::Turn;
pub(crate) use size::{atoms, check_terms, has_modest_numbers};

use crate::error::{Result, ensure};
use crate::limits::{MAX_FREE_DIMS, MAX_NODES};
use crate::{Graph, Kind, Node, NodeId, Origin};
use known::Known;
use std::collections::HashSet;
use std::sync::Arc;
use tensmith_plan::{DType, Port, Scalar, Sym, Tensor};

/// The operator library. Each operator checks its operands and lowers to a few [kinds](Kind) of node.
///
/// A condition that depends on the free dimensions becomes a requirement of the signature.
#[derive(Default)]
pub struct Builder {
    graph: Graph,
    /// By node: the elements of a small tensor that depends on no input's data.
    known: Vec<Option<Vec<Known>>>,
    input_names: HashSet<String>,
    /// By requirement: what it keeps from being negative.
    slacks: Vec<Sym>,
    origin: Option<Arc<Origin>>,
    control: flow::Control,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    /// The free dimension of that name. Some input must have it as an extent.
    pub fn dim(&mut self, name: &str) -> Sym {
        let dims = &mut self.graph.signature.dims;
        Sym::dim(dims.iter().position(|known| known == name).unwrap_or_else(|| {
            dims.push(name.into());
            dims.len() - 1
        }))
    }

    /// Each extent is a constant or one free dimension.
    pub fn input(&mut self, name: &str, dtype: DType, shape: &[impl Clone + Into<Sym>]) -> Result<NodeId> {
        let shape = syms(shape);
        ensure!(self.input_names.insert(name.into()), "two inputs are named {name:?}");
        let free = self.graph.signature.dims.len();
        ensure!(free <= MAX_FREE_DIMS, "there are more free dimensions than the limit of {MAX_FREE_DIMS}; pin some");
        let plain = shape.iter().all(|extent| extent.as_const().is_some() || extent.as_dim().is_some());
        ensure!(plain, "each extent of input {name:?} must be a number or one free dimension");
        let id = self.push(Kind::Input(self.graph.signature.inputs.len()), &[], dtype, shape.clone())?;
        self.graph.signature.inputs.push(Port { name: name.into(), dtype, shape });
        Ok(id)
    }

    pub fn constant(&mut self, tensor: Tensor) -> Result<NodeId> {
        let (dtype, shape) = (tensor.dtype(), syms(tensor.shape()));
        self.push(Kind::Constant(tensor), &[], dtype, shape)
    }

    /// A constant with no axes.
    pub fn scalar(&mut self, value: Scalar) -> Result<NodeId> {
        self.constant(Tensor::from_fn(value.dtype(), &[], |_| value)?)
    }

    pub fn output(&mut self, name: &str, x: NodeId) {
        let port = Port { name: name.into(), dtype: self.dtype(x), shape: self.shape(x) };
        self.graph.signature.outputs.push(port);
        self.graph.outputs.push(x);
    }

    /// The graph, without the nodes that no output needs.
    pub fn finish(self) -> Graph {
        self.graph.pruned()
    }

    /// The same, with the number in that graph of each node that was added, if it is kept.
    pub fn finish_with_numbers(self) -> (Graph, Vec<Option<NodeId>>) {
        self.graph.pruned_with_numbers()
    }

    /// Says which node of the user's model the nodes added from now on come from.
    pub fn set_origin(&mut self, origin: Option<Origin>) {
        self.origin = origin.map(Arc::new);
    }

    pub(crate) fn node(&self, x: NodeId) -> &Node {
        &self.graph[x]
    }

    pub fn dtype(&self, x: NodeId) -> DType {
        self.graph[x].dtype
    }

    pub fn shape(&self, x: NodeId) -> Vec<Sym> {
        self.graph[x].shape.clone()
    }

    pub fn rank(&self, x: NodeId) -> usize {
        self.graph[x].shape.len()
    }

    /// A shape as messages write it.
    pub fn shape_text(&self, shape: &[Sym]) -> String {
        self.graph.signature.shape_text(shape)
    }

    /// The shape of a node as messages write it.
    pub fn describe(&self, x: NodeId) -> String {
        self.shape_text(&self.graph[x].shape)
    }

    pub(crate) fn extent(&self, x: NodeId, axis: usize) -> Result<Sym> {
        let shape = &self.graph[x].shape;
        ensure!(axis < shape.len(), "a tensor of shape {} has no axis {axis}", self.describe(x));
        Ok(shape[axis].clone())
    }

    /// Adds a node as it is, checking only the limits on its size. [`Graph::verify`] checks the rest.
    pub fn push(&mut self, kind: Kind, inputs: &[NodeId], dtype: DType, shape: Vec<Sym>) -> Result<NodeId> {
        ensure!(self.graph.nodes.len() < MAX_NODES, "the graph needs more nodes than the limit of {MAX_NODES}");
        self.check_size(dtype, &shape)?;
        let mut node = Node { kind, inputs: inputs.to_vec(), dtype, shape, origin: self.origin.clone() };
        let known = self.work_out(&mut node);
        self.known.push(known);
        Ok(self.graph.push(node))
    }
}

pub(crate) fn syms(values: &[impl Clone + Into<Sym>]) -> Vec<Sym> {
    values.iter().cloned().map(Into::into).collect()
}
