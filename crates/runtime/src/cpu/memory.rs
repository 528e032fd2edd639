//! Host memory that kernels write.

use crate::{Error, Result};
use memmap2::MmapRaw;
use std::alloc::{self, Layout};
use std::ptr::NonNull;
use tensmith_plan::HUGE_PAGE;

/// Below this, a mapping's system calls and whole pages cost more than they save.
const MAPPED_BYTES: usize = 64 << 10;

/// Zeroed memory, aligned to 64.
pub(crate) struct Region {
    backing: Backing,
    len: usize,
}

enum Backing {
    Mapped { map: MmapRaw, offset: usize },
    Allocated(NonNull<u8>, Layout),
}

// SAFETY: the memory is the region's own and belongs to no thread. It is reached only through raw pointers.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Drop for Region {
    fn drop(&mut self) {
        if let Backing::Allocated(start, layout) = self.backing {
            // SAFETY: `compact` allocated it with this layout.
            unsafe { alloc::dealloc(start.as_ptr(), layout) };
        }
    }
}

impl Region {
    /// From the allocator if it is small.
    pub fn compact(len: usize) -> Result<Self> {
        let layout = Layout::from_size_align(len, 64).ok().filter(|_| (1..MAPPED_BYTES).contains(&len));
        // SAFETY: the size is not zero.
        let start = layout.and_then(|layout| Some((NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?, layout)));
        start.map_or_else(
            || Self::new(len),
            |(start, layout)| Ok(Self { backing: Backing::Allocated(start, layout), len }),
        )
    }

    /// Whole pages, which take RAM only as they are touched and return it to the system when dropped.
    pub fn new(len: usize) -> Result<Self> {
        let huge = len >= HUGE_PAGE;
        let map = memmap2::MmapMut::map_anon(if huge { len.saturating_add(HUGE_PAGE) } else { len })
            .map_err(|error| Error::Limit(format!("the host is out of memory: {error}")))?;
        let address = map.as_ptr().addr();
        let offset = if huge { address.next_multiple_of(HUGE_PAGE) - address } else { 0 };
        // Only whole huge pages are asked for, so they add nothing to the peak. A refusal only costs speed.
        #[cfg(target_os = "linux")]
        if huge {
            let _ = map.advise_range(memmap2::Advice::HugePage, offset, len - len % HUGE_PAGE);
        }
        Ok(Self { backing: Backing::Mapped { map: map.into(), offset }, len })
    }

    /// Valid for reads and writes of `len` bytes while the region lives.
    pub fn pointer(&self) -> *mut u8 {
        match &self.backing {
            Backing::Mapped { map, offset } => map.as_mut_ptr().wrapping_add(*offset),
            Backing::Allocated(start, _) => start.as_ptr(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }
}
