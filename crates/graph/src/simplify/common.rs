//! Common subexpressions.

use super::COMPARED_ELEMENTS;
use crate::{Graph, Kind, Node, NodeId};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Tells which nodes of a growing graph are equal, without changing it.
#[derive(Default)]
pub struct Classes {
    /// One node of each class.
    distinct: Graph,
    seen: Seen,
    classes: Vec<NodeId>,
}

type Seen = HashMap<u64, Vec<NodeId>>;

impl Classes {
    pub fn of(&mut self, graph: &Graph, id: NodeId) -> NodeId {
        for node in graph.nodes.get(self.classes.len()..=id).unwrap_or_default() {
            let inputs = node.inputs.iter().map(|&input| self.classes[input]).collect();
            self.classes.push(share(&mut self.distinct, &mut self.seen, Node { inputs, ..node.clone() }));
        }
        self.classes[id]
    }
}

/// Keeps the first of each set of equal nodes.
pub fn share_subexpressions(graph: Graph) -> Graph {
    let mut seen = Seen::new();
    graph.rewrite(|new, _, node| share(new, &mut seen, node))
}

fn share(new: &mut Graph, seen: &mut Seen, node: Node) -> NodeId {
    if matches!(&node.kind, Kind::Constant(tensor) if tensor.len() > COMPARED_ELEMENTS) {
        return new.push(node);
    }
    let alike = seen.entry(fingerprint(&node)).or_default();
    let same = |other: &Node| {
        (&other.kind, &other.inputs, other.dtype, &other.shape) == (&node.kind, &node.inputs, node.dtype, &node.shape)
    };
    alike.iter().copied().find(|&id| same(&new[id])).unwrap_or_else(|| {
        alike.push(new.nodes.len());
        new.push(node)
    })
}

/// Equal for equal nodes.
fn fingerprint(node: &Node) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&node.inputs, node.dtype, &node.shape).hash(&mut hasher);
    match &node.kind {
        Kind::Input(number) | Kind::Variable(number) | Kind::Concat { axis: number } => number.hash(&mut hasher),
        Kind::Constant(tensor) => tensor.bytes().hash(&mut hasher),
        Kind::Iota(value) => value.hash(&mut hasher),
        Kind::Map(op) => op.hash(&mut hasher),
        Kind::View { access, fill } => (access, fill).hash(&mut hasher),
        Kind::Reduce { reducer, extents, access } => (reducer, extents, access).hash(&mut hasher),
        Kind::Gather { index, extents, .. } => (index, extents).hash(&mut hasher),
        Kind::Scan { reducer, axis, .. } => (reducer, axis).hash(&mut hasher),
        Kind::Custom(custom) => (&custom.body.name, &custom.parameters).hash(&mut hasher),
        Kind::Sibling(number) => number.hash(&mut hasher),
        Kind::Sort => {}
        Kind::Scatter { reducer } => reducer.hash(&mut hasher),
        Kind::Contract { extents, accesses } => (extents, accesses).hash(&mut hasher),
    }
    hasher.finish()
}
