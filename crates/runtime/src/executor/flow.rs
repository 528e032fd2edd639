//! Runs a plan that has a flow. Sizes are known only as the run goes, so each run of launches is bound just before it
//! is made, and buffers grow as they are needed. They stay grown, so later runs allocate nothing.

use super::{Allocation, Executor, MIN_BYTES, memory};
use crate::driver::{Call, Session};
use crate::layout::{Grid, Layout, buffer_name};
use crate::{Error, Result};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use tensmith_plan::{BufferId, Flow, Role, Signature, Step, Walker};

/// What an executor keeps for a flow.
pub(super) struct Course {
    /// Shared, so that it can be read while the executor changes.
    program: Arc<(Vec<Flow>, Signature)>,
    /// As the inputs give them.
    dims: Vec<i64>,
    /// By buffer: the most bytes that it has been asked for, all of which passed the limits together.
    asked: Vec<usize>,
}

impl Course {
    pub fn new(flow: &[Flow], signature: &Signature, buffers: usize) -> Self {
        Self { program: Arc::new((flow.to_vec(), signature.clone())), dims: Vec::new(), asked: vec![0; buffers] }
    }
}

/// One run.
struct Walk<'a, S: Session> {
    executor: &'a mut Executor<S>,
    /// By step: whether to wait for each launch from there, so that a crash is of one known step. Once is enough.
    careful: Vec<bool>,
    /// By step: its time so far, if that is wanted.
    times: Option<&'a mut [Duration]>,
}

impl<S: Session> Executor<S> {
    /// Makes room for the inputs.
    pub(super) fn start_flow(&mut self, dims: Vec<i64>) -> Result<()> {
        if std::mem::take(&mut self.starved) {
            self.allocations.iter_mut().for_each(|slot| drop(slot.take_if(|allocation| !allocation.constant)));
            self.course.asked.fill(0);
        }
        let is_early = |&id: &BufferId| matches!(self.plan.buffers[id].role, Role::Input(_) | Role::Status);
        self.size_buffers((0..self.plan.buffers.len()).filter(is_early).collect(), &dims)?;
        Layout::ports(&self.plan, &dims, &self.course.asked, false)?;
        self.course.dims = dims;
        Ok(())
    }

    pub(super) fn follow_flow(&mut self, times: Option<&mut [Duration]>) -> Result<()> {
        let (program, mut dims) = (self.course.program.clone(), self.course.dims.clone());
        let careful = vec![self.watcher.is_set() && !self.proven; self.plan.steps.len()];
        if let Err(error) = (Walk { executor: self, careful, times }).walk(&program.0, &program.1, &mut dims) {
            // A bad index gives a wrong size in its turn, and is the better thing to report.
            if matches!(error, Error::Input(_) | Error::Limit(_)) {
                self.check_status()?;
            }
            return Err(error);
        }
        let outputs = Layout::ports(&self.plan, &dims, &self.course.asked, true)?;
        self.layout = Some(Layout { dims, buffers: Vec::new(), outputs, grids: Vec::new() });
        Ok(())
    }

    /// Gives these buffers their sizes at these dimensions.
    fn size_buffers(&mut self, mut buffers: Vec<BufferId>, dims: &[i64]) -> Result<()> {
        buffers.sort_unstable();
        buffers.dedup();
        // A buffer may also serve tensors of a branch that is not taken, whose sizes mean nothing here.
        let sizes: Vec<_> = buffers.into_iter().map(|id| (id, self.plan.buffers[id].bytes.eval(dims).max(0))).collect();
        self.grow(&sizes)
    }

    fn grow(&mut self, sizes: &[(BufferId, i64)]) -> Result<()> {
        let is_short = |&&(id, bytes): &&(BufferId, i64)| {
            bytes as u64 > self.course.asked[id] as u64 || self.allocations[id].is_none()
        };
        let short: Vec<_> = sizes.iter().filter(is_short).copied().collect();
        let mut any_moves = false;
        for &(id, bytes) in &short {
            let bytes = self.limits.check_buffer(&self.plan, id, bytes)?;
            any_moves |= self.allocations[id].as_ref().is_none_or(|old| old.bytes < bytes);
        }
        if any_moves || self.plan.kernels.iter().any(|kernel| !short.is_empty() && !kernel.images.is_empty()) {
            let mut asked = self.course.asked.clone();
            short.iter().for_each(|&(id, bytes)| asked[id] = bytes as usize);
            self.limits.check_together(&self.plan, &asked)?;
        }
        for (id, bytes) in short {
            self.make_room(id, bytes as usize)?;
            self.course.asked[id] = bytes as usize;
        }
        Ok(())
    }

