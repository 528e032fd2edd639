//! Which devices run in a worker process, and how that process is found.

use crate::{Error, ErrorKind, Options, Result};
use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tensmith_plan::Backend;
use tensmith_remote::worker::{self, Launcher, PROGRAM_VARIABLE};
use tensmith_runtime::{Device, DeviceSpec, Error as RuntimeError};

const COMMAND: &str = "tensmith";

/// Whether this program has called [`serve_if_worker`], and so can be its own worker.
static SERVES: AtomicBool = AtomicBool::new(false);

/// Which devices run in a worker process, where a crash of a driver or a kernel becomes an [`Error`].
///
/// The worker is the first of these:
///
/// 1. the program that [`Options::worker`] names;
/// 2. the one that `TENSMITH_WORKER` names;
/// 3. this program, if it has called [`serve_if_worker`];
/// 4. the `tensmith` command beside this program, or on `PATH`. It must be of the same version as this crate.
///
/// After a crash, the next call on a [`Model`](crate::Model) starts a new worker and loads the model again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isolation {
    /// None: drivers are loaded into this process.
    #[default]
    Off,
    /// OpenCL devices, and the search for them. Their drivers are the likeliest to abort or hang.
    OpenCl,
    /// Every device but `reference`.
    All,
}

/// Lets a program be its own worker, so that isolation needs no `tensmith` command. Call it first in `main`.
///
/// In a process that was started as a worker, it serves its parent and then exits. In any other, it returns at once.
///
/// ```no_run
/// use tensmith::{Isolation, Model, Options};
///
/// tensmith::serve_if_worker();
/// let model = Model::load("model.onnx", &Options::new().device("opencl").isolation(Isolation::OpenCl))?;
/// # Ok::<(), tensmith::Error>(())
/// ```
pub fn serve_if_worker() {
    if env::args_os().skip(1).eq(worker::ARGS) {
        let served = worker::serve() == std::process::ExitCode::SUCCESS;
        std::process::exit(i32::from(!served));
    }
    SERVES.store(true, Ordering::Relaxed);
}

/// A device that has been opened.
#[derive(Clone)]
pub(crate) struct Opened {
    pub device: Arc<dyn Device>,
    /// On this machine or another.
    pub in_worker: bool,
}

pub(crate) fn open(spec: DeviceSpec, options: &Options) -> Result<Opened> {
    let isolation = options.effective_isolation();
    let here =
        |spec| tensmith_runtime::open(spec, &options.runtime()).map(|device| Opened { device, in_worker: false });
    let apart = |spec, launcher: &Launcher| {
        worker::open(spec, &options.runtime(), launcher).map(|device| Opened { device, in_worker: true })
    };
    let opened = match (isolation, spec) {
        (Isolation::Off, _) | (Isolation::OpenCl, DeviceSpec::Cpu | DeviceSpec::Cuda(_)) => here(spec),
        (_, DeviceSpec::Auto) => {
            let all = isolation == Isolation::All;
            if !all && let Ok(device) = tensmith_runtime::open_usable_cuda(&options.runtime()) {
                return Ok(Opened { device, in_worker: false });
            }
            let launcher = launcher(options)?;
            match apart(spec, &launcher) {
                Ok(opened) if all || opened.device.info().target.backend == Backend::OpenCl => Ok(opened),
                Ok(_) => here(DeviceSpec::Cpu),
                Err(RuntimeError::Lost { cause, .. }) => {
                    options.warn(&format!("the search for a GPU failed, so the CPU is used: {cause}"));
                    if all { apart(DeviceSpec::Cpu, &launcher) } else { here(DeviceSpec::Cpu) }
                }
                Err(error) => Err(error),
            }
        }
        _ => apart(spec, &launcher(options)?),
    };
    opened.map_err(Error::runtime)
}

pub(crate) fn timeout(options: &Options) -> Result<Option<Duration>> {
    if options.timeout.is_some_and(|timeout| timeout.is_zero()) {
        return Err(Error::new(ErrorKind::Usage, "the timeout is zero; expected a time such as 30s"));
    }
    Ok(options.timeout)
}

pub(crate) fn launcher(options: &Options) -> Result<Launcher> {
    let timeout = timeout(options)?;
    let missing = |cause: String| {
        Error::new(ErrorKind::Device, cause).with_help(format!(
            "name the `{COMMAND}` command in {PROGRAM_VARIABLE} or Options::worker, or call \
             tensmith::serve_if_worker() first in main"
        ))
    };
    let variable = env::var_os(PROGRAM_VARIABLE).filter(|path| !path.is_empty());
    let named = options
        .worker
        .clone()
        .map(|path| (path, "the worker"))
        .or(variable.map(|path| (path.into(), PROGRAM_VARIABLE)));
    if let Some((path, what)) = named {
        // Absolute, so that a new worker is still found after the program has changed its folder.
        let program = std::path::absolute(&path).ok().filter(|path| is_program(path));
        let program = program.ok_or_else(|| missing(format!("{what} is {path:?}, but there is no such program")))?;
        return Ok(Launcher::new(program, timeout));
    }
    if let Some(hosted) = Launcher::hosted(timeout) {
        return Ok(hosted);
    }
    let this = env::current_exe().ok();
    if let Some(this) = this.as_ref().filter(|_| SERVES.load(Ordering::Relaxed)) {
        return Ok(Launcher::new(this.clone(), timeout));
    }
    let beside = this.as_deref().and_then(Path::parent).map(PathBuf::from);
    let on_path = env::var_os("PATH").unwrap_or_default();
    let folders = beside.into_iter().chain(env::split_paths(&on_path).filter(|folder| folder.is_absolute()));
    let tried: Vec<_> = folders.map(|folder| folder.join(COMMAND)).collect();
    tried.iter().find(|path| is_program(path)).map(|path| Launcher::new(path.clone(), timeout)).ok_or_else(|| {
        let tried: Vec<_> = tried.iter().map(|path| path.display().to_string()).collect();
        missing(format!("isolation needs a worker program, but none was found; tried {}", tried.join(", ")))
    })
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
