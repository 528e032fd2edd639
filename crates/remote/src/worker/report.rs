//! Puts the end of a worker into words.

use super::Launcher;
use crate::client::Call;
use crate::protocol::Broken;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;
use tensmith_runtime::{Error, doctor};

const QUOTED_LINES: usize = 20;

const SIGNALS: [(i32, &str, &str); 14] = [
    (libc::SIGABRT, "SIGABRT", "abort"),
    (libc::SIGBUS, "SIGBUS", "bus error"),
    (libc::SIGFPE, "SIGFPE", "arithmetic fault"),
    (libc::SIGHUP, "SIGHUP", "hangup"),
    (libc::SIGILL, "SIGILL", "illegal instruction"),
    (libc::SIGINT, "SIGINT", "interrupt"),
    (libc::SIGKILL, "SIGKILL", "sent from outside"),
    (libc::SIGQUIT, "SIGQUIT", "quit"),
    (libc::SIGSEGV, "SIGSEGV", "segmentation fault"),
    (libc::SIGSYS, "SIGSYS", "forbidden system call"),
    (libc::SIGTERM, "SIGTERM", "sent from outside"),
    (libc::SIGTRAP, "SIGTRAP", "trap"),
    (libc::SIGXCPU, "SIGXCPU", "past the limit on processor time"),
    (libc::SIGXFSZ, "SIGXFSZ", "past the limit on file size"),
];

pub(super) enum End {
    /// By itself. The status is unknown if something else reaped it.
    Died(Option<ExitStatus>),
    TimedOut(Duration),
    Broke(Broken),
}

pub(super) fn not_started(launcher: &Launcher, error: &io::Error) -> Error {
    let cause = format!("the worker {:?} could not be started: {error}", launcher.program);
    Error::Unavailable { cause, help: wrong_program(launcher) }
}

pub(super) fn lost(end: &End, call: &Call, doing: &str, output: &str, launcher: &Launcher) -> Error {
    let mut cause = match end {
        End::Died(status) => format!("the worker {} while {doing}", death(*status)),
        End::TimedOut(allowed) => format!("the worker timed out after {allowed:?} while {doing}, and was stopped"),
        End::Broke(broken @ (Broken::Stranger | Broken::Version { .. })) => format!("the worker {broken}"),
        End::Broke(broken) => format!("the worker {broken} while {doing}, and was stopped"),
    };
    if let Some(info) = call.device {
        cause += &format!("\n  device: {} ({}, {})", info.id, info.target.name, info.driver);
    }
    cause += &quote(output);

    let help = match end {
        _ if call.doing == Call::GREETING && !matches!(end, End::TimedOut(_)) => Some(wrong_program(launcher)),
        End::TimedOut(_) => Some("if the work is only slow, allow it longer with `--timeout`".into()),
        End::Died(Some(status)) if status.signal() == Some(libc::SIGKILL) => {
            Some("the system does this when memory runs out; `dmesg` says whether it did".into())
        }
        End::Died(_) => doctor::help_for(output),
        End::Broke(_) => None,
    };
    Error::lost(cause, help)
}

fn wrong_program(launcher: &Launcher) -> String {
    format!("check that {:?} is the `tensmith` command, of the same release as this program", launcher.program)
}

fn death(status: Option<ExitStatus>) -> String {
    match status.map(|status| (status.signal(), status.code())) {
        Some((Some(signal), _)) => match SIGNALS.iter().find(|(known, ..)| *known == signal) {
            Some((_, name, meaning)) => format!("was killed by {name} ({meaning})"),
            None => format!("was killed by signal {signal}"),
        },
        Some((_, Some(code))) => format!("exited with status {code}"),
        _ => "ended".into(),
    }
}

/// The last lines of a worker's output, to follow a message. Empty if it printed nothing.
pub(super) fn quote(output: &str) -> String {
    let lines: Vec<_> = output.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    if lines.is_empty() {
        return String::new();
    }
    format!("\n  the driver's last output:\n    {}", lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n    "))
}
