//! Dead code.

use crate::{Graph, NodeId, Statement};
use std::collections::HashMap;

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

    /// Which nodes an output or a size needs. Statements that serve none of them are dropped.
    fn keep_live(&mut self) -> Vec<bool> {
        let (mut pending, mut written) = (self.outputs.clone(), HashMap::<_, Vec<_>>::new());
        for statement in &self.flow {
            match statement {
                Statement::Measure { value, .. } => pending.push(*value),
                Statement::Assign(all) => {
                    all.iter().for_each(|one| written.entry(one.variable).or_default().push(one.value))
                }
                _ => {}
            }
        }
        let mut live = vec![false; self.nodes.len()];
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut live[id], true) {
                pending.extend(self.nodes[id].inputs.iter().chain(written.get(&id).into_iter().flatten()));
            }
        }
        self.flow.retain_mut(|statement| match statement {
            Statement::Keep(values) => {
                values.retain(|&value| live[value]);
                !values.is_empty()
            }
            Statement::Assign(assignments) => {
                assignments.retain(|assignment| live[assignment.variable]);
                !assignments.is_empty()
            }
            _ => true,
        });
        live
    }

    /// How many times each node is an operand, an output or the value of a statement.
    pub(crate) fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.nodes.len()];
        self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.outputs).for_each(|&id| counts[id] += 1);
        self.flow.iter().flat_map(Statement::values).for_each(|id| counts[id] += 1);
        counts
    }
}
