//! Identities that hold for every value, infinities and signed zeros included.

use super::single_value;
use crate::{Graph, Kind, Node, NodeId, Op};
use tensmith_plan::{Scalar, Sym};

pub fn apply_identities(graph: Graph) -> Graph {
    graph.rewrite(|new, _, mut node| {
        if node.kind == Kind::Map(Op::Pow) && operand_is(new, &node, 1, 2) {
            node.kind = Kind::Map(Op::Mul);
            node.inputs[1] = node.inputs[0];
        }
        equal_input(new, &node).unwrap_or_else(|| new.push(node))
    })
}

fn operand_is(graph: &Graph, node: &Node, operand: usize, value: i128) -> bool {
    single_value(graph, node.inputs[operand]) == Some(Scalar::int(node.dtype, value))
}

/// The input that the node merely copies.
fn equal_input(graph: &Graph, node: &Node) -> Option<NodeId> {
    let is = |operand, value| operand_is(graph, node, operand, value);
    let first = &graph[*node.inputs.first()?];
    let operand = match &node.kind {
        Kind::Map(Op::Mul | Op::Div | Op::Pow) if is(1, 1) => 0,
        Kind::Map(Op::Mul) if is(0, 1) => 1,
        Kind::Map(Op::Sub) if is(1, 0) => 0,
        // Not for floats, where -0 + 0 is +0.
        Kind::Map(Op::Add) if node.dtype.is_int() && is(1, 0) => 0,
        Kind::Map(Op::Add) if node.dtype.is_int() && is(0, 0) => 1,
        Kind::Map(Op::Cast | Op::Detach) if first.dtype == node.dtype => 0,
        Kind::Map(Op::Select) => 2 - single_value(graph, node.inputs[0])?.bits() as usize,
        Kind::View { access, .. } if first.shape == node.shape && access.index == Sym::vars(&node.shape) => 0,
        Kind::Concat { .. } if node.inputs.len() == 1 => 0,
        _ => return None,
    };
    Some(node.inputs[operand])
}
