//! Finds the OpenCL devices of every platform, and describes them.

use super::api::{self as cl, Api, integer};
use super::search::INSTALL_HELP;
use super::vendor::{self, Habits};
use super::{pocl, recording};
use crate::library::{Handle, Missing, call, text};
use crate::{DeviceInfo, Error, Result, host};
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};
use tensmith_plan::{Backend, Features, Isa, Processor, Target};

#[derive(Clone)]
pub(super) struct Found {
    pub platform: Handle,
    pub device: Handle,
    /// Its images are in doubt until a `Context` has asked for their formats.
    pub info: DeviceInfo,
    /// Tells one device and driver from another. No one string does: all Adrenos have the same name.
    pub identity: String,
    pub is_gpu: bool,
    pub is_pocl: bool,
    /// Whether it is for OpenCL 1.0 or 1.1, and so lacks functions that the loader would call all the same.
    pub is_too_old: bool,
    pub memory_bytes: u64,
    pub max_argument_bytes: usize,
    pub rounds_correctly: bool,
    /// The compute capability of an NVIDIA GPU, times ten. It says which instructions inline assembly may use.
    pub nvidia_sm: Option<u64>,
    pub habits: Habits,
    /// Whether it is a GPU in the host's memory. A CPU's driver copies once whichever way it is asked.
    pub shares_memory: bool,
    pub can_record: bool,
    can_partition: bool,
}

pub(super) struct Platform {
    pub name: String,
    pub version: String,
    /// A summary of each of its devices, or why they could not be listed.
    pub outcome: Result<Vec<String>>,
}

#[derive(Default)]
pub(super) struct Survey {
    /// At least one.
    pub platforms: Vec<Platform>,
    devices: Vec<Found>,
}

/// It is made once, as drivers start up on the first call and not all do so thread-safely.
pub(super) fn survey() -> Result<&'static Survey> {
    static SURVEY: OnceLock<std::result::Result<Survey, Missing>> = OnceLock::new();
    let api = Api::get()?;
    Ok(SURVEY.get_or_init(|| search(api)).as_ref()?)
}

/// At least one device.
pub(super) fn devices() -> Result<&'static [Found]> {
    let Survey { platforms, devices } = survey()?;
    if !devices.is_empty() {
        return Ok(devices);
    }
    let note = |Platform { name, outcome, .. }: &Platform| match outcome {
        Ok(_) => format!("{name} has none"),
        Err(error) => format!("on {name}, {error}"),
    };
    let cause = format!("no OpenCL device was found: {}", platforms.iter().map(note).collect::<Vec<_>>().join("; "));
    let has_pocl = platforms.iter().any(|platform| platform.name == pocl::PLATFORM_NAME);
    Err(match has_pocl.then(pocl::cache_problem).flatten() {
        Some(problem) => Error::unavailable(format!("{cause}; {problem}"), pocl::CACHE_HELP),
        None => Error::unavailable(cause, INSTALL_HELP),
    })
}

/// A broken platform does not hide the others.
fn search(api: &Api) -> std::result::Result<Survey, Missing> {
    let missing = |why: String| Missing { cause: format!("no OpenCL device was found: {why}"), help: INSTALL_HELP };
    let platforms = super::search::keeping_variable(c"OCL_ICD_FILENAMES", || {
        handles(api, "clGetPlatformIDs", cl::PLATFORM_NOT_FOUND_KHR, |room, platforms, count| {
            // SAFETY: `handles` passes room for `room` handles.
            unsafe { (api.clGetPlatformIDs)(room, platforms, count) }
        })
    });
    let platforms = platforms.map_err(|error| missing(error.to_string()))?;
    if platforms.is_empty() {
        return Err(missing("the loader knows of no driver (it reads /etc/OpenCL/vendors, or OCL_ICD_VENDORS)".into()));
    }
    let mut survey = Survey::default();
    for platform in platforms {
        let name = platform_text(api, platform, cl::PLATFORM_NAME).unwrap_or_else(|_| "a platform".into());
        let version = platform_text(api, platform, cl::PLATFORM_VERSION).unwrap_or_else(|error| error.to_string());
        let devices = handles(api, "clGetDeviceIDs", cl::DEVICE_NOT_FOUND, |room, devices, count| {
            // SAFETY: the platform is the driver's, and `handles` passes room for `room` handles.
            unsafe { (api.clGetDeviceIDs)(platform, cl::DEVICE_TYPE_ALL, room, devices, count) }
        });
        let add = |device| {
            let found = describe(api, platform, device, survey.devices.len())?;
            let summary = found.info.summary();
            survey.devices.push(found);
            Ok(summary)
        };
        let outcome = devices.and_then(|devices| devices.into_iter().map(add).collect());
        survey.platforms.push(Platform { name, version, outcome });
    }
    Ok(survey)
}

