use crate::args::Command;
use crate::failure::Result;
use crate::terminal;
use clap::{Arg, CommandFactory, ValueHint};
use clap_complete::Shell;

pub fn main(shell: Shell) -> Result {
    // The generator would offer hidden commands too, and panics if its output is closed.
    let all = Command::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let shown = shown.map(|command| command.mut_args(with_suggestions));
    let mut command = clap::Command::new("tensmith").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "tensmith", &mut script);
    terminal::write(&String::from_utf8_lossy(&script))
}

/// A shell would otherwise offer the names of files for every value.
fn with_suggestions(arg: Arg) -> Arg {
    let is_path = arg
        .get_value_names()
        .into_iter()
        .flatten()
        .any(|name| ["MODEL", "FILE", "DIR", "TARGET"].iter().any(|word| name.contains(word)));
    match arg.get_id().as_str() {
        "device" => arg.value_parser(["auto", "cpu", "opencl", "cuda", "reference"]),
        "precision" => arg.value_parser(["f32", "f16"]),
        _ if is_path || !arg.get_action().takes_values() => arg,
        _ => arg.value_hint(ValueHint::Other),
    }
}
