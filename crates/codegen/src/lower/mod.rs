//! Graph rewrites that depend on the target, and leave only what the templates do well.

mod demote;
mod flow;
mod outputs;
mod scan;
mod scatter;
mod siblings;
mod split;
mod stage;
pub mod winograd;

pub use demote::demote_contractions;
pub use flow::store_flow_values;
pub use outputs::separate_outputs;
pub use scan::split_scans;
pub use scatter::{is_atomic, order_scatters};
pub use siblings::merge_siblings;
pub use split::split_reductions;
pub use stage::stage_operands;

use tensmith_graph::{Graph, Kind, Node, NodeId, Op};
use tensmith_plan::{DType, Tensor};

/// Adds a cast. To the node's own dtype it is a copy.
fn push_cast(graph: &mut Graph, input: NodeId, dtype: DType) -> NodeId {
    let Node { shape, origin, .. } = graph[input].clone();
    graph.push(Node { kind: Kind::Map(Op::Cast), inputs: vec![input], dtype, shape, origin })
}

/// Adds a constant, with the dtype and the origin of `like`.
fn push_constant(graph: &mut Graph, like: &Node, tensor: Tensor) -> NodeId {
    let shape = tensor.shape().iter().map(|&extent| extent.into()).collect();
    graph.push(Node { kind: Kind::Constant(tensor), inputs: Vec::new(), shape, ..like.clone() })
}
