//! Facts about the machine that this process runs on.

use crate::library::NOT_FOUND;
use crate::validate::isa_covers;
use crate::{Error, Result};
use std::env;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tensmith_plan::{Isa, MAX_TENSOR_BYTES, container_memory_bytes};

const DEFAULT_L2_BYTES: u64 = 512 << 10;

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, Into::into)
}

pub(crate) fn cpu_name() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model.map_or_else(|| format!("{} CPU", env::consts::ARCH), |(_, name)| name.trim().into())
}

/// The best instructions that the processor has, or the lesser ones that `TENSMITH_ISA` names.
pub(crate) fn isa() -> Result<Isa> {
    let best = best_isa();
    let Some(name) = env::var_os("TENSMITH_ISA").filter(|name| !name.is_empty()) else { return Ok(best) };
    let all = [("baseline", Isa::Baseline), ("avx2", Isa::Avx2), ("avx512", Isa::Avx512), ("neon", Isa::Neon)];
    let usable: Vec<_> = all.into_iter().filter(|&(_, isa)| isa_covers(best, isa)).collect();
    usable.iter().find(|(known, _)| name == *known).map(|&(_, isa)| isa).ok_or_else(|| {
        let names: Vec<_> = usable.iter().map(|&(name, _)| name).collect();
        Error::Usage(format!("TENSMITH_ISA is {name:?}, but this processor takes {}", names.join(" or ")))
    })
}

#[cfg(target_arch = "x86_64")]
fn best_isa() -> Isa {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    if !has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "movbe", "popcnt") {
        Isa::Baseline
    } else if has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl") {
        Isa::Avx512
    } else {
        Isa::Avx2
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn best_isa() -> Isa {
    if cfg!(target_arch = "aarch64") { Isa::Neon } else { Isa::Baseline }
}

/// Whether the processor has dot products of bytes in vectors as wide as those instructions'.
pub(crate) fn has_byte_dots(isa: Isa) -> bool {
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => is_x86_feature_detected!("avx512vnni"),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => is_x86_feature_detected!("avxvnni"),
        #[cfg(target_arch = "aarch64")]
        Isa::Neon => std::arch::is_aarch64_feature_detected!("dotprod"),
        _ => false,
    }
}

pub(crate) fn l2_bytes() -> u64 {
    let size = |index| {
        let read = |file| fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{file}")).ok();
        read("level").filter(|level| level.trim() == "2")?;
        read("size")?.trim().strip_suffix('K')?.parse::<u64>().ok().filter(|&kib| kib > 0)
    };
    (0..8).find_map(size).map_or(DEFAULT_L2_BYTES, |kib| kib << 10)
}

/// Physical memory, or the container's limit if that is less.
pub(crate) fn memory_bytes() -> u64 {
    // SAFETY: `sysconf` takes any name and touches no memory of ours.
    let [pages, page_bytes] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let physical = (pages > 0 && page_bytes > 0).then(|| pages as u64 * page_bytes as u64);
    physical.into_iter().chain(container_memory_bytes()).min().unwrap_or(MAX_TENSOR_BYTES)
}

/// An empty variable counts as unset.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(Into::into)
}

/// Finds a program as a shell does. Links are left alone, as a program may act on the name that it is called by.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let runs =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let found = if name.contains('/') {
        Some(name.into()).filter(runs)
    } else {
        env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(runs)
    };
    std::path::absolute(found?).ok()
}

/// Where `find_program` looked for `names`, a folder a line.
pub(crate) fn tried_on_path(names: &[&str]) -> Vec<String> {
    let Some(path) = path_variable("PATH") else { return vec![format!("PATH, which is empty: {NOT_FOUND}")] };
    env::split_paths(&path).map(|folder| format!("{} in {}: {NOT_FOUND}", names.join(", "), folder.display())).collect()
}

/// Text that changes when the file does, without reading or running it.
pub(crate) fn file_identity(path: &Path) -> String {
    let stamp = fs::metadata(path).ok().map(|file| (file.len(), file.mtime(), file.mtime_nsec()));
    format!("{:?} {stamp:?}", fs::canonicalize(path).as_deref().unwrap_or(path))
}

/// Nothing that this crate guards is left half-changed by a panic, so poison is ignored.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
