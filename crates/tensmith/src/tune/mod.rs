//! Finding the fastest schedule for each of a model's kernels on a real device, with
//! [`Source::tune`](crate::Source::tune).
//!
//! ```no_run
//! use std::time::Duration;
//! use tensmith::tune::TuneOptions;
//! use tensmith::{Options, Source, Tensors};
//!
//! tensmith::serve_if_worker();
//! let source = Source::open("model.onnx", &Options::new().device("opencl"))?;
//! let tuning = source.tune(&Tensors::new(), &TuneOptions::new().budget(Duration::from_secs(180)))?;
//! println!("{:?} before, {:?} after", tuning.before, tuning.after);
//!
//! // This compile uses what was found, and so does any later one on this device.
//! let model = source.compile()?;
//! # Ok::<(), tensmith::Error>(())
//! ```

mod run;
mod stations;

pub(crate) use run::tune;

use crate::DeviceInfo;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// How long to tune for, and at what sizes.
#[derive(Clone)]
pub struct TuneOptions {
    budget: Duration,
    sizes: BTreeMap<String, usize>,
    stop: Arc<AtomicBool>,
    progress: Option<Arc<dyn Fn(Status) + Send + Sync>>,
}

impl Default for TuneOptions {
    fn default() -> Self {
        Self { budget: Duration::from_secs(60), sizes: BTreeMap::new(), stop: Arc::default(), progress: None }
    }
}

impl TuneOptions {
    /// A budget of one minute.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long the whole call may take, up to 30 days. Queueing for a tracker's first machine is not counted.
    #[must_use]
    pub fn budget(mut self, budget: Duration) -> Self {
        self.budget = budget;
        self
    }

    /// The size to tune a free dimension at, where no given input has it. The default is 1.
    ///
    /// The dimension stays free. What is found applies to the sizes that round up to the same power of two.
    #[must_use]
    pub fn size(mut self, name: impl Into<String>, size: usize) -> Self {
        self.sizes.insert(name.into(), size);
        self
    }

    /// Setting this flag ends the search. What it has found is still checked in the whole model, and kept.
    #[must_use]
    pub fn stop(mut self, flag: Arc<AtomicBool>) -> Self {
        self.stop = flag;
        self
    }

    /// Is told at each stage, and after each batch of trials. It may be called on any thread.
    #[must_use]
    pub fn progress(mut self, callback: impl Fn(Status) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(callback));
        self
    }
}

impl fmt::Debug for TuneOptions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("TuneOptions").field("budget", &self.budget).field("sizes", &self.sizes).finish_non_exhaustive()
    }
}

/// How far tuning has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Status {
    /// What it is doing.
    pub stage: Stage,
    /// How much of the budget has gone.
    pub elapsed: Duration,
    /// Schedules that this run has tried.
    pub trials: usize,
    /// One run of the untuned model, once that has been timed.
    pub before: Option<Duration>,
    /// What a run should take with the best schedules so far. It is a forecast from each kernel's time on its own.
    pub best: Option<Duration>,
}

/// A part of tuning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Building and timing the untuned model.
    Starting,
    /// Trying schedules.
    Searching,
    /// Checking and timing the best ones in the whole model.
    Checking,
}

/// What tuning found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The device that it tuned for.
    pub device: DeviceInfo,
    /// How many of them shared the work. Only a tracker gives more than one.
    pub machines: usize,
    /// The file or the folder that the records went to.
    pub records: PathBuf,
    /// How much of the budget it used.
    pub elapsed: Duration,
    /// One run of the untuned model.
    pub before: Duration,
    /// One run with the schedules that are now on record, timed in turns with the untuned model.
    pub after: Duration,
    /// Schedules that this run tried.
    pub trials: usize,
    /// How many of those failed to build, crashed, hung or gave a wrong result.
    pub rejected: usize,
    /// Trials that earlier runs had made, and this one built on.
    pub resumed: usize,
    /// Whether every schedule has now been tried, so that more time would find nothing.
    pub is_exhausted: bool,
    /// The rewrites of the whole model that are not at their defaults, for people, such as "winograd=2".
    pub rewrites: Option<String>,
    /// Each distinct kernel, in the order of their first launches.
    pub kernels: Vec<TunedKernel>,
}

/// One kernel, with all the launches that are like it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TunedKernel {
    /// For people, such as "Conv, Relu: 1x64x56x56 f32".
    pub label: String,
    /// How many times a run launches it.
    pub launches: usize,
    /// All its launches at the default schedule, within the whole model.
    pub before: Duration,
    /// The same, at the schedule that is on record.
    pub after: Duration,
    /// Schedules that have been tried, in this run and earlier ones.
    pub tried: usize,
    /// Schedules that fit the device.
    pub space: usize,
    /// For people, such as "blocks=2 rows=4". `None` is the default schedule.
    pub schedule: Option<String>,
}
