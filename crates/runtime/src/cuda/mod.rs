//! CUDA through the driver API, with kernels built by NVRTC.

mod api;
mod context;
mod handwritten;
pub mod nvrtc;
mod search;
mod session;
mod stream;

use crate::cache::{Key, Store};
use crate::doctor::{Finding, State};
use crate::driver::{Built, Driver};
use crate::failure::Recipe;
use crate::library::{Handle, Missing, call, text};
use crate::parallel::build_each;
use crate::watch::Watcher;
use crate::{DeviceInfo, Error, Options, Progress, Result, Sources, Stats};
use api::Api;
use context::{Context, Object, create};
use nvrtc::{Gpu, Nvrtc};
use session::CudaSession;
use std::ffi::CString;
use std::sync::{Arc, OnceLock};
use stream::CudaStream;
use tensmith_plan::{Backend, CodeKind, Kernel, Plan, Processor, Target};

/// The most threads in a block, on every compute capability.
const MAX_GROUP: u32 = 1024;
/// The most bytes of arguments, on every driver.
const MAX_ARGUMENT_BYTES: usize = 4096;

pub(crate) struct Cuda {
    info: DeviceInfo,
    gpu: Gpu,
    nvrtc: OnceLock<std::result::Result<Nvrtc, Missing>>,
    context: Arc<Context>,
    store: Store,
}

struct Found {
    device: i32,
    gpu: Gpu,
    info: DeviceInfo,
}

struct Function {
    name: String,
    handle: Handle,
    _module: Object,
}

impl Cuda {
    /// Needs no NVRTC yet, as a plan may come with its code.
    pub fn open(index: usize, options: &Options) -> Result<Self> {
        let api = Api::get()?;
        let devices = devices(api)?;
        let absent = || Error::no_device(&format!("device cuda:{index}"), devices.iter().map(|found| &found.info));
        let Found { device, gpu, info } = devices.get(index).ok_or_else(absent)?;
        let context = Context::retain(api, *device)?;
        Ok(Self { info: info.clone(), gpu: *gpu, nvrtc: OnceLock::new(), context, store: Store::new(&options.cache)? })
    }

    /// Itself, if it has an NVRTC.
    pub fn with_compiler(self) -> Result<Self> {
        self.nvrtc()?;
        Ok(self)
    }

    pub fn list(found: &mut Vec<DeviceInfo>) -> Result<()> {
        let devices = devices(Api::get()?)?;
        found.extend(devices.iter().map(|device| device.info.clone()));
        Ok(compiler_for_any(&devices).map(drop)?)
    }

    fn nvrtc(&self) -> Result<&Nvrtc> {
        Ok(self.nvrtc.get_or_init(|| Nvrtc::find(Some(self.gpu))).as_ref()?)
    }

    /// Each kernel's cubin if this GPU takes it, and otherwise its PTX.
    fn load_built(&self, plan: &Plan, progress: Progress) -> Result<Vec<Function>> {
        let load = |(index, kernel): (usize, &Kernel)| {
            progress(index, plan.kernels.len());
            let find = |kind| plan.code.iter().find(|code| code.kind == kind).map(|code| code.bytes.bytes());
            let ptx = find(CodeKind::Ptx(index)).filter(|ptx| ptx.ends_with(&[0]));
            let (Some(cubin), Some(ptx)) = (find(CodeKind::Cubin(index)), ptx) else {
                return Err(Error::Plan(format!("its built code lacks kernel {}", kernel.name)));
            };
            match self.load(kernel, cubin) {
                Err(Error::Driver(_)) => self.load(kernel, ptx),
                loaded => loaded,
            }
        };
        plan.kernels.iter().enumerate().map(load).collect()
    }

