use crate::plans::*;
use crate::{devices, devices_with, load};
use std::sync::Mutex;
use std::time::Duration;
use tensmith_plan::*;
use tensmith_runtime::{Cache, Error, Options};

#[test]
fn one_load_serves_shapes_that_grow_shrink_and_are_empty() {
    for device in devices() {
        let mut executable = load(&device, lookup(&device)).unwrap();
        for n in [0, 3, 1, 1009, 3, 3, 0, 600_001, 17] {
            assert_looks_up(&mut *executable, n);
        }
    }
}

#[test]
fn any_number_of_threads_gives_the_same_values() {
    for threads in [1, 2, 5] {
        for device in devices_with(&Options { threads: Some(threads), cache: Cache::Off, watch: None }) {
            let target = &device.info().target;
            if matches!(target.processor, Processor::Cpu { .. }) {
                assert!(target.units as usize <= threads, "{target:?}");
            }
            assert_looks_up(&mut *load(&device, lookup(&device)).unwrap(), 1009);
        }
    }
}

#[test]
fn a_long_chain_of_launches_runs_in_order() {
    for device in devices() {
        let mut executable = load(&device, chain(&device, 302)).unwrap();
        assert_chains(&mut *executable, 302, 37);
        assert_eq!(executable.time(2).unwrap().len(), 2);
    }
}

#[test]
fn a_fault_is_reported_once_and_the_next_run_is_clean() {
    for device in devices() {
        let mut executable = load(&device, lookup(&device)).unwrap();
        let error = run(&mut *executable, &[0, 4, 1]).unwrap_err();
        assert!(matches!(&error, Error::Fault(message) if message == "an index is out of range"), "{error}");
        assert!(matches!(executable.outputs(), Err(Error::Usage(_))));
        assert_looks_up(&mut *executable, 3);

        // A fault that nobody read is not blamed on the next inputs.
        executable.set_inputs(&[vector(&[-1, 0, 0])]).unwrap();
        executable.run().unwrap();
        assert_looks_up(&mut *executable, 3);
    }
}

#[test]
fn a_plan_with_no_kernels_and_an_empty_constant_runs() {
    for device in devices() {
        let mut plan = lookup(&device);
        (plan.kernels, plan.steps) = (Vec::new(), Vec::new());
        plan.buffers[1] = Buffer { role: Role::Constant(vector(&[])), bytes: 0.into() };
        let mut executable = load(&device, plan).unwrap();
        assert!(run(&mut *executable, &[]).unwrap().is_empty());
        assert_eq!(executable.time(2).unwrap().len(), 2);
        assert!(executable.profile(2).unwrap().is_empty());
    }
}

#[test]
fn timing_gives_a_figure_for_each_run_and_each_step() {
    for device in devices() {
        let mut plan = lookup(&device);
        let Step::Launch(mut skipped) = plan.steps[1].clone();
        skipped.groups = 0.into();
        plan.steps.insert(0, Step::Launch(skipped));
        let mut executable = load(&device, plan).unwrap();
        executable.set_inputs(&[vector(&[2; 5000])]).unwrap();
        let measured = |times: Vec<Duration>| times.iter().map(|time| !time.is_zero()).collect::<Vec<_>>();
        assert_eq!(measured(executable.time(4).unwrap()), [true; 4]);
        assert_eq!(measured(executable.profile(3).unwrap()), [false, true, true]);
        assert_eq!(executable.outputs().unwrap(), [vector(&[TABLE[2] - 5000; 5000])]);
    }
}

#[test]
fn all_of_the_advertised_local_memory_is_usable() {
    for device in devices() {
        let mut plan = lookup(&device);
        let (backend, bytes) = (plan.target.backend, plan.target.local_bytes);
        let declared = match backend {
            Backend::Cpu { .. } => "volatile int *all = local; if ((uintptr_t)local % 64) *status = 1;",
            Backend::Cuda { .. } => "extern __shared__ int shared[]; volatile int *all = shared;",
            // OpenCL source declares its own, so the runtime has no part in it.
            Backend::OpenCl => continue,
        };
        let body = format!("{declared} all[{0}] = a[i] + k; c[i] = all[{0}];", bytes / 4 - 1);
        plan.kernels[1] = Kernel { local_bytes: bytes, ..kernel(backend, "add_through_local", false, &body) };
        assert_looks_up(&mut *load(&device, plan).unwrap(), 1009);
    }
}

#[test]
fn executables_outlive_their_device_and_run_on_other_threads_at_once() {
    for device in devices() {
        let executables = [(); 3].map(|()| load(&device, lookup(&device)).unwrap());
        drop(device);
        std::thread::scope(|scope| {
            for mut executable in executables {
                scope.spawn(move || (0..50).for_each(|n| assert_looks_up(&mut *executable, n)));
            }
        });
    }
}

#[test]
fn progress_rises_from_none_to_all() {
    for device in devices() {
        let reports = Mutex::new(Vec::new());
        device.load(lookup(&device), &|done, total| reports.lock().unwrap().push((done, total))).unwrap();
        let reports = reports.into_inner().unwrap();
        assert!(reports.is_sorted() && reports.starts_with(&[(0, 2)]) && reports.ends_with(&[(2, 2)]), "{reports:?}");
    }
}
