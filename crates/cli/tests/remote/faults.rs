//! Each way in which a driver or a kernel fails is explained, and the next call works.

use crate::plans::*;
use crate::{OPENCL, devices, failure, launcher, open, options, script};
use std::sync::Arc;
use std::time::Duration;
use tensmith_fake_opencl::{FakeOpenCl, Fault, LAST_WORDS, Site};
use tensmith_plan::Processor;
use tensmith_remote::worker::{self, Launcher, needs_reload};
use tensmith_runtime::{Device, DeviceSpec, Error};

/// It covers builds too, so it leaves room for a busy machine.
const TIMEOUT: Option<Duration> = Some(Duration::from_secs(15));

fn through(fake: &FakeOpenCl) -> Launcher {
    script(r#"TENSMITH_OPENCL="$1" exec "$0""#, fake.library())
}

fn faked(timeout: Option<Duration>) -> Option<(FakeOpenCl, Arc<dyn Device>)> {
    let fake = FakeOpenCl::build()?;
    let device = open(OPENCL, &Launcher { timeout, ..through(&fake) })?;
    Some((fake, device))
}

#[test]
fn a_driver_that_dies_in_a_launch_is_named_with_its_last_words_and_the_kernel() {
    let Some((fake, device)) = faked(None) else { return };
    for (fault, how) in [(Fault::Abort, "SIGABRT"), (Fault::Segfault, "SIGSEGV"), (Fault::Exit, "status 3")] {
        let mut executable = load(&*device).unwrap();
        fake.once(Site::Launch, fault);
        let parts = [how, LAST_WORDS, "running kernel gather (Gather lookup)", &device.info().driver];
        assert!(!needs_reload(&failure(run(executable.as_mut(), &[1]), &parts)));
        assert!(needs_reload(&failure(executable.outputs(), &["tensors were lost", how])));
    }
    assert_works(&*device);
}

#[test]
fn a_driver_that_dies_before_any_launch_says_what_it_was_doing() {
    let Some((fake, device)) = faked(None) else { return };
    fake.once(Site::Build, Fault::Abort);
    failure(load(&*device), &["SIGABRT", "building", "gather"]);
    fake.always(Site::Start, Fault::Segfault);
    failure(load(&*device), &["SIGSEGV", "opening opencl:"]);
    failure(worker::list(&through(&fake)), &["SIGSEGV", "listing devices", LAST_WORDS]);
    fake.mend(Site::Start);
    assert_works(&*device);
}

#[test]
fn a_driver_that_hangs_in_a_build_times_out() {
    let Some((fake, device)) = faked(TIMEOUT) else { return };
    fake.once(Site::Build, Fault::Hang);
    failure(load(&*device), &["timed out after 15s", "building", LAST_WORDS, "--timeout"]);
    assert_works(&*device);
}

#[test]
fn an_endless_kernel_times_out() {
    let hang = |spec| {
        let Some(device) = open(spec, &Launcher { timeout: TIMEOUT, ..launcher() }) else { return };
        let mut executable = load_with(&*device, "while (a[i]) {}").unwrap();
        failure(run(executable.as_mut(), &[1]), &["timed out", "kernel add (Add shift)"]);
        assert_works(&*device);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| hang(OPENCL));
        hang(DeviceSpec::Cpu);
    });
}

#[test]
fn a_failed_call_is_named_and_the_worker_carries_on() {
    let Some((fake, device)) = faked(None) else { return };
    let mut executable = load(&*device).unwrap();
    let faults = [
        (Site::Allocate, Fault::OUT_OF_MEMORY, "CL_MEM_OBJECT_ALLOCATION_FAILURE"),
        (Site::Launch, Fault::OUT_OF_MEMORY, "CL_MEM_OBJECT_ALLOCATION_FAILURE"),
        (Site::Launch, Fault::FailedEvent, "CL_OUT_OF_RESOURCES"),
        (Site::Launch, Fault::OUT_OF_RESOURCES, "CL_OUT_OF_RESOURCES"),
        (Site::Launch, Fault::OUT_OF_HOST_MEMORY, "CL_OUT_OF_HOST_MEMORY"),
        (Site::Launch, Fault::INVALID_WORK_GROUP_SIZE, "CL_INVALID_WORK_GROUP_SIZE"),
    ];
    for (site, fault, name) in faults {
        fake.always(site, fault);
        failure(run(executable.as_mut(), &[1]), &[name]);
        fake.mend(site);
        assert_looks_up(executable.as_mut(), 3);
    }
    fake.always(Site::Build, Fault::BuildFailure);
    assert!(matches!(failure(load(&*device), &["the fake compiler refuses"]), Error::Build(_)));
    assert_looks_up(executable.as_mut(), 3);
}

