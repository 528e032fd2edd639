//! A worker's device behaves as one in this process does.

use crate::plans::*;
use crate::{devices, failure, launcher, open, options};
use std::sync::Mutex;
use tensmith_plan::{Role, Tensor};
use tensmith_remote::worker;
use tensmith_runtime::{Cache, DeviceSpec, Error, Options};

#[test]
fn tensors_of_any_size_go_and_come_back() {
    for device in devices() {
        let mut executable = load(&*device).unwrap();
        for n in [3, 0, 16_000, 17_000, 1_000_000, 1] {
            assert_looks_up(executable.as_mut(), n);
        }
    }
}

#[test]
fn a_large_constant_arrives_whole() {
    let Some(device) = open(DeviceSpec::Cpu, &launcher()) else { return };
    let table: Vec<i32> = (0..1_000_000).collect();
    let mut plan = lookup_with(&*device, "a[i] = b[999999 - i];");
    (plan.buffers[1].role, plan.buffers[1].bytes) = (Role::Constant(vector(&table)), 4_000_000.into());
    let mut executable = device.load(plan, &|_, _| {}).unwrap();
    assert_eq!(run(executable.as_mut(), &[0, 0]).unwrap(), [1_000_000, 999_999]);
}

#[test]
fn progress_and_times_come_back() {
    for device in devices() {
        let seen = Mutex::new(Vec::new());
        let progress = |ready, total| seen.lock().unwrap().push((ready, total));
        let mut executable = device.load(lookup_with(&*device, ""), &progress).unwrap();
        assert!(seen.lock().unwrap().contains(&(2, 2)));
        assert_eq!(executable.stats().built, 2);
        executable.set_inputs(&[vector(&[1, 2])]).unwrap();
        assert_eq!(executable.time(7).unwrap().len(), 7);
        assert_eq!(executable.profile(3).unwrap().len(), 2);
    }
}

#[test]
fn each_error_comes_whole_from_its_own_call_and_costs_nothing() {
    for device in devices() {
        let mut executable = load(&*device).unwrap();
        assert!(matches!(failure(executable.run(), &["inputs"]), Error::Usage(_)));
        let floats = Tensor::from_slice(&[1], &[1f32]).unwrap();
        assert!(matches!(failure(executable.set_inputs(&[floats]), &["convert it to i32"]), Error::Input(_)));
        assert!(matches!(failure(run(executable.as_mut(), &[9]), &["out of range"]), Error::Fault(_)));
        let unbuilt = failure(load_with(&*device, "no_such_name;"), &["no_such_name", "Add shift"]);
        assert!(matches!(unbuilt, Error::Build(_)));
        assert_looks_up(executable.as_mut(), 4);
    }
}

#[test]
fn threads_share_one_worker() {
    let Some(device) = open(DeviceSpec::Cpu, &launcher()) else { return };
    std::thread::scope(|scope| {
        for thread in 0..3 {
            let device = &*device;
            scope.spawn(move || {
                let mut executable = load(device).unwrap();
                (0..100).for_each(|round| assert_looks_up(executable.as_mut(), thread * 100 + round));
            });
        }
    });
}

#[test]
fn options_reach_the_worker() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options { threads: Some(1), cache: Cache::At(folder.path().into()), ..options() };
    let built = || {
        let device = worker::open(DeviceSpec::Cpu, &options, &launcher()).unwrap();
        assert_eq!(device.info().target.units, 1);
        load(&*device).unwrap().stats().built
    };
    assert_eq!([built(), built()], [2, 0]);
    assert!(folder.path().read_dir().unwrap().next().is_some());
}

#[test]
fn a_worker_finds_what_this_process_does() {
    let cpu = tensmith_runtime::open(DeviceSpec::Cpu, &options()).unwrap();
    assert!(worker::list(&launcher()).unwrap().devices.contains(cpu.info()));
    assert!(worker::examine(&launcher()).unwrap().iter().any(|finding| finding.kind == "cpu"));
    let absent = worker::open(DeviceSpec::OpenCl(Some(99)), &options(), &launcher());
    assert!(matches!(absent, Err(Error::Unavailable { .. })));
}

#[test]
fn a_panic_in_the_progress_callback_leaves_the_device_usable() {
    let Some(device) = open(DeviceSpec::Cpu, &launcher()) else { return };
    let load = || device.load(lookup_with(&*device, ""), &|_, _| panic!("the caller's own bug")).is_ok();
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(load)).is_err());
    assert_works(&*device);
}
