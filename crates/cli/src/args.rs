//! The command line. Doc comments here are the help text.

use crate::failure::{Failure, Result};
use crate::fleet::{AgentArgs, SecretArgs, TrackerArgs};
use crate::progress::ProgressBar;
use crate::terminal;
use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use tensmith::{Isolation, Options, Precision, Source};
use tensmith_remote::net::{Address, parse_duration, parse_timeout};

/// A tensor compiler: an ONNX model in, fused kernels out, on the CPU, OpenCL and CUDA.
#[derive(Parser)]
#[command(name = "tensmith", version, after_help = example(&[
    "tensmith run upscale.onnx --input picture.png --output upscaled.png",
    "tensmith bench --help",
]))]
pub enum Command {
    /// Compile a model and run it once
    #[command(after_help = example(&[
        "tensmith run upscale.onnx --input picture.png --output upscaled.png",
        "tensmith run upscale.onnx --device opencl --input picture=picture.png --output-dir out",
    ]))]
    Run(RunArgs),
    /// Time a model, making up the inputs that are not given
    #[command(after_help = example(&[
        "tensmith bench upscale.onnx --dim height=480 --dim width=640",
        "tensmith bench upscale.onnx --input picture.png --runs 100 --trace trace.json",
    ]))]
    Bench(BenchArgs),
    /// Run a model on a device and on the reference, and name the first node that differs
    #[command(after_help = example(&["tensmith check upscale.onnx --device opencl --input picture.png"]))]
    Check(CheckArgs),
    /// Search for faster schedules on the device, and keep them for later compiles
    #[command(after_help = example(&[
        "tensmith tune upscale.onnx --dim height=480 --dim width=640 --budget 60s --records tuned.jsonl",
    ]))]
    Tune(TuneArgs),
    /// Compile a model into one .tsm file, for devices that need not be here
    #[command(after_help = example(&["tensmith build upscale.onnx --target cpu mali-g52 -o upscale.tsm"]))]
    Build(BuildArgs),
    /// Show a model's graph, its kernels and what fused into each, and its memory plan
    #[command(after_help = example(&[
        "tensmith inspect upscale.onnx --target sm_90 --kernels kernels",
        "tensmith inspect upscale.onnx --device cpu --input picture.png --html upscale.html",
    ]))]
    Inspect(InspectArgs),
    /// List the devices of this machine or of an agent, or a tracker's pool
    #[command(after_help = example(&[
        "tensmith devices",
        "tensmith devices --json > machine.json",
    ]))]
    Devices(DevicesArgs),
    /// Find each driver and compiler, and run a small model on each device
    #[command(after_help = example(&["tensmith doctor"]))]
    Doctor(DoctorArgs),
    /// Serve this machine's devices to clients that hold the shared secret
    #[command(after_help = example(&["tensmith serve --listen 0.0.0.0:9410"]))]
    Serve(tensmith_agent::Args),
    /// Keep a pool of agents, and lease them to clients by key
    #[command(after_help = example(&["tensmith tracker --listen 0.0.0.0:9411"]))]
    Tracker(TrackerArgs),
    /// Print a script that completes these commands in a shell
    #[command(after_help = example(&[
        "tensmith completions bash > ~/.local/share/bash-completion/completions/tensmith",
        "tensmith completions fish > ~/.config/fish/completions/tensmith.fish",
    ]))]
    Completions { shell: clap_complete::Shell },
    /// Serve a device to the process that started this one
    #[command(hide = true)]
    Worker,
}

fn example(lines: &[&str]) -> String {
    lines.iter().fold("Examples:".into(), |text, line| text + "\n  " + line)
}

#[derive(Args)]
pub struct IsolationArgs {
    /// Run any device in a worker process, where a crash becomes an error [default: only OpenCL]
    #[arg(long, conflicts_with = "no_isolate")]
    isolate: bool,
    /// Load every driver into this process, as a debugger or a profiler may need
    #[arg(long)]
    pub no_isolate: bool,
    /// Stop any call to the device that takes longer, such as 30s; implies --isolate
    #[arg(long, value_name = "TIME", value_parser = parse_timeout, conflicts_with = "no_isolate")]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub secret: SecretArgs,
}

#[derive(Args)]
pub struct ModelArgs {
    /// An .onnx file, or a .tsm artifact
    pub model: PathBuf,
    #[arg(
        long,
        help = "auto, cpu, opencl[:N], cuda[:N], reference, remote://HOST:PORT/DEVICE or \
        tracker://HOST:PORT/KEY/DEVICE [default: $TENSMITH_DEVICE, or auto]"
    )]
    pub device: Option<String>,
    /// Pin a free dimension at compile time; one taken from an input stays free
    #[arg(long = "dim", value_name = "NAME=N", value_parser = dimension)]
    dims: Vec<(String, usize)>,
    /// With f16, tensors inside the model are stored as halves and summed in f32 [default: f32, or an artifact's own]
    #[arg(long, value_name = "f32|f16")]
    pub precision: Option<Precision>,
    /// Threads of a CPU device [default: one a core]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    threads: Option<usize>,
    /// The tuning records to use, or for `tune` to add to [default: your own, in the cache folder]
    #[arg(long, value_name = "FILE")]
    records: Option<PathBuf>,
    /// Use the default schedules, whatever has been tuned
    #[arg(long, conflicts_with = "records")]
    no_records: bool,
    #[command(flatten)]
    isolation: IsolationArgs,
}

