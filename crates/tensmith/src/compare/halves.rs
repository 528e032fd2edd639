//! Which tensors of an imported graph a device keeps as `f16`, and which of those cannot be.

use super::oracle::Oracle;
use super::{Case, Overflow};
use crate::{Precision, Result, engine};
use half::f16;
use std::collections::BTreeSet;
use std::sync::Arc;
use tensmith_graph::{Graph, Kind, NodeId, Origin};
use tensmith_plan::{DType, Step, Target, Tensor};

#[derive(Default)]
pub(super) struct Halves {
    /// The `f32` nodes whose results the whole model's plan stores as halves.
    stored: BTreeSet<NodeId>,
    /// In the order of their nodes.
    pub suspects: Vec<Suspect>,
}

/// A place where values that pass 65504 meet `f16`.
pub(super) struct Suspect {
    pub node: NodeId,
    pub place: Place,
    largest: f64,
}

/// The likeliest cause first: a product's result is large when its weights are, and an input may not be rounded at all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Weights,
    Inside,
    Result,
    Input,
}

impl Suspect {
    /// Whether it is known to be rounded. A product's operand may be or not, by the device and the schedule.
    pub(super) fn is_stored(&self) -> bool {
        matches!(self.place, Place::Inside | Place::Result)
    }

    pub(super) fn overflow(&self) -> Overflow {
        let tensor = match self.place {
            Place::Weights => "its weights",
            Place::Inside => "a tensor inside it",
            Place::Result => "its result",
            Place::Input => "its input",
        };
        Overflow { tensor: tensor.into(), largest: self.largest }
    }
}

impl Halves {
    pub(super) fn find(case: &Case, target: Option<&Target>, oracle: &Oracle) -> Result<Self> {
        let (Some(target), Precision::F16) = (target, case.options.precision) else { return Ok(Self::default()) };
        let graph = case.graph;
        let stored = stored_as_halves(case, target)?;
        let too_large = |node| oracle.largest.get(&node).copied().filter(|&largest| largest > f16::MAX.to_f64());
        let mut suspects = Vec::new();
        for (id, node) in graph.nodes.iter().enumerate() {
            let mut suspect =
                |of, place| suspects.extend(too_large(of).map(|largest| Suspect { node: id, place, largest }));
            if matches!(node.kind, Kind::Contract { .. }) {
                for &operand in &node.inputs {
                    let is_weight = matches!(graph[beneath_views(graph, operand)].kind, Kind::Constant(_));
                    suspect(operand, if is_weight { Place::Weights } else { Place::Input });
                }
            }
            if stored.contains(&id) && too_large(id).is_some() {
                let is_result = case.traced.iter().any(|traced| beneath_views(graph, traced.node) == id);
                suspect(id, if is_result { Place::Result } else { Place::Inside });
            }
        }
        Ok(Self { stored, suspects })
    }

    /// A part of the model gives its last tensors as outputs, which are never halved. This rounds such a tensor as the
    /// whole model does.
    pub(super) fn as_stored(&self, graph: &Graph, node: NodeId, mut value: Tensor) -> Tensor {
        if self.stored.contains(&node) || self.stored.contains(&beneath_views(graph, node)) {
            for bytes in value.bytes_mut().as_chunks_mut().0 {
                *bytes = f16::from_f32(f32::from_le_bytes(*bytes)).to_f32().to_le_bytes();
            }
        }
        value
    }
}

/// The compiler renumbers nodes but keeps their origins, so each is given its number as its origin.
fn stored_as_halves(case: &Case, target: &Target) -> Result<BTreeSet<NodeId>> {
    let mut numbered = case.graph.clone();
    for (id, node) in numbered.nodes.iter_mut().enumerate() {
        node.origin = Some(Arc::new(Origin { operator: id.to_string(), name: String::new() }));
    }
    let (plan, report) = engine::generate(numbered, target, None, case.options)?;
    let halved = plan.steps.iter().zip(&report.kernels).filter(|(_, kernel)| kernel.result.dtype == DType::F16);
    // A kernel's result is the last of its nodes.
    let results =
        halved.filter_map(|(Step::Launch(launch), _)| launch.nodes.iter().filter_map(|id| id.parse().ok()).max());
    let is_computed = |id: NodeId| !matches!(case.graph[beneath_views(case.graph, id)].kind, Kind::Input(_));
    Ok(results.filter(|&id: &NodeId| case.graph[id].dtype == DType::F32 && is_computed(id)).collect())
}

fn beneath_views(graph: &Graph, mut node: NodeId) -> NodeId {
    while matches!(graph[node].kind, Kind::View { .. }) {
        node = graph[node].inputs[0];
    }
    node
}
