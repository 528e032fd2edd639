//! Naming and listing devices.

use crate::isolation::Opened;
use crate::{Error, ErrorKind, Isolation, Options, Result, isolation, remote};
use serde::Serialize;
use tensmith_plan::{Backend, Processor, Target};
use tensmith_remote::fleet::Url;
use tensmith_remote::worker;
use tensmith_runtime::{Absent, DeviceSpec, Listing};

pub(crate) const REFERENCE: &str = "reference";
pub(crate) const DEVICE_FORMS: &str = "auto, cpu, opencl[:N], cuda[:N], reference, remote://... or tracker://...";
pub(crate) const DEVICE_VARIABLE: &str = "TENSMITH_DEVICE";
const NO_COMPILER: &str = "there is no C compiler, so the slow reference interpreter is used; for speed, install gcc \
    or clang (on Debian, `apt install gcc libc6-dev`)";

/// Where a model is to run.
#[derive(Clone, Debug)]
pub(crate) enum Choice {
    Reference,
    Device(DeviceSpec),
    Remote(Url),
}

impl Choice {
    /// Gives `None` for a text that is not meant as a device.
    pub(crate) fn parse(text: &str) -> Result<Option<Self>> {
        Ok(match text {
            REFERENCE => Some(Self::Reference),
            _ if Url::is_meant(text) => Some(Self::Remote(text.parse().map_err(Error::runtime)?)),
            _ => text.parse().ok().map(Self::Device),
        })
    }

    pub(crate) fn of(options: &Options) -> Result<Self> {
        let (text, source) = match (&options.device, std::env::var_os(DEVICE_VARIABLE)) {
            (Some(text), _) => (text.clone(), String::new()),
            (None, Some(text)) if !text.is_empty() => (text.to_string_lossy().into(), format!(" in {DEVICE_VARIABLE}")),
            (None, _) => return Ok(Self::Device(DeviceSpec::Auto)),
        };
        Self::parse(&text)?.ok_or_else(|| {
            Error::new(ErrorKind::Usage, format!("unknown device {text:?}{source}; expected {DEVICE_FORMS}"))
                .with_help("`tensmith devices` lists this machine's devices")
        })
    }

    /// With `auto`, on this machine or another, narrowed to the kind of device that runs `target`'s code.
    pub(crate) fn for_target(&self, target: &Target) -> Self {
        let spec = match target.backend {
            Backend::Cpu { .. } => DeviceSpec::Cpu,
            Backend::OpenCl => DeviceSpec::OpenCl(None),
            Backend::Cuda { .. } => DeviceSpec::Cuda(0),
        };
        match self {
            Self::Device(DeviceSpec::Auto) => Self::Device(spec),
            Self::Remote(url) if url.spec == DeviceSpec::Auto => Self::Remote(Url { spec, ..url.clone() }),
            named => named.clone(),
        }
    }

    /// The reference interpreter is no device.
    pub(crate) fn open(&self, options: &Options) -> Result<Option<Opened>> {
        match self {
            Self::Reference => Ok(None),
            Self::Device(spec) => isolation::open(*spec, options).map(Some),
            Self::Remote(url) => remote::open(url, options).map(Some),
        }
    }

    /// For work whose result matters more than its kernels: a CPU that cannot build any gives way to the interpreter.
    pub(crate) fn open_to_run(&self, options: &Options) -> Result<Option<Opened>> {
        let opened = self.open(options)?;
        let is_cpu = |opened: &Opened| matches!(opened.device.info().target.backend, Backend::Cpu { .. });
        if matches!(self, Self::Device(_)) && opened.as_ref().is_some_and(is_cpu) && !tensmith_runtime::has_c_compiler()
        {
            options.warn(NO_COMPILER);
            return Ok(None);
        }
        Ok(opened)
    }
}

