//! One run of the tuner: time the model, search, and check the winners in the whole model, all within the budget.

use crate::agenda::Agenda;
use crate::explore::explore;
use crate::model::{self, Config, Model};
use crate::race::{Heat, MIN_ROUNDS, Results, Track};
use crate::records::{Event, FORMAT, Journal, Known, Record, Records, Scope};
use crate::{Error, Result, Station, Verdict, finals, lock, median};
use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};
use tensmith_codegen::tune::{Site, Tuned};
use tensmith_codegen::{Precision, Schedule};
use tensmith_graph::{Graph, Kind};
use tensmith_plan::{Target, Tensor};
use tensmith_remote::Leash;

/// Shares of the budget: when all work is given up, by when other rewrites must be built, and the most for a race.
const HARD_LIMIT: f64 = 1.07;
const REWRITES: f64 = 0.2;
const RACE: f64 = 0.04;
/// A run that has closed before this share of its budget searches on.
const SPENT: f64 = 0.9;
/// Room is kept for a second closing round only if both fit in this share.
const CLOSING: f64 = 0.3;
/// The most whole models that are built for the closing race, beside the leader.
const FINALISTS: usize = 4;
/// A rewrite that always took this many times as long as the default is not built again.
const HOPELESS: f64 = 2.0;
/// The most of a failure's text that a record keeps.
const CAUSE_CHARS: usize = 400;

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

#[derive(Clone, Debug)]
pub struct Outcome {
    pub before: Duration,
    pub after: Duration,
    /// Of this run, and how many of them failed or were wrong.
    pub trials: usize,
    pub rejected: usize,
    /// From earlier runs.
    pub resumed: usize,
    /// Whether every schedule has now been tried.
    pub is_exhausted: bool,
    /// The rewrite that is in use, if it is not the default.
    pub rewrite: Schedule,
    pub kernels: Vec<KernelOutcome>,
}

