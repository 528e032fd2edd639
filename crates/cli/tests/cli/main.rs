//! The command, as a user runs it. One binary, to link once.

mod artifacts;
mod bad_input;
mod cache;
mod check;
mod commands;
mod compiled;
mod doctor;
mod faults;
mod models;
mod nvrtc;
#[path = "../../../tensmith/tests/api/onnx.rs"]
mod onnx;
mod troubleshooting;
mod tuning;
mod workers;

use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::OnceLock;
use tensmith::{DType, Isolation, Options, Tensor};
use tensmith_fake_opencl::FakeOpenCl;

/// A folder to run in. It starts with the examples, `sub.onnx` (y = a - b), `a.npy` and `b.npy`.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.put("upscale.onnx", include_bytes!("../../../../examples/upscale.onnx"));
        folder.put("picture.png", include_bytes!("../../../../examples/picture.png"));
        let inputs = [("a", DType::F32, "n 2"), ("b", DType::F32, "n 2")];
        folder.put("sub.onnx", onnx::model(&inputs, &[("Sub", &["a", "b"], "y")]));
        pair(5.0, 7.0).write(folder.path("a.npy")).unwrap();
        pair(1.0, 2.0).write(folder.path("b.npy")).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn tensor(&self, name: &str) -> Tensor {
        Tensor::read(self.path(name)).unwrap()
    }

    /// The device is `reference` unless the arguments name one.
    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tensmith"));
        command.args(args.split_whitespace()).current_dir(self.0.path());
        command.env("TENSMITH_DEVICE", "reference").env("TENSMITH_CACHE", self.path("cache"));
        command
    }

    /// Its stdout and its stderr.
    #[track_caller]
    fn exits(&self, code: i32, args: &str) -> (String, String) {
        exits(code, &mut self.command(args))
    }

    /// A program that `sh` runs. A child writes it, since a file that any thread's child still holds open for writing
    /// cannot be run.
    fn script(&self, name: &str, body: &str) -> PathBuf {
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#;
        assert!(Command::new("sh").args(["-c", write]).arg(self.path(name)).arg(body).status().unwrap().success());
        self.path(name)
    }

    /// Options whose worker has this folder's cache, after doing `setup` in its shell.
    fn isolated(&self, device: &str, setup: &str) -> Options {
        let (cache, program) = (self.path("cache"), env!("CARGO_BIN_EXE_tensmith"));
        let worker = self.script("worker", &format!("{setup}\nTENSMITH_CACHE={cache:?} exec {program:?} \"$@\""));
        Options::new().device(device).isolation(Isolation::All).worker(worker)
    }

    #[track_caller]
    fn json(&self, args: &str) -> serde_json::Value {
        serde_json::from_str(&self.exits(0, &format!("{args} --json")).0).unwrap()
    }

    #[track_caller]
    fn fails(&self, code: i32, args: &str, expected: &str) {
        let (stdout, stderr) = self.exits(code, args);
        assert!(stderr.lines().any(|line| line.starts_with("error: ")) && stderr.contains(expected), "{stderr}");
        assert_eq!(stdout, "");
    }
}

/// Its stdout and its stderr.
#[track_caller]
fn exits(code: i32, command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert_eq!(status.code(), Some(code), "{command:?}\n{stdout}{stderr}");
    (stdout, stderr)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

/// The name of PoCL's device. A missing driver is reported, and is a failure under CI.
fn pocl() -> Option<&'static str> {
    static FOUND: OnceLock<Option<String>> = OnceLock::new();
    let found = FOUND.get_or_init(|| {
        let listing = Folder::new().json("devices");
        let mut devices = listing["devices"].as_array()?.iter();
        let pocl = devices.find(|device| device["driver"].to_string().contains("Portable Computing Language"))?;
        pocl["id"].as_str().map(Into::into)
    });
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "PoCL is not installed");
        eprintln!("skipped: PoCL is not installed");
    }
    found.as_deref()
}

fn cpu_and_opencl() -> impl Iterator<Item = &'static str> {
    ["cpu"].into_iter().chain(pocl())
}

/// An OpenCL library that fails on request, over a real driver.
fn fake_opencl() -> Option<FakeOpenCl> {
    pocl().and_then(|_| FakeOpenCl::build())
}

fn pair(first: f32, second: f32) -> Tensor {
    Tensor::from_slice(&[1, 2], &[first, second]).unwrap()
}
