//! Tuning on real devices. No test depends on which schedule is fastest, and none on the clock.

use crate::models::{self, filled, miscompiler};
use crate::{Folder, assert_has, cpu_and_opencl};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::time::Duration;

const VERSION_1: &str = include_str!("../../../tune/tests/fixtures/records-1.jsonl");

fn folder() -> Folder {
    let folder = Folder::new();
    folder.put("model.onnx", models::scaling(3.0));
    filled(0.5).write(folder.path("x.npy")).unwrap();
    folder
}

/// The whole lines that are trials.
fn trials(folder: &Folder, file: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(folder.path(file)).unwrap_or_default();
    let records = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    records.filter(|record| record["outcome"] != "chosen").collect()
}

/// Tunes until there are enough trials, and then presses Ctrl-C. Gives the report.
fn tune_until(command: &mut Command, is_enough: impl Fn() -> bool) -> Value {
    let mut tuner =
        command.args(["--budget", "10m", "--json"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while !is_enough() && tuner.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(20));
    }
    if tuner.try_wait().unwrap().is_none() {
        kill_process(Pid::from_child(&tuner), Signal::INT).unwrap();
    }
    let output = tuner.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn is_tuned(inspection: &Value) -> bool {
    inspection["kernels"].as_array().unwrap().iter().any(|kernel| kernel["tuned"] == true)
}

#[test]
fn ctrl_c_keeps_the_results_and_a_second_run_goes_on_from_them() {
    for device in cpu_and_opencl() {
        let (folder, flags) = (folder(), format!("model.onnx --device {device} --records r.jsonl"));
        let mut earlier = 0;
        for _ in 0..2 {
            let has_more = || trials(&folder, "r.jsonl").len() > earlier;
            let report = tune_until(&mut folder.command(&format!("tune {flags}")), has_more);
            assert_eq!((&report["resumed"], &report["stopped"]), (&json!(earlier), &json!(true)), "{report}");
            assert!(report["after_us"].as_f64().unwrap() > 0.0 && report["rejected"] == 0, "{report}");
            earlier += report["trials"].as_u64().unwrap() as usize;
            let has_schedule = report["kernels"].as_array().unwrap().iter().any(|kernel| !kernel["schedule"].is_null());
            assert_eq!(is_tuned(&folder.json(&format!("inspect {flags}"))), has_schedule);
        }
        let all = trials(&folder, "r.jsonl");
        let distinct: BTreeSet<_> =
            all.iter().map(|trial| format!("{} {}", trial["kernel"], trial["schedule"])).collect();
        assert_eq!((all.len(), distinct.len()), (earlier, earlier));
        // No candidate is in the cache: only the untuned model, and each run's finalist.
        assert!(folder.path("cache/kernels").read_dir().unwrap().count() <= 3 && earlier > 3);
        folder.exits(0, &format!("check {flags}"));
    }
}

#[test]
fn a_small_space_ends_early_with_a_table() {
    let folder = folder();
    let (stdout, stderr) = folder.exits(0, "tune sub.onnx --device cpu --size n=100000 --budget 10m");
    assert_has(&stdout, &["before us", "Sub", "every schedule has been tried", "cache/records"]);
    assert_has(&stderr, &["timing the untuned model", "searching", "checking the whole model"]);
    let trials = trials(&folder, "cache/records/trials.jsonl");
    assert!(trials.len() > 2 && trials.iter().all(|trial| trial["bucket"] == json!([131_072])), "{trials:?}");
}

#[test]
fn a_candidate_that_crashes_or_is_wrong_is_recorded_and_the_tuner_goes_on() {
    for (fault, outcome) in [("__builtin_trap();", "failed"), ("return;", "wrong")] {
        let folder = folder();
        // A kernel's name ends in its place in the batch, where the default's is zero.
        let compiler = miscompiler(&folder, &format!(r"s/^\(void .*_1(.*{{\)$/\1 {fault}/"));
        let mut command = folder.command("tune model.onnx --device cpu --records r.jsonl");
        let is_recorded = || trials(&folder, "r.jsonl").iter().any(|trial| trial["outcome"] == outcome);
        let report = tune_until(command.env("TENSMITH_CC", compiler), is_recorded);
        assert!(is_recorded() && report["rejected"].as_u64().unwrap() > 0, "{report}");
    }
}

#[test]
fn a_choice_is_applied_by_itself_and_baked_in_until_it_is_stale() {
    let (folder, flags) = (folder(), "model.onnx --device cpu --threads 1");
    let stored = || trials(&folder, "cache/records/trials.jsonl");
    tune_until(&mut folder.command(&format!("tune {flags}")), || !stored().is_empty());
    let mut choice = stored().remove(0);
    (choice["outcome"], choice["unix_ms"]) = (json!("chosen"), json!(1u64 << 50));
    folder.put("cache/records/choices.jsonl", choice.to_string());
    folder.put("r.jsonl", choice.to_string());

    assert_eq!(folder.json(&format!("bench {flags} --runs 1"))["kernels_tuned"], 1);
    assert_eq!(folder.json(&format!("bench {flags} --runs 1 --no-records"))["kernels_tuned"], 0);
    assert_has(&folder.exits(0, &format!("inspect {flags}")).0, &["; tuned)"]);
    let (stdout, stderr) = folder.exits(0, "inspect model.onnx --device cpu --threads 3");
    assert!(!stdout.contains("tuned"));
    assert_has(&stderr, &["skipped the records of 1 of this model's kernels, tuned with 1 threads"]);

    std::fs::remove_dir_all(folder.path("cache")).unwrap();
    folder.exits(0, &format!("build {flags} --records r.jsonl -o model.tsm"));
    assert!(is_tuned(&folder.json("inspect model.tsm --device cpu")));
    for model in ["model.tsm", "model.onnx"] {
        let run = format!("run {model} --device cpu --threads 1 --records r.jsonl --input x.npy --output y.npy");
        assert_eq!(folder.exits(0, &run).1.contains("an artifact keeps the schedules"), model == "model.tsm");
        assert_eq!(folder.tensor("y.npy"), filled(1.5));
    }
    let (_, stderr) = folder.exits(0, &format!("inspect {flags} --records r.jsonl --precision f16"));
    assert_has(&stderr, &["no schedule in \"r.jsonl\" applies to this model: they were tuned at f32, not f16"]);
}

/// If this fails, kernels' keys or knobs have changed, and the templates' version must rise with them.
#[test]
fn records_of_version_1_apply_until_the_templates_change() {
    let folder = folder();
    folder.put("r.jsonl", VERSION_1);
    let (stdout, stderr) = folder.exits(0, "inspect model.onnx --target x86-64-v3 --threads 2 --records r.jsonl");
    assert_ne!(stdout.contains("; tuned)"), stderr.contains("tuned for version 1 of the templates"), "{stderr}");
}

#[test]
fn a_profile_says_when_it_takes_the_schedules_of_several_devices() {
    let (folder, args) = (folder(), "inspect model.onnx --target x86-64-v3 --threads 2 --records r.jsonl");
    folder.put("r.jsonl", VERSION_1);
    assert!(!folder.exits(0, args).1.contains("several devices"));
    folder.put("r.jsonl", VERSION_1.replace("AMD EPYC", "Xeon") + VERSION_1);
    assert_has(&folder.exits(0, args).1, &["several devices, \"AMD EPYC\", \"Xeon\""]);
}

#[test]
fn mistakes_are_named_before_any_time_is_spent() {
    let folder = folder();
    folder.exits(0, "build sub.onnx --target opencl-1.2 -o sub.tsm");
    for (code, args, expected) in [
        (2, "tune sub.onnx", "the reference interpreter has no kernels to tune"),
        (2, "tune sub.onnx --device cpu --budget 0s", "expected a time above zero"),
        (2, "tune sub.onnx --device cpu --budget 99years", "at most 30 days"),
        (2, "tune sub.onnx --device cpu --no-records", "nowhere to keep its records"),
        (2, "tune sub.onnx --device cpu --size m=4", "no free dimension \"m\""),
        (2, "tune sub.onnx --device cpu --size n=0", "expected 1 to"),
        (2, "tune sub.onnx --device cpu --size n=4 --size n=5", "both 4 and 5"),
        (2, "tune sub.onnx --device cpu --size n=4 --input a=a.npy", "but an input has 1"),
        (1, "tune sub.onnx --device cpu --budget 1ms", "the budget ran out"),
        (1, "tune sub.onnx --device cpu --records absent/r.jsonl", "cannot write the tuning records"),
        (1, "tune sub.onnx --device cpu --records model.onnx", "is not a file of tuning records"),
        (1, "tune sub.onnx --device cpu --records .", "is a folder"),
        (1, "inspect sub.onnx --target mali-g52 --records .", "name choices.jsonl"),
        (1, "tune sub.tsm --device cpu", "be tuned"),
        (1, "bench sub.onnx --device cpu --records absent.jsonl", "cannot read the tuning records"),
    ] {
        folder.fails(code, args, expected);
    }
    assert_eq!(std::fs::read(folder.path("model.onnx")).unwrap(), models::scaling(3.0));
}
