//! A device's buffers and images, and copies to and from them.

use super::api::{self as cl, Object, create};
use super::queue::Queue;
use super::{Context, image};
use crate::library::Handle;
use crate::{Error, Result};
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use tensmith_plan::{DType, Image};

pub(crate) struct Memory {
    /// Images over the buffer, of `f32` and of `f16`. They keep it alive, so they must not outlast it.
    views: [OnceLock<Object>; 2],
    object: Object,
    pub(super) bytes: usize,
    /// Whether the host reaches it by mapping, which spares the driver a staging copy.
    mapped: bool,
}

impl Memory {
    pub(super) fn buffer(context: &Context, bytes: usize, mapped: bool) -> Result<Self> {
        let (api, flags) = (context.api, cl::MEM_READ_WRITE | if mapped { cl::MEM_ALLOC_HOST_PTR } else { 0 });
        // SAFETY: the context is alive, and no host memory is given.
        unsafe { create!(api, clCreateBuffer(context.object.handle, flags, bytes, null_mut()), clReleaseMemObject) }
            .map(|object| Self { views: Default::default(), object, bytes, mapped })
    }

    /// It can be neither written nor read by the host.
    pub(super) fn picture(context: &Context, texels: &[u8], image: &Image) -> Result<Self> {
        let object = image::picture(context, texels, image)?;
        Ok(Self { views: Default::default(), object, bytes: texels.len(), mapped: false })
    }

    pub(super) fn handle(&self) -> Handle {
        self.object.handle
    }

    /// What to give a kernel that takes this as `image`, or else as a buffer.
    pub(super) fn argument(&self, context: &Context, image: Option<&Image>) -> Result<Handle> {
        let Some(image @ Image { width: None, dtype, .. }) = image else { return Ok(self.object.handle) };
        let slot = &self.views[usize::from(*dtype == DType::F16)];
        if let Some(view) = slot.get() {
            return Ok(view.handle);
        }
        let view = image::view(context, &self.object, self.bytes, image)?;
        Ok(slot.get_or_init(|| view).handle)
    }

    pub(super) fn write(&mut self, queue: &Queue, bytes: &[u8]) -> Result<()> {
        assert!(bytes.len() <= self.bytes);
        let (buffer, start, len) = (self.object.handle, bytes.as_ptr(), bytes.len());
        if self.mapped {
            // SAFETY: the mapping has `len` bytes, and is the driver's, so it is apart from `bytes`.
            return self.map(queue, cl::MAP_WRITE_INVALIDATE_REGION, len, |to| unsafe {
                to.copy_from_nonoverlapping(start, len)
            });
        }
        // SAFETY: the write blocks, so `bytes` outlives its use, and on success it gives a reference to its event.
        let event = unsafe {
            queue.start("clEnqueueWriteBuffer", |handle, event| {
                (queue.api.clEnqueueWriteBuffer)(handle, buffer, cl::TRUE, 0, len, start, 0, null(), event)
            })
        };
        // A blocking write may return once the driver has a copy.
        event?.finish()
    }

    pub(super) fn read(&self, queue: &Queue, bytes: &mut [u8]) -> Result<()> {
        assert!(bytes.len() <= self.bytes);
        let (buffer, start, len) = (self.object.handle, bytes.as_mut_ptr(), bytes.len());
        if self.mapped {
            // SAFETY: the mapping has `len` bytes, and is the driver's, so it is apart from `bytes`.
            return self.map(queue, cl::MAP_READ, len, |from| unsafe { start.copy_from_nonoverlapping(from, len) });
        }
        // SAFETY: the read blocks, so `bytes` outlives its use, and on success it gives a reference to its event.
        let event = unsafe {
            queue.start("clEnqueueReadBuffer", |handle, event| {
                (queue.api.clEnqueueReadBuffer)(handle, buffer, cl::TRUE, 0, len, start, 0, null(), event)
            })
        };
        event?.finish()
    }

    /// Fills `place` from the start of another buffer.
    pub(super) fn copy_from(&mut self, queue: &Queue, source: &Self, place: Range<usize>) -> Result<()> {
        assert!(place.len() <= source.bytes && place.end <= self.bytes);
        let (from, to) = (source.object.handle, self.object.handle);
        // SAFETY: both buffers hold these bytes, and on success the call gives a reference to its event.
        let event = unsafe {
            queue.start("clEnqueueCopyBuffer", |handle, event| {
                (queue.api.clEnqueueCopyBuffer)(handle, from, to, 0, place.start, place.len(), 0, null(), event)
            })
        };
        event?.finish()
    }

    /// Gives `visit` the first `len` bytes. They are unmapped whatever happens, as kernels may not use them until then.
    fn map(&self, queue: &Queue, flags: u64, len: usize, visit: impl FnOnce(*mut u8)) -> Result<()> {
        let (api, buffer, mut start) = (queue.api, self.object.handle, null_mut());
        // SAFETY: the range is within the buffer, and on success the call gives a reference to its event.
        let mapping = unsafe {
            queue.start("clEnqueueMapBuffer", |handle, event| {
                let mut status = 0;
                start =
                    (api.clEnqueueMapBuffer)(handle, buffer, cl::TRUE, flags, 0, len, 0, null(), event, &mut status);
                status
            })?
        };
        if start.is_null() {
            return Err(Error::Driver("clEnqueueMapBuffer gave no memory".into()));
        }
        let visited = mapping.finish().map(|()| visit(start));
        // SAFETY: `start` is this buffer's mapping, and on success the call gives a reference to its event.
        let unmapping = unsafe {
            queue.start("clEnqueueUnmapMemObject", |handle, event| {
                (api.clEnqueueUnmapMemObject)(handle, buffer, start, 0, null(), event)
            })
        };
        visited.and(unmapping.and_then(|event| event.finish()))
    }
}
