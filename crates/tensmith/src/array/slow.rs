//! Lets a host language take over evaluations that would hold its caller up.

use crate::{Error, ErrorKind, Result};
use std::sync::{OnceLock, mpsc};

type Runner = fn(Box<dyn FnOnce() + Send>) -> bool;

static RUNNER: OnceLock<Runner> = OnceLock::new();

/// For the Python package. `runner` is given each evaluation that compiles, is large, or waits for another thread's.
/// It may run it on any thread. If it answers false, the evaluation fails as interrupted, even if it has ended since.
#[doc(hidden)]
pub fn run_slow_work_with(runner: Runner) {
    _ = RUNNER.set(runner);
}

pub(super) fn has_runner() -> bool {
    RUNNER.get().is_some()
}

pub(super) fn run<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let Some(runner) = RUNNER.get() else { return work() };
    let (sender, receiver) = mpsc::channel();
    let has_waited = runner(Box::new(move || _ = sender.send(work())));
    receiver
        .try_recv()
        .ok()
        .filter(|_| has_waited)
        .unwrap_or_else(|| Err(Error::new(ErrorKind::Device, "the evaluation was interrupted")))
}
