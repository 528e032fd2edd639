//! How tensors are kept in memory: their layout, and under `f16` precision, which of them are halves.

use crate::fuse::Group;
use crate::layout::Layouts;
use crate::machine::Machine;
use crate::views::base;
use tensmith_graph::{Graph, Kind, NodeId, Reducer};
use tensmith_plan::DType;

pub struct Storage {
    pub layouts: Layouts,
    /// For each node.
    pub dtypes: Vec<DType>,
}

/// A tensor is halved if a contraction reads it, or if one wrote it and no softmax or norm reads it. Those keep `f32`
/// inputs, as attention masks and residual streams overflow a half. So does all that has nothing to do with products.
pub fn choose(graph: &Graph, groups: &[Group], layouts: Layouts, machine: &Machine) -> Storage {
    let mut halved = vec![false; graph.nodes.len()];
    for group in groups {
        halved[group.root] =
            group.anchors.first().is_some_and(|&anchor| matches!(graph[anchor].kind, Kind::Contract { .. }));
        let is_norm = group.anchors.first().is_some_and(|&anchor| {
            group.writes_along(&Vec::from_iter(graph[anchor].shape.len()..graph[anchor].space().len()))
        });
        if is_norm || group.anchors.len() > 1 || group.attention.is_some() {
            group.reads.iter().for_each(|&read| halved[read] = false);
        }
    }
    for node in graph.nodes.iter().filter(|node| matches!(node.kind, Kind::Contract { .. })) {
        node.inputs.iter().for_each(|&operand| halved[base(graph, operand)] = true);
    }
    let mut dtypes: Vec<DType> = graph.nodes.iter().map(|node| node.dtype).collect();
    let exposed = crate::views::exposed(graph);
    // A scatter adds up in its result's own memory.
    let is_free = |root: usize| !exposed[root] && !graph[root].kind.is_collective();
    for group in groups.iter().filter(|group| halved[group.root] && is_free(group.root)) {
        dtypes[group.root] = machine.multiplied_as(dtypes[group.root]);
    }
    // A product that is only summed, as the parts of a deep one are, is not rounded first.
    let users = graph.users();
    for &Group { root, .. } in groups.iter().filter(|group| group.anchors == [group.root] && is_free(group.root)) {
        let is_summed = |&user: &NodeId| matches!(graph[user].kind, Kind::Reduce { reducer: Reducer::Sum, .. });
        if matches!(graph[root].kind, Kind::Contract { .. })
            && dtypes[root] == DType::F16
            && users[root].iter().all(is_summed)
        {
            dtypes[root] = DType::F32;
        }
    }
    Storage { layouts, dtypes }
}
