//! Opens the devices that a tuning measures on. Each is in another process, so that no candidate can end this one.

use crate::device::Choice;
use crate::error::quoted;
use crate::{DeviceInfo, Error, ErrorKind, Isolation, Options, Result, isolation, remote};
use std::num::NonZero;
use std::time::{Duration, Instant};
use tensmith_remote::fleet::Url;
use tensmith_remote::worker;
use tensmith_runtime::DeviceSpec;
use tensmith_tune::Station;

pub(super) struct Stations {
    /// Never empty, and all alike.
    pub list: Vec<Station>,
    /// How long a tracker took to find the first machine.
    pub queued: Duration,
}

impl Stations {
    pub fn open(device: &Choice, options: &Options) -> Result<Self> {
        match device {
            Choice::Device(spec) => Ok(Self { list: vec![local(*spec, options)?], queued: Duration::ZERO }),
            Choice::Remote(url) => free_machines(url, options),
            Choice::Reference => Err(Error::new(ErrorKind::Usage, "the reference interpreter has no kernels to tune")
                .with_help("name a device (--device)")),
        }
    }

    pub fn info(&self) -> DeviceInfo {
        DeviceInfo::new(self.list[0].info().clone())
    }
}

/// Whole models go through the kernel cache, where the next compile finds the winner. Candidates do not.
fn local(spec: DeviceSpec, options: &Options) -> Result<Station> {
    let home = isolation::open(spec, &options.clone().isolation(Isolation::All))?.device;
    let (spec, launcher) = (home.info().id.parse().unwrap_or(spec), isolation::launcher(options)?);
    let uncached = options.clone().without_cache().runtime();
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    Ok(Station::local(home, cores, move || worker::open(spec, &uncached, &launcher)))
}

/// Queues only if no machine is free.
fn free_machines(url: &Url, options: &Options) -> Result<Stations> {
    let options = &options.clone().without_cache();
    let (client, mut queued) = (remote::client(options)?, Duration::ZERO);
    let mut devices = client.open_free(url).map_err(Error::runtime)?;
    if devices.is_empty() {
        let start = Instant::now();
        devices.push(client.open(url).map_err(Error::runtime)?);
        queued = start.elapsed();
    }
    let first = devices[0].info().clone();
    let (alike, others): (Vec<_>, Vec<_>) = (devices.into_iter())
        .partition(|device| (&device.info().target, &device.info().driver) == (&first.target, &first.driver));
    if !others.is_empty() {
        let names =
            quoted(others.iter().map(|device| format!("{}, {}", device.info().target.name, device.info().driver)));
        let first = format!("{}, {}", first.target.name, first.driver);
        options.warn(&format!("tuning for {first:?}; machines that differ from it are left out: {names}"));
    }
    let list = alike.into_iter().map(|device| Station::single(remote::adopt(device, url, options).device)).collect();
    Ok(Stations { list, queued })
}
