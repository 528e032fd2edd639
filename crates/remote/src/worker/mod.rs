//! A device in a child process, so that a driver that crashes or hangs costs only an error.

mod board;
mod child;
mod link;
mod output;
mod process;
mod report;
mod socket;

pub use crate::client::needs_reload;
pub use child::serve;

use crate::client;
use crate::protocol::Open;
use link::WorkerLink;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tensmith_runtime::doctor::Finding;
use tensmith_runtime::{Cache, Device, DeviceSpec, Listing, Options, Result};

/// How to start a worker: a command that calls [`serve`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launcher {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// How long each call may take, builds included.
    pub timeout: Option<Duration>,
}

/// Opens a device in a worker of its own, which ends when the device and its executables are dropped.
///
/// A call in which the worker dies or times out gives `Error::Lost`, and the next `load` starts a new worker. Calls from
/// several threads take turns. `options.watch` is not told anything, as the worker has its own.
pub fn open(spec: DeviceSpec, options: &Options, launcher: &Launcher) -> Result<Arc<dyn Device>> {
    let open = Open { spec, threads: options.threads, cache: options.cache != Cache::Off };
    let (launcher, cache) = (launcher.clone(), options.cache.clone());
    client::open(Box::new(move || WorkerLink::start(&launcher, &cache)), open)
}

/// Every device on this machine, as a worker finds them.
pub fn list(launcher: &Launcher) -> Result<Listing> {
    client::list(WorkerLink::start(launcher, &Cache::User)?)
}

/// Each driver and compiler, as a worker finds them.
pub fn examine(launcher: &Launcher) -> Result<Vec<Finding>> {
    client::examine(WorkerLink::start(launcher, &Cache::User)?)
}
