//! The times from a race, and whether they show one model to be faster than another.

use crate::median;
use crate::model::Config;
use std::collections::BTreeMap;

pub const MIN_ROUNDS: usize = 3;
/// With fewer, chance wins every round more than one time in twenty.
const SIGN_TEST_ROUNDS: usize = 5;
/// The least gain that counts.
const MARGIN: f64 = 0.005;

/// One model's times in seconds, round by round.
#[derive(Clone, Debug, Default)]
pub struct Laps {
    pub whole: Vec<f64>,
    /// For each kernel, all its launches together.
    pub kernels: BTreeMap<usize, Vec<f64>>,
}

impl Laps {
    pub fn time(&self) -> f64 {
        median(self.whole.iter().copied())
    }

    pub fn kernel_times(&self) -> impl Iterator<Item = (usize, f64)> {
        self.kernels.iter().map(|(&kernel, laps)| (kernel, median(laps.iter().copied())))
    }
}

pub type Results = BTreeMap<Config, Laps>;

/// Whether `a` seems faster than `b`.
fn leads(a: &[f64], b: &[f64]) -> bool {
    median(a.iter().zip(b).map(|(a, b)| a / b)) < 1.0 - MARGIN
}

/// Whether `a` is faster than `b`, and in more of the rounds than chance gives about one time in twenty. In a
/// race too short for that, its slowest lap must beat the other's fastest, which is as rare with three laps each.
pub fn beats(a: &[f64], b: &[f64]) -> bool {
    let (wins, rounds) = (a.iter().zip(b).filter(|(a, b)| a < b).count() as f64, a.len() as f64);
    let is_sure = a.len() >= SIGN_TEST_ROUNDS || a.iter().all(|a| b.iter().all(|b| a < b));
    is_sure && wins >= rounds / 2.0 + 0.82 * rounds.sqrt() && leads(a, b)
}

/// Whether some model seems faster than the untuned one, but none has shown it.
pub fn is_open<'a>(field: impl Iterator<Item = (&'a Config, &'a [f64])>) -> bool {
    let (untuned, others): (Vec<_>, Vec<_>) = field.partition(|(config, _)| **config == Config::default());
    let untuned = untuned[0].1;
    others.iter().any(|(_, laps)| leads(laps, untuned)) && !others.iter().any(|(_, laps)| beats(laps, untuned))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_seldom_wins_and_a_true_gain_nearly_always_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut wins = |rounds: usize, scale: f64| {
            let mut laps = |scale: f64| (0..rounds).map(|_| scale * (1.0 + 0.2 * rng.f64())).collect::<Vec<_>>();
            (0..1000).filter(|_| beats(&laps(scale), &laps(1.0))).count()
        };
        assert!(wins(21, 1.0) < 70);
        assert_eq!(wins(21, 1.1), 0);
        assert!(wins(21, 0.88) > 970);
        assert!(wins(MIN_ROUNDS, 1.0) < 70);
        assert_eq!(wins(MIN_ROUNDS, 0.8), 1000);
    }

    #[test]
    fn only_a_lead_that_is_not_yet_proved_keeps_a_race_open() {
        let (untuned, tuned) = (Config::default(), Config::plain(1));
        let open = |laps: [f64; 5]| is_open([(&untuned, &[1.0; 5][..]), (&tuned, &laps[..])].into_iter());
        assert_eq!([[0.9, 0.9, 0.9, 1.2, 1.2], [0.9; 5], [1.0; 5], [1.1; 5]].map(open), [true, false, false, false]);
    }
}
