//! One plan's queues, buffers and launches.

use super::Context;
use super::api::{self as cl, Object, create};
use super::event::Event;
use crate::driver::{Call, Session, wall_times};
use crate::library::{Handle, call};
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
    kernel: Handle,
    label: Arc<str>,
    global: usize,
    local: usize,
}

/// Which launches get an event.
#[derive(Clone, Copy, PartialEq)]
enum Watch {
    Every,
    /// The first, the last and the end of each batch. On a profiling queue each event costs the device some time.
    Ends,
}

pub(crate) struct OpenClSession {
    /// One for each step.
    kernels: Vec<Object>,
    calls: Vec<Bound>,
    /// Both queues are empty between calls, so their order with each other is never in question.
    queue: Object,
    /// Made on first use, as profiling slows some drivers and hangs others.
    profiling_queue: Option<Object>,
    context: Arc<Context>,
}

impl OpenClSession {
    pub(super) fn new(context: Arc<Context>, kernels: Vec<Object>) -> Result<Self> {
        Ok(Self { kernels, calls: Vec::new(), queue: new_queue(&context, 0)?, profiling_queue: None, context })
    }

    fn profiling_queue(&mut self) -> Result<Handle> {
        if let Some(queue) = &self.profiling_queue {
            return Ok(queue.handle);
        }
        Ok(self.profiling_queue.insert(new_queue(&self.context, cl::QUEUE_PROFILING_ENABLE)?).handle)
    }

    /// Runs every call, and gives the events in order, all complete.
    fn execute(&self, queue: Handle, watch: Watch) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let submitted = self.submit(queue, watch, &mut events);
        // SAFETY: the queue is one of this session's.
        let finished = unsafe { call!(self.context.api, clFinish(queue)) };
        // An event says which kernel failed, and may be the only sign that one did.
        for (call, event) in &events {
            event.check().map_err(|error| error.within(&self.calls[*call].label))?;
        }
        submitted.and(finished)?;
        Ok(events.into_iter().map(|(_, event)| event).collect())
    }

    fn submit(&self, queue: Handle, watch: Watch, events: &mut Vec<(usize, Event)>) -> Result<()> {
        let api = self.context.api;
        let mut batch_before: Option<usize> = None;
        for (index, Bound { kernel, label, global, local }) in self.calls.iter().enumerate() {
            let count = index + 1;
            let watched = watch == Watch::Every || index == 0 || count == self.calls.len() || count % BATCH == 0;
            let mut event = Handle::NULL;
            let receiver = if watched { &raw mut event } else { null_mut() };
            // SAFETY: `Session::bind` promises live buffers and the right arguments, and there is one size of each kind.
            unsafe {
                call!(api, clEnqueueNDRangeKernel(queue, *kernel, 1, null(), global, local, 0, null(), receiver))
            }
            .map_err(|error| error.within(&format!("{label}, with {local} work-items in a group")))?;
            if watched {
                // SAFETY: the launch succeeded, so it gave a reference to its event.
                events.push((index, unsafe { Event::new(api, event) }));
            }
            if count % FLUSH_EVERY == 0 {
                // SAFETY: the queue is one of this session's.
                unsafe { call!(api, clFlush(queue))? };
            }
            if count % BATCH == 0
                && let Some(before) = batch_before.replace(events.len() - 1)
            {
                events[before].1.wait()?;
            }
        }
        Ok(())
    }
}

fn new_queue(context: &Context, properties: u64) -> Result<Object> {
    let (api, device) = (context.api, context.found.device);
    // SAFETY: the device is the context's.
    unsafe { create!(api, clCreateCommandQueue(context.object.handle, device, properties), clReleaseCommandQueue) }
}

impl Session for OpenClSession {
    type Memory = Memory;

    fn allocate(&mut self, bytes: usize) -> Result<Memory> {
        let (api, context) = (self.context.api, self.context.object.handle);
        // SAFETY: the context is alive, and no host memory is given.
        unsafe { create!(api, clCreateBuffer(context, cl::MEM_READ_WRITE, bytes, null_mut()), clReleaseMemObject) }
            .map(|object| Memory { object, bytes })
            .map_err(|error| error.within(&format!("a buffer of {bytes} bytes")))
    }

    fn write(&mut self, memory: &mut Memory, bytes: &[u8]) -> Result<()> {
        assert!(bytes.len() <= memory.bytes);
        let (api, queue, buffer) = (self.context.api, self.queue.handle, memory.object.handle);
        let (start, len, mut event) = (bytes.as_ptr(), bytes.len(), Handle::NULL);
        // SAFETY: the write blocks, so `bytes` outlives its use, and on success it gives a reference to its event.
        let event = unsafe {
            call!(api, clEnqueueWriteBuffer(queue, buffer, cl::TRUE, 0, len, start, 0, null(), &mut event))?;
            Event::new(api, event)
        };
        // A blocking write may return as soon as the driver has its own copy.
        event.finish().map_err(|error| error.within("a copy to the device"))
    }

    fn read(&mut self, memory: &Memory, bytes: &mut [u8]) -> Result<()> {
        assert!(bytes.len() <= memory.bytes);
        let (api, queue, buffer) = (self.context.api, self.queue.handle, memory.object.handle);
        let (start, len, mut event) = (bytes.as_mut_ptr(), bytes.len(), Handle::NULL);
        // SAFETY: the read blocks, so `bytes` outlives its use, and on success it gives a reference to its event.
        let event = unsafe {
            call!(api, clEnqueueReadBuffer(queue, buffer, cl::TRUE, 0, len, start, 0, null(), &mut event))?;
            Event::new(api, event)
        };
        event.finish().map_err(|error| error.within("a copy from the device"))
    }

    unsafe fn bind(&mut self, calls: &[Call<Memory>]) -> Result<()> {
        let api = self.context.api;
        self.calls.clear();
        for call in calls {
            let kernel = self.kernels[call.step].handle;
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
            self.calls.push(Bound { kernel, label: call.label.clone(), global, local });
        }
        Ok(())
    }

    fn run(&mut self) -> Result<()> {
        self.execute(self.queue.handle, Watch::Every).map(drop)
    }

    fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        if let Processor::Cpu { .. } = self.context.found.info.target.processor {
            return wall_times(runs, || self.run());
        }
        let queue = self.profiling_queue()?;
        let time = |_| match &self.execute(queue, Watch::Ends)?[..] {
            [] => Ok(Duration::ZERO),
            events => events[0].until_end_of(&events[events.len() - 1]),
        };
        (0..runs).map(time).collect()
    }

    fn profile(&mut self) -> Result<Vec<Duration>> {
        let queue = self.profiling_queue()?;
        self.execute(queue, Watch::Every)?.iter().map(|event| event.until_end_of(event)).collect()
    }
}
