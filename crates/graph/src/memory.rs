//! How much memory this process can still take.
//!
//! Linux grants an allocation that it cannot back, and kills the process once the pages are touched. So asking the
//! allocator is not enough.

use crate::error::{Result, ensure};
use std::fs;
use tensmith_plan::container_memory_bytes;

/// Asking the system costs more than allocating this many bytes risks.
const TRIFLE: u64 = 1 << 26;

/// Refuses a need for more bytes than are free. `who` names what has that need.
pub fn check_room(bytes: u64, who: impl FnOnce() -> String) -> Result<()> {
    let Some(room) = (bytes > TRIFLE).then(room).flatten() else { return Ok(()) };
    ensure!(bytes <= room, "{} needs {} of memory, but this machine has {} free", who(), text(bytes), text(room));
    Ok(())
}

fn text(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
}

/// `None` where the system does not say.
fn room() -> Option<u64> {
    let info = fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = |name: &str| -> Option<u64> {
        info.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
    };
    let free = (kibibytes("MemAvailable:")? + kibibytes("SwapFree:").unwrap_or(0)) * 1024;
    Some(free.min(container_memory_bytes().unwrap_or(u64::MAX)))
}
