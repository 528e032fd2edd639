//! Shares the time among kernels, and holds what is known of each.

use crate::batch::Costs;
use crate::model::{Config, Model};
use crate::records::Record;
use crate::search::Search;
use crate::{Result, median};
use std::collections::{BTreeMap, VecDeque};
use tensmith_codegen::Schedule;
use tensmith_plan::Role;

/// A schedule must take less than this share of the default's time to be worth a place in the whole model.
const WORTHWHILE: f64 = 0.985;
const MAX_BATCH: usize = 32;
const MAX_BATCH_BYTES: u64 = 256 << 20;
/// Until one has been measured, the least seconds that a kernel is taken to cost.
const GUESSED_COST: f64 = 0.2;
/// A kernel's first batch must fit in the time that is left this many times over, as its cost is a guess.
const CAUTION: f64 = 4.0;

/// One kernel's search.
pub struct Study {
    pub search: Search,
    /// Seconds for one launch of the default, within the whole model.
    pub launch_time: f64,
    /// Of this run and earlier ones, and with those that are under way.
    pub trials: usize,
    /// Known once a batch has been measured.
    costs: Option<Costs>,
    /// Whether its default failed on its own, which leaves nothing to compare with.
    pub is_closed: bool,
    /// The default's place in the space.
    default: Option<usize>,
    bytes: u64,
}

/// Schedules of one kernel, by their places in its space.
#[derive(Clone, Debug)]
pub struct Task {
    pub kernel: usize,
    pub members: Vec<usize>,
}

pub struct Agenda<'a> {
    model: &'a Model<'a>,
    /// By kernel. One that has not been timed, as its variant was not, has none.
    pub studies: BTreeMap<usize, Study>,
    /// Those that have been timed.
    variants: Vec<usize>,
    /// Parts of batches that failed, and batches whose agent went away.
    pub retries: VecDeque<Task>,
    pub under_way: usize,
    guessed_cost: f64,
}

impl Study {
    fn new<'r>(
        model: &Model,
        kernel: usize,
        launch_time: f64,
        trials: impl Iterator<Item = &'r Record>,
    ) -> Result<Self> {
        let (site, variant) = &model.kernels[kernel];
        let tunable = &model.variants[*variant].tunable;
        let mut search = Search::new(tunable.space(site), kernel as u64);
        let (plan, knobs) = tunable.trial(site, &Schedule::new(), 0)?;
        let own = plan.buffers.iter().filter(|buffer| !matches!(buffer.role, Role::Input(_)));
        let bytes = own.map(|buffer| buffer.bytes.eval(&[]) as u64).sum();
        // For a bucket, the same knobs may give other code than the default has, so there they are a candidate too.
        let default = search.position(&knobs).filter(|_| site.bucket.is_empty());
        default.iter().for_each(|&default| search.observe(default, Some(1.0)));
        let known: Vec<_> = trials.filter_map(|trial| Some((search.position(&trial.schedule)?, trial))).collect();
        known.iter().for_each(|(index, trial)| search.observe(*index, trial.event.ratio()));
        Ok(Self { search, launch_time, trials: known.len(), costs: None, is_closed: false, default, bytes })
    }

    /// The schedules that beat the default, with their ratios, fastest first.
    fn winners(&self) -> impl Iterator<Item = (&Schedule, f64)> {
        let ranking = self.search.ranking().into_iter();
        let wins = ranking.filter(|&(index, ratio)| ratio < WORTHWHILE && Some(index) != self.default);
        wins.map(|(index, ratio)| (&self.search.space()[index], ratio))
    }

    pub fn best_ratio(&self) -> f64 {
        self.winners().next().map_or(1.0, |(_, ratio)| ratio)
    }

    /// The latest batch counts as much as all before it.
    pub fn learn_costs(&mut self, new: Costs) {
        let blend = |old: Costs| Costs { build: (old.build + new.build) / 2.0, total: (old.total + new.total) / 2.0 };
        self.costs = Some(self.costs.map_or(new, blend));
    }

    fn is_open(&self) -> bool {
        !self.is_closed && self.search.space().len() > 1 && self.search.untried() > 0
    }
}

