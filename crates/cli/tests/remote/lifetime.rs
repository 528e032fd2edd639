//! A worker lives exactly as long as it is wanted. These look at processes through `/proc`.
#![cfg(target_os = "linux")]

use crate::plans::*;
use crate::{failure, launcher, open, options, script};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use tensmith_remote::worker::{self, needs_reload};
use tensmith_runtime::{Device, DeviceSpec};

/// A worker with a child of its own, standing for a linker. It writes both ids into `folder`.
fn recorded(folder: &Path) -> Arc<dyn Device> {
    let text = r#"sleep 600 </dev/null & echo $! >"$1/grandchild"; echo $$ >"$1/worker"; cd "$1"; exec "$0""#;
    worker::open(DeviceSpec::Cpu, &options(), &script(text, folder)).unwrap()
}

fn pid(folder: &Path, name: &str) -> Pid {
    Pid::from_raw(fs::read_to_string(folder.join(name)).unwrap().trim().parse().unwrap()).unwrap()
}

/// Its letter in `ps`, if it exists.
fn state(pid: Pid) -> Option<char> {
    fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

/// An orphan may stay a zombie, as reaping it falls to a container's first process.
fn is_dead(pid: Pid) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
    matches!(state(pid), None | Some('Z')) && threads <= 1
}

#[track_caller]
fn eventually(what: &str, holds: impl Fn() -> bool) {
    let held = (0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        holds()
    });
    assert!(held, "it never came true that {what}");
}

#[test]
fn dropping_the_last_handle_ends_and_reaps_the_worker() {
    let folder = tempfile::tempdir().unwrap();
    let mut executable = load(&*recorded(folder.path())).unwrap();
    assert_looks_up(executable.as_mut(), 3);
    drop(executable);
    assert_eq!(state(pid(folder.path(), "worker")), None);
    eventually("the grandchild ended", || is_dead(pid(folder.path(), "grandchild")));
}

#[test]
fn a_crash_leaves_no_zombie_grandchild_or_core() {
    let folder = tempfile::tempdir().unwrap();
    let device = recorded(folder.path());
    let worker = pid(folder.path(), "worker");
    let limits = fs::read_to_string(format!("/proc/{worker}/limits")).unwrap();
    let core = limits.lines().find_map(|line| line.strip_prefix("Max core file size")).unwrap();
    assert!(matches!(core.split_whitespace().next(), Some("0" | "1")), "{core}");

    failure(run(load_with(&*device, "__builtin_trap();").unwrap().as_mut(), &[1]), &["killed"]);
    assert_eq!(state(worker), None);
    eventually("the grandchild ended", || is_dead(pid(folder.path(), "grandchild")));
}

#[test]
fn a_worker_that_was_killed_while_idle_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let device = recorded(folder.path());
    let (mut executable, worker) = (load(&*device).unwrap(), pid(folder.path(), "worker"));
    kill_process(worker, Signal::KILL).unwrap();
    eventually("the worker ended", || is_dead(worker));
    assert_works(&*device);
    assert!(needs_reload(&failure(executable.run(), &["lost", "SIGKILL", "idle"])));
    assert_eq!(state(worker), None);
}

#[test]
fn a_worker_outlives_the_thread_that_started_it() {
    let start = || Some(load(&*open(DeviceSpec::Cpu, &launcher())?).unwrap());
    let Some(mut executable) = std::thread::spawn(start).join().unwrap() else { return };
    // Several rounds of the watchdog.
    std::thread::sleep(Duration::from_millis(350));
    assert_looks_up(executable.as_mut(), 3);
}

/// Runs `scene` in a process of its own, where it can fork or be killed with no other test in the way. In that
/// process this never returns. In the first it gives the command, and the folder that `scene` will be given.
fn stage<Scene: Fn(&Path)>(scene: Scene) -> (Command, tempfile::TempDir) {
    const VARIABLE: &str = "TENSMITH_TEST_STAGE";
    if let Some(folder) = std::env::var_os(VARIABLE) {
        scene(Path::new(&folder));
        fs::write(Path::new(&folder).join("played"), "").unwrap();
        std::process::exit(0);
    }
    let (mut command, folder) = (Command::new(std::env::current_exe().unwrap()), tempfile::tempdir().unwrap());
    // A closure's type is named after the test that holds it.
    let test = std::any::type_name::<Scene>().trim_start_matches("remote::").trim_end_matches("::{{closure}}");
    command.args(["--exact", "--nocapture", test]).env(VARIABLE, folder.path());
    command.stdout(Stdio::null()).process_group(0);
    (command, folder)
}

