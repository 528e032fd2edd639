//! The interpreter as a home for workers, and for the command.

use crate::blocking::MAIN_THREAD;
use pyo3::prelude::*;
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use tensmith_remote::worker;

/// Names the command that leads to `serve`.
#[pyfunction]
fn start_workers_with(program: PathBuf, args: Vec<OsString>) {
    worker::host_with(program, args);
}

#[pyfunction]
fn set_main_thread(ident: usize) {
    MAIN_THREAD.store(ident, Relaxed);
}

/// The whole of a worker's life. It gives the exit status.
#[pyfunction]
fn serve(py: Python) -> u8 {
    as_program(py, worker::serve)
}

/// The whole of the command's life. It gives the exit status.
#[cfg(feature = "command")]
#[pyfunction]
fn command(py: Python, words: Vec<OsString>) -> u8 {
    as_program(py, || tensmith_cli::main(words))
}

fn as_program(py: Python, main: impl FnOnce() -> ExitCode + Send) -> u8 {
    // A program tells of a panic by what it prints.
    drop(std::panic::take_hook());
    let code = py.detach(main);
    _ = std::io::stdout().flush();
    (0..=u8::MAX).find(|&status| ExitCode::from(status) == code).unwrap_or(1)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(start_workers_with, module)?)?;
    module.add_function(wrap_pyfunction!(set_main_thread, module)?)?;
    #[cfg(feature = "command")]
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(serve, module)?)
}
