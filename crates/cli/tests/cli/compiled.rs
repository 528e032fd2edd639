//! The commands where they need the compiler.

use crate::{Folder, assert_has, exits, pair};
use std::process::Command;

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
        // Only a slow machine shows progress.
        let stderr = stderr.replace("compiling sub.onnx ...\n", "");
        assert_eq!((stdout.as_str(), stderr.lines().count()), ("y: 1x2 f32 [4.0, 5.0]\n", 1), "{stderr}");
        assert_has(&stderr, &["warning: there is no C compiler", "install gcc"]);
    }
    // The reference would always agree with itself.
    assert_has(&exits(1, &mut bare("check")).1, &["error: no C compiler was found"]);
    assert_has(&exits(1, bare("run").env("CC", "gcc-0")).1, &["CC is \"gcc-0\""]);
}

#[test]
fn a_compiler_that_lacks_its_assembler_is_not_taken_for_a_fault_of_ours() {
    let folder = Folder::new();
    let compiler = folder.script("cc", "echo \"gcc: fatal error: cannot execute 'as': No such file\" >&2; exit 1");
    let (_, stderr) = exits(1, folder.command("bench sub.onnx --device cpu").env("TENSMITH_CC", compiler));
    assert_has(&stderr, &["is not installed whole", "cannot execute 'as'", "help: install gcc"]);
}

#[test]
fn nothing_is_written_over_the_model_or_a_tensor_file() {
    let folder = Folder::new();
    let read = |name| std::fs::read(folder.path(name)).unwrap();
    folder.put("model.pb", read("sub.onnx"));
    let before = ["sub.onnx", "upscale.onnx", "model.pb", "a.npy"].map(read);
    folder.fails(2, "inspect sub.onnx --html ./sub.onnx", "is the model itself");
    folder.fails(2, "bench model.pb --output model.pb", "is the model itself");
    folder.fails(2, "inspect --html upscale.onnx sub.onnx", "no report is written there");
    folder.fails(2, "bench sub.onnx --runs 1 --input a=a.npy --trace a.npy", "no report is written there");
    assert_eq!(["sub.onnx", "upscale.onnx", "model.pb", "a.npy"].map(read), before);
}

#[test]
fn nvrtc_is_not_looked_for_around_the_program() {
    let folder = Folder::new();
    for planted in ["nvidia/any/lib", "lib/python3/site-packages/nvidia/any/lib"] {
        std::fs::create_dir_all(folder.path(planted)).unwrap();
        folder.put(&format!("{planted}/libnvrtc.so.13"), "");
    }
    std::fs::create_dir(folder.path("bin")).unwrap();
    // A child copies it, for the reason that `Folder::script` gives.
    exits(0, Command::new("cp").arg(env!("CARGO_BIN_EXE_tensmith")).arg(folder.path("bin")));
    let mut command = Command::new(folder.path("bin/tensmith"));
    command.args(["build", "sub.onnx", "--target", "sm_80", "-o", "sub.tsm"]).current_dir(folder.path(""));
    let stderr = command.env_clear().env("TENSMITH_CACHE", folder.path("cache")).output().unwrap().stderr;
    assert!(!String::from_utf8_lossy(&stderr).contains("nvidia/any"));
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
