//! One plan's queues, buffers and launches.

use super::api::{self as cl, Object, create};
use super::event::Event;
use super::flight::Flight;
use super::kernel::KernelObject;
use super::{Context, pocl};
use crate::driver::{Call, Session, wall_times};
use crate::library::{Handle, call};
use crate::watch::Watcher;
use crate::{Error, Result};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::Duration;
use tensmith_plan::Processor;

/// Phone drivers start no work until they are flushed.
const FLUSH_EVERY: usize = 16;
/// After each batch of this many launches the host waits for the batch before, so at most two are in flight and the
/// device is never idle. Some drivers fail or hang when the queue is long.
const BATCH: usize = 64;

pub(crate) struct Memory {
    object: Object,
    bytes: usize,
}

struct Bound {
    step: usize,
    label: Arc<str>,
    global: usize,
    local: usize,
    /// Of all its buffers, which a driver may allocate only at the launch.
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Each launch gets an event.
    Checked,
    /// And the host waits for it before the next.
    Stepwise,
    /// Only the first, the last and the end of each batch do. On a profiling queue each event costs the device time.
    Timed,
}

pub(crate) struct OpenClSession {
    /// One for each step.
    kernels: Vec<KernelObject>,
    calls: Vec<Bound>,
    /// Both queues are empty between calls, so their order with each other is never in question.
    queue: Object,
    /// Made on first use, as profiling slows some drivers and hangs others.
    profiling_queue: Option<Object>,
    flight: Flight,
    context: Arc<Context>,
}

impl OpenClSession {
    pub(super) fn new(context: Arc<Context>, kernels: Vec<KernelObject>, watcher: &Watcher) -> Result<Self> {
        let flight = Flight::new(watcher, matches!(context.found.info.target.processor, Processor::Cpu { .. }));
        Ok(Self { kernels, calls: Vec::new(), queue: new_queue(&context, 0)?, profiling_queue: None, flight, context })
    }

    fn profiling_queue(&mut self) -> Result<Handle> {
        if let Some(queue) = &self.profiling_queue {
            return Ok(queue.handle);
        }
        Ok(self.profiling_queue.insert(new_queue(&self.context, cl::QUEUE_PROFILING_ENABLE)?).handle)
    }

    /// What a queue does after a command of its has failed is up to the driver, so a failure gets new ones.
    fn recover<T>(&mut self, result: Result<T>) -> Result<T> {
        if result.is_err() {
            self.profiling_queue = None;
            if let Ok(queue) = new_queue(&self.context, 0) {
                self.queue = queue;
            }
        }
        result
    }

