//! A device's resident tensors: their memory, and whether the work that wrote them succeeded.

use super::block::{Block, Era};
use super::pool::{Pool, size_class};
use super::{Keeper, Resident, Stream};
use crate::fork::Process;
use crate::host::lock;
use crate::{Error, Result};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use tensmith_plan::{DType, Target, Tensor};

/// Idle memory is at most this share of the device's.
const IDLE_SHARE: u64 = 8;
/// What kernels may assume of a buffer.
const ALIGNMENT: u64 = 64;

pub(crate) struct Heap<S: Stream> {
    pool: Mutex<Pool<S::Memory>>,
    pub stream: S,
    /// Held while work is queued or waited for, so that each piece of work is of one era.
    order: Mutex<Order>,
    /// Of the blocks that are in use.
    pub(super) used_bytes: AtomicUsize,
    device: String,
    buffer_bytes: u64,
    total_bytes: u64,
    process: Process,
}

#[derive(Default)]
struct Order {
    era: Arc<Era>,
    /// A failure that was found by a wait that had nobody to tell.
    untold: Option<Error>,
}

impl<S: Stream> Heap<S> {
    pub fn new(stream: S, target: &Target, total_bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            pool: Mutex::new(Pool::new(usize::try_from(total_bytes / IDLE_SHARE).unwrap_or(usize::MAX / 8))),
            stream,
            order: Mutex::default(),
            used_bytes: AtomicUsize::new(0),
            device: target.name.clone(),
            buffer_bytes: target.max_buffer_bytes,
            total_bytes,
            process: Process::current(),
        })
    }

    /// A forked child does without a pool that another thread of its parent had locked.
    fn pool(&self) -> Option<MutexGuard<'_, Pool<S::Memory>>> {
        if self.process.is_current() { Some(lock(&self.pool)) } else { self.pool.try_lock().ok() }
    }

    /// Its contents are unspecified.
    pub fn block(self: &Arc<Self>, bytes: usize) -> Result<Block<S>> {
        S::check_process()?;
        let Self { device, buffer_bytes, total_bytes, .. } = &**self;
        if bytes as u64 > *buffer_bytes {
            let cause = format!("a tensor needs {bytes} bytes, but the largest buffer on {device} is {buffer_bytes}");
            return Err(Error::Limit(cause));
        }
        let class = (size_class(bytes) as u64).min(*buffer_bytes) as usize;
        let (kept, idle) = self.pool().map_or((None, 0), |mut pool| (pool.take(class), pool.idle_bytes()));
        if let Some(memory) = kept {
            return Ok(Block::own(self, memory, class));
        }
        // A host that overcommits would grant it, and kill the process as it fills.
        let used = self.used_bytes.load(Relaxed) as u64;
        if used + class as u64 > *total_bytes {
            let cause =
                format!("a tensor needs {bytes} bytes, but others take {used} of the {total_bytes} on {device}");
            return Err(Error::Limit(cause));
        }
        if used + (idle + class) as u64 > *total_bytes {
            self.trim();
        }
        let memory = self.stream.allocate(class).or_else(|_| {
            self.trim();
            self.stream.allocate(class)
        });
        let memory = memory.map_err(|error| error.within(&format!("allocating {bytes} bytes on {device}")))?;
        Ok(Block::own(self, memory, class))
    }

    /// Frees the idle memory.
    pub fn trim(&self) {
        self.free(self.pool().map(|mut pool| pool.clear()).unwrap_or_default());
    }

    pub(super) fn recycle(&self, memory: S::Memory, class: usize) {
        self.free(self.pool().map(|mut pool| pool.put(class, memory)).unwrap_or_default());
    }

    fn free(&self, memories: Vec<S::Memory>) {
        if !memories.is_empty() {
            self.settle();
        }
    }

    /// Queues work, unless a block that it reads is spoilt. No block may be made or dropped within it.
    pub fn submit<'a>(
        &self,
        read: impl IntoIterator<Item = &'a Block<S>>,
        written: impl IntoIterator<Item = &'a Block<S>>,
        work: impl FnOnce(&S) -> Result<()>,
    ) -> Result<()> {
        if S::IS_HOST {
            return work(&self.stream);
        }
        S::check_process()?;
        let mut order = lock(&self.order);
        // Under the lock, as a wait between this and the work would give its results a clean era.
        if let Some(error) = read.into_iter().find_map(Block::failure) {
            order.untold = None;
            return Err(error);
        }
        written.into_iter().for_each(|block| block.stamp(&order.era));
        work(&self.stream)
    }

    /// Waits. If anything failed, all that was written since the last wait is spoilt.
    pub fn settle(&self) {
        if S::IS_HOST || S::check_process().is_err() {
            return;
        }
        let mut order = lock(&self.order);
        let era = std::mem::take(&mut order.era);
        if let Err(error) = self.stream.wait() {
            order.untold.get_or_insert_with(|| error.clone());
            let _ = era.set(error);
        }
    }

    /// Waits, and gives the first failure that nobody has been told of.
    pub fn wait(&self) -> Result<()> {
        if S::IS_HOST {
            return Ok(());
        }
        S::check_process()?;
        self.settle();
        lock(&self.order).untold.take().map_or(Ok(()), Err)
    }

    pub(super) fn told(&self) {
        lock(&self.order).untold = None;
    }

    /// Its block, if it is one of this heap's.
    pub fn find<'a>(self: &Arc<Self>, tensor: &'a Resident) -> Option<&'a Block<S>> {
        tensor.storage::<Block<S>>().filter(|block| Arc::ptr_eq(&block.heap, self))
    }

    /// A new block of `bytes` or more that starts with the tensor's elements.
    pub fn copy_in(self: &Arc<Self>, tensor: &Resident, bytes: usize) -> Result<Block<S>> {
        let length = tensor.byte_len();
        let block = self.block(bytes.max(length))?;
        match self.find(tensor) {
            _ if length == 0 => {}
            Some(from) => self.submit([from], [&block], |stream| stream.copy(from.memory(), block.memory(), length))?,
            None => {
                let tensor = tensor.download()?;
                self.submit([], [&block], |stream| stream.write(block.memory(), tensor.bytes()))?;
            }
        }
        Ok(block)
    }

    pub fn duplicate(self: &Arc<Self>, tensor: &Resident) -> Result<Resident> {
        Ok(self.copy_in(tensor, 0)?.into_resident(tensor.dtype(), tensor.shape()))
    }

    pub fn zeros(self: &Arc<Self>, dtype: DType, shape: &[usize]) -> Result<Resident> {
        let bytes = Tensor::byte_len(dtype, shape)?;
        let block = self.block(bytes)?;
        if bytes > 0 {
            self.submit([], [&block], |stream| stream.zero(block.memory(), bytes))?;
        }
        Ok(block.into_resident(dtype, shape))
    }

    pub fn borrow(self: &Arc<Self>, address: u64, dtype: DType, shape: &[usize], keeper: Keeper) -> Result<Resident> {
        let bytes = Tensor::byte_len(dtype, shape)?;
        let tensor = Block::borrowed(self, self.stream.foreign(address, bytes)?, keeper).into_resident(dtype, shape);
        if address.is_multiple_of(ALIGNMENT) && bytes > 0 { Ok(tensor) } else { self.duplicate(&tensor) }
    }
}

impl<S: Stream> Drop for Heap<S> {
    fn drop(&mut self) {
        self.settle();
    }
}
