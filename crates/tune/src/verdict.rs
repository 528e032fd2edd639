//! The result of a trial, and its form on record.

use crate::records::Event;

/// The most of a failure's text that a record keeps.
const CAUSE_CHARS: usize = 400;

/// What became of one schedule.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Seconds for one launch.
    Timed {
        time: f64,
        default: f64,
    },
    Wrong(String),
    Failed(String),
}

impl From<Verdict> for Event {
    fn from(verdict: Verdict) -> Self {
        let micros = |seconds: f64| (seconds * 1e9).round().max(1.0) / 1e3;
        let short = |cause: String| cause.chars().take(CAUSE_CHARS).collect();
        match verdict {
            Verdict::Timed { time, default } => Self::Timed { us: micros(time), default_us: micros(default) },
            Verdict::Wrong(cause) => Self::Wrong { cause: short(cause) },
            Verdict::Failed(cause) => Self::Failed { cause: short(cause) },
        }
    }
}
