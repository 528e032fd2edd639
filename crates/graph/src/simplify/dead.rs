//! Dead code.

use crate::{Graph, NodeId, Statement};

impl Graph {
    /// Without the nodes that no output needs. The signature stays whole, so an unused input keeps its number.
    pub fn pruned(self) -> Graph {
        self.pruned_with_numbers().0
    }

    /// The same, with each node's new number if it is kept.
    pub(crate) fn pruned_with_numbers(mut self) -> (Graph, Vec<Option<NodeId>>) {
        let live = self.keep_live();
        let mut numbers = vec![None; live.len()];
        let graph = self.rewrite(|new, old, node| {
            numbers[old] = live[old].then(|| new.push(node));
            // Only dead nodes read a dead node, so its new number is never used.
            numbers[old].unwrap_or(NodeId::MAX)
        });
        (graph, numbers)
    }

    /// How many times each node is an operand, an output or the value of a statement.
    pub(crate) fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.nodes.len()];
        self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.outputs).for_each(|&id| counts[id] += 1);
        self.flow.iter().flat_map(Statement::values).for_each(|id| counts[id] += 1);
        counts
    }
}
