//! Finds each driver and compiler, and says what is wrong with it. No kernel runs here.

use crate::Cache;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;

/// One thing that a device needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// What needs it: `cpu`, `opencl`, `cuda` or `cache`.
    pub kind: String,
    /// Such as "C compiler" or "NVRTC".
    pub subject: String,
    pub state: State,
    /// Its version and place, or what is wrong with it.
    pub detail: String,
    /// Each place that was tried in vain, with the reason.
    pub tried: Vec<String>,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Found,
    /// It is not installed, which is no fault on a machine that does not use it.
    Missing,
    /// It is there, but will not work.
    Broken,
}

/// Loads every driver, so a faulty one may end the process.
pub fn examine() -> Vec<Finding> {
    Vec::new()
}

/// What to do about a driver that died or failed, from its last output and from this process's environment.
pub fn help_for(_output: &str) -> Option<String> {
    None
}

/// The variables to add to the environment of a process that will open a device, so that its drivers work.
pub fn worker_environment(_cache: &Cache) -> Vec<(OsString, OsString)> {
    Vec::new()
}
