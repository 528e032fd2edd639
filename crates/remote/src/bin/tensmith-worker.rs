//! A worker with no compiler in it. `tensmith worker` does the same.

fn main() -> std::process::ExitCode {
    tensmith_remote::worker::serve()
}
