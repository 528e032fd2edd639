//! The cost model: a Gaussian process over the knobs. It is of use from a handful of timings, and knows what it does
//! not know, which suits a search that can afford only tens of them.

use std::collections::{BTreeMap, BTreeSet};
use tensmith_codegen::Schedule;

/// A schedule's place in its space. Each knob runs from -0.5 to 0.5, over its values in order.
pub type Point = Vec<f64>;

/// How far apart two points may be and still run alike. The one that explains the timings best is taken.
const REACHES: [f64; 4] = [0.4, 0.7, 1.2, 2.0];
/// The variance of a timing that its knobs do not explain, where that of all timings is one.
const NOISES: [f64; 2] = [0.01, 0.1];
/// How much a knob may matter beside the others, and how much surprise a weight must save for each factor of e.
const WEIGHTS: [f64; 3] = [0.1, 1.0, 3.0];
const DOUBT: f64 = 0.5;

pub fn points(space: &[Schedule]) -> Vec<Point> {
    // Later knobs may exist only for some values of earlier ones, and being absent is then one more value.
    let names: BTreeSet<&String> = space.iter().flat_map(Schedule::keys).collect();
    let places = |name: &String| {
        let values: BTreeSet<_> = space.iter().map(|schedule| schedule.get(name).copied()).collect();
        let steps = values.len() - 1;
        let place = |(rank, value)| (value, rank as f64 / steps as f64 - 0.5);
        (steps > 0).then(|| values.into_iter().enumerate().map(place).collect::<BTreeMap<_, _>>())
    };
    let knobs: Vec<_> = names.into_iter().filter_map(|name| Some((name, places(name)?))).collect();
    let point =
        |schedule: &Schedule| knobs.iter().map(|(name, places)| places[&schedule.get(*name).copied()]).collect();
    space.iter().map(point).collect()
}

#[derive(Clone)]
struct Prior {
    reach: f64,
    noise: f64,
    /// How much each knob matters.
    weights: Vec<f64>,
}

impl Prior {
    /// Nearby points are alike; each knob has an effect of its own; and knobs trade off in pairs, as a tile's sides do.
    fn covariance(&self, a: &Point, b: &Point) -> f64 {
        let (mut squares, mut alike, mut product, mut total) = (0.0, 0.0, 0.0, f64::MIN_POSITIVE);
        for ((a, b), weight) in a.iter().zip(b).zip(&self.weights) {
            squares += weight * (a - b) * (a - b);
            alike += weight * (1.0 - (a - b).abs());
            product += weight * a * b;
            total += weight;
        }
        let distance = (3.0 * squares).sqrt() / self.reach;
        0.6 * (1.0 + distance) * (-distance).exp() + 0.5 * alike / total + 0.3 * (4.0 * product / total).powi(2)
    }
}

/// What is believed of some points' scores.
pub struct Belief<'a> {
    prior: Prior,
    points: Vec<&'a Point>,
    means: Vec<f64>,
    variances: Vec<f64>,
    /// For each point, its share in each thing learnt: its row of the covariance's Cholesky factor.
    rows: Vec<Vec<f64>>,
}

impl<'a> Belief<'a> {
    /// The first points have these scores, whose mean is about zero and whose variance is about one.
    pub fn fit(points: Vec<&'a Point>, scores: &[f64]) -> Self {
        let judge = |prior: Prior| {
            let doubt: f64 = prior.weights.iter().map(|weight| DOUBT * weight.ln().abs()).sum();
            (Self::new(prior.clone(), points[..scores.len()].to_vec(), scores).1 + doubt, prior)
        };
        let likeliest = |priors: Vec<Prior>| {
            priors.into_iter().map(judge).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are priors").1
        };
        let even = |reach| NOISES.map(|noise| Prior { reach, noise, weights: vec![1.0; points[0].len()] });
        let mut prior = likeliest(REACHES.into_iter().flat_map(even).collect());
        for knob in 0..points[0].len() {
            let mut priors = vec![prior; WEIGHTS.len()];
            priors.iter_mut().zip(WEIGHTS).for_each(|(prior, weight)| prior.weights[knob] = weight);
            prior = likeliest(priors);
        }
        Self::new(prior, points, scores).0
    }

    /// Also gives how surprising the scores were.
    fn new(prior: Prior, points: Vec<&'a Point>, scores: &[f64]) -> (Self, f64) {
        let variances = points.iter().map(|point| prior.covariance(point, point)).collect();
        let (means, rows) = (vec![0.0; points.len()], vec![Vec::new(); points.len()]);
        let mut belief = Self { prior, points, means, variances, rows };
        let surprise = scores.iter().enumerate().map(|(index, &score)| belief.learn(index, score)).sum();
        (belief, surprise)
    }

    /// Takes in a score, and gives twice its negative log-likelihood. Points before it are no longer kept up to date.
    fn learn(&mut self, index: usize, score: f64) -> f64 {
        self.update(index, score, index + 1)
    }

    /// Takes a point to have scored as expected, so that its neighbours seem less worth trying beside it.
    pub fn assume(&mut self, index: usize, first_open: usize) {
        self.update(index, self.means[index], first_open);
    }

    fn update(&mut self, index: usize, score: f64, from: usize) -> f64 {
        let variance = self.variances[index].max(0.0) + self.prior.noise;
        let (spread, own) = (variance.sqrt(), self.rows[index].clone());
        let miss = (score - self.means[index]) / spread;
        for other in from..self.points.len() {
            let explained: f64 = own.iter().zip(&self.rows[other]).map(|(a, b)| a * b).sum();
            let share = (self.prior.covariance(self.points[index], self.points[other]) - explained) / spread;
            self.means[other] += share * miss;
            self.variances[other] -= share * share;
            self.rows[other].push(share);
        }
        miss * miss + variance.ln()
    }

    /// The score that a point could well reach, if it is `daring` deviations better than expected.
    pub fn hope(&self, index: usize, daring: f64) -> f64 {
        self.means[index] + daring * self.variances[index].max(0.0).sqrt()
    }
}
