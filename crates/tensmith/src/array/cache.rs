//! A device's executables by structure, and the choice of which to run.
//!
//! A structure is compiled once with its extents free. A shape that has cost about as much as a compile gets kernels
//! of its own, and on the CPU small work is interpreted until that has.

use super::job::{Job, Shapes};
use super::{Device, slow};
use crate::engine::{Engine, Recipe};
use crate::{Error, Result};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use tensmith_graph::Graph;
use tensmith_plan::{Processor, Signature};
use tensmith_remote::lock;
use tensmith_runtime::Resident;

/// The structures that a device keeps, and the shapes of each that keep their own kernels.
const MAX_STRUCTURES: usize = 512;
const MAX_EXACT: usize = 8;
/// The shapes of one structure whose costs are followed.
const MAX_FOLLOWED: usize = 256;

/// Work is counted in operations on one element. This much is interpreted in under a millisecond.
const INTERPRETED_AT_ONCE: u64 = 1 << 13;
const INTERPRETED_IN_ALL: u64 = 1 << 18;
/// What it costs to interpret a step with no elements.
const INTERPRETED_STEP: u64 = 1 << 7;
/// The work that a CPU does in the time of a compile, and of a launch.
const COMPILE_WORK: u64 = 1 << 28;
const LAUNCH_WORK: u64 = 1 << 12;
const GPU_SPEED: u64 = 64;
/// Less work than this holds no caller up.
const QUICK_WORK: u64 = 1 << 26;
/// With free extents, GPU kernels index only this many elements.
const MAX_FREE_ELEMENTS: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Cache(Mutex<Structures>);

#[derive(Default)]
struct Structures {
    by_key: HashMap<Vec<u8>, Entry>,
    now: u64,
}

struct Entry {
    structure: Arc<Mutex<Structure>>,
    last_use: u64,
    owner: Option<u64>,
}

#[derive(Default)]
struct Structure {
    interpreted: Option<Form>,
    interpreted_work: u64,
    free: Option<Form>,
    /// Whether an operation in it cannot do without its extents.
    needs_exact: bool,
    /// By the extents, with the last used last.
    exact: Vec<(Vec<i64>, Form)>,
    work_by_shape: HashMap<Vec<i64>, u64>,
}

struct Form {
    engine: Engine,
    signature: Signature,
    shapes: Shapes,
    is_interpreted: bool,
}

impl Cache {
    pub fn clear(&self) {
        let _dropped_outside_the_lock = std::mem::take(&mut lock(&self.0).by_key);
    }

    /// Drops the kernels of a traced function, with its weights.
    pub fn forget(&self, owner: u64) {
        let _dropped_outside_the_lock: Vec<_> =
            lock(&self.0).by_key.extract_if(|_, entry| entry.owner == Some(owner)).collect();
    }

    fn structure(&self, job: &Job) -> Arc<Mutex<Structure>> {
        let _dropped_outside_the_lock;
        let Structures { by_key, now } = &mut *lock(&self.0);
        *now += 1;
        if let Some(entry) = by_key.get_mut(&job.pattern.key) {
            entry.last_use = *now;
            return entry.structure.clone();
        }
        if by_key.len() == MAX_STRUCTURES {
            let oldest = by_key.iter().min_by_key(|(_, entry)| entry.last_use).map(|(key, _)| key.clone());
            _dropped_outside_the_lock = oldest.and_then(|key| by_key.remove(&key));
        }
        let (structure, owner) = (Arc::<Mutex<Structure>>::default(), job.function.steps().find_map(|step| step.owner));
        by_key.insert(job.pattern.key.clone(), Entry { structure: structure.clone(), last_use: *now, owner });
        structure
    }
}

impl Device {
    pub(super) fn run(&self, job: Job) -> Result<Vec<Resident>> {
        self.0.counters.evaluations.fetch_add(1, Relaxed);
        let structure = self.0.cache.structure(&job);
        if slow::has_runner()
            && job.function.work() < QUICK_WORK
            && let Ok(mut structure) = structure.try_lock()
            && let Some(results) = structure.run(&job, self, false)?
        {
            return Ok(results);
        }
        let device = self.clone();
        slow::run(move || Ok(lock(&structure).run(&job, &device, true)?.expect("it may compile")))
    }

    /// Compiles afresh, so that new tuning records apply.
    pub(super) fn recompile(&self, job: &Job, shapes: Shapes) -> Result<()> {
        let structure = self.0.cache.structure(job);
        let mut structure = lock(&structure);
        structure.exact.retain(|(extents, _)| extents != job.extents());
        structure.free = None;
        if shapes == Shapes::Exact { structure.add_exact(job, self).map(drop) } else { Ok(()) }
    }
}

