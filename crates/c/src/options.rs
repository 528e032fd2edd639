use crate::status::{Failure, Result, TensmithStatus, c_str, create, destroy, guard};
use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use tensmith_runtime::{Cache, DeviceSpec, Options};

/// How to open a model. Null stands for the defaults wherever options are taken.
#[derive(Clone, Default)]
pub struct TensmithOptions {
    device: Option<DeviceSpec>,
    pub(crate) runtime: Options,
}

impl TensmithOptions {
    pub(crate) fn device(&self) -> Result<DeviceSpec> {
        match (self.device, std::env::var_os("TENSMITH_DEVICE").filter(|name| !name.is_empty())) {
            (None, Some(name)) => {
                name.to_string_lossy().parse().map_err(|error| Failure::usage(format!("in TENSMITH_DEVICE: {error}")))
            }
            (device, _) => Ok(device.unwrap_or_default()),
        }
    }
}

/// # Safety
/// `options` must be null, or be live and in use by no other thread.
unsafe fn change(
    options: *mut TensmithOptions,
    how: impl FnOnce(&mut TensmithOptions) -> Result<()>,
) -> TensmithStatus {
    // SAFETY: the caller's promise.
    guard(|| how(unsafe { options.as_mut() }.ok_or_else(|| Failure::null("options"))?))
}

/// Makes the default options. They may be destroyed once the model is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensmith_options_create(options: *mut *mut TensmithOptions) -> TensmithStatus {
    // SAFETY: the header asks for a place to write to.
    unsafe { create("options", options, || Ok(TensmithOptions::default())) }
}

/// "cpu", "opencl[:N]", "cuda[:N]", or "auto" for the fastest device that the artifact has code for.
///
/// The default is the environment's TENSMITH_DEVICE, or "auto".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensmith_options_set_device(
    options: *mut TensmithOptions,
    device: *const c_char,
) -> TensmithStatus {
    // SAFETY: the header asks for options that no other thread uses, and for a C string.
    unsafe {
        change(options, |options| {
            options.device = Some(c_str(device).ok_or_else(|| Failure::null("device"))?.to_string_lossy().parse()?);
            Ok(())
        })
    }
}

/// How many threads the model takes on a CPU, the caller's among them. Zero, the default, means one a core.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensmith_options_set_threads(options: *mut TensmithOptions, threads: usize) -> TensmithStatus {
    // SAFETY: the header asks for options that no other thread uses.
    unsafe {
        change(options, |options| {
            options.runtime.threads = (threads > 0).then_some(threads);
            Ok(())
        })
    }
}

/// The folder that keeps what an OpenCL driver has built, or null to keep nothing. Others must not be able to write it.
///
/// The default is the environment's TENSMITH_CACHE, or else "tensmith" in the user's cache folder. An Android app has
/// neither, and should name its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensmith_options_set_cache(
    options: *mut TensmithOptions,
    folder: *const c_char,
) -> TensmithStatus {
    // SAFETY: the header asks for options that no other thread uses, and for a C string or null.
    unsafe {
        change(options, |options| {
            options.runtime.cache = match c_str(folder).map(|folder| OsStr::from_bytes(folder.to_bytes())) {
                Some(folder) if folder.is_empty() => return Err(Failure::usage("the cache folder's name is empty")),
                Some(folder) => Cache::At(folder.into()),
                None => Cache::Off,
            };
            Ok(())
        })
    }
}

/// Does nothing to null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensmith_options_destroy(options: *mut TensmithOptions) {
    // SAFETY: the header asks for options from `tensmith_options_create` that no other thread uses.
    unsafe { destroy(options) }
}
