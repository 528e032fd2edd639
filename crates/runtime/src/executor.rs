//! Runs a plan in this process, on any driver.

use crate::driver::{Call, Driver, Session};
use crate::error::describe;
use crate::layout::{Layout, Limits, STATUS_BYTES};
use crate::validate::validate;
use crate::{Device, DeviceInfo, Error, Executable, Progress, Result, Stats};
use std::sync::Arc;
use std::time::Duration;
use tensmith_plan::{BufferId, Plan, Role, Step, Tensor};

/// No driver allocates an empty buffer, so each has at least this much.
const MIN_BYTES: usize = 64;

/// A driver as a device.
pub(crate) struct Local<D>(D);

impl<D: Driver> Local<D> {
    pub fn device(driver: D) -> Arc<dyn Device> {
        Arc::new(Self(driver))
    }
}

impl<D: Driver> Device for Local<D> {
    fn info(&self) -> &DeviceInfo {
        self.0.info()
    }

    fn load(&self, plan: Plan, progress: Progress) -> Result<Box<dyn Executable>> {
        let target = &self.info().target;
        let limits = Limits {
            device: target.name.clone(),
            buffer_bytes: target.max_buffer_bytes,
            total_bytes: self.0.memory_bytes(),
        };
        validate(&plan, target)?;
        check_fixed_sizes(&plan, &limits)?;
        let (session, stats) = self.0.build(&plan, progress).map_err(|error| with_nodes(error, &plan))?;
        Ok(Box::new(Executor::new(plan, session, stats, limits)?))
    }
}

/// Refuses what can never fit before time is spent on building.
fn check_fixed_sizes(plan: &Plan, limits: &Limits) -> Result<()> {
    for (id, buffer) in plan.buffers.iter().enumerate() {
        let fixed = buffer.bytes.as_const().map(|bytes| limits.check_buffer(plan, id, bytes)).transpose()?;
        if let Role::Constant(tensor) = &buffer.role
            && fixed != Some(tensor.bytes().len())
        {
            let (said, has) = (&buffer.bytes, tensor.bytes().len());
            return Err(Error::Plan(format!("buffer {id} is of {said} bytes, but its constant has {has}")));
        }
    }
    Ok(())
}

fn with_nodes(mut error: Error, plan: &Plan) -> Error {
    if let Error::Build(build) = &mut error {
        let launches = plan.steps.iter().map(|Step::Launch(launch)| launch);
        let users = launches.filter(|launch| plan.kernels[launch.kernel].name == build.kernel);
        build.nodes = users.flat_map(|launch| launch.nodes.clone()).collect();
    }
    error
}

struct Allocation<Memory> {
    memory: Memory,
    bytes: usize,
}

struct Executor<S: Session> {
    /// Declared before the buffers, so that it is dropped before the memory that it is bound to.
    session: S,
    /// The plan without its constants, whose buffers are marked as scratch.
    plan: Plan,
    /// One for each buffer of the plan. All are present while `layout` is.
    allocations: Vec<Option<Allocation<S::Memory>>>,
    status: Option<BufferId>,
    /// One for each step.
    labels: Vec<Arc<str>>,
    limits: Limits,
    /// What the session is bound to, if anything.
    layout: Option<Layout>,
    stage: Stage,
    stats: Stats,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    NeedsInputs,
    Ready,
    HasOutputs,
}

