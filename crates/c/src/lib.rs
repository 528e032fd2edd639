//! `libtensmith`, which runs artifacts and holds no compiler. `include/tensmith.h` is generated from these files.
//!
//! The comments on exported functions are for C, where each pointer's rules are given in place of a safety section.
#![allow(clippy::missing_safety_doc)]

mod dlpack;
mod loaded;
mod model;
mod options;
mod port;
mod status;

use std::ffi::c_char;

/// The release of this library, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn tensmith_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The newest version of the artifact format that this library reads. It reads every earlier one.
#[unsafe(no_mangle)]
pub extern "C" fn tensmith_format_version() -> u32 {
    tensmith_artifact::VERSION
}
