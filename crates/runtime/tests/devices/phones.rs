//! How a phone's driver is found and driven. The fake poses as one, and traces the calls.

use crate::plans::*;
use crate::process::{alone, set};
use crate::{assert_fails, load, options, present, with_fake_as};
use std::sync::Arc;
use tensmith_fake_opencl::Call::*;
use tensmith_fake_opencl::{FakeOpenCl, Fault, Site};
use tensmith_plan::Family;
use tensmith_runtime::{Cache, Device, DeviceSpec, Stats, open};

fn with_phone(name: &str, body: impl FnOnce(&FakeOpenCl, Arc<dyn Device>)) {
    let pose = |fake: &FakeOpenCl| {
        fake.pose_as_phone(name);
        set("TENSMITH_OPENCL_REPLAY", "off");
    };
    with_fake_as(pose, body);
}

#[test]
fn a_gpu_in_the_hosts_memory_has_its_inputs_and_outputs_mapped() {
    with_phone("Mali-G52", |fake, device| {
        let mut executable = load(&device, lookup(&device)).unwrap();
        assert_eq!(fake.take_calls(&[HostBuffer, Copy, Map]), [Copy], "weights are copied once");
        assert_looks_up(&mut *executable, 1009);
        // The input, the output and the fault flag, but not scratch. The flag is both cleared and read.
        let expected = [[HostBuffer; 3].as_slice(), &[Map, Unmap].repeat(4)].concat();
        assert_eq!(fake.take_calls(&[HostBuffer, Copy, Map, Unmap]), expected);

        fake.once(Site::Map, Fault::Status(-12));
        assert_fails(run(&mut *executable, &[0]), "input \"x\" to the device: clEnqueueMapBuffer failed with CL_MAP_F");
        [1, 0, 5000].into_iter().for_each(|n| assert_looks_up(&mut *executable, n));
    });
}

#[test]
fn a_gpu_with_memory_of_its_own_is_never_given_the_hosts() {
    with_fake_as(
        |fake| fake.pose_as_gpu(256),
        |fake, device| {
            assert_looks_up(&mut *load(&device, lookup(&device)).unwrap(), 1009);
            assert_eq!(fake.take_calls(&[HostBuffer, Map]), []);
        },
    );
}

fn flushes_every(name: &str, family: Family, cadence: usize) {
    with_phone(name, |fake, device| {
        assert_eq!(device.info().target.features.family, family);
        let mut executable = load(&device, chain(&device, 50)).unwrap();
        assert_chains(&mut *executable, 50, 3);
        let calls = fake.take_calls(&[Launch, Flush]);
        let between: Vec<_> = calls.split(|&call| call == Flush).map(<[_]>::len).collect();
        assert_eq!(between, [vec![cadence; 50 / cadence], vec![50 % cadence]].concat());
    });
}

#[test]
fn a_mali_is_flushed_every_8_launches() {
    flushes_every("Mali-LODX r0p0", Family::Mali, 8);
}

#[test]
fn an_adreno_is_flushed_every_12_launches() {
    flushes_every("QUALCOMM Adreno(TM)", Family::Adreno, 12);
}

#[test]
fn the_host_waits_before_more_than_128_launches_are_in_flight() {
    with_phone("Mali-G610", |fake, device| {
        let mut executable = load(&device, chain(&device, 300)).unwrap();
        executable.set_inputs(&[vector(&[1])]).unwrap();
        fake.take_calls(&[]);
        executable.run().unwrap();
        let calls = fake.take_calls(&[Launch, Wait]);
        assert_eq!(calls.split(|&call| call == Wait).map(<[_]>::len).collect::<Vec<_>>(), [128, 64, 64, 44]);
    });
}

fn is_timed(name: &str, profiling_queues: usize) {
    with_phone(name, |fake, device| {
        let mut executable = load(&device, chain(&device, 10)).unwrap();
        executable.set_inputs(&[vector(&[1; 100])]).unwrap();
        let times = [executable.time(3).unwrap(), executable.profile(3).unwrap()].concat();
        assert!(times.len() == 13 && times.iter().all(|time| !time.is_zero()), "{times:?}");
        assert_eq!(fake.take_calls(&[ProfilingQueue]).len(), profiling_queues);
    });
}

#[test]
fn a_mali_t6xx_is_timed_without_the_profiling_queue_that_hangs_it() {
    is_timed("Mali-T628", 0);
}

#[test]
fn a_later_mali_is_timed_by_its_own_clock() {
    is_timed("Mali-T860", 1);
}

#[test]
fn a_kernel_that_the_watchdog_ends_never_passes_for_a_fast_one() {
    with_phone("QUALCOMM Adreno(TM)", |fake, device| {
        // Only the middle launch has a group this large, so only its event fails.
        let mut plan = chain(&device, 3);
        plan.kernels.push(kernel(plan.target.backend, "slow", false, "c[i] = a[i] + k;"));
        plan.kernels[2].group_size = 64;
        plan.steps[1] = launch(2, [2, 1, 3], 0, "Add slow");
        let mut executable = load(&device, plan).unwrap();
        executable.set_inputs(&[vector(&[1])]).unwrap();
        fake.end_groups_above(32);
        assert_fails(executable.time(1), "kernel slow (Add slow): the device ended it");
    });
}

#[test]
fn a_binary_is_saved_once_its_kernels_exist_and_spares_the_next_build() {
    let pose = |fake: &FakeOpenCl| {
        fake.pose_as_phone("Mali-G52");
        // A phone's driver has no cache of its own.
        set("POCL_KERNEL_CACHE", "0");
    };
    with_fake_as(pose, |fake, device| {
        for (stats, calls) in [
            (Stats { built: 2, cached: 0 }, [Source, Kernel, Kernel, Binary].as_slice()),
            (Stats { built: 0, cached: 2 }, &[Kernel, Kernel]),
        ] {
            let mut executable = load(&device, lookup(&device)).unwrap();
            assert_eq!((executable.stats(), &fake.take_calls(&[Source, Kernel, Binary])[..]), (stats, calls));
            assert_looks_up(&mut *executable, 5);
        }
        // An updated driver may refuse the old binary, though it gives the same version.
        fake.once(Site::Build, Fault::Status(-42));
        assert_eq!(load(&device, lookup(&device)).unwrap().stats(), Stats { built: 2, cached: 0 });
    });
}

#[test]
fn a_driver_behind_a_shim_runs_a_plan() {
    alone(|folder| {
        let Some(fake) = FakeOpenCl::build() else { return };
        let shim = folder.join("libOpenCL-pixel.so");
        fake.build_shim(&shim);
        set("TENSMITH_OPENCL", shim);
        let Some(device) = present(open(DeviceSpec::OpenCl(None), &options(Cache::Off))) else { return };
        assert_looks_up(&mut *load(&device, lookup(&device)).unwrap(), 5);
        assert_eq!(fake.take_calls(&[Launch]).len(), 2);
    });
}
