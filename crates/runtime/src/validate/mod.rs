//! The checks on a plan that do not depend on its free dimensions. What its kernels do is taken on trust.

mod flow;
pub(crate) mod images;

use crate::error::describe;
use crate::{Error, Result};
use std::collections::HashSet;
use tensmith_plan::{Backend, Isa, Kernel, Plan, Processor, Role, Step, Target};

/// A kernel's name is also the name of its source file.
const MAX_NAME: usize = 200;

type Check = std::result::Result<(), String>;

/// `max_arguments` is a count, and then bytes.
pub(crate) fn validate(plan: &Plan, device: &Target, max_arguments: (usize, usize)) -> Result<()> {
    check_backend(plan.target.backend, device)
        .and_then(|()| check_byte_dots(plan, device))
        .and_then(|()| check_ports(plan))
        .and_then(|()| check_kernels(plan, device))
        .and_then(|()| check_steps(plan))
        .and_then(|()| flow::check(plan))
        .and_then(|()| images::check(plan, device))
        .map_err(Error::Plan)?;
    check_resources(plan, device, max_arguments)
}

fn check_resources(plan: &Plan, device: &Target, (max_count, max_bytes): (usize, usize)) -> Result<()> {
    let Target { name: device, local_bytes: has, .. } = device;
    if let Some(Kernel { name, local_bytes, .. }) = plan.kernels.iter().find(|kernel| kernel.local_bytes > *has) {
        let cause = format!("it needs {local_bytes} bytes of local memory, but {device} has {has}");
        return Err(Error::refused(name, cause, None));
    }
    for Step::Launch(launch) in &plan.steps {
        let (kernel, buffers, scalars) = (&plan.kernels[launch.kernel], launch.buffers.len(), launch.scalars.len());
        let (count, bytes) =
            (buffers + scalars, buffers * size_of::<usize>() + scalars * if kernel.wide { 8 } else { 4 });
        if count > max_count || bytes > max_bytes {
            return Err(Error::Limit(format!(
                "{} takes {count} arguments in {bytes} bytes, but {device} allows {max_count} in {max_bytes} bytes",
                describe(&kernel.name, &launch.nodes)
            )));
        }
    }
    Ok(())
}

/// Whether a processor with `has` runs code made for `needs`.
pub(crate) fn isa_covers(has: Isa, needs: Isa) -> bool {
    has == needs || needs == Isa::Baseline || (has, needs) == (Isa::Avx512, Isa::Avx2)
}

fn check_backend(made_for: Backend, device: &Target) -> Check {
    let text = |backend| match backend {
        Backend::Cpu { isa } => format!("cpu ({isa:?})").to_lowercase(),
        Backend::OpenCl => "opencl".into(),
        Backend::Cuda { sm } => format!("cuda (sm_{sm})"),
    };
    match (device.backend, made_for) {
        (Backend::Cpu { isa: has }, Backend::Cpu { isa: needs }) if isa_covers(has, needs) => Ok(()),
        (Backend::Cuda { sm: has }, Backend::Cuda { sm: needs }) if has >= needs => Ok(()),
        (Backend::OpenCl, Backend::OpenCl) => Ok(()),
        _ => Err(format!("it was made for {}, but {} is {}", text(made_for), device.name, text(device.backend))),
    }
}

/// Only a plan that multiplies bytes needs the instructions for it. Each width of x86's is a feature of its own.
fn check_byte_dots(plan: &Plan, device: &Target) -> Check {
    let has = device.features.byte_dots && device.backend == plan.target.backend;
    let uses = || plan.kernels.iter().any(|kernel| kernel.source.contains("#define HAS_DOT_BYTES"));
    if plan.target.features.byte_dots && !has && uses() {
        return Err(format!("it needs the dot products of bytes of {}, which {} lacks", plan.target.name, device.name));
    }
    Ok(())
}

fn check_ports(plan: &Plan) -> Check {
    let signature = &plan.signature;
    let (mut inputs, mut outputs) = (vec![0; signature.inputs.len()], vec![0; signature.outputs.len()]);
    for (id, buffer) in plan.buffers.iter().enumerate() {
        let count = match buffer.role {
            Role::Input(port) => inputs.get_mut(port),
            Role::Output(port) => outputs.get_mut(port),
            _ => continue,
        };
        *count.ok_or_else(|| format!("buffer {id} is {:?}, which the signature lacks", buffer.role))? += 1;
    }
    let mut counts = signature.inputs.iter().zip(inputs).chain(signature.outputs.iter().zip(outputs));
    if let Some((port, count)) = counts.find(|&(_, count)| count != 1) {
        return Err(format!("{:?} has {count} buffers; expected one", port.name));
    }
    if plan.buffers.iter().filter(|buffer| matches!(buffer.role, Role::Status)).count() > 1 {
        return Err("it has more than one status buffer".into());
    }
    for port in &signature.inputs {
        let known = |dim| dim < signature.dims.len();
        if !port.shape.iter().all(|extent| extent.as_const().is_some() || extent.as_dim().is_some_and(known)) {
            return Err(format!("input {:?} has an extent that is neither a constant nor a free dimension", port.name));
        }
    }
    Ok(())
}

fn check_kernels(plan: &Plan, device: &Target) -> Check {
    // A CPU's OpenCL driver can run a GPU's schedules, so the plan's own target sets the group size.
    let max_group = match (device.backend, plan.target.processor) {
        (Backend::Cpu { .. }, _) | (_, Processor::Cpu { .. }) => 1,
        (_, Processor::Gpu { max_group, .. }) => max_group,
    };
    let mut names = HashSet::new();
    for Kernel { name, group_size, wide, .. } in &plan.kernels {
        if !is_identifier(name) || name.len() > MAX_NAME {
            return Err(format!("kernel name {name:?} is not an identifier of at most {MAX_NAME} characters"));
        }
        if !names.insert(name) {
            return Err(format!("two kernels are named {name}"));
        }
        if !(1..=max_group).contains(group_size) {
            return Err(format!("kernel {name} has {group_size} work-items in a group; expected 1 to {max_group}"));
        }
        if !wide && matches!(device.backend, Backend::Cpu { .. }) {
            return Err(format!("kernel {name} takes 32-bit scalars, but C kernels take 64-bit ones"));
        }
    }
    Ok(())
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn check_steps(plan: &Plan) -> Check {
    for (step, Step::Launch(launch)) in plan.steps.iter().enumerate() {
        if launch.kernel >= plan.kernels.len() {
            return Err(format!("step {step} launches kernel {}, but there are {}", launch.kernel, plan.kernels.len()));
        }
        if plan.kernels[launch.kernel].hopper.tile_maps.iter().any(|map| map.argument >= launch.buffers.len()) {
            return Err(format!("step {step} has a tile map over a buffer that it does not take"));
        }
        if let Some(buffer) = launch.buffers.iter().find(|&&buffer| buffer >= plan.buffers.len()) {
            return Err(format!("step {step} uses buffer {buffer}, but there are {}", plan.buffers.len()));
        }
    }
    Ok(())
}
