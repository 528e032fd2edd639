//! What became of one command.

use super::api::{self as cl, Api, EventCallback, Object};
use crate::library::{Handle, call};
use crate::{Error, Result};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::time::Duration;

pub(super) struct Event {
    api: &'static Api,
    object: Object,
}

impl Event {
    /// # Safety
    /// `handle` must be a reference to an event that the caller owns.
    pub unsafe fn new(api: &'static Api, handle: Handle) -> Self {
        // SAFETY: the caller's promise.
        Self { api, object: unsafe { Object::new(handle, api.clReleaseEvent) } }
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: there is one live event.
        unsafe { call!(self.api, clWaitForEvents(1, &self.object.handle)) }
    }

    /// Has `notify` called once, on any thread, when the command is complete or has failed. On an error it never is.
    pub fn on_finish(&self, notify: EventCallback, data: *mut c_void) -> Result<()> {
        // SAFETY: the event is alive, and the driver only hands `data` back.
        unsafe { call!(self.api, clSetEventCallback(self.object.handle, cl::COMPLETE, notify, data)) }
    }

    /// Whether the command succeeded, once its queue has finished.
    pub fn check(&self) -> Result<()> {
        let mut status = self.status()?;
        // NVIDIA's driver may return from `clFinish` before its own thread has marked every event.
        if status > cl::COMPLETE {
            let waited = self.wait();
            status = self.status()?;
            if status > cl::COMPLETE {
                return waited.and(Err(Error::Driver("the driver left it unfinished".into())));
            }
        }
        if status == cl::COMPLETE { Ok(()) } else { Err(cl::failure("the device ended it", status)) }
    }

    fn status(&self) -> Result<i32> {
        let (event, name, mut status) = (self.object.handle, cl::EVENT_COMMAND_EXECUTION_STATUS, 0i32);
        // SAFETY: the event is alive, and its status is a `cl_int`.
        unsafe {
            call!(self.api, clGetEventInfo(event, name, size_of::<i32>(), (&raw mut status).cast(), null_mut()))?
        };
        Ok(status)
    }

    /// Waits and checks. The command's own status says more than that of the wait.
    pub fn finish(&self) -> Result<()> {
        let waited = self.wait();
        self.check().and(waited)
    }

    /// The time from this command's start. Both must be complete, and from a profiling queue.
    pub fn until_end_of(&self, last: &Self) -> Result<Duration> {
        let (start, end) = (self.clock(cl::PROFILING_COMMAND_START)?, last.clock(cl::PROFILING_COMMAND_END)?);
        Ok(Duration::from_nanos(end.saturating_sub(start)))
    }

    fn clock(&self, name: u32) -> Result<u64> {
        let mut nanoseconds = 0u64;
        let value = (&raw mut nanoseconds).cast();
        // SAFETY: the event is alive, and each of its times is a `cl_ulong`.
        unsafe {
            call!(self.api, clGetEventProfilingInfo(self.object.handle, name, size_of::<u64>(), value, null_mut()))?
        };
        Ok(nanoseconds)
    }
}
