//! Graph rewrites that depend on the target, and leave only what the templates do well.

mod channels;
mod demote;
mod depth;
mod flow;
mod outputs;
mod reach;
mod scales;
mod scan;
mod scatter;
mod siblings;
mod split;
mod stage;
pub mod winograd;

pub use channels::widen_channels;
pub use demote::demote_contractions;
pub use depth::split_depths;
pub use flow::store_flow_values;
pub use outputs::separate_outputs;
pub use reach::{Reach, Reaches, find_reaches};
pub use scales::move_scales;
pub use scan::split_scans;
pub use scatter::{is_atomic, order_scatters};
pub use siblings::merge_siblings;
pub use split::split_reductions;
pub use stage::stage_operands;
pub use winograd::transform_convolutions;

use tensmith_graph::{Access, Graph, Kind, Node, NodeId, Op};
use tensmith_plan::{DType, Scalar, Tensor, TensorError};

/// Rewrites a graph by a rule that may fail, and that gives `None` to keep a node. What is left unused is dropped.
fn try_rewrite<E>(
    graph: Graph,
    mut rule: impl FnMut(&mut Graph, NodeId, &Node) -> Result<Option<NodeId>, E>,
) -> Result<Graph, E> {
    let mut outcome = Ok(());
    let graph = graph.rewrite(|graph, old, node| {
        let replacement = rule(graph, old, &node).unwrap_or_else(|error| {
            outcome = Err(error);
            None
        });
        replacement.unwrap_or_else(|| graph.push(node))
    });
    outcome.map(|()| graph.pruned())
}

/// A view whose padding, if it has any, is zero.
fn view(access: Access, dtype: DType) -> Kind {
    Kind::View { access, fill: Scalar::int(dtype, 0) }
}

/// Adds a cast. To the node's own dtype it is a copy.
fn push_cast(graph: &mut Graph, input: NodeId, dtype: DType) -> NodeId {
    let Node { shape, origin, .. } = graph[input].clone();
    graph.push(Node { kind: Kind::Map(Op::Cast), inputs: vec![input], dtype, shape, origin })
}

/// Adds one number in every element, with the shape and the origin of `like`.
fn push_number(graph: &mut Graph, like: &Node, value: Scalar) -> Result<NodeId, TensorError> {
    let like = Node { dtype: value.dtype(), ..like.clone() };
    let inputs = vec![push_constant(graph, &like, Tensor::from_fn(like.dtype, &[], |_| value)?)];
    Ok(graph.push(Node { kind: view(Access::inside(Vec::new()), like.dtype), inputs, ..like }))
}

/// Adds a constant, with the dtype and the origin of `like`.
fn push_constant(graph: &mut Graph, like: &Node, tensor: Tensor) -> NodeId {
    let shape = tensor.shape().iter().map(|&extent| extent.into()).collect();
    graph.push(Node { kind: Kind::Constant(tensor), inputs: Vec::new(), shape, ..like.clone() })
}
