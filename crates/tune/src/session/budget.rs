//! How the budget is shared out, and how long the closing races are expected to take.

use super::Session;
use crate::agenda::Agenda;
use crate::laps::MIN_ROUNDS;
use crate::race::LoadTimes;
use std::time::{Duration, Instant};

/// Shares of the budget: when all work is given up, by when other rewrites must be built, and the most for a race.
pub const HARD_LIMIT: f64 = 1.07;
pub const REWRITES: f64 = 0.2;
const RACE: f64 = 0.04;
/// A run that has closed before this share of its budget searches on.
pub const SPENT: f64 = 0.9;
/// Room is kept for a second closing round only if both fit in this share.
const CLOSING: f64 = 0.3;

impl Session<'_> {
    pub(super) fn at(&self, share: f64) -> Instant {
        self.job.start + self.job.budget.mul_f64(share)
    }

    pub(super) fn race_time(&self) -> Duration {
        self.job.budget.mul_f64(RACE).min(Duration::from_secs(4))
    }

    /// How long it should take to build one whole model, from the track's costs.
    pub(super) fn build_time(&self, costs: LoadTimes, agenda: &Agenda) -> Duration {
        costs.ready.max(costs.generating + Duration::from_secs_f64(agenda.build_time()))
    }

    /// Each model runs twice a round.
    pub(super) fn shortest_race(&self, models: usize) -> Duration {
        Duration::from_secs_f64(self.before.get().unwrap_or(&0.0) * (2 * models * MIN_ROUNDS) as f64)
    }

    /// How long it should take to build one whole model, and race it with two others.
    pub(super) fn round_time(&self, costs: LoadTimes, agenda: &Agenda) -> Duration {
        self.build_time(costs, agenda) + self.race_time().max(self.shortest_race(3))
    }

    pub(super) fn search_end(&self, round: Duration) -> Instant {
        let closing = if round * 2 < self.job.budget.mul_f64(CLOSING) { round * 2 } else { round };
        self.job.start + self.job.budget.saturating_sub(closing)
    }
}
