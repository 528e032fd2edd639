//! Host memory that kernels write.

use crate::{Error, Result};
use memmap2::MmapRaw;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed, page-aligned memory that takes RAM only as it is touched, and returns it to the system when dropped.
pub(crate) struct Region {
    map: MmapRaw,
    offset: usize,
    len: usize,
}

impl Region {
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
        Ok(Self { map: map.into(), offset, len })
    }

    /// Valid for reads and writes of `len` bytes while the region lives.
    pub fn pointer(&self) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(self.offset)
    }

    pub fn len(&self) -> usize {
        self.len
    }
}
