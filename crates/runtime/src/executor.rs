//! Runs a plan in this process, on any driver.

mod flow;

use crate::driver::{Call, Session, wall_times};
use crate::error::describe;
use crate::layout::{Layout, Limits, STATUS_BYTES, buffer_name};
use crate::resident::{Caller, Heap, Loaded, through_host};
use crate::validate::images;
use crate::watch::Watcher;
use crate::{Activity, Error, Executable, Resident, Result, Stats};
use std::sync::Arc;
use std::time::Duration;
use tensmith_plan::{BufferId, Plan, Role, Step, Tensor};

/// No driver allocates an empty buffer, so each has at least this much.
const MIN_BYTES: usize = 64;

struct Allocation<Memory> {
    memory: Memory,
    bytes: usize,
    constant: bool,
}

pub(crate) struct Executor<S: Session> {
    /// Declared first, so that the work that it has queued ends before the session and the constants do.
    caller: Caller<S>,
    /// Declared before the buffers, so that it is dropped before the memory that it is bound to.
    session: S,
    /// The plan without its constants, whose buffers are marked as scratch.
    plan: Plan,
    /// One for each buffer of the plan. All are present while `layout` is.
    allocations: Vec<Option<Allocation<S::Memory>>>,
    status: Option<BufferId>,
    course: flow::Course,
    /// One for each step.
    labels: Vec<Arc<str>>,
    limits: Limits,
    /// What the session is bound to, if anything.
    layout: Option<Layout>,
    stage: Stage,
    stats: Stats,
    watcher: Watcher,
    /// Whether a run has succeeded since the last failure. Until then, a watched run goes a step at a time.
    proven: bool,
    /// Whether memory ran out since the buffers were made. A driver may find that out only when it first uses one.
    starved: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    NeedsInputs,
    Ready,
    HasOutputs,
}

impl<S: Session> Executor<S> {
    pub fn new(
        mut plan: Plan,
        mut session: S,
        heap: Arc<Heap<S::Stream>>,
        stats: Stats,
        limits: Limits,
        watcher: Watcher,
    ) -> Result<Self> {
        let mut allocations = Vec::with_capacity(plan.buffers.len());
        let pictures = images::pictures(&plan);
        for (id, buffer) in plan.buffers.iter_mut().enumerate() {
            allocations.push(match std::mem::replace(&mut buffer.role, Role::Scratch) {
                Role::Constant(tensor) if tensor.is_empty() => None,
                Role::Constant(tensor) => {
                    let bytes = tensor.bytes().len();
                    let memory = match &pictures[id] {
                        Some(image) => session.picture(tensor, image),
                        None => session.constant(tensor),
                    };
                    let memory = memory.map_err(|error| {
                        error.within(&format!("allocating {bytes} bytes for a constant (buffer {id})"))
                    })?;
                    Some(Allocation { memory, bytes, constant: true })
                }
                role => {
                    buffer.role = role;
                    None
                }
            });
        }
        let status = plan.buffers.iter().position(|buffer| matches!(buffer.role, Role::Status));
        let labels = (plan.steps.iter())
            .map(|Step::Launch(launch)| describe(&plan.kernels[launch.kernel].name, &launch.nodes).into())
            .collect();
        Ok(Self {
            caller: Caller::new(heap),
            session,
            course: flow::Course::new(&plan.flow, &plan.signature, plan.buffers.len()),
            plan,
            allocations,
            status,
            labels,
            limits,
            layout: None,
            stage: Stage::NeedsInputs,
            stats,
            watcher,
            proven: false,
            starved: false,
        })
    }

