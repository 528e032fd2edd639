//! A command queue, which runs its commands in order.

use super::Context;
use super::api::{self as cl, Api, Object, create};
use super::event::Event;
use crate::Result;
use crate::library::{Handle, call};

pub(super) struct Queue {
    pub api: &'static Api,
    object: Object,
}

impl Queue {
    pub fn new(context: &Context, properties: u64) -> Result<Self> {
        let (api, device) = (context.api, context.found.device);
        // SAFETY: the device is the context's.
        unsafe { create!(api, clCreateCommandQueue(context.object.handle, device, properties), clReleaseCommandQueue) }
            .map(|object| Self { api, object })
    }

    pub fn handle(&self) -> Handle {
        self.object.handle
    }

    pub fn flush(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { call!(self.api, clFlush(self.handle())) }
    }

    pub fn finish(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { call!(self.api, clFinish(self.handle())) }
    }

    /// Gives the status of `command`. A driver whose queue is full says that the host is out of memory, so the queue is
    /// drained and the command tried once more.
    pub fn enqueue(&self, mut command: impl FnMut(Handle) -> i32) -> i32 {
        match command(self.handle()) {
            cl::OUT_OF_HOST_MEMORY if self.finish().is_ok() => command(self.handle()),
            status => status,
        }
    }

    /// Queues a command, which is given the queue and room for an event.
    ///
    /// # Safety
    /// If `command` succeeds, it must have written a reference to an event.
    pub unsafe fn start(&self, name: &str, mut command: impl FnMut(Handle, *mut Handle) -> i32) -> Result<Event> {
        let mut event = Handle::NULL;
        self.api.check(name, self.enqueue(|queue| command(queue, &raw mut event)))?;
        // SAFETY: the caller's promise.
        Ok(unsafe { Event::new(self.api, event) })
    }
}
