//! Hand-written plans, on every back end that is present.

mod building;
mod caching;
mod errors;
mod examining;
mod faults;
mod forking;
mod plans;
mod process;
mod running;
mod selecting;
mod watching;

use std::sync::Arc;
use tensmith_plan::Plan;
use tensmith_runtime::{Cache, Device, DeviceSpec, Error, Executable, Options, Result, open};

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