impl<'a> Agenda<'a> {
    /// `times` has, for each variant that was timed, the seconds that each of its kernels took in all. A whole model took
    /// `load_time` seconds to be ready.
    pub fn new<'r, I: Iterator<Item = &'r Record>>(
        model: &'a Model,
        times: &BTreeMap<usize, BTreeMap<usize, f64>>,
        load_time: f64,
        trials: impl Fn(usize) -> I,
    ) -> Result<Self> {
        let mut studies = BTreeMap::new();
        for (&variant, times) in times {
            for (kernel, launches) in model.launches(variant) {
                if let (Some(time), false) = (times.get(&kernel), studies.contains_key(&kernel)) {
                    studies.insert(kernel, Study::new(model, kernel, time / launches as f64, trials(kernel))?);
                }
            }
        }
        let guessed_cost = GUESSED_COST.max(load_time / model.launches(0).count().max(1) as f64);
        let variants = times.keys().copied().collect();
        Ok(Self { model, studies, variants, retries: VecDeque::new(), under_way: 0, guessed_cost })
    }

    pub fn study(&mut self, kernel: usize) -> &mut Study {
        self.studies.get_mut(&kernel).expect("tasks are made only for studies")
    }

    fn kernels(&self, variant: usize) -> impl Iterator<Item = (usize, &Study, f64)> {
        let launches = self.model.launches(variant);
        launches.filter_map(|(kernel, launches)| Some((kernel, self.studies.get(&kernel)?, launches as f64)))
    }

    /// The sum of a variant's kernels, each at its best so far.
    fn forecast(&self, variant: usize) -> f64 {
        self.kernels(variant).map(|(_, study, launches)| launches * study.launch_time * study.best_ratio()).sum()
    }

    fn leading_variant(&self) -> usize {
        self.variants.iter().copied().min_by(|&a, &b| self.forecast(a).total_cmp(&self.forecast(b))).unwrap_or(0)
    }

    /// The best model's time, as a share of the untuned one's.
    pub fn forecast_ratio(&self) -> f64 {
        let untuned: f64 = self.kernels(0).map(|(_, study, launches)| launches * study.launch_time).sum();
        if untuned > 0.0 { self.forecast(self.leading_variant()) / untuned } else { 1.0 }
    }

    /// The leading variant, with each kernel's winner of this rank. A kernel with fewer has its last.
    pub fn finalist(&self, rank: usize) -> Config {
        let variant = self.leading_variant();
        let pick =
            |(kernel, study, _): (usize, &Study, f64)| Some((kernel, study.winners().take(rank + 1).last()?.0.clone()));
        Config { variant, picks: self.kernels(variant).filter_map(pick).collect() }
    }

    fn usual_costs(&self) -> Option<Costs> {
        let known: Vec<_> = self.studies.values().filter_map(|study| study.costs).collect();
        let (builds, totals) = (known.iter().map(|costs| costs.build), known.iter().map(|costs| costs.total));
        (!known.is_empty()).then(|| Costs { build: median(builds), total: median(totals) })
    }

    pub fn costs(&self, kernel: usize) -> Costs {
        let guess = Costs { build: self.guessed_cost, total: self.guessed_cost };
        self.studies[&kernel].costs.or_else(|| self.usual_costs()).unwrap_or(guess)
    }

    /// Seconds to build the leading variant. The kernels that have had no batch are the slight ones.
    pub fn build_time(&self) -> f64 {
        let slight = self.usual_costs().map_or(0.0, |costs| costs.build / 2.0);
        self.kernels(self.leading_variant()).map(|(_, study, _)| study.costs.map_or(slight, |costs| costs.build)).sum()
    }

    pub fn is_exhausted(&self) -> bool {
        self.retries.is_empty() && self.under_way == 0 && !self.studies.values().any(Study::is_open)
    }