    /// Grows the buffers that are too small for these dimensions, and binds the launches to them.
    fn reshape(&mut self, dims: Vec<i64>) -> Result<()> {
        let layout = Layout::new(&self.plan, dims, &self.limits)?;
        self.layout = None;
        // Freeing all before allocating any keeps the peak down.
        for (slot, &bytes) in self.allocations.iter_mut().zip(&layout.buffers) {
            slot.take_if(|allocation| allocation.bytes < bytes || (self.starved && !allocation.constant));
        }
        self.starved = false;
        for (id, &bytes) in layout.buffers.iter().enumerate() {
            if self.allocations[id].is_none() {
                self.allocations[id] = Some(self.allocate(id, bytes.max(MIN_BYTES))?);
            }
        }

        let calls = layout.grids.iter().map(|grid| {
            let Step::Launch(launch) = &self.plan.steps[grid.step];
            Call {
                step: grid.step,
                index: launch.kernel,
                kernel: &self.plan.kernels[launch.kernel],
                label: &self.labels[grid.step],
                buffers: launch.buffers.iter().map(|&id| memory(&self.allocations, id)).collect(),
                scalars: grid.scalars.clone(),
                groups: grid.groups,
            }
        });
        // SAFETY: the arguments are the plan's own, and each buffer has the size that the plan asks. Memory is dropped
        // only above, with `layout` unset, and nothing runs until `set_inputs` has seen it set again.
        unsafe { self.session.bind(&calls.collect::<Vec<_>>())? };
        self.layout = Some(layout);
        Ok(())
    }

    fn allocate(&mut self, id: BufferId, bytes: usize) -> Result<Allocation<S::Memory>> {
        let memory = match self.plan.buffers[id].role {
            Role::Input(_) | Role::Output(_) | Role::Status => self.session.allocate_port(bytes),
            _ => self.session.allocate(bytes),
        };
        let within =
            |error: Error| error.within(&format!("allocating {bytes} bytes for {}", buffer_name(&self.plan, id)));
        Ok(Allocation { memory: memory.map_err(within)?, bytes, constant: false })
    }

    /// Runs once, and gives the time of each step. That of a step in a loop is the sum over its turns.
    fn time_steps(&mut self) -> Result<Vec<Duration>> {
        let mut times = vec![Duration::ZERO; self.plan.steps.len()];
        if self.plan.flow.is_empty() {
            let grids = self.layout.iter().flat_map(|layout| &layout.grids);
            grids.zip(self.session.profile()?).for_each(|(grid, time)| times[grid.step] = time);
        } else {
            self.follow_flow(Some(&mut times))?;
        }
        Ok(times)
    }

    fn write(&mut self, id: BufferId, bytes: &[u8]) -> Result<()> {
        let allocation = self.allocations[id].as_mut().expect("a bound plan has every buffer");
        if bytes.is_empty() {
            return Ok(());
        }
        self.session.write(&mut allocation.memory, bytes).map_err(|error| {
            error.within(&format!("copying {} bytes of {} to the device", bytes.len(), buffer_name(&self.plan, id)))
        })
    }

    fn read(&mut self, id: BufferId, bytes: &mut [u8]) -> Result<()> {
        self.session.read(memory(&self.allocations, id), bytes).map_err(|error| {
            error.within(&format!("copying {} bytes of {} from the device", bytes.len(), buffer_name(&self.plan, id)))
        })
    }

    fn clear_status(&mut self) -> Result<()> {
        self.status.map_or(Ok(()), |status| self.write(status, &[0; STATUS_BYTES]))
    }

    fn check_status(&mut self) -> Result<()> {
        let mut bytes = [0; STATUS_BYTES];
        if let Some(status) = self.status {
            self.read(status, &mut bytes)?;
        }
        let Err(fault) = Error::check_status(&self.plan, u32::from_le_bytes(bytes)) else { return Ok(()) };
        self.stage = Stage::Ready;
        self.clear_status().and(Err(fault))
    }

    fn upload(&mut self, inputs: &[Tensor]) -> Result<()> {
        self.stage = Stage::NeedsInputs;
        let types: Vec<_> = inputs.iter().map(|input| (input.dtype(), input.shape())).collect();
        let dims = self.plan.signature.bind(&types)?;
        if !self.plan.flow.is_empty() {
            self.start_flow(dims)?;
        } else if self.starved || self.layout.as_ref().is_none_or(|layout| layout.dims != dims) {
            self.reshape(dims)?;
        }
        for id in 0..self.plan.buffers.len() {
            if let Role::Input(port) = self.plan.buffers[id].role {
                self.write(id, inputs[port].bytes())?;
            }
        }
        self.clear_status()?;
        self.stage = Stage::Ready;
        Ok(())
    }

