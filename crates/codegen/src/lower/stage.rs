//! Copies an `f32` input or output to `f16` before tensor cores read it many times.
//!
//! Those tensors must keep their dtype, and an asynchronous copy cannot convert. The copy added here is an ordinary
//! intermediate, so it is stored in half precision like any other operand.

use crate::axes::Axes;
use crate::machine::Machine;
use crate::views::base;
use tensmith_graph::{Graph, Kind};
use tensmith_plan::DType;

/// With fewer rows or columns on the other side than this, converting while loading is cheaper than a launch.
const MIN_REUSE: usize = 256;

pub fn stage_operands(graph: Graph, machine: &Machine) -> Graph {
    if !machine.uses_tensor_cores(DType::F32) {
        return graph;
    }
    let is_port =
        |node| matches!(graph[node].kind, Kind::Input(_) | Kind::Variable(_)) || graph.outputs.contains(&node);
    let from_ports: Vec<Vec<bool>> = graph
        .nodes
        .iter()
        .map(|node| node.inputs.iter().map(|&input| is_port(base(&graph, input))).collect())
        .collect();
    let mut copies = std::collections::HashMap::new();
    graph.rewrite(|graph, old, mut node| {
        if let (Kind::Contract { accesses, .. }, DType::F32) = (&node.kind, node.dtype) {
            let axes = Axes::new(&node, accesses, 0..node.shape.len());
            for side in [0, 1] {
                let input = node.inputs[side];
                if from_ports[old][side] && machine.estimate(&axes.size(&axes.free[1 - side])) >= MIN_REUSE {
                    node.inputs[side] =
                        *copies.entry(input).or_insert_with(|| super::push_cast(graph, input, DType::F32));
                }
            }
        }
        graph.push(node)
    })
}
