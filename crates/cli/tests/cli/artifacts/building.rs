use super::{FOREIGN, NATIVE, RUN_SUB, can_build_for};
use crate::models::{self, SIDE, filled};
use crate::{Folder, assert_has, cpu_and_opencl, exits, pair};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use tensmith::{DType, Tensor};

#[test]
fn an_artifact_runs_and_is_timed_with_no_compiler() {
    let folder = Folder::new();
    let (stdout, _) = folder.exits(0, "build sub.onnx --target cpu --target mali-g52 -o sub.tsm");
    assert_has(&stdout, &["sub.tsm: ", ", mali-g52"]);
    folder.runs_without_tools(&format!("{RUN_SUB} --device cpu"));
    assert_eq!(folder.tensor("y.npy"), pair(4.0, 5.0));
    folder.runs_without_tools("bench sub.tsm --device cpu --runs 2 --dim n=5");
    folder.fails(1, "check sub.tsm --device cpu", "give the .onnx file");
    folder.fails(1, "build sub.tsm --target cpu -o again.tsm", "cannot be built again");
}

#[test]
fn a_launch_of_no_groups_is_skipped() {
    let (folder, empty) = (Folder::new(), Tensor::from_bytes(DType::F32, &[0, 2], &[]).unwrap());
    ["a.npy", "b.npy"].into_iter().for_each(|name| empty.write(folder.path(name)).unwrap());
    for pin in ["", "--dim n=0"] {
        folder.exits(0, &format!("build sub.onnx {pin} --target cpu opencl-1.2 -o sub.tsm"));
        for device in cpu_and_opencl() {
            folder.exits(0, &format!("{RUN_SUB} --device {device}"));
            assert_eq!(folder.tensor("y.npy"), empty);
        }
    }
}

#[test]
fn the_same_model_gives_the_same_bytes_under_any_name_and_with_any_cache() {
    let targets = [FOREIGN, "sm_80"].into_iter().filter(|target| can_build_for(target)).collect::<Vec<_>>().join(" ");
    let build = |folder: &Folder, name: &str| {
        folder.put(name, models::layers([1.0, 2.0, 3.0]));
        folder.exits(0, &format!("build {name} --target {NATIVE} adreno-650 {targets} -o out.tsm"));
        folder.bytes("out.tsm")
    };
    let folder = Folder::new();
    let first = build(&folder, "one.onnx");
    assert!(first == build(&folder, "one.onnx") && first == build(&Folder::new(), "two.onnx"));
}

#[test]
fn targets_share_the_weights_that_they_lay_out_alike() {
    let (folder, marker) = (Folder::new(), 1234.5678f32);
    folder.put("scale.onnx", models::scaling(marker));
    folder.exits(0, "build scale.onnx --target mali-g52 mali-g610 -o scale.tsm");
    let file = folder.bytes("scale.tsm");
    assert_eq!(file.chunks(4).filter(|word| *word == marker.to_le_bytes()).count(), SIDE);
    assert_eq!(folder.json("inspect scale.tsm")["artifact_targets"], serde_json::json!(["mali-g52", "mali-g610"]));
}

#[test]
fn an_artifact_keeps_its_precision_and_its_pinned_dimensions() {
    let folder = Folder::new();
    folder.exits(0, "build sub.onnx --precision f16 --dim n=1 --target cpu -o sub.tsm");
    assert_eq!(folder.json("bench sub.tsm --device cpu --runs 1 --dim n=1")["precision"], "f16");
    folder.fails(1, "bench sub.tsm --device cpu --precision f32", "built with precision f16, not f32");
    folder.fails(1, "bench sub.tsm --device cpu --dim n=2", "\"n\" pinned to 1, not 2");
    folder.fails(1, "bench sub.tsm --device cpu --dim m=2", "no dimension \"m\"");
}

