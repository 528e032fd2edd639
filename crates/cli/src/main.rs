//! The `tensmith` command as a program of its own.

fn main() -> std::process::ExitCode {
    tensmith::serve_if_worker();
    tensmith_cli::main(std::env::args_os())
}