fn assert_plays(mut command: Command, folder: &Path) {
    assert!(command.status().unwrap().success() && folder.join("played").exists());
}

/// Runs `child` in a forked copy of this process, which exits with 0 unless it panics.
fn fork(child: impl FnOnce()) -> Pid {
    // SAFETY: the other threads of a staged process are asleep and hold no lock.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        let panicked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).is_err();
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(panicked.into()) }
    }
    Pid::from_raw(pid).unwrap()
}

fn hang_in_a_kernel(device: &dyn Device) {
    let mut executable = load_with(device, r#"fopen("hanging", "w"); while (a[i]) {}"#).unwrap();
    run(executable.as_mut(), &[1]).unwrap();
}

/// Sends a signal once the staged process's worker hangs, and gives what that process printed.
fn assert_worker_follows(mut command: Command, folder: &Path, send: fn(Pid)) -> String {
    let errors = folder.join("errors");
    let mut parent = command.stderr(fs::File::create(&errors).unwrap()).spawn().unwrap();
    eventually("the kernel began", || folder.join("hanging").exists());
    send(Pid::from_child(&parent));
    parent.wait().unwrap();
    eventually("the worker ended", || is_dead(pid(folder, "worker")));
    eventually("the grandchild ended", || is_dead(pid(folder, "grandchild")));
    fs::read_to_string(errors).unwrap()
}

#[test]
fn a_hung_worker_ends_when_its_parent_is_killed() {
    let (command, folder) = stage(|folder| hang_in_a_kernel(&*recorded(folder)));
    assert_worker_follows(command, folder.path(), |parent| kill_process(parent, Signal::KILL).unwrap());
}

#[test]
fn a_forked_copy_does_not_keep_a_dead_parents_worker_alive() {
    let (command, folder) = stage(|folder| {
        let device = recorded(folder);
        // The copy holds the socket open until the test is over.
        fork(|| {
            while folder.exists() {
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        hang_in_a_kernel(&*device);
    });
    assert_worker_follows(command, folder.path(), |parent| kill_process(parent, Signal::KILL).unwrap());
}

#[test]
fn ctrl_c_ends_both_in_silence() {
    let (command, folder) = stage(|folder| {
        // SAFETY: `SIG_DFL` is no code of ours. A shell starts background jobs with this signal ignored.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
        let device = recorded(folder);
        assert_ne!(rustix::process::getpgid(Some(pid(folder, "worker"))).unwrap(), rustix::process::getpgrp());
        hang_in_a_kernel(&*device);
    });
    let interrupt = |group| kill_process_group(group, Signal::INT).unwrap();
    assert_eq!(assert_worker_follows(command, folder.path(), interrupt), "");
}

#[test]
fn use_after_fork_names_fork_and_leaves_the_parent_alone() {
    let (command, folder) = stage(|folder| {
        let device = recorded(folder);
        let mut held = Some((load(&*device).unwrap(), device));
        let child = fork(|| {
            let (mut executable, device) = held.take().unwrap();
            assert!(!needs_reload(&failure(executable.run(), &["fork"])));
            failure(load(&*device), &["fork"]);
            drop((executable, device));
            assert_works(&*open(DeviceSpec::Cpu, &launcher()).unwrap());
        });
        assert_eq!(waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap().1.exit_status(), Some(0));
        assert_looks_up(held.unwrap().0.as_mut(), 3);
    });
    assert_plays(command, folder.path());
}

#[test]
fn a_parent_that_ignores_its_children_still_gets_results_and_errors() {
    let (command, folder) = stage(|_| {
        // SAFETY: `SIG_IGN` is no code of ours.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
        let device = open(DeviceSpec::Cpu, &launcher()).unwrap();
        failure(run(load_with(&*device, "__builtin_trap();").unwrap().as_mut(), &[1]), &["ended", "Add shift"]);
        assert_works(&*device);
    });
    assert_plays(command, folder.path());
}

#[test]
fn output_is_shown_only_on_request() {
    let (mut command, _folder) = stage(|_| {
        let device = open(DeviceSpec::Cpu, &launcher()).unwrap();
        run(load_with(&*device, r#"puts("a driver's remark");"#).unwrap().as_mut(), &[1]).unwrap();
    });
    assert_eq!(command.env_remove("TENSMITH_LOG").output().unwrap().stderr, b"");
    assert_eq!(command.env("TENSMITH_LOG", "1").output().unwrap().stderr, b"a driver's remark\n");
}
