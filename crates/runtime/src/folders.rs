//! Folders that hold code which will run, and so must be private, writable and bounded.

use std::ffi::CString;
use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Makes a folder and its parents, which others may not enter.
pub(crate) fn make(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// This user's lasting folder under the temporary one. Anyone could have made that name, so its owner is checked.
pub(crate) fn temporary() -> Option<PathBuf> {
    // SAFETY: it takes nothing and cannot fail.
    let user = unsafe { libc::geteuid() };
    let folder = std::env::temp_dir().join(format!("tensmith-{user}"));
    make(&folder).ok()?;
    let made = fs::symlink_metadata(&folder).ok()?;
    (made.is_dir() && made.uid() == user && made.mode() & 0o077 == 0).then_some(folder)
}

/// Why files of `bytes` could not be written in a folder, which need not exist yet. Nothing is left behind.
pub(crate) fn check_writable(folder: &Path, bytes: u64) -> io::Result<()> {
    tempfile::tempfile_in(nearest(folder))?.write_all(&[0])?;
    let system = file_system(folder)?;
    let free = (u128::from(system.f_bavail) * u128::from(system.f_frsize)) as u64;
    // Some file systems give no sizes at all.
    if system.f_blocks > 0 && free < bytes {
        return Err(io::Error::other(format!("its disk is full ({} KiB are free)", free >> 10)));
    }
    Ok(())
}

pub(crate) fn forbids_code(folder: &Path) -> bool {
    /// Linux's `ST_NOEXEC`. Other systems leave the bit clear.
    const NO_EXEC: libc::c_ulong = 8;
    file_system(folder).is_ok_and(|system| system.f_flag & NO_EXEC != 0)
}

fn nearest(folder: &Path) -> &Path {
    folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."))
}

fn file_system(folder: &Path) -> io::Result<libc::statvfs> {
    let path = CString::new(nearest(folder).as_os_str().as_bytes())?;
    let mut system = MaybeUninit::uninit();
    // SAFETY: the path is a C string, and on success the call has filled the struct.
    unsafe {
        if libc::statvfs(path.as_ptr(), system.as_mut_ptr()) != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(system.assume_init())
    }
}

/// The entries of a folder whose names start with `prefix`, in order. An unreadable folder has none.
pub(crate) fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// The entries whose names are `ours`, the most recently changed first. The user's own files are never listed.
pub(crate) fn newest_first(folder: &Path, ours: impl Fn(&str) -> bool) -> Vec<(PathBuf, Metadata)> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut entries: Vec<_> = entries
        .filter(|entry| entry.file_name().to_str().is_some_and(&ours))
        .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)))
        .collect();
    entries.sort_by_key(|(_, file)| std::cmp::Reverse((file.mtime(), file.mtime_nsec())));
    entries
}
