//! Finds each kernel's fastest schedule on a real device, and keeps what it learns as [`records`]. docs/tuning.md
//! describes it.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

mod agenda;
mod agree;
mod batch;
mod explore;
mod finals;
mod job;
mod laps;
mod model;
mod race;
pub mod records;
pub mod search;
mod session;
mod station;
mod verdict;

pub use job::{Job, Progress, Stage};
pub use session::{KernelOutcome, Outcome, tune};
pub use station::Station;

use tensmith_plan::Kernel;
use tensmith_remote::lock;
use verdict::Verdict;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why tuning stopped. A candidate's failure is no error, but a record.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Records(#[from] records::Error),
    #[error(transparent)]
    Compile(#[from] tensmith_codegen::Error),
    #[error(transparent)]
    Device(#[from] tensmith_runtime::Error),
    /// The device refused this kernel of the untuned model. It may take those of a smaller target.
    #[error("{0}")]
    Refused(tensmith_runtime::Error, Box<Kernel>),
    #[error("the budget ran out before the untuned model had been built and timed")]
    OutOfTime,
    #[error("tuning was stopped before the untuned model had been built and timed")]
    Stopped,
}

/// The value that this share of the others lie below. There must be at least one.
fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// A measured time. One below the clock's resolution counts as a nanosecond, so that it can divide.
fn seconds(time: std::time::Duration) -> f64 {
    time.as_secs_f64().max(1e-9)
}
