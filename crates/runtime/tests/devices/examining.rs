use crate::mounts::{mount, with_mounts};
use crate::plans::*;
use crate::process::{alone, set};
use crate::{assert_fails, load, options, present};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use tensmith_runtime::doctor::{Finding, State, examine, help_for, worker_environment};
use tensmith_runtime::{Cache, Device, DeviceSpec, Error, Result, list, open};

#[track_caller]
fn finding(subject: &str) -> Finding {
    examine().into_iter().find(|finding| finding.subject == subject).expect(subject)
}

fn open_pocl() -> Result<Arc<dyn Device>> {
    let pocl = list().devices.into_iter().find(|info| info.driver.starts_with("Portable Computing Language"));
    let missing = || Error::Unavailable { cause: "PoCL has no device".into(), help: String::new() };
    open(pocl.ok_or_else(missing)?.id.parse()?, &options(Cache::Off))
}

/// For a test that stops PoCL from listing its device.
fn has_pocl() -> bool {
    let registered = Path::new("/etc/OpenCL/vendors/pocl.icd").exists().then_some(());
    present(registered.ok_or(Error::Unavailable { cause: "PoCL is not installed".into(), help: String::new() }))
        .is_some()
}

#[test]
fn each_kind_has_a_finding_and_each_fault_has_a_fix() {
    let findings = examine();
    for kind in ["cpu", "opencl", "cuda", "cache"] {
        assert!(findings.iter().any(|finding| finding.kind == kind), "{findings:#?}");
    }
    assert!(findings.iter().all(|finding| finding.fix.is_some() != (finding.state == State::Found)), "{findings:#?}");
}

#[test]
fn what_is_absent_is_told_from_what_is_broken_with_the_paths_tried() {
    alone(|folder| {
        let junk = folder.join("junk.so");
        fs::write(&junk, [7; 200]).unwrap();
        set("TENSMITH_OPENCL", &junk);
        set("TENSMITH_NVRTC", folder);
        set("TENSMITH_CACHE", junk.join("cache"));
        set("PATH", folder);
        ["CC", "TENSMITH_CC"].into_iter().for_each(|name| set(name, ""));
        for (subject, state) in
            [("OpenCL loader", State::Broken), ("NVRTC", State::Missing), ("C compiler", State::Missing)]
        {
            let found = finding(subject);
            assert!(found.state == state && found.tried[0].contains(folder.to_str().unwrap()), "{found:?}");
        }
        assert_eq!(finding("kernel cache").state, State::Broken);
    });
}

#[test]
fn a_registered_driver_that_is_gone_is_named() {
    alone(|folder| {
        fs::write(folder.join("gone.icd"), "libgone.so.1\n").unwrap();
        set("OCL_ICD_VENDORS", folder);
        if has_pocl() {
            let driver = finding("OpenCL driver");
            assert!(driver.state == State::Broken && driver.detail.contains("gone.icd"), "{driver:?}");
            assert_eq!(driver.tried, ["libgone.so.1: not found"]);
        }
    });
}

#[test]
fn a_missing_linker_is_explained_before_and_after_pocl_aborts() {
    alone(|folder| {
        let last_words = "Final linking of kernel gather failed.\n";
        assert_eq!(help_for(last_words), None);
        set("PATH", folder);
        assert!(help_for(last_words).unwrap().contains("binutils"));
        assert_eq!(help_for("double free or corruption"), None);
        if present(open_pocl()).is_some() {
            assert_eq!(finding("PoCL's linker").state, State::Broken);
        }
    });
}

#[test]
fn a_read_only_pocl_cache_is_named_as_why_there_is_no_device() {
    with_mounts(|folder| {
        mount(folder, "ro");
        set("POCL_CACHE_DIR", folder.join("pocl"));
        if has_pocl() {
            assert!(finding("PoCL's cache").detail.contains("Read-only file system"));
            if !list().devices.iter().any(|info| info.id.starts_with("opencl")) {
                assert_fails(open(DeviceSpec::OpenCl(None), &options(Cache::Off)), "PoCL cannot use its cache folder");
            }
        }
    });
}

#[test]
fn a_full_pocl_cache_is_an_error_and_not_an_abort() {
    with_mounts(|folder| {
        mount(folder, "size=40k");
        set("POCL_CACHE_DIR", folder);
        if let Some(device) = present(open_pocl()) {
            assert_fails(load(&device, lookup(&device)), "its disk is full");
        }
    });
}

#[test]
fn the_environment_for_a_worker_moves_pocl_out_of_an_unusable_cache() {
    with_mounts(|folder| {
        set("TMPDIR", folder);
        set("POCL_CACHE_DIR", folder.join("sound"));
        assert_eq!(worker_environment(&Cache::Off), []);
        for mount_options in ["ro", "noexec", "size=40k"] {
            mount(&folder.join(mount_options), mount_options);
            set("POCL_CACHE_DIR", folder.join(mount_options).join("pocl"));
            let [(name, value)] = &worker_environment(&Cache::Off)[..] else { panic!("{mount_options} was accepted") };
            set(name, value);
        }
        if let Some(device) = present(open_pocl()) {
            assert_looks_up(&mut *load(&device, lookup(&device)).unwrap(), 5);
        }
    });
}
