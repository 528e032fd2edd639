//! Shares out the depth of a GPU's product that has too few results to keep it busy, as a weight's gradient has.
//!
//! The parts are a batch of products, and a sum of those takes in whatever followed the whole.

use crate::axes::Axes;
use crate::fuse::Attention;
use crate::machine::{Machine, floor_power_of_two};
use crate::views::whole_axis;
use std::collections::BTreeSet;
use tensmith_graph::{Access, Graph, Kind, Node, Reducer};
use tensmith_plan::Sym;

/// A part is a multiple of the deepest stage.
const STAGE: usize = 64;
/// A shallower product takes about as long as the second launch would.
const DEEP: usize = 1024;
const SHALLOWEST_PART: usize = 256;

pub fn split_depths(graph: Graph, machine: &Machine) -> Graph {
    if machine.is_cpu() || machine.is_phone() {
        return graph;
    }
    let attentions = Attention::all(&graph, &graph.users(), machine);
    let fused: BTreeSet<_> = attentions.iter().flat_map(|(&last, found)| [last, found.product]).collect();
    graph.rewrite(|graph, old, node| match (!fused.contains(&old)).then(|| parts(graph, &node, machine)).flatten() {
        None => graph.push(node),
        Some(parts) => {
            let (extents, access) = (parts.shape[node.shape.len()..].to_vec(), Access::inside(Sym::vars(&parts.shape)));
            let (kind, inputs) = (Kind::Reduce { reducer: Reducer::Sum, extents, access }, vec![graph.push(parts)]);
            graph.push(Node { kind, inputs, ..node })
        }
    })
}

/// How many parts would repay the second launch.
fn wanted(node: &Node, axes: &Axes, machine: &Machine) -> Option<usize> {
    let depth = axes.size(&axes.summed).as_const()? as usize;
    // A free size may turn out large, and no schedule could then spare it the parts.
    let results = node.elements().as_const()? as usize;
    // The results that a multiprocessor needs to multiply at full speed.
    let share = if machine.uses_tensor_cores(node.dtype) { 128 * 64 } else { 64 * 64 };
    let parts = (share * machine.units() / results.max(1)).min(depth / SHALLOWEST_PART);
    (depth >= DEEP && parts >= 2 && node.dtype.is_float()).then(|| floor_power_of_two(parts))
}

/// The same product with one more axis, along which its longest summed variable is cut.
fn parts(graph: &Graph, node: &Node, machine: &Machine) -> Option<Node> {
    let Kind::Contract { accesses, .. } = &node.kind else { return None };
    let (rank, axes) = (node.shape.len(), Axes::new(node, accesses, 0..node.shape.len()));
    let wanted = wanted(node, &axes, machine)?;
    let cut = axes.summed.iter().copied().max_by_key(|&var| axes.space[var].as_const())?;
    let whole = axes.space[cut].as_const()? as usize;
    let unit = if axes.summed.last() == Some(&cut) { STAGE } else { 1 };
    let even = (wanted / 2 + 1..=wanted * 3 / 2).rev().filter(|count| whole.is_multiple_of(count * unit));
    let even = even.min_by_key(|count| count.abs_diff(wanted));
    let length = even.map_or_else(|| whole.div_ceil(wanted).next_multiple_of(unit), |count| whole / count);
    let count = Some(whole.div_ceil(length)).filter(|&count| count > 1)?;

    let mut extents = axes.space[rank..].to_vec();
    extents[cut - rank] = length.into();
    let shape = [&node.shape[..], &[count.into()]].concat();
    let mut vars = Sym::vars(&[&shape[..], &extents].concat());
    let part = vars.remove(rank);
    vars[cut] = part * length + &vars[cut];
    let restate = |side: usize| {
        let mut access = Access { index: accesses[side].at(&vars), padded: accesses[side].padded.clone() };
        if count * length > whole {
            // The last part overhangs, which reads zeros only where the variable is a whole axis.
            let axis = whole_axis(&graph[node.inputs[side]], &accesses[side], cut, &axes.space[cut])?;
            (!access.padded.contains(&axis)).then(|| access.padded.push(axis))?;
            access.padded.sort_unstable();
        }
        Some(access)
    };
    Some(Node { kind: Kind::Contract { extents, accesses: [restate(0)?, restate(1)?] }, shape, ..node.clone() })
}
