//! A device in a child process, so that a driver that crashes or hangs costs only an error.

mod board;
mod child;
mod link;
mod output;
mod process;
mod report;

pub use crate::client::needs_reload;
pub use child::{ARGS, serve};

use crate::client;
use crate::protocol::Open;
use link::WorkerLink;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tensmith_runtime::doctor::Finding;
use tensmith_runtime::{Cache, Device, DeviceSpec, Listing, Options, Result};

/// Names the program to start as a worker.
pub const PROGRAM_VARIABLE: &str = "TENSMITH_WORKER";

/// How to start a worker: a command that calls [`serve`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launcher {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// How long each call may take, builds included.
    pub timeout: Option<Duration>,
}

static HOSTED: OnceLock<(PathBuf, Vec<OsString>)> = OnceLock::new();

/// For code that lives in an interpreter, and so has no program of its own: names the program, and the arguments before
/// [`ARGS`], that lead to [`serve`]. Only the first call counts.
pub fn host_with(program: PathBuf, args: Vec<OsString>) {
    HOSTED.get_or_init(|| (program, args));
}

impl Launcher {
    /// For a program that serves when it is given [`ARGS`].
    pub fn new(program: PathBuf, timeout: Option<Duration>) -> Self {
        Self { program, args: ARGS.map(Into::into).into(), timeout }
    }

    /// The one that [`host_with`] named.
    pub fn hosted(timeout: Option<Duration>) -> Option<Self> {
        let (program, args) = HOSTED.get()?.clone();
        Some(Self { program, args: args.into_iter().chain(ARGS.map(Into::into)).collect(), timeout })
    }
}

/// Lets another thread end a call that a worker is stuck in, and the worker with it.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn set(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Opens a device in a worker of its own, which ends when the device and its executables are dropped.
///
/// A call in which the worker dies or times out gives `Error::Lost`, and the next `load` starts a new worker. Calls from
/// several threads take turns. `options.watch` is not told anything, as the worker has its own.
pub fn open(spec: DeviceSpec, options: &Options, launcher: &Launcher) -> Result<Arc<dyn Device>> {
    open_until(spec, options, launcher, Stop::default())
}

/// The same, for a caller that may give up.
pub fn open_until(spec: DeviceSpec, options: &Options, launcher: &Launcher, stop: Stop) -> Result<Arc<dyn Device>> {
    let open = Open { spec, threads: options.threads, cache: options.cache != Cache::Off };
    let (launcher, cache) = (launcher.clone(), options.cache.clone());
    client::open(Box::new(move || WorkerLink::start(&launcher, &cache, &stop)), open)
}

/// Every device on this machine, as a worker finds them.
pub fn list(launcher: &Launcher) -> Result<Listing> {
    client::list(WorkerLink::start(launcher, &Cache::User, &Stop::default())?)
}

/// Each driver and compiler, as a worker finds them.
pub fn examine(launcher: &Launcher) -> Result<Vec<Finding>> {
    client::examine(WorkerLink::start(launcher, &Cache::User, &Stop::default())?)
}