#[test]
fn a_refused_group_comes_back_as_a_refusal() {
    let Some(fake) = FakeOpenCl::build() else { return };
    fake.pose_as_gpu(256);
    let Some(device) = open(OPENCL, &through(&fake)) else { return };
    assert_eq!(device.info().target.processor, Processor::Gpu { max_group: 256, local_on_chip: true });
    let run_in_groups_of = |size| {
        let mut plan = lookup_with(&*device, "");
        plan.kernels[1].group_size = size;
        run(device.load(plan, &|_, _| {})?.as_mut(), &[1])
    };
    fake.limit_kernel_groups(32);
    assert!(matches!(failure(run_in_groups_of(64), &["Add shift"]), Error::Refused { limit: Some(32), .. }));
    fake.refuse_groups_above(32, -5);
    assert!(matches!(failure(run_in_groups_of(64), &["Add shift"]), Error::Refused { .. }));
    assert_eq!(run_in_groups_of(32).unwrap(), [21]);
    assert_eq!(fake.launched_groups().last(), Some(&32));
}

#[test]
fn a_wild_write_is_blamed_on_its_kernel_and_loses_every_plan() {
    for device in devices() {
        let mut bystander = load(&*device).unwrap();
        let mut culprit = load_with(&*device, "c[i + (1L << 58)] = 1;").unwrap();
        failure(run(culprit.as_mut(), &[1]), &["was killed by SIG", "kernel add (Add shift)"]);
        assert_works(&*device);
        assert!(needs_reload(&failure(bystander.run(), &["lost"])));
    }
}

#[test]
fn a_flood_of_output_neither_blocks_nor_hides_the_last_line() {
    let Some(device) = open(DeviceSpec::Cpu, &launcher()) else { return };
    let flood = r#"for (int k = 0; k < 200000; k++) printf("line %d\n", k); __builtin_trap();"#;
    let error = failure(run(load_with(&*device, flood).unwrap().as_mut(), &[1]), &["line 199999"]);
    assert!(error.to_string().lines().count() < 30);
}

#[test]
fn pocl_without_a_linker_is_explained() {
    let (empty, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let text = format!(r#"PATH={:?} POCL_CACHE_DIR="$1" exec "$0""#, empty.path());
    let Some(device) = open(OPENCL, &script(&text, cache.path())) else { return };
    if !device.info().driver.contains("Portable Computing Language") {
        assert!(std::env::var_os("CI").is_none(), "CI needs PoCL");
        return eprintln!("skipped: the OpenCL driver is not PoCL");
    }
    failure(load(&*device).and_then(|mut executable| run(executable.as_mut(), &[1])), &["`ld`"]);
}

#[test]
fn a_program_that_is_no_worker_is_named() {
    let start = |launcher| worker::open(DeviceSpec::Cpu, &options(), &launcher);
    let absent = Launcher { program: "/no/such/tensmith".into(), ..launcher() };
    failure(start(absent), &["could not be started", "/no/such/tensmith"]);
    failure(start(script("echo unknown command; exit 2", "")), &["status 2", "unknown command", "/bin/sh"]);
    failure(start(script("echo some other protocol >&0; sleep 60", "")), &["does not speak Tensmith's protocol"]);
    let silent = Launcher { timeout: Some(Duration::from_millis(50)), ..script("sleep 60", "") };
    failure(start(silent), &["timed out after 50ms while starting"]);

    let by_hand = std::process::Command::new(crate::WORKER).args(worker::ARGS).output().unwrap();
    assert_eq!(by_hand.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&by_hand.stderr).contains("not by hand"));
}
