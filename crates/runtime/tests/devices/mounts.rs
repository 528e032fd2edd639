//! Folders that are read-only, full or closed to code. Permission bits do not stop root, but a mount's options do.

use crate::process::{in_children, is_child};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const SIMULATED: &str = "TENSMITH_TEST_SIMULATED_MOUNTS";

/// Runs `body` in a process where mounts are acted out, and again with real ones if user namespaces are allowed.
pub fn with_mounts(body: impl Fn(&Path)) {
    if is_child() {
        // A simulated mount's options are beside its folder, so that is one level down.
        in_children(1, &[], |parent| {
            fs::create_dir(parent.join("mounted")).unwrap();
            body(&parent.join("mounted"));
        });
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("mounts.so");
    let source = folder.path().join("mounts.c");
    fs::write(&source, include_str!("mounts.c")).unwrap();
    assert!(succeeds(Command::new("cc").args(["-shared", "-fPIC"]).arg(source).args(["-ldl", "-o"]).arg(&library)));
    in_children(1, &["env", &format!("LD_PRELOAD={}", library.display()), &format!("{SIMULATED}=1")], &body);

    if succeeds(Command::new("unshare").args(["-rm", "mount", "-t", "tmpfs", "tmpfs"]).arg(folder.path())) {
        in_children(1, &["unshare", "-rm"], body);
    } else {
        eprintln!("note: this machine lets no test mount a folder, so mounts were only simulated");
    }
}

/// `option` is `rw`, `ro`, `noexec` or `size=Nk`. This and the rest are only for a body of `with_mounts`.
pub fn mount(folder: &Path, option: &str) {
    fs::create_dir_all(folder).unwrap();
    apply(folder, option, &["-t", "tmpfs", "-o", option, "tmpfs"]);
}

pub fn mount_full(folder: &Path) {
    mount(folder, "size=4k");
    fs::write(folder.join("filler"), [0; 4096]).unwrap();
    if is_simulated() {
        mount(folder, "size=0k");
    }
}

pub fn make_read_only(folder: &Path) {
    apply(folder, "ro", &["-o", "remount,bind,ro"]);
}

fn apply(folder: &Path, option: &str, arguments: &[&str]) {
    assert!(is_child());
    if is_simulated() {
        fs::write(folder.with_added_extension("mount"), option).unwrap();
    } else {
        assert!(succeeds(Command::new("mount").args(arguments).arg(folder)));
    }
}

fn is_simulated() -> bool {
    env::var_os(SIMULATED).is_some()
}

fn succeeds(command: &mut Command) -> bool {
    command.status().is_ok_and(|status| status.success())
}
