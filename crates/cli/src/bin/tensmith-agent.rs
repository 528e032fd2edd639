//! `tensmith serve` with no compiler in it, for a board or a phone.

use clap::Parser;
use std::io::{self, Write};
use std::process::ExitCode;
use tensmith_remote::worker;
use tensmith_runtime::Error;

/// Serve this machine's devices to clients that hold the shared secret
#[derive(Parser)]
#[command(name = "tensmith-agent", version, after_help = "Examples:\n  tensmith-agent --listen 0.0.0.0:9410")]
struct Command {
    #[command(flatten)]
    args: tensmith_agent::Args,
}

fn main() -> ExitCode {
    if std::env::args_os().skip(1).eq(worker::ARGS) {
        return worker::serve();
    }
    let Err(error) = tensmith_agent::serve(Command::parse().args);
    let help = error.help().map(|help| format!("\n  help: {help}")).unwrap_or_default();
    let _ = writeln!(io::stderr(), "error: {error}{help}");
    ExitCode::from(if matches!(error, Error::Usage(_)) { 2 } else { 1 })
}
