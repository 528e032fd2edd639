//! Where the time of a run goes.

mod peak;
mod trace;
mod work;

pub use peak::Peak;

use crate::inspect::Launch;
use crate::readable::micros;
use crate::{Error, Model, Result, inputs};
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;
use std::time::Duration;
use tensmith_plan::{Sym, Tensor};
use tensmith_runtime::{Executable, wall_times};

/// A time is kept for each launch of each run.
const MAX_RUNS: usize = 100;
/// Copies may cross a network, so few are timed.
const COPIES: usize = 3;

/// The median times of a run and of its parts, from [`Model::bench`] or [`Model::inspect`]. Launches are timed apart, so
/// their sum can differ from the run's time. In JSON, each time is in microseconds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// Such as `cuda:0`.
    pub device: String,
    /// The size of each free dimension that the inputs gave.
    pub dims: BTreeMap<String, usize>,
    /// Of a whole run, with inputs and outputs on the device.
    #[serde(rename = "median_us", serialize_with = "in_micros")]
    pub run: Duration,
    /// To copy the inputs to the device.
    #[serde(rename = "upload_us", serialize_with = "in_micros")]
    pub upload: Duration,
    /// To copy the outputs from the device, into new memory.
    #[serde(rename = "download_us", serialize_with = "in_micros")]
    pub download: Duration,
    /// Only [`Model::inspect`] measures it. Where that cannot, as for an artifact with no compiler, a warning says why.
    pub peak: Option<Peak>,
    /// Each of [`Model::launches`], in order.
    pub launches: Vec<TimedLaunch>,
    #[serde(skip)]
    device_name: String,
}

/// One launch of a kernel, and what it took. Its work is estimated from its shapes, and is unknown where data decides
/// those, in a loop, and for one of several stages that make a result.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TimedLaunch {
    /// The launch. JSON leaves it out.
    #[serde(skip)]
    pub launch: Launch,
    /// Zero if it was skipped. In a loop, it is the sum over the turns.
    #[serde(rename = "median_us", serialize_with = "in_micros")]
    pub time: Duration,
    /// Those of its products and reductions. A multiply and an add are two.
    pub operations: Option<f64>,
    /// Its operands and its result, each counted once.
    pub bytes: Option<f64>,
    /// Its share of whichever [`Peak`] it is nearer. It can pass 1, as when its tensors stay in a cache.
    pub share_of_peak: Option<f64>,
}

fn in_micros<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(micros(*time))
}

/// A profile's times, before they are matched with launches.
pub(crate) struct Sample {
    upload: Duration,
    launches: Vec<Duration>,
    download: Duration,
}

impl Sample {
    /// The executable has run on `inputs`.
    pub(crate) fn take(
        executable: &mut dyn Executable,
        inputs: &[Tensor],
        runs: usize,
    ) -> tensmith_runtime::Result<Self> {
        let download = median(&mut wall_times(COPIES, || executable.outputs().map(drop))?);
        let upload = median(&mut wall_times(COPIES, || executable.set_inputs(inputs))?);
        Ok(Self { upload, launches: executable.profile(runs.min(MAX_RUNS))?, download })
    }

    pub(crate) fn describe(self, model: &Model, inputs: &[Tensor], run: Duration) -> Result<Profile> {
        let plan = model.engine.loaded().map(|(inspection, ..)| inspection);
        let signature = plan.map_or(&model.signature, |plan| &plan.signature);
        let dims = inputs::bind(signature, inputs).map_err(Error::bind)?;
        let work = plan.map(|plan| work::estimate(plan, &self.launches, &dims)).unwrap_or_default();
        let timed = |((launch, time), work): ((&Launch, _), Option<_>)| {
            let (operations, bytes) = work.unzip();
            TimedLaunch { launch: launch.clone(), time, operations, bytes, share_of_peak: None }
        };
        let given = (0..dims.len()).filter(|&dim| signature.gives(&Sym::dim(dim)));
        Ok(Profile {
            device: model.device.id.clone(),
            dims: given.map(|dim| (signature.dims[dim].clone(), dims[dim] as usize)).collect(),
            run,
            upload: self.upload,
            download: self.download,
            peak: None,
            launches: model.launches().iter().zip(self.launches).zip(work).map(timed).collect(),
            device_name: model.device.name.clone(),
        })
    }
}

impl Profile {
    pub(crate) fn hold_beside(&mut self, peak: Peak) {
        self.peak = Some(peak);
        for timed in self.launches.iter_mut().filter(|timed| !timed.time.is_zero()) {
            let least = |(operations, bytes): (f64, f64)| {
                (operations / peak.operations_per_second).max(bytes / peak.bytes_per_second)
            };
            timed.share_of_peak = timed.operations.zip(timed.bytes).map(|work| least(work) / timed.time.as_secs_f64());
        }
    }
}

/// Sorts the times, of which there is at least one.
pub(crate) fn median(times: &mut [Duration]) -> Duration {
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2
}
