//! Fuses producers: a node is computed where it is read, unless that would repeat real work.

use super::consumers::Regions;
use super::{Stored, stretched_axis};
use crate::machine::Machine;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use tensmith_graph::{Graph, Kind, Node, NodeId, Op};

/// Work up to this cost is cheaper to repeat than to store and load.
const CHEAP: usize = 2;
/// The same for a single value, such as a scale. A kernel works that out before its loops, which beats a launch.
const CHEAP_ONCE: usize = 32;
/// The same for what a large GPU would only do twice, such as the exponentials of a long softmax.
const CHEAP_TWICE: usize = 4;
/// A GPU works out a vector that comes from sizes alone, such as a resize's coordinates, up to this many times rather
/// than launch a kernel for it.
const TABLE_READS: f64 = 4.0;
/// A contraction loads each operand once for each tile of the other. The exact count does not matter.
const OPERAND_READS: f64 = 4.0;

/// How many elements of a node each distinct way of reaching it asks for. Readers that reach it the same way, in the
/// same kernel and at the same index, share one computation.
type Demand = BTreeMap<u64, f64>;

pub fn store_repeated(graph: &Graph, regions: &Regions, machine: &Machine, stored: &mut Stored) {
    let costs = costs(graph, stored, machine);
    let mut demands = vec![Demand::new(); graph.nodes.len()];
    let mut feeds_tensor_cores = vec![false; graph.nodes.len()];
    let (mut feeds_words, unpacks) = (feeds_tensor_cores.clone(), unpacked_weights(graph));
    let is_table = tables(graph);
    let elements = |node: NodeId| machine.estimate(&graph[node].elements()) as f64;
    // The ways by which the kernels that have no anchor reach their own index.
    let mut maps = BTreeSet::<u64>::new();
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        let mut demand = std::mem::take(&mut demands[id]);
        let computes = matches!(node.kind, Kind::Map(_) | Kind::Gather { .. } | Kind::Concat { .. });
        let reads = demand.values().sum::<f64>() / elements(id);
        let cheap = match () {
            _ if is_single_map(node) => CHEAP_ONCE,
            _ if !machine.is_cpu() && is_table[id] && reads <= TABLE_READS => CHEAP_ONCE,
            _ if machine.has_teams() && reads <= 2.0 => CHEAP_TWICE,
            _ => CHEAP,
        };
        if computes && regions.of[id].is_none() && stored[id].is_none() {
            if feeds_tensor_cores[id] {
                stored[id] = Some("tensor cores copy their operands straight from memory");
            } else if feeds_words[id] {
                stored[id] = Some("a product of bytes reads them four at a time");
            } else if costs[id] > cheap && !unpacks[id] && reads > 1.5 {
                stored[id] = Some("each element is read several times");
            }
        }
        if stored[id].is_some() || regions.of[id].is_some() {
            let kernel = regions.of[id].map_or(id, |region| regions.all[region].root);
            let count = match node.kind {
                Kind::Reduce { .. } => machine.estimate(&tensmith_plan::Sym::product(&node.space())) as f64,
                _ => elements(id),
            };
            demand = Demand::from([(route(kernel as u64, count as usize), count)]);
            maps.extend(demand.keys().filter(|_| regions.of[id].is_none() && !node.kind.is_collective()));
        }
        let is_held = demand.keys().all(|way| maps.contains(way)) && stretched_axis(graph, machine, id).is_some();
        for (position, &input) in node.inputs.iter().enumerate() {
            let same_index = match node.kind {
                Kind::Map(_) | Kind::Reduce { .. } => true,
                Kind::Gather { .. } => position > 0,
                _ => false,
            };
            for (&way, &count) in &demand {
                if is_held && position == 0 {
                    // Each tap of a blend computes it once a run, which is cheaper than a pass through memory.
                    demands[input].insert(route(way, input), elements(input));
                    continue;
                }
                let is_operand = matches!(node.kind, Kind::Contract { .. });
                let count = match node.kind {
                    _ if is_operand => OPERAND_READS * elements(input),
                    // A position is read once for each column, or once by each thread.
                    Kind::Scatter { .. } if position == 1 => elements(node.inputs[2]),
                    Kind::Scatter { .. } => elements(input),
                    _ => count,
                };
                demands[input].insert(if same_index { way } else { route(way, id) }, count);
            }
            feeds_words[input] |= match node.kind {
                Kind::Contract { .. } => node.dtype.is_int() && !unpacks[input],
                Kind::View { .. } => feeds_words[id] && stored[id].is_none(),
                _ => false,
            };
            feeds_tensor_cores[input] |= match node.kind {
                Kind::Contract { .. } => machine.uses_tensor_cores(node.dtype),
                Kind::View { .. } => feeds_tensor_cores[id] && stored[id].is_none(),
                _ => false,
            };
        }
    }
}

