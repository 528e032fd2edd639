//! Explains an artifact that does not suit a device: built for what, this is what, and how to build it again.

use crate::{Artifact, Error};
use tensmith_plan::{Backend, Family, Processor, Target};
use tensmith_runtime::{DeviceInfo, needs, shell_word};

impl Artifact {
    /// `reasons` are, for each variant, its position and why it cannot run.
    pub(crate) fn mismatch(&self, device: &DeviceInfo, reasons: impl Iterator<Item = (usize, String)>) -> Error {
        let DeviceInfo { id, target, .. } = device;
        // A profile stands for a device under its own name.
        let name = if target.name == *id { String::new() } else { format!("{}, ", target.name) };
        let mut cause = format!("the artifact has no code that runs on {id} ({name}{})", kind(target));
        for (variant, reason) in reasons {
            cause += &format!("\n  built for {}: {reason}", self.variants[variant].plan.target.name);
        }
        let mut help = format!("build it again with `{}`", self.rebuild_command(device));
        // `auto` comes to the CPU when a driver does not load, as in an app whose manifest leaves it out.
        let driver = self.variants.iter().find_map(|variant| match variant.plan.target.backend {
            Backend::OpenCl => Some("opencl"),
            Backend::Cuda { .. } => Some("cuda"),
            Backend::Cpu { .. } => None,
        });
        if let (Some(driver), Backend::Cpu { .. }) = (driver, target.backend) {
            help += &format!("; or ask for the device {driver}, and if it is absent the error says why");
        }
        Error::new(cause).with_help(help)
    }

    /// For when the driver has refused the last candidate, although the device's limits allow it.
    pub(crate) fn refused(&self, device: &DeviceInfo, variant: usize, refusal: &tensmith_runtime::Error) -> Error {
        self.mismatch(device, [(variant, refusal.to_string())].into_iter()).with_help(format!(
            "save `tensmith devices --json` from that machine as device.json, lower max_group or local_bytes in it, \
             and run `{}`",
            self.command("device.json")
        ))
    }

    pub(crate) fn rebuild_command(&self, device: &DeviceInfo) -> String {
        self.command(&profile_of(&device.target).unwrap_or_else(|| device.id.clone()))
    }

    /// The model's file name is not stored, so that the same model gives the same bytes under any name.
    fn command(&self, target: &str) -> String {
        let mut command = format!("tensmith build MODEL.onnx --target {target}");
        if self.settings.precision != "f32" {
            command += &format!(" --precision {}", shell_word(&self.settings.precision));
        }
        for (name, size) in &self.settings.dims {
            command += &format!(" --dim {}", shell_word(&format!("{name}={size}")));
        }
        command + " -o MODEL.tsm"
    }
}

/// Such as "a Mali GPU".
pub(crate) fn kind(target: &Target) -> String {
    match (target.backend, target.processor, target.features.family) {
        (Backend::Cpu { .. }, ..) => needs(target.backend),
        (Backend::Cuda { sm }, ..) => format!("a CUDA GPU of sm_{sm}"),
        (_, Processor::Cpu { .. }, _) => "OpenCL on a CPU".into(),
        (.., Family::Mali) => "a Mali GPU".into(),
        (.., Family::Adreno) => "an Adreno GPU".into(),
        (.., Family::PowerVr) => "a PowerVR GPU".into(),
        (.., Family::Other) => "an OpenCL GPU".into(),
    }
}

/// The profile nearest to a device, with which any machine can build for it.
fn profile_of(device: &Target) -> Option<String> {
    match (device.backend, device.processor) {
        (Backend::Cuda { sm }, _) => Some(format!("sm_{sm}")),
        (Backend::OpenCl, Processor::Cpu { .. }) => None,
        _ => {
            let group = |it: &Target| if let Processor::Gpu { max_group, .. } = it.processor { max_group } else { 1 };
            let is_within = |profile: &Target| {
                (profile.backend, profile.features.family) == (device.backend, device.features.family)
                    && group(profile) <= group(device)
                    && profile.local_bytes <= device.local_bytes
            };
            let profiles = Target::profile_names().into_iter().rev().filter_map(|name| Target::profile(&name));
            profiles.filter(is_within).max_by_key(group).map(|profile| profile.name)
        }
    }
}
