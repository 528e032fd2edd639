//! Splits a long reduction into partial results and a reduction of those.
//!
//! That gives every unit work when there are few results, and on a CPU it gives each thread whole rows of a walk down
//! columns. It also rounds less.

use super::push_cast;
use crate::fuse::Attention;
use crate::layout::{self, Layouts};
use crate::machine::{Machine, WIDE_ROW};
use crate::order::{pick, put};
use crate::views::is_plain_reduction;
use tensmith_graph::{Access, Graph, Kind, Node, NodeId};
use tensmith_plan::{DType, Sym};

/// Each round divides the length by 32 or more.
const MAX_ROUNDS: usize = 3;
/// The longest columns, and the most elements, that a GPU's teams sum sooner than two launches would.
const TEAMS_TAKE: [usize; 2] = [2048, 1 << 22];

pub fn split_reductions(mut graph: Graph, machine: &Machine) -> Graph {
    for round in 0..MAX_ROUNDS {
        let layouts = layout::choose(&graph, machine);
        let plan = |id| plan(&graph, id, &layouts, machine, round == 0);
        let mut plans: Vec<_> = (0..graph.nodes.len()).map(plan).collect();
        // Attention sums its rows a block at a time by itself.
        let attentions = Attention::all(&graph, &graph.users(), machine);
        attentions.values().flat_map(|found| &found.members).for_each(|&member| plans[member] = None);
        if plans.iter().all(Option::is_none) {
            break;
        }
        graph = graph.rewrite(|graph, old, node| match &plans[old] {
            Some((order, chunk)) => split(graph, node, order, *chunk),
            None => graph.push(node),
        });
    }
    graph
}

/// The order of the reduced variables, and how many elements go into each partial result.
fn plan(graph: &Graph, id: NodeId, layouts: &Layouts, machine: &Machine, first: bool) -> Option<(Vec<usize>, usize)> {
    let Kind::Reduce { extents, .. } = &graph[id].kind else { return None };
    if !is_plain_reduction(graph, id) {
        return None;
    }
    let (order, along) = layouts.reduced_order(graph, id, machine);
    let (length, results) = (Sym::product(extents), graph[id].elements());
    // An area of free size soon has millions of elements, and one running sum would round most of them away.
    let is_area = first && extents.iter().filter(|extent| extent.as_const().is_none()).count() > 1;
    // Where only the length is free, it is what makes the tensor large.
    let unbounded = is_area || (first && length.as_const().is_none() && results.as_const().is_some());
    let (length, results) =
        (machine.estimate(&length).max(if unbounded { 1 << 16 } else { 0 }), machine.estimate(&results));
    let chunk = match (along, machine.is_cpu()) {
        (true, _) if length >= 1 << 15 && results < 2 * machine.units() => 1 << 12,
        (false, false)
            if machine.has_teams() && length <= TEAMS_TAKE[0] && length.saturating_mul(results) <= TEAMS_TAKE[1] =>
        {
            return None;
        }
        (false, true) if length >= 256 && length.saturating_mul(results) >= 1 << 17 => {
            if results < WIDE_ROW {
                32
            } else {
                128
            }
        }
        (false, false) if length >= 256 && results < machine.units() * 512 => {
            // No more parts than keep the device busy, since each is written and read again.
            let parts = (machine.units() * 2048 / results.max(1)).min(2 * length.isqrt());
            32.max(length / parts).next_power_of_two()
        }
        _ if is_area => 1 << 12,
        _ => return None,
    };
    (results > 0).then_some((order, chunk))
}

fn split(graph: &mut Graph, node: Node, order: &[usize], chunk: usize) -> NodeId {
    let Kind::Reduce { reducer, access, .. } = node.kind.clone() else { return graph.push(node) };
    let (rank, reduced) = (node.shape.len(), pick(&node.space(), order));
    let parts = Sym::product(&reduced).ceil_div(chunk);
    let dtype = if node.dtype == DType::F16 { DType::F32 } else { node.dtype };
    let input = if dtype == node.dtype { node.inputs[0] } else { push_cast(graph, node.inputs[0], dtype) };

    let shape = [&node.shape[..], std::slice::from_ref(&parts)].concat();
    let position = Sym::var(rank, &parts) * chunk + Sym::var(rank + 1, chunk);
    let mut vars = Sym::vars(&node.space());
    put(&mut vars, order, position.unflatten(&reduced));
    // The last chunk may run past the end of the outermost reduced axis.
    let padded = (0..access.index.len()).filter(|&axis| access.index[axis].uses(order[0])).collect();
    let kind =
        Kind::Reduce { reducer, extents: vec![chunk.into()], access: Access { index: access.at(&vars), padded } };
    let access = Access::inside(Sym::vars(&shape));
    let partial = graph.push(Node { kind, inputs: vec![input], dtype, shape, origin: node.origin.clone() });

    let (kind, result) = (Kind::Reduce { reducer, extents: vec![parts], access }, node.dtype);
    let total = graph.push(Node { kind, inputs: vec![partial], dtype, ..node });
    if dtype == result { total } else { push_cast(graph, total, result) }
}
