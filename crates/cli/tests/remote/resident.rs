//! Tensors that stay in a worker, and calls that are not waited for.

use crate::plans::*;
use crate::{OPENCL, devices, failure, launcher, open, script};
use tensmith_fake_opencl::{FakeOpenCl, Fault, Site};
use tensmith_plan::DType;
use tensmith_remote::worker::needs_reload;
use tensmith_runtime::{Device, Error, Executable};

fn load_increment(device: &dyn Device, mischief: &str) -> Box<dyn Executable> {
    device.load(increment(device, mischief), &|_, _| {}).unwrap()
}

#[test]
fn results_stay_in_the_worker_and_a_fault_is_its_own_calls_error() {
    for device in devices() {
        let (mut step, mut lookup) = (load_increment(&*device, ""), load(&*device).unwrap());
        assert_counts(&*device, &mut *step, 500);
        let mut indices = vec![device.allocate(DType::I32, &[2, 3]).unwrap().reshaped(&[6]).unwrap()];
        for expected in [11, 21, 31, 41] {
            assert_eq!(values(&lookup.call(&indices).unwrap()[0]), [expected; 6]);
            indices = step.call(&indices).unwrap();
        }
        assert!(matches!(failure(lookup.call(&indices), &["out of range"]), Error::Fault(_)));
        let large = device.upload(&vector(&vec![3; 1 << 20])).unwrap();
        assert!(values(&device.duplicate(&large).unwrap()) == vec![3; 1 << 20]);
        device.wait().unwrap();
    }
}

#[test]
fn a_crash_among_queued_calls_names_its_kernel_and_loses_the_tensors() {
    for device in devices() {
        let mut plan = increment(&*device, "if (a[i] == 3) c[a[i] * -300000000000] = 1;");
        let tensmith_plan::Step::Launch(launch) = &mut plan.steps[0];
        launch.nodes = vec!["Add culprit".into()];
        let (mut bad, mut good) = (device.load(plan, &|_, _| {}).unwrap(), load_increment(&*device, ""));
        let first = good.call(&bad.call(&[vector(&[0]).into()]).unwrap()).unwrap();
        // The crash may be found by any call that comes after it.
        let crashed =
            good.call(&first).and_then(|x| bad.call(&x)).and_then(|x| good.call(&x)).and_then(|x| x[0].download());
        failure(crashed, &["SIGSEGV", "running kernel add (Add culprit)"]);
        assert!(first[0].is_lost() && needs_reload(&failure(good.call(&first), &["lost earlier"])));

        let mut again = load_increment(&*device, "");
        assert!(!needs_reload(&failure(again.call(&first), &["i32 tensor of shape 1 was lost", "Add culprit"])));
        assert_counts(&*device, &mut *again, 3);
    }
}

#[test]
fn a_failure_that_was_not_waited_for_is_told_by_all_that_follows_from_it() {
    let Some(fake) = FakeOpenCl::build() else { return };
    let Some(device) = open(OPENCL, &script(r#"TENSMITH_OPENCL="$1" exec "$0""#, fake.library())) else { return };
    let mut step = load_increment(&*device, "");
    let sound = step.call(&[vector(&[1]).into()]).unwrap();
    fake.once(Site::Launch, Fault::OUT_OF_MEMORY);
    let failed = step.call(&sound).unwrap();
    let later = step.call(&failed).unwrap();
    failure(device.wait(), &["out of memory", "kernel add (Add one)"]);
    failure(later[0].download(), &["out of memory", "kernel add (Add one)"]);
    assert_eq!(values(&step.call(&sound).unwrap()[0]), [3]);
    device.wait().unwrap();
}

#[test]
fn dropped_tensors_are_freed() {
    let Some(fake) = FakeOpenCl::build() else { return };
    let Some(device) = open(OPENCL, &script(r#"TENSMITH_OPENCL="$1" exec "$0""#, fake.library())) else { return };
    let mut step = load_increment(&*device, "");
    assert_counts(&*device, &mut *step, 10);
    fake.always(Site::Allocate, Fault::OUT_OF_MEMORY);
    assert_counts(&*device, &mut *step, 200);
}

#[test]
fn threads_share_a_workers_tensors() {
    let Some(device) = open(tensmith_runtime::DeviceSpec::Cpu, &launcher()) else { return };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_counts(&*device, &mut *load_increment(&*device, ""), 200));
        }
    });
}
