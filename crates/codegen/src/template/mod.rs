//! Templates fix a kernel's loops. What is computed inside them comes from the graph, through the [`Emitter`].
//!
//! [`run`] picks a group's template, unless the group is [`staged`] in several launches. `grid`, `team` and `turn` are
//! not templates, but parts that several are built from.

mod contract;
mod custom;
mod emitter;
mod grid;
mod index_width;
mod knobs;
mod map;
mod reduce;
mod scan;
mod scatter;
mod sort;
mod staged;
mod team;
mod turn;

pub use contract::attention::has_attention;
pub use emitter::{Argument, faulting, faults};
pub use knobs::Schedule;
pub use staged::{emit_stages, is_staged};

use crate::fuse::Group;
use crate::kernel::Kernel;
use crate::machine::Machine;
use crate::{Error, Fused};
use emitter::Emitter;
use index_width::narrow_requirements;
use knobs::Knobs;
use reduce::Transform;
use tensmith_graph::Kind;
use tensmith_plan::{DType, Requirement};

/// One launch: its kernel, what to pass it, and what the report says of it.
pub struct Emitted {
    pub kernel: Kernel,
    pub arguments: Vec<Argument>,
    pub requirements: Vec<Requirement>,
    pub template: &'static str,
    /// In words, and as the value of each knob.
    pub schedule: String,
    pub knobs: Schedule,
    pub is_tuned: bool,
}

/// `None` if the schedule is not one of the group's.
pub fn emit(fused: &Fused, group: &Group, machine: &Machine, wanted: &Schedule) -> Result<Option<Emitted>, Error> {
    emit_with(fused, group, machine, wanted, run)
}

fn emit_with(
    fused: &Fused,
    group: &Group,
    machine: &Machine,
    wanted: &Schedule,
    run: impl FnOnce(&mut Emitter) -> (&'static str, Option<String>),
) -> Result<Option<Emitted>, Error> {
    let graph = &fused.graph;
    let whose = || {
        let origin = group.nodes.iter().find_map(|&node| graph[node].origin.as_deref());
        origin.map_or("the model".into(), |origin| format!("node {:?} ({:?})", origin.name, origin.operator))
    };
    if !machine.target.has_f64 && group.nodes.iter().chain(&group.reads).any(|&node| graph[node].dtype == DType::F64) {
        return Err(Error(format!("{} computes in f64, which {} does not have", whose(), machine.target.name)));
    }
    let requirements = if machine.is_cpu() { None } else { narrow_requirements(graph, group) };
    let mut e = Emitter::new(fused, group, machine, requirements.is_none(), Knobs::new(wanted.clone()));
    let (template, Some(schedule)) = run(&mut e) else { return Ok(None) };
    let Some(knobs) = e.knobs.schedule() else { return Ok(None) };
    let images = e.reads_images();
    let schedule = if images { schedule + ", through images" } else { schedule };
    let ((kernel, arguments), requirements) = (e.finish(), requirements.unwrap_or_default());
    kernel.verify().map_err(|why| Error(format!("internal error in the {template} kernel of {}: {why}", whose())))?;
    Ok(Some(Emitted { kernel, arguments, requirements, template, schedule, knobs, is_tuned: false }))
}

/// Every schedule of the group that fits the machine.
pub fn space(fused: &Fused, group: &Group, machine: &Machine) -> Vec<Schedule> {
    Knobs::list(|knobs| {
        let mut e = Emitter::new(fused, group, machine, true, knobs);
        run(&mut e);
        e.knobs
    })
}

/// Runs the group's template, and gives its name and what it says of its schedule.
fn run(e: &mut Emitter) -> (&'static str, Option<String>) {
    let graph = e.graph;
    match e.group.anchors.first().map(|&anchor| &graph[anchor].kind) {
        _ if graph[e.group.root].elements().is(0) => {
            e.launch(0.into(), 1);
            e.output();
            ("map", Some("empty".into()))
        }
        Some(Kind::Contract { accesses, .. }) => match &e.group.attention {
            Some(attention) => ("attention", contract::attention::emit(e, accesses, attention)),
            None => ("contraction", contract::emit(e, accesses)),
        },
        Some(_) => match Transform::of(e) {
            Some(transform) => ("transform", transform.emit(e)),
            None => ("reduce", reduce::emit(e)),
        },
        None if matches!(graph[e.group.root].kind, Kind::Scan { .. }) => ("scan", scan::emit(e)),
        None => ("map", map::emit(e)),
    }
}
