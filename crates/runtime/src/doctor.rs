//! Finds each driver and compiler, and says what is wrong with it. No kernel runs here.

use crate::cache::Store;
use crate::library::NOT_FOUND;
use crate::opencl::pocl;
use crate::{Cache, Error, cpu, cuda, folders, opencl};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fmt::Display;

/// A cache with less room than this holds too few kernels to be of use.
const USEFUL_CACHE_BYTES: u64 = 1 << 20;

/// One thing that a device needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// What needs it: `cpu`, `opencl`, `cuda` or `cache`.
    pub kind: String,
    /// Such as "C compiler" or "NVRTC".
    pub subject: String,
    pub state: State,
    /// Its version and place, or what is wrong with it.
    pub detail: String,
    /// Each place that was tried in vain, with the reason.
    pub tried: Vec<String>,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Found,
    /// It is not installed, which is no fault on a machine that does not use it.
    Missing,
    /// It is there, but will not work.
    Broken,
}

impl Finding {
    pub(crate) fn found(kind: &str, subject: &str, detail: impl Display) -> Self {
        let (kind, subject, detail) = (kind.into(), subject.into(), detail.to_string());
        Self { kind, subject, state: State::Found, detail, tried: Vec::new(), fix: None }
    }

    pub(crate) fn faulty(kind: &str, subject: &str, state: State, detail: impl Display, fix: &str) -> Self {
        Self { state, fix: Some(fix.into()), ..Self::found(kind, subject, detail) }
    }

    /// The places that an error lists become `tried`. If one of them held something that would not load, it is broken.
    pub(crate) fn failed(kind: &str, subject: &str, state: State, error: &Error) -> Self {
        let message = error.to_string();
        let (detail, tried) = message.split_once("; tried:\n").unwrap_or((&message, ""));
        let tried: Vec<String> = tried.lines().map(|line| line.trim().into()).collect();
        let state = if tried.iter().all(|line| line.ends_with(NOT_FOUND)) { state } else { State::Broken };
        Self { state, tried, fix: error.help().map(Into::into), ..Self::found(kind, subject, detail) }
    }
}

/// Loads every driver, so a faulty one may end the process.
pub fn examine() -> Vec<Finding> {
    [vec![cpu::examine()], opencl::examine(), cuda::examine(), vec![examine_cache(&Cache::User)]].concat()
}

fn examine_cache(cache: &Cache) -> Finding {
    const FIX: &str = "set TENSMITH_CACHE to a writable folder with free space; until then each run builds its kernels";
    let (kind, subject) = ("cache", "kernel cache");
    let Some(folder) = cache.folder() else {
        return Finding::faulty(kind, subject, State::Missing, "this user has no home folder", FIX);
    };
    let shown = folder.display();
    match (Store::new(cache), folders::check_writable(&folder.join("kernels"), USEFUL_CACHE_BYTES)) {
        (Err(error), _) => Finding::faulty(kind, subject, State::Broken, error, "correct that variable, or unset it"),
        (_, Err(why)) => {
            Finding::faulty(kind, subject, State::Broken, format!("{shown} cannot be written: {why}"), FIX)
        }
        (Ok(store), Ok(())) => Finding::found(kind, subject, format!("{shown}, up to {} MiB", store.limit_bytes >> 20)),
    }
}

/// What to do about a driver or compiler that died or failed, from its last output and this process's environment.
pub fn help_for(output: &str) -> Option<String> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    let failed_to_link = says(&["Final linking of kernel", "linker command failed"]);
    let help = if says(&["Executable \"ld\" doesn't exist", "cannot find 'ld'", "cannot find ‘ld’"])
        || (failed_to_link && pocl::linker().is_none())
    {
        pocl::LINKER_HELP
    } else if says(&["No space left on device", "Disk quota exceeded"]) {
        "a disk is full; free some space, or move the folder with TMPDIR or, for PoCL, with POCL_CACHE_DIR"
    } else if says(&["failed to map segment from shared object", "Could not create top directory"]) {
        pocl::CACHE_HELP
    } else if says(&["cannot find crti.o", "cannot find -lm", "cannot find -lc", "stdint.h: No such file"]) {
        "the C library's development files are missing; install them (on Debian, `apt install libc6-dev`)"
    } else {
        return None;
    };
    Some(help.into())
}

/// The variables to add to the environment of a process that will open a device, so that its drivers work. They are
/// not set here, as that is unsound in a process with threads.
pub fn worker_environment(cache: &Cache) -> Vec<(OsString, OsString)> {
    pocl::spare_cache_folder(cache).map(|folder| (pocl::CACHE_VARIABLE.into(), folder.into())).into_iter().collect()
}
