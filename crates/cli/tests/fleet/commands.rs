//! The commands and the Rust API, with devices on other machines.

use crate::lab::{Lab, exits};
use crate::{assert_has, eventually};
use serde_json::Value;
use std::fs;
use tensmith::{ErrorKind, Model, Options, Tensor, Tensors};
use tensmith_fake_opencl::{FakeOpenCl, Fault, LAST_WORDS, Site};

const RUN: &str = "run upscale.onnx --input picture.png";

fn json(lab: &Lab, args: &str) -> Value {
    serde_json::from_str(&lab.exits(0, &format!("{args} --json")).0).unwrap()
}

fn assert_upscales(lab: &Lab, command: &str, device: &str) {
    if !lab.path("expected.npy").exists() {
        lab.exits(0, &format!("{RUN} --device cpu --output expected.npy"));
    }
    lab.exits(0, &format!("{command} --device {device} --output got.npy"));
    assert!(fs::read(lab.path("got.npy")).unwrap() == fs::read(lab.path("expected.npy")).unwrap());
    fs::remove_file(lab.path("got.npy")).unwrap();
}

#[test]
fn each_command_takes_an_agent_or_a_tracker() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let agent = lab.member(&tracker, "");
    let local = json(&lab, "inspect upscale.onnx --target cpu");
    for device in [agent.cpu(), tracker.pi("priority=1&lease=320s")] {
        assert_upscales(&lab, RUN, &device);
        lab.exits(0, &format!("check upscale.onnx --device {device}"));
        let report = json(&lab, &format!("bench upscale.onnx --device {device} --runs 7 --threads 1"));
        assert_eq!(report["device"], device.split('?').next().unwrap());
        assert_eq!((&report["runs"], &report["threads"]), (&7.into(), &1.into()));
        assert_eq!(json(&lab, &format!("inspect upscale.onnx --target {device}")), local);
        lab.exits(0, &format!("build upscale.onnx --target {device} -o upscale.tsm"));
        assert_upscales(&lab, "run upscale.tsm --input picture.png", &device);
    }
    assert_eq!(json(&lab, &format!("devices --agent {}", agent.address))["devices"][0]["id"], agent.cpu());
    assert_has(&lab.exits(0, &format!("doctor --agent {}", agent.address)).0, &[&format!("run on {}", agent.cpu())]);

    fs::write(lab.path("board.json"), lab.exits(0, &format!("devices --agent {} --json", agent.address)).0).unwrap();
    assert_eq!(json(&lab, "inspect upscale.onnx --target board.json --device cpu"), local);
}

#[test]
fn kernels_are_made_for_the_agents_gpu_and_its_drivers_last_words_come_back() {
    let Some(fake) = FakeOpenCl::build() else { return };
    fake.pose_as_phone("Mali-G52");
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let mut serve = lab.command(&format!("serve --listen 0 --tracker {} --key pi", tracker.address));
    let agent = lab.start(serve.env("TENSMITH_OPENCL", fake.library()));
    let auto = format!("tracker://{}/pi", tracker.address);
    let bench = |model| format!("bench {model} --dim height=4 --dim width=4 --runs 1 --device {auto}");
    let report = json(&lab, &bench("upscale.onnx"));
    assert_has(report["device"].as_str().unwrap(), &[&format!("{auto}/opencl:")]);
    assert_has(report["device_name"].as_str().unwrap(), &["Mali-G52"]);

    fake.once(Site::Launch, Fault::Abort);
    assert_has(&lab.exits(1, &bench("upscale.onnx")).1, &["SIGABRT", LAST_WORDS, &agent.name()]);

    // For an artifact, `auto` is a device that it fits, which must be found with one lease at a time.
    lab.exits(0, "build upscale.onnx --target cpu -o cpu.tsm");
    assert_eq!(json(&lab, &bench("cpu.tsm"))["device"], format!("{auto}/cpu"));
}

#[test]
fn an_agent_with_no_compiler_is_sent_built_code() {
    let lab = Lab::new();
    let mut serve = lab.command("serve --listen 0");
    let agent = lab.start(serve.env("PATH", "/nowhere").env_remove("CC").env_remove("TENSMITH_CC"));
    assert_upscales(&lab, RUN, &agent.cpu());
    let (_, stderr) = exits(1, lab.command(&format!("{RUN} --device {}", agent.cpu())).env("TENSMITH_CC", "absent"));
    assert_has(&stderr, &["no C compiler", &agent.name(), "on this machine", "absent"]);
}

#[test]
fn a_waiting_command_says_so_and_shows_in_the_pool_until_it_is_killed() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let agent = lab.member(&tracker, "");
    let held = lab.lease(&tracker, "").unwrap();
    let queue = |said| {
        let process = lab.spawn(&mut lab.command(&format!("{RUN} --device {}", tracker.pi(""))));
        process.logs(said);
        process
    };
    let (mut first, mut second) = (queue("place 1 of 1"), queue("place 2 of 2"));
    assert!(first.log().starts_with("compiling upscale.onnx ...\nwaiting"), "{}", first.log());
    let list = format!("devices --tracker {}", tracker.address);
    let (holder, waiter) = (format!("(process {})", std::process::id()), format!("(process {})", first.id()));
    assert_has(&lab.exits(0, &list).0, &["pi", &agent.name(), "in use by", &holder, &waiter]);
    assert_eq!(json(&lab, &list)["waiting"].as_array().unwrap().len(), 2);

    first.kill();
    second.logs("place 1 of 1");
    drop(held);
    second.succeeds();
    second.logs("uploading ");
    eventually("a free machine", || lab.exits(0, &list).0.contains("free").then_some(()));
}

#[test]
fn wrong_usage_exits_with_2() {
    let lab = Lab::new();
    for (args, said) in [
        ("serve --listen 0 --key pi", "--tracker"),
        ("serve --listen nonsense", "expected HOST:PORT"),
        ("tracker --listen 0 --etcd-user ann", "--etcd"),
        ("inspect upscale.onnx --device remote://board/cpu", "expected HOST:PORT"),
        ("inspect upscale.onnx --target remote://ann:hunter2@board/cpu", "cannot hold a user or a secret"),
    ] {
        let (_, stderr) = lab.exits(2, args);
        assert!(stderr.contains(said) && !stderr.contains("hunter2"), "{stderr}");
    }
}

#[test]
fn a_model_moves_to_another_machine_when_its_own_goes() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let mut first = lab.member(&tracker, "");
    let options = Options::new().device(tracker.pi("wait=1s")).secret(&lab.secret);
    assert!(!format!("{options:?}").contains(&lab.secret));
    let mut model = Model::load(lab.path("upscale.onnx"), &options).unwrap();
    let grey = Tensors::from([("picture", Tensor::from_slice(&[1, 2, 2, 3], &[128u8; 12]).unwrap())]);
    let expected = model.run(&grey).unwrap()["upscaled"].clone();

    first.process.kill();
    tracker.process.logs("is no longer registered");
    let error = model.run(&grey).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Remote);
    assert_has(error.cause(), &[&first.name()]);
    let _second = lab.member(&tracker, "");
    assert_eq!(model.run(&grey).unwrap()["upscaled"], expected);
}
