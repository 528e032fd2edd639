//! Turns a graph into a plan for a target. It never touches a driver.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

mod assemble;
mod axes;
mod fuse;
mod kernel;
mod layout;
mod lower;
mod machine;
mod memory;
mod pack;
mod print;
mod report;
mod storage;
mod template;
mod views;

pub use report::{KernelReport, Report, TensorReport};

use machine::Machine;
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
    let machine = Machine::new(target, precision, &graph.signature);
    let graph = lower::separate_outputs(graph);
    let graph = lower::demote_contractions(graph, &machine)?;
    let graph = lower::stage_operands(graph, &machine);
    let graph = lower::split_reductions(graph, &machine);
    let layouts = layout::choose(&graph, &machine);
    let groups = fuse::fuse(&graph, &machine);
    let storage = storage::choose(&graph, &groups, layouts, &machine);
    let launches = groups.iter().map(|group| template::emit(&graph, group, &storage, &machine));
    let launches = launches.collect::<Result<_, _>>()?;
    assemble::assemble(graph, &groups, launches, &storage, &machine)
}

pub(crate) fn knob(name: &str) -> Option<Vec<usize>> {
    Some(std::env::var(name).ok()?.split(',').map(|x| x.parse().unwrap()).collect())
}
