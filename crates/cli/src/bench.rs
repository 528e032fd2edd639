use crate::args::BenchArgs;
use crate::failure::Result;
use crate::tensor_args::{Destinations, note_assumed_dims, read_inputs};
use crate::terminal::{self, micros, table, time_text};
use serde::Serialize;
use tensmith::inspect::Launch;
use tensmith::{BenchOptions, Benchmark, Model};

/// What is printed. The field names are the JSON's.
#[derive(Serialize)]
struct Report<'a> {
    device: &'a str,
    device_name: &'a str,
    threads: Option<usize>,
    precision: String,
    runs: usize,
    median_us: f64,
    min_us: f64,
    max_us: f64,
    kernels: usize,
    kernels_tuned: usize,
    kernels_built: usize,
    kernels_cached: usize,
    compile_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<Vec<TimedLaunch<'a>>>,
}

#[derive(Serialize)]
struct TimedLaunch<'a> {
    median_us: f64,
    #[serde(flatten)]
    launch: &'a Launch,
}

pub fn main(args: &BenchArgs) -> Result {
    let (source, bar) = args.model.open("compiling")?;
    let given = read_inputs(&args.tensors.inputs, source.inputs())?;
    let inputs = source.make_up_inputs(&given)?;
    let destinations = Destinations::check(&args.tensors, &source.check(&inputs)?)?;
    let mut model = source.compile()?;
    drop(bar);
    note_assumed_dims(model.inputs(), &given);

    let mut options = BenchOptions::new().profile(args.profile);
    if let Some(runs) = args.runs {
        options = options.runs(runs);
    }
    if let Some(duration) = args.duration {
        options = options.duration(duration);
    }
    let benchmark = model.bench(&inputs, &options)?;
    destinations.write(&benchmark.outputs)?;

    let report = Report::new(&model, &benchmark);
    if args.json { terminal::print_json(&report) } else { terminal::print(&report.lines()) }
}

impl<'a> Report<'a> {
    fn new(model: &'a Model, benchmark: &Benchmark) -> Self {
        let timed = |(launch, &time)| TimedLaunch { median_us: micros(time), launch };
        let (device, stats) = (model.device(), model.load_stats());
        Self {
            device: &device.id,
            device_name: &device.name,
            threads: device.threads,
            precision: model.precision().to_string(),
            runs: benchmark.runs,
            median_us: micros(benchmark.median),
            min_us: micros(benchmark.min),
            max_us: micros(benchmark.max),
            kernels: model.launches().len(),
            kernels_tuned: model.launches().iter().filter(|launch| launch.tuned).count(),
            kernels_built: stats.kernels_built,
            kernels_cached: stats.kernels_cached,
            compile_ms: stats.time.as_micros() as f64 / 1e3,
            profile: benchmark.profile.as_ref().map(|times| model.launches().iter().zip(times).map(timed).collect()),
        }
    }

    fn lines(&self) -> Vec<String> {
        let Self { device, device_name, precision, runs, kernels, kernels_built, kernels_cached, .. } = self;
        let [median, min, max] = [self.median_us, self.min_us, self.max_us].map(time_text);
        let summary = [
            ("device", Some(format!("{device} ({device_name})"))),
            ("threads", self.threads.map(|threads| threads.to_string())),
            ("precision", Some(precision.clone())),
            ("compile", Some(time_text(self.compile_ms * 1e3))),
            ("kernels", Some(format!("{kernels} a run; {kernels_built} built, {kernels_cached} from the cache"))),
            ("tuned", (self.kernels_tuned > 0).then(|| format!("{} of the launches", self.kernels_tuned))),
            ("runs", Some(runs.to_string())),
            ("median", Some(format!("{median} (min {min}, max {max})"))),
        ];
        let mut lines = table(summary.into_iter().filter_map(|(label, value)| Some([label.into(), value?])));
        if let Some(profile) = &self.profile {
            lines.push(String::new());
            lines.extend(profile_lines(profile));
        }
        lines
    }
}

fn profile_lines(profile: &[TimedLaunch]) -> Vec<String> {
    let total = profile.iter().map(|timed| timed.median_us).sum::<f64>().max(f64::MIN_POSITIVE);
    let row = |(number, TimedLaunch { median_us, launch }): (usize, &TimedLaunch)| {
        [
            number.to_string(),
            format!("{median_us:9.1}"),
            format!("{:4.1}%", 100.0 * median_us / total),
            launch.name.clone(),
            format!("{} {}", launch.result.shape, launch.result.dtype),
            launch.schedule.clone(),
            launch.nodes.join(", "),
        ]
    };
    let heading = ["#", "median us", "share", "kernel", "result", "schedule", "nodes"].map(String::from);
    table([heading].into_iter().chain(profile.iter().enumerate().map(row)))
}
