//! Templates fix a kernel's loops. What is computed inside them comes from the graph, through the [`Emitter`].

mod contract;
mod emitter;
mod grid;
mod loops;
mod map;
mod reduce;

pub use emitter::{Argument, faults};

use crate::Error;
use crate::fuse::Group;
use crate::kernel::Kernel;
use crate::machine::Machine;
use crate::storage::Storage;
use emitter::Emitter;
use tensmith_graph::{Graph, Kind};
use tensmith_plan::sym::Atom;
use tensmith_plan::{DType, Requirement, Sym};

/// The most elements that 32-bit indices serve. The spare bit is for tiles that overhang and for padding.
const NARROW_LIMIT: i64 = 1 << 30;

pub struct Emitted {
    pub kernel: Kernel,
    pub arguments: Vec<Argument>,
    pub requirements: Vec<Requirement>,
    pub template: &'static str,
    pub schedule: String,
}

pub fn emit(graph: &Graph, group: &Group, storage: &Storage, machine: &Machine) -> Result<Emitted, Error> {
    let whose = || {
        let origin = group.nodes.iter().find_map(|&node| graph[node].origin.as_deref());
        origin.map_or("the model".into(), |origin| format!("node {:?} ({:?})", origin.name, origin.operator))
    };
    if !machine.target.has_f64 && group.nodes.iter().chain(&group.reads).any(|&node| graph[node].dtype == DType::F64) {
        return Err(Error(format!("{} computes in f64, which {} does not have", whose(), machine.target.name)));
    }
    let requirements = if machine.is_cpu() { None } else { narrow_requirements(graph, group) };
    let mut e = Emitter::new(graph, group, storage, machine, requirements.is_none());
    let (template, schedule) = match group.anchors.first().map(|&anchor| &graph[anchor].kind) {
        _ if graph[group.root].elements().is(0) => {
            e.launch(0.into(), 1);
            e.output();
            ("map", "empty".into())
        }
        Some(Kind::Contract { accesses, .. }) => ("contraction", contract::emit(&mut e, accesses)),
        Some(_) => ("reduce", reduce::emit(&mut e)),
        None => ("map", map::emit(&mut e)),
    };
    let (kernel, arguments) = e.finish();
    kernel.verify().map_err(|why| Error(format!("internal error in the {template} kernel of {}: {why}", whose())))?;
    Ok(Emitted { kernel, arguments, requirements: requirements.unwrap_or_default(), template, schedule })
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