/// Asks how many there are, and then for them. The status `none` means that there are none.
fn handles(api: &Api, what: &str, none: i32, get: impl Fn(u32, *mut Handle, *mut u32) -> i32) -> Result<Vec<Handle>> {
    let mut count = 0;
    match get(0, null_mut(), &mut count) {
        status if status == none => return Ok(Vec::new()),
        status => api.check(what, status)?,
    }
    let mut handles = vec![Handle::NULL; count as usize];
    if count > 0 {
        api.check(what, get(count, handles.as_mut_ptr(), null_mut()))?;
    }
    Ok(handles)
}

fn platform_text(api: &Api, platform: Handle, name: u32) -> Result<String> {
    // SAFETY: the platform is the driver's, and `query` passes `room` bytes.
    let get = |room, value, size| unsafe { (api.clGetPlatformInfo)(platform, name, room, value, size) };
    api.query("clGetPlatformInfo", get).map(|value| text(&value))
}

fn describe(api: &Api, platform: Handle, device: Handle, index: usize) -> Result<Found> {
    let bytes = |name| {
        // SAFETY: the device is the driver's, and `query` passes `room` bytes.
        api.query("clGetDeviceInfo", |room, value, size| unsafe {
            (api.clGetDeviceInfo)(device, name, room, value, size)
        })
    };
    let string = |name| bytes(name).map(|value| text(&value));
    let number = |name| bytes(name).map(|value| integer(&value));
    let words = |name| bytes(name).map(|value| value.chunks(size_of::<usize>()).map(integer).collect::<Vec<_>>());

    let kind = number(cl::DEVICE_TYPE)?;
    let is_gpu = kind & cl::DEVICE_TYPE_GPU != 0;
    let processor = if kind & cl::DEVICE_TYPE_CPU != 0 && !is_gpu {
        let lanes = number(cl::DEVICE_NATIVE_VECTOR_WIDTH_FLOAT)?.clamp(4, 16) as u32;
        let registers = if lanes == 16 || cfg!(target_arch = "aarch64") { 32 } else { 16 };
        Processor::Cpu { lanes, registers, l2_bytes: host::l2_bytes() }
    } else {
        // Groups are one-dimensional, so the limit on the first axis holds too.
        let first_axis = words(cl::DEVICE_MAX_WORK_ITEM_SIZES)?.first().copied().unwrap_or(1);
        Processor::Gpu {
            max_group: number(cl::DEVICE_MAX_WORK_GROUP_SIZE)?.min(first_axis) as u32,
            local_on_chip: number(cl::DEVICE_LOCAL_MEM_TYPE)? == cl::LOCAL.into(),
        }
    };
    let (name, version) = (string(cl::DEVICE_NAME)?, string(cl::DEVICE_VERSION)?);
    let (driver_version, extensions) = (string(cl::DRIVER_VERSION)?, string(cl::DEVICE_EXTENSIONS)?);
    let has = |wanted| extensions.split(' ').any(|extension| extension == wanted);
    let driver = format!("{} {driver_version}", platform_text(api, platform, cl::PLATFORM_NAME)?);
    let is_pocl = driver.starts_with(pocl::PLATFORM_NAME);
    let mut features = Features {
        family: vendor::family([&name, &version, &driver_version]),
        half_arithmetic: has("cl_khr_fp16"),
        // PoCL runs on this processor, and takes inline assembly.
        byte_dots: is_pocl && matches!(processor, Processor::Cpu { lanes: 16, .. }) && host::has_byte_dots(Isa::Avx512),
        ..Features::default()
    };
    // A driver older than 1.2 has no images over buffers, and refuses the question.
    if let (Ok(1), Ok(line @ 1..)) = (number(cl::DEVICE_IMAGE_SUPPORT), number(cl::DEVICE_IMAGE_MAX_BUFFER_SIZE)) {
        let side = number(cl::DEVICE_IMAGE2D_MAX_WIDTH)?.min(number(cl::DEVICE_IMAGE2D_MAX_HEIGHT)?);
        // Kernels address texels with an `int`.
        (features.image_side, features.image_line) = (side.min(i32::MAX as u64) as u32, line.min(i32::MAX as u64));
    }
    let target = Target {
        name: vendor::full_name(&name, &version),
        backend: Backend::OpenCl,
        processor,
        units: number(cl::DEVICE_MAX_COMPUTE_UNITS)? as u32,
        local_bytes: number(cl::DEVICE_LOCAL_MEM_SIZE)?,
        max_buffer_bytes: number(cl::DEVICE_MAX_MEM_ALLOC_SIZE)?,
        has_f64: has("cl_khr_fp64"),
        features,
    };
    let is_too_old = ["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| version.starts_with(old));
    let versions = [platform_text(api, platform, cl::PLATFORM_VERSION)?, version];
    Ok(Found {
        platform,
        device,
        identity: format!("{}\n{driver}\n{}", target.name, versions.join("\n")),
        is_pocl,
        is_too_old,
        habits: Habits::of(features.family, &name),
        shares_memory: is_gpu && number(cl::DEVICE_HOST_UNIFIED_MEMORY).is_ok_and(|unified| unified != 0),
        // A driver older than 3.0 refuses the question.
        can_record: bytes(cl::DEVICE_EXTENSIONS_WITH_VERSION).is_ok_and(|list| recording::is_offered(&list)),
        info: DeviceInfo { id: format!("opencl:{index}"), driver, target },
        is_gpu,
        memory_bytes: number(cl::DEVICE_GLOBAL_MEM_SIZE)?,
        max_argument_bytes: number(cl::DEVICE_MAX_PARAMETER_SIZE)? as usize,
        rounds_correctly: number(cl::DEVICE_SINGLE_FP_CONFIG)? & cl::FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
        nvidia_sm: has("cl_nv_device_attribute_query").then(|| {
            let part = |name| number(name).unwrap_or(0);
            10 * part(cl::DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) + part(cl::DEVICE_COMPUTE_CAPABILITY_MINOR_NV)
        }),
        // A driver older than 1.2 refuses the question.
        can_partition: words(cl::DEVICE_PARTITION_PROPERTIES)
            .is_ok_and(|ways| ways.contains(&(cl::DEVICE_PARTITION_BY_COUNTS as u64))),
    })
}

impl Found {
    /// Whether its kernels run in this process.
    pub fn is_cpu(&self) -> bool {
        matches!(self.info.target.processor, Processor::Cpu { .. })
    }

    pub fn is_nvidia(&self) -> bool {
        self.info.driver.starts_with("NVIDIA")
    }

    /// For a command that failed. With no linker, newer releases of PoCL fail so where older ones abort.
    pub fn explain(&self, error: Error) -> Error {
        match error {
            Error::Driver(cause) if self.is_pocl && pocl::linker().is_none() => {
                Error::unavailable(cause, pocl::LINKER_HELP)
            }
            error => error,
        }
    }

    pub fn without_images(&self) -> Self {
        let mut found = self.clone();
        let features = &mut found.info.target.features;
        (features.image_side, features.image_line) = (0, 0);
        found
    }

    /// The part of a CPU device that has at most `threads` units. Any other device is given whole.
    pub fn limited_to(&self, api: &Api, threads: usize) -> Result<Self> {
        // Each part is made once and never released, as PoCL's threads look at it after its last command is complete.
        static PARTS: Mutex<Vec<Found>> = Mutex::new(Vec::new());

        if !self.is_cpu() || !self.can_partition || threads >= self.info.target.units as usize {
            return Ok(self.clone());
        }
        let mut part = self.clone();
        part.info.target.units = threads as u32;
        let mut parts = host::lock(&PARTS);
        if let Some(made) = parts.iter().find(|made| made.info == part.info) {
            return Ok(made.clone());
        }
        let how = [cl::DEVICE_PARTITION_BY_COUNTS, threads as isize, 0, 0];
        // SAFETY: `how` has one count, then the ends of the counts and of the list, so there is one part to receive.
        unsafe { call!(api, clCreateSubDevices(self.device, how.as_ptr(), 1, &mut part.device, null_mut()))? };
        parts.push(part.clone());
        Ok(part)
    }
}
