//! The `tensmith` command: a thin shell over the `tensmith` crate.

mod args;
mod bench;
mod devices;
mod failure;
mod inspect;
mod progress;
mod run;
mod tensor_args;
mod terminal;

use args::Command;
use clap::Parser;
use std::process::ExitCode;

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(args) => run::main(&args),
        Command::Bench(args) => bench::main(&args),
        Command::Inspect(args) => inspect::main(&args),
        Command::Devices { json } => devices::main(json),
    };
    result.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
