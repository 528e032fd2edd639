//! The part of OpenCL 1.2 that is used, as `cl.h` declares it.

use super::search;
use crate::fork::Unforkable;
use crate::library::{Handle, symbols};
use crate::{Error, Result};
use std::ffi::{c_char, c_void};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

pub const DEVICE_NOT_FOUND: i32 = -1;
pub const MEM_OBJECT_ALLOCATION_FAILURE: i32 = -4;
pub const OUT_OF_RESOURCES: i32 = -5;
pub const OUT_OF_HOST_MEMORY: i32 = -6;
pub const BUILD_PROGRAM_FAILURE: i32 = -11;
pub const INVALID_BUILD_OPTIONS: i32 = -43;
pub const INVALID_WORK_GROUP_SIZE: i32 = -54;
pub const INVALID_WORK_ITEM_SIZE: i32 = -55;
pub const PLATFORM_NOT_FOUND_KHR: i32 = -1001;

pub const TRUE: u32 = 1;
pub const COMPLETE: i32 = 0;
pub const LOCAL: u32 = 1;
pub const DEVICE_TYPE_CPU: u64 = 1 << 1;
pub const DEVICE_TYPE_GPU: u64 = 1 << 2;
pub const DEVICE_TYPE_ALL: u64 = 0xFFFF_FFFF;
pub const FP_CORRECTLY_ROUNDED_DIVIDE_SQRT: u64 = 1 << 7;
pub const QUEUE_PROFILING_ENABLE: u64 = 1 << 1;
pub const MEM_READ_WRITE: u64 = 1;
pub const MEM_READ_ONLY: u64 = 1 << 2;
pub const MEM_ALLOC_HOST_PTR: u64 = 1 << 4;
pub const MEM_COPY_HOST_PTR: u64 = 1 << 5;
pub const MAP_READ: u64 = 1;
pub const MAP_WRITE_INVALIDATE_REGION: u64 = 1 << 2;
pub const MEM_OBJECT_IMAGE2D: u32 = 0x10F1;
pub const MEM_OBJECT_IMAGE1D_BUFFER: u32 = 0x10F6;
pub const R: u32 = 0x10B0;
pub const RG: u32 = 0x10B2;
pub const RGBA: u32 = 0x10B5;
pub const HALF_FLOAT: u32 = 0x10DD;
pub const FLOAT: u32 = 0x10DE;
pub const FILTER_NEAREST: u32 = 0x1140;
pub const FILTER_LINEAR: u32 = 0x1141;
pub const KERNEL_ARG_ADDRESS_GLOBAL: u32 = 0x119B;
pub const KERNEL_ARG_ADDRESS_LOCAL: u32 = 0x119C;
pub const KERNEL_ARG_ADDRESS_CONSTANT: u32 = 0x119D;
pub const KERNEL_ARG_ACCESS_READ_ONLY: u32 = 0x11A0;
pub const KERNEL_ARG_ACCESS_NONE: u32 = 0x11A3;
pub const KERNEL_ARG_TYPE_CONST: u64 = 1;
pub const CONTEXT_PLATFORM: isize = 0x1084;
pub const DEVICE_PARTITION_BY_COUNTS: isize = 0x1087;

