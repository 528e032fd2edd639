use crate::args::TuneArgs;
use crate::failure::{Failure, Result};
use crate::tensor_args::read_inputs;
use crate::terminal::{self, table};
use indicatif::ProgressDrawTarget;
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tensmith::readable::{micros, time_text};
use tensmith::tune::{Stage, Status, TuneOptions, TunedKernel, Tuning};
use tensmith_remote::lock;

/// Where stderr is no terminal, a line is printed for each stage, and this often within one.
const LOG_EVERY: Duration = Duration::from_secs(10);

/// What is printed. The field names are the JSON's.
#[derive(Serialize)]
struct Report<'a> {
    device: &'a str,
    device_name: &'a str,
    machines: usize,
    records: String,
    elapsed_ms: f64,
    before_us: f64,
    after_us: f64,
    trials: usize,
    rejected: usize,
    resumed: usize,
    exhausted: bool,
    stopped: bool,
    rewrites: Option<&'a str>,
    kernels: Vec<Kernel<'a>>,
}

#[derive(Serialize)]
struct Kernel<'a> {
    label: &'a str,
    launches: usize,
    before_us: f64,
    after_us: f64,
    tried: usize,
    space: usize,
    schedule: Option<&'a str>,
}

pub fn main(args: &TuneArgs) -> Result {
    let start = Instant::now();
    let (source, bar) = args.model.open("tuning")?;
    let given = read_inputs(&args.inputs.files, source.inputs())?;
    // Reading the model counts against the budget too.
    let budget = args.budget.saturating_sub(start.elapsed()).max(Duration::from_nanos(1));
    let stop = stop_on_signals()?;
    let mut options =
        TuneOptions::new().budget(budget).stop(stop.clone()).progress(show(bar.handle(), budget, stop.clone()));
    for (name, size) in crate::args::distinct("--size", &args.sizes)? {
        options = options.size(name, *size);
    }
    let tuning = source.tune(&given, &options)?;
    drop(bar);
    let report = Report::new(&tuning, stop.load(Ordering::Relaxed));
    if args.json { terminal::print_json(&report) } else { terminal::print(&report.lines()) }
}

/// The bar fills as the budget goes.
fn show(bar: indicatif::ProgressBar, budget: Duration, stop: Arc<AtomicBool>) -> impl Fn(Status) + Send + Sync {
    let (is_log, logged) = (ProgressDrawTarget::stderr().is_hidden(), Mutex::new(None));
    move |Status { stage, elapsed, trials, before, best, .. }| {
        let doing = match stage {
            Stage::Starting => "timing the untuned model",
            Stage::Searching => "searching",
            _ if stop.load(Ordering::Relaxed) => "checking what was found (Ctrl-C again to leave now)",
            _ => "checking the whole model",
        };
        let found = |(before, best)| {
            format!("best {} from {}, {trials} trials; ", time_text(micros(best)), time_text(micros(before)))
        };
        let message = before.zip(best).map(found).unwrap_or_default() + doing;
        let mut logged = lock(&logged);
        if is_log && logged.is_none_or(|(last, at)| last != stage || elapsed > at + LOG_EVERY) {
            terminal::tell(&format!("{:4} s  {message}", elapsed.as_secs()));
            *logged = Some((stage, elapsed));
        }
        bar.set_length(budget.as_millis() as u64);
        bar.set_position(elapsed.as_millis() as u64);
        bar.set_message(message);
    }
}

/// The first signal sets the flag. A second ends the process, which loses nothing that is on record.
fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, stop.clone())
            .and_then(|_| flag::register(signal, stop.clone()))
            .map_err(|error| Failure::new(format!("cannot catch Ctrl-C: {error}")))?;
    }
    Ok(stop)
}

impl<'a> Report<'a> {
    fn new(tuning: &'a Tuning, stopped: bool) -> Self {
        let kernel = |kernel: &'a TunedKernel| Kernel {
            label: &kernel.label,
            launches: kernel.launches,
            before_us: micros(kernel.before),
            after_us: micros(kernel.after),
            tried: kernel.tried,
            space: kernel.space,
            schedule: kernel.schedule.as_deref(),
        };
        Self {
            device: &tuning.device.id,
            device_name: &tuning.device.name,
            machines: tuning.machines,
            records: tuning.records.display().to_string(),
            elapsed_ms: tuning.elapsed.as_micros() as f64 / 1e3,
            before_us: micros(tuning.before),
            after_us: micros(tuning.after),
            trials: tuning.trials,
            rejected: tuning.rejected,
            resumed: tuning.resumed,
            exhausted: tuning.is_exhausted,
            stopped,
            rewrites: tuning.rewrites.as_deref(),
            kernels: tuning.kernels.iter().map(kernel).collect(),
        }
    }

    fn lines(&self) -> Vec<String> {
        let Self { device, device_name, machines, trials, rejected, resumed, before_us, after_us, .. } = self;
        let row = |Kernel { label, launches, before_us, after_us, tried, space, schedule }: &Kernel| {
            [
                label.to_string(),
                format!("{launches:8}"),
                format!("{before_us:9.1}"),
                format!("{after_us:8.1}"),
                format!("{:6.2}x", before_us / after_us),
                format!("{tried} of {space}"),
                schedule.unwrap_or("default").into(),
            ]
        };
        let heading = ["kernel", "launches", "before us", "after us", "speedup", "tried", "schedule"].map(String::from);
        let ending = match (self.exhausted, self.stopped) {
            (true, _) => "every schedule has been tried",
            (_, true) => "stopped; tune again to go on",
            _ if *trials == 0 => "no time was left to search, so allow it longer (--budget)",
            _ => "tune again to go on",
        };
        let elapsed = time_text(self.elapsed_ms * 1e3);
        let summary = [
            ("device", Some(format!("{device} ({device_name})"))),
            ("machines", (*machines > 1).then(|| machines.to_string())),
            ("trials", Some(format!("{trials} in {elapsed}, {rejected} rejected, after {resumed} earlier; {ending}"))),
            ("records", Some(self.records.clone())),
            ("rewrites", self.rewrites.map(Into::into)),
            ("before", Some(time_text(*before_us))),
            ("after", Some(format!("{} ({:.2}x)", time_text(*after_us), before_us / after_us))),
        ];
        let summary = table(summary.into_iter().filter_map(|(label, value)| Some([label.into(), value?])));
        [table([heading].into_iter().chain(self.kernels.iter().map(row))), vec![String::new()], summary].concat()
    }
}
