//! Resident tensors on the CPU, which are host tensors in memory that is used again.

use super::memory::Region;
use super::session::Memory;
use crate::Result;
use crate::resident::Stream;
use tensmith_plan::Tensor;

/// Each block is written only before it becomes a tensor, by the one thread that holds it.
pub(crate) struct CpuStream;

fn start(memory: &Memory, bytes: usize) -> *mut u8 {
    let Memory::Owned(region) = memory else { unreachable!("a block is a region") };
    assert!(bytes <= region.len());
    region.pointer()
}

impl Stream for CpuStream {
    type Memory = Memory;

    const IS_HOST: bool = true;

    fn check_process() -> Result<()> {
        Ok(())
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        Region::compact(bytes).map(Memory::Owned)
    }

    fn write(&self, memory: &Memory, bytes: &[u8]) -> Result<()> {
        // SAFETY: it fits, and no tensor lies in the region yet.
        unsafe { start(memory, bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn zero(&self, memory: &Memory, bytes: usize) -> Result<()> {
        // SAFETY: as in `write`.
        unsafe { start(memory, bytes).write_bytes(0, bytes) };
        Ok(())
    }

    fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<()> {
        // SAFETY: as in `write`, and two blocks never overlap.
        unsafe { start(to, bytes).copy_from_nonoverlapping(start(from, bytes), bytes) };
        Ok(())
    }

    fn read(&self, memory: &Memory, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: it fits, and the kernels that wrote it have returned.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(start(memory, bytes.len()), bytes.len()) };
        Ok(())
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn share(tensor: &Tensor) -> Option<Memory> {
        Some(Memory::Constant(tensor.clone()))
    }

    fn address(memory: &Memory) -> Option<u64> {
        Some(start(memory, 0).expose_provenance() as u64)
    }
}
