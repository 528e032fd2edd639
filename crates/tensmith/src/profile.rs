//! Where the time of a run goes.

use crate::inspect::Launch;
use crate::{Model, Result, files};
use serde_json::{Value, json};
use std::path::Path;
use std::time::{Duration, Instant};
use tensmith_plan::Tensor;
use tensmith_runtime::Executable;

/// A time is kept for each launch of each run.
const MAX_RUNS: usize = 100;
/// Copies may cross a network, so few are timed.
const COPIES: usize = 3;

/// The median times of the parts of a run, from [`Model::bench`]. Launches are timed apart, so their sum can differ from
/// a whole run's time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// To copy the inputs to the device.
    pub upload: Duration,
    /// Each of [`Model::launches`], in order.
    pub launches: Vec<TimedLaunch>,
    /// To copy the outputs from the device, into new memory.
    pub download: Duration,
    device: String,
}

/// One launch of a kernel, and what it took.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TimedLaunch {
    /// The launch.
    pub launch: Launch,
    /// Zero if it was skipped. In a loop, it is the sum over the turns.
    pub time: Duration,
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
        let download = median_of(COPIES, || executable.outputs().map(drop))?;
        let upload = median_of(COPIES, || executable.set_inputs(inputs))?;
        Ok(Self { upload, launches: executable.profile(runs.min(MAX_RUNS))?, download })
    }

    pub(crate) fn describe(self, model: &Model) -> Profile {
        let timed = |(launch, time): (&Launch, _)| TimedLaunch { launch: launch.clone(), time };
        let launches = model.launches().iter().zip(self.launches).map(timed).collect();
        let device = format!("{} ({})", model.device.id, model.device.name);
        Profile { upload: self.upload, launches, download: self.download, device }
    }
}

fn median_of(
    count: usize,
    mut action: impl FnMut() -> tensmith_runtime::Result<()>,
) -> tensmith_runtime::Result<Duration> {
    let once = |_| {
        let start = Instant::now();
        action().map(|()| start.elapsed())
    };
    let mut times = (0..count).map(once).collect::<Result<Vec<_>, _>>()?;
    times.sort();
    Ok(times.get(count / 2).copied().unwrap_or_default())
}

impl Profile {
    /// Writes a trace in Chrome's JSON format, which Perfetto opens. It shows one typical run: each copy and launch at
    /// its median time, end to end. The name of a model or a tensor file is refused.
    pub fn write_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        const TRANSFERS: u32 = 1;
        const KERNELS: u32 = 2;
        let title = |what, track, name: &str| json!({ "ph": "M", "name": what, "pid": 1, "tid": track, "args": { "name": name } });
        let mut events = vec![
            title("process_name", TRANSFERS, &self.device),
            title("thread_name", TRANSFERS, "transfers"),
            title("thread_name", KERNELS, "kernels"),
        ];
        let mut now = Duration::ZERO;
        let mut add = |track, category: &str, name: &str, time: Duration, args: Value| {
            // A viewer rounds both figures to nanoseconds, and drops a slice that then overlaps the one before it.
            let (ts, dur) = (micros(now), micros(time.saturating_sub(Duration::from_nanos(2))));
            events.push(json!({ "ph": "X", "pid": 1, "tid": track, "cat": category, "name": name, "ts": ts, "dur": dur, "args": args }));
            now += time;
        };
        add(TRANSFERS, "transfer", "upload", self.upload, json!({}));
        for (number, TimedLaunch { launch, time }) in self.launches.iter().enumerate() {
            let result = format!("{} {}", launch.result.shape, launch.result.dtype);
            let nodes = launch.nodes.join(", ");
            let args = json!({ "launch": number, "nodes": nodes, "result": result, "schedule": launch.schedule });
            add(KERNELS, "kernel", &launch.name, *time, args);
        }
        add(TRANSFERS, "transfer", "download", self.download, json!({}));
        files::write_report(path.as_ref(), &json!({ "displayTimeUnit": "ns", "traceEvents": events }).to_string())
    }
}

pub(crate) fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}
