//! Picks among whole models. A kernel's best schedule on its own, with its data in the caches, need not be its best in
//! the model, so the leading few are each built into one, and the best of each kernel are then mixed.

use crate::laps::{Results, beats};
use crate::median;
use crate::model::Config;
use tensmith_codegen::Schedule;

/// The fastest that beats both the untuned model and the `holder`. Failing that the holder stays, unless it did not
/// run or is slower than the untuned model.
pub fn winner(results: &Results, holder: &Config) -> Config {
    let untuned = Config::default();
    let whole = |config: &Config| &results[config].whole[..];
    let stands = results.contains_key(holder) && !beats(whole(&untuned), whole(holder));
    let holder = if stands { holder } else { &untuned };
    let wins = |config: &&Config| [&untuned, holder].iter().all(|other| beats(whole(config), whole(other)));
    let time = |config: &Config| results[config].time();
    results.keys().filter(wins).min_by(|a, b| time(a).total_cmp(&time(b))).unwrap_or(holder).clone()
}

/// `leader`, with each kernel's schedule replaced by one that beat it, or by the default if it did not beat that.
pub fn mix(results: &Results, leader: &Config) -> Config {
    let mut mixed = Config::plain(leader.variant);
    for (kernel, own) in results.get(leader).iter().flat_map(|laps| &laps.kernels) {
        let entries =
            results.iter().filter_map(|(config, laps)| Some((config.picks.get(kernel), laps.kernels.get(kernel)?)));
        let entries: Vec<(Option<&Schedule>, &Vec<f64>)> = entries.collect();
        let own = (leader.picks.get(kernel), own);
        let better = entries.iter().filter(|(pick, laps)| *pick != own.0 && beats(laps, own.1));
        let time = |laps: &[f64]| median(laps.iter().copied());
        let (pick, laps) = better.min_by(|a, b| time(a.1).total_cmp(&time(b.1))).unwrap_or(&own);
        let default = entries.iter().find(|(pick, _)| pick.is_none());
        if let Some(pick) = pick.filter(|_| default.is_none_or(|(_, default)| beats(laps, default))) {
            mixed.picks.insert(*kernel, pick.clone());
        }
    }
    mixed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::laps::Laps;

    /// Three kernels, each with a value of one knob, where zero is the default, and its time.
    fn entry(kernels: [(usize, f64); 3]) -> (Config, Laps) {
        let picked = (0..).zip(kernels).filter(|(_, (value, _))| *value > 0);
        let picks = picked.map(|(kernel, (value, _))| (kernel, Schedule::from([("knob".into(), value)]))).collect();
        let whole = vec![kernels.iter().map(|(_, time)| time).sum(); 9];
        let kernels = (0..).zip(kernels).map(|(kernel, (_, time))| (kernel, vec![time; 9])).collect();
        (Config { variant: 0, picks }, Laps { whole, kernels })
    }

    #[test]
    fn each_kernel_takes_what_was_fastest_in_the_model() {
        let (leader, second) = (entry([(1, 5.0), (1, 8.0), (1, 10.0)]), entry([(2, 6.0), (2, 7.0), (2, 11.0)]));
        let results = Results::from([entry([(0, 10.0); 3]), leader.clone(), second]);
        assert_eq!(mix(&results, &leader.0), entry([(1, 0.0), (2, 0.0), (0, 0.0)]).0);
    }

    #[test]
    fn a_holder_stays_until_it_is_beaten_and_goes_if_it_is_slower_than_untuned() {
        let (untuned, holder, level) = (entry([(0, 10.0); 3]), entry([(1, 8.0); 3]), entry([(2, 8.0); 3]));
        let (faster, slower) = (entry([(3, 7.0); 3]), entry([(4, 11.0); 3]));
        assert_eq!(winner(&[untuned.clone(), holder.clone(), level].into(), &holder.0), holder.0);
        assert_eq!(winner(&[untuned.clone(), holder.clone(), faster.clone()].into(), &holder.0), faster.0);
        assert_eq!(winner(&[untuned.clone(), slower.clone()].into(), &slower.0), untuned.0);
        assert_eq!(winner(&[untuned.clone()].into(), &holder.0), untuned.0);
    }
}
