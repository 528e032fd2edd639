//! Launches that are recorded once and replayed, through `cl_khr_command_buffer`.

use super::Context;
use super::api::{Object, Unused};
use super::event::Event;
use super::queue::Queue;
use crate::Result;
use crate::library::{Handle, symbols, text};
use std::ffi::CStr;
use std::ops::Range;
use std::ptr::{NonNull, null, null_mut};

/// The versions whose prototypes are those below, packed as a `cl_version`: from 0.9.0, and before 2.0.0.
const VERSIONS: Range<u32> = 9 << 12..2 << 22;

/// `extensions` is an array of `cl_name_version`.
pub(super) fn is_offered(extensions: &[u8]) -> bool {
    extensions.chunks_exact(4 + 64).filter_map(<[u8]>::split_first_chunk).any(|(version, name)| {
        text(name) == "cl_khr_command_buffer" && VERSIONS.contains(&u32::from_le_bytes(*version))
    })
}

symbols! {
    struct Recorder {
        fn clCreateCommandBufferKHR(count: u32, queues: *const Handle, properties: Unused, status: *mut i32) -> Handle;
        fn clCommandNDRangeKernelKHR(
            recording: Handle, queue: Handle, properties: Unused, kernel: Handle, rank: u32, offset: *const usize,
            global: *const usize, local: *const usize, waits: u32, wait_for: *const u32, point: *mut u32,
            mutable: *mut Handle
        ) -> i32;
        fn clFinalizeCommandBufferKHR(recording: Handle) -> i32;
        fn clEnqueueCommandBufferKHR(
            count: u32, queues: *mut Handle, recording: Handle, waits: u32, wait_for: *const Handle, event: *mut Handle
        ) -> i32;
        fn clReleaseCommandBufferKHR(recording: Handle) -> i32;
    }
}

/// It holds its kernels' arguments as they were, and keeps their memory alive.
pub(super) struct Recording(Object);

impl Recorder {
    pub(super) fn find(context: &Context) -> Option<Self> {
        let platform = context.found.can_record.then_some(context.found.platform)?;
        let find = |name: &CStr| {
            // SAFETY: the platform is the driver's, and the name is a C string.
            NonNull::new(unsafe { (context.api.clGetExtensionFunctionAddressForPlatform)(platform, name.as_ptr()) })
                .ok_or_else(String::new)
        };
        Self::resolve(&find).ok()
    }

    /// Each launch is a kernel, and its work-items in all and in a group.
    ///
    /// # Safety
    /// The kernels must be alive, of the queue's context, and have their arguments set.
    pub(super) unsafe fn record(
        &self,
        queue: &Queue,
        launches: impl Iterator<Item = (Handle, usize, usize)>,
    ) -> Result<Recording> {
        let mut status = 0;
        // SAFETY: there is one live queue.
        let handle = unsafe { (self.clCreateCommandBufferKHR)(1, &queue.handle(), null(), &mut status) };
        queue.api.check("clCreateCommandBufferKHR", status)?;
        // SAFETY: the call succeeded, so it gave a reference.
        let recording = Recording(unsafe { Object::new(handle, self.clReleaseCommandBufferKHR) });

        // Each waits for the one before by name, rather than trust an early driver to keep to the queue's order.
        let mut before = None;
        for (kernel, global, local) in launches {
            let (waits, wait_for) = before.as_ref().map_or((0, null()), |point| (1, std::ptr::from_ref(point)));
            let mut point = 0;
            // SAFETY: the caller's promise. There is one size of each kind, and `wait_for` has `waits` points.
            let status = unsafe {
                (self.clCommandNDRangeKernelKHR)(
                    handle,
                    Handle::NULL,
                    null(),
                    kernel,
                    1,
                    null(),
                    &global,
                    &local,
                    waits,
                    wait_for,
                    &mut point,
                    null_mut(),
                )
            };
            queue.api.check("clCommandNDRangeKernelKHR", status)?;
            before = Some(point);
        }
        // SAFETY: the recording is alive, and is finalized once.
        queue.api.check("clFinalizeCommandBufferKHR", unsafe { (self.clFinalizeCommandBufferKHR)(handle) })?;
        Ok(recording)
    }

    /// `queue` is the one that it was recorded for.
    pub(super) fn play(&self, queue: &Queue, recording: &Recording) -> Result<Event> {
        // SAFETY: the recording is alive, and on success the call gives a reference to its event.
        unsafe {
            queue.start("clEnqueueCommandBufferKHR", |_, event| {
                (self.clEnqueueCommandBufferKHR)(0, null_mut(), recording.0.handle, 0, null(), event)
            })
        }
    }
}