    /// One that has to grow gets room to spare, as a loop may add to it at every turn.
    fn make_room(&mut self, id: BufferId, bytes: usize) -> Result<()> {
        let held = self.allocations[id].as_ref().map(|old| old.bytes);
        if held.is_some_and(|held| held >= bytes) {
            return Ok(());
        }
        let spare = held.map_or(0, |held| self.limits.at_most_a_buffer(held.saturating_add(held / 2)));
        let bytes = bytes.max(spare).max(MIN_BYTES);
        let mut grown = self.allocate(id, bytes)?;
        let kept = self.course.asked[id];
        if let Some(old) = self.allocations[id].as_ref().filter(|_| kept > 0) {
            self.session.copy(&old.memory, &mut grown.memory, 0..kept)?;
        }
        self.allocations[id] = Some(grown);
        Ok(())
    }

    /// Refuses a flow that would read more of a buffer than was ever put there.
    fn check_holds(&self, id: BufferId, bytes: usize) -> Result<()> {
        if self.allocations[id].is_some() && bytes <= self.course.asked[id] {
            return Ok(());
        }
        Err(Error::Plan(format!("its flow reads {bytes} bytes of {}, which has fewer", buffer_name(&self.plan, id))))
    }
}

impl<S: Session> Walker for Walk<'_, S> {
    type Error = Error;

    fn run(&mut self, steps: Range<usize>, dims: &[i64]) -> Result<()> {
        let this = &mut *self.executor;
        let launches = &this.plan.steps[steps.clone()];
        this.size_buffers(
            launches.iter().flat_map(|Step::Launch(launch)| launch.buffers.iter().copied()).collect(),
            dims,
        )?;
        let mut calls = Vec::with_capacity(steps.len());
        for step in steps.clone() {
            let Step::Launch(launch) = &this.plan.steps[step];
            calls.extend(Grid::new(&this.plan, step, launch, dims)?.map(|Grid { step, groups, scalars }| Call {
                step,
                index: launch.kernel,
                kernel: &this.plan.kernels[launch.kernel],
                label: &this.labels[step],
                buffers: launch.buffers.iter().map(|&id| memory(&this.allocations, id)).collect(),
                scalars,
                groups,
            }));
        }
        let Some(first) = calls.first().map(|call| call.step) else { return Ok(()) };
        this.watcher.running(first, steps.end - 1);
        if self.times.is_none() && !std::mem::take(&mut self.careful[first]) {
            // SAFETY: the arguments are the plan's own, and each buffer has just been given the size that it asks.
            return unsafe { this.session.run_once(&calls) };
        }
        // SAFETY: as above, and the calls are run at once and never again.
        unsafe { this.session.bind(&calls)? };
        let Some(times) = &mut self.times else { return this.session.run_stepwise() };
        calls.iter().zip(this.session.profile()?).for_each(|(call, time)| times[call.step] += time);
        Ok(())
    }

    fn read(&mut self, buffer: BufferId, bytes: &mut [u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.executor.check_holds(buffer, bytes.len())?;
        self.executor.read(buffer, bytes)
    }

    fn copy(&mut self, from: BufferId, to: BufferId, place: Range<usize>) -> Result<()> {
        let this = &mut *self.executor;
        this.check_holds(from, place.len())?;
        this.grow(&[(to, i64::try_from(place.end).unwrap_or(i64::MAX))])?;
        let Ok([Some(source), Some(Allocation { memory, constant: false, .. })]) =
            this.allocations.get_disjoint_mut([from, to])
        else {
            return Err(Error::Plan(format!("its flow cannot copy buffer {from} to buffer {to}")));
        };
        let copied = this.session.copy(&source.memory, memory, place);
        copied.map_err(|error| error.within(&format!("copying {}", buffer_name(&this.plan, from))))
    }
}