#[derive(Clone, Debug)]
pub struct KernelOutcome {
    pub label: String,
    pub launches: usize,
    /// Of all its launches, within the whole model.
    pub before: Duration,
    pub after: Duration,
    pub tried: usize,
    pub space: usize,
    /// Empty for the default.
    pub schedule: Schedule,
}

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
        let medians =
            |laps: &BTreeMap<usize, Vec<f64>>| laps.iter().map(|(&k, laps)| (k, median(laps.clone()))).collect();
        let times = plain.map(|(config, laps)| (config.variant, medians(&laps.kernels))).collect();
        let trials = |kernel: usize| {
            let (site, _) = &self.model.kernels[kernel];
            known.trials(&self.scope, &site.key, &site.bucket)
        };
        let load_time = lock(&track.costs).0.as_secs_f64();
        let agenda = Mutex::new(Agenda::new(self.model, &times, load_time, trials)?);
        let resumed = lock(&agenda).studies.values().map(|study| study.trials).sum();

        // If the budget is too short to search and then check, one run searches and the next checks.
        let has_winners = !lock(&agenda).finalist(0).picks.is_empty() && standing.holder.picks.is_empty();
        let left = self.at(1.0).saturating_duration_since(Instant::now());
        let mut earliest_end = Instant::now() + if has_winners { Duration::ZERO } else { left / 4 };
        loop {
            track.keep(&[std::slice::from_ref(&standing.holder)]);
            let costs = *lock(&track.costs);
            let end = |agenda: &Agenda| self.search_end(self.round_time(costs, agenda)).max(earliest_end);
            self.report(Stage::Searching, Some(lock(&agenda).forecast_ratio()));
            explore(self, &agenda, &end)?;
            let agenda = lock(&agenda);
            self.report(Stage::Checking, Some(agenda.forecast_ratio()));
            let began = Instant::now();
            match self.close(&mut track, &agenda, &mut standing) {
                Err(Error::Device(_)) if Leash::any_pulled() => (self.job.warn)(
                    "the budget ran out while the best schedules were being checked in the whole model; every trial \
                     is kept, so tune again to put them to use",
                ),
                closed => closed?,
            }
            // Closing may have been much quicker than feared.
            let round = self.round_time(*lock(&track.costs), &agenda).min(began.elapsed());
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
        let default = *self.before.get_or_init(|| median(results[&Config::default()].whole.clone()));
        let trial = |config: &Config| {
            let timed = results.get(config).map(|laps| Verdict::Timed { time: median(laps.whole.clone()), default });
            let verdict = timed.or_else(|| lock(&track.faults).get(config).cloned())?;
            Some(self.record(
                self.model.rewrites.as_ref()?,
                self.model.variants[config.variant].rewrite.clone(),
                verdict.into(),
            ))
        };
        self.journal.append(&rewrites.iter().filter_map(trial).collect::<Vec<_>>())?;
        Ok(results)
    }

    /// Races the finalists, and then their mix if there is time. Each race's winner goes on record at once.
    fn close(&self, track: &mut Track, agenda: &Agenda, standing: &mut Standing) -> Result<()> {
        let (leader, round) = (agenda.finalist(0), self.round_time(*lock(&track.costs), agenda));
        // The untuned model and the leader run, and perhaps another that is on record.
        let certain = 2 + usize::from(![&Config::default(), &leader].contains(&&standing.holder));
        let build = self.build_time(*lock(&track.costs), agenda);
        let left = self.at(1.0).saturating_duration_since(Instant::now() + build).max(self.race_time());
        let room = if self.is_stopped() { 0 } else { self.room_for_finalists() };
        let others = (1..=room).take_while(|others| self.shortest_race(certain + others) <= left).count();
        let plain = Config::plain(leader.variant);
        let extra =
            [plain].into_iter().filter(|plain| plain.variant > 0).chain((1..).map(|rank| agenda.finalist(rank)));
        // With one lane they are built after the leader, and so only where builds are quick.
        let allowed = if self.stations[0].lanes() > 1 { round.mul_f64(1.5) } else { round };
        let last_start = self.job.budget.saturating_sub(self.shortest_race(certain + others));
        let heat = Heat {
            main: &[standing.holder.clone(), leader.clone()],
            extra: &extra.take(others).collect::<Vec<_>>(),
            extras_until: (Instant::now() + allowed).min(self.job.start + last_start),
            time: self.race_time(),
            min_rounds: MIN_ROUNDS,
            overtime_until: if self.is_stopped() { self.job.start } else { self.at(1.0) },
        };
        let began = Instant::now();
        self.race(track, &heat, standing)?;

        let mixed = finals::mix(&standing.results, &leader);
        let is_new = standing.results.contains_key(&leader) && !standing.results.contains_key(&mixed);
        if !is_new || self.is_stopped() || Instant::now() + began.elapsed() > self.at(HARD_LIMIT) {
            return Ok(());
        }
        let heat = Heat { main: &[standing.holder.clone(), mixed], extra: &[Config::plain(leader.variant)], ..heat };
        match self.race(track, &Heat { extras_until: began, ..heat }, standing) {
            Err(Error::Device(_)) if Leash::any_pulled() => Ok(()),
            raced => raced,
        }
    }

    fn race(&self, track: &mut Track, heat: &Heat, standing: &mut Standing) -> Result<()> {
        let results = track.run(heat)?;
        for config in heat.main {
            if let Some(Verdict::Wrong(why) | Verdict::Failed(why)) = lock(&track.faults).get(config) {
                (self.job.warn)(&format!(
                    "a set of tuned kernels is not used, as the whole model fails with it: {why}"
                ));
            }
        }
        let winner = finals::winner(&results, &standing.holder);
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        // The newest choice applies, whatever the clock said when the last was made.
        let unix_ms = now.max(standing.newest_ms + 1);
        let changes = self.model.changes(&winner, &standing.tuned, &standing.stale);
        let chosen =
            |(site, schedule): &(&Site, Schedule)| self.record(site, schedule.clone(), Event::Chosen { unix_ms });
        self.journal.append(&changes.iter().map(chosen).collect::<Vec<_>>())?;
        for (site, schedule) in &changes {
            model::set(&mut standing.tuned, site, schedule);
            standing.stale.remove(&site.key);
        }
        (standing.holder, standing.results, standing.newest_ms) = (winner, results, unix_ms);
        Ok(())
    }

    /// How many more models the device has memory to hold.
    fn room_for_finalists(&self) -> usize {
        let weights = self.job.graph.nodes.iter().map(|node| match &node.kind {
            Kind::Constant(tensor) => tensor.bytes().len() as u64,
            _ => 0,
        });
        let fit = self.job.target.max_buffer_bytes / (4 * weights.sum::<u64>()).max(1);
        FINALISTS.min(fit as usize)
    }

    fn at(&self, share: f64) -> Instant {
        self.job.start + self.job.budget.mul_f64(share)
    }

    fn is_stopped(&self) -> bool {
        self.job.stop.load(Ordering::Relaxed)
    }

    fn race_time(&self) -> Duration {
        self.job.budget.mul_f64(RACE).min(Duration::from_secs(4))
    }

    /// How long it should take to build one whole model, from the track's costs.
    fn build_time(&self, (ready, generating): (Duration, Duration), agenda: &Agenda) -> Duration {
        ready.max(generating + Duration::from_secs_f64(agenda.build_time()))
    }

    /// Each model runs twice a round.
    fn shortest_race(&self, models: usize) -> Duration {
        Duration::from_secs_f64(self.before.get().unwrap_or(&0.0) * (2 * models * MIN_ROUNDS) as f64)
    }

    /// How long it should take to build one whole model, and race it with two others.
    fn round_time(&self, costs: (Duration, Duration), agenda: &Agenda) -> Duration {
        self.build_time(costs, agenda) + self.race_time().max(self.shortest_race(3))
    }

    fn search_end(&self, round: Duration) -> Instant {
        let closing = if round * 2 < self.job.budget.mul_f64(CLOSING) { round * 2 } else { round };
        self.job.start + self.job.budget.saturating_sub(closing)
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
    pub fn report(&self, stage: Stage, ratio: Option<f64>) {
        let times = self.before.get().zip(ratio).map(|(&before, ratio)| [before, before * ratio]);
        let times = times.map(|times| times.map(Duration::from_secs_f64).into());
        (self.job.progress)(Progress { stage, trials: self.trials.load(Ordering::Relaxed), times });
    }

    fn outcome(&self, Standing { holder, results, .. }: &Standing, agenda: &Agenda, resumed: usize) -> Outcome {
        let untuned = Config::default();
        let holder = if results.contains_key(holder) { holder } else { &untuned };
        let time = |laps: &Vec<f64>| Duration::from_secs_f64(median(laps.clone()));
        let kernel = |(kernel, launches): (usize, usize)| {
            let (study, after) = (agenda.studies.get(&kernel)?, time(results[holder].kernels.get(&kernel)?));
            let at_default = results.iter().filter(|(config, _)| !config.picks.contains_key(&kernel));
            let raced = at_default.filter_map(|(_, laps)| laps.kernels.get(&kernel)).next().map(time);
            let before = raced.unwrap_or(Duration::from_secs_f64(study.launch_time * launches as f64));
            let (schedule, space) =
                (holder.picks.get(&kernel).cloned().unwrap_or_default(), study.search.space().len());
            let pending = agenda.retries.iter().filter(|task| task.kernel == kernel).map(|task| task.members.len());
            Some(KernelOutcome {
                label: self.model.kernels[kernel].0.label.clone(),
                launches,
                before: if schedule.is_empty() { after } else { before },
                after,
                tried: if space == 1 { 1 } else { space - study.search.untried() - pending.sum::<usize>() },
                space,
                schedule,
            })
        };
        Outcome {
            before: time(&results[&untuned].whole),
            after: time(&results[holder].whole),
            trials: self.trials.load(Ordering::Relaxed),
            rejected: self.rejected.load(Ordering::Relaxed),
            resumed,
            is_exhausted: agenda.is_exhausted(),
            rewrite: self.model.variants[holder.variant].rewrite.clone(),
            kernels: self.model.launches(holder.variant).filter_map(kernel).collect(),
        }
    }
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

#[cfg(test)]
mod tests {
    use super::is_hopeless;

    #[test]
    fn one_slow_timing_does_not_rule_a_rewrite_out() {
        assert!(!is_hopeless(&[]) && !is_hopeless(&[Some(3.0)]) && !is_hopeless(&[Some(3.0), Some(0.9), Some(3.0)]));
        assert!(is_hopeless(&[Some(3.0), Some(2.5)]) && is_hopeless(&[None]));
    }
}