pub const PLATFORM_VERSION: u32 = 0x0901;
pub const PLATFORM_NAME: u32 = 0x0902;
pub const DEVICE_TYPE: u32 = 0x1000;
pub const DEVICE_MAX_COMPUTE_UNITS: u32 = 0x1002;
pub const DEVICE_MAX_WORK_GROUP_SIZE: u32 = 0x1004;
pub const DEVICE_MAX_WORK_ITEM_SIZES: u32 = 0x1005;
pub const DEVICE_MAX_MEM_ALLOC_SIZE: u32 = 0x1010;
pub const DEVICE_IMAGE2D_MAX_WIDTH: u32 = 0x1011;
pub const DEVICE_IMAGE2D_MAX_HEIGHT: u32 = 0x1012;
pub const DEVICE_IMAGE_SUPPORT: u32 = 0x1016;
pub const DEVICE_MAX_PARAMETER_SIZE: u32 = 0x1017;
pub const DEVICE_SINGLE_FP_CONFIG: u32 = 0x101B;
pub const DEVICE_GLOBAL_MEM_SIZE: u32 = 0x101F;
pub const DEVICE_LOCAL_MEM_TYPE: u32 = 0x1022;
pub const DEVICE_LOCAL_MEM_SIZE: u32 = 0x1023;
pub const DEVICE_NAME: u32 = 0x102B;
pub const DRIVER_VERSION: u32 = 0x102D;
pub const DEVICE_VERSION: u32 = 0x102F;
pub const DEVICE_EXTENSIONS: u32 = 0x1030;
pub const DEVICE_HOST_UNIFIED_MEMORY: u32 = 0x1035;
pub const DEVICE_NATIVE_VECTOR_WIDTH_FLOAT: u32 = 0x103A;
pub const DEVICE_IMAGE_MAX_BUFFER_SIZE: u32 = 0x1040;
pub const DEVICE_PARTITION_PROPERTIES: u32 = 0x1044;
/// From OpenCL 3.0.
pub const DEVICE_EXTENSIONS_WITH_VERSION: u32 = 0x1060;
pub const DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: u32 = 0x4000;
pub const DEVICE_COMPUTE_CAPABILITY_MINOR_NV: u32 = 0x4001;
pub const PROGRAM_BINARY_SIZES: u32 = 0x1165;
pub const PROGRAM_BINARIES: u32 = 0x1166;
pub const PROGRAM_KERNEL_NAMES: u32 = 0x1168;
pub const PROGRAM_BUILD_LOG: u32 = 0x1183;
pub const KERNEL_NUM_ARGS: u32 = 0x1191;
pub const KERNEL_ARG_ADDRESS_QUALIFIER: u32 = 0x1196;
pub const KERNEL_ARG_ACCESS_QUALIFIER: u32 = 0x1197;
pub const KERNEL_ARG_TYPE_NAME: u32 = 0x1198;
pub const KERNEL_ARG_TYPE_QUALIFIER: u32 = 0x1199;
pub const KERNEL_ARG_NAME: u32 = 0x119A;
pub const KERNEL_WORK_GROUP_SIZE: u32 = 0x11B0;
pub const KERNEL_COMPILE_WORK_GROUP_SIZE: u32 = 0x11B1;
pub const KERNEL_LOCAL_MEM_SIZE: u32 = 0x11B2;
pub const EVENT_COMMAND_EXECUTION_STATUS: u32 = 0x11D3;
pub const PROFILING_COMMAND_START: u32 = 0x1282;
pub const PROFILING_COMMAND_END: u32 = 0x1283;

/// A callback or its data, neither of which is ever given.
pub type Unused = *const c_void;
pub type EventCallback = extern "C" fn(event: Handle, status: i32, data: *mut c_void);

/// `cl_image_format`.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct ImageFormat {
    pub order: u32,
    pub channel: u32,
}

/// `cl_image_desc`.
#[repr(C)]
pub struct ImageShape {
    kind: u32,
    width: usize,
    height: usize,
    depth: usize,
    layers: usize,
    /// Zero for packed rows.
    pitches: [usize; 2],
    /// Of mip levels and samples.
    unused_counts: [u32; 2],
    buffer: Handle,
}

impl ImageShape {
    pub fn new(kind: u32, width: usize, height: usize, buffer: Handle) -> Self {
        Self { kind, width, height, depth: 0, layers: 0, pitches: [0; 2], unused_counts: [0; 2], buffer }
    }

    /// For a volume, or an array of images.
    pub fn deep(self, depth: usize, layers: usize) -> Self {
        Self { depth, layers, ..self }
    }
}

