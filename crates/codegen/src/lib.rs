//! Turns a graph into a plan for a target. It never touches a driver.
//!
//! `lower` rewrites the graph into what the templates do well. `layout`, `fuse` and `storage` decide which tensors go
//! to memory, and in what form. For each of those, a `template` emits the IR of `kernel`, `print` makes source of that,
//! and `assemble` puts it in the plan.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

mod assemble;
mod axes;
mod bounds;
mod fuse;
mod kernel;
mod layout;
mod lower;
mod machine;
mod order;
mod pack;
mod print;
mod report;
mod storage;
mod template;
pub mod tune;
mod views;

pub use report::{KernelReport, OperandReport, Report, SumReport, TensorReport, WorkReport};
pub use template::Schedule;

use machine::Machine;
use tensmith_graph::{Graph, NodeId};
use tensmith_plan::{Plan, Target};
use tune::Tuned;

/// How `f32` tensors inside a model are kept. Inputs and outputs keep their dtypes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// As the model says.
    #[default]
    F32,
    /// Weights and activations around matrix products are stored as `f16`. Sums are `f32`, though a phone
    /// first adds short runs in halves.
    F16,
}

/// Why a graph cannot be compiled for a target.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Takes the graph by value so that each weight is freed as soon as it is packed.
pub fn compile(graph: Graph, target: &Target, precision: Precision) -> Result<(Plan, Report), Error> {
    compile_tuned(graph, target, precision, &Tuned::new())
}

/// The same, with these schedules in place of the defaults. One that does not apply leaves a note in the report.
pub fn compile_tuned(
    graph: Graph,
    target: &Target,
    precision: Precision,
    tuned: &Tuned,
) -> Result<(Plan, Report), Error> {
    assemble::assemble(lower_and_fuse(graph, target, precision, tuned)?, tuned)
}

/// The passes, in order. They settle all but each kernel's schedule, so this is also where a tuner starts.
fn lower_and_fuse(graph: Graph, target: &Target, precision: Precision, tuned: &Tuned) -> Result<Fused, Error> {
    let machine = Machine::new(target, precision, &graph.signature);
    let graph = tensmith_graph::lower_narrow(graph, machine.dot().rows()).map_err(|error| Error(error.to_string()))?;
    let tile = tune::winograd_tile(&graph, &machine, tuned);
    let graph = lower::transform_convolutions(graph, &machine, tile)?;
    let graph = lower::widen_channels(graph, &machine)?;
    let graph = lower::move_scales(graph, &machine)?;
    let graph = lower::merge_siblings(graph, &machine)?;
    let graph = lower::separate_outputs(graph);
    let graph = lower::store_flow_values(graph);
    let graph = lower::demote_contractions(graph, &machine)?;
    let graph = lower::stage_operands(graph, &machine);
    let graph = lower::split_depths(graph, &machine);
    let graph = lower::order_scatters(graph, &machine);
    let graph = lower::split_scans(graph, &machine);
    let graph = lower::split_reductions(graph, &machine);
    let (graph, reaches) = lower::find_reaches(graph, &machine)?;
    let layouts = layout::choose(&graph, &machine);
    let groups = fuse::fuse(&graph, reaches, &machine);
    let storage = storage::choose(&graph, &groups, layouts, &machine);
    let faulting = template::faulting(&graph);
    Ok(Fused { graph, groups, storage, machine, faulting })
}

/// A graph with every decision made but its kernels' schedules.
struct Fused {
    graph: Graph,
    groups: Vec<fuse::Group>,
    storage: storage::Storage,
    machine: Machine,
    /// The nodes that may write to the status buffer, in the order of their numbers there.
    faulting: Vec<NodeId>,
}
