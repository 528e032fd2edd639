//! Finds out whether replay pays on this device and for this plan, from the runs that the user asks for anyway.

use crate::{Error, Result};
use std::env;
use std::time::Duration;

/// Runs of each kind. The best of each are compared, since noise only ever adds time.
const RUNS: usize = 5;
/// Replay says less about a failure, so a tie goes to plain launches.
const MARGIN: f64 = 0.97;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trial {
    /// The two kinds take turns, with a plain run first. `best` is of plain runs, then of replays.
    Open {
        runs: usize,
        best: [Duration; 2],
    },
    Decided {
        replay: bool,
    },
}

impl Trial {
    const NEW: Self = Self::Open { runs: 0, best: [Duration::MAX; 2] };

    /// Only a GPU is tried unasked. On a CPU a crash is traced to its exact launch, which a replay would blur.
    pub fn from_environment(is_gpu: bool) -> Result<Self> {
        match env::var_os("TENSMITH_OPENCL_REPLAY").filter(|value| !value.is_empty()) {
            None => Ok(if is_gpu { Self::NEW } else { Self::Decided { replay: false } }),
            Some(value) if value == "on" || value == "off" => Ok(Self::Decided { replay: value == "on" }),
            Some(value) => Err(Error::Usage(format!("TENSMITH_OPENCL_REPLAY is {value:?}; expected on or off"))),
        }
    }

    pub fn wants_replay(&self) -> bool {
        match *self {
            Self::Open { runs, .. } => runs % 2 == 1,
            Self::Decided { replay } => replay,
        }
    }

    /// Takes the time of a run of the kind that was wanted.
    pub fn note(&mut self, time: Duration) {
        let Self::Open { runs, best } = self else { return };
        best[*runs % 2] = time.min(best[*runs % 2]);
        *runs += 1;
        if *runs == 2 * RUNS {
            *self = Self::Decided { replay: best[1] < best[0].mul_f64(MARGIN) };
        }
    }

    /// Times at one size say nothing beside times at another. A decision stands.
    pub fn resized(&mut self) {
        if let Self::Open { .. } = self {
            *self = Self::NEW;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One run in three is slowed by other work.
    fn after(mut trial: Trial, runs: usize, micros: [u64; 2]) -> Trial {
        for run in 0..runs {
            let noise = if run % 3 == 0 { 1000 } else { 0 };
            trial.note(Duration::from_micros(micros[usize::from(trial.wants_replay())] + noise));
        }
        trial
    }

    #[test]
    fn replay_is_kept_only_where_it_is_faster() {
        for (micros, replay) in [([100, 80], true), ([100, 99], false), ([100, 120], false)] {
            assert_eq!(after(Trial::NEW, 2 * RUNS, micros), Trial::Decided { replay }, "{micros:?}");
        }
    }

    #[test]
    fn times_from_before_a_resize_are_forgotten() {
        let mut trial = after(Trial::NEW, 3, [1, 50]);
        trial.resized();
        assert_eq!(after(trial, 2 * RUNS, [100, 80]), Trial::Decided { replay: true });
    }
}
