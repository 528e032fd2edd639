//! The memory of host tensors.

use crate::TensorError;
use bytemuck::{Pod, Zeroable};
use std::ops::{Deref, DerefMut};

/// The size of a huge page on x86-64, and on ARM with pages of 4 KiB.
pub const HUGE_PAGE: usize = 2 << 20;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Line([u8; 64]);
// SAFETY: 64 bytes aligned to 64 have no padding, and every bit pattern is valid.
unsafe impl Zeroable for Line {}
// SAFETY: as above.
unsafe impl Pod for Line {}

/// Host memory aligned to a cache line, so that CPU kernels can read it in place.
#[derive(Clone)]
pub struct Bytes {
    lines: Vec<Line>,
    len: usize,
}

impl Bytes {
    /// Fails, rather than aborts, where memory is short.
    pub fn zeroed(len: usize) -> Result<Self, TensorError> {
        let (mut lines, count) = (Vec::new(), len.div_ceil(size_of::<Line>()));
        lines.try_reserve_exact(count).map_err(|_| TensorError::OutOfMemory(len))?;
        #[cfg(target_os = "linux")]
        prefer_huge_pages(&mut lines);
        lines.resize(count, Line::zeroed());
        Ok(Self { lines, len })
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        let mut own = Self { lines: vec![Line::zeroed(); bytes.len().div_ceil(size_of::<Line>())], len: bytes.len() };
        own.copy_from_slice(bytes);
        own
    }
}

impl Deref for Bytes {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Touching fresh memory for the first time is much of the cost of loading a model, and huge pages need far fewer faults.
/// Only those that lie wholly inside are asked for, so they add nothing to the peak. A refusal only costs speed.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(lines: &mut Vec<Line>) {
    let (start, len) = (lines.as_mut_ptr().cast::<u8>(), lines.capacity() * size_of::<Line>());
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let whole = len.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: the range lies in the vector's own allocation, and this advice does not change what it holds.
        unsafe { libc::madvise(start.add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
    }
}
