//! Decides which tensors go to memory. Each one that does is a kernel, and all between is computed where it is read.

mod attention;
mod consumers;
mod extremes;
mod limits;
mod producers;
mod stretch;

pub use attention::{Attention, Zeros};
pub use limits::MAX_VIEW_CHAIN;
pub use stretch::stretched_axis;

use crate::lower::Reaches;
use crate::machine::Machine;
use consumers::Regions;
use std::collections::BTreeSet;
use std::mem::take;
use tensmith_graph::{Graph, Kind, NodeId};
use tensmith_plan::Sym;

/// The nodes of one kernel.
pub struct Group {
    /// The node that it stores.
    pub root: NodeId,
    /// One contraction, or reductions over the same axes, or nothing for a map.
    pub anchors: Vec<NodeId>,
    /// What comes before the contraction, if that is the second product of attention.
    pub attention: Option<Attention>,
    /// The root's index, in the variables of the first anchor, or else in its own.
    pub index: Vec<Sym>,
    /// All that it computes, in order.
    pub nodes: Vec<NodeId>,
    /// The inputs, constants and stored tensors that it reads.
    pub reads: Vec<NodeId>,
    pub stored_because: &'static str,
}

/// For each node, why it is stored, if it is.
type Stored = Vec<Option<&'static str>>;

/// The kernels, each after those that it reads.
pub fn fuse(graph: &Graph, reaches: Reaches, machine: &Machine) -> Vec<Group> {
    let mut stored: Stored = vec![None; graph.nodes.len()];
    let mut regions = consumers::grow_regions(graph, machine);
    regions.all.iter().for_each(|region| stored[region.root] = Some(region.ends_because));
    for (last, reach) in reaches {
        if let Some(attention) = regions.of[last].and_then(|region| regions.all[region].attention.as_mut()) {
            stored[reach.node] = Some("attention reads from it which keys to visit");
            attention.reach = Some(reach);
        }
    }
    store_collectives(graph, &mut stored);
    graph.outputs.iter().for_each(|&output| stored[output] = Some("it is an output"));
    extremes::store_compared(graph, &regions, &mut stored);
    producers::store_repeated(graph, &regions, machine, &mut stored);
    limits::store_oversized(graph, &regions, &mut stored);

    (0..graph.nodes.len()).filter_map(|root| Group::of(graph, &stored, &mut regions, root)).collect()
}

impl Group {
    /// The kernel that writes `root`, if that is stored. It takes the anchors out of the root's region.
    fn of(graph: &Graph, stored: &Stored, regions: &mut Regions, root: NodeId) -> Option<Self> {
        let stored_because = stored[root]?;
        let (anchors, attention, index) = match regions.of[root].map(|region| &mut regions.all[region]) {
            Some(region) => (take(&mut region.anchors), region.attention.take(), take(&mut region.index)),
            None => (Vec::new(), None, Sym::vars(&graph[root].shape)),
        };
        let (mut nodes, mut reads, mut pending) = (BTreeSet::new(), BTreeSet::new(), vec![root]);
        pending.extend(attention.iter().filter_map(|attention| Some(attention.reach.as_ref()?.node)));
        while let Some(node) = pending.pop() {
            if node != root && is_in_memory(graph, stored, node) {
                reads.insert(node);
            } else if nodes.insert(node) {
                pending.extend(&graph[node].inputs);
            }
        }
        let [nodes, reads] = [nodes, reads].map(Vec::from_iter);
        Some(Self { root, anchors, attention, index, nodes, reads, stored_because })
    }

    /// Whether the result has an element for each value of one of these reduced variables, as a softmax's has.
    pub fn writes_along(&self, reduced: &[usize]) -> bool {
        self.index.iter().any(|i| reduced.iter().any(|&var| i.uses(var)))
    }

    pub fn gathers(&self, graph: &Graph) -> bool {
        self.nodes.iter().any(|&node| matches!(graph[node].kind, Kind::Gather { .. }))
    }
}

fn store_collectives(graph: &Graph, stored: &mut Stored) {
    for (id, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.kind.is_collective()) {
        stored[id] = Some("its elements are made all together");
        let reason = match node.kind {
            Kind::Sort => "a sort reads each key many times",
            Kind::Custom(_) => "a custom operator reads it",
            _ => continue,
        };
        for &input in &node.inputs {
            if !is_in_memory(graph, stored, input) {
                stored[input] = Some(reason);
            }
        }
    }
}

fn is_in_memory(graph: &Graph, stored: &Stored, node: NodeId) -> bool {
    stored[node].is_some() || matches!(graph[node].kind, Kind::Input(_) | Kind::Variable(_) | Kind::Constant(_))
}