/// For each node, whether it is made from constants alone, some of them bytes. Such weights were left unfolded to keep
/// them small, and storing them in each run would cost more memory traffic than working them out again. The same goes
/// for the scales and zero points that are spread out to meet them.
fn unpacked_weights(graph: &Graph) -> Vec<bool> {
    let mut sources: Vec<Option<bool>> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        sources.push(match node.kind {
            Kind::Constant(_) | Kind::Iota(_) => Some(node.dtype.is_byte()),
            Kind::Map(_) | Kind::View { .. } | Kind::Gather { .. } => {
                node.inputs.iter().try_fold(false, |any, &i| Some(any | sources[i]?))
            }
            _ => None,
        });
    }
    let mut unpacks: Vec<bool> = sources.into_iter().map(|source| source == Some(true)).collect();
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        if unpacks[id] {
            node.inputs.iter().for_each(|&input| unpacks[input] = true);
        }
    }
    unpacks
}

/// For each node, whether it is a scalar or a vector that is made from sizes and constants alone.
fn tables(graph: &Graph) -> Vec<bool> {
    let mut is_table = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        let is_plain = matches!(node.kind, Kind::Constant(_) | Kind::Iota(_) | Kind::Map(_) | Kind::View { .. });
        is_table.push(is_plain && node.shape.len() <= 1 && node.inputs.iter().all(|&input| is_table[input]));
    }
    is_table
}

fn is_single_map(node: &Node) -> bool {
    matches!(node.kind, Kind::Map(_)) && node.shape.is_empty()
}

fn route(way: u64, step: usize) -> u64 {
    let mut hasher = DefaultHasher::new();
    (way, step).hash(&mut hasher);
    hasher.finish()
}

/// What one element costs if nothing more is stored: one for a simple operation, and one for each extra large load.
fn costs(graph: &Graph, stored: &Stored, machine: &Machine) -> Vec<usize> {
    use Op::*;
    let mut costs: Vec<usize> = Vec::with_capacity(graph.nodes.len());
    for (id, node) in graph.nodes.iter().enumerate() {
        let is_large = |&&input: &&NodeId| {
            let size = |node: NodeId| machine.estimate(&graph[node].elements());
            size(crate::views::base(graph, input)) >= size(id)
        };
        let own = match node.kind {
            _ if is_single_map(node) => 1,
            Kind::Map(op) if op.is_function() || matches!(op, Div | Rem | Pow | Threefry(_)) => CHEAP + 1,
            Kind::Gather { .. } | Kind::Concat { .. } => CHEAP + 1,
            Kind::Map(_) => node.inputs.iter().filter(is_large).count().max(1).pow(2),
            _ => 0,
        };
        let is_hoisted = |input: NodeId| is_single_map(&graph[input]) && !node.shape.is_empty();
        let inlined = node.inputs.iter().filter(|&&input| stored[input].is_none() && !is_hoisted(input));
        costs.push(inlined.map(|&input| costs[input]).fold(own, usize::saturating_add));
    }
    costs
}
