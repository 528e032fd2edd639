//! Knows when the process has forked. A child has none of its parent's threads, and any lock may be held for ever.

use crate::library::Missing;
use crate::{Error, Result};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Rises in the child at each fork. It is read on every run, where asking for the process id would be a system call.
static FORKS: AtomicU64 = AtomicU64::new(1);

/// The process that something was made in.
#[derive(Clone, Copy)]
pub struct Process(u64);

impl Process {
    pub fn current() -> Self {
        static COUNTING: AtomicBool = AtomicBool::new(false);
        extern "C" fn count() {
            FORKS.fetch_add(1, Relaxed);
        }
        // Not a `Once`, which a fork could leave locked. Threads that race only count each fork twice.
        if !COUNTING.load(Relaxed) {
            // SAFETY: the handler only changes an atomic, which is allowed between fork and exec.
            COUNTING.store(unsafe { libc::pthread_atfork(None, None, Some(count)) } == 0, Relaxed);
        }
        Self(FORKS.load(Relaxed))
    }

    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

/// A driver that is loaded once, and that only the process that loaded it may call.
pub(crate) struct Unforkable<T> {
    name: &'static str,
    /// A `Process`, or zero before loading starts.
    owner: AtomicU64,
    loaded: OnceLock<std::result::Result<T, Missing>>,
}

impl<T> Unforkable<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, owner: AtomicU64::new(0), loaded: OnceLock::new() }
    }

    pub fn get(&self, load: impl FnOnce() -> std::result::Result<T, Missing>) -> Result<&T> {
        if let Some(Err(missing)) = self.loaded.get() {
            return Err(missing.into());
        }
        let _ = self.owner.compare_exchange(0, Process::current().0, Relaxed, Relaxed);
        self.check()?;
        Ok(self.loaded.get_or_init(load).as_ref()?)
    }

    /// Whether an ancestor of this process loaded it.
    pub fn is_inherited(&self) -> bool {
        let owner = self.owner.load(Relaxed);
        owner != 0 && !Process(owner).is_current()
    }

    pub fn check(&self) -> Result<()> {
        if !self.is_inherited() {
            return Ok(());
        }
        let cause = format!("{} cannot be used after fork, as the parent process had loaded its driver", self.name);
        let help = "start the child afresh (in Python, with multiprocessing's \"spawn\" method), fork before any \
            device is listed or opened, or run the device in a worker process";
        Err(Error::lost(cause, Some(help.into())))
    }
}
