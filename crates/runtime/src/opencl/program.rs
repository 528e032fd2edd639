//! Builds a plan's kernels as one program, as drivers take long to start each build.

use super::api::{self as cl, Object, create};
use super::blame::blame;
use super::kernel::KernelObject;
use super::{Context, pocl};
use crate::cache::{Key, Store};
use crate::library::{Handle, call, text};
use crate::{Error, Result, Stats, failure};
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use tensmith_plan::{Kernel, Plan, Step};

/// Gives a kernel object for each step, so that each keeps its own arguments.
pub(super) fn build(context: &Context, plan: &Plan, store: &Store) -> Result<(Vec<KernelObject>, Stats)> {
    let count = plan.kernels.len();
    if count == 0 {
        return Ok(Default::default());
    }
    let (built, cached) = (Stats { built: count, cached: 0 }, Stats { built: 0, cached: count });
    let source = join(&plan.kernels);
    let key = |kind| Key::new(&[kind, &context.found.identity, &options(context).to_string_lossy(), &source]);
    let from_source = || -> Result<_> {
        let program = Program::from_source(context, &source).map_err(|error| error.within("building the kernels"))?;
        let program = program.map_err(|rejection| blame(context, &plan.kernels, rejection))?;
        Ok((program.kernels(plan)?, program))
    };

    // PoCL compiles every kernel a second time to give a binary, and has a cache of its own. So an empty entry only
    // records that this cache of PoCL's has been given the program.
    if let Some(its_cache) = context.found.is_pocl.then(pocl::cache_identity).flatten() {
        let (key, (kernels, _)) = (key(&its_cache), from_source()?);
        if store.get(&key).is_some() {
            return Ok((kernels, cached));
        }
        store.put(&key, &[]);
        return Ok((kernels, built));
    }

    let key = key("opencl");
    match store.get(&key).map(|binary| Program::from_binary(context, &binary)?.kernels(plan)) {
        Some(Ok(kernels)) => return Ok((kernels, cached)),
        Some(Err(refusal @ Error::Refused { .. })) => return Err(refusal),
        _ => {}
    }
    // Mali's binary is complete only once the kernels exist.
    let (kernels, program) = from_source()?;
    if store.is_on()
        && let Ok(Some(binary)) = program.binary()
    {
        store.put(&key, &binary);
    }
    Ok((kernels, built))
}

pub(super) fn join(kernels: &[Kernel]) -> String {
    kernels.iter().flat_map(|kernel| [&kernel.source, "\n"]).collect()
}

/// `-w` is there as some drivers print a count of their warnings on the user's terminal.
/// Oclgrind's compiler defines `cl_khr_fp16`, which its device lacks, and then computes zeros.
pub(super) fn options(context: &Context) -> CString {
    let rounding = if context.found.rounds_correctly { " -cl-fp32-correctly-rounded-divide-sqrt" } else { "" };
    let halves = if context.found.info.target.features.half_arithmetic { "" } else { " -DNO_HALVES" };
    let sm = context.found.nvidia_sm.map(|sm| format!(" -DNVIDIA_SM={sm}")).unwrap_or_default();
    CString::new(format!("-cl-std=CL1.2 -w{rounding}{halves}{sm}")).expect("the options hold no NUL")
}

/// Why a compiler refused some source.
pub(super) struct Rejection {
    pub log: String,
    pub lacks_resources: bool,
}

pub(super) struct Program<'a> {
    context: &'a Context,
    object: Object,
}

impl<'a> Program<'a> {
    pub fn from_source(context: &'a Context, source: &str) -> Result<std::result::Result<Self, Rejection>> {
        Self::with_options(context, source, &options(context))
    }

    pub fn handle(&self) -> Handle {
        self.object.handle
    }

    pub fn with_options(
        context: &'a Context,
        source: &str,
        options: &CStr,
    ) -> Result<std::result::Result<Self, Rejection>> {
        let (api, start) = (context.api, source.as_ptr().cast());
        // SAFETY: there is one string, and its length is not zero, so it needs no NUL.
        let object = unsafe {
            create!(api, clCreateProgramWithSource(context.object.handle, 1, &start, &source.len()), clReleaseProgram)?
        };
        let program = Self { context, object };
        match program.compile(options) {
            status @ (cl::BUILD_PROGRAM_FAILURE | cl::INVALID_BUILD_OPTIONS | cl::OUT_OF_RESOURCES) => {
                let log = program.log().unwrap_or_else(|error| format!("there is no log: {error}"));
                let lacks_resources = status == cl::OUT_OF_RESOURCES || failure::lacks_resources(&log);
                let log = format!("{log}\n({})", cl::failure("clBuildProgram failed", status));
                Ok(Err(Rejection { log: log.trim_start().into(), lacks_resources }))
            }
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
        api.check("clBuildProgram", program.compile(&options(context)))?;
        Ok(program)
    }

    fn compile(&self, options: &CStr) -> i32 {
        let (api, device) = (self.context.api, &self.context.found.device);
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

    fn kernels(&self, plan: &Plan) -> Result<Vec<KernelObject>> {
        let kernel = |Step::Launch(launch): &Step| KernelObject::new(self.context, self, &plan.kernels[launch.kernel]);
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
