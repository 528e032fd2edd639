//! The queue that a device's resident tensors are used on.

use super::Context;
use super::api as cl;
use super::event::Event;
use super::memory::Memory;
use super::queue::Queue;
use crate::host::lock;
use crate::library::Handle;
use crate::resident::{Backlog, STAGED_BYTES, Stream};
use crate::watch::Watcher;
use crate::{Error, Result};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::ptr::null;
use std::sync::{Arc, Mutex};

/// With twice this many commands in flight, the host waits for the older half. Some drivers fail on a long queue.
const BATCH: usize = 64;

pub(crate) struct OpenClStream {
    state: Mutex<State>,
    /// The driver is never called with this locked, as it may hold a lock of its own while it calls back.
    backlog: Arc<Mutex<Backlog>>,
    /// Whether each launch gets a callback, which is so where kernels can crash a watched process.
    is_counted: bool,
    pub(super) context: Arc<Context>,
}

#[derive(Default)]
struct State {
    /// Made on first use, and again after a failure, as what a queue does then is up to the driver.
    queue: Option<Queue>,
    commands: VecDeque<Command>,
    failure: Option<Error>,
}

struct Command {
    event: Event,
    /// Of a launch, with its number in the backlog.
    label: Option<(u64, Arc<str>)>,
    /// What the driver has yet to copy from.
    _staged: Vec<u8>,
}

impl OpenClStream {
    pub(super) fn new(context: Arc<Context>, watcher: &Watcher) -> Self {
        let is_counted = watcher.is_set() && context.found.is_cpu();
        Self {
            state: Mutex::default(),
            backlog: Arc::new(Mutex::new(Backlog::new(watcher, is_counted))),
            is_counted,
            context,
        }
    }

    /// Queues the kernel that `start` does.
    pub(super) fn launch(&self, label: &Arc<str>, start: impl FnOnce(&Queue) -> Result<Event>) -> Result<()> {
        let number = lock(&self.backlog).push(label);
        let start = |queue: &Queue| start(queue).inspect(|event| self.count(event, number));
        self.push(Some((number, label.clone())), Vec::new(), start)
            .inspect_err(|_| lock(&self.backlog).withdraw(number))
    }

    /// Queues a command that is no kernel.
    ///
    /// # Safety
    /// As for `Queue::start`.
    pub(super) unsafe fn command(&self, name: &str, command: impl FnMut(Handle, *mut Handle) -> i32) -> Result<()> {
        // SAFETY: the caller's promise.
        self.push(None, Vec::new(), |queue| unsafe { queue.start(name, command) })
    }

    /// Sets the device going.
    pub(super) fn flush(&self) -> Result<()> {
        lock(&self.state).queue.as_ref().map_or(Ok(()), Queue::flush)
    }

    fn queue<'a>(&self, slot: &'a mut Option<Queue>) -> Result<&'a Queue> {
        let queue = slot.take().map_or_else(|| Queue::new(&self.context, 0), Ok)?;
        Ok(slot.insert(queue))
    }

    fn push(
        &self,
        label: Option<(u64, Arc<str>)>,
        staged: Vec<u8>,
        start: impl FnOnce(&Queue) -> Result<Event>,
    ) -> Result<()> {
        let mut state = lock(&self.state);
        let event = self.queue(&mut state.queue).and_then(start).map_err(|error| self.judge(error))?;
        state.commands.push_back(Command { event, label, _staged: staged });
        if state.commands.len() >= 2 * BATCH {
            // A failure shows in the event's status.
            let _ = state.commands[BATCH - 1].event.wait();
            self.retire(&mut state, BATCH);
        }
        Ok(())
    }

    /// A stray access on a GPU ruins the whole context, with a status that milder failures have too. So a copy is tried.
    fn judge(&self, error: Error) -> Error {
        let copy = || Memory::buffer(&self.context, 4, false)?.write(&Queue::new(&self.context, 0)?, &[0; 4]);
        match error {
            Error::Driver(cause) if copy().is_err() => {
                Error::lost(cause, Some("the driver cannot recover from this; only a new process can use it".into()))
            }
            error => error,
        }
    }

    /// Checks the oldest commands, which have been waited for. An event may be the only sign of a failure.
    fn retire(&self, State { commands, failure, .. }: &mut State, count: usize) {
        let mut last = 0;
        for Command { event, label, .. } in commands.drain(..count) {
            if let (Err(error), None) = (event.check(), &failure) {
                let what = label.as_ref().map_or("copying a tensor", |(_, label)| label);
                *failure = Some(self.context.found.explain(error.within(what)));
            }
            last = label.map_or(last, |(number, _)| number);
        }
        lock(&self.backlog).finished(last);
    }

    fn count(&self, event: &Event, number: u64) {
        type Ticket = (Arc<Mutex<Backlog>>, u64);
        extern "C" fn finished(_event: Handle, _status: i32, ticket: *mut c_void) {
            // SAFETY: this is the box that `count` made for this one call.
            let (backlog, number) = *unsafe { Box::<Ticket>::from_raw(ticket.cast()) };
            lock(&backlog).finished(number);
        }
        if !self.is_counted {
            return;
        }
        let ticket = Box::<Ticket>::into_raw(Box::new((self.backlog.clone(), number)));
        if event.on_finish(finished, ticket.cast()).is_err() {
            // SAFETY: the driver refused the callback, so the box is still ours.
            drop(unsafe { Box::from_raw(ticket) });
            lock(&self.backlog).is_exact = false;
        }
    }
}

