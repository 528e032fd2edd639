//! The memory that a run will take, worked out before it starts.

use super::reader::Reader;
use super::{name, run_start, space};
use crate::error::Result;
use crate::memory::check_room;
use crate::points::count;
use crate::{Graph, Kind, Node};
use tensmith_plan::shape_text;

/// Refuses a run whose peak the machine has no room for, and names the node at that peak.
pub fn check(graph: &Graph, dims: &[i64]) -> Result<()> {
    let mut uses = graph.use_counts();
    // In bytes. These are wide enough that no sum of sizes overflows.
    let (mut held, mut live, mut peak) = (Vec::new(), 0u128, (0u128, 0));
    let mut elements = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        let space = space(node, dims);
        elements.push(count(&space[..node.shape.len()]) as u128);
        let given = matches!(node.kind, Kind::Input(_) | Kind::Constant(_));
        held.push(if given { 0 } else { elements[id] * node.dtype.size() as u128 });
        live += held[id];
        let operands = node.inputs.iter().map(|&input| elements[input]).sum();
        let need = live + if elements[id] == 0 { 0 } else { scratch(node, &space, operands) };
        if need > peak.0 {
            peak = (need, id);
        }
        for &input in &node.inputs {
            uses[input] -= 1;
            live -= if uses[input] == 0 { held[input] } else { 0 };
        }
    }
    check_room(peak.0.try_into().unwrap_or(u64::MAX), || {
        let node = &graph[peak.1];
        let shape = shape_text(&space(node, dims)[..node.shape.len()]);
        format!("to compute {}, with a {} tensor of shape {shape}, the reference", name(graph, peak.1), node.dtype)
    })
}

/// The bytes that a node takes only while it is evaluated.
fn scratch(node: &Node, space: &[usize], operand_elements: u128) -> u128 {
    let reduced = &space[node.shape.len()..];
    match &node.kind {
        Kind::View { access, .. } => Reader::bytes(access, run_start(space), &space[run_start(space)..]),
        Kind::Reduce { access, .. } => Reader::bytes(access, node.shape.len(), reduced),
        Kind::Contract { accesses, .. } => {
            let tables: u128 = accesses.iter().map(|access| Reader::bytes(access, node.shape.len(), reduced)).sum();
            tables + operand_elements * size_of::<f64>() as u128
        }
        Kind::Sort => space.last().map_or(0, |&length| length as u128 * size_of::<(u64, usize)>() as u128),
        Kind::Scatter { .. } => count(space) as u128 * size_of::<f64>() as u128,
        _ => 0,
    }
}