symbols! {
    struct Api {
        fn clGetPlatformIDs(room: u32, platforms: *mut Handle, count: *mut u32) -> i32;
        fn clGetPlatformInfo(platform: Handle, name: u32, room: usize, value: *mut c_void, size: *mut usize) -> i32;
        fn clGetDeviceIDs(platform: Handle, kinds: u64, room: u32, devices: *mut Handle, count: *mut u32) -> i32;
        fn clGetDeviceInfo(device: Handle, name: u32, room: usize, value: *mut c_void, size: *mut usize) -> i32;
        fn clCreateSubDevices(device: Handle, how: *const isize, room: u32, parts: *mut Handle, count: *mut u32) -> i32;
        fn clCreateContext(
            properties: *const isize, count: u32, devices: *const Handle, notify: Unused, data: Unused, status: *mut i32
        ) -> Handle;
        fn clCreateCommandQueue(context: Handle, device: Handle, properties: u64, status: *mut i32) -> Handle;
        fn clCreateBuffer(context: Handle, flags: u64, size: usize, host: *mut c_void, status: *mut i32) -> Handle;
        fn clCreateImage(
            context: Handle, flags: u64, format: *const ImageFormat, shape: *const ImageShape, host: *const u8,
            status: *mut i32
        ) -> Handle;
        fn clGetSupportedImageFormats(
            context: Handle, flags: u64, kind: u32, room: u32, formats: *mut ImageFormat, count: *mut u32
        ) -> i32;
        fn clCreateProgramWithSource(
            context: Handle, count: u32, strings: *const *const c_char, lengths: *const usize, status: *mut i32
        ) -> Handle;
        fn clCreateProgramWithBinary(
            context: Handle, count: u32, devices: *const Handle, lengths: *const usize, binaries: *const *const u8,
            statuses: *mut i32, status: *mut i32
        ) -> Handle;
        fn clBuildProgram(
            program: Handle, count: u32, devices: *const Handle, options: *const c_char, notify: Unused, data: Unused
        ) -> i32;
        fn clGetProgramInfo(program: Handle, name: u32, room: usize, value: *mut c_void, size: *mut usize) -> i32;
        fn clGetProgramBuildInfo(
            program: Handle, device: Handle, name: u32, room: usize, value: *mut c_void, size: *mut usize
        ) -> i32;
        fn clCreateKernel(program: Handle, name: *const c_char, status: *mut i32) -> Handle;
        fn clCreateSampler(context: Handle, normalized: u32, addressing: u32, filter: u32, status: *mut i32) -> Handle;
        fn clGetKernelInfo(kernel: Handle, name: u32, room: usize, value: *mut c_void, size: *mut usize) -> i32;
        fn clGetKernelArgInfo(
            kernel: Handle, index: u32, name: u32, room: usize, value: *mut c_void, size: *mut usize
        ) -> i32;
        fn clGetKernelWorkGroupInfo(
            kernel: Handle, device: Handle, name: u32, room: usize, value: *mut c_void, size: *mut usize
        ) -> i32;
        fn clSetKernelArg(kernel: Handle, index: u32, size: usize, value: *const c_void) -> i32;
        fn clEnqueueNDRangeKernel(
            queue: Handle, kernel: Handle, rank: u32, offset: *const usize, global: *const usize, local: *const usize,
            waits: u32, wait_for: *const Handle, event: *mut Handle
        ) -> i32;
        fn clEnqueueWriteBuffer(
            queue: Handle, buffer: Handle, blocking: u32, offset: usize, size: usize, from: *const u8,
            waits: u32, wait_for: *const Handle, event: *mut Handle
        ) -> i32;
        fn clEnqueueReadBuffer(
            queue: Handle, buffer: Handle, blocking: u32, offset: usize, size: usize, to: *mut u8,
            waits: u32, wait_for: *const Handle, event: *mut Handle
        ) -> i32;
        fn clEnqueueCopyBuffer(
            queue: Handle, from: Handle, to: Handle, from_offset: usize, to_offset: usize, size: usize,
            waits: u32, wait_for: *const Handle, event: *mut Handle
        ) -> i32;
        fn clEnqueueFillBuffer(
            queue: Handle, buffer: Handle, pattern: *const u8, pattern_size: usize, offset: usize, size: usize,
            waits: u32, wait_for: *const Handle, event: *mut Handle
        ) -> i32;
        fn clEnqueueCopyBufferToImage(
            queue: Handle, buffer: Handle, image: Handle, offset: usize, origin: *const [usize; 3],
            region: *const [usize; 3], waits: u32, wait_for: *const Handle, event: *mut Handle
        ) -> i32;
        fn clEnqueueCopyImageToBuffer(
            queue: Handle, image: Handle, buffer: Handle, origin: *const [usize; 3], region: *const [usize; 3],
            offset: usize, waits: u32, wait_for: *const Handle, event: *mut Handle
        ) -> i32;
        fn clEnqueueMapBuffer(
            queue: Handle, buffer: Handle, blocking: u32, flags: u64, offset: usize, size: usize,
            waits: u32, wait_for: *const Handle, event: *mut Handle, status: *mut i32
        ) -> *mut u8;
        fn clEnqueueUnmapMemObject(
            queue: Handle, buffer: Handle, mapping: *mut u8, waits: u32, wait_for: *const Handle, event: *mut Handle
        ) -> i32;
        fn clGetExtensionFunctionAddressForPlatform(platform: Handle, name: *const c_char) -> *mut c_void;
        fn clFlush(queue: Handle) -> i32;
        fn clFinish(queue: Handle) -> i32;
        fn clWaitForEvents(count: u32, events: *const Handle) -> i32;
        fn clSetEventCallback(event: Handle, state: i32, notify: EventCallback, data: *mut c_void) -> i32;
        fn clGetEventInfo(event: Handle, name: u32, room: usize, value: *mut c_void, size: *mut usize) -> i32;
        fn clGetEventProfilingInfo(event: Handle, name: u32, room: usize, value: *mut c_void, size: *mut usize) -> i32;
        fn clReleaseContext(context: Handle) -> i32;
        fn clReleaseCommandQueue(queue: Handle) -> i32;
        fn clReleaseMemObject(buffer: Handle) -> i32;
        fn clReleaseProgram(program: Handle) -> i32;
        fn clReleaseKernel(kernel: Handle) -> i32;
        fn clReleaseSampler(sampler: Handle) -> i32;
        fn clReleaseEvent(event: Handle) -> i32;
    }
}

