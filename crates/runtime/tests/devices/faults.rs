//! An OpenCL driver that fails on request.

use crate::plans::*;
use crate::{assert_fails, load, with_fake_as};
use std::sync::Arc;
use tensmith_fake_opencl::{FakeOpenCl, Fault, Site};
use tensmith_plan::Plan;
use tensmith_runtime::{Device, Error, Result, Stats};

fn with_fake(body: impl FnOnce(&FakeOpenCl, Arc<dyn Device>)) {
    with_fake_as(|fake| fake.pose_as_gpu(256), body);
}

fn with_group_of_64(device: &Arc<dyn Device>) -> Plan {
    let mut plan = lookup(device);
    plan.kernels[1].group_size = 64;
    plan
}

/// Gives the cause and the limit.
#[track_caller]
fn refusal_of_add<T>(result: Result<T>) -> (String, Option<u32>) {
    let Some(Error::Refused { kernel, nodes, cause, limit }) = result.err() else { panic!("it should be refused") };
    assert_eq!((kernel.as_str(), &nodes[..]), ("add", &["Add shift".to_string()][..]));
    (cause, limit)
}

#[test]
fn a_launch_that_is_too_large_is_refused_by_name() {
    with_fake(|fake, device| {
        let mut executable = load(&device, with_group_of_64(&device)).unwrap();
        for (status, name) in [(-54, "WORK_GROUP_SIZE"), (-55, "WORK_ITEM_SIZE"), (-5, "OUT_OF_RESOURCES")] {
            fake.refuse_groups_above(32, status);
            let (cause, limit) = refusal_of_add(run(&mut *executable, &[0]));
            assert!(cause.contains(&format!("{name} ({status})")) && limit.is_none(), "{cause}");
            assert_fails(executable.outputs(), "no outputs until");
        }
        fake.refuse_groups_above(64, -54);
        assert_looks_up(&mut *executable, 5);
    });
}

#[test]
fn a_kernel_past_its_own_limits_is_refused_before_any_launch() {
    with_fake(|fake, device| {
        fake.limit_kernel_groups(32);
        assert_eq!(refusal_of_add(load(&device, with_group_of_64(&device))).1, Some(32));

        // The plan does not own up to this local memory.
        fake.claim_local_bytes(1 << 26);
        let Some(Error::Refused { cause, .. }) = load(&device, lookup(&device)).err() else { panic!("it was loaded") };
        assert!(cause.contains("67108864 bytes of local memory"), "{cause}");
        assert_eq!(fake.launched_groups(), []);
    });
}

#[test]
fn a_full_queue_is_drained_and_the_launch_tried_once_more() {
    with_fake(|fake, device| {
        let mut executable = load(&device, lookup(&device)).unwrap();
        fake.once(Site::Launch, Fault::OUT_OF_HOST_MEMORY);
        assert_looks_up(&mut *executable, 5);
        fake.always(Site::Launch, Fault::OUT_OF_HOST_MEMORY);
        assert_fails(executable.run(), "CL_OUT_OF_HOST_MEMORY (-6)");
        assert_eq!(fake.injected(), 3);
    });
}

#[test]
fn each_fault_says_what_it_struck_and_the_next_call_works() {
    with_fake(|fake, device| {
        fake.once(Site::Allocate, Fault::OUT_OF_MEMORY);
        assert_fails(load(&device, lookup(&device)), "allocating 16 bytes for a constant");
        let mut executable = load(&device, lookup(&device)).unwrap();
        for (site, fault, words) in [
            (Site::Allocate, Fault::OUT_OF_MEMORY, "400 bytes for input \"x\": the device is out of memory"),
            (Site::Launch, Fault::OUT_OF_MEMORY, "kernel gather (Gather lookup) on 880 bytes of buffers"),
            (Site::Launch, Fault::FailedEvent, "(Gather lookup): the device ended it with CL_OUT_OF_RESOURCES (-5)"),
            (Site::Launch, Fault::Status(-9999), "the vendor's status -9999"),
        ] {
            fake.once(site, fault);
            assert_fails(run(&mut *executable, &[0; 100]), words);
            assert_looks_up(&mut *executable, 100);
        }
    });
}

#[test]
fn an_event_that_lags_its_queue_is_waited_for() {
    with_fake(|fake, device| {
        let mut executable = load(&device, lookup(&device)).unwrap();
        fake.mark_events_late();
        assert_looks_up(&mut *executable, 100);
        fake.once(Site::Launch, Fault::FailedEvent);
        assert_fails(run(&mut *executable, &[0; 100]), "the device ended it");
    });
}

#[test]
fn buffers_that_the_device_could_not_back_are_not_kept_for_smaller_inputs() {
    with_fake(|fake, device| {
        let mut executable = load(&device, lookup(&device)).unwrap();
        fake.always(Site::Launch, Fault::OUT_OF_MEMORY);
        assert_fails(run(&mut *executable, &[0; 1000]), "on 8080 bytes");
        assert_fails(run(&mut *executable, &[0; 100]), "on 880 bytes");
    });
}

#[test]
fn a_build_that_runs_out_of_resources_or_memory_says_so() {
    with_fake(|fake, device| {
        fake.always(Site::Build, Fault::OUT_OF_RESOURCES);
        assert!(matches!(load(&device, lookup(&device)), Err(Error::Refused { .. })));
        fake.once(Site::Build, Fault::OUT_OF_HOST_MEMORY);
        assert_fails(load(&device, lookup(&device)), "building the kernels: the driver is out of host memory");
        assert_eq!(load(&device, lookup(&device)).unwrap().stats(), Stats { built: 2, cached: 0 });
    });
}
