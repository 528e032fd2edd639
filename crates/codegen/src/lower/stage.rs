//! Copies an input or an output that tensor cores read many times, where it is `f32` or its rows are not aligned.
//!
//! Those tensors must keep their dtype and their shape, and an asynchronous copy can neither convert nor start anywhere.
//! The copy added here is an ordinary intermediate, so it is stored in half precision like any other operand.

use super::{push_cast, view};
use crate::axes::Axes;
use crate::machine::{Machine, PIECE_HALVES};
use crate::views::base;
use std::collections::HashMap;
use tensmith_graph::{Access, Graph, Kind, Node, NodeId};
use tensmith_plan::{DType, Sym};

/// With fewer rows or columns on the other side than this, converting while loading is cheaper than a launch.
const MIN_REUSE: usize = 256;

pub fn stage_operands(graph: Graph, machine: &Machine) -> Graph {
    if !machine.uses_tensor_cores(DType::F16) {
        return graph;
    }
    let is_port =
        |node| matches!(graph[node].kind, Kind::Input(_) | Kind::Variable(_)) || graph.outputs.contains(&node);
    let from_ports: Vec<Vec<bool>> = graph
        .nodes
        .iter()
        .map(|node| node.inputs.iter().map(|&input| is_port(base(&graph, input))).collect())
        .collect();
    let mut copies = HashMap::new();
    graph.rewrite(|graph, old, mut node| {
        if let Kind::Contract { accesses, .. } = &node.kind
            && machine.uses_tensor_cores(node.dtype)
        {
            let axes = Axes::new(&node, accesses, 0..node.shape.len());
            let is_large = |vars: &[usize]| machine.estimate(&axes.size(vars)) >= MIN_REUSE;
            let classes = [&axes.summed, &axes.free[0], &axes.free[1]];
            let is_for_hopper = machine.sm() == Some(90) && classes.into_iter().all(|vars| is_large(vars));
            let has_plain_rows = |access: &Access| {
                let along = access.index.last().and_then(Sym::as_var);
                access.padded.is_empty() && along.is_some_and(|var| classes.iter().any(|vars| **vars == [var]))
            };
            for side in [0, 1].into_iter().filter(|&side| from_ports[old][side] && is_large(&axes.free[1 - side])) {
                let input = node.inputs[side];
                let is_odd = graph[input].shape.last().is_some_and(|row| !row.is_multiple_of(PIECE_HALVES as i64));
                let pads = is_for_hopper && is_odd && has_plain_rows(&accesses[side]) && base(graph, input) == input;
                if pads || node.dtype == DType::F32 {
                    node.inputs[side] = *copies.entry((input, pads)).or_insert_with(|| {
                        let source = if pads { with_aligned_rows(graph, input) } else { input };
                        push_cast(graph, source, node.dtype)
                    });
                }
            }
        }
        graph.push(node)
    })
}

/// Hopper's copy engine takes rows that start on a whole piece, wherever they end.
fn with_aligned_rows(graph: &mut Graph, input: NodeId) -> NodeId {
    let Node { dtype, mut shape, origin, .. } = graph[input].clone();
    let last = shape.len() - 1;
    shape[last] = shape[last].ceil_div(PIECE_HALVES) * PIECE_HALVES;
    let kind = view(Access { index: Sym::vars(&shape), padded: vec![last] }, dtype);
    graph.push(Node { kind, inputs: vec![input], dtype, shape, origin })
}
