//! A worker with no compiler in it. The `tensmith` command can be one too.

fn main() -> std::process::ExitCode {
    tensmith_remote::worker::serve()
}
