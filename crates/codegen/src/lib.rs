//! Turns a graph into a plan for a target. It never touches a driver.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

mod report;

pub use report::{KernelReport, Report, TensorReport};

use tensmith_graph::Graph;
use tensmith_plan::{Plan, Target};

/// How `f32` tensors inside a model are kept. Inputs and outputs keep their dtypes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// As the model says.
    #[default]
    F32,
    /// Weights and activations around matrix products are stored as `f16`. Sums stay `f32`.
    F16,
}

/// Why a graph cannot be compiled for a target.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Takes the graph by value so that each weight is freed as soon as it is packed.
pub fn compile(graph: Graph, target: &Target, precision: Precision) -> Result<(Plan, Report), Error> {
    let _ = (graph, target, precision);
    Err(Error("being written".into()))
}
