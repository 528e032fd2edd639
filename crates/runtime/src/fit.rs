//! Whether a plan that was made for one target can run on another, as far as their descriptions tell.

use crate::validate::{isa_covers, validate};
use crate::{Error, Result};
use tensmith_plan::{Arch, Backend, CodeKind, Isa, Kernel, Plan, Processor, Target};

/// Gives the first reason that `device` cannot run `plan`, as a clause. Its driver may still refuse a kernel.
pub fn misfit(plan: &Plan, device: &Target) -> Option<String> {
    let invalid = |outcome: Result<()>| match outcome.err()? {
        Error::Refused { kernel, cause, .. } => Some(format!("kernel {kernel} does not fit: {cause}")),
        Error::Plan(why) => Some(why),
        error => Some(error.to_string()),
    };
    backend(plan, device)
        .or_else(|| invalid(validate(plan, device, (usize::MAX, usize::MAX))))
        .or_else(|| plan.kernels.iter().find_map(|kernel| resources(kernel, device)))
        .or_else(|| {
            let (largest, limit) =
                (plan.buffers.iter().filter_map(|it| it.bytes.as_const()).max()?, device.max_buffer_bytes);
            (largest as u64 > limit).then(|| format!("it needs a buffer of {largest} bytes, and the limit is {limit}"))
        })
}

/// Gives the first way in which `plan` contradicts itself or its own target, as a clause.
pub fn flaw(plan: &Plan) -> Option<String> {
    match validate(plan, &plan.target, (usize::MAX, usize::MAX)) {
        Err(Error::Plan(why)) => Some(why),
        _ => None,
    }
}

fn backend(plan: &Plan, device: &Target) -> Option<String> {
    let fits = match (device.backend, plan.target.backend) {
        (Backend::Cpu { isa: has }, Backend::Cpu { isa: needs }) => {
            isa_covers(has, needs) && plan.code.iter().all(|code| code.kind == CodeKind::Object(Arch::of(has)))
        }
        (Backend::Cuda { sm: has }, Backend::Cuda { sm: needs }) => has >= needs,
        (has, needs) => has == needs,
    };
    (!fits).then(|| format!("it needs {}", needs(plan.target.backend)))
}

/// What code for this back end runs on, such as "an x86-64 processor with AVX2".
pub fn needs(backend: Backend) -> String {
    match backend {
        Backend::Cpu { isa: Isa::Baseline } => "an x86-64 processor".into(),
        Backend::Cpu { isa: Isa::Avx2 } => "an x86-64 processor with AVX2".into(),
        Backend::Cpu { isa: Isa::Avx512 } => "an x86-64 processor with AVX-512".into(),
        Backend::Cpu { isa: Isa::Neon } => "an aarch64 processor".into(),
        Backend::OpenCl => "an OpenCL device".into(),
        Backend::Cuda { sm } => format!("a CUDA GPU of sm_{sm} or later"),
    }
}

fn resources(Kernel { name, source, group_size, .. }: &Kernel, device: &Target) -> Option<String> {
    match device.processor {
        Processor::Gpu { max_group, .. } if *group_size > max_group => {
            Some(format!("kernel {name} has {group_size} work-items in a group, and the limit is {max_group}"))
        }
        _ if !device.has_f64 && source.contains("cl_khr_fp64") => {
            Some(format!("kernel {name} computes in f64, which the device lacks"))
        }
        _ => None,
    }
}
