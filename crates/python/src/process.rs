//! The interpreter as a home for workers.

use crate::blocking::MAIN_THREAD;
use pyo3::prelude::*;
use std::ffi::OsString;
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
    // A worker's panic is told to its parent by what it prints.
    drop(std::panic::take_hook());
    py.detach(|| (worker::serve() != ExitCode::SUCCESS).into())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(start_workers_with, module)?)?;
    module.add_function(wrap_pyfunction!(set_main_thread, module)?)?;
    module.add_function(wrap_pyfunction!(serve, module)?)
}