impl<S: Session> Executor<S> {
    fn new(mut plan: Plan, mut session: S, stats: Stats, limits: Limits) -> Result<Self> {
        let mut allocations = Vec::with_capacity(plan.buffers.len());
        for buffer in &mut plan.buffers {
            allocations.push(match std::mem::replace(&mut buffer.role, Role::Scratch) {
                Role::Constant(tensor) if tensor.is_empty() => None,
                Role::Constant(tensor) => {
                    Some(Allocation { bytes: tensor.bytes().len(), memory: session.constant(tensor)? })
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
        Ok(Self { session, plan, allocations, status, labels, limits, layout: None, stage: Stage::NeedsInputs, stats })
    }

    /// Grows the buffers that are too small for these dimensions, and binds the launches to them.
    fn reshape(&mut self, dims: Vec<i64>) -> Result<()> {
        let layout = Layout::new(&self.plan, dims, &self.limits)?;
        self.layout = None;
        // Freeing all before allocating any keeps the peak down.
        for (slot, &bytes) in self.allocations.iter_mut().zip(&layout.buffers) {
            slot.take_if(|allocation| allocation.bytes < bytes);
        }
        for (slot, &bytes) in self.allocations.iter_mut().zip(&layout.buffers).filter(|(slot, _)| slot.is_none()) {
            let bytes = bytes.max(MIN_BYTES);
            *slot = Some(Allocation { memory: self.session.allocate(bytes)?, bytes });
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

    fn write(&mut self, id: BufferId, bytes: &[u8]) -> Result<()> {
        let allocation = self.allocations[id].as_mut().expect("a bound plan has every buffer");
        if bytes.is_empty() { Ok(()) } else { self.session.write(&mut allocation.memory, bytes) }
    }

    fn clear_status(&mut self) -> Result<()> {
        self.status.map_or(Ok(()), |status| self.write(status, &[0; STATUS_BYTES]))
    }

    fn check_status(&mut self) -> Result<()> {
        let mut bytes = [0; STATUS_BYTES];
        if let Some(status) = self.status {
            self.session.read(memory(&self.allocations, status), &mut bytes)?;
        }
        let code = u32::from_le_bytes(bytes) as usize;
        if code == 0 {
            return Ok(());
        }
        self.stage = Stage::Ready;
        self.clear_status()?;
        let known = self.plan.faults.get(code - 1).cloned();
        Err(Error::Fault(known.unwrap_or_else(|| format!("a kernel reported fault {code}, which the plan lacks"))))
    }

    /// Does something that runs the plan `runs` times.
    fn execute<T>(&mut self, runs: usize, action: impl FnOnce(&mut S) -> Result<T>) -> Result<T> {
        if self.stage == Stage::NeedsInputs {
            return Err(Error::Usage("the model cannot run until its inputs are set".into()));
        }
        let result = action(&mut self.session);
        if runs > 0 {
            self.stage = if result.is_ok() { Stage::HasOutputs } else { Stage::Ready };
        }
        result
    }
}

fn memory<Memory>(allocations: &[Option<Allocation<Memory>>], id: BufferId) -> &Memory {
    &allocations[id].as_ref().expect("a bound plan has every buffer").memory
}

impl<S: Session> Executable for Executor<S> {
    fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()> {
        self.stage = Stage::NeedsInputs;
        let types: Vec<_> = inputs.iter().map(|input| (input.dtype(), input.shape())).collect();
        let dims = self.plan.signature.bind(&types)?;
        if self.layout.as_ref().is_none_or(|layout| layout.dims != dims) {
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

    fn run(&mut self) -> Result<()> {
        self.execute(1, S::run)
    }

    fn outputs(&mut self) -> Result<Vec<Tensor>> {
        if self.stage != Stage::HasOutputs {
            return Err(Error::Usage("the model has no outputs until it has run on its inputs".into()));
        }
        self.check_status()?;
        let shapes = self.layout.iter().flat_map(|layout| &layout.outputs);
        let mut outputs = (self.plan.signature.outputs.iter().zip(shapes))
            .map(|(port, shape)| Ok(Tensor::zeros(port.dtype, shape)?))
            .collect::<Result<Vec<_>>>()?;
        for (id, buffer) in self.plan.buffers.iter().enumerate() {
            if let Role::Output(port) = buffer.role
                && !outputs[port].is_empty()
            {
                self.session.read(memory(&self.allocations, id), outputs[port].bytes_mut())?;
            }
        }
        Ok(outputs)
    }

    fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        self.execute(runs, |session| session.time(runs))
    }

    fn profile(&mut self, runs: usize) -> Result<Vec<Duration>> {
        let samples: Vec<_> = self.execute(runs, |session| (0..runs).map(|_| session.profile()).collect())?;
        let mut medians = vec![Duration::ZERO; self.plan.steps.len()];
        for (call, grid) in self.layout.iter().flat_map(|layout| &layout.grids).enumerate() {
            let mut times: Vec<_> = samples.iter().map(|run| run[call]).collect();
            times.sort_unstable();
            medians[grid.step] = times.get(runs / 2).copied().unwrap_or_default();
        }
        Ok(medians)
    }

    fn stats(&self) -> Stats {
        self.stats
    }
}
