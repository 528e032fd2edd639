//! Hand-written plans, on every back end that is present.

mod building;
mod caching;
mod errors;
mod examining;
mod faults;
mod forking;
mod images;
mod mounts;
mod phones;
mod plans;
mod process;
mod replaying;
mod resident;
mod running;
mod selecting;
mod watching;

use std::path::Path;
use std::sync::Arc;
use tensmith_fake_opencl::FakeOpenCl;
use tensmith_plan::{Backend, Plan};
use tensmith_runtime::{Cache, Device, DeviceSpec, Error, Executable, Options, Result, list, open};

/// A missing driver is reported, and is a failure under CI.
fn present<T>(result: Result<T>) -> Option<T> {
    match result {
        Err(error @ Error::Unavailable { .. }) if std::env::var_os("CI").is_none() => {
            eprintln!("skipped: {error}");
            None
        }
        result => Some(result.unwrap()),
    }
}

/// The CPU, OpenCL and CUDA. CI is not expected to have a GPU.
fn devices_with(options: &Options) -> Vec<Arc<dyn Device>> {
    let cuda = open(DeviceSpec::Cuda(0), options).inspect_err(|error| eprintln!("skipped: {error}")).ok();
    let others = [DeviceSpec::Cpu, DeviceSpec::OpenCl(None)].map(|spec| present(open(spec, options)));
    others.into_iter().chain([cuda]).flatten().collect()
}

fn devices() -> Vec<Arc<dyn Device>> {
    devices_with(&options(Cache::Off))
}

/// Runs `body` on the system's OpenCL devices, on Oclgrind and on Intel's CPU runtime, with `variables` set.
fn on_each_opencl_driver(variables: &[(&str, &str)], body: impl Fn(Arc<dyn Device>)) {
    let oclgrind = Some("/usr/lib/oclgrind/liboclgrind-rt-icd.so".into()).filter(|path| Path::new(path).exists());
    let intel = std::env::var("TENSMITH_TEST_INTEL_VENDORS").ok();
    let mut environments = vec![Vec::new()];
    for (name, vendors, is_offered) in
        [("Oclgrind", oclgrind, true), ("Intel's runtime", intel, cfg!(target_arch = "x86_64"))]
    {
        let missing = || Error::Unavailable { cause: format!("{name} is not installed"), help: String::new() };
        if is_offered && let Some(vendors) = present::<String>(vendors.ok_or_else(missing)) {
            environments.push(vec![format!("OCL_ICD_VENDORS={vendors}"), "OCL_ICD_FILENAMES=".into()]);
        }
    }
    let errors = process::with_each_environment(&environments, |_| {
        variables.iter().for_each(|(name, value)| process::set(name, value));
        if present(open(DeviceSpec::OpenCl(None), &options(Cache::Off))).is_some() {
            for info in list().devices.iter().filter(|info| info.target.backend == Backend::OpenCl) {
                eprintln!("on {}", info.driver);
                body(open(info.id.parse().unwrap(), &options(Cache::Off)).unwrap());
            }
        }
    });
    // Oclgrind only prints what it finds, with the kernel that did it.
    assert!(!errors.unwrap_or_default().contains("Kernel:"));
}

/// Runs `body` in a process of its own, on the fake driver as `pose` has set it up.
fn with_fake_as(pose: impl FnOnce(&FakeOpenCl), body: impl FnOnce(&FakeOpenCl, Arc<dyn Device>)) {
    process::alone(|folder| {
        let Some(fake) = FakeOpenCl::build() else { return };
        pose(&fake);
        process::set("TENSMITH_OPENCL", fake.library());
        // The fake passes calls on. A GPU's driver has no command buffers, and its limits for a kernel are not heeded.
        let pocl = list().devices.into_iter().find(|info| info.driver.contains("Portable Computing Language"));
        let spec = pocl.map_or(DeviceSpec::OpenCl(None), |pocl| pocl.id.parse().unwrap());
        if let Some(device) = present(open(spec, &options(Cache::At(folder.into())))) {
            body(&fake, device);
        }
    });
}

fn load(device: &Arc<dyn Device>, plan: Plan) -> Result<Box<dyn Executable>> {
    device.load(plan, &|_, _| {})
}

fn options(cache: Cache) -> Options {
    Options { cache, ..Options::default() }
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, words: &str) {
    let message = result.err().expect("it should fail").to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}
