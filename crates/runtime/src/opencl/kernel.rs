//! A kernel object, checked against its device's limits before any launch: PoCL aborts at one that it cannot run.

use super::Context;
use super::api::{self as cl, Object, create, integer};
use super::discover::Found;
use super::program::Program;
use crate::{Error, Result};
use std::ffi::CString;
use tensmith_plan::Kernel;

pub(super) struct KernelObject {
    pub object: Object,
    pub name: String,
    /// The most work-items in a group, by the driver's word.
    pub max_group: u32,
}

impl KernelObject {
    pub fn new(context: &Context, program: &Program, kernel: &Kernel) -> Result<Self> {
        let (found, name) = (&context.found, &kernel.name);
        let object = make(context, program, name).map_err(|error| match error {
            Error::Driver(log) => Error::build(&found.info.driver, name, &kernel.source, log),
            error => error.within(&format!("making kernel {name}")),
        })?;
        let ask = |question| {
            let answer = group_info(context, &object, question).map(|answer| integer(&answer));
            answer.map_err(|error| error.within(&format!("asking for the limits of kernel {name}")))
        };
        let max_group = u32::try_from(ask(cl::KERNEL_WORK_GROUP_SIZE)?).unwrap_or(u32::MAX);
        check(found, kernel, max_group, ask(cl::KERNEL_LOCAL_MEM_SIZE)?)?;
        Ok(Self { object, name: name.clone(), max_group })
    }
}

/// `name` is a valid plan's, or the driver's own.
pub(super) fn make(context: &Context, program: &Program, name: &str) -> Result<Object> {
    let (api, symbol) = (context.api, CString::new(name).expect("a kernel's name has no NUL"));
    // SAFETY: the program is built, and the name is a C string.
    unsafe { create!(api, clCreateKernel(program.handle(), symbol.as_ptr()), clReleaseKernel) }
}

pub(super) fn group_info(context: &Context, kernel: &Object, question: u32) -> Result<Vec<u8>> {
    // SAFETY: the kernel is of this device, and `query` passes `room` bytes.
    context.api.query("clGetKernelWorkGroupInfo", |room, value, size| unsafe {
        (context.api.clGetKernelWorkGroupInfo)(kernel.handle, context.found.device, question, room, value, size)
    })
}

fn check(found: &Found, kernel: &Kernel, max_group: u32, local_bytes: u64) -> Result<()> {
    // NVIDIA's answers would refuse kernels that run: 256 work-items for any kernel, and a few bytes of its own added
    // to local memory. It refuses the others itself, at the build or the launch.
    if found.is_nvidia() {
        return Ok(());
    }
    let (wanted, has) = (kernel.group_size, found.info.target.local_bytes);
    if wanted > max_group {
        let cause = format!("it has {wanted} work-items in a group, but CL_KERNEL_WORK_GROUP_SIZE is {max_group}");
        return Err(Error::refused(&kernel.name, cause, Some(max_group)));
    }
    if local_bytes > has {
        let cause = format!("it needs {local_bytes} bytes of local memory, but the device has {has}");
        return Err(Error::refused(&kernel.name, cause, None));
    }
    Ok(())
}
