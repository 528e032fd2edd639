//! The commands where they need the compiler.

use crate::{Folder, assert_has, exits, pair};

#[test]
fn the_example_picture_is_upscaled_on_the_cpu_as_the_reference_does_it() {
    let folder = Folder::new();
    folder.exits(0, "run upscale.onnx --input picture.png --output cpu.png --device cpu");
    folder.exits(0, "run upscale.onnx --input picture.png --output reference.png");
    assert_eq!(folder.tensor("cpu.png").shape(), [480, 640, 3]);
    assert_eq!(folder.tensor("cpu.png"), folder.tensor("reference.png"));
}

#[test]
fn bench_profiles_each_launch_and_finds_its_kernel_in_the_cache() {
    let folder = Folder::new();
    let args = "bench sub.onnx --device cpu --threads 2 --runs 3 --input a=a.npy --input b=b.npy --output y.npy";
    let cold = folder.json(args);
    assert_eq!([&cold["threads"], &cold["kernels"], &cold["kernels_built"], &cold["kernels_cached"]], [2, 1, 1, 0]);
    let launch = &cold["profile"][0];
    assert!(launch["median_us"].is_number() && launch["nodes"][0] == "Sub y", "{launch}");
    assert_eq!(folder.tensor("y.npy"), pair(4.0, 5.0));

    let (warm, _) = folder.exits(0, args);
    assert_has(&warm, &["0 built, 1 from the cache", "to the device and", "launches"]);
    assert!(warm.lines().last().is_some_and(|row| row.contains("100.0%") && row.ends_with("Sub y")), "{warm}");
}

#[test]
fn with_no_c_compiler_the_cpu_gives_the_right_result_and_one_line_of_advice() {
    let folder = Folder::new();
    let bare = |args: &str| {
        let mut command = folder.command(&format!("{args} sub.onnx --input a=a.npy --input b=b.npy --device cpu"));
        command.env("PATH", "/opt/bin").env_remove("CC").env_remove("TENSMITH_CC");
        command
    };
    for args in ["run", "run --isolate"] {
        let (stdout, stderr) = exits(0, &mut bare(args));
        assert_eq!((stdout.as_str(), stderr.lines().count()), ("y: 1x2 f32 [4.0, 5.0]\n", 1), "{stderr}");
        assert_has(&stderr, &["warning: there is no C compiler", "install gcc"]);
    }
    // The reference would always agree with itself.
    assert_has(&exits(1, &mut bare("check")).1, &["error: no C compiler was found"]);
    assert_has(&exits(1, bare("run").env("CC", "gcc-0")).1, &["CC is \"gcc-0\""]);
}

#[test]
fn inspect_writes_each_targets_source_without_its_driver() {
    let folder = Folder::new();
    for (target, extension) in [("aarch64", "c"), ("mali-g52", "cl"), ("sm_90", "cu")] {
        let report = folder.json(&format!("inspect sub.onnx --dim n=8 --target {target} --kernels {target}"));
        assert_eq!((&report["target"], &report["distinct_kernels"]), (&target.into(), &1.into()));
        assert_eq!([&report["memory"]["input_bytes"], &report["memory"]["output_bytes"]], [128, 64]);
        let name = report["kernels"][0]["name"].as_str().unwrap();
        let source = std::fs::read_to_string(folder.path(&format!("{target}/{name}.{extension}"))).unwrap();
        assert!(source.contains(name), "{source}");
    }
}

#[test]
fn a_file_from_devices_is_the_same_target_as_the_device() {
    let folder = Folder::new();
    folder.put("board.json", folder.json("devices").to_string());
    let (stdout, _) = folder.exits(0, "inspect sub.onnx --target board.json --device cpu");
    assert_eq!(stdout, folder.exits(0, "inspect sub.onnx --target cpu").0);
    assert!(stdout.contains("kernels: 1 a run, 1 distinct") && stdout.contains("nodes:  Sub y"), "{stdout}");
}
