//! One run of the tuner: time the model, search, and check the winners in the whole model, all within the budget.

mod budget;
mod closing;
mod outcome;

pub use outcome::{KernelOutcome, Outcome};

use crate::agenda::Agenda;
use crate::explore::explore;
use crate::laps::Results;
use crate::model::{Config, Model};
use crate::race::{Heat, Track};
use crate::records::{Event, FORMAT, Journal, Known, Record, Records, Scope};
use crate::{Error, Job, Progress, Result, Stage, Station, Verdict, lock};
use budget::{HARD_LIMIT, REWRITES, SPENT};
use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};
use tensmith_codegen::Schedule;
use tensmith_codegen::tune::{Site, Tuned};
use tensmith_remote::Leash;

/// A rewrite that always took this many times as long as the default is not built again.
const HOPELESS: f64 = 2.0;

pub(crate) struct Session<'a> {
    pub job: &'a Job<'a>,
    pub model: &'a Model<'a>,
    pub stations: &'a [Station],
    pub journal: &'a Journal,
    pub batches: AtomicU64,
    scope: Scope,
    trials: AtomicUsize,
    rejected: AtomicUsize,
    /// The untuned model's seconds.
    before: OnceLock<f64>,
}

/// What is on record as chosen, and the last race that it ran in.
struct Standing {
    holder: Config,
    results: Results,
    tuned: Tuned,
    /// The kernels whose choices no longer apply, as after a new driver.
    stale: HashSet<String>,
    newest_ms: u64,
}

/// The stations must be alike, and their devices in other processes. `known` is what the journal held.
pub fn tune(job: &Job, stations: &[Station], journal: &Journal, known: &Records) -> Result<Outcome> {
    let info = stations[0].info();
    let scope = Scope::new(&info.target, &info.driver, job.precision);
    (job.progress)(Progress { stage: Stage::Starting, trials: 0, times: None });
    let choices = known.choices(&scope, Known::All);
    let model = Model::new(job, choices.tuned.clone(), |site, schedule| {
        let trials = known.trials(&scope, &site.key, &site.bucket).filter(|trial| trial.schedule == *schedule);
        is_hopeless(&trials.map(|trial| trial.event.ratio()).collect::<Vec<_>>())
    })?;
    let (batches, trials, rejected, before) = Default::default();
    let session = Session { job, model: &model, stations, journal, batches, scope, trials, rejected, before };
    let (tuned, stale, newest_ms) =
        (choices.tuned, choices.stale.into_keys().collect(), choices.newest_ms.unwrap_or(0));
    let standing = Standing { holder: model.recorded(), results: Results::new(), tuned, stale, newest_ms };
    Leash::Until(session.at(HARD_LIMIT)).hold(|| session.run(standing, known))
}

/// Of a rewrite's trials. Each may be a single run on a busy machine, so one slow time is not believed.
fn is_hopeless(ratios: &[Option<f64>]) -> bool {
    ratios.contains(&None) || (ratios.len() > 1 && ratios.iter().flatten().all(|&ratio| ratio > HOPELESS))
}

