//! Chooses the order in which each tensor's axes lie in memory.
//!
//! A contraction puts its columns innermost, which for a convolution means channels last. Every other node follows
//! the input that says most about it, so a network converts on the way in and on the way out, and nowhere between.

use crate::axes::Axes;
use crate::machine::{Machine, PIECE_HALVES};
use crate::order::pick;
use crate::views::Element;
use std::cmp::Reverse;
use std::collections::HashMap;
use tensmith_graph::{Access, Graph, Kind, NodeId};
use tensmith_plan::Sym;

pub struct Layouts {
    /// For each node, its axes from outermost to innermost. Those that are never stored have one too, to pass on.
    pub orders: Vec<Vec<usize>>,
    /// For each node, the order in which its inputs are best read. It differs only where a layout is converted.
    pub reading_orders: Vec<Vec<usize>>,
    /// Whether the order goes back to a contraction, which makes it the better one to follow.
    deliberate: Vec<bool>,
}

pub fn choose(graph: &Graph, machine: &Machine) -> Layouts {
    let mut layouts = Layouts { orders: Vec::new(), reading_orders: Vec::new(), deliberate: Vec::new() };
    let channels = channels_for_tensor_cores(graph, machine);
    let exposed = crate::views::exposed(graph);
    for (id, node) in graph.nodes.iter().enumerate() {
        let row_major: Vec<usize> = (0..node.shape.len()).collect();
        let whole = Access::inside(Sym::vars(&node.shape));
        let follow = |input: NodeId, access: &Access| {
            let (address, source) = layouts.probe(graph, id, input, access);
            let informative = row_major.iter().filter(|&&axis| address.uses(axis)).count();
            ((informative, layouts.deliberate[source]), by_stride(&row_major, &address, machine))
        };
        let ((_, deliberate), order) = match &node.kind {
            Kind::View { access, .. } | Kind::Reduce { access, .. } => follow(node.inputs[0], access),
            Kind::Map(_) | Kind::Concat { .. } | Kind::Scan { .. } => {
                let choices = node.inputs.iter().rev().map(|&input| follow(input, &whole));
                choices.max_by_key(|(merit, _)| *merit).unwrap_or_default()
            }
            Kind::Gather { index, .. } if is_axis_gather(index, row_major.len()) => follow(node.inputs[0], &whole),
            Kind::Contract { accesses, .. } => {
                let (_, mut order) = follow(node.inputs[0], &accesses[0]);
                let [_, columns] = Axes::new(node, accesses, row_major.iter().copied()).free;
                order.retain(|axis| !columns.contains(axis));
                ((0, true), [order, columns].concat())
            }
            _ => ((0, false), row_major.clone()),
        };
        let mut stored = order.clone();
        if let Some(&axis) = channels.get(&id).filter(|_| !deliberate) {
            stored.sort_by_key(|&other| other == axis);
        }
        layouts.orders.push(if exposed[id] { row_major } else { stored });
        layouts.reading_orders.push(order);
        layouts.deliberate.push(deliberate);
    }
    layouts
}

/// The channel axis of each computed picture that tensor cores convolve. It is stored in any case, and they can copy it
/// only with its channels last.
fn channels_for_tensor_cores(graph: &Graph, machine: &Machine) -> HashMap<NodeId, usize> {
    let found = graph.nodes.iter().filter(|node| machine.uses_tensor_cores(node.dtype)).filter_map(|node| {
        let Kind::Contract { accesses, .. } = &node.kind else { return None };
        let (picture, summed) = (node.inputs[0], Axes::new(node, accesses, 0..node.shape.len()).summed);
        let (&channel, _) = summed.split_last().filter(|(_, taps)| !taps.is_empty())?;
        let axis = accesses[0].index.iter().position(|i| i.uses(channel))?;
        let is_computed = matches!(graph[picture].kind, Kind::Map(_));
        (is_computed && node.space()[channel].is_multiple_of(PIECE_HALVES as i64)).then_some((picture, axis))
    });
    found.collect()
}

impl Layouts {
    /// The offset of an element, if the node were stored.
    pub fn address(&self, graph: &Graph, node: NodeId, index: &[Sym]) -> Sym {
        Sym::flatten(&pick(index, &self.orders[node]), &pick(&graph[node].shape, &self.orders[node]))
    }

    /// The address that `reader` reaches through an access, in its own variables, and the node that it lies in.
    pub fn probe(&self, graph: &Graph, reader: NodeId, input: NodeId, access: &Access) -> (Sym, NodeId) {
        let element = Element::of(graph, input, access, &Sym::vars(&graph[reader].space()));
        // Chains of reshapes are cut short, as fusion will cut them: each one multiplies the expression's size.
        let steps = std::cell::Cell::new(0);
        let stop =
            |node| graph.outputs.contains(&node) || steps.replace(steps.get() + 1) >= crate::fuse::MAX_VIEW_CHAIN;
        let element = element.beneath_views(graph, stop);
        (self.address(graph, element.node, &element.index), element.node)
    }

    /// A reduction's reduced variables, outermost in memory first, and whether the last is its input's innermost axis
    /// and long enough to fill vectors.
    pub fn reduced_order(&self, graph: &Graph, node: NodeId, machine: &Machine) -> (Vec<usize>, bool) {
        let Kind::Reduce { access, extents, .. } = &graph[node].kind else { return (Vec::new(), false) };
        let (address, _) = self.probe(graph, node, graph[node].inputs[0], access);
        let (rank, space) = (graph[node].shape.len(), graph[node].space());
        let reduced: Vec<usize> = (rank..space.len()).filter(|&var| !space[var].is(1)).collect();
        let reduced = by_stride(&reduced, &address, machine);
        let stride = |var: usize| Some(machine.stride(&address, var)).filter(|&stride| stride > 0);
        let finest_kept = (0..rank).filter_map(stride).min().unwrap_or(u64::MAX);
        let is_along = reduced.last().and_then(|&var| stride(var)).is_some_and(|stride| stride < finest_kept);
        (reduced, is_along && machine.estimate(&Sym::product(extents)) >= machine.lanes().max(8))
    }
}

/// The variables from longest step to shortest. One that does not move the address keeps its place.
fn by_stride(vars: &[usize], address: &Sym, machine: &Machine) -> Vec<usize> {
    let moves = |var: &usize| machine.stride(address, *var) > 0;
    let mut moving: Vec<usize> = vars.iter().copied().filter(moves).collect();
    moving.sort_by_key(|&var| Reverse(machine.stride(address, var)));
    let mut moving = moving.into_iter();
    vars.iter().map(|var| if moves(var) { moving.next().unwrap_or(*var) } else { *var }).collect()
}

/// Whether each axis of the result stands where the same axis of the data does.
fn is_axis_gather(index: &[Sym], rank: usize) -> bool {
    index.len() == rank && index.iter().enumerate().all(|(axis, i)| (0..rank).all(|var| var == axis || !i.uses(var)))
}
