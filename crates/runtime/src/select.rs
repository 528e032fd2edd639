//! Naming, finding and opening devices.

use crate::cpu::Cpu;
use crate::cuda::Cuda;
use crate::local::Local;
use crate::opencl::{OpenCl, Pick};
use crate::{Device, DeviceInfo, Error, Options, Result};
use serde::{Deserialize, Deserializer, Serialize};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// The most threads that a CPU device may be given.
const MAX_THREADS: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DeviceSpec {
    /// CUDA if it is usable, then an OpenCL GPU, then the CPU.
    #[default]
    Auto,
    Cpu,
    /// Devices are numbered across all platforms. With no number, a GPU is preferred.
    OpenCl(Option<usize>),
    Cuda(usize),
}

impl FromStr for DeviceSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || Error::Usage(format!("unknown device {text:?}; expected auto, cpu, opencl[:N] or cuda[:N]"));
        let (kind, index) = match text.split_once(':') {
            Some((kind, index)) => (kind, Some(index.parse().map_err(|_| unknown())?)),
            None => (text, None),
        };
        match (kind, index) {
            ("auto", None) => Ok(Self::Auto),
            ("cpu", None) => Ok(Self::Cpu),
            ("opencl", _) => Ok(Self::OpenCl(index)),
            ("cuda", _) => Ok(Self::Cuda(index.unwrap_or(0))),
            _ => Err(unknown()),
        }
    }
}

impl fmt::Display for DeviceSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::OpenCl(None) => f.write_str("opencl"),
            Self::OpenCl(Some(index)) => write!(f, "opencl:{index}"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
        }
    }
}

/// Opens a device. A missing one is an error: only `Auto` falls back.
pub fn open(spec: DeviceSpec, options: &Options) -> Result<Arc<dyn Device>> {
    check_threads(options)?;
    match spec {
        DeviceSpec::Auto => open_usable_cuda(options)
            .or_else(|_| OpenCl::open(Pick::Gpu, options).map(|driver| Local::device(driver, options)))
            .or_else(|_| open(DeviceSpec::Cpu, options)),
        DeviceSpec::Cpu => Cpu::open(options).map(|driver| Local::device(driver, options)),
        DeviceSpec::OpenCl(index) => {
            OpenCl::open(index.map_or(Pick::Any, Pick::Index), options).map(|driver| Local::device(driver, options))
        }
        DeviceSpec::Cuda(index) => Cuda::open(index, options).map(|driver| Local::device(driver, options)),
    }
}

/// What `Auto` tries first: `cuda:0`, if there is an NVRTC for it.
pub fn open_usable_cuda(options: &Options) -> Result<Arc<dyn Device>> {
    check_threads(options)?;
    Ok(Local::device(Cuda::open(0, options)?.with_compiler()?, options))
}

fn check_threads(options: &Options) -> Result<()> {
    match options.threads.filter(|threads| !(1..=MAX_THREADS).contains(threads)) {
        Some(threads) => Err(Error::Usage(format!("{threads} threads were asked for; expected 1 to {MAX_THREADS}"))),
        None => Ok(()),
    }
}

/// What [`list`] found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub devices: Vec<DeviceInfo>,
    pub absent: Vec<Absent>,
}

/// A kind of device that cannot be used. One whose compiler is missing is still among the devices, as a target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Absent {
    /// `cpu`, `opencl` or `cuda`.
    #[serde(deserialize_with = "known_kind")]
    pub kind: Kind,
    pub reason: String,
    pub help: Option<String>,
}

/// An alias, as serde would tie a plain `&str` to the life of its input.
type Kind = &'static str;

fn known_kind<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Kind, D::Error> {
    const KINDS: &[Kind] = &["cpu", "opencl", "cuda"];
    let name = String::deserialize(deserializer)?;
    KINDS.iter().copied().find(|&kind| kind == name).ok_or_else(|| serde::de::Error::unknown_variant(&name, KINDS))
}

/// Every device on this machine. It loads each driver but opens no device.
pub fn list() -> Listing {
    let mut devices = Vec::new();
    let outcomes =
        [("cpu", Cpu::list(&mut devices)), ("opencl", OpenCl::list(&mut devices)), ("cuda", Cuda::list(&mut devices))];
    let absent = outcomes.into_iter().filter_map(|(kind, outcome)| {
        outcome.err().map(|error| Absent { kind, reason: error.to_string(), help: error.help().map(Into::into) })
    });
    Listing { devices, absent: absent.collect() }
}
