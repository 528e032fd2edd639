//! The part of the CUDA driver API that is used, under the names that `cuda.h` maps its functions to.

use crate::fork::Unforkable;
use crate::library::{self, Handle, Missing, call, symbols, text_at};
use crate::{Error, Result};
use std::ffi::{c_char, c_void};
use std::path::PathBuf;
use std::ptr::null;

pub const ERROR_OUT_OF_MEMORY: i32 = 2;
pub const ERROR_LAUNCH_OUT_OF_RESOURCES: i32 = 701;
/// After one of these (a bad address or instruction, a watchdog's timeout, the end of an MPS client) every call in the
/// process fails.
const STICKY_ERRORS: [i32; 13] = [226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911];

pub const DEVICE_MULTIPROCESSOR_COUNT: i32 = 16;
pub const DEVICE_COMPUTE_CAPABILITY_MAJOR: i32 = 75;
pub const DEVICE_COMPUTE_CAPABILITY_MINOR: i32 = 76;
pub const DEVICE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: i32 = 97;
pub const FUNC_MAX_THREADS_PER_BLOCK: i32 = 0;
pub const FUNC_SHARED_SIZE_BYTES: i32 = 1;
pub const FUNC_MAX_DYNAMIC_SHARED_SIZE_BYTES: i32 = 8;
pub const STREAM_NON_BLOCKING: u32 = 1;
pub const EVENT_DEFAULT: u32 = 0;
pub const EVENT_DISABLE_TIMING: u32 = 2;

pub const INSTALL_HELP: &str = "CUDA needs an NVIDIA GPU and its driver; `nvidia-smi` shows whether they work";

/// A `CUdeviceptr`.
pub type Address = u64;

/// A `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
pub struct Launch {
    pub function: Handle,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub arguments: *mut *mut c_void,
    pub extra: *mut *mut c_void,
}

symbols! {
    struct Api {
        fn cuInit(flags: u32) -> i32;
        fn cuDriverGetVersion(version: *mut i32) -> i32;
        fn cuGetErrorName(status: i32, name: *mut *const c_char) -> i32;
        fn cuGetErrorString(status: i32, text: *mut *const c_char) -> i32;
        fn cuDeviceGetCount(count: *mut i32) -> i32;
        fn cuDeviceGet(device: *mut i32, ordinal: i32) -> i32;
        fn cuDeviceGetName(name: *mut c_char, room: i32, device: i32) -> i32;
        fn cuDeviceGetAttribute(value: *mut i32, attribute: i32, device: i32) -> i32;
        fn cuDeviceTotalMem_v2(bytes: *mut usize, device: i32) -> i32;
        fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32) -> i32;
        fn cuDevicePrimaryCtxRelease_v2(device: i32) -> i32;
        fn cuCtxPushCurrent_v2(context: Handle) -> i32;
        fn cuCtxPopCurrent_v2(context: *mut Handle) -> i32;
        fn cuCtxSynchronize() -> i32;
        fn cuMemAlloc_v2(address: *mut Address, bytes: usize) -> i32;
        fn cuMemFree_v2(address: Address) -> i32;
        fn cuMemcpyHtoDAsync_v2(to: Address, from: *const u8, bytes: usize, stream: Handle) -> i32;
        fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: Address, bytes: usize, stream: Handle) -> i32;
        fn cuMemcpyDtoDAsync_v2(to: Address, from: Address, bytes: usize, stream: Handle) -> i32;
        fn cuMemsetD8Async(to: Address, value: u8, count: usize, stream: Handle) -> i32;
        fn cuModuleLoadData(module: *mut Handle, image: *const u8) -> i32;
        fn cuModuleUnload(module: Handle) -> i32;
        fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char) -> i32;
        fn cuFuncGetAttribute(value: *mut i32, attribute: i32, function: Handle) -> i32;
        fn cuFuncSetAttribute(function: Handle, attribute: i32, value: i32) -> i32;
        fn cuLaunchKernel(
            function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
            shared_bytes: u32, stream: Handle, arguments: *mut *mut c_void, extra: *mut *mut c_void
        ) -> i32;
        fn cuLaunchHostFunc(stream: Handle, function: extern "C" fn(*mut c_void), data: *mut c_void) -> i32;
        fn cuStreamCreate(stream: *mut Handle, flags: u32) -> i32;
        fn cuStreamDestroy_v2(stream: Handle) -> i32;
        fn cuStreamSynchronize(stream: Handle) -> i32;
        fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) -> i32;
        fn cuGraphCreate(graph: *mut Handle, flags: u32) -> i32;
        // The header's `_v2` of this needs a driver for CUDA 12.
        fn cuGraphAddKernelNode(
            node: *mut Handle, graph: Handle, after: *const Handle, count: usize, launch: *const Launch
        ) -> i32;
        fn cuGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64) -> i32;
        fn cuGraphLaunch(executable: Handle, stream: Handle) -> i32;
        fn cuGraphDestroy(graph: Handle) -> i32;
        fn cuGraphExecDestroy(executable: Handle) -> i32;
        fn cuEventCreate(event: *mut Handle, flags: u32) -> i32;
        fn cuEventDestroy_v2(event: Handle) -> i32;
        fn cuEventRecord(event: Handle, stream: Handle) -> i32;
        // The header's `_v2` of this needs a driver for CUDA 12.8. Every driver exports this one.
        fn cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle) -> i32;
    }
}

pub static DRIVER: Unforkable<Api> = Unforkable::new("CUDA");

pub fn paths() -> Vec<PathBuf> {
    vec!["libcuda.so.1".into(), "libcuda.so".into()]
}

impl Api {
    /// The driver, initialised.
    pub fn get() -> Result<&'static Self> {
        let load = || {
            let (api, _) = library::load("the CUDA driver", paths(), INSTALL_HELP, Self::resolve)?;
            // SAFETY: the flags must be zero.
            unsafe { call!(api, cuInit(0)) }.map_err(|error| Missing {
                cause: format!("no CUDA device can be used: {error}"),
                help: INSTALL_HELP,
            })?;
            Ok(api)
        };
        DRIVER.get(load)
    }

    pub fn check(&self, what: &str, status: i32) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let [name, meaning] = [self.cuGetErrorName, self.cuGetErrorString].map(|get| {
            let mut text = null();
            // SAFETY: each gives a static C string, or null for a status that it does not know.
            unsafe {
                get(status, &mut text);
                text_at(text)
            }
        });
        let name = name.unwrap_or_else(|| "an unknown status".into());
        let meaning = meaning.map(|meaning| format!(": {meaning}")).unwrap_or_default();
        let cause = format!("{what} failed with {name} ({status}){meaning}");
        Err(match status {
            ERROR_OUT_OF_MEMORY => Error::Limit(cause),
            _ if STICKY_ERRORS.contains(&status) => {
                Error::lost(cause, Some("CUDA cannot recover from this; only a new process can use it".into()))
            }
            _ => Error::Driver(cause),
        })
    }
}