/// What [`devices`] found. As JSON, it is a file that [`Source::inspect`](crate::Source::inspect) takes as a target.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Devices {
    /// Those that are present. On this machine, `reference` is last.
    pub devices: Vec<DeviceInfo>,
    /// The kinds that cannot be used, and why.
    pub absent: Vec<AbsentDevice>,
}

/// A device that is present.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// What [`Options::device`] takes to open it, such as `cpu` or `opencl:1`.
    pub id: String,
    /// For people, such as "NVIDIA H100 80GB HBM3".
    pub name: String,
    /// The driver or compiler behind it, for people.
    pub driver: String,
    /// The threads that it uses, if it is a CPU.
    pub threads: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Target>,
}

/// A kind of device that cannot be used on this machine.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AbsentDevice {
    /// `cpu`, `opencl` or `cuda`.
    pub kind: String,
    /// What is missing.
    pub reason: String,
    /// How to get it.
    pub help: Option<String>,
}

impl DeviceInfo {
    pub(crate) fn new(info: tensmith_runtime::DeviceInfo) -> Self {
        let tensmith_runtime::DeviceInfo { id, driver, target, .. } = info;
        let threads = matches!(target.processor, Processor::Cpu { .. }).then_some(target.units as usize);
        Self { id, name: target.name.clone(), driver, threads, target: Some(target) }
    }

    pub(crate) fn reference() -> Self {
        let name = "the plain interpreter, for checking results".into();
        Self { id: REFERENCE.into(), name, driver: "built in".into(), threads: Some(1), target: None }
    }
}

/// Every device on this machine. It loads each driver into this process, but opens no device.
pub fn devices() -> Devices {
    Devices::local(tensmith_runtime::list())
}

/// The same, but in a worker unless the options' [`Isolation`] is off. A kind whose driver crashes is then among the
/// absent. It fails if there is no worker program.
///
/// If [`Options::device`] is `remote://HOST:PORT`, it lists that agent's devices instead.
pub fn devices_with(options: &Options) -> Result<Devices> {
    match remote::agent(options)? {
        Some(agent) => remote::list(&agent, options).map(Devices::new),
        None => list(options).map(Devices::local),
    }
}

pub(crate) fn list(options: &Options) -> Result<Listing> {
    if options.effective_isolation() == Isolation::Off {
        return Ok(tensmith_runtime::list());
    }
    Ok(worker::list(&isolation::launcher(options)?).unwrap_or_else(|_| list_one_by_one(options)))
}

/// Opens each device in turn, so that a driver that ends its worker does not hide the others.
fn list_one_by_one(options: &Options) -> Listing {
    let options = options.clone().isolation(Isolation::All);
    let mut listing = Listing::default();
    let mut list_kind = |kind, specs: &mut dyn Iterator<Item = DeviceSpec>| {
        for (number, spec) in specs.enumerate() {
            match isolation::open(spec, &options) {
                Ok(opened) => listing.devices.push(opened.device.info().clone()),
                Err(error) => {
                    let (reason, help) = (error.cause().into(), error.help().map(Into::into));
                    return listing.absent.extend((number == 0).then_some(Absent { kind, reason, help }));
                }
            }
        }
    };
    list_kind("cpu", &mut [DeviceSpec::Cpu].into_iter());
    list_kind("opencl", &mut (0..).map(|number| DeviceSpec::OpenCl(Some(number))));
    list_kind("cuda", &mut (0..).map(DeviceSpec::Cuda));
    listing
}

impl Devices {
    fn local(listing: Listing) -> Self {
        let mut found = Self::new(listing);
        found.devices.push(DeviceInfo::reference());
        found
    }

    fn new(listing: Listing) -> Self {
        let absent = |Absent { kind, reason, help }| AbsentDevice { kind: kind.into(), reason, help };
        Self {
            devices: listing.devices.into_iter().map(DeviceInfo::new).collect(),
            absent: listing.absent.into_iter().map(absent).collect(),
        }
    }
}
