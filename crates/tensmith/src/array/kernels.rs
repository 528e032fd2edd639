//! Looking at the kernels behind arrays, and choosing their schedules.

use super::evaluate::prepare;
use super::job::{Job, Shapes};
use super::operation::Operation;
use super::{Array, Device, Traced};
use crate::inspect::Inspection;
use crate::tune::{TuneOptions, Tuning};
use crate::{Error, ErrorKind, Result, Source, Tensor, Tensors};
use std::collections::{BTreeMap, BTreeSet};
use tensmith_codegen::Schedule;
use tensmith_codegen::tune::{Tunable, Tuned};
use tensmith_graph::Graph;

/// The parameters of one kernel's schedule.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Knobs {
    /// What it computes, for people.
    pub kernel: String,
    /// The values that each may take. Not every combination fits the device.
    pub values: BTreeMap<String, BTreeSet<usize>>,
}

impl Array {
    /// What computing it would take: the graph, the kernels and their source. It must not have been evaluated.
    ///
    /// `target` is as for [`Source::inspect`]. With none, it is the array's device.
    pub fn inspect(&self, target: Option<&str>) -> Result<Inspection> {
        let job = job(std::slice::from_ref(self))?;
        let schedule = job.function.schedule();
        let free = schedule.is_empty().then(|| job.graph(Shapes::Free).ok()).flatten();
        let graph = free.map_or_else(|| job.graph(Shapes::Exact), Ok).map_err(Error::graph)?;
        Source::from_graph(graph, &self.device().options().with_schedule(schedule))?.inspect(target)
    }

    /// What [`Array::with_schedule`] may pin in each of the kernels that would compute it.
    pub fn knobs(&self) -> Result<Vec<Knobs>> {
        knobs(job(std::slice::from_ref(self))?.graph(Shapes::Exact).map_err(Error::graph)?, self.device())
    }

    /// The same value, computed with these parameters in each kernel of its evaluation that takes them all.
    ///
    /// Shapes are then compiled in. If no kernel takes them, the evaluation fails.
    pub fn with_schedule(&self, knobs: &[(&str, usize)]) -> Result<Array> {
        let mut pin = Operation::new("schedule", schedule(knobs), |_, x, _| Ok(x[0])).free();
        pin.0.schedule = schedule(knobs);
        pin.apply(&[self])
    }

    /// Searches for the fastest schedules of the kernels that would compute it, as [`Source::tune`] does. Like
    /// computations on this shape then use them.
    pub fn tune(&self, how: &TuneOptions) -> Result<Tuning> {
        tune(std::slice::from_ref(self), how)
    }
}

impl Traced {
    /// Its graph, its kernels and their source. `target` is as for [`Source::inspect`].
    pub fn inspect(&self, target: Option<&str>) -> Result<Inspection> {
        self.to_source(&[], &[])?.inspect(target)
    }

    /// What [`Traced::with_schedule`] may pin in each of its kernels.
    pub fn knobs(&self) -> Result<Vec<Knobs>> {
        knobs(self.graph(&[], &[])?, self.device())
    }

    /// The same function, with these parameters in each kernel that takes them all. If none does, compiling it fails.
    #[must_use]
    pub fn with_schedule(mut self, knobs: &[(&str, usize)]) -> Self {
        self.schedule.extend(schedule(knobs));
        self
    }

    /// Searches for the fastest schedules of a call with these arguments, as [`Source::tune`] does. Calls then use them.
    pub fn tune(&self, arguments: &[Array], how: &TuneOptions) -> Result<Tuning> {
        tune(&self.pending(arguments)?, how)
    }
}

fn schedule(knobs: &[(&str, usize)]) -> Schedule {
    knobs.iter().map(|&(name, value)| (name.into(), value)).collect()
}

fn job(arrays: &[Array]) -> Result<Job> {
    if arrays.iter().all(Array::is_evaluated) {
        return Err(Error::new(ErrorKind::Usage, "there is nothing left to compute, so there are no kernels")
            .with_help("ask before the array is read, or write the computation as a jitted function"));
    }
    Ok(prepare(&arrays.iter().collect::<Vec<_>>())?.0)
}

fn knobs(graph: Graph, device: &Device) -> Result<Vec<Knobs>> {
    let Some(target) = device.target() else { return Ok(Vec::new()) };
    let dims: Vec<_> = (0..graph.signature.dims.len()).map(|_| super::job::TYPICAL_EXTENT).collect();
    let precision = device.options().precision.for_codegen();
    let tunable = Tunable::new(tensmith_graph::simplify(graph), target, precision, &Tuned::new(), &dims)
        .map_err(|error| Error::new(ErrorKind::Compile, error))?;
    let knobs = |site| {
        let mut values: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        tunable
            .space(site)
            .into_iter()
            .flatten()
            .for_each(|(name, value)| _ = values.entry(name).or_default().insert(value));
        Knobs { kernel: site.label.clone(), values }
    };
    Ok(tunable.sites().iter().map(knobs).collect())
}

fn tune(arrays: &[Array], how: &TuneOptions) -> Result<Tuning> {
    let (job, device) = (job(arrays)?, arrays[0].device());
    // An elementwise chain is never compiled for one length, and records of a free one apply to the lengths near it.
    let shapes = if job.pattern.is_flat { Shapes::Free } else { Shapes::Exact };
    let graph = job.graph(shapes).map_err(Error::graph)?;
    let mut given = Tensors::new();
    let inputs = job.inputs(&graph.signature.inputs, shapes).map_err(Error::runtime)?;
    for (port, data) in graph.signature.inputs.iter().zip(inputs) {
        given.insert(&port.name, Tensor(data.download().map_err(Error::runtime)?));
    }
    let tuning = Source::from_graph(graph, device.options())?.tune(&given, how)?;
    device.recompile(&job, shapes)?;
    Ok(tuning)
}
