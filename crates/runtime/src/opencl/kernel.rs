//! A kernel object, checked against its device's limits before any launch: PoCL aborts at one that it cannot run.

use super::Context;
use super::api::{self as cl, Object, create};
use super::discover::Found;
use crate::library::{Handle, call};
use crate::{Error, Result};
use std::ffi::CString;
use std::ptr::null_mut;
use tensmith_plan::Kernel;

pub(super) struct KernelObject {
    pub object: Object,
    pub name: String,
    /// The most work-items in a group, by the driver's word.
    pub max_group: u32,
}

impl KernelObject {
    /// `program` is built.
    pub fn new(context: &Context, program: Handle, kernel: &Kernel) -> Result<Self> {
        let (api, found, name) = (context.api, &context.found, &kernel.name);
        let symbol = CString::new(name.as_str()).expect("a valid kernel name has no NUL");
        // SAFETY: the program is built, and the name is a C string.
        let object =
            unsafe { create!(api, clCreateKernel(program, symbol.as_ptr()), clReleaseKernel) }.map_err(|error| {
                match error {
                    Error::Driver(log) => Error::build(&found.info.driver, name, &kernel.source, log),
                    error => error.within(&format!("making kernel {name}")),
                }
            })?;
        let ask = |question, size| {
            let mut answer = 0u64;
            let value = (&raw mut answer).cast();
            // SAFETY: the kernel is of this device, and `size` is at most that of `answer`, which is little-endian.
            unsafe {
                call!(api, clGetKernelWorkGroupInfo(object.handle, found.device, question, size, value, null_mut()))
            }
            .map(|()| answer)
            .map_err(|error| error.within(&format!("asking for the limits of kernel {name}")))
        };
        let max_group = u32::try_from(ask(cl::KERNEL_WORK_GROUP_SIZE, size_of::<usize>())?).unwrap_or(u32::MAX);
        check(found, kernel, max_group, ask(cl::KERNEL_LOCAL_MEM_SIZE, size_of::<u64>())?)?;
        Ok(Self { object, name: name.clone(), max_group })
    }
}

fn check(found: &Found, kernel: &Kernel, max_group: u32, local_bytes: u64) -> Result<()> {
    // NVIDIA's answers would refuse kernels that run: 256 work-items for any kernel, and a few bytes of its own added
    // to local memory. It refuses the others itself, at the build or the launch.
    if found.info.driver.starts_with("NVIDIA") {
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
