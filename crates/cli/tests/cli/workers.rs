//! What runs in a worker, and what real drivers do with bad data.

use crate::models::{self, miscompiler};
use crate::{Folder, assert_has, cpu_and_opencl, exits, fake_opencl, onnx, pair, pocl};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use tensmith::{DType, ErrorKind, Isolation, Options, Source, Tensor, Tensors};
use tensmith_fake_opencl::{Fault, LAST_WORDS, Site};

const SUB: &str = "run sub.onnx --input a=a.npy --input b=b.npy";

#[test]
fn a_driver_that_aborts_as_it_starts_ends_no_command() {
    let Some(fake) = fake_opencl() else { return };
    let folder = Folder::new();
    fake.always(Site::Start, Fault::Abort);
    let with_fake = |code, args: &str| exits(code, folder.command(args).env("TENSMITH_OPENCL", fake.library()));
    assert_has(&with_fake(1, &format!("{SUB} --device opencl")).1, &["SIGABRT", LAST_WORDS]);
    assert_has(&with_fake(1, "inspect sub.onnx --target opencl").1, &["SIGABRT"]);
    assert_has(&with_fake(0, "devices").0, &["cpu ", "opencl cannot be used", "SIGABRT"]);

    let mut auto = folder.command(&format!("{SUB} --device auto"));
    let (stdout, stderr) = exits(0, auto.env("TENSMITH_OPENCL", fake.library()).env("CUDA_VISIBLE_DEVICES", ""));
    assert_has(&stdout, &["[4.0, 5.0]"]);
    assert_has(&stderr, &["warning: the search for a GPU failed, so the CPU is used"]);
}

#[test]
fn the_flags_choose_which_process_a_crash_ends() {
    let folder = Folder::new();
    let crashing = miscompiler(&folder, r"s/^void .*{$/& __builtin_trap();/");
    let command = |flags: &str| {
        let mut command = folder.command(&format!("{SUB} {flags}"));
        command.env("TENSMITH_CC", &crashing).env("CUDA_VISIBLE_DEVICES", "").env("TENSMITH_OPENCL", "absent.so");
        command
    };
    for flags in ["--device cpu --isolate", "--device auto --timeout 5m"] {
        assert_has(&exits(1, &mut command(flags)).1, &["the worker was killed by SIG", "Sub y"]);
    }
    for flags in ["--device cpu", "--device auto"] {
        assert!(command(flags).output().unwrap().status.signal().is_some(), "{flags}");
    }
}

#[test]
fn no_isolate_needs_no_worker() {
    let Some(device) = pocl() else { return };
    let folder = Folder::new();
    let command = |flags: &str| folder.command(&format!("{SUB} --device {device} {flags}"));
    assert_has(&exits(1, command("").env("TENSMITH_WORKER", "absent")).1, &["TENSMITH_WORKER is \"absent\""]);
    assert_has(&exits(0, command("--no-isolate").env("TENSMITH_WORKER", "absent")).0, &["[4.0, 5.0]"]);
}