    fn load(&self, kernel: &Kernel, image: &[u8]) -> Result<Function> {
        let (api, _current) = (self.context.api, self.context.enter()?);
        // SAFETY: this is a whole cubin, or PTX with its NUL, as NVRTC gave it. The driver copies what it keeps.
        let module = unsafe { create!(&self.context, cuModuleLoadData(image.as_ptr()), cuModuleUnload)? };
        let handle = function(api, &module, &kernel.name)?;
        let max_group = function_attribute(api, handle, api::FUNC_MAX_THREADS_PER_BLOCK)?;
        if kernel.group_size > max_group {
            let cause = format!("it has {} threads in a block, but its resources allow {max_group}", kernel.group_size);
            return Err(Error::refused(&kernel.name, cause, Some(max_group)));
        }
        if kernel.local_bytes > 0 {
            let (attribute, bytes) = (api::FUNC_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel.local_bytes as i32);
            // SAFETY: the function is of a loaded module.
            unsafe { call!(api, cuFuncSetAttribute(handle, attribute, bytes)) }.map_err(|error| match error {
                Error::Driver(why) => {
                    Error::refused(&kernel.name, format!("it needs {bytes} bytes of shared memory: {why}"), None)
                }
                error => error,
            })?;
        }
        Ok(Function { name: kernel.name.clone(), handle, _module: module })
    }
}

/// `symbol` is a valid plan's, or the compiler's own. The module's context must be current.
fn function(api: &Api, module: &Object, symbol: &str) -> Result<Handle> {
    let (symbol, mut function) = (CString::new(symbol).expect("a symbol has no NUL"), Handle::NULL);
    // SAFETY: the module is loaded, and the name is a C string.
    unsafe { call!(api, cuModuleGetFunction(&mut function, module.handle, symbol.as_ptr())) }.map(|()| function)
}

fn function_attribute(api: &Api, function: Handle, attribute: i32) -> Result<u32> {
    let mut value = 0;
    // SAFETY: the function is of a loaded module, and an attribute is one `int`.
    unsafe { call!(api, cuFuncGetAttribute(&mut value, attribute, function)) }.map(|()| value as u32)
}

/// The NVRTC of the first device that has one, or why the first device has none.
fn compiler_for_any(devices: &[Found]) -> std::result::Result<Nvrtc, Missing> {
    let find = |found: &Found| Nvrtc::find(Some(found.gpu));
    find(&devices[0]).or_else(|missing| devices[1..].iter().find_map(|next| find(next).ok()).ok_or(missing))
}

/// What `doctor` says of the driver and the compiler.
pub(crate) fn examine() -> Vec<Finding> {
    let driver = Api::get().and_then(devices);
    let compiler = match &driver {
        Ok(devices) => compiler_for_any(devices),
        Err(_) => Nvrtc::find(None),
    };
    let compiler = match compiler {
        Ok(nvrtc) => Finding::found("cuda", "NVRTC", format!("{}, at {}", nvrtc.name, nvrtc.path.display())),
        Err(missing) => Finding::failed("cuda", "NVRTC", State::Missing, &missing.into()),
    };
    let driver = match driver {
        Ok(devices) => {
            let names: Vec<_> = devices.iter().map(|found| found.info.summary()).collect();
            Finding::found("cuda", "CUDA driver", format!("{}, with {}", devices[0].info.driver, names.join(", ")))
        }
        Err(error) => Finding::failed("cuda", "CUDA driver", State::Missing, &error),
    };
    vec![driver, compiler]
}

/// The major and minor release of CUDA that the driver is for.
fn version(api: &Api) -> Result<(i32, i32)> {
    let mut version = 0;
    // SAFETY: it writes one `int`.
    unsafe { call!(api, cuDriverGetVersion(&mut version))? };
    Ok((version / 1000, version % 1000 / 10))
}

/// At least one device.
fn devices(api: &Api) -> Result<Vec<Found>> {
    let mut count = 0;
    // SAFETY: it writes one `int`.
    unsafe { call!(api, cuDeviceGetCount(&mut count))? };
    if count == 0 {
        return Err(Error::unavailable("the CUDA driver reports no device", api::INSTALL_HELP));
    }
    let version = version(api)?;
    (0..count).map(|ordinal| describe(api, ordinal, version)).collect()
}

