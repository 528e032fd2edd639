use crate::args::Command;
use crate::failure::Result;
use crate::terminal;
use clap::CommandFactory;
use clap_complete::Shell;

pub fn main(shell: Shell) -> Result {
    // The generator would offer hidden commands too, and panics if its output is closed.
    let all = Command::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("tensmith").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "tensmith", &mut script);
    terminal::write(&String::from_utf8_lossy(&script))
}
