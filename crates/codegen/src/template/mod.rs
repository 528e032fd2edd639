//! Templates fix a kernel's loops. What is computed inside them comes from the graph, through the [`Emitter`].

mod columns;
mod contract;
mod custom;
mod emitter;
mod grid;
mod images;
mod knobs;
mod loops;
mod map;
mod reduce;
mod scan;
mod scatter;
mod sort;
mod staged;
mod stretch;
mod transform;
mod transpose;
mod turn;
mod windows;

pub use contract::attention::has_attention;
pub use emitter::{Argument, faulting, faults};
pub use knobs::Schedule;
pub use staged::{emit_stages, is_staged};

use crate::fuse::Group;
use crate::kernel::{Form, Kernel};
use crate::machine::Machine;
use crate::{Error, Fused};
use emitter::Emitter;
use knobs::Knobs;
use tensmith_graph::{Graph, Kind};
use tensmith_plan::sym::Atom;
use tensmith_plan::{DType, Requirement, Sym};
use transform::Transform;

/// The most elements that 32-bit indices serve. The spare bit is for tiles that overhang and for padding.
const NARROW_LIMIT: i64 = 1 << 30;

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
    let images = e.arguments.iter().any(|(_, form)| *form != Form::Buffer);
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

/// What the free dimensions must meet for 32-bit indices to do, or `None` if the kernel needs 64 bits in any case.
fn narrow_requirements(graph: &Graph, group: &Group) -> Option<Vec<Requirement>> {
    let mut sizes: Vec<Sym> = group.reads.iter().chain([&group.root]).map(|&node| graph[node].elements()).collect();
    for node in group.nodes.iter().map(|&node| &graph[node]) {
        let indices: Vec<&Sym> = match &node.kind {
            Kind::Iota(value) if value.range().0 < -NARROW_LIMIT || value.range().1 > NARROW_LIMIT => return None,
            Kind::View { access, .. } | Kind::Reduce { access, .. } => access.index.iter().collect(),
            Kind::Contract { accesses, .. } => accesses.iter().flat_map(|access| &access.index).collect(),
            _ => Vec::new(),
        };
        if let Kind::Custom(custom) = &node.kind {
            let shapes = custom.results.iter().map(|(_, shape)| shape).chain([&custom.grid]);
            sizes.extend(shapes.map(Sym::product));
        }
        if node.kind.is_collective() {
            sizes.extend(node.inputs.iter().map(|&input| graph[input].elements()));
        }
        let terms = indices.iter().flat_map(|index| index.terms());
        if terms.clone().flat_map(|term| &term.factors).any(|atom| matches!(atom, Atom::Binary(..))) {
            sizes.push(node.elements());
        }
        let numbers = terms.map(|term| term.coefficient).chain(indices.iter().map(|index| index.constant()));
        sizes.extend(numbers.map(|number| number.saturating_abs().into()));
        sizes.extend(node.shape.iter().cloned().chain([Sym::product(&node.space()[node.shape.len()..])]));
    }
    let ones = vec![1; graph.signature.dims.len()];
    if sizes.iter().any(|size| size.eval(&ones) > NARROW_LIMIT) {
        return None;
    }
    let reason = "this device indexes tensors of free size with 32 bits (pin the dimensions to lift the limit)";
    let require = |low| Requirement { low, high: NARROW_LIMIT.into(), reason: reason.into() };
    Some(sizes.into_iter().filter(|size| size.as_const().is_none()).map(require).collect())
}