    /// Runs every call, and gives the events in order, all complete.
    fn execute(&mut self, queue: Handle, mode: Mode) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let submitted = self.submit(queue, mode, &mut events);
        // SAFETY: the queue is one of this session's.
        let finished = unsafe { call!(self.context.api, clFinish(queue)) };
        self.flight.landed();
        // An event says which kernel failed, and may be the only sign that one did.
        let checked =
            events.iter().try_for_each(|(call, event)| event.check().map_err(|error| self.ended(*call, error)));
        self.recover(checked.and(submitted).and(finished))?;
        Ok(events.into_iter().map(|(_, event)| event).collect())
    }

    fn ended(&self, call: usize, error: Error) -> Error {
        match error.within(&self.calls[call].label) {
            // Newer releases of PoCL fail in this way where older ones abort.
            Error::Driver(cause) if self.context.found.is_pocl && pocl::linker().is_none() => {
                Error::unavailable(cause, pocl::LINKER_HELP)
            }
            error => error,
        }
    }

    fn submit(&self, queue: Handle, mode: Mode, events: &mut Vec<(usize, Event)>) -> Result<()> {
        let mut batch_before: Option<usize> = None;
        for (index, call) in self.calls.iter().enumerate() {
            let count = index + 1;
            let wants_event = mode != Mode::Timed || index == 0 || count == self.calls.len() || count % BATCH == 0;
            self.flight.queueing(call.step);
            let event = self.launch(queue, call, wants_event)?;
            self.flight.queued(event.as_ref());
            events.extend(event.map(|event| (index, event)));
            if count % FLUSH_EVERY == 0 {
                // SAFETY: the queue is one of this session's.
                unsafe { call!(self.context.api, clFlush(queue))? };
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

    fn launch(&self, queue: Handle, call: &Bound, wants_event: bool) -> Result<Option<Event>> {
        let Bound { step, label, global, local, bytes } = call;
        let (api, kernel, mut event) = (self.context.api, &self.kernels[*step], Handle::NULL);
        let receiver = if wants_event { &raw mut event } else { null_mut() };
        // SAFETY: `Session::bind` promises live buffers and the right arguments, and there is one size of each kind.
        let status = self.enqueue(queue, || unsafe {
            (api.clEnqueueNDRangeKernel)(queue, kernel.object.handle, 1, null(), global, local, 0, null(), receiver)
        });
        api.check("clEnqueueNDRangeKernel", status).map_err(|error| match status {
            cl::INVALID_WORK_GROUP_SIZE | cl::INVALID_WORK_ITEM_SIZE | cl::OUT_OF_RESOURCES => {
                let limit = Some(kernel.max_group).filter(|&limit| (limit as usize) < *local);
                Error::refused(&kernel.name, format!("with {local} work-items in a group, {error}"), limit)
            }
            _ => error.within(&format!("launching {label} on {bytes} bytes of buffers")),
        })?;
        // SAFETY: the launch succeeded, so it gave a reference to its event.
        Ok(wants_event.then(|| unsafe { Event::new(api, event) }))
    }

    /// Gives the status of `command`. A driver whose queue is full says that the host is out of memory, so the queue is
    /// drained and the command tried once more.
    fn enqueue(&self, queue: Handle, command: impl Fn() -> i32) -> i32 {
        match command() {
            // SAFETY: the queue is one of this session's.
            cl::OUT_OF_HOST_MEMORY if unsafe { (self.context.api.clFinish)(queue) } == 0 => command(),
            status => status,
        }
    }

    /// Queues a blocking copy, which `command` is given the queue and room for an event for.
    ///
    /// # Safety
    /// If `command` succeeds, it must have written a reference to an event.
    unsafe fn copy(&mut self, name: &str, command: impl Fn(Handle, *mut Handle) -> i32) -> Result<()> {
        let (api, queue, mut event) = (self.context.api, self.queue.handle, Handle::NULL);
        let receiver = &raw mut event;
        let queued = api.check(name, self.enqueue(queue, || command(queue, receiver)));
        // SAFETY: the caller's promise. It is waited for, as a blocking write may return once the driver has a copy.
        self.recover(queued.and_then(|()| unsafe { Event::new(api, event) }.finish()))
    }
}

fn new_queue(context: &Context, properties: u64) -> Result<Object> {
    let (api, device) = (context.api, context.found.device);
    // SAFETY: the device is the context's.
    unsafe { create!(api, clCreateCommandQueue(context.object.handle, device, properties), clReleaseCommandQueue) }
}

impl Session for OpenClSession {
    type Memory = Memory;

    fn check_process() -> Result<()> {
        cl::DRIVER.check()
    }

    fn allocate(&mut self, bytes: usize) -> Result<Memory> {
        let (api, context) = (self.context.api, self.context.object.handle);
        // SAFETY: the context is alive, and no host memory is given.
        unsafe { create!(api, clCreateBuffer(context, cl::MEM_READ_WRITE, bytes, null_mut()), clReleaseMemObject) }
            .map(|object| Memory { object, bytes })
    }

    fn write(&mut self, memory: &mut Memory, bytes: &[u8]) -> Result<()> {
        assert!(bytes.len() <= memory.bytes);
        let (api, buffer, start, len) = (self.context.api, memory.object.handle, bytes.as_ptr(), bytes.len());
        // SAFETY: the write blocks, so `bytes` outlives its use, and on success it gives a reference to its event.
        unsafe {
            self.copy("clEnqueueWriteBuffer", |queue, event| {
                (api.clEnqueueWriteBuffer)(queue, buffer, cl::TRUE, 0, len, start, 0, null(), event)
            })
        }
    }

    fn read(&mut self, memory: &Memory, bytes: &mut [u8]) -> Result<()> {
        assert!(bytes.len() <= memory.bytes);
        let (api, buffer, start, len) = (self.context.api, memory.object.handle, bytes.as_mut_ptr(), bytes.len());
        // SAFETY: the read blocks, so `bytes` outlives its use, and on success it gives a reference to its event.
        unsafe {
            self.copy("clEnqueueReadBuffer", |queue, event| {
                (api.clEnqueueReadBuffer)(queue, buffer, cl::TRUE, 0, len, start, 0, null(), event)
            })
        }
    }

    unsafe fn bind(&mut self, calls: &[Call<Memory>]) -> Result<()> {
        let api = self.context.api;
        self.calls.clear();
        for call in calls {
            let kernel = self.kernels[call.step].object.handle;
            // On a little-endian host, a narrow scalar is the first bytes of a wide one.
            let width = if call.kernel.wide { size_of::<i64>() } else { size_of::<i32>() };
            let buffers =
                call.buffers.iter().map(|memory| (size_of::<Handle>(), (&raw const memory.object.handle).cast()));
            let scalars = call.scalars.iter().map(|scalar| (width, std::ptr::from_ref(scalar).cast()));
            for (index, (size, value)) in (0..).zip(buffers.chain(scalars)) {
                // SAFETY: `value` points to `size` bytes, and only this session has the kernel object.
                unsafe { call!(api, clSetKernelArg(kernel, index, size, value)) }
                    .map_err(|error| error.within(&format!("argument {index} of {}", call.label)))?;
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

    fn run(&mut self) -> Result<()> {
        self.execute(self.queue.handle, Mode::Checked).map(drop)
    }

    fn run_stepwise(&mut self) -> Result<()> {
        self.execute(self.queue.handle, Mode::Stepwise).map(drop)
    }

    fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        if let Processor::Cpu { .. } = self.context.found.info.target.processor {
            return wall_times(runs, || self.run());
        }
        let queue = self.profiling_queue()?;
        let time = |_| match &self.execute(queue, Mode::Timed)?[..] {
            [] => Ok(Duration::ZERO),
            events => events[0].until_end_of(&events[events.len() - 1]),
        };
        (0..runs).map(time).collect()
    }

    fn profile(&mut self) -> Result<Vec<Duration>> {
        let queue = self.profiling_queue()?;
        self.execute(queue, Mode::Checked)?.iter().map(|event| event.until_end_of(event)).collect()
    }
}
