//! The command line. Doc comments here are the help text.

use crate::failure::{Failure, Result};
use crate::progress::ProgressBar;
use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use tensmith::{Options, Precision, Source};

/// A tensor compiler: an ONNX model in, fused kernels out, on the CPU, OpenCL and CUDA.
#[derive(Parser)]
#[command(name = "tensmith", version)]
pub enum Command {
    /// Compile a model and run it once
    Run(RunArgs),
    /// Time a model, making up the inputs that are not given
    Bench(BenchArgs),
    /// Show a model's graph, its kernels and what fused into each, and its memory plan
    Inspect(InspectArgs),
    /// List this machine's devices
    Devices {
        /// Print JSON, which `inspect --target` can read on another machine
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub struct ModelArgs {
    /// An .onnx file
    model: PathBuf,
    #[arg(long, help = "auto, cpu, opencl[:N], cuda[:N] or reference [default: $TENSMITH_DEVICE, or auto]")]
    device: Option<String>,
    /// Pin a free dimension at compile time; one taken from an input stays free
    #[arg(long = "dim", value_name = "NAME=N", value_parser = dimension)]
    dims: Vec<(String, usize)>,
    /// With f16, tensors inside the model are stored as halves and summed in f32
    #[arg(long, value_name = "f32|f16", default_value_t)]
    pub precision: Precision,
    /// Threads of a CPU device [default: one a core]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    threads: Option<usize>,
}

#[derive(Args)]
pub struct TensorArgs {
    /// Read an input from a .npy, .npz, .safetensors, .pb, .png or .jpg file
    #[arg(long = "input", value_name = "[NAME=]FILE")]
    pub inputs: Vec<OsString>,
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
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "runs")]
    pub duration: Option<Duration>,
    /// Also time each launch
    #[arg(long)]
    pub profile: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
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
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

impl ModelArgs {
    /// Reads the model. The bar follows the rest of the load too, until it is dropped.
    pub fn open(&self) -> Result<(Source, ProgressBar)> {
        let bar = ProgressBar::start(&self.model);
        let mut options = Options::new().precision(self.precision).progress(bar.callback());
        if let Some(device) = &self.device {
            options = options.device(device);
        }
        if let Some(threads) = self.threads {
            options = options.threads(threads);
        }
        for (name, size) in &self.dims {
            if let Some((_, other)) = self.dims.iter().find(|other| other.0 == *name && other.1 != *size) {
                return Err(Failure::usage(format!("--dim gives {name:?} as both {size} and {other}")));
            }
            options = options.dim(name, *size);
        }
        Ok((Source::open(&self.model, &options)?, bar))
    }
}

/// The name may itself hold `=`.
fn dimension(text: &str) -> Result<(String, usize), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, size)| Some((name.into(), size.parse().ok()?)));
    parsed.ok_or("expected a name and a whole number, such as batch_size=1")
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| humantime::parse_duration(text).ok()).ok_or("expected a time such as 500ms or 10s")
}
