//! The memory of one resident tensor, which goes back to its heap when dropped.

use super::stream::LEGACY_STREAM;
use super::{Heap, Keeper, Resident, Storage, Stream};
use crate::host::lock;
use crate::{Error, Result};
use std::panic::RefUnwindSafe;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use tensmith_plan::{DType, Shared, Tensor};

/// The work between two waits. It holds an error if any of that failed.
pub(super) type Era = OnceLock<Error>;

/// Whose work may be using a block, besides its own stream's.
#[derive(Clone, Copy)]
enum Borrowers {
    Nobody,
    LegacyStream,
    AnyStream,
}

enum Title {
    /// Of this size class.
    Own(usize),
    Borrowed {
        _keeper: Keeper,
    },
}

pub(crate) struct Block<S: Stream> {
    /// Present until it is dropped.
    memory: Option<S::Memory>,
    title: Title,
    /// Of the work that last wrote it.
    era: Mutex<Option<Arc<Era>>>,
    /// A `Borrowers`.
    lent: AtomicU8,
    pub(super) heap: Arc<Heap<S>>,
}

impl<S: Stream> Block<S> {
    pub(super) fn own(heap: &Arc<Heap<S>>, memory: S::Memory, class: usize) -> Self {
        heap.used_bytes.fetch_add(class, Relaxed);
        Self::new(heap, memory, Title::Own(class))
    }

    pub(super) fn borrowed(heap: &Arc<Heap<S>>, memory: S::Memory, keeper: Keeper) -> Self {
        Self::new(heap, memory, Title::Borrowed { _keeper: keeper })
    }

    fn new(heap: &Arc<Heap<S>>, memory: S::Memory, title: Title) -> Self {
        let lent = AtomicU8::new(Borrowers::Nobody as u8);
        Self { memory: Some(memory), title, era: Mutex::new(None), lent, heap: heap.clone() }
    }

    pub fn memory(&self) -> &S::Memory {
        self.memory.as_ref().expect("a block has its memory until it is dropped")
    }

    pub(super) fn stamp(&self, era: &Arc<Era>) {
        *lock(&self.era) = Some(era.clone());
    }

    /// Why the work that wrote it failed, if it is known to have.
    pub(super) fn failure(&self) -> Option<Error> {
        lock(&self.era).as_ref()?.get().cloned()
    }

    fn check(&self) -> Result<()> {
        S::check_process()?;
        let Some(error) = self.failure() else { return Ok(()) };
        self.heap.told();
        Err(error)
    }

    /// Copies out its first bytes, once they are written.
    pub fn fetch(&self, bytes: &mut [u8]) -> Result<()> {
        S::check_process()?;
        let read = if bytes.is_empty() { Ok(()) } else { self.heap.stream.read(self.memory(), bytes) };
        self.heap.settle();
        self.check().and(read)
    }

    /// The type must fit in it. On the host, nothing may write it afterwards.
    pub fn into_resident(self, dtype: DType, shape: &[usize]) -> Resident {
        if !S::IS_HOST {
            return Resident::new(dtype, shape.to_vec(), Arc::new(self));
        }
        let whole: Shared = Arc::new(Finished(self));
        Tensor::within(&whole, 0, dtype, shape).expect("a block is aligned, and holds its tensor").into()
    }
}

impl<S: Stream> Storage for Block<S> {
    fn read(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(dtype, shape)?;
        self.fetch(tensor.bytes_mut()).map(|()| tensor)
    }

    fn lend(&self, stream: Option<u64>) -> Result<Option<u64>> {
        let Some(address) = S::address(self.memory()) else { return Ok(None) };
        match stream {
            Some(stream) => self.heap.submit([], [], |ours| ours.precede(stream))?,
            None => self.heap.settle(),
        }
        let borrowers = if stream == Some(LEGACY_STREAM) { Borrowers::LegacyStream } else { Borrowers::AnyStream };
        self.lent.fetch_max(borrowers as u8, Relaxed);
        self.check().map(|()| Some(address))
    }
}

impl<S: Stream> Drop for Block<S> {
    fn drop(&mut self) {
        // A borrower gives memory back as soon as its last use is queued, and its stream may be gone by now.
        let lent = *self.lent.get_mut();
        let is_ours = lent == Borrowers::Nobody as u8
            || self.heap.submit([], [], |stream| stream.follow(lent == Borrowers::AnyStream as u8)).is_ok();
        let Title::Own(class) = self.title else {
            // Its owner knows nothing of our stream, and may use it again at once.
            return self.heap.settle();
        };
        self.heap.used_bytes.fetch_sub(class, Relaxed);
        if let Some(memory) = self.memory.take().filter(|_| is_ours) {
            self.heap.recycle(memory, class);
        }
    }
}

/// A block in host memory that is no longer written.
struct Finished<S: Stream>(Block<S>);

impl<S: Stream> RefUnwindSafe for Finished<S> {}

impl<S: Stream> AsRef<[u8]> for Finished<S> {
    fn as_ref(&self) -> &[u8] {
        let (Some(address), &Title::Own(class)) = (S::address(self.0.memory()), &self.0.title) else { return &[] };
        // SAFETY: the host's streams give initialised memory of the class's size, whose address they have exposed. The
        // block is owned here, so nothing writes it.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address as usize), class) }
    }
}
