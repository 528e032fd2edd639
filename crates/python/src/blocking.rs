//! Calls that may block. They release the GIL, answer Ctrl-C, and pass on the warnings that they caused.
//!
//! Work that holds a lock may want the GIL back, so no thread may wait for such a lock while it has the GIL.

use crate::error::{Failure, Result, guard};
use pyo3::prelude::*;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tensmith_remote::{Leash, lock};

/// Work that is known to take less than this is not worth a thread.
const QUICK: Duration = Duration::from_millis(50);
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// After Ctrl-C, work is given this long to end its worker, so that the next call finds the device started afresh.
const TIME_TO_STOP: Duration = Duration::from_millis(250);
/// As much as a main thread has, since the compiler recurses.
const STACK_BYTES: usize = 8 << 20;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static HAS_WARNINGS: AtomicBool = AtomicBool::new(false);

/// Keeps a warning until the call that caused it returns to Python.
pub fn warn(warning: &str) {
    lock(&WARNINGS).push(warning.into());
    HAS_WARNINGS.store(true, Relaxed);
}

fn pass_on_warnings(py: Python) -> PyResult<()> {
    if HAS_WARNINGS.load(Relaxed) && HAS_WARNINGS.swap(false, Relaxed) {
        let warnings = std::mem::take(&mut *lock(&WARNINGS));
        py.import("tensmith._errors")?.call_method1("warn", (warnings,))?;
    }
    Ok(())
}

/// Runs `work` on a thread of its own. Ctrl-C returns in a moment, and ends the worker or the connection that it waits for.
/// Work in this process cannot be stopped, so it goes on unseen and its result is dropped.
pub fn long<T: Send + 'static>(py: Python, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let flag = Arc::new(AtomicBool::new(false));
    let leash = Leash::Flag(flag.clone());
    let task = Task::start(move || leash.hold(work))?;
    task.wait(py).inspect_err(|_| {
        flag.store(true, Relaxed);
        py.detach(|| _ = lock(&task.0).recv_timeout(TIME_TO_STOP));
    })?
}

/// Runs an evaluation that turns out to be slow as [`long`] would. After Ctrl-C it answers false, and its caller
/// fails with what that raised.
pub fn take_over(work: Box<dyn FnOnce() + Send>) -> bool {
    if IS_APART.get() {
        work();
        return true;
    }
    let work = || {
        work();
        Ok(())
    };
    Python::attach(|py| long(py, work)).map_err(Failure::defer).is_ok()
}

/// Chooses between [`brief`] and [`long`] for work that is repeated, by how long it took last time.
#[derive(Default)]
pub struct Pace {
    /// One more than the last work's size if that was quick, and else zero.
    quick_below: AtomicUsize,
}

impl Pace {
    pub fn run<T: Send + 'static>(
        &self,
        py: Python,
        size: usize,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let start = Instant::now();
        let result = if size < self.quick_below.swap(0, Relaxed) { brief(py, work) } else { long(py, work) }?;
        self.quick_below.store(if start.elapsed() < QUICK { size.saturating_add(1) } else { 0 }, Relaxed);
        Ok(result)
    }

    /// For when other work may hold it up.
    pub fn forget(&self) {
        self.quick_below.store(0, Relaxed);
    }
}

/// Work on another thread.
pub struct Task<T>(Mutex<mpsc::Receiver<Result<T>>>);

impl<T: Send + 'static> Task<T> {
    pub fn start(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().name("tensmith-call".into()).stack_size(STACK_BYTES);
        let run = move || {
            IS_APART.set(true);
            _ = sender.send(guard(work));
        };
        match thread.spawn(run) {
            Ok(_) => Ok(Self(Mutex::new(receiver))),
            Err(error) => Err(Failure::new("LimitError", format!("cannot start a thread: {error}"))),
        }
    }

    /// The outer error is what a signal's handler raised, and the work is then still going on.
    pub fn wait(&self, py: Python) -> PyResult<Result<T>> {
        let outcome = loop {
            match py.detach(|| lock(&self.0).recv_timeout(LOOK_EVERY)) {
                Ok(outcome) => break outcome,
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
                Err(RecvTimeoutError::Disconnected) => {
                    break Err(Failure::new("InternalError", "a thread ended with no result"));
                }
            }
        };
        Ok(pass_on_warnings(py).map_err(Into::into).and(outcome))
    }
}

/// Runs `work` on this thread, which costs well under a microsecond. Should it then wait long for a worker or an agent,
/// Ctrl-C ends the wait.
pub fn brief<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let outcome = py.detach(|| {
        let outcome = guard(|| Leash::Ask(is_interrupted).hold(work));
        if let Watch::Listening(previous) = WATCH.replace(Watch::Idle) {
            // SAFETY: this puts back what `sigaction` gave.
            unsafe { libc::sigaction(libc::SIGINT, &previous, std::ptr::null_mut()) };
        }
        outcome
    });
    if outcome.is_err() {
        py.check_signals()?;
    }
    pass_on_warnings(py)?;
    outcome
}

#[derive(Clone, Copy)]
enum Watch {
    Idle,
    Waiting(Instant),
    /// Our handler stands in front of this one.
    Listening(libc::sigaction),
    Deaf,
}

thread_local! {
    static WATCH: Cell<Watch> = const { Cell::new(Watch::Idle) };
    /// Whether this is a `Task`'s thread.
    static IS_APART: Cell<bool> = const { Cell::new(false) };
}

/// Only Python's main thread is interrupted. This is its `pthread_t`.
pub static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);
static PYTHONS_HANDLER: AtomicUsize = AtomicUsize::new(0);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Python cannot be asked about signals without the GIL, so a long wait listens for itself.
fn is_interrupted() -> bool {
    match WATCH.get() {
        Watch::Idle => WATCH.set(Watch::Waiting(Instant::now())),
        Watch::Waiting(since) if since.elapsed() > QUICK => WATCH.set(listen().map_or(Watch::Deaf, Watch::Listening)),
        Watch::Listening(_) => return INTERRUPTED.load(Relaxed),
        _ => {}
    }
    false
}

fn listen() -> Option<libc::sigaction> {
    extern "C" fn note(signal: c_int) {
        INTERRUPTED.store(true, Relaxed);
        // SAFETY: `listen` stored a handler that takes one argument before it installed this one.
        unsafe {
            std::mem::transmute::<*const c_void, extern "C" fn(c_int)>(PYTHONS_HANDLER.load(Relaxed) as _)(signal)
        }
    }
    // SAFETY: zeros are a valid `sigaction`, the pointers are to locals, and `note` only stores and hands on.
    unsafe {
        let mut previous: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGINT, std::ptr::null(), &mut previous);
        let is_plain = ![libc::SIG_DFL, libc::SIG_IGN].contains(&previous.sa_sigaction)
            && previous.sa_flags & libc::SA_SIGINFO == 0;
        if !is_plain || libc::pthread_self() as usize != MAIN_THREAD.load(Relaxed) {
            return None;
        }
        PYTHONS_HANDLER.store(previous.sa_sigaction, Relaxed);
        INTERRUPTED.store(false, Relaxed);
        let mut ours = previous;
        ours.sa_sigaction = note as *const () as usize;
        libc::sigaction(libc::SIGINT, &ours, std::ptr::null_mut());
        Some(previous)
    }
}