impl Structure {
    /// Gives nothing if it would have to compile, and may not.
    fn run(&mut self, job: &Job, device: &Device, may_compile: bool) -> Result<Option<Vec<Resident>>> {
        if let Some(position) = self.exact.iter().position(|(extents, _)| extents == job.extents()) {
            self.exact[position..].rotate_left(1);
            let last = self.exact.len() - 1;
            return self.exact[last].1.run(job, device).map(Some);
        }
        let interprets = device.opened().is_none() || (device.0.interprets && self.is_cold(job));
        let may_load = may_compile || (interprets && job.function.work() <= INTERPRETED_AT_ONCE);
        if interprets && !may_load {
            return Ok(None);
        }
        if !self.needs_exact && (interprets || !self.is_hot(job, device)) {
            let slot = if interprets { &mut self.interpreted } else { &mut self.free };
            if slot.is_none() && may_load {
                match job.graph(Shapes::Free) {
                    Ok(graph) => *slot = Some(Form::new(graph, Shapes::Free, interprets, job, device)?),
                    Err(_) => self.needs_exact = true,
                }
            }
            if let Some(form) = slot.as_mut().filter(|form| form.signature.check_requirements(&job.dims).is_ok()) {
                return form.run(job, device).map(Some);
            }
        }
        if interprets {
            let graph = job.graph(Shapes::Exact).map_err(Error::graph)?;
            return Form::new(graph, Shapes::Exact, true, job, device)?.run(job, device).map(Some);
        }
        may_load.then(|| self.add_exact(job, device)?.run(job, device)).transpose()
    }

    fn add_exact(&mut self, job: &Job, device: &Device) -> Result<&mut Form> {
        let graph = job.graph(Shapes::Exact).map_err(Error::graph)?;
        let form = Form::new(graph, Shapes::Exact, device.opened().is_none(), job, device)?;
        if self.exact.len() == MAX_EXACT {
            self.exact.remove(0);
        }
        self.work_by_shape.remove(job.extents());
        let last = self.exact.len();
        self.exact.push((job.extents().into(), form));
        Ok(&mut self.exact[last].1)
    }

    /// Counts this run as interpreted, and says whether it should be.
    fn is_cold(&mut self, job: &Job) -> bool {
        if self.free.is_some() {
            return false;
        }
        let work = job.function.work();
        let cost = work.saturating_add(INTERPRETED_STEP * job.function.steps().count() as u64);
        self.interpreted_work = self.interpreted_work.saturating_add(cost);
        work <= INTERPRETED_AT_ONCE && self.interpreted_work <= INTERPRETED_IN_ALL && !job.function.has_schedule()
    }

    /// Counts this run, and says whether its shape should have kernels of its own.
    fn is_hot(&mut self, job: &Job, device: &Device) -> bool {
        let is_gpu = device.target().is_some_and(|target| matches!(target.processor, Processor::Gpu { .. }));
        let work = job.function.work();
        let is_huge = work >= MAX_FREE_ELEMENTS && job.function.types().any(|ty| ty.elements() >= MAX_FREE_ELEMENTS);
        if is_huge || job.function.has_schedule() {
            return true;
        } else if job.pattern.is_flat || job.extents().is_empty() {
            return false;
        }
        if !self.work_by_shape.contains_key(job.extents()) {
            if self.work_by_shape.len() == MAX_FOLLOWED {
                self.work_by_shape.clear();
            }
            self.work_by_shape.insert(job.extents().into(), 0);
        }
        self.work_by_shape.get_mut(job.extents()).is_some_and(|total| {
            *total = total.saturating_add(LAUNCH_WORK + work / if is_gpu { GPU_SPEED } else { 1 });
            *total >= COMPILE_WORK
        })
    }
}

impl Form {
    fn new(graph: Graph, shapes: Shapes, is_interpreted: bool, job: &Job, device: &Device) -> Result<Self> {
        let signature = graph.signature.clone();
        let engine = match device.opened().filter(|_| !is_interpreted) {
            None => Engine::reference(graph),
            Some(opened) => {
                device.0.counters.compiles.fetch_add(1, Relaxed);
                let options = device.options().with_schedule(job.function.schedule());
                Engine::new(opened.clone(), None, graph, |graph| Recipe::Kept(graph.clone()), &options)?
            }
        };
        Ok(Self { engine, signature, shapes, is_interpreted })
    }

    fn run(&mut self, job: &Job, device: &Device) -> Result<Vec<Resident>> {
        let counters = &device.0.counters;
        counters.interpreted.fetch_add(self.is_interpreted.into(), Relaxed);
        counters.launches.fetch_add(self.engine.launches().len() as u64, Relaxed);
        self.engine.call(|executable| executable.call(&job.inputs(&self.signature.inputs, self.shapes)?))
    }
}
