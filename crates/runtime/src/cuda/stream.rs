//! The stream that a device's resident tensors are used on.

use super::api::{self as cu, Address};
use super::context::{Context, Object, create};
use super::session::Memory;
use crate::Result;
use crate::host::lock;
use crate::library::{Handle, call};
use crate::resident::{Backlog, LEGACY_STREAM, STAGED_BYTES, Stream};
use crate::watch::Watcher;
use std::sync::{Arc, Mutex};

/// The most writes whose bytes are kept between two waits.
const MOST_STAGED: usize = 1024;

pub(crate) struct CudaStream {
    object: Object,
    /// Orders this stream with another. A wait is for what it held at the time, so one serves for all.
    event: Object,
    backlog: Mutex<Backlog>,
    /// What the driver may have yet to copy from.
    staged: Mutex<Vec<Vec<u8>>>,
    pub(super) context: Arc<Context>,
}

fn stream_at(number: u64) -> Handle {
    Handle(std::ptr::with_exposed_provenance_mut(number as usize))
}

impl CudaStream {
    pub(super) fn new(context: &Arc<Context>, watcher: &Watcher) -> Result<Self> {
        let _current = context.enter()?;
        // SAFETY: the context is current.
        let (object, event) = unsafe {
            (
                create!(context, cuStreamCreate(cu::STREAM_NON_BLOCKING), cuStreamDestroy_v2)?,
                create!(context, cuEventCreate(cu::EVENT_DISABLE_TIMING), cuEventDestroy_v2)?,
            )
        };
        let backlog = Mutex::new(Backlog::new(watcher, false));
        Ok(Self { object, event, backlog, staged: Mutex::default(), context: context.clone() })
    }

    /// Queues the kernel that `start` does. The context must be current.
    pub(super) fn launch(&self, label: &Arc<str>, start: impl FnOnce(Handle) -> Result<()>) -> Result<()> {
        let started = start(self.object.handle).map_err(|error| match error {
            // It is an earlier kernel's fault, which this launch only found.
            crate::Error::Lost { .. } => self.synchronize().err().unwrap_or(error),
            error => error,
        });
        started.map(|()| _ = lock(&self.backlog).push(label))
    }

    /// Makes a call with the context current. A kernel's fault fails whichever call comes next, so it is named here.
    fn with(&self, action: impl FnOnce(&cu::Api, Handle) -> Result<()>) -> Result<()> {
        let outcome = self.context.enter().and_then(|_current| action(self.context.api, self.object.handle));
        outcome.map_err(|error| match (lock(&self.backlog).suspects(), &error) {
            (Some(suspects), crate::Error::Lost { .. }) => error.within(&suspects),
            _ => error,
        })
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.with(|api, stream| unsafe { call!(api, cuStreamSynchronize(stream)) })
    }

    fn order(&self, first: Handle, then: Handle) -> Result<()> {
        // SAFETY: the event is alive, and the streams are ours, the driver's, or alive by `Resident::lend`'s terms.
        self.with(|api, _| unsafe {
            call!(api, cuEventRecord(self.event.handle, first))?;
            call!(api, cuStreamWaitEvent(then, self.event.handle, 0))
        })
    }
}

impl Stream for CudaStream {
    type Memory = Memory;

    fn check_process() -> Result<()> {
        cu::DRIVER.check()
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        Memory::new(&self.context, bytes)
    }

    fn write(&self, memory: &Memory, bytes: &[u8]) -> Result<()> {
        assert!(bytes.len() <= memory.bytes);
        let mut staged = lock(&self.staged);
        let blocks = bytes.len() > STAGED_BYTES || staged.len() >= MOST_STAGED;
        if !blocks {
            staged.push(bytes.to_vec());
        }
        let from = staged.last().filter(|_| !blocks).map_or(bytes.as_ptr(), Vec::as_ptr);
        // SAFETY: both sides hold this many bytes, and ours are kept until the stream has been waited for.
        self.with(|api, stream| unsafe {
            call!(api, cuMemcpyHtoDAsync_v2(memory.address(), from, bytes.len(), stream))
        })?;
        if blocks { self.synchronize().map(|()| staged.clear()) } else { Ok(()) }
    }

    fn zero(&self, memory: &Memory, bytes: usize) -> Result<()> {
        assert!(bytes <= memory.bytes);
        // SAFETY: the memory holds this many bytes.
        self.with(|api, stream| unsafe { call!(api, cuMemsetD8Async(memory.address(), 0, bytes, stream)) })
    }

    fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<()> {
        assert!(bytes <= from.bytes.min(to.bytes));
        // SAFETY: both hold this many bytes.
        self.with(|api, stream| unsafe {
            call!(api, cuMemcpyDtoDAsync_v2(to.address(), from.address(), bytes, stream))
        })
    }

    fn read(&self, memory: &Memory, bytes: &mut [u8]) -> Result<()> {
        assert!(bytes.len() <= memory.bytes);
        // SAFETY: both sides hold this many bytes, and the copy is waited for.
        self.with(|api, stream| unsafe {
            call!(api, cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), memory.address(), bytes.len(), stream))
        })?;
        self.synchronize()
    }

    fn wait(&self) -> Result<()> {
        let mut staged = lock(&self.staged);
        self.synchronize()?;
        staged.clear();
        lock(&self.backlog).finished(u64::MAX);
        Ok(())
    }

    fn address(memory: &Memory) -> Option<u64> {
        Some(memory.address())
    }

    fn handle(&self) -> Option<u64> {
        Some(self.object.handle.0.expose_provenance() as u64)
    }

    fn foreign(&self, address: Address, bytes: usize) -> Result<Memory> {
        Ok(Memory::foreign(&self.context, address, bytes))
    }

    fn precede(&self, other: u64) -> Result<()> {
        self.order(self.object.handle, stream_at(other))
    }

    fn follow(&self, every: bool) -> Result<()> {
        if every {
            // SAFETY: the context is current.
            return self.with(|api, _| unsafe { call!(api, cuCtxSynchronize()) });
        }
        self.order(stream_at(LEGACY_STREAM), self.object.handle)
    }
}
