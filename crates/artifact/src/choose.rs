//! Which device to open for an artifact, and which of its targets to load there.

use crate::mismatch::kind;
use crate::{Artifact, Result};
use std::cmp::Reverse;
use tensmith_plan::{Backend, Family, Isa, Processor, Target};
use tensmith_runtime::{DeviceInfo, DeviceSpec, misfit};

/// A target that fits a device.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// A position in [`Artifact::variants`].
    pub variant: usize,
    /// Why it may be slow there.
    pub warning: Option<String>,
}

impl Artifact {
    /// The targets that `device` can run, the best first. There is at least one.
    pub fn candidates(&self, device: &DeviceInfo) -> Result<Vec<Candidate>> {
        let misfits: Vec<_> = self.variants.iter().map(|variant| misfit(&variant.plan, &device.target)).collect();
        let mut fitting: Vec<_> = (0..misfits.len()).filter(|&variant| misfits[variant].is_none()).collect();
        if fitting.is_empty() {
            return Err(self.mismatch(device, misfits.into_iter().flatten().enumerate()));
        }
        let target = |variant: usize| &self.variants[variant].plan.target;
        fitting.sort_by_key(|&variant| Reverse(merit(target(variant), &device.target)));
        let warning = |made_for: &Target| {
            let (name, here, command) = (&made_for.name, &device.target, self.rebuild_command(device));
            is_foreign(made_for, here).then(|| {
                format!(
                    "the artifact was built for {name} ({}), but this is {} ({}); it runs, but may be slower than \
                     with `{command}`",
                    kind(made_for),
                    here.name,
                    kind(here)
                )
            })
        };
        Ok(fitting.into_iter().map(|variant| Candidate { variant, warning: warning(target(variant)) }).collect())
    }

    /// Drops the first of `candidates`, which the driver has refused, and gives a warning. It fails if that is the last.
    pub fn step_down(
        &self,
        candidates: &mut Vec<Candidate>,
        device: &DeviceInfo,
        refusal: &tensmith_runtime::Error,
    ) -> Result<String> {
        if let [last] = &candidates[..] {
            return Err(self.refused(device, last.variant, refusal));
        }
        candidates.remove(0);
        let next = &self.variants[candidates[0].variant].plan.target.name;
        Ok(format!("{refusal}; falling back to the artifact's code for {next}, which may be slower"))
    }

    /// What `auto` means for an artifact: the fastest kind of device that one of its targets fits. Last comes OpenCL on
    /// a CPU. If none fits, it is a device to explain that with.
    pub fn find_device<Device, Error>(
        &self,
        mut open: impl FnMut(DeviceSpec) -> std::result::Result<Device, Error>,
        info: impl Fn(&Device) -> &DeviceInfo,
    ) -> std::result::Result<Device, Error> {
        let has = |wanted: fn(Backend) -> bool| self.variants.iter().any(|variant| wanted(variant.plan.target.backend));
        let fits = |device: &Device| self.candidates(info(device)).is_ok();
        let gpus = [
            (DeviceSpec::Cuda(0), has(|backend| matches!(backend, Backend::Cuda { .. }))),
            (DeviceSpec::OpenCl(None), has(|backend| backend == Backend::OpenCl)),
        ];
        let mut others = Vec::new();
        for device in gpus.into_iter().filter(|&(_, wanted)| wanted).filter_map(|(spec, _)| open(spec).ok()) {
            if is_gpu(&info(&device).target) && fits(&device) {
                return Ok(device);
            }
            others.push(device);
        }
        let cpu = open(DeviceSpec::Cpu)?;
        Ok(if fits(&cpu) || others.is_empty() {
            cpu
        } else {
            others.swap_remove(others.iter().position(fits).unwrap_or(0))
        })
    }
}

fn is_gpu(target: &Target) -> bool {
    matches!(target.processor, Processor::Gpu { .. })
}

/// Whether its schedules were chosen for another make of hardware.
fn is_foreign(made_for: &Target, device: &Target) -> bool {
    let family = made_for.features.family;
    let other_generation = match (made_for.backend, device.backend) {
        (Backend::Cuda { sm: built }, Backend::Cuda { sm: has }) => built / 10 != has / 10,
        _ => false,
    };
    other_generation
        || is_gpu(made_for) != is_gpu(device)
        || (family != Family::Other && family != device.features.family)
}

/// The greater is the better. Of equals, the one that was named first is taken.
fn merit(made_for: &Target, device: &Target) -> impl Ord + use<> {
    let instructions = match made_for.backend {
        Backend::Cpu { isa: Isa::Avx512 } => 2,
        Backend::Cpu { isa: Isa::Avx2 } => 1,
        Backend::Cpu { .. } | Backend::OpenCl => 0,
        // Any other generation emulates its products of halves.
        Backend::Cuda { sm: 90 } if is_foreign(made_for, device) => 0,
        Backend::Cuda { sm } => sm,
    };
    let group = if let Processor::Gpu { max_group, .. } = made_for.processor { max_group } else { 0 };
    (
        !is_foreign(made_for, device),
        made_for.features.family == device.features.family,
        instructions,
        made_for.features.byte_dots == device.features.byte_dots,
        made_for.name == device.name,
        made_for.processor == device.processor,
        group,
    )
}
