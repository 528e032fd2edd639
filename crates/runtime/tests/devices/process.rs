//! Runs a test in a process of its own, where it may set variables, mount folders and fork.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, thread};

/// Set in the child, to a folder that it may fill.
const FOLDER: &str = "TENSMITH_TEST_FOLDER";

/// Starts the current test again, after the words of `wrapper`.
fn start(wrapper: &[&str], folder: &Path) -> Child {
    let program = env::current_exe().unwrap();
    let mut words = wrapper.iter().map(OsStr::new).chain([program.as_os_str()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args([thread::current().name().unwrap(), "--exact", "--nocapture"]).env(FOLDER, folder);
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Gives what the children wrote on stderr. In a child it gives nothing.
pub fn in_children(count: usize, wrapper: &[&str], body: impl FnOnce(&Path)) -> Option<String> {
    if let Some(folder) = env::var_os(FOLDER) {
        body(folder.as_ref());
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let children: Vec<_> = (0..count).map(|_| start(wrapper, folder.path())).collect();
    let finish = |child: Child| {
        let output = child.wait_with_output().unwrap();
        let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        assert!(output.status.success() && out.contains("1 passed"), "{}\n{out}\n{errors}", output.status);
        eprint!("{errors}");
        errors
    };
    Some(children.into_iter().map(finish).collect())
}

pub fn is_child() -> bool {
    env::var_os(FOLDER).is_some()
}

pub fn alone(body: impl FnOnce(&Path)) -> Option<String> {
    in_children(1, &[], body)
}

/// All the processes are given the same folder.
pub fn at_once(count: usize, body: impl FnOnce(&Path)) {
    in_children(count, &[], body);
}

/// Runs `body` once for each list of `NAME=value` words, with those set. Gives what was written on stderr.
pub fn with_each_environment(environments: &[Vec<String>], body: impl Fn(&Path)) -> Option<String> {
    let run = |words: &Vec<String>| {
        in_children(1, &["env"].into_iter().chain(words.iter().map(String::as_str)).collect::<Vec<_>>(), &body)
    };
    environments.iter().map(run).collect()
}

/// Only for a body, before it opens a device.
pub fn set(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
    assert!(is_child());
    // SAFETY: this is the process's one test, and the only other thread is waiting for it.
    unsafe { env::set_var(name, value) };
}