pub static DRIVER: Unforkable<(Api, PathBuf)> = Unforkable::new("OpenCL");

impl Api {
    pub fn get() -> Result<&'static Self> {
        Ok(&Self::load()?.0)
    }

    /// The name or path that it was loaded by.
    pub fn library() -> Result<&'static Path> {
        Ok(&Self::load()?.1)
    }

    fn load() -> Result<&'static (Self, PathBuf)> {
        DRIVER.get(search::load)
    }

    pub fn check(&self, what: &str, status: i32) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(failure(&format!("{what} failed"), status)) }
    }

    /// Asks a `clGet...Info` function for the size of a value, and then for the value.
    pub fn query(&self, what: &str, get: impl Fn(usize, *mut c_void, *mut usize) -> i32) -> Result<Vec<u8>> {
        let mut size = 0;
        self.check(what, get(0, null_mut(), &mut size))?;
        let mut value = vec![0; size];
        if size > 0 {
            self.check(what, get(size, value.as_mut_ptr().cast(), null_mut()))?;
        }
        Ok(value)
    }
}

/// A queried unsigned integer of any width. Every supported host is little-endian.
pub fn integer(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// One reference to an OpenCL object. The driver keeps the object for as long as others need it.
pub struct Object {
    pub handle: Handle,
    release: unsafe extern "C" fn(Handle) -> i32,
}

impl Object {
    /// # Safety
    /// `handle` must be a reference that the caller owns, of the kind that `release` takes.
    pub unsafe fn new(handle: Handle, release: unsafe extern "C" fn(Handle) -> i32) -> Self {
        Self { handle, release }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        if DRIVER.is_inherited() {
            return;
        }
        // SAFETY: `new` was given this reference to release. Nothing can be done about a failure.
        unsafe { (self.release)(self.handle) };
    }
}

/// Calls a `clCreate...` function, whose last argument is its status, and owns the result.
macro_rules! create {
    ($api:expr, $name:ident($($argument:expr),*), $release:ident) => {{
        let mut status = 0;
        let handle = ($api.$name)($($argument,)* &mut status);
        $api.check(stringify!($name), status).map(|()| $crate::opencl::api::Object::new(handle, $api.$release))
    }};
}
pub(super) use create;

/// The names of statuses -1 and down.
const RUN_TIME_STATUSES: &str = "DEVICE_NOT_FOUND DEVICE_NOT_AVAILABLE COMPILER_NOT_AVAILABLE \
    MEM_OBJECT_ALLOCATION_FAILURE OUT_OF_RESOURCES OUT_OF_HOST_MEMORY PROFILING_INFO_NOT_AVAILABLE MEM_COPY_OVERLAP \
    IMAGE_FORMAT_MISMATCH IMAGE_FORMAT_NOT_SUPPORTED BUILD_PROGRAM_FAILURE MAP_FAILURE MISALIGNED_SUB_BUFFER_OFFSET \
    EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST COMPILE_PROGRAM_FAILURE LINKER_NOT_AVAILABLE LINK_PROGRAM_FAILURE \
    DEVICE_PARTITION_FAILED KERNEL_ARG_INFO_NOT_AVAILABLE";

/// The names of statuses -30 and down, after `CL_INVALID_`.
const INVALID_STATUSES: &str = "VALUE DEVICE_TYPE PLATFORM DEVICE CONTEXT QUEUE_PROPERTIES COMMAND_QUEUE HOST_PTR \
    MEM_OBJECT IMAGE_FORMAT_DESCRIPTOR IMAGE_SIZE SAMPLER BINARY BUILD_OPTIONS PROGRAM PROGRAM_EXECUTABLE KERNEL_NAME \
    KERNEL_DEFINITION KERNEL ARG_INDEX ARG_VALUE ARG_SIZE KERNEL_ARGS WORK_DIMENSION WORK_GROUP_SIZE WORK_ITEM_SIZE \
    GLOBAL_OFFSET EVENT_WAIT_LIST EVENT OPERATION GL_OBJECT BUFFER_SIZE MIP_LEVEL GLOBAL_WORK_SIZE PROPERTY \
    IMAGE_DESCRIPTOR COMPILER_OPTIONS LINKER_OPTIONS DEVICE_PARTITION_COUNT PIPE_SIZE DEVICE_QUEUE SPEC_ID";

/// Such as "clFinish failed with CL_OUT_OF_RESOURCES (-5)".
pub fn failure(what_happened: &str, status: i32) -> Error {
    let cause = format!("{what_happened} with {}", status_text(status));
    match status {
        MEM_OBJECT_ALLOCATION_FAILURE => Error::Limit(format!("the device is out of memory: {cause}")),
        OUT_OF_HOST_MEMORY => Error::Limit(format!("the driver is out of host memory: {cause}")),
        _ => Error::Driver(cause),
    }
}

pub fn status_text(status: i32) -> String {
    let named = |names: &str, first: i64, prefix: &str| {
        let name = names.split(' ').nth(usize::try_from(first - i64::from(status)).ok()?)?;
        Some(format!("{prefix}{name} ({status})"))
    };
    named(RUN_TIME_STATUSES, -1, "CL_")
        .or_else(|| named(INVALID_STATUSES, -30, "CL_INVALID_"))
        .or_else(|| named("MAX_SIZE_RESTRICTION_EXCEEDED", -72, "CL_"))
        .or_else(|| named("PLATFORM_NOT_FOUND_KHR", PLATFORM_NOT_FOUND_KHR.into(), "CL_"))
        .unwrap_or_else(|| format!("the vendor's status {status}"))
}

#[cfg(test)]
mod tests {
    use super::status_text;

    #[test]
    fn statuses_have_the_names_that_the_specification_gives() {
        assert_eq!(status_text(-5), "CL_OUT_OF_RESOURCES (-5)");
        assert_eq!(status_text(-19), "CL_KERNEL_ARG_INFO_NOT_AVAILABLE (-19)");
        assert_eq!(status_text(-54), "CL_INVALID_WORK_GROUP_SIZE (-54)");
        assert_eq!(status_text(-71), "CL_INVALID_SPEC_ID (-71)");
        assert_eq!(status_text(-72), "CL_MAX_SIZE_RESTRICTION_EXCEEDED (-72)");
        assert_eq!(status_text(-1001), "CL_PLATFORM_NOT_FOUND_KHR (-1001)");
        assert_eq!(status_text(-20), "the vendor's status -20");
    }
}
