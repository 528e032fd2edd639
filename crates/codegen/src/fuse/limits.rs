//! Cuts kernels that would take too many arguments, too long to build, or too much stack to generate.

use super::consumers::Regions;
use super::{Stored, is_in_memory};
use std::collections::BTreeSet;
use tensmith_graph::{Graph, Kind, NodeId};
use tensmith_plan::sym::Atom;

/// The buffers that one node's expression may read. With the 40 nodes after an anchor, a kernel stays near 100
/// arguments, within the 1,024 bytes and 128 arguments that every OpenCL device takes. A bicubic resize, with a table of
/// positions and one of weights for each tap, reads 17.
const MAX_READS: usize = 18;
const MAX_NODES: usize = 100;
/// Each reshape multiplies the size of the index expressions under it.
pub const MAX_VIEW_CHAIN: usize = 6;
const MAX_RESHAPES: usize = 3;

/// What a node brings into the kernel that reads it.
#[derive(Clone, Default)]
struct Expression {
    reads: BTreeSet<NodeId>,
    nodes: BTreeSet<NodeId>,
    reshapes: usize,
}

pub fn store_oversized(graph: &Graph, regions: &Regions, stored: &mut Stored) {
    let mut expressions: Vec<Expression> = Vec::with_capacity(graph.nodes.len());
    for (id, node) in graph.nodes.iter().enumerate() {
        let mut expression = combine(graph, id, &expressions, stored);
        if expression.reads.len() > MAX_READS
            || expression.nodes.len() > MAX_NODES
            || expression.reshapes > MAX_RESHAPES
        {
            for &input in &node.inputs {
                // A broadcast is cut beneath itself, so that only the small tensor is stored.
                let base = crate::views::base(graph, input);
                let cut = if expressions[input].reshapes >= MAX_RESHAPES || is_in_memory(graph, stored, base) {
                    input
                } else {
                    base
                };
                let worthwhile = cut == base
                    || expressions[input].reshapes >= MAX_RESHAPES
                    || expressions[input].nodes.len() > MAX_VIEW_CHAIN;
                if worthwhile && regions.of[cut].is_none() && !is_in_memory(graph, stored, cut) {
                    stored[cut] = Some("the kernel would grow too large");
                    expressions[input] = Expression { reads: [cut].into(), ..Expression::default() };
                }
            }
            expression = combine(graph, id, &expressions, stored);
        }
        expressions.push(expression);
    }
}

fn combine(graph: &Graph, id: NodeId, expressions: &[Expression], stored: &Stored) -> Expression {
    let mut sum = Expression { nodes: [id].into(), ..Expression::default() };
    for &input in &graph[id].inputs {
        if matches!(&graph[input].kind, Kind::Constant(tensor) if tensor.len() == 1) {
            continue;
        } else if is_in_memory(graph, stored, input) {
            sum.reads.insert(input);
        } else {
            sum.reads.extend(&expressions[input].reads);
            sum.nodes.extend(&expressions[input].nodes);
            sum.reshapes = sum.reshapes.max(expressions[input].reshapes);
        }
    }
    if let Kind::View { access, .. } = &graph[id].kind {
        let atoms = access.index.iter().flat_map(|i| i.terms()).flat_map(|term| &term.factors);
        sum.reshapes += usize::from(atoms.into_iter().any(|atom| matches!(atom, Atom::Binary(..))));
    }
    sum
}
