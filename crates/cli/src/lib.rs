//! The `tensmith` command: a thin shell over the `tensmith` crate.
//!
//! It is a library only so that the Python package can carry it.
#![cfg(feature = "compiler")]

mod args;
mod bench;
mod build;
mod check;
mod completions;
mod devices;
mod doctor;
mod failure;
mod fleet;
mod inspect;
mod progress;
mod run;
mod tensor_args;
mod terminal;
mod tune;

use args::Command;
use clap::Parser;
use std::ffi::OsString;
use std::process::ExitCode;

/// Runs a command line, whose first word is the program's name. It may end the process.
pub fn main(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    let result = match Command::parse_from(words) {
        Command::Run(args) => run::main(&args),
        Command::Bench(args) => bench::main(&args),
        Command::Check(args) => check::main(&args),
        Command::Tune(args) => tune::main(&args),
        Command::Build(args) => build::main(&args),
        Command::Inspect(args) => inspect::main(&args),
        Command::Devices(args) => devices::main(&args),
        Command::Doctor(args) => doctor::main(&args),
        Command::Serve(args) => fleet::serve(args),
        Command::Tracker(args) => fleet::track(args),
        Command::Completions { shell } => completions::main(shell),
        Command::Worker => return tensmith_remote::worker::serve(),
    };
    result.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