    /// The next batch, for a lane that builds `width` kernels at once and has `left` seconds.
    pub fn next(&mut self, width: usize, left: f64, max_buffer_bytes: u64) -> Option<Task> {
        let task = self.retry(left).or_else(|| self.fresh(width, left, max_buffer_bytes))?;
        self.under_way += 1;
        Some(task)
    }

    /// How many of a kernel's schedules can be tried, beside its default, in `left` seconds.
    fn affordable(&self, kernel: usize, left: f64) -> usize {
        let fit = |margin: f64| ((left / margin / self.costs(kernel).total) as usize).saturating_sub(1);
        if self.studies[&kernel].costs.is_some() { fit(1.0) } else { fit(CAUTION).max(1).min(fit(1.0)) }
    }

    /// As much of the first batch that is to be tried again as there is time for.
    fn retry(&mut self, left: f64) -> Option<Task> {
        let place = self.retries.iter().position(|task| self.affordable(task.kernel, left) > 0)?;
        let Task { kernel, mut members } = self.retries.remove(place)?;
        let rest = members.split_off(self.affordable(kernel, left).min(members.len()));
        self.retries.extend((!rest.is_empty()).then_some(Task { kernel, members: rest }));
        Some(Task { kernel, members })
    }

    fn fresh(&mut self, width: usize, left: f64, max_buffer_bytes: u64) -> Option<Task> {
        let size = |kernel: usize| {
            let study = &self.studies[&kernel];
            let usual = study.search.batch_size();
            // With the default, it fills whole rounds of the lane's cores.
            let filled = ((usual + 1).next_multiple_of(width) - 1).min(MAX_BATCH);
            let room = MAX_BATCH_BYTES.min(max_buffer_bytes / 2) / study.bytes.max(1);
            filled.min(room.saturating_sub(1).max(1) as usize).min(self.affordable(kernel, left))
        };
        // Each kernel's time so far, with this batch's, is kept in proportion to its stake.
        let urgency = |&(kernel, stake): &(usize, f64)| {
            let Study { trials, search, .. } = &self.studies[&kernel];
            stake / ((trials + search.batch_size()) as f64 * self.costs(kernel).total)
        };
        let open = self.stakes().into_iter().filter(|(kernel, _)| self.studies[kernel].is_open() && size(*kernel) > 0);
        let (kernel, _) = open.max_by(|a, b| urgency(a).total_cmp(&urgency(b)))?;
        let (count, hints) = (size(kernel), self.hints(kernel));
        let study = self.study(kernel);
        let members = study.search.propose(count, &hints.iter().collect::<Vec<_>>());
        study.trials += members.len();
        Some(Task { kernel, members })
    }

    /// Each kernel's share of the run as it now stands. A variant that trails counts for less, but may yet catch up.
    fn stakes(&self) -> BTreeMap<usize, f64> {
        let (mut stakes, best) = (BTreeMap::new(), self.forecast(self.leading_variant()));
        for &variant in &self.variants {
            let promise = (best / self.forecast(variant)).powi(6);
            for (kernel, study, launches) in self.kernels(variant) {
                let stake = stakes.entry(kernel).or_insert(0.0);
                *stake = (promise * launches * study.launch_time * study.best_ratio()).max(*stake);
            }
        }
        stakes
    }

    /// The other kernels' best schedules, the nearest in the model first, as those tend to have the likest shapes.
    fn hints(&self, kernel: usize) -> Vec<Schedule> {
        const NEIGHBOURS: usize = 4;
        let search = &self.studies[&kernel].search;
        let bests = self.studies.iter().filter_map(|(&other, study)| Some((other, study.winners().next()?.0)));
        let mut bests: Vec<_> =
            bests.filter(|&(other, best)| other != kernel && search.position(best).is_some()).collect();
        bests.sort_by_key(|(other, _)| other.abs_diff(kernel));
        bests.into_iter().take(NEIGHBOURS).map(|(_, best)| best.clone()).collect()
    }
}
