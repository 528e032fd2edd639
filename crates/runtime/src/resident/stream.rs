//! What each back end supplies so that tensors can stay on its devices.

use crate::{Error, Result};
use tensmith_plan::Tensor;

/// A device's one line of work on resident tensors. It runs in order, so memory may be used again as soon as its last
/// use has been queued. Each range of bytes starts its memory, fits in it and is not empty.
pub(crate) trait Stream: Send + Sync + 'static {
    type Memory: Send + Sync;

    /// Whether its memory is the host's, and work is done by the time that it is queued.
    const IS_HOST: bool = false;

    /// Fails in a forked child that cannot use the driver.
    fn check_process() -> Result<()>;

    /// `bytes` is not zero. The contents are unspecified.
    fn allocate(&self, bytes: usize) -> Result<Self::Memory>;

    /// It has done with `bytes` on return.
    fn write(&self, memory: &Self::Memory, bytes: &[u8]) -> Result<()>;

    fn zero(&self, memory: &Self::Memory, bytes: usize) -> Result<()>;

    fn copy(&self, from: &Self::Memory, to: &Self::Memory, bytes: usize) -> Result<()>;

    fn read(&self, memory: &Self::Memory, bytes: &mut [u8]) -> Result<()>;

    /// Waits for all that is queued, and gives the first failure since the last wait.
    fn wait(&self) -> Result<()>;

    /// A host tensor as memory that kernels read where it lies.
    fn share(_tensor: &Tensor) -> Option<Self::Memory> {
        None
    }

    /// Where the host, or for CUDA another library, finds it.
    fn address(_memory: &Self::Memory) -> Option<u64> {
        None
    }

    /// The `CUstream`. The rest are for devices that have one.
    fn handle(&self) -> Option<u64> {
        None
    }

    /// Another library's memory, which dropping does not free.
    fn foreign(&self, _address: u64, _bytes: usize) -> Result<Self::Memory> {
        Err(Error::Usage("only a CUDA device can use CUDA memory".into()))
    }

    /// Makes the other stream's later work wait for this one's so far.
    fn precede(&self, _other: u64) -> Result<()> {
        Ok(())
    }

    /// Makes this stream's later work wait for the work so far of the legacy default stream, or of every stream.
    fn follow(&self, _every: bool) -> Result<()> {
        Ok(())
    }
}

/// A write of up to this much is queued with a copy of its bytes. A longer one is waited for.
pub(crate) const STAGED_BYTES: usize = 64 << 10;
/// `CU_STREAM_LEGACY`.
pub(crate) const LEGACY_STREAM: u64 = 1;
