//! Real workers, and the protocol over streams that the tests make. They are here since the programs are.

mod calls;
mod faults;
mod lifetime;
mod plans;
mod resident;
mod streams;

use std::ffi::OsString;
use std::sync::Arc;
use tensmith_remote::worker::{self, Launcher};
use tensmith_runtime::{Cache, Device, DeviceSpec, Error, Options, Result};

const WORKER: &str = env!("CARGO_BIN_EXE_tensmith-agent");
const OPENCL: DeviceSpec = DeviceSpec::OpenCl(None);

fn launcher() -> Launcher {
    Launcher::new(WORKER.into(), None)
}

/// A shell script in which `"$0"` is the worker's command, and `$1` is `argument`.
fn script(text: &str, argument: impl Into<OsString>) -> Launcher {
    let text = text.replace(r#""$0""#, &format!(r#""$0" {}"#, worker::ARGS.join(" ")));
    Launcher {
        program: "/bin/sh".into(),
        args: vec!["-c".into(), text.into(), WORKER.into(), argument.into()],
        timeout: None,
    }
}

fn options() -> Options {
    Options { cache: Cache::Off, ..Options::default() }
}

/// A missing driver is reported, and is a failure under CI.
fn open(spec: DeviceSpec, launcher: &Launcher) -> Option<Arc<dyn Device>> {
    match worker::open(spec, &options(), launcher) {
        Err(error @ Error::Unavailable { .. }) if std::env::var_os("CI").is_none() => {
            eprintln!("skipped: {error}");
            None
        }
        result => Some(result.unwrap()),
    }
}

fn devices() -> impl Iterator<Item = Arc<dyn Device>> {
    [DeviceSpec::Cpu, OPENCL].into_iter().filter_map(|spec| open(spec, &launcher()))
}

/// The error of a call that must fail, whose message or help must hold each of `parts`.
#[track_caller]
fn failure<T>(result: Result<T>, parts: &[&str]) -> Error {
    let Err(error) = result else { panic!("it succeeded, but should have said {parts:?}") };
    let text = format!("{error}\nhelp: {}", error.help().unwrap_or("none"));
    println!("{text}\n");
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
    error
}
