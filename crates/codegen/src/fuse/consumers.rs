//! Fuses consumers: each contraction or reduction takes in what follows it, for as long as one tensor sums it all up.
//!
//! That gives a product its bias, residual and activation. A reduction also takes in later reductions over the same
//! axes and the broadcasts between them, which makes one kernel of a softmax or a norm, however it was written.

use super::Attention;
use crate::machine::Machine;
use crate::views::{invert, is_plain_reduction};
use std::collections::{BTreeSet, HashMap};
use tensmith_graph::{Graph, Kind, NodeId};
use tensmith_plan::Sym;

/// Bounds a kernel's size, and with the limit on what each node may read, its arguments.
const MAX_MEMBERS: usize = 40;

pub struct Region {
    pub anchors: Vec<NodeId>,
    pub attention: Option<Attention>,
    pub root: NodeId,
    /// The root's index, in the first anchor's variables.
    pub index: Vec<Sym>,
    pub ends_because: &'static str,
}

pub struct Regions {
    pub all: Vec<Region>,
    /// The region that each node lies in.
    pub of: Vec<Option<usize>>,
}

pub fn grow_regions(graph: &Graph, machine: &Machine) -> Regions {
    let users = graph.users();
    let mut regions = Regions { all: Vec::new(), of: vec![None; graph.nodes.len()] };
    // Attention's nodes are set aside first, or its first product and its softmax would each begin a region.
    let mut attentions = Attention::all(graph, &users, machine);
    attentions.values().flat_map(|found| &found.members).for_each(|&member| regions.of[member] = Some(usize::MAX));
    for (id, node) in graph.nodes.iter().enumerate() {
        if matches!(node.kind, Kind::Contract { .. } | Kind::Reduce { .. }) && regions.of[id].is_none() {
            let (mut members, mut region) = grow(graph, &users, &regions.of, id);
            region.attention = attentions.remove(&id);
            members.extend(region.attention.iter().flat_map(|attention| &attention.members));
            members.iter().for_each(|&member| regions.of[member] = Some(regions.all.len()));
            regions.all.push(region);
        }
    }
    regions
}

fn grow(graph: &Graph, users: &[Vec<NodeId>], taken: &[Option<usize>], anchor: NodeId) -> (Vec<NodeId>, Region) {
    // Each member's index when the anchor's variables have given values.
    let mut indices = HashMap::from([(anchor, Sym::vars(&graph[anchor].shape))]);
    let (mut members, mut root) = (vec![anchor], anchor);
    let mut waiting: BTreeSet<NodeId> = users[anchor].iter().copied().collect();
    let ends_because = loop {
        let last = members[members.len() - 1];
        let Some(next) = waiting.pop_first().filter(|_| !graph.outputs.contains(&last)) else {
            break "an output is computed from it";
        };
        let index = match (taken[next], members.len() < MAX_MEMBERS) {
            (Some(_), _) => Err("its reader was fused with another product or reduction"),
            (_, false) => Err("the kernel would grow too large"),
            _ => index_of(graph, anchor, &indices, next),
        };
        match index {
            Ok(index) => indices.insert(next, index),
            Err(reason) => break reason,
        };
        members.push(next);
        // With no other reader waiting, nothing earlier is needed outside. A view costs its reader nothing to apply.
        if waiting.is_empty() && (!matches!(graph[next].kind, Kind::View { .. }) || graph.outputs.contains(&next)) {
            root = next;
        }
        waiting.extend(&users[next]);
    };
    members.retain(|&member| member <= root);
    let is_anchor = |member: &NodeId| matches!(graph[*member].kind, Kind::Contract { .. } | Kind::Reduce { .. });
    let anchors = members.iter().copied().filter(is_anchor).collect();
    (members, Region { anchors, attention: None, root, index: indices.remove(&root).unwrap_or_default(), ends_because })
}

/// The one element of `node` that follows from the members' elements, or why there is none.
fn index_of(
    graph: &Graph,
    anchor: NodeId,
    indices: &HashMap<NodeId, Vec<Sym>>,
    node: NodeId,
) -> Result<Vec<Sym>, &'static str> {
    let mut known = graph[node].inputs.iter().filter_map(|input| indices.get(input));
    let source = known.next().ok_or("its reader does not depend on it")?;
    // The anchor's input, and its index, where the anchor is a reduction that others can join.
    let whole = match &graph[anchor].kind {
        Kind::Reduce { access, .. } if is_plain_reduction(graph, anchor) => {
            Some((graph[anchor].inputs[0], &access.index))
        }
        _ => None,
    };
    match &graph[node].kind {
        Kind::Map(_) if known.all(|other| other == source) => Ok(source.clone()),
        Kind::Map(_) => Err("its reader needs two of its elements at once"),
        Kind::View { access, .. } => {
            let broadcast = whole.filter(|(input, index)| {
                graph[*input].shape == graph[node].shape && access.padded.is_empty() && access.at(index) == *source
            });
            let index = broadcast.map(|(_, index)| index.clone()).or_else(|| invert(graph, node, source));
            index.ok_or("it is sliced, padded or broadcast")
        }
        Kind::Reduce { access, .. }
            if whole.is_some()
                && graph[node].shape == graph[anchor].shape
                && graph[node].space() == graph[anchor].space()
                && is_plain_reduction(graph, node)
                && access.index == *source =>
        {
            Ok(Sym::vars(&graph[node].shape))
        }
        Kind::Reduce { .. } => Err("a reduction over other axes reads it"),
        Kind::Contract { .. } => Err("a matrix product or convolution reads it"),
        _ => Err("it is gathered from or concatenated"),
    }
}
