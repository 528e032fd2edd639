//! The command, as a user runs it. One binary, to link once.

mod bad_input;
mod commands;
mod compiled;
#[path = "../../../tensmith/tests/api/onnx.rs"]
mod onnx;

use std::path::PathBuf;
use std::process::{Command, Output};
use tensmith::{DType, Tensor};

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
        let Output { status, stdout, stderr } = self.command(args).output().unwrap();
        let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert_eq!(status.code(), Some(code), "{args}\n{stderr}");
        (stdout, stderr)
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

fn pair(first: f32, second: f32) -> Tensor {
    Tensor::from_slice(&[1, 2], &[first, second]).unwrap()
}
