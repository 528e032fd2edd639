//! PoCL's traps. It builds each kernel into a shared object in a cache folder of its own, with the system's linker,
//! and if any of that fails it reports no devices or aborts the process.

use crate::{Cache, folders, host};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

pub(super) const PLATFORM_NAME: &str = "Portable Computing Language";
pub(crate) const CACHE_VARIABLE: &str = "POCL_CACHE_DIR";
pub(crate) const CACHE_HELP: &str =
    "set POCL_CACHE_DIR to a writable folder that has free space and is not mounted noexec";
pub(crate) const LINKER_HELP: &str = "the linker `ld` is needed to build kernels for the CPU, by PoCL too, and it is \
    not on PATH; add its folder to PATH, or install it (on Debian, `apt install binutils`)";

/// Room for a large model's kernels, and for the least that any build writes.
const AMPLE_BYTES: u64 = 64 << 20;
const LEAST_BYTES: u64 = 128 << 10;

/// Where PoCL will look, by its own rules.
pub(super) fn cache_folder() -> PathBuf {
    host::path_variable(CACHE_VARIABLE).unwrap_or_else(|| {
        let home = || Some(host::path_variable("HOME")?.join(".cache"));
        host::path_variable("XDG_CACHE_HOME").or_else(home).unwrap_or_else(|| "/tmp".into()).join("pocl/kcache")
    })
}

/// Why PoCL is sure to fail in this process, if its cache folder is the reason.
pub(super) fn cache_problem() -> Option<String> {
    let folder = cache_folder();
    problem(&folder, LEAST_BYTES).map(|why| format!("PoCL cannot use its cache folder {}: {why}", folder.display()))
}

fn problem(folder: &Path, bytes: u64) -> Option<String> {
    let unwritable = folders::check_writable(folder, bytes).err().map(|error| error.to_string());
    unwritable.or_else(|| folders::forbids_code(folder).then(|| "it is mounted noexec".into()))
}

/// A folder to use in place of PoCL's own, if that is in doubt and there is a better.
pub(crate) fn spare_cache_folder(cache: &Cache) -> Option<PathBuf> {
    problem(&cache_folder(), AMPLE_BYTES)?;
    let spares = [folders::temporary(), cache.folder()].into_iter().flatten().map(|parent| parent.join("pocl"));
    spares.into_iter().find(|spare| problem(spare, AMPLE_BYTES).is_none() && folders::make(spare).is_ok())
}

/// Text that changes when PoCL's cache is moved or deleted. `None` if it is turned off.
pub(super) fn cache_identity() -> Option<String> {
    if env::var_os("POCL_KERNEL_CACHE").is_some_and(|value| value == "0") {
        return None;
    }
    let folder = cache_folder();
    let made = fs::metadata(&folder).ok().map(|made| (made.ino(), made.created().ok()));
    Some(format!("{} {made:?}", folder.display()))
}

/// PoCL links through clang, which looks in `COMPILER_PATH` too.
pub(crate) fn linker() -> Option<PathBuf> {
    let beside_compiler = || {
        let folders = env::var_os("COMPILER_PATH")?;
        env::split_paths(&folders).find_map(|folder| host::find_program(folder.join("ld").to_str()?))
    };
    beside_compiler().or_else(|| host::find_program("ld"))
}
