use crate::plans::*;
use crate::process::{alone, set};
use crate::{devices, devices_with, load, options, present};
use std::fs;
use std::process::Command;
use std::sync::Arc;
use tensmith_plan::Plan;
use tensmith_runtime::{BuildError, Cache, Device, DeviceSpec, Error, open};

fn broken(device: &Arc<dyn Device>) -> Plan {
    let mut plan = lookup(device);
    plan.kernels[1] = kernel(plan.target.backend, "add", false, "c[i] = never_declared;");
    plan
}

fn failure(device: &Arc<dyn Device>, plan: Plan) -> Box<BuildError> {
    match load(device, plan).err() {
        Some(Error::Build(error)) => error,
        other => panic!("it should not build: {other:?}"),
    }
}

#[test]
fn a_build_error_has_the_log_the_line_the_nodes_and_the_device() {
    let cache = tempfile::tempdir().unwrap();
    for device in devices_with(&options(Cache::At(cache.path().into()))) {
        let error = failure(&device, broken(&device));
        let (info, message) = (device.info(), error.to_string());
        assert!(error.log.contains("never_declared"), "{error}");
        let excerpt = " | if (i < n) { c[i] = never_declared; }\n    |                     ^\n";
        for words in ["kernel add (Add shift):\n", excerpt, &info.id, &info.target.name, &info.driver, "saved: "] {
            assert!(message.contains(words), "{message} lacks {words:?}");
        }
        assert_looks_up(&mut *load(&device, lookup(&device)).unwrap(), 5);
    }
}

#[test]
fn the_saved_folder_repeats_the_failure_and_then_shows_a_fix() {
    let cache = tempfile::Builder::new().prefix("it's café ").tempdir().unwrap();
    for device in devices_with(&options(Cache::At(cache.path().into()))) {
        let error = failure(&device, broken(&device));
        let folder = error.folder.unwrap();
        assert!(folder.starts_with(cache.path()));
        assert_eq!(fs::read_to_string(folder.join("build.log")).unwrap(), error.log);

        let repeat = || Command::new("sh").arg(folder.join("reproduce.sh")).output().unwrap();
        let output = repeat();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!output.status.success() && said.contains("never_declared"), "{said}");
        let source = folder.join("add").with_extension(device.info().target.backend.extension());
        fs::write(&source, fs::read_to_string(&source).unwrap().replace("never_declared", "0")).unwrap();
        let output = repeat();
        assert!(output.status.success(), "{}: {output:?}", device.info().id);
    }
}

#[test]
fn failures_go_to_the_temporary_folder_if_need_be_and_few_are_kept() {
    alone(|folder| {
        set("TMPDIR", folder);
        let device = open(DeviceSpec::Cpu, &options(Cache::At("/dev/null/cache".into()))).unwrap();
        let mut plan = broken(&device);
        plan.kernels[0].source.insert_str(0, "#error too\n");
        let saved: Vec<_> = (0..20).map(|_| failure(&device, plan.clone()).folder.unwrap()).collect();
        assert!(saved[19].starts_with(folder) && saved[19].join("README.txt").exists() && !saved[0].exists());
        assert_eq!(saved[19].parent().unwrap().read_dir().unwrap().count(), 16);
    });
}

#[test]
fn a_line_of_a_joined_program_is_traced_to_its_kernel() {
    let cache = tempfile::tempdir().unwrap();
    let Some(device) = present(open(DeviceSpec::OpenCl(None), &options(Cache::At(cache.path().into())))) else {
        return;
    };
    let mut plan = lookup(&device);
    plan.kernels.extend(["third", "fourth", "fifth"].map(|name| kernel(plan.target.backend, name, false, "")));
    for index in [0, 1] {
        plan.kernels[index].source.insert_str(0, "int twice(void) { return 2; }\n");
    }
    let error = failure(&device, plan);
    assert_eq!(error.kernel, "add");
    assert!(error.log.contains("builds alone") && error.excerpt.unwrap().contains("7 | int twice"), "{}", error.log);
}

#[test]
fn warnings_stay_off_the_terminal() {
    let errors = alone(|folder| {
        set("POCL_CACHE_DIR", folder);
        for device in devices() {
            let mut plan = lookup(&device);
            plan.kernels[1] = kernel(plan.target.backend, "add", false, "a[i] == 1; c[i] = a[i] + k;");
            assert_looks_up(&mut *load(&device, plan).unwrap(), 5);
        }
    });
    assert!(!errors.unwrap_or_default().contains("warning"));
}
