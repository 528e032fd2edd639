//! Builds a plan's kernels as one program, as drivers take long to start each build.

use super::Context;
use super::api::{self as cl, Object, create};
use crate::cache::{Key, Store};
use crate::library::{call, text};
use crate::{Error, Result, Stats};
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use tensmith_plan::{Kernel, Plan, Step};

/// Gives a kernel object for each step, so that each keeps its own arguments.
pub(super) fn build(context: &Context, plan: &Plan, store: &Store) -> Result<(Vec<Object>, Stats)> {
    let count = plan.kernels.len();
    if count == 0 {
        return Ok(Default::default());
    }
    let source = join(&plan.kernels);
    let key = Key::new(&["opencl", &context.found.identity, &options(context).to_string_lossy(), &source]);
    let cached = store.get(&key).map(|binary| Program::from_binary(context, &binary)?.kernels(plan));
    if let Some(Ok(kernels)) = cached {
        return Ok((kernels, Stats { built: 0, cached: count }));
    }

    let program = Program::from_source(context, &source)?.map_err(|log| blame(context, &plan.kernels, log))?;
    // Mali's binary is complete only once the kernels exist.
    let kernels = program.kernels(plan)?;
    if store.is_on()
        && let Ok(Some(binary)) = program.binary()
    {
        store.put(&key, &binary);
    }
    Ok((kernels, Stats { built: count, cached: 0 }))
}

fn join(kernels: &[Kernel]) -> String {
    kernels.iter().flat_map(|kernel| [&kernel.source, "\n"]).collect()
}

fn options(context: &Context) -> &'static CStr {
    if context.found.rounds_correctly {
        c"-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt"
    } else {
        c"-cl-std=CL1.2"
    }
}

fn refusal(context: &Context, kernel: &str, log: String) -> Error {
    let info = &context.found.info;
    Error::build(format!("{} on {}", info.driver, info.target.name), kernel, log)
}

/// Finds the kernel at fault by halving. Vendors' logs have no common form, and its own log has its own line numbers.
fn blame(context: &Context, kernels: &[Kernel], log: String) -> Error {
    if let [kernel] = kernels {
        return refusal(context, &kernel.name, log);
    }
    let (first, second) = kernels.split_at(kernels.len() / 2);
    for half in [first, second] {
        if let Ok(Err(log)) = Program::from_source(context, &join(half)) {
            return blame(context, half, log);
        }
    }
    refusal(context, &second[0].name, format!("it builds alone, but not with the kernels around it:\n{log}"))
}

struct Program<'a> {
    context: &'a Context,
    object: Object,
}

impl<'a> Program<'a> {
    /// The inner error is the log of a compiler that refused the source.
    fn from_source(context: &'a Context, source: &str) -> Result<std::result::Result<Self, String>> {
        let (api, start) = (context.api, source.as_ptr().cast());
        // SAFETY: there is one string, and its length is not zero, so it needs no NUL.
        let object = unsafe {
            create!(api, clCreateProgramWithSource(context.object.handle, 1, &start, &source.len()), clReleaseProgram)?
        };
        let program = Self { context, object };
        match program.compile() {
            cl::BUILD_PROGRAM_FAILURE => program.log().map(Err),
            status => api.check("clBuildProgram", status).map(|()| Ok(program)),
        }
    }

    fn from_binary(context: &'a Context, binary: &[u8]) -> Result<Self> {
        let (api, handle, device) = (context.api, context.object.handle, &context.found.device);
        let (start, len) = (binary.as_ptr(), binary.len());
        // SAFETY: there is one binary for the one device, and it is what this driver gave, by its key and checksum.
        let object = unsafe {
            create!(api, clCreateProgramWithBinary(handle, 1, device, &len, &start, null_mut()), clReleaseProgram)?
        };
        let program = Self { context, object };
        api.check("clBuildProgram", program.compile())?;
        Ok(program)
    }

    fn compile(&self) -> i32 {
        let (api, device, options) = (self.context.api, &self.context.found.device, options(self.context));
        // SAFETY: the device is the program's. With no callback, this returns when the build is over.
        unsafe { (api.clBuildProgram)(self.object.handle, 1, device, options.as_ptr(), null(), null()) }
    }

    fn log(&self) -> Result<String> {
        let (api, device) = (self.context.api, self.context.found.device);
        let log = api.query("clGetProgramBuildInfo", |room, value, size| {
            // SAFETY: the device is the program's, and `query` passes `room` bytes.
            unsafe { (api.clGetProgramBuildInfo)(self.object.handle, device, cl::PROGRAM_BUILD_LOG, room, value, size) }
        });
        Ok(text(&log?))
    }

    fn kernels(&self, plan: &Plan) -> Result<Vec<Object>> {
        let kernel = |Step::Launch(launch): &Step| {
            let name = &plan.kernels[launch.kernel].name;
            let symbol = CString::new(name.as_str()).expect("a valid kernel name has no NUL");
            // SAFETY: the program is built, and the name is a C string.
            unsafe { create!(self.context.api, clCreateKernel(self.object.handle, symbol.as_ptr()), clReleaseKernel) }
                .map_err(|error| refusal(self.context, name, error.to_string()))
        };
        plan.steps.iter().map(kernel).collect()
    }

    /// A driver need not offer one.
    fn binary(&self) -> Result<Option<Vec<u8>>> {
        let (api, program, word) = (self.context.api, self.object.handle, size_of::<usize>());
        let mut size = 0usize;
        // SAFETY: the program has one device, so there is one size.
        unsafe {
            call!(api, clGetProgramInfo(program, cl::PROGRAM_BINARY_SIZES, word, (&raw mut size).cast(), null_mut()))?
        };
        if size == 0 {
            return Ok(None);
        }
        let mut binary = vec![0u8; size];
        let mut start = binary.as_mut_ptr();
        // SAFETY: the value is one pointer, to as many bytes as the driver asked for.
        unsafe {
            call!(api, clGetProgramInfo(program, cl::PROGRAM_BINARIES, word, (&raw mut start).cast(), null_mut()))?
        };
        Ok(Some(binary))
    }
}
