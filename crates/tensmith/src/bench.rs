use crate::profile::{self, Profile, Sample};
use crate::{Error, ErrorKind, Model, Result, Tensors, inputs};
use std::time::{Duration, Instant};
use tensmith_runtime::Executable;

const WARM_UP: Duration = Duration::from_millis(100);
/// So that a slow model still has a median.
const MIN_RUNS: usize = 3;
/// Each run's time is kept.
const MAX_RUNS: usize = 1_000_000;

/// How long [`Model::bench`] measures.
#[derive(Clone, Debug)]
pub struct BenchOptions {
    duration: Duration,
    runs: Option<usize>,
    profile: bool,
}

impl Default for BenchOptions {
    fn default() -> Self {
        Self { duration: Duration::from_secs(1), runs: None, profile: false }
    }
}

impl BenchOptions {
    /// About a second of runs, with no profile.
    pub fn new() -> Self {
        Self::default()
    }

    /// Measures for about this long, with at least three runs and at most a million.
    #[must_use]
    pub fn duration(mut self, duration: Duration) -> Self {
        self.duration = duration;
        self
    }

    /// Measures exactly this many runs, from one to a million, whatever the duration.
    #[must_use]
    pub fn runs(mut self, runs: usize) -> Self {
        self.runs = Some(runs);
        self
    }

    /// Also times each launch and the copies to and from the device, in up to a quarter as many further runs.
    #[must_use]
    pub fn profile(mut self, profile: bool) -> Self {
        self.profile = profile;
        self
    }
}

/// Times for one whole run, from the first launch to the end of the last, with inputs and outputs on the device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Benchmark {
    /// How many runs were timed, after the warm-up.
    pub runs: usize,
    /// The middle run.
    pub median: Duration,
    /// The fastest run.
    pub min: Duration,
    /// The slowest run.
    pub max: Duration,
    /// Where the time goes, if [`BenchOptions::profile`] asked.
    pub profile: Option<Profile>,
    /// What the last timed run gave.
    pub outputs: Tensors,
}

impl Model {
    /// Warms up, then times runs on these inputs. [`Source::make_up_inputs`](crate::Source::make_up_inputs) makes some.
    pub fn bench(&mut self, inputs: &Tensors, options: &BenchOptions) -> Result<Benchmark> {
        if let Some(runs) = options.runs.filter(|runs| !(1..=MAX_RUNS).contains(runs)) {
            return Err(Error::new(ErrorKind::Usage, format!("{runs} runs were asked for; expected 1 to {MAX_RUNS}")));
        }
        self.settle(inputs)?;
        let inputs = inputs::in_order(&self.signature, inputs)?;
        // The timeout bounds each call to the device, so a batch of runs must end well within it.
        let room = self.timeout.map_or(Duration::MAX, |timeout| timeout / 8);
        let (mut times, outputs, sample) = self.engine.call(|executable| {
            // A whole run first, so that bad data is reported rather than timed.
            executable.set_inputs(&inputs)?;
            executable.run()?;
            executable.outputs()?;
            let warm_up = time_for(executable, WARM_UP.min(options.duration).min(room), 1, MAX_RUNS)?;
            let slowest = warm_up.into_iter().max().unwrap_or_default().max(Duration::from_micros(10));
            let max_batch = (room.div_duration_f64(slowest) as usize).max(1);
            let times = match options.runs {
                Some(runs) => time_for(executable, Duration::ZERO, runs, max_batch)?,
                None => time_for(executable, options.duration, MIN_RUNS, max_batch)?,
            };
            let outputs = executable.outputs()?;
            let further = times.len().div_ceil(4).min(max_batch);
            let sample = options.profile.then(|| Sample::take(executable, &inputs, further));
            Ok((times, outputs, sample.transpose()?))
        })?;

        let (runs, median) = (times.len(), profile::median(&mut times));
        let profile = sample.map(|sample| sample.describe(self, &inputs, median)).transpose()?;
        Ok(Benchmark { runs, median, min: times[0], max: times[runs - 1], profile, outputs: self.named(outputs) })
    }
}

/// Runs in batches, so that a device can queue them. A batch at most doubles the count, lest it overshoot.
fn time_for(
    executable: &mut dyn Executable,
    duration: Duration,
    min_runs: usize,
    max_batch: usize,
) -> tensmith_runtime::Result<Vec<Duration>> {
    let start = Instant::now();
    let mut times = Vec::new();
    while times.len() < min_runs {
        times.extend(executable.time((min_runs - times.len()).min(max_batch))?);
    }
    while let Some(left) = duration.checked_sub(start.elapsed())
        && times.len() < MAX_RUNS
    {
        let fit = (left.div_duration_f64(start.elapsed()) * times.len() as f64) as usize;
        let batch = fit.clamp(1, times.len()).min(MAX_RUNS - times.len()).min(max_batch);
        times.extend(executable.time(batch)?);
    }
    Ok(times)
}