    fn download(&mut self, outputs: &mut Vec<Tensor>) -> Result<()> {
        if self.stage != Stage::HasOutputs {
            return Err(Error::Usage("the model has no outputs until it has run on its inputs".into()));
        }
        self.check_status()?;
        let shapes = self.layout.iter().flat_map(|layout| &layout.outputs);
        let ports = self.plan.signature.outputs.iter();
        Tensor::reuse(outputs, ports.zip(shapes).map(|(port, shape)| (port.dtype, &shape[..])))?;
        for id in 0..self.plan.buffers.len() {
            if let Role::Output(port) = self.plan.buffers[id].role
                && !outputs[port].is_empty()
            {
                self.read(id, outputs[port].bytes_mut())?;
            }
        }
        Ok(())
    }

    /// Every use of the device goes through here.
    fn attend<T>(&mut self, activity: Activity, action: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        S::check_process()?;
        self.watcher.note(activity);
        let result = action(self);
        self.watcher.note(Activity::Idle);
        self.starved |= matches!(result, Err(Error::Limit(_)));
        result.map_err(|error| error.with_nodes(&self.plan))
    }

    /// Does something that runs the plan `runs` times.
    fn execute<T>(&mut self, runs: usize, action: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let last = self.plan.steps.len().saturating_sub(1) as u32;
        self.attend(Activity::Running { first: 0, last }, |this| {
            if this.stage == Stage::NeedsInputs {
                return Err(Error::Usage("the model cannot run until its inputs are set".into()));
            }
            let result = action(this);
            if runs > 0 {
                this.proven = result.is_ok();
                this.stage = if result.is_ok() { Stage::HasOutputs } else { Stage::Ready };
            }
            result
        })
    }
}

fn memory<Memory>(allocations: &[Option<Allocation<Memory>>], id: BufferId) -> &Memory {
    &allocations[id].as_ref().expect("a bound plan has every buffer").memory
}

impl<S: Session> Executable for Executor<S> {
    fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()> {
        self.attend(Activity::Copying, |this| this.upload(inputs))
    }

    fn run(&mut self) -> Result<()> {
        self.execute(1, |this| match this.plan.flow.is_empty() {
            false => this.follow_flow(None),
            true if this.watcher.is_set() && !this.proven => this.session.run_stepwise(),
            true => this.session.run(),
        })
    }

    fn outputs(&mut self) -> Result<Vec<Tensor>> {
        let mut outputs = Vec::new();
        self.outputs_into(&mut outputs).map(|()| outputs)
    }

    fn outputs_into(&mut self, outputs: &mut Vec<Tensor>) -> Result<()> {
        self.attend(Activity::Copying, |this| this.download(outputs))
    }

    #[cfg(feature = "arrays")]
    fn call(&mut self, inputs: &[Resident]) -> Result<Vec<Resident>> {
        if !self.plan.flow.is_empty() {
            return through_host(inputs, |inputs| self.evaluate(inputs));
        }
        S::check_process()?;
        (self.layout, self.stage) = (None, Stage::NeedsInputs);
        let constant = |id: BufferId| self.allocations[id].as_ref().filter(|it| it.constant).map(|it| &it.memory);
        let loaded = Loaded { plan: &self.plan, limits: &self.limits, labels: &self.labels, constant: &constant };
        let outputs = self.caller.call(loaded, &mut self.session, inputs);
        self.watcher.note(Activity::Idle);
        outputs.map_err(|error| error.with_nodes(&self.plan))
    }

    fn is_steady(&self) -> bool {
        self.status.is_none() && self.plan.flow.is_empty()
    }

    fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        self.execute(runs, |this| match this.plan.flow.is_empty() {
            true => this.session.time(runs),
            false => wall_times(runs, || this.follow_flow(None)),
        })
    }

    fn profile(&mut self, runs: usize) -> Result<Vec<Duration>> {
        let samples: Vec<_> = self.execute(runs, |this| (0..runs).map(|_| this.time_steps()).collect())?;
        let median = |step: usize| {
            let mut times: Vec<_> = samples.iter().map(|run| run[step]).collect();
            times.sort_unstable();
            times.get(runs / 2).copied().unwrap_or_default()
        };
        Ok((0..self.plan.steps.len()).map(median).collect())
    }

    fn stats(&self) -> Stats {
        self.stats
    }
}
