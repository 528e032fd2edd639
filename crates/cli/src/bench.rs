use crate::args::BenchArgs;
use crate::failure::Result;
use crate::tensor_args::{Destinations, check_destination, note_assumed_dims, read_inputs};
use crate::terminal::{self, table};
use serde::Serialize;
use std::collections::BTreeMap;
use tensmith::inspect::Launch;
use tensmith::readable::{micros, time_text};
use tensmith::{BenchOptions, Benchmark, Model, Profile};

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
    upload_us: f64,
    download_us: f64,
    profile: Vec<TimedLaunch<'a>>,
}

#[derive(Serialize)]
struct TimedLaunch<'a> {
    median_us: f64,
    operations: Option<f64>,
    bytes: Option<f64>,
    #[serde(flatten)]
    launch: &'a Launch,
}

pub fn main(args: &BenchArgs) -> Result {
    args.trace.as_ref().map(|path| check_destination(path, &args.model.model)).transpose()?;
    let (source, bar) = args.model.open("compiling")?;
    let given = read_inputs(&args.tensors.inputs.files, source.inputs())?;
    let inputs = source.make_up_inputs(&given)?;
    let destinations = Destinations::check(&args.tensors, &source.check(&inputs)?, &args.model.model)?;
    let mut model = source.compile()?;
    drop(bar);
    note_assumed_dims(model.inputs(), &given);

    let mut options = BenchOptions::new().profile(true);
    if let Some(runs) = args.runs {
        options = options.runs(runs);
    }
    if let Some(duration) = args.duration {
        options = options.duration(duration);
    }
    let benchmark = model.bench(&inputs, &options)?;
    destinations.write(&benchmark.outputs)?;
    let profile = benchmark.profile.as_ref().expect("it was asked for");
    if let Some(path) = &args.trace {
        profile.write_trace(path)?;
    }

    let report = Report::new(&model, &benchmark, profile);
    if args.json { terminal::print_json(&report) } else { terminal::print(&report.lines()) }
}

impl<'a> Report<'a> {
    fn new(model: &'a Model, benchmark: &Benchmark, profile: &'a Profile) -> Self {
        let timed = |timed: &'a tensmith::TimedLaunch| TimedLaunch {
            median_us: micros(timed.time),
            operations: timed.operations,
            bytes: timed.bytes,
            launch: &timed.launch,
        };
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
            upload_us: micros(profile.upload),
            download_us: micros(profile.download),
            profile: profile.launches.iter().map(timed).collect(),
        }
    }

    fn lines(&self) -> Vec<String> {
        let Self { device, device_name, precision, runs, kernels, kernels_built, kernels_cached, .. } = self;
        let [median, min, max] = [self.median_us, self.min_us, self.max_us].map(time_text);
        let [upload, download] = [self.upload_us, self.download_us].map(time_text);
        let summary = [
            ("device", Some(format!("{device} ({device_name})"))),
            ("threads", self.threads.map(|threads| threads.to_string())),
            ("precision", Some(precision.clone())),
            ("compile", Some(time_text(self.compile_ms * 1e3))),
            ("kernels", Some(format!("{kernels} a run; {kernels_built} built, {kernels_cached} from the cache"))),
            ("tuned", (self.kernels_tuned > 0).then(|| format!("{} of the launches", self.kernels_tuned))),
            ("runs", Some(runs.to_string())),
            ("median", Some(format!("{median} (min {min}, max {max})"))),
            ("transfer", Some(format!("{upload} to the device and {download} back, not in the median"))),
        ];
        let mut lines = table(summary.into_iter().filter_map(|(label, value)| Some([label.into(), value?])));
        if !self.profile.is_empty() {
            lines.push(String::new());
            lines.extend(by_kernel(&self.profile));
        }
        lines
    }
}

/// A row for each kernel, the slowest first. Its result and its nodes are those of its first launch.
fn by_kernel(profile: &[TimedLaunch]) -> Vec<String> {
    const NODES_SHOWN: usize = 2;
    let mut kernels = BTreeMap::<_, (&Launch, usize, f64)>::new();
    for TimedLaunch { median_us, launch, .. } in profile {
        let (_, count, time) = kernels.entry(&launch.name).or_insert((launch, 0, 0.0));
        (*count, *time) = (*count + 1, *time + median_us);
    }
    let mut kernels: Vec<_> = kernels.into_values().collect();
    kernels.sort_by(|a, b| b.2.total_cmp(&a.2));
    let total = kernels.iter().map(|kernel| kernel.2).sum::<f64>().max(f64::MIN_POSITIVE);
    let row = |(launch, count, time): (&Launch, usize, f64)| {
        let (shown, rest) = launch.nodes.split_at(launch.nodes.len().min(NODES_SHOWN));
        let rest = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        [
            launch.name.clone(),
            format!("{count:8}"),
            format!("{time:10.1}"),
            format!("{:5.1}%", 100.0 * time / total),
            format!("{} {}", launch.result.shape, launch.result.dtype),
            shown.join(", ") + &rest,
        ]
    };
    let heading = ["kernel", "launches", "  total us", " share", "result", "nodes"].map(String::from);
    table([heading].into_iter().chain(kernels.into_iter().map(row)))
}