impl Stream for OpenClStream {
    type Memory = Memory;

    fn check_process() -> Result<()> {
        cl::DRIVER.check()
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        Memory::buffer(&self.context, bytes, false)
    }

    fn write(&self, memory: &Memory, bytes: &[u8]) -> Result<()> {
        assert!(bytes.len() <= memory.bytes);
        let (api, blocks) = (self.context.api, bytes.len() > STAGED_BYTES);
        let staged = if blocks { Vec::new() } else { bytes.to_vec() };
        let from = if blocks { bytes.as_ptr() } else { staged.as_ptr() };
        // SAFETY: the write blocks or its bytes are kept until it has ended, and on success it gives an event.
        self.push(None, staged, |queue| unsafe {
            queue.start("clEnqueueWriteBuffer", |queue, event| {
                (api.clEnqueueWriteBuffer)(
                    queue,
                    memory.handle(),
                    blocks.into(),
                    0,
                    bytes.len(),
                    from,
                    0,
                    null(),
                    event,
                )
            })
        })
    }

    fn zero(&self, memory: &Memory, bytes: usize) -> Result<()> {
        // Drivers fill a pattern at a time, and a block's size is a multiple of this one unless it is the largest.
        const PATTERN: [u8; 64] = [0; 64];
        let whole = bytes.next_multiple_of(PATTERN.len());
        let (width, bytes) = if whole <= memory.bytes { (PATTERN.len(), whole) } else { (1, bytes) };
        let fill = self.context.api.clEnqueueFillBuffer;
        // SAFETY: the range is of whole patterns within the buffer, and on success the call gives an event.
        unsafe {
            self.command("clEnqueueFillBuffer", |queue, event| {
                fill(queue, memory.handle(), PATTERN.as_ptr(), width, 0, bytes, 0, null(), event)
            })
        }
    }

    fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<()> {
        let copy = self.context.api.clEnqueueCopyBuffer;
        // SAFETY: both buffers are alive, the driver checks the range, and on success the call gives an event.
        unsafe {
            self.command("clEnqueueCopyBuffer", |queue, event| {
                copy(queue, from.handle(), to.handle(), 0, 0, bytes, 0, null(), event)
            })
        }
    }

    fn read(&self, memory: &Memory, bytes: &mut [u8]) -> Result<()> {
        memory.read(self.queue(&mut lock(&self.state).queue)?, bytes)
    }

    fn wait(&self) -> Result<()> {
        let mut state = lock(&self.state);
        let count = state.commands.len();
        let finished = state.queue.as_ref().filter(|_| count > 0).map_or(Ok(()), Queue::finish);
        let finished =
            finished.map_err(|error| lock(&self.backlog).suspects().iter().fold(error, |error, it| error.within(it)));
        self.retire(&mut state, count);
        let outcome = state.failure.take().map_or(finished, Err).inspect_err(|_| state.queue = None);
        outcome.map_err(|error| self.judge(error))
    }
}