/// Starts itself again, since a test may not change its own environment.
#[test]
fn a_program_that_links_the_crate_finds_the_command_on_its_path() {
    const INNER: &str = "TENSMITH_TEST_INNER";
    if std::env::var_os(INNER).is_some() {
        match tensmith::devices_with(&Options::new().isolation(Isolation::OpenCl)) {
            Ok(found) => return println!("listed {}", found.devices[0].id),
            Err(error) => return println!("{error}"),
        }
    }
    let on_path = |folder: &std::path::Path| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "finds_the_command_on_its_path"]).env_remove("TENSMITH_WORKER");
        exits(0, command.env(INNER, "1").env("PATH", folder)).0
    };
    assert_has(&on_path(std::path::Path::new(env!("CARGO_BIN_EXE_tensmith")).parent().unwrap()), &["listed cpu"]);
    assert_has(&on_path("/nowhere".as_ref()), &["none was found; tried ", "/nowhere/tensmith"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_worker_that_was_killed_between_runs_costs_no_error() {
    let folder = Folder::new();
    let options = folder.isolated("cpu", &format!("echo $$ > {:?}", folder.path("pid")));
    let mut model = tensmith::Model::load(folder.path("sub.onnx"), &options).unwrap();
    // It stays a zombie until the model reaps it.
    let kill = r"p=$(cat pid); kill -9 $p
        while [ $(ls /proc/$p/task | wc -l) -gt 1 ] || grep -q '^State:.[^Z]' /proc/$p/status; do sleep 0.01; done";
    exits(0, Command::new("sh").args(["-c", kill]).current_dir(folder.0.path()));
    let outputs = model.run(&Tensors::from([("a", pair(5.0, 7.0)), ("b", pair(1.0, 2.0))])).unwrap();
    assert_eq!(outputs["y"], pair(4.0, 5.0));
}

#[test]
fn pocl_with_no_linker_is_explained() {
    let Some(device) = pocl() else { return };
    let folder = Folder::new();
    let mut command = folder.command(&format!("{SUB} --device {device}"));
    let (_, stderr) = exits(1, command.env("PATH", "/nowhere").env("POCL_CACHE_DIR", folder.path("pocl")));
    assert_has(&stderr, &["error: ", "`ld`", "binutils"]);
}

#[test]
fn an_index_out_of_range_is_an_error_and_the_next_run_works() {
    for device in cpu_and_opencl() {
        let folder = Folder::new();
        let mut model = Source::from_bytes(&models::gather(), &folder.isolated(device, "")).unwrap().compile().unwrap();
        let mut look_up = |id: i64| {
            let (table, ids) = (Tensor::from_slice(&[2], &[5f32, 7.0]), Tensor::from_slice(&[1], &[id]));
            model.run(&Tensors::from([("table", table.unwrap()), ("ids", ids.unwrap())]))
        };
        for id in [2, -3, 1 << 32, i64::MIN] {
            let error = look_up(id).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Input);
            assert_has(error.cause(), &["out of range", "rows"]);
            assert_eq!(look_up(-1).unwrap()["rows"].as_slice(), Some(&[7f32][..]));
        }
    }
}

#[test]
fn integer_division_by_zero_or_past_the_range_does_not_trap() {
    let folder = Folder::new();
    folder
        .put("div.onnx", onnx::model(&[("a", DType::I32, "3"), ("b", DType::I32, "3")], &[("Div", &["a", "b"], "y")]));
    Tensor::from_slice(&[3], &[7, i32::MIN, 7]).unwrap().write(folder.path("a.npy")).unwrap();
    Tensor::from_slice(&[3], &[0, -1, 2]).unwrap().write(folder.path("b.npy")).unwrap();
    for device in cpu_and_opencl() {
        let (stdout, _) = folder.exits(0, &format!("run div.onnx --input a=a.npy --input b=b.npy --device {device}"));
        assert_eq!(stdout, "y: 3 i32 [0, -2147483648, 3]\n");
    }
}

#[test]
fn a_tensor_larger_than_the_device_is_refused_before_any_kernel_is_built() {
    let folder = Folder::new();
    let inputs = [("a", DType::F32, "n 1"), ("b", DType::F32, "1 n")];
    folder.put("outer.onnx", onnx::model(&inputs, &[("Add", &["a", "b"], "y")]));
    for device in cpu_and_opencl() {
        folder.fails(
            1,
            &format!("bench outer.onnx --dim n=520000 --device {device}"),
            "\"y\" needs 1081600000000 bytes",
        );
        let huge_input = format!("bench sub.onnx --dim n=130000000000 --device {device}");
        folder.fails(1, &huge_input, "needs 1040000000000 bytes, but the largest buffer");
        assert!(!folder.path("cache/kernels").exists());
    }
}

#[test]
fn a_timeout_bounds_each_call_not_the_whole_benchmark() {
    let folder = Folder::new();
    let report = folder
        .json("bench sub.onnx --device cpu --timeout 1m --runs 900000 --input a=a.npy --input b=b.npy --output y.npy");
    assert_eq!((&report["runs"], folder.tensor("y.npy")), (&900_000.into(), pair(4.0, 5.0)));
}
