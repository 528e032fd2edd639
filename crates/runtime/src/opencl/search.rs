//! Where an OpenCL library may be, and how its functions are reached.

use super::api::Api;
use crate::host;
use crate::library::{self, Find, Missing};
use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

pub(super) const INSTALL_HELP: &str = if cfg!(target_os = "android") {
    "not every phone has OpenCL, and an app that targets API 31 or later can load only the libraries that its manifest \
     names in `uses-native-library` elements; TENSMITH_OPENCL names a library to load"
} else {
    "install your GPU's OpenCL driver, or PoCL for the CPU (on Debian, `apt install pocl-opencl-icd`); \
     TENSMITH_OPENCL names a library to load"
};

const ANDROID_NAMES: [&str; 6] =
    ["libOpenCL.so", "libGLES_mali.so", "libmali.so", "libOpenCL-pixel.so", "libOpenCL-car.so", "libPVROCL.so"];

pub(super) fn load() -> Result<(Api, PathBuf), Missing> {
    library::load("OpenCL", paths(), INSTALL_HELP, resolve)
}

/// The loader in NVIDIA's toolkit splits its list of drivers in place, at its first call. Without this, every worker and
/// other child of the process would then find only the first driver.
pub(super) fn keeping_variable<T>(name: &CStr, first_call: impl FnOnce() -> T) -> T {
    // SAFETY: the name is a C string, and so is the value unless it is null.
    let (place, before) = unsafe {
        let place = libc::getenv(name.as_ptr());
        (place, if place.is_null() { Vec::new() } else { CStr::from_ptr(place).to_bytes().to_vec() })
    };
    let result = first_call();
    // SAFETY: the value is still at that place, so it has those bytes. Only those that the loader wrote are written.
    unsafe {
        if libc::getenv(name.as_ptr()) == place {
            for (at, byte) in before.into_iter().enumerate().filter(|&(at, _)| *place.add(at) == 0) {
                *place.add(at) = byte as c_char;
            }
        }
    }
    result
}

fn paths() -> Vec<PathBuf> {
    if let Some(path) = host::path_variable("TENSMITH_OPENCL") {
        vec![path]
    } else if cfg!(target_os = "android") {
        android_paths(Path::new("/system"))
    } else if cfg!(target_os = "macos") {
        vec!["/System/Library/Frameworks/OpenCL.framework/OpenCL".into()]
    } else {
        vec!["libOpenCL.so.1".into(), "libOpenCL.so".into()]
    }
}

/// The bare names go first, as they are what an app's manifest allows.
fn android_paths(system: &Path) -> Vec<PathBuf> {
    let lib = if cfg!(target_pointer_width = "64") { "lib64" } else { "lib" };
    let (vendor, system) = (system.join("vendor").join(lib), system.join(lib));
    let folders = [PathBuf::new(), vendor.clone(), vendor.join("egl"), system.clone(), system.join("egl")];
    folders.iter().flat_map(|folder| ANDROID_NAMES.map(|name| folder.join(name))).collect()
}

/// Google's libraries for Pixels and cars are shims, which must be turned on and then hand out each function.
fn resolve(find: Find) -> Result<Api, String> {
    let (Ok(enable), Ok(hand_out)) = (find(c"enableOpenCL"), find(c"loadOpenCLPointer")) else {
        return Api::resolve(find);
    };
    type HandOut = unsafe extern "C" fn(*const c_char) -> *mut c_void;
    // SAFETY: these are the two functions' prototypes, and the library is never unloaded.
    let hand_out = unsafe {
        transmute::<NonNull<c_void>, unsafe extern "C" fn()>(enable)();
        transmute::<NonNull<c_void>, HandOut>(hand_out)
    };
    Api::resolve(&|name: &CStr| {
        // SAFETY: the shim is on, and the name is a C string.
        let function = NonNull::new(unsafe { hand_out(name.as_ptr()) });
        function.ok_or_else(|| format!("loadOpenCLPointer has no {}", name.to_string_lossy()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use tensmith_fake_opencl::FakeOpenCl;

    #[test]
    fn the_android_search_passes_over_what_is_absent_or_broken_and_takes_a_shim() {
        let (Some(fake), system) = (FakeOpenCl::build(), tempfile::tempdir().unwrap()) else { return };
        let (bare, paths) = android_paths(system.path()).into_iter().partition::<Vec<_>, _>(|path| path.is_relative());
        assert_eq!(bare, ANDROID_NAMES.map(PathBuf::from));
        let search = || library::load("OpenCL", paths.clone(), INSTALL_HELP, resolve).map(|(_, path)| path);
        let place = |path: &str| {
            let path = system.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            path
        };

        fs::write(place("vendor/lib64/libOpenCL.so"), "damaged").unwrap();
        let cause = search().unwrap_err().cause;
        assert!(cause.contains("vendor/lib64/libOpenCL.so: file too short"), "{cause}");
        assert!(cause.contains("lib64/egl/libPVROCL.so: not found"), "{cause}");

        // Each of these is earlier in the search than the one before.
        for shim in ["lib64/libOpenCL-car.so", "lib64/libOpenCL-pixel.so"].map(place) {
            fake.build_shim(&shim);
            assert_eq!(search().ok(), Some(shim));
        }
        let mali = place("vendor/lib64/egl/libGLES_mali.so");
        fs::copy(fake.library(), &mali).unwrap();
        assert_eq!(search().ok(), Some(mali));
    }
}