#[test]
fn a_build_that_is_killed_or_fails_leaves_the_old_file_whole() {
    let folder = Folder::new();
    folder.put("scale.onnx", models::scaling(2.0));
    folder.exits(0, "build scale.onnx --target cpu -o scale.tsm");
    let old = folder.bytes("scale.tsm");
    folder.put("scale.onnx", models::scaling(3.0));

    let mut compiling = folder.command("build scale.onnx --target cpu -o scale.tsm");
    compiling.env("TENSMITH_CC", folder.script("killer", "kill -9 $PPID"));
    // The system ends it when the new file reaches a few KiB.
    let mut writing = Command::new("sh");
    let limited = "ulimit -c 0; ulimit -f 4; exec \"$0\" build scale.onnx --target mali-g52 -o scale.tsm";
    writing.args(["-c", limited, env!("CARGO_BIN_EXE_tensmith")]).current_dir(folder.path(""));
    for mut command in [compiling, writing] {
        let output = command.output().unwrap();
        assert!(output.status.signal().is_some(), "{output:?}");
        assert!(folder.bytes("scale.tsm") == old);
    }
    exits(1, folder.command("build scale.onnx --target mali-g52 cpu -o scale.tsm").env("TENSMITH_CC", "false"));

    filled(1.0).write(folder.path("x.npy")).unwrap();
    folder.exits(0, "run scale.tsm --device cpu --input x.npy --output y.npy");
    assert_eq!(folder.tensor("y.npy"), filled(2.0));
}

#[test]
fn a_bad_destination_or_target_is_explained() {
    let folder = Folder::new();
    folder.fails(2, "build sub.onnx --target cpu -o ./sub.onnx", "is the model itself");
    folder.fails(1, "build sub.onnx --target cpu -o absent/sub.tsm", "its folder does not exist");
    folder.fails(2, "build sub.onnx --target reference -o sub.tsm", "no code to build");
    folder.fails(2, "build sub.onnx --target mali-g53 -o sub.tsm", "the profiles are");
    assert!(!folder.path("sub.tsm").exists());
}

#[test]
fn opencl_needs_no_toolchain_and_a_foreign_processor_finds_one_or_says_what_to_install() {
    let folder = Folder::new();
    let bare = |target: &str| {
        let mut command = folder.command("build sub.onnx -o sub.tsm --target");
        command.arg(target).env_clear().env("PATH", "/absent").env("TENSMITH_CACHE", folder.path("cache"));
        command
    };
    assert_has(&exits(0, &mut bare("opencl -device=mali")).0, &["mali-t860"]);
    let package = format!("apt install gcc-{FOREIGN}-linux-gnu");
    assert_has(&exits(1, &mut bare(FOREIGN)).1, &["no C compiler for", &package, "ANDROID_NDK_HOME"]);

    let variable = format!("TENSMITH_CC_{}", FOREIGN.replace('-', "_").to_uppercase());
    let mut wrong = folder.command(&format!("build sub.onnx -o sub.tsm --target {FOREIGN}"));
    assert_has(&exits(1, wrong.env(variable, "cc")).1, &[&format!("cannot build for {FOREIGN}")]);

    // An NDK whose clang only says how it was called.
    let tools = "sdk/ndk/27.0.1/toolchains/llvm/prebuilt/linux-x86_64/bin";
    std::fs::create_dir_all(folder.path(tools)).unwrap();
    folder.script(&format!("{tools}/clang"), "echo \"called with $*\"; exit 1");
    for (variable, path) in [("ANDROID_NDK_HOME", "sdk/ndk/27.0.1"), ("ANDROID_HOME", "sdk")] {
        let called = format!("called with --target={}-linux-gnu", FOREIGN.replace('-', "_"));
        assert_has(&exits(1, bare(FOREIGN).env(variable, folder.path(path))).1, &[&called]);
    }
}

#[test]
fn a_cuda_artifact_holds_machine_code_and_ptx_for_later_gpus() {
    if can_build_for("sm_90") {
        let folder = Folder::new();
        folder.exits(0, "build sub.onnx --target sm_90 -o sub.tsm");
        assert_has(&String::from_utf8_lossy(&folder.bytes("sub.tsm")), &["\x7fELF", ".target sm_90\n"]);
        assert_eq!(folder.json("inspect sub.tsm --target sm_120")["target"], "sm_90");
        folder.fails(1, "inspect sub.tsm --target sm_80", "it needs a CUDA GPU of sm_90 or later");
        folder.fails(1, "inspect sub.tsm --target sm_80", "runs on sm_80 (a CUDA GPU of sm_80)");
    }
}
