use crate::records::{Setting, Told};
use crate::{Error, ErrorKind, Isolation, Result};
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use tensmith_codegen::Schedule;
use tensmith_remote::net::SecretSource;
use tensmith_runtime::Cache;

type Warn = dyn Fn(&str) + Send + Sync;

/// How to load a model.
///
/// ```
/// use tensmith::{Options, Precision};
///
/// let options = Options::new().device("opencl:1").precision(Precision::F16).dim("batch_size", 1);
/// ```
#[derive(Clone, Default)]
pub struct Options {
    pub(crate) device: Option<String>,
    pub(crate) precision: Precision,
    /// Whether the precision was asked for. An artifact otherwise brings its own.
    pub(crate) has_precision: bool,
    dims: BTreeMap<String, usize>,
    pub(crate) threads: Option<usize>,
    isolation: Isolation,
    pub(crate) worker: Option<PathBuf>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) secret: SecretSource,
    pub(crate) records: Setting,
    pub(crate) told: Told,
    pub(crate) always_compile: bool,
    /// The knobs that the user has pinned.
    pub(crate) schedule: Schedule,
    cache: Cache,
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    warnings: Option<Arc<Warn>>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// `auto`, `cpu`, `opencl[:N]`, `cuda[:N]` or `reference`. The default is `TENSMITH_DEVICE`, or else `auto`.
    ///
    /// `remote://HOST:PORT/DEVICE` is a device behind `tensmith serve`. `tracker://HOST:PORT/KEY/DEVICE` is that of any
    /// free machine under KEY, which is leased until the model is dropped; `?priority=N&lease=TIME&wait=TIME` may follow.
    #[must_use]
    pub fn device(mut self, device: impl Into<String>) -> Self {
        self.device = Some(device.into());
        self
    }

    /// How `f32` tensors inside the model are kept. The `reference` device always keeps them as the model says.
    /// An artifact keeps the precision that it was built with, and refuses another.
    #[must_use]
    pub fn precision(mut self, precision: Precision) -> Self {
        (self.precision, self.has_precision) = (precision, true);
        self
    }

    /// Pins a free dimension at compile time. Kernels may then be faster, and take only that size.
    #[must_use]
    pub fn dim(mut self, name: impl Into<String>, size: usize) -> Self {
        self.dims.insert(name.into(), size);
        self
    }

    /// How many threads a CPU device uses, through OpenCL too. The default is one a core.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// The file of [tuning](crate::tune) records that a compile reads and a tuning adds to. The default is the user's
    /// own records, which are kept in the cache folder.
    #[must_use]
    pub fn records(mut self, path: impl Into<PathBuf>) -> Self {
        self.records = Setting::File(path.into());
        self
    }

    /// Compiles with the default schedules, whatever has been tuned.
    #[must_use]
    pub fn no_records(mut self) -> Self {
        self.records = Setting::Off;
        self
    }

    /// Makes a [`Device`](crate::Device) compile even small work, which the CPU otherwise interprets until it has been
    /// seen often. `TENSMITH_ALWAYS_COMPILE=1` does the same.
    #[must_use]
    pub fn always_compile(mut self) -> Self {
        self.always_compile = true;
        self
    }

    /// Which devices run in a worker process. The default is none.
    #[must_use]
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.isolation = isolation;
        self
    }

    /// The program to start as a worker: the `tensmith` command, or one that calls
    /// [`serve_if_worker`](crate::serve_if_worker). [`Isolation`] says where else one is looked for.
    #[must_use]
    pub fn worker(mut self, program: impl Into<PathBuf>) -> Self {
        self.worker = Some(program.into());
        self
    }

    /// How long each call to the device may take: opening it, building the kernels, or a run.
    ///
    /// Only a process can be stopped, so this implies [`Isolation::All`]. It does not bound `reference`. On another
    /// machine the agent enforces it, and the default is ten minutes.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// The secret that agents and trackers share with their clients. The default is `TENSMITH_SECRET`, or else the file
    /// `~/.config/tensmith/secret`.
    #[must_use]
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.secret = SecretSource::Text(secret.into());
        self
    }

    /// The same, from a file.
    #[must_use]
    pub fn secret_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.secret = SecretSource::File(path.into());
        self
    }

    /// Is told of trouble that was got round, such as a kernel that the device refused. With none, nothing is printed.
    #[must_use]
    pub fn warnings(mut self, callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.warnings = Some(Arc::new(callback));
        self
    }

    /// Is told how far loading has come. It may be called on any thread, and not at all during one long build.
    #[must_use]
    pub fn progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(callback));
        self
    }

    pub(crate) fn report(&self, progress: Progress) {
        if let Some(callback) = &self.progress {
            callback(progress);
        }
    }

    pub(crate) fn warn(&self, warning: &str) {
        if let Some(callback) = &self.warnings {
            callback(warning);
        }
    }

    pub(crate) fn effective_isolation(&self) -> Isolation {
        if self.timeout.is_some() { Isolation::All } else { self.isolation }
    }

    pub(crate) fn for_new_model(&self) -> Self {
        Self { told: Told::default(), ..self.clone() }
    }

    pub(crate) fn with_schedule(&self, schedule: Schedule) -> Self {
        Self { schedule, ..self.clone() }
    }

    pub(crate) fn without_cache(self) -> Self {
        Self { cache: Cache::Off, ..self }
    }

    pub(crate) fn pinned_dims(&self) -> Vec<(String, usize)> {
        self.dims.clone().into_iter().collect()
    }

    pub(crate) fn runtime(&self) -> tensmith_runtime::Options {
        tensmith_runtime::Options { threads: self.threads, cache: self.cache.clone(), ..Default::default() }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Options")
            .field("device", &self.device)
            .field("precision", &self.precision)
            .field("dims", &self.dims)
            .field("threads", &self.threads)
            .field("records", &self.records)
            .field("isolation", &self.isolation)
            .field("worker", &self.worker)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

/// How `f32` tensors inside a model are kept. Inputs and outputs keep their dtypes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// As the model says: no TF32 and no fast maths.
    #[default]
    F32,
    /// Weights and activations around matrix products are stored as `f16`. Sums are `f32`, though a phone
    /// first adds short runs in halves.
    F16,
}

impl Precision {
    pub(crate) fn for_codegen(self) -> tensmith_codegen::Precision {
        match self {
            Self::F32 => tensmith_codegen::Precision::F32,
            Self::F16 => tensmith_codegen::Precision::F16,
        }
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "f32" => Ok(Self::F32),
            "f16" => Ok(Self::F16),
            _ => Err(Error::new(ErrorKind::Usage, format!("unknown precision {text:?}; expected f32 or f16"))),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
        })
    }
}

/// A stage of loading a model, or of comparing it with the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// Reading the model's file.
    Importing,
    /// Fusing operators and generating source.
    Generating,
    /// Building the source, or finding it in the cache.
    Building {
        /// Kernels that are ready.
        done: usize,
        /// Distinct kernels in all.
        total: usize,
    },
    /// Waiting at a tracker for a machine to come free.
    Queued {
        /// This client's place. The first is 1.
        place: usize,
        /// The clients that wait for the same key, this one included.
        waiting: usize,
    },
    /// Sending an agent the parts of the model that it has not kept. It starts with nothing sent.
    Uploading {
        /// Bytes that have left.
        sent: u64,
        /// Bytes to send in all.
        total: u64,
    },
    /// Running the reference interpreter.
    Interpreting,
    /// Compiling and running part of the model, to find the first node that differs.
    Searching {
        /// How many nodes it could still be.
        nodes: usize,
    },
}
