use crate::plans::*;
use crate::process::alone;
use crate::{devices, load, options, present};
use std::panic::{AssertUnwindSafe, catch_unwind};
use tensmith_runtime::{Cache, DeviceSpec, Error, Result, open};

/// A child that is still there after this long has hung.
const DEADLINE_SECONDS: u32 = 120;

/// The parent's copy of `value` is given back.
fn in_forked_child<T>(value: T, body: impl FnOnce(T)) -> T {
    let mut status = -1;
    // SAFETY: the child runs only the code under test, and leaves without returning to the test harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(DEADLINE_SECONDS);
            libc::_exit(catch_unwind(AssertUnwindSafe(|| body(value))).is_err().into());
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
    value
}

#[track_caller]
fn assert_names_fork<T>(result: Result<T>) {
    let error = result.err().expect("it should fail");
    assert!(matches!(&error, Error::Lost { cause, help: Some(_), .. } if cause.contains("after fork")), "{error}");
}

#[test]
fn after_fork_the_cpu_works_and_drivers_fail_at_once() {
    alone(|_| {
        for device in devices() {
            let mut executable = load(&device, lookup(&device)).unwrap();
            assert_looks_up(&mut *executable, 1009);
            let (_, mut executable) = in_forked_child((device, executable), |(device, mut executable)| {
                let spec = device.info().id.parse().unwrap();
                if spec == DeviceSpec::Cpu {
                    assert_looks_up(&mut *executable, 2003);
                    assert_looks_up(&mut *load(&device, lookup(&device)).unwrap(), 2003);
                } else {
                    assert_names_fork(executable.run());
                    assert_names_fork(executable.outputs());
                    assert_names_fork(executable.set_inputs(&[vector(&[0])]));
                    assert_names_fork(load(&device, lookup(&device)));
                    assert_names_fork(open(spec, &options(Cache::Off)));
                }
            });
            assert_looks_up(&mut *executable, 5);
        }
    });
}

#[test]
fn a_child_may_use_a_driver_that_its_parent_never_loaded() {
    alone(|_| {
        in_forked_child(open(DeviceSpec::Cpu, &options(Cache::Off)).unwrap(), |_| {
            if let Some(device) = present(open(DeviceSpec::OpenCl(None), &options(Cache::Off))) {
                assert_looks_up(&mut *load(&device, lookup(&device)).unwrap(), 5);
            }
        });
    });
}
