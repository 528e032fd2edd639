//! Runs plans on the CPU, OpenCL and CUDA. Drivers and compilers are found at run time, on first use.
//!
//! A plan is a program: its structure and sizes are checked, but its kernels run with the rights of the process.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

#![cfg_attr(not(feature = "arrays"), allow(dead_code, unused_imports))]

mod cache;
mod cpu;
mod cuda;
mod device;
pub mod doctor;
mod driver;
mod error;
mod executor;
mod failure;
mod fit;
mod folders;
mod fork;
mod host;
mod layout;
mod library;
mod local;
mod opencl;
mod parallel;
mod prebuild;
mod program;
mod resident;
mod select;
mod validate;
mod watch;

pub use cache::{Cache, Key, Store};
pub use cpu::{cc_flags, has_c_compiler};
pub use cuda::nvrtc;
pub use device::{Device, DeviceInfo, Executable, Options, Progress, Stats};
pub use driver::wall_times;
pub use error::{Error, Result};
pub use failure::{BuildError, shell_word};
pub use fit::{flaw, misfit, needs};
pub use fork::Process;
pub use prebuild::prebuild;
pub use program::{Argument, Dispatch, Edge, Element, Parameter, ParameterKind, Program, Prototype, Sampler, Sources};
pub use resident::{Keeper, Resident, Storage, through_host};
pub use select::{Absent, DeviceSpec, Listing, list, open, open_usable_cuda};
pub use watch::{Activity, Labels, Watch};

#[cfg(target_endian = "big")]
compile_error!("tensors and kernel arguments are laid out for little-endian hosts");
