//! A plan's launches, bound to their arguments, and the ways to hand them to a queue.

use super::Context;
use super::api as cl;
use super::event::Event;
use super::flight::Flight;
use super::kernel::KernelObject;
use super::memory::Memory;
use super::queue::Queue;
use super::recording::{Recorder, Recording};
use super::stream::OpenClStream;
use crate::driver::Call;
use crate::library::{Handle, call};
use crate::validate::images::image_at;
use crate::watch::{Watcher, span};
use crate::{Error, Result};
use std::ptr::{from_ref, null, null_mut};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After each batch of this many launches the host waits for the batch before, so at most two are in flight and the
/// device is never idle. Some drivers fail or hang when the queue is long.
const BATCH: usize = 64;

struct Bound {
    step: usize,
    label: Arc<str>,
    global: usize,
    local: usize,
    /// Of all its buffers, which a driver may allocate only at the launch.
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Each launch gets an event.
    Checked,
    /// And the host waits for it before the next.
    Stepwise,
    /// Only the first, the last and the end of each batch do. On a profiling queue each event costs the device time.
    Timed,
}

/// Each method but `queue` leaves its queue empty, even on failure.
pub(super) struct Launches {
    /// One for each step.
    kernels: Vec<KernelObject>,
    calls: Vec<Bound>,
    flight: Flight,
    watcher: Watcher,
    context: Arc<Context>,
}

impl Launches {
    pub fn new(context: Arc<Context>, kernels: Vec<KernelObject>, watcher: &Watcher) -> Self {
        let flight = Flight::new(watcher, context.found.is_cpu());
        Self { kernels, calls: Vec::new(), flight, watcher: watcher.clone(), context }
    }

    pub fn count(&self) -> usize {
        self.calls.len()
    }

    /// # Safety
    /// As for `Session::bind`.
    pub unsafe fn bind(&mut self, calls: &[Call<Memory>]) -> Result<()> {
        self.calls.clear();
        for call in calls {
            let kernel = self.kernels[call.step].object.handle;
            // On a little-endian host, a narrow scalar is the first bytes of a wide one.
            let width = if call.kernel.wide { size_of::<i64>() } else { size_of::<i32>() };
            let set = |index: usize| {
                let handle;
                let (size, value) = match call.buffers.get(index) {
                    Some(memory) => {
                        handle = memory.argument(&self.context, image_at(call.kernel, index))?;
                        (size_of::<Handle>(), from_ref(&handle).cast())
                    }
                    None => (width, from_ref(&call.scalars[index - call.buffers.len()]).cast()),
                };
                // SAFETY: `value` points to `size` bytes, and only this session has the kernel object.
                unsafe { call!(self.context.api, clSetKernelArg(kernel, index as u32, size, value)) }
            };
            for index in 0..call.buffers.len() + call.scalars.len() {
                set(index).map_err(|error| error.within(&format!("argument {index} of {}", call.label)))?;
            }
            let local = call.kernel.group_size as usize;
            let global = (call.groups as usize)
                .checked_mul(local)
                .ok_or_else(|| Error::Limit(format!("{} has more work-items than this host can count", call.label)))?;
            let bytes = call.buffers.iter().map(|memory| memory.bytes).fold(0, usize::saturating_add);
            self.calls.push(Bound { step: call.step, label: call.label.clone(), global, local, bytes });
        }
        Ok(())
    }

