//! Which target a device gets.

use super::{FOREIGN, NATIVE, RUN_SUB, can_build_for};
use crate::models::{self, filled};
use crate::{Folder, assert_has, exits, fake_opencl, pair, pocl};
use tensmith_fake_opencl::{FakeOpenCl, Fault, Site};

/// Its stderr.
#[track_caller]
fn on_fake(folder: &Folder, fake: &FakeOpenCl, code: i32, args: &str) -> String {
    exits(code, folder.command(args).env("TENSMITH_OPENCL", fake.library()).env("TENSMITH_DEVICE", "auto")).1
}

#[test]
fn each_device_gets_the_best_target_that_fits_it() {
    if !can_build_for(FOREIGN) {
        return;
    }
    let folder = Folder::new();
    folder.exits(0, "build sub.onnx -o sub.tsm --target x86-64 x86-64-v3 aarch64 opencl-1.2 mali-t860 mali-g610");
    for (device, best) in [
        ("x86-64", "x86-64"),
        ("x86-64-v4", "x86-64-v3"),
        ("aarch64", "aarch64"),
        ("mali-g610", "mali-g610"),
        ("adreno-730", "opencl-1.2"),
    ] {
        assert_eq!(folder.json(&format!("inspect sub.tsm --target {device}"))["target"], best, "{device}");
    }
}

#[test]
fn a_mismatch_names_both_sides_and_a_command_that_mends_it() {
    if !can_build_for(FOREIGN) {
        return;
    }
    let folder = Folder::new();
    folder.exits(0, &format!("build sub.onnx --dim n=1 --target {FOREIGN} mali-g52 -o sub.tsm"));
    let (_, stderr) = folder.exits(1, &format!("{RUN_SUB} --device cpu"));
    let (foreign, mali) =
        (format!("built for {FOREIGN}: it needs an"), "built for mali-g52: it needs an OpenCL device");
    assert_has(&stderr, &["no code that runs on cpu (", &foreign, mali, "--dim n=1", "ask for the device opencl"]);

    let advice = stderr.split('`').nth(1).unwrap().strip_prefix("tensmith ").unwrap();
    folder.exits(0, &advice.replace("MODEL", "sub"));
    folder.runs_without_tools(&format!("{RUN_SUB} --device cpu"));
    assert_eq!(folder.tensor("y.npy"), pair(4.0, 5.0));
}

#[test]
fn code_for_any_gpu_runs_on_any_opencl_device_that_it_fits() {
    let (Some(pocl), folder) = (pocl(), Folder::new()) else { return };
    folder.put("scale.onnx", models::scaling(2.0));
    filled(1.5).write(folder.path("x.npy")).unwrap();
    for target in ["mali-g610", "adreno-650 --precision f16", "powervr-ge8320"] {
        folder.exits(0, &format!("build scale.onnx --target {target} -o scale.tsm"));
        let (_, stderr) = folder.exits(0, &format!("run scale.tsm --device {pocl} --input x.npy --output y.npy"));
        assert_has(&stderr, &["warning: the artifact was built for", "(OpenCL on a CPU)"]);
        assert_eq!(folder.tensor("y.npy"), filled(3.0), "{target}");
    }
}

#[test]
fn mali_code_runs_on_an_adreno_with_a_warning() {
    let (Some(fake), folder) = (fake_opencl(), Folder::new()) else { return };
    fake.pose_as_phone("QUALCOMM Adreno(TM) 650");
    folder.exits(0, &format!("build sub.onnx --target {NATIVE} mali-g52 -o sub.tsm"));
    let stderr = on_fake(&folder, &fake, 0, RUN_SUB);
    assert_has(&stderr, &["warning: ", "mali-g52 (a Mali GPU)", "(an Adreno GPU)", "`tensmith build MODEL.onnx"]);
    assert_eq!(folder.tensor("y.npy"), pair(4.0, 5.0));

    folder.exits(0, "build sub.onnx --target mali-g52 adreno-650 -o sub.tsm");
    assert!(!on_fake(&folder, &fake, 0, RUN_SUB).contains("warning"));
}

#[test]
fn code_that_does_not_load_is_not_said_to_run() {
    let (Some(fake), folder) = (fake_opencl(), Folder::new()) else { return };
    fake.pose_as_phone("QUALCOMM Adreno(TM) 650");
    fake.always(Site::Build, Fault::BuildFailure);
    folder.exits(0, "build sub.onnx --target mali-g52 -o sub.tsm");
    let stderr = on_fake(&folder, &fake, 1, RUN_SUB);
    assert!(stderr.contains("the fake compiler refuses") && !stderr.contains("it runs"), "{stderr}");
}

#[test]
fn a_gpu_that_no_target_fits_is_passed_over_unless_it_is_named() {
    let (Some(fake), folder) = (fake_opencl(), Folder::new()) else { return };
    fake.pose_as_gpu(16);
    folder.exits(0, &format!("build sub.onnx --target mali-g52 {NATIVE} -o sub.tsm"));
    on_fake(&folder, &fake, 0, RUN_SUB);
    assert_eq!((folder.tensor("y.npy"), fake.launched_groups()), (pair(4.0, 5.0), vec![]));
    let stderr = on_fake(&folder, &fake, 1, &format!("{RUN_SUB} --device opencl"));
    assert_has(&stderr, &["Fake GPU", "work-items in a group, and the limit is 16"]);
}

#[test]
fn a_kernel_that_the_driver_refuses_gives_way_to_the_next_target() {
    let (Some(fake), folder) = (fake_opencl(), Folder::new()) else { return };
    fake.pose_as_gpu(16);
    let listing = exits(0, folder.command("devices --json").env("TENSMITH_OPENCL", fake.library())).0;
    folder.put("small.json", listing);
    fake.pose_as_phone("Mali-G52");
    fake.refuse_groups_above(16, -5);

    folder.exits(0, "build sub.onnx --target mali-g52 -o sub.tsm");
    assert_has(&on_fake(&folder, &fake, 1, RUN_SUB), &["the device refused kernel", "lower max_group"]);
    folder.exits(0, "build sub.onnx --device opencl --target mali-g52 small.json -o sub.tsm");
    assert_has(
        &on_fake(&folder, &fake, 0, RUN_SUB),
        &["warning: ", "falling back to the artifact's code for Fake GPU"],
    );
    assert_eq!(folder.tensor("y.npy"), pair(4.0, 5.0));
}

#[test]
fn what_a_driver_built_is_reused_only_on_the_device_that_built_it() {
    let (Some(fake), folder) = (fake_opencl(), Folder::new()) else { return };
    folder.exits(0, "build sub.onnx --target mali-g52 -o sub.tsm");
    for (name, is_cached) in [("Mali-G52", false), ("Mali-G52", true), ("Mali-G57", false)] {
        fake.pose_as_phone(name);
        let mut bench = folder.command("bench sub.tsm --device opencl --runs 1 --json");
        let (stdout, _) = exits(0, bench.env("TENSMITH_OPENCL", fake.library()));
        let report: serde_json::Value = serde_json::from_str(&stdout).unwrap();
        assert_eq!(report["kernels_cached"], u8::from(is_cached), "{name}");
    }
}
