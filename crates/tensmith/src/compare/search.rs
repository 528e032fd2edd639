//! Finds the first node that differs, by bisecting on prefixes of the model.
//!
//! Making every tensor an output would undo the fusion and the halving that are under test. A prefix is compiled as the
//! model is, and gives only the tensors that the rest of the model would read, so an error on any branch shows.

use super::halves::{Halves, Suspect};
use super::measure::Ruler;
use super::oracle::Oracle;
use super::{Case, Culprit, Difference, Overflow};
use crate::engine::Engine;
use crate::{Progress, Result};
use tensmith_graph::{Graph, Kind, NodeId};
use tensmith_onnx::Traced;
use tensmith_plan::Port;

struct Search<'a> {
    case: &'a Case<'a>,
    oracle: &'a Oracle,
    ruler: &'a Ruler,
    halves: Halves,
    /// The model's computed values, each once, in the order of their nodes.
    stages: Vec<&'a Traced>,
    /// For each node, the last that reads it. An output is read after all others.
    last_use: Vec<NodeId>,
}

/// `node` is the earliest output that differs, and `difference` is how.
pub(super) fn first_culprit(
    case: &Case,
    engine: &mut Engine,
    oracle: &Oracle,
    ruler: &Ruler,
    node: NodeId,
    mut difference: Difference,
) -> Result<Culprit> {
    let search = Search::new(case, oracle, ruler, Halves::find(case, engine.target(), oracle)?);
    let Some(mut bad) = search.stages.iter().position(|stage| stage.node == node) else {
        // No node of the model computes this output: it is an input or a constant, which the device copies.
        return Ok(Culprit {
            operator: "Identity".into(),
            name: difference.tensor.clone(),
            difference,
            overflow: None,
        });
    };
    // Stages before this one are known to be right.
    let mut good = 0;
    let mut guesses = search.guesses();
    while good < bad {
        case.options.report(Progress::Searching { nodes: bad - good + 1 });
        let guess = guesses.by_ref().find(|guess| (good..bad).contains(guess));
        let last = guess.unwrap_or((good + bad) / 2);
        match search.probe(engine, last)? {
            Some(found) => (bad, difference) = found,
            None => good = last + 1,
        }
    }
    let origin = &search.stages[bad].origin;
    let overflow = search.overflow_in(bad, &difference);
    Ok(Culprit { operator: origin.operator.clone(), name: origin.name.clone(), difference, overflow })
}

impl<'a> Search<'a> {
    fn new(case: &'a Case<'a>, oracle: &'a Oracle, ruler: &'a Ruler, halves: Halves) -> Self {
        let graph = case.graph;
        let is_computed = |traced: &&Traced| !matches!(graph[traced.node].kind, Kind::Input(_) | Kind::Constant(_));
        let mut stages: Vec<_> = case.traced.iter().filter(is_computed).collect();
        stages.sort_by_key(|stage| stage.node);
        stages.dedup_by_key(|stage| stage.node);
        let mut last_use: Vec<_> = graph.users().iter().map(|users| users.last().copied().unwrap_or(0)).collect();
        graph.outputs.iter().for_each(|&output| last_use[output] = NodeId::MAX);
        Self { case, oracle, ruler, halves, stages, last_use }
    }

    /// The stage that a node of the graph is part of.
    fn stage_of(&self, node: NodeId) -> usize {
        self.stages.partition_point(|stage| stage.node < node)
    }

    /// Stages to try before bisecting: the first overflow of each kind, and the stage before it. A later prefix may fuse
    /// the overflowing tensor away, and so hide it.
    fn guesses(&self) -> impl Iterator<Item = usize> {
        let first = |is_stored| self.halves.suspects.iter().find(|suspect| suspect.is_stored() == is_stored);
        let stages = [true, false].into_iter().filter_map(first).map(|suspect| self.stage_of(suspect.node));
        stages.flat_map(|stage| [stage, stage.saturating_sub(1)]).collect::<Vec<_>>().into_iter()
    }

    /// Runs the model up to and including stage `last`, and gives the earliest stage that is seen to differ.
    fn probe(&self, engine: &mut Engine, last: usize) -> Result<Option<(usize, Difference)>> {
        let Case { graph, inputs, .. } = *self.case;
        let end = self.stages[last].node;
        let live: Vec<_> = (0..=last).filter(|&i| i == last || self.last_use[self.stages[i].node] > end).collect();
        let nodes: Vec<_> = live.iter().map(|&stage| self.stages[stage].node).collect();
        let part = with_outputs(graph, &nodes);
        let expected = self.oracle.values(&nodes, &part, inputs)?;
        engine.replace(part)?;
        let mut differences =
            live.into_iter().zip(engine.run(inputs)?).zip(expected).map(|((stage, got), expected)| {
                let Traced { node, tensor_name, .. } = self.stages[stage];
                (stage, self.ruler.measure(tensor_name, *node, &self.halves.as_stored(graph, *node, got), &expected))
            });
        Ok(differences.find(|(_, difference)| difference.wrong > 0))
    }

    fn overflow_in(&self, stage: usize, difference: &Difference) -> Option<Overflow> {
        let lost_finiteness = difference.worst.as_ref().is_some_and(|worst| worst.by.is_infinite());
        let here = self.halves.suspects.iter().filter(|suspect| self.stage_of(suspect.node) == stage);
        let proven = here.filter(|suspect| suspect.is_stored() || lost_finiteness);
        proven.min_by_key(|suspect| suspect.place).map(Suspect::overflow)
    }
}

/// The part of a graph that computes `nodes`. It shares the graph's weights, and takes all of its inputs.
fn with_outputs(graph: &Graph, nodes: &[NodeId]) -> Graph {
    let port = |&id: &NodeId| Port { name: format!("%{id}"), dtype: graph[id].dtype, shape: graph[id].shape.clone() };
    let mut part = graph.clone();
    part.signature.outputs = nodes.iter().map(port).collect();
    part.outputs = nodes.to_vec();
    part.pruned()
}