fn describe(api: &Api, ordinal: i32, (major, minor): (i32, i32)) -> Result<Found> {
    let (mut device, mut name, mut memory) = (0, [0u8; 256], 0);
    // SAFETY: each call writes one value of the type given, or at most `name.len()` bytes.
    unsafe {
        call!(api, cuDeviceGet(&mut device, ordinal))?;
        call!(api, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
        call!(api, cuDeviceTotalMem_v2(&mut memory, device))?;
    }
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: an attribute is one `int`.
        unsafe { call!(api, cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| value as u32)
    };
    let sm = 10 * attribute(api::DEVICE_COMPUTE_CAPABILITY_MAJOR)? + attribute(api::DEVICE_COMPUTE_CAPABILITY_MINOR)?;
    let target = Target {
        name: text(&name),
        backend: Backend::Cuda { sm },
        processor: Processor::Gpu { max_group: MAX_GROUP, local_on_chip: true },
        units: attribute(api::DEVICE_MULTIPROCESSOR_COUNT)?,
        local_bytes: attribute(api::DEVICE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?.into(),
        max_buffer_bytes: memory as u64,
        has_f64: true,
        features: Default::default(),
    };
    let info = DeviceInfo { id: format!("cuda:{ordinal}"), driver: format!("CUDA driver {major}.{minor}"), target };
    Ok(Found { device, gpu: Gpu { sm, driver: Some(major) }, info })
}

impl Driver for Cuda {
    type Session = CudaSession;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn memory_bytes(&self) -> u64 {
        self.info.target.max_buffer_bytes
    }

    fn max_arguments(&self) -> (usize, usize) {
        (MAX_ARGUMENT_BYTES / size_of::<i32>(), MAX_ARGUMENT_BYTES)
    }

    fn stream(&self, watcher: &Watcher) -> Result<CudaStream> {
        CudaStream::new(&self.context, watcher)
    }

    fn build_program(&self, sources: &Sources) -> Result<Built<Self>> {
        handwritten::build(self, sources).map(|(kernels, prototypes)| (Box::new(kernels) as _, prototypes))
    }

    fn recipe(&self, _: &Plan) -> Result<Recipe> {
        Ok(self.nvrtc()?.recipe(self.gpu.sm))
    }

    fn build(&self, plan: &Plan, progress: Progress, watcher: &Watcher) -> Result<(CudaSession, Stats)> {
        let session = |functions| CudaSession::new(self.context.clone(), functions, watcher.clone());
        if !plan.code.is_empty() || plan.kernels.is_empty() {
            match self.load_built(plan, progress) {
                // The source is still there, and this machine's own compiler may suit its driver.
                Err(Error::Driver(_)) if self.nvrtc().is_ok() => {}
                Err(Error::Driver(why)) => {
                    let cause = format!("{} cannot load the built kernels: {why}", self.info.driver);
                    let help = "update the driver, or build again with an NVRTC that is no newer than it";
                    return Err(Error::unavailable(cause, help));
                }
                functions => return Ok((session(functions?)?, Stats::default())),
            }
        }
        let nvrtc = self.nvrtc()?;
        let identity = nvrtc.identity(self.gpu.sm);
        let (functions, stats) = build_each(&plan.kernels, progress, watcher, |kernel| {
            let what = format!("loading kernel {} from {} into {}", kernel.name, nvrtc.name, self.info.driver);
            self.store.load_or_build(
                &Key::new(&["cuda", &identity, &kernel.source]),
                || nvrtc.compile(&kernel.name, &kernel.source, self.gpu.sm),
                |cubin| self.load(kernel, cubin).map_err(|error| error.within(&what)),
            )
        })?;
        Ok((session(functions)?, stats))
    }
}
