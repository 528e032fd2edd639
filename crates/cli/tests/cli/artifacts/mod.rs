//! `tensmith build`, and the files that it writes.

mod building;
mod choosing;
mod format;

use crate::{Folder, exits};

/// The profile that every processor of this machine's kind runs, and one that none does.
const NATIVE_AND_FOREIGN: [&str; 2] =
    if cfg!(target_arch = "aarch64") { ["aarch64", "x86-64"] } else { ["x86-64", "aarch64"] };
const NATIVE: &str = NATIVE_AND_FOREIGN[0];
const FOREIGN: &str = NATIVE_AND_FOREIGN[1];

const RUN_SUB: &str = "run sub.tsm --input a=a.npy --input b=b.npy --output y.npy";

impl Folder {
    fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Its stderr. The CPU has no compiler to fall back on.
    #[track_caller]
    fn runs_without_tools(&self, args: &str) -> String {
        exits(0, self.command(args).env("PATH", "/absent").env_remove("CC").env_remove("TENSMITH_CC")).1
    }
}

/// Whether this machine can build for `target`. A missing compiler is reported, and is a failure under CI.
fn can_build_for(target: &str) -> bool {
    let output = Folder::new().command(&format!("build sub.onnx --target {target} -o sub.tsm")).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        assert!(stderr.contains("help: install") && std::env::var_os("CI").is_none(), "{stderr}");
        eprintln!("skipped: {stderr}");
    }
    output.status.success()
}
