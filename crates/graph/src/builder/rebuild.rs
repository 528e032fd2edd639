//! Rewrites a graph with the operator library at hand.

use super::Builder;
use crate::error::Result;
use crate::{Graph, Node, NodeId};

impl Builder {
    /// As [`Graph::rewrite`]. The nodes that `rule` adds take the origin of the one that they stand for.
    pub(crate) fn rebuild(old: Graph, mut rule: impl FnMut(&mut Self, Node) -> Result<NodeId>) -> Result<Graph> {
        let (mut builder, mut failure) = (Self::new(), None);
        let new = old.rewrite(|graph, _, node| {
            builder.origin = node.origin.clone();
            std::mem::swap(&mut builder.graph, graph);
            let id = if failure.is_none() { rule(&mut builder, node) } else { Ok(0) };
            std::mem::swap(&mut builder.graph, graph);
            id.map_err(|error| failure = Some(error)).unwrap_or(0)
        });
        failure.map_or_else(|| Ok(new.pruned()), Err)
    }

    /// Adds a node as it is.
    pub(crate) fn keep(&mut self, node: Node) -> NodeId {
        self.known.push(None);
        self.graph.push(node)
    }

    pub(crate) fn nodes(&self) -> &[Node] {
        &self.graph.nodes
    }
}
