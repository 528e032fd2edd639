//! Decides which of one kernel's schedules to try next.

mod surrogate;

use fastrand::Rng;
use std::collections::BTreeMap;
use surrogate::{Belief, Point};
use tensmith_codegen::Schedule;

/// The model's cost is the square of the timings that it learns from, times the schedules that it ranks.
const MAX_LEARNT: usize = 96;
const MAX_RANKED: usize = 1024;
/// With fewer timings than this, there is no model.
const MIN_LEARNT: usize = 3;
/// A batch's members take turns at these, so that some refine the best so far and some look elsewhere.
const DARING: [f64; 4] = [0.5, 1.5, 1.0, 2.0];

#[derive(Clone, Copy, PartialEq)]
enum State {
    Untried,
    /// It was proposed, and its result is not in yet.
    Pending,
    /// Its time, as a share of the default schedule's.
    Timed(f64),
    Failed,
}

/// Schedules are named by their positions in the space.
pub struct Search {
    space: Vec<Schedule>,
    positions: BTreeMap<Schedule, usize>,
    points: Vec<Point>,
    states: Vec<State>,
    rng: Rng,
}

impl Search {
    pub fn new(space: Vec<Schedule>, seed: u64) -> Self {
        let positions = space.iter().cloned().zip(0..).collect();
        let (points, states) = (surrogate::points(&space), vec![State::Untried; space.len()]);
        Self { space, positions, points, states, rng: Rng::with_seed(seed) }
    }

    pub fn space(&self) -> &[Schedule] {
        &self.space
    }

    /// How many to try at once. A smaller batch learns sooner, and a larger one spends less on the default beside it.
    pub fn batch_size(&self) -> usize {
        (self.space.len() / 32).clamp(4, 8)
    }

    pub fn position(&self, schedule: &Schedule) -> Option<usize> {
        self.positions.get(schedule).copied()
    }

    /// `ratio` is its time as a share of the default's, or `None` if it failed. A failure is never forgotten, and of two
    /// times the slower is believed.
    pub fn observe(&mut self, index: usize, ratio: Option<f64>) {
        self.states[index] = match (self.states[index], ratio) {
            (State::Failed, _) | (_, None) => State::Failed,
            (State::Timed(earlier), Some(ratio)) => State::Timed(earlier.max(ratio)),
            (_, Some(ratio)) => State::Timed(ratio),
        };
    }

    pub fn untried(&self) -> usize {
        self.those(State::Untried).len()
    }

    /// The schedules that have been timed, with their ratios, fastest first.
    pub fn ranking(&self) -> Vec<(usize, f64)> {
        let timed = |(index, state): (usize, &State)| {
            if let State::Timed(ratio) = state { Some((index, *ratio)) } else { None }
        };
        let mut ranking: Vec<_> = self.states.iter().enumerate().filter_map(timed).collect();
        ranking.sort_by(|a, b| a.1.total_cmp(&b.1));
        ranking
    }

    /// Up to `count` schedules that were never proposed before. Up to half are `hints`, which did well elsewhere.
    pub fn propose(&mut self, count: usize, hints: &[&Schedule]) -> Vec<usize> {
        let mut chosen = Vec::new();
        for index in hints.iter().filter_map(|hint| self.positions.get(*hint).copied()) {
            if self.states[index] == State::Untried && chosen.len() < count / 2 {
                self.states[index] = State::Pending;
                chosen.push(index);
            }
        }
        let mut open = self.those(State::Untried);
        self.rng.shuffle(&mut open);
        let wanted = (count - chosen.len()).min(open.len());
        let ranking = self.ranking();
        if ranking.len() < MIN_LEARNT || wanted == open.len() {
            // Defaults are good, so half start beside the one that is known, and the rest anywhere.
            ranking.first().iter().for_each(|(best, _)| self.sort_by_nearness(&mut open[wanted / 2..], *best));
            chosen.extend(&open[..wanted]);
        } else {
            chosen.extend(self.most_hopeful(wanted, open, &ranking));
        }
        chosen.iter().for_each(|&index| self.states[index] = State::Pending);
        chosen
    }

    fn those(&self, state: State) -> Vec<usize> {
        (0..self.space.len()).filter(|&index| self.states[index] == state).collect()
    }

    /// By how many knobs differ. Those that tie keep their order.
    fn sort_by_nearness(&self, indices: &mut [usize], to: usize) {
        let gaps = |index: usize| self.points[index].iter().zip(&self.points[to]).map(|(a, b)| (a - b).abs());
        indices.sort_by_cached_key(|&index| gaps(index).filter(|&gap| gap > 0.0).count());
    }

    /// `open` is in random order.
    fn most_hopeful(&mut self, count: usize, mut open: Vec<usize>, ranking: &[(usize, f64)]) -> Vec<usize> {
        if open.len() > MAX_RANKED {
            self.sort_by_nearness(&mut open[MAX_RANKED / 2..], ranking[0].0);
            open.truncate(MAX_RANKED);
        }
        let (learnt, scores) = self.lessons(ranking);
        let pending = self.those(State::Pending);
        let points = learnt.iter().chain(&pending).chain(&open).map(|&index| &self.points[index]);
        let mut belief = Belief::fit(points.collect(), &scores);
        let first_open = learnt.len() + pending.len();
        (learnt.len()..first_open).for_each(|place| belief.assume(place, place + 1));

        let mut places: Vec<usize> = (first_open..first_open + open.len()).collect();
        let take = |daring: &f64| {
            let hope = |slot: &usize| belief.hope(places[*slot], *daring);
            let slot = (0..places.len()).max_by(|a, b| hope(a).total_cmp(&hope(b)))?;
            let place = places.swap_remove(slot);
            belief.assume(place, first_open);
            Some(open[place - first_open])
        };
        DARING.iter().cycle().take(count).map_while(take).collect()
    }

    /// The schedules to learn from, and their scores. A score is a speed, so the slow ones all look much the same.
    fn lessons(&mut self, ranking: &[(usize, f64)]) -> (Vec<usize>, Vec<f64>) {
        let speeds = ranking.iter().map(|&(index, ratio)| (index, ranking[0].1 / ratio));
        let slowest = ranking[0].1 / ranking[ranking.len() - 1].1;
        let failures = self.those(State::Failed).into_iter().map(|index| (index, slowest / 2.0));
        let mut lessons: Vec<_> = speeds.chain(failures).collect();
        if lessons.len() > MAX_LEARNT {
            self.rng.shuffle(&mut lessons[MAX_LEARNT / 2..]);
            lessons.truncate(MAX_LEARNT);
        }
        let count = lessons.len() as f64;
        let mean = lessons.iter().map(|(_, speed)| speed).sum::<f64>() / count;
        let variance = lessons.iter().map(|(_, speed)| (speed - mean).powi(2)).sum::<f64>() / count;
        lessons.into_iter().map(|(index, speed)| (index, (speed - mean) / variance.sqrt().max(0.02))).unzip()
    }
}