impl Session<'_> {
    fn run(&self, mut standing: Standing, known: &Records) -> Result<Outcome> {
        let mut track = Track::new(self.job, self.model, self.stations);
        standing.results = self.open(&mut track, &standing.holder)?;
        let plain = standing.results.iter().filter(|(config, _)| config.picks.is_empty());
        let times = plain.map(|(config, laps)| (config.variant, laps.kernel_times().collect())).collect();
        let trials = |kernel: usize| {
            let (site, _) = &self.model.kernels[kernel];
            known.trials(&self.scope, &site.key, &site.bucket)
        };
        let load_time = track.costs().ready.as_secs_f64();
        let agenda = Mutex::new(Agenda::new(self.model, &times, load_time, trials)?);
        let resumed = lock(&agenda).studies.values().map(|study| study.trials).sum();

        // If the budget is too short to search and then check, one run searches and the next checks.
        let has_winners = !lock(&agenda).finalist(0).picks.is_empty() && standing.holder.picks.is_empty();
        let left = self.at(1.0).saturating_duration_since(Instant::now());
        let mut earliest_end = Instant::now() + if has_winners { Duration::ZERO } else { left / 4 };
        loop {
            track.keep(&[std::slice::from_ref(&standing.holder)]);
            let costs = track.costs();
            let end = |agenda: &Agenda| self.search_end(self.round_time(costs, agenda)).max(earliest_end);
            self.report(Stage::Searching, lock(&agenda).forecast_ratio());
            explore(self, &agenda, &end)?;
            let agenda = lock(&agenda);
            self.report(Stage::Checking, agenda.forecast_ratio());
            let began = Instant::now();
            match self.close(&mut track, &agenda, &mut standing) {
                Err(Error::Device(_)) if Leash::any_pulled() => (self.job.warn)(
                    "the budget ran out while the best schedules were being checked in the whole model; every trial \
                     is kept, so tune again to put them to use",
                ),
                closed => closed?,
            }
            // Closing may have been much quicker than feared.
            let round = self.round_time(track.costs(), &agenda).min(began.elapsed());
            let end = self.job.start + self.job.budget.saturating_sub(round);
            let is_worth_more = Instant::now() < self.at(SPENT) && end > Instant::now() + self.job.budget / 50;
            if agenda.is_exhausted() || self.is_stopped() || !is_worth_more {
                return Ok(self.outcome(&standing, &agenda, resumed));
            }
            earliest_end = end;
        }
    }

    /// Times the untuned model, the one on record, and each other rewrite that can be built in time.
    fn open(&self, track: &mut Track, holder: &Config) -> Result<Results> {
        let rewrites: Vec<_> = (1..self.model.variants.len()).map(Config::plain).collect();
        let heat = Heat {
            main: &[Config::plain(holder.variant), holder.clone()],
            extra: &rewrites,
            extras_until: self.at(REWRITES),
            time: self.race_time() / 4,
            min_rounds: 1,
            overtime_until: self.job.start,
        };
        let results = Leash::Flag(self.job.stop.clone()).hold(|| track.run(&heat)).map_err(|error| match error {
            Error::Device(_) if self.is_stopped() => Error::Stopped,
            Error::Device(_) if Leash::any_pulled() => Error::OutOfTime,
            error => error,
        })?;
        let default = *self.before.get_or_init(|| results[&Config::default()].time());
        let trial = |config: &Config| {
            let timed = results.get(config).map(|laps| Verdict::Timed { time: laps.time(), default });
            let verdict = timed.or_else(|| track.fault(config))?;
            Some(self.record(
                self.model.rewrites.as_ref()?,
                self.model.variants[config.variant].rewrite.clone(),
                verdict.into(),
            ))
        };
        self.journal.append(&rewrites.iter().filter_map(trial).collect::<Vec<_>>())?;
        Ok(results)
    }

    fn is_stopped(&self) -> bool {
        self.job.stop.load(Ordering::Relaxed)
    }

    pub fn record(&self, site: &Site, schedule: Schedule, event: Event) -> Record {
        let (kernel, bucket, label) = (site.key.clone(), site.bucket.clone(), site.label.clone());
        Record { format: FORMAT, kernel, bucket, scope: self.scope.clone(), label, schedule, event }
    }

    pub fn count(&self, trials: &[Record]) {
        self.trials.fetch_add(trials.len(), Ordering::Relaxed);
        self.rejected.fetch_add(trials.iter().filter(|trial| trial.event.ratio().is_none()).count(), Ordering::Relaxed);
    }

    /// `ratio` is the best model's expected time, as a share of the untuned one's.
    pub fn report(&self, stage: Stage, ratio: f64) {
        let times = self.before.get().map(|&before| [before, before * ratio].map(Duration::from_secs_f64).into());
        (self.job.progress)(Progress { stage, trials: self.trials.load(Ordering::Relaxed), times });
    }
}

#[cfg(test)]
mod tests {
    use super::is_hopeless;

    #[test]
    fn one_slow_timing_does_not_rule_a_rewrite_out() {
        assert!(!is_hopeless(&[]) && !is_hopeless(&[Some(3.0)]) && !is_hopeless(&[Some(3.0), Some(0.9), Some(3.0)]));
        assert!(is_hopeless(&[Some(3.0), Some(2.5)]) && is_hopeless(&[None]));
    }
}
