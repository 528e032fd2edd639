//! Devices on other machines, and which end builds their kernels.

use crate::isolation::{self, Opened};
use crate::{Error, ErrorKind, Options, Progress, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tensmith_plan::{Arch, Backend, DType, Plan, Tensor};
use tensmith_remote::fleet::{Client, Event, Place, Url};
use tensmith_remote::net::{Address, Secret};
use tensmith_runtime::{
    Cache, Device, DeviceInfo, Error as RuntimeError, Executable, Listing, Program, Resident, Sources,
};

pub(crate) fn client(options: &Options) -> Result<Client> {
    let listener = options.clone();
    let events = move |event: Event| match event {
        Event::Queued { place, waiting } => listener.report(Progress::Queued { place, waiting }),
        Event::Uploading { sent, total } => listener.report(Progress::Uploading { sent, total }),
        Event::Warning(warning) => listener.warn(warning),
    };
    Ok(Client {
        timeout: isolation::timeout(options)?,
        secret: Secret::find(&options.secret).map_err(Error::runtime)?,
        threads: options.threads,
        cache: options.runtime().cache != Cache::Off,
        events: Arc::new(events),
    })
}

pub(crate) fn open(url: &Url, options: &Options) -> Result<Opened> {
    Ok(adopt(client(options)?.open(url).map_err(Error::runtime)?, url, options))
}

/// Makes a device that a [`client`] opened go by its URL, and lets this machine's compilers help it.
pub(crate) fn adopt(device: Arc<dyn Device>, url: &Url, options: &Options) -> Opened {
    let info = DeviceInfo { id: name(&url.place, &device.info().id), ..device.info().clone() };
    // A desktop's cross compiler is much faster than a board's own.
    let is_foreign = matches!(info.target.backend, Backend::Cpu { isa } if Some(Arch::of(isa)) != Arch::HOST);
    let device = Remote { device, info, cache: options.runtime().cache, builds_here: is_foreign.into() };
    Opened { device: Arc::new(device), in_worker: true }
}

/// The agent that the options name as their device, for the calls that are about a whole machine.
pub(crate) fn agent(options: &Options) -> Result<Option<Address>> {
    let Some(text) = options.device.as_deref().filter(|text| Url::is_meant(text)) else { return Ok(None) };
    match text.parse::<Url>().map_err(Error::runtime)?.place {
        Place::Agent(address) => Ok(Some(address)),
        Place::Tracker(_) => Err(Error::new(ErrorKind::Usage, "a tracker's key is no one machine; expected remote://")
            .with_help("`tensmith devices --tracker HOST:PORT` lists its agents")),
    }
}

pub(crate) fn list(agent: &Address, options: &Options) -> Result<Listing> {
    let mut listing = client(options)?.list(agent).map_err(Error::runtime)?;
    for device in &mut listing.devices {
        device.id = name(&Place::Agent(agent.clone()), &device.id);
    }
    Ok(listing)
}

/// What the device of this id is called on its own machine.
pub(crate) fn local_name(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

fn name(place: &Place, id: &str) -> String {
    format!("{place}/{id}")
}

struct Remote {
    device: Arc<dyn Device>,
    info: DeviceInfo,
    cache: Cache,
    /// Which end is asked first. It changes when that end turns out to have no compiler.
    builds_here: AtomicBool,
}

impl Device for Remote {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn upload(&self, tensor: &Tensor) -> Result<Resident, RuntimeError> {
        self.device.upload(tensor)
    }

    fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Resident, RuntimeError> {
        self.device.allocate(dtype, shape)
    }

    fn duplicate(&self, tensor: &Resident) -> Result<Resident, RuntimeError> {
        self.device.duplicate(tensor)
    }

    fn wait(&self) -> Result<(), RuntimeError> {
        self.device.wait()
    }

    fn build(&self, sources: &Sources) -> Result<Box<dyn Program>, RuntimeError> {
        self.device.build(sources)
    }

    fn load(&self, plan: Plan, progress: tensmith_runtime::Progress) -> Result<Box<dyn Executable>, RuntimeError> {
        if !plan.code.is_empty() || plan.target.backend == Backend::OpenCl {
            return self.device.load(plan, progress);
        }
        let load = |plan, here| match here {
            true => self.device.load(tensmith_runtime::prebuild(plan, &self.cache, progress)?, progress),
            false => self.device.load(plan, progress),
        };
        let here = self.builds_here.load(Relaxed);
        let first = match load(plan.clone(), here) {
            Err(RuntimeError::Unavailable { cause, .. }) => cause,
            outcome => return outcome,
        };
        match load(plan, !here) {
            Err(RuntimeError::Unavailable { cause: second, help }) => {
                let (ours, theirs) = if here { (first, second) } else { (second, first) };
                let cause =
                    format!("neither end can build the kernels\non the agent, {theirs}\non this machine, {ours}");
                Err(RuntimeError::Unavailable { cause, help })
            }
            outcome => outcome.inspect(|_| self.builds_here.store(!here, Relaxed)),
        }
    }
}
