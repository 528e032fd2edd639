//! Runs that are replayed through `cl_khr_command_buffer`, which PoCL has.

use crate::plans::*;
use crate::process::{alone, set};
use crate::{assert_fails, load, on_each_opencl_driver, options, present, with_fake_as};
use tensmith_fake_opencl::Call::{self, Launch, Record, Replay};
use tensmith_fake_opencl::{FakeOpenCl, Fault, Site};
use tensmith_runtime::{Cache, DeviceSpec, Error, Executable, open};

const VARIABLE: &str = "TENSMITH_OPENCL_REPLAY";
/// Two whole batches and a part of one.
const LAUNCHES: usize = 150;

/// Runs once on `n` elements, and gives how many launches, recordings and replays that took.
fn counts(fake: &FakeOpenCl, executable: &mut dyn Executable, n: usize) -> [usize; 3] {
    const KINDS: [Call; 3] = [Launch, Record, Replay];
    fake.take_calls(&[]);
    assert_chains(executable, LAUNCHES, n);
    let calls = fake.take_calls(&KINDS);
    KINDS.map(|kind| calls.iter().filter(|&&call| call == kind).count())
}

/// The model has run once, so its next run is recorded.
fn with_replay(body: impl FnOnce(&FakeOpenCl, &mut dyn Executable)) {
    with_fake_as(
        |_| set(VARIABLE, "on"),
        |fake, device| {
            let mut executable = load(&device, chain(&device, LAUNCHES)).unwrap();
            assert_eq!(counts(fake, &mut *executable, 5), [LAUNCHES, 0, 0]);
            body(fake, &mut *executable);
        },
    );
}

#[test]
fn replay_gives_the_same_values_on_each_driver_that_has_it_or_lacks_it() {
    on_each_opencl_driver(&[(VARIABLE, "on")], |device| {
        let mut executable = load(&device, chain(&device, LAUNCHES)).unwrap();
        [5, 5, 5, 5, 40, 40, 40, 2, 2, 2].into_iter().for_each(|n| assert_chains(&mut *executable, LAUNCHES, n));
    });
}

#[test]
fn a_size_is_recorded_at_its_second_run_and_replayed_from_then_on() {
    with_replay(|fake, executable| {
        let (plain, recorded, replayed) = ([LAUNCHES, 0, 0], [0, 3, 3], [0, 0, 3]);
        let runs = [5, 5, 5, 4, 900, 900, 900].map(|n| counts(fake, executable, n));
        assert_eq!(runs, [recorded, replayed, replayed, plain, plain, recorded, replayed]);
    });
}

#[test]
fn a_driver_that_will_not_record_is_not_asked_again() {
    with_replay(|fake, executable| {
        fake.once(Site::Record, Fault::Status(-59));
        assert_eq!([5, 5].map(|n| counts(fake, executable, n)), [[LAUNCHES, 0, 0]; 2]);
        assert_eq!(fake.injected(), 1);
    });
}

#[test]
fn a_driver_that_will_not_replay_has_the_run_made_by_plain_launches() {
    with_replay(|fake, executable| {
        fake.once(Site::Replay, Fault::Status(-59));
        assert_eq!([5, 5].map(|n| counts(fake, executable, n)), [[LAUNCHES, 3, 0], [LAUNCHES, 0, 0]]);
    });
}

#[test]
fn a_replay_that_fails_names_its_kernels_and_ends_replay() {
    with_replay(|fake, executable| {
        fake.once(Site::Replay, Fault::FailedEvent);
        assert_fails(executable.run(), "one of 64 kernels, from kernel gather (Gather lookup) to kernel add");
        assert_eq!([5, 5].map(|n| counts(fake, executable, n)), [[LAUNCHES, 0, 0]; 2]);
    });
}

#[test]
fn a_fault_that_comes_again_after_a_replay_is_traced_to_its_kernel() {
    with_replay(|fake, executable| {
        fake.once(Site::Replay, Fault::FailedEvent);
        fake.once(Site::Launch, Fault::FailedEvent);
        let error = executable.run().unwrap_err().to_string();
        assert!(error.starts_with("kernel gather (Gather lookup): the device ended it"), "{error}");
    });
}

#[test]
fn a_gpu_tries_both_ways_by_turns_and_then_keeps_to_one() {
    with_fake_as(
        |fake| fake.pose_as_phone("Mali-G610"),
        |fake, device| {
            let mut executable = load(&device, chain(&device, LAUNCHES)).unwrap();
            let replayed: Vec<_> = (0..15).map(|_| counts(fake, &mut *executable, 5)[2] > 0).collect();
            assert_eq!(replayed[1..11], [false, true].repeat(5));
            assert_eq!(replayed[11..], [replayed[11]; 4]);
        },
    );
}

#[test]
fn a_malformed_setting_is_an_error() {
    alone(|_| {
        set(VARIABLE, "maybe");
        match open(DeviceSpec::OpenCl(None), &options(Cache::Off)) {
            Err(Error::Usage(cause)) => assert_eq!(cause, format!("{VARIABLE} is \"maybe\"; expected on or off")),
            other => assert!(present(other).is_none(), "it should be refused"),
        }
    });
}
