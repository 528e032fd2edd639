//! Which NVRTC is taken. The driver and the compilers are stand-ins that describe themselves, and build nothing.

use crate::{Folder, assert_has, exits};
use std::process::Command;

const RUN: &str = "run sub.onnx --input a=a.npy --input b=b.npy";

const DRIVER: &str = "
int cuDriverGetVersion(int *version) { *version = MAJOR * 1000; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceTotalMem_v2(long *bytes, int device) { *bytes = 1L << 30; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
  *value = attribute == 75 ? SM / 10 : attribute == 76 ? SM % 10 : attribute == 16 ? 8 : 65536;
  return 0;
}";

const COMPILER: &str = r#"
int nvrtcVersion(int *major, int *minor) { *major = MAJOR; *minor = 1; return 0; }
int nvrtcGetNumSupportedArchs(int *count) { *count = 2; return 0; }
int nvrtcGetSupportedArchs(int *all) { all[0] = 80; all[1] = SM; return 0; }
const char *nvrtcGetErrorString(int status) { return "NVRTC_ERROR_COMPILATION"; }
int nvrtcCompileProgram(void) { return 6; }"#;

/// Builds `source`, with a function that does nothing for each of the others that `bindings` declares.
fn stand_in(folder: &Folder, name: &str, source: &str, bindings: &str, [major, sm]: [u32; 2]) {
    let declared = bindings.lines().filter_map(|line| line.trim().strip_prefix("fn ")?.split('(').next());
    let others = declared.filter(|function| !source.contains(&format!("{function}(")));
    let others: Vec<_> = others.map(|function| format!("int {function}(void) {{ return 0; }}")).collect();
    folder.put("library.c", format!("{source}\n{}", others.join("\n")));
    let flags = format!("-shared -fPIC -DMAJOR={major} -DSM={sm} library.c -o {name}");
    exits(0, Command::new("cc").args(flags.split(' ')).current_dir(folder.path("")));
}

/// A GPU and its driver, beside these releases of NVRTC. Both build for sm_80, only 12 for sm_86, and only 13 for sm_120.
fn machine(driver: u32, sm: u32, compilers: &[u32]) -> Folder {
    let folder = Folder::new();
    stand_in(&folder, "libcuda.so.1", DRIVER, include_str!("../../../runtime/src/cuda/api.rs"), [driver, sm]);
    for &major in compilers {
        let (name, sm) = (format!("libnvrtc.so.{major}"), if major == 12 { 86 } else { 120 });
        stand_in(&folder, &name, COMPILER, include_str!("../../../runtime/src/cuda/nvrtc.rs"), [major, sm]);
    }
    folder
}

/// Its stdout and its stderr together.
fn says(folder: &Folder, code: i32, args: &str) -> String {
    let mut command = folder.command(args);
    command.env("LD_LIBRARY_PATH", folder.path("")).env("TENSMITH_NVRTC", folder.path(""));
    let (stdout, stderr) = exits(code, command.env("TENSMITH_OPENCL", "absent.so"));
    stdout + &stderr
}

#[test]
fn the_newest_that_suits_the_driver_and_the_gpu_is_taken() {
    for (driver, sm, taken) in [(13, 80, 13), (12, 80, 12), (13, 86, 12), (13, 120, 13)] {
        let folder = machine(driver, sm, &[12, 13]);
        for device in ["cuda", "auto"] {
            let said = says(&folder, 1, &format!("{RUN} --device {device}"));
            assert_has(&said, &[&format!("NVRTC {taken}.1 for sm_{sm}")]);
        }
    }
}

#[test]
fn one_that_the_driver_cannot_use_is_named_and_auto_passes_on() {
    let folder = machine(12, 80, &[13]);
    let reason = [
        "no NVRTC that is installed suits",
        "libnvrtc.so.13: NVRTC 13.1, whose code a CUDA 12 driver cannot load",
        "nvidia-cuda-nvrtc-cu12",
    ];
    assert_has(&says(&folder, 1, &format!("{RUN} --device cuda")), &reason);
    assert_has(&says(&folder, 0, "devices"), &reason);
    assert_has(&says(&folder, 1, "doctor"), &reason);
    for isolation in ["", "--isolate", "--no-isolate"] {
        says(&folder, 0, &format!("{RUN} --device auto {isolation} --output y.npy"));
        assert_eq!(folder.tensor("y.npy"), crate::pair(4.0, 5.0));
        std::fs::remove_file(folder.path("y.npy")).unwrap();
    }
}

#[test]
fn one_that_is_opened_by_a_bare_name_is_known_by_its_path() {
    let folder = machine(13, 80, &[13]);
    let mut doctor = folder.command("doctor");
    let (stdout, _) = exits(1, doctor.env("LD_LIBRARY_PATH", folder.0.path()).env("TENSMITH_NVRTC", "libnvrtc.so.13"));
    assert_has(&stdout, &[&format!("NVRTC 13.1, at {}", folder.path("libnvrtc.so.13").display())]);
}

#[test]
fn an_artifact_is_built_by_one_that_knows_its_target_whatever_the_driver() {
    let folder = machine(12, 80, &[12, 13]);
    for (target, said) in [
        ("sm_80", "NVRTC 13.1 for sm_80"),
        ("sm_86", "NVRTC 12.1 for sm_86"),
        ("sm_90", "NVRTC 13.1, which builds for sm_80, 120, but not for sm_90"),
    ] {
        assert_has(&says(&folder, 1, &format!("build sub.onnx --target {target} -o sub.tsm")), &[said]);
    }
}