    /// Runs every call, and gives the events in order, all complete.
    pub fn execute(&self, queue: &Queue, mode: Mode) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let submitted = self.submit(queue, mode, &mut events);
        let finished = queue.finish();
        self.flight.landed();
        // An event says which kernel failed, and may be the only sign that one did.
        let checked =
            events.iter().try_for_each(|(call, event)| event.check().map_err(|error| self.ended(*call, error)));
        checked.and(submitted).and(finished)?;
        Ok(events.into_iter().map(|(_, event)| event).collect())
    }

    /// Hands every call to the stream, and waits for none.
    pub fn queue(&self, stream: &OpenClStream) -> Result<()> {
        for batch in self.calls.chunks(self.context.found.habits.flush_every) {
            for call in batch {
                stream.launch(&call.label, |queue| {
                    Ok(self.launch(queue, call, true)?.expect("an event was asked for"))
                })?;
            }
            stream.flush()?;
        }
        Ok(())
    }

    /// The time of each call by the host's clock, its launch included.
    pub fn clock_each(&self, queue: &Queue) -> Result<Vec<Duration>> {
        let clock = |(index, call): (usize, &Bound)| {
            self.watcher.running(call.step, call.step);
            let start = Instant::now();
            let event = self.launch(queue, call, true)?.expect("an event was asked for");
            event.finish().map_err(|error| self.ended(index, error)).map(|()| start.elapsed())
        };
        self.calls.iter().enumerate().map(clock).collect()
    }

    /// A recording of each batch.
    pub fn record(&self, recorder: &Recorder, queue: &Queue) -> Result<Vec<Recording>> {
        let launch = |call: &Bound| (self.kernels[call.step].object.handle, call.global, call.local);
        // SAFETY: each call's kernel had its arguments set by `bind`.
        self.calls.chunks(BATCH).map(|batch| unsafe { recorder.record(queue, batch.iter().map(launch)) }).collect()
    }

    /// Runs what `record` gave. It is `false` if the driver refused, and then only some batches may have run.
    pub fn replay(&self, recorder: &Recorder, queue: &Queue, recordings: &[Recording]) -> Result<bool> {
        let wait = |(batch, event): (&[Bound], Event)| {
            event
                .finish()
                .map_err(|error| error.within(&span(&batch.iter().map(|call| &call.label).collect::<Vec<_>>())))
        };
        let submit = || {
            let mut before: Option<(&[Bound], Event)> = None;
            for (batch, recording) in self.calls.chunks(BATCH).zip(recordings) {
                let oldest = before.as_ref().map_or(batch, |(batch, _)| batch);
                self.watcher.running(oldest[0].step, batch[batch.len() - 1].step);
                let Ok(event) = recorder.play(queue, recording) else {
                    return before.map_or(Ok(()), wait).map(|()| false);
                };
                queue.flush()?;
                before.replace((batch, event)).map_or(Ok(()), wait)?;
            }
            before.map_or(Ok(()), wait).map(|()| true)
        };
        let (played, finished) = (submit(), queue.finish());
        played.and_then(|played| finished.map(|()| played))
    }

    fn ended(&self, call: usize, error: Error) -> Error {
        self.context.found.explain(error.within(&self.calls[call].label))
    }

    fn submit(&self, queue: &Queue, mode: Mode, events: &mut Vec<(usize, Event)>) -> Result<()> {
        let mut batch_before: Option<usize> = None;
        for (index, call) in self.calls.iter().enumerate() {
            let count = index + 1;
            let wants_event = mode != Mode::Timed || index == 0 || count == self.calls.len() || count % BATCH == 0;
            self.flight.queueing(call.step);
            let event = self.launch(queue, call, wants_event)?;
            self.flight.queued(event.as_ref());
            events.extend(event.map(|event| (index, event)));
            if count % self.context.found.habits.flush_every == 0 {
                queue.flush()?;
            }
            let awaited = match mode {
                Mode::Stepwise => Some(index),
                _ if count % BATCH == 0 => batch_before.replace(events.len() - 1),
                _ => None,
            };
            if let Some((call, event)) = awaited.map(|position| &events[position]) {
                event.finish().map_err(|error| self.ended(*call, error))?;
                self.flight.waited(call + 1);
            }
        }
        Ok(())
    }

    fn launch(&self, queue: &Queue, call: &Bound, wants_event: bool) -> Result<Option<Event>> {
        let Bound { step, label, global, local, bytes } = call;
        let (api, kernel, mut event) = (self.context.api, &self.kernels[*step], Handle::NULL);
        let receiver = if wants_event { &raw mut event } else { null_mut() };
        // SAFETY: `Session::bind` promises live buffers and the right arguments, and there is one size of each kind.
        let status = queue.enqueue(|queue| unsafe {
            (api.clEnqueueNDRangeKernel)(queue, kernel.object.handle, 1, null(), global, local, 0, null(), receiver)
        });
        api.check("clEnqueueNDRangeKernel", status).map_err(|error| match status {
            cl::INVALID_WORK_GROUP_SIZE | cl::INVALID_WORK_ITEM_SIZE | cl::OUT_OF_RESOURCES => {
                let limit = Some(kernel.max_group).filter(|&limit| (limit as usize) < *local);
                Error::refused(&kernel.name, format!("with groups of {local}, {error}"), limit)
            }
            _ => error.within(&format!("launching {label} on {bytes} bytes of buffers")),
        })?;
        // SAFETY: the launch succeeded, so it gave a reference to its event.
        Ok(wants_event.then(|| unsafe { Event::new(api, event) }))
    }
}
