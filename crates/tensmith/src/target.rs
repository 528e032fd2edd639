//! Finding what to generate code for: a device, a profile, or a file from another machine.

use crate::device::{self, Choice, DEVICE_FORMS};
use crate::error::quoted;
use crate::files::{self, Outcome};
use crate::{Error, ErrorKind, Options, Result, remote, tvm};
use serde::Deserialize;
use std::path::Path;
use tensmith_plan::{Backend, Processor, Target};
use tensmith_runtime::DeviceSpec;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The target that `name` means, or else the chosen device's. The reference interpreter has none.
pub(crate) fn find(name: Option<&str>, device: &Choice, options: &Options) -> Result<Option<Target>> {
    let Some(name) = name else { return of_device(device, options) };
    let translated = tvm::translate(name).transpose()?;
    let name = translated.as_deref().unwrap_or(name);
    if let Some(device) = Choice::parse(name)? {
        return of_device(&device, options);
    }
    let path = Path::new(name);
    let mut target = match Target::profile(name) {
        Some(target) => target,
        None if path.is_file() || name.to_lowercase().ends_with(".json") => {
            files::reading(path, || from_file(path, device))?
        }
        None => {
            let cause = format!("unknown target {name:?}; expected a profile, a .json file, {DEVICE_FORMS}");
            let help = format!("the profiles are {}", Target::profile_names().join(", "));
            return Err(Error::new(ErrorKind::Usage, cause).with_help(help));
        }
    };
    if let (Some(threads), Processor::Cpu { .. }) = (options.threads, target.processor) {
        target.units = u32::try_from(threads).unwrap_or(u32::MAX);
        check(&target).map_err(|cause| Error::new(ErrorKind::Usage, cause))?;
    }
    Ok(Some(target))
}

fn of_device(device: &Choice, options: &Options) -> Result<Option<Target>> {
    match (device.open(options), device) {
        (Ok(opened), _) => Ok(opened.map(|opened| opened.device.info().target.clone())),
        // A device whose compiler is missing cannot be opened, but is still listed.
        (Err(error), &Choice::Device(spec)) if error.kind() == ErrorKind::Device => {
            let listed = device::list(options)?.devices.into_iter().map(|info| (info.id, info.target));
            pick(listed, spec).map(Some).ok_or(error)
        }
        (Err(error), _) => Err(error),
    }
}

fn from_file(path: &Path, device: &Choice) -> Outcome<Target> {
    #[derive(Deserialize)]
    struct Listing {
        devices: Vec<Listed>,
    }
    #[derive(Deserialize)]
    struct Listed {
        id: String,
        target: Option<Target>,
    }

    let listing: Listing = serde_json::from_str(&files::read_text(path, MAX_FILE_BYTES)?)
        .map_err(|error| format!("expected what `tensmith devices --json` prints: {error}"))?;
    let targets: Vec<_> = listing.devices.into_iter().filter_map(|listed| Some((listed.id, listed.target?))).collect();
    let spec = if let &Choice::Device(spec) = device { spec } else { DeviceSpec::Auto };
    let ids = quoted(targets.iter().map(|(id, _)| id));
    let target = pick(targets, spec).ok_or_else(|| format!("it has no device {spec}; its devices are {ids}"))?;
    check(&target)?;
    Ok(target)
}

/// The listed device that `spec` would open.
fn pick(listed: impl IntoIterator<Item = (String, Target)>, spec: DeviceSpec) -> Option<Target> {
    let wanted = |(id, target): &(String, Target)| match spec {
        DeviceSpec::Auto => true,
        DeviceSpec::OpenCl(None) => target.backend == Backend::OpenCl,
        _ => remote::local_name(id) == spec.to_string(),
    };
    let preference = |target: &Target| match (target.backend, target.processor) {
        (Backend::Cuda { .. }, _) => 0,
        (Backend::OpenCl, Processor::Gpu { .. }) => 1,
        (Backend::Cpu { .. }, _) => 2,
        (Backend::OpenCl, Processor::Cpu { .. }) => 3,
    };
    listed.into_iter().filter(wanted).map(|(_, target)| target).min_by_key(preference)
}

/// The compiler divides by these numbers and sizes loops with them, so an edited file is held to what hardware has.
fn check(target: &Target) -> Result<(), String> {
    let within = |field: &str, value: u64, low: u64, high: u64| {
        if (low..=high).contains(&value) {
            Ok(())
        } else {
            Err(format!("the target's {field} is {value}; expected {low} to {high}"))
        }
    };
    within("number of units (threads)", target.units.into(), 1, 1 << 16)?;
    within("local_bytes", target.local_bytes, 1 << 10, 1 << 32)?;
    match (target.backend, target.processor) {
        (Backend::Cuda { .. } | Backend::OpenCl, Processor::Gpu { max_group, .. }) => {
            within("max_group", max_group.into(), 1, 1 << 20)
        }
        (Backend::Cpu { .. } | Backend::OpenCl, Processor::Cpu { lanes, registers, l2_bytes }) => {
            if ![4, 8, 16].contains(&lanes) {
                return Err(format!("the target's lanes is {lanes}; expected 4, 8 or 16"));
            }
            within("registers", registers.into(), 16, 64)?;
            within("l2_bytes", l2_bytes, 1 << 14, 1 << 32)
        }
        _ => Err("the target's backend does not run on its kind of processor".into()),
    }
}