#[derive(Args)]
pub struct InputArgs {
    /// Read an input from a .npy, .npz, .safetensors, .pb, .png or .jpg file
    #[arg(long = "input", value_name = "[NAME=]FILE")]
    pub files: Vec<OsString>,
}

#[derive(Args)]
pub struct TensorArgs {
    #[command(flatten)]
    pub inputs: InputArgs,
    /// Write an output to a file of one of those kinds
    #[arg(long = "output", value_name = "[NAME=]FILE")]
    pub outputs: Vec<OsString>,
    /// Write every output to DIR/NAME.npy
    #[arg(long, value_name = "DIR")]
    pub output_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub tensors: TensorArgs,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
pub struct BenchArgs {
    #[command(flatten)]
    pub tensors: TensorArgs,
    #[command(flatten)]
    pub model: ModelArgs,
    /// Time exactly this many runs
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1_000_000))]
    pub runs: Option<usize>,
    /// Time runs for about this long, such as 500ms or 10s [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with = "runs")]
    pub duration: Option<Duration>,
    /// Write a typical run as a Chrome trace, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub model: ModelArgs,
    /// How far a float may be off, as a share of its tensor's largest value [default: 1e-3, or 2e-2 with f16]
    #[arg(long, value_name = "X")]
    pub tolerance: Option<f64>,
    /// Run the kernels of another target on the device, such as mali-g52 on any OpenCL device [default: the device]
    #[arg(long)]
    pub target: Option<String>,
}

#[derive(Args)]
pub struct TuneArgs {
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub model: ModelArgs,
    /// How long to take in all, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = parse_timeout, default_value = "60s")]
    pub budget: Duration,
    /// Tune a free dimension at this size, and leave it free; it covers the sizes that round up to the same power of two
    #[arg(long = "size", value_name = "NAME=N", value_parser = dimension)]
    pub sizes: Vec<(String, usize)>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct BuildArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// Each a device, a file from `devices --json`, a profile such as sm_90, aarch64 or mali-g52, or TVM's spelling of
    /// one [default: the device]
    #[arg(long = "target", value_name = "TARGET", num_args = 1..)]
    pub targets: Vec<String>,
    /// The artifact to write
    #[arg(short, long, value_name = "FILE.tsm")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct InspectArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// A device, a file from `devices --json`, or a profile such as sm_90, aarch64 or mali-g52 [default: the device]
    #[arg(long)]
    pub target: Option<String>,
    /// Write each distinct kernel's source to DIR
    #[arg(long, value_name = "DIR")]
    pub kernels: Option<PathBuf>,
    /// Write a web page with the fused graph, the kernels and the memory plan; with --device and no --target, it also
    /// times each kernel
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Time the kernels on this input, rather than on a made-up one
    #[arg(long = "input", value_name = "[NAME=]FILE", requires_all = ["html", "device"], conflicts_with = "target")]
    pub inputs: Vec<OsString>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct DevicesArgs {
    #[command(flatten)]
    pub isolation: IsolationArgs,
    #[command(flatten)]
    pub agent: AgentArgs,
    /// Show this tracker's agents, who has each, and who is waiting
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', conflicts_with = "agent")]
    pub tracker: Vec<Address>,
    /// Print JSON, which `inspect --target` can read on another machine
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct DoctorArgs {
    /// Give up on a driver that takes longer over one call
    #[arg(long, value_name = "TIME", value_parser = parse_timeout, default_value = "60s")]
    pub timeout: Duration,
    #[command(flatten)]
    pub agent: AgentArgs,
    #[command(flatten)]
    pub secret: SecretArgs,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// What every command starts from.
pub fn options() -> Options {
    Options::new().isolation(Isolation::OpenCl).warnings(terminal::warn)
}

impl IsolationArgs {
    pub fn options(&self) -> Options {
        self.secret.apply(match (self.timeout, self.isolate, self.no_isolate) {
            (Some(timeout), ..) => options().timeout(timeout),
            (_, true, _) => options().isolation(Isolation::All),
            (_, _, true) => options().isolation(Isolation::Off),
            _ => options(),
        })
    }
}

impl ModelArgs {
    /// Reads the model. The bar says what is being done, such as "compiling", until it is dropped.
    pub fn open(&self, doing: &str) -> Result<(Source, ProgressBar)> {
        let bar = ProgressBar::start(doing, &self.model);
        let mut options = self.isolation.options().progress(bar.callback()).warnings(bar.warnings());
        if let Some(precision) = self.precision {
            options = options.precision(precision);
        }
        if let Some(device) = &self.device {
            options = options.device(device);
        }
        if let Some(threads) = self.threads {
            options = options.threads(threads);
        }
        if let Some(path) = &self.records {
            options = options.records(path);
        }
        if self.no_records {
            options = options.no_records();
        }
        for (name, size) in distinct("--dim", &self.dims)? {
            options = options.dim(name, *size);
        }
        Ok((Source::open(&self.model, &options)?, bar))
    }
}

/// Refuses a name that `flag` was given with two sizes.
pub fn distinct<'a>(flag: &str, sizes: &'a [(String, usize)]) -> Result<&'a [(String, usize)]> {
    for (name, size) in sizes {
        if let Some((_, other)) = sizes.iter().find(|other| other.0 == *name && other.1 != *size) {
            return Err(Failure::usage(format!("{flag} gives {name:?} as both {size} and {other}")));
        }
    }
    Ok(sizes)
}

/// The name may itself hold `=`.
fn dimension(text: &str) -> Result<(String, usize), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, size)| Some((name.into(), size.parse().ok()?)));
    parsed.ok_or("expected a name and a whole number, such as batch_size=1")
}
