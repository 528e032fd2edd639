//! Launches kernels that use what CUDA has from `sm_90` on: tile maps, and starting before the last kernel has ended.

use crate::cuda::api::{Address, Api, Launch, paths};
use crate::library::{self, Handle, Missing, symbols};
use crate::{Error, Result};
use std::ffi::c_void;
use std::ptr::without_provenance_mut;
use std::sync::OnceLock;
use tensmith_plan::{Sym, TileMap};

const ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION: i32 = 6;
/// The first driver whose graphs can hold such a launch.
const EARLY_STARTS_FROM: (i32, i32) = (12, 3);
/// A `CUgraphEdgeData`, from the programmatic port and of the programmatic type.
const PROGRAMMATIC_EDGE: [u8; 8] = [1, 0, 1, 0, 0, 0, 0, 0];
const MAP_FLOAT16: i32 = 6;
const MAP_SWIZZLE_128B: i32 = 3;
const MAP_L2_PROMOTION_128B: i32 = 2;
const HALF_BYTES: i64 = 2;

/// A `CUtensorMap`.
#[repr(C, align(128))]
pub struct Encoded([u64; 16]);

/// A `CUlaunchAttribute`.
#[repr(C)]
struct Attribute {
    id: i32,
    value: [u64; 8],
}

/// A `CUlaunchConfig`.
#[repr(C)]
struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    attributes: *const Attribute,
    count: u32,
}

symbols! {
    /// Drivers for older GPUs may lack these.
    struct Functions {
        fn cuTensorMapEncodeTiled(
            map: *mut Encoded, dtype: i32, rank: u32, start: *mut c_void, extents: *const u64, strides: *const u64,
            tile: *const u32, steps: *const u32, interleave: i32, swizzle: i32, promotion: i32, fill: i32
        ) -> i32;
    }
}

symbols! {
    struct EarlyFunctions {
        fn cuLaunchKernelEx(
            config: *const c_void, function: Handle, arguments: *mut *mut c_void, extra: *mut *mut c_void
        ) -> i32;
        fn cuGraphAddDependencies_v2(
            graph: Handle, from: *const Handle, to: *const Handle, edges: *const [u8; 8], count: usize
        ) -> i32;
    }
}

fn functions() -> std::result::Result<&'static Functions, &'static Missing> {
    static FOUND: OnceLock<std::result::Result<Functions, Missing>> = OnceLock::new();
    let help = "kernels for sm_90 and later need a driver for CUDA 12";
    let load = || library::load("the CUDA driver", paths(), help, Functions::resolve).map(|(found, _)| found);
    FOUND.get_or_init(load).as_ref()
}

/// The map over the buffer at `address`, for a launch with these scalars.
pub fn encode(api: &Api, map: &TileMap, address: Address, scalars: &[i64]) -> Result<Encoded> {
    let functions = functions()?;
    // An empty operand is never copied from, and an axis of one element has no stride, but the driver wants both.
    let extents = map.extents.each_ref().map(|extent| extent.eval(scalars).max(1) as u64);
    let bytes = |size: &Sym| size.eval(scalars).saturating_mul(HALF_BYTES);
    let strides = map.strides.each_ref().map(|stride| bytes(stride).max(16) as u64);
    if let Some(extent) = extents.iter().find(|&&extent| extent > i32::MAX as u64) {
        return Err(Error::Limit(format!(
            "an operand has an axis of {extent} elements, but the limit is {}",
            i32::MAX
        )));
    }
    let start = without_provenance_mut(address.wrapping_add_signed(bytes(&map.offset)) as usize);
    let (mut encoded, tile, steps) = (Encoded([0; 16]), [map.tile[0], map.tile[1], 1], [1; 3]);
    // SAFETY: each array has as many entries as a rank of three asks, and `start` is only stored.
    let status = unsafe {
        (functions.cuTensorMapEncodeTiled)(
            &mut encoded,
            MAP_FLOAT16,
            3,
            start,
            extents.as_ptr(),
            strides.as_ptr(),
            tile.as_ptr(),
            steps.as_ptr(),
            0,
            MAP_SWIZZLE_128B,
            MAP_L2_PROMOTION_128B,
            0,
        )
    };
    api.check("cuTensorMapEncodeTiled", status).map(|()| encoded)
}

/// The means to start a kernel before the last has ended. That kernel must wait for it, before it touches memory.
pub struct EarlyStarts(EarlyFunctions);

impl EarlyStarts {
    /// `None` if the driver is too old.
    pub fn of(api: &Api) -> Option<&'static Self> {
        static FOUND: OnceLock<Option<EarlyStarts>> = OnceLock::new();
        let load = || library::load("the CUDA driver", paths(), "", EarlyFunctions::resolve).ok();
        let is_new = || crate::cuda::version(api).is_ok_and(|version| version >= EARLY_STARTS_FROM);
        FOUND.get_or_init(|| is_new().then(load)?.map(|(found, _)| Self(found))).as_ref()
    }

    /// # Safety
    /// As for `cuLaunchKernel`.
    pub unsafe fn launch(&self, launch: &Launch, stream: Handle) -> i32 {
        let &Launch { function, grid, block, shared_bytes, arguments, extra } = launch;
        let attribute = Attribute { id: ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, value: [1, 0, 0, 0, 0, 0, 0, 0] };
        let config = Config { grid, block, shared_bytes, stream, attributes: &attribute, count: 1 };
        // SAFETY: the configuration outlives the call, and the caller answers for the rest.
        unsafe { (self.0.cuLaunchKernelEx)((&raw const config).cast(), function, arguments, extra) }
    }

    /// Puts one node after another.
    ///
    /// # Safety
    /// Both must be kernels of that graph.
    pub unsafe fn join(&self, graph: Handle, [from, to]: [Handle; 2]) -> i32 {
        // SAFETY: each pointer is to one item, and the caller answers for the handles.
        unsafe { (self.0.cuGraphAddDependencies_v2)(graph, &from, &to, &PROGRAMMATIC_EDGE, 1) }
    }
}
