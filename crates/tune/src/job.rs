//! What the tuner is asked to do, and what it says on the way.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use tensmith_codegen::Precision;
use tensmith_graph::Graph;
use tensmith_plan::{Target, Tensor};

pub struct Job<'a> {
    /// Simplified.
    pub graph: &'a Graph,
    pub target: &'a Target,
    pub precision: Precision,
    pub inputs: &'a [Tensor],
    /// The free dimensions' values in the inputs.
    pub dims: &'a [i64],
    /// How far a tuned model's output may be from the untuned one's, as a share of its largest value.
    pub tolerance: f64,
    /// The budget counts from the start.
    pub start: Instant,
    pub budget: Duration,
    /// Ends the search. What it has found is still checked and kept.
    pub stop: Arc<AtomicBool>,
    pub progress: &'a (dyn Fn(Progress) + Sync),
    pub warn: &'a (dyn Fn(&str) + Sync),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Starting,
    Searching,
    Checking,
}

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub stage: Stage,
    pub trials: usize,
    /// The untuned model's time, and the time that the best schedules so far should give.
    pub times: Option<(Duration, Duration)>,
}
