//! Compares the search with random search, by replaying both on spaces that have been timed in full.
//!
//! It takes the records of a `tensmith tune` that ran until it had tried every schedule. docs/tuning.md has the commands.

use std::collections::BTreeMap;
use tensmith_codegen::Schedule;
use tensmith_tune::records::{Event, Place};
use tensmith_tune::search::Search;

const SEEDS: u64 = 100;
/// A tenth of a smaller space is too few trials to tell two searches apart.
const MIN_SPACE: usize = 50;

/// Each schedule's time as a share of the default's, unless it failed.
type Table = BTreeMap<Schedule, Option<f64>>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("expected a file of tuning records")?;
    let mut tables: BTreeMap<_, Table> = BTreeMap::new();
    for record in Place::File(path.into()).read_all()?.list {
        if !matches!(record.event, Event::Chosen { .. }) {
            let space = (record.scope.device, record.label, record.kernel, record.bucket, record.scope.precision);
            tables.entry(space).or_default().insert(record.schedule, record.event.ratio());
        }
    }
    println!(
        "How far the best found is from the best of all: the median of {SEEDS} seeds (and the share within 5%).\n"
    );
    println!("| Device | Kernel | Schedules | Default | Tried | Search | Random |\n|---|---|---|---|---|---|---|");
    for ((device, label, ..), table) in tables.iter().filter(|(_, table)| table.len() >= MIN_SPACE) {
        let best = fastest(table.values().copied());
        for trials in [20, 10, 5].map(|part| table.len() / part) {
            let [search, random] = [guided, random].map(|method| summary(|seed| method(table, trials, seed) / best));
            let default = 100.0 * (1.0 / best - 1.0);
            println!("| {device} | {label} | {} | +{default:.0}% | {trials} | {search} | {random} |", table.len());
        }
    }
    Ok(())
}

/// The default is always at hand, and takes one.
fn fastest(ratios: impl Iterator<Item = Option<f64>>) -> f64 {
    ratios.flatten().fold(1.0, f64::min)
}

fn guided(table: &Table, trials: usize, seed: u64) -> f64 {
    let (mut search, ratios) = (Search::new(table.keys().cloned().collect(), seed), Vec::from_iter(table.values()));
    let mut tried = Vec::new();
    while tried.len() < trials {
        for index in search.propose(search.batch_size().min(trials - tried.len()), &[]) {
            search.observe(index, *ratios[index]);
            tried.push(*ratios[index]);
        }
    }
    fastest(tried.into_iter())
}

fn random(table: &Table, trials: usize, seed: u64) -> f64 {
    fastest(fastrand::Rng::with_seed(seed).choose_multiple(table.values().copied(), trials).into_iter())
}

fn summary(found: impl Fn(u64) -> f64) -> String {
    let mut excess: Vec<f64> = (0..SEEDS).map(|seed| 100.0 * (found(seed) - 1.0)).collect();
    excess.sort_by(f64::total_cmp);
    let close = excess.iter().filter(|&&excess| excess <= 5.0).count();
    format!("+{:.1}% ({}%)", excess[excess.len() / 2], 100 * close / excess.len())
}
