//! The reference's values of a model's nodes, in bounded memory.

use super::Case;
use crate::{Error, ErrorKind, Precision, Result};
use std::collections::{HashMap, HashSet};
use tensmith_graph::{Graph, NodeId, reference};
use tensmith_plan::{DType, Tensor};

/// Values past this are not kept, and are computed again if they are asked for.
const KEPT_BYTES: usize = 256 << 20;

pub(super) struct Oracle {
    kept: HashMap<NodeId, Tensor>,
    /// Under `f16` precision, the largest finite magnitude of each `f32` node.
    pub largest: HashMap<NodeId, f64>,
}

impl Oracle {
    /// Runs the whole model, and gives its outputs too.
    pub(super) fn run(case: &Case) -> Result<(Self, Vec<Tensor>)> {
        let wanted: HashSet<_> = case.traced.iter().map(|traced| traced.node).collect();
        let mut oracle = Self { kept: HashMap::new(), largest: HashMap::new() };
        let mut room = KEPT_BYTES;
        let outputs = reference::run_with(case.graph, case.inputs, |node, value| {
            if wanted.contains(&node) && value.bytes().len() <= room {
                room -= value.bytes().len();
                oracle.kept.insert(node, value.clone());
            }
            if case.options.precision == Precision::F16 && value.dtype() == DType::F32 {
                oracle.largest.insert(node, value.largest_finite());
            }
        });
        Ok((oracle, outputs.map_err(failed)?))
    }

    /// The values of some of the whole model's `nodes`. `part` is a graph that has them as its outputs.
    pub(super) fn values(&self, nodes: &[NodeId], part: &Graph, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let kept: Option<_> = nodes.iter().map(|node| self.kept.get(node).cloned()).collect();
        kept.map_or_else(|| reference::run(part, inputs).map_err(failed), Ok)
    }
}

fn failed(error: tensmith_graph::Error) -> Error {
    Error::new(ErrorKind::Input, error).context("the reference cannot run the model")
}
