use std::collections::BTreeSet;
use tensmith_codegen::Schedule;
use tensmith_tune::search::Search;

/// Every mix of `knobs` knobs, each a power of two below `1 << steps`.
fn space(knobs: u32, steps: usize) -> Vec<Schedule> {
    let knob = |point: usize, knob: u32| (format!("k{knob}"), 1 << (point / steps.pow(knob) % steps));
    (0..steps.pow(knobs)).map(|point| (0..knobs).map(|number| knob(point, number)).collect()).collect()
}

/// Two knobs trade off, as a tile's sides do, one has an optimum of its own, one does not matter, and a corner fails.
fn time(schedule: &Schedule) -> Option<f64> {
    let [a, b, c] = ["k0", "k1", "k2"].map(|knob| f64::from(schedule[knob].ilog2()));
    (a + b < 7.0).then_some(1.0 + 0.3 * (a + b - 5.0).powi(2) + 0.1 * (a - 2.0).abs() + 0.15 * (c - 1.0).abs())
}

#[test]
fn a_twentieth_of_a_space_finds_its_best_far_more_often_than_chance() {
    let finds = |&seed: &u64| {
        let mut search = Search::new(space(4, 5), seed);
        for _ in 0..4 {
            for index in search.propose(8, &[]) {
                search.observe(index, time(&search.space()[index]));
            }
        }
        search.ranking()[0].1 == 1.0
    };
    // Chance finds one of these 5 points among 625 in 23% of runs.
    assert!((0..30).filter(finds).count() >= 21);
}

#[test]
fn each_schedule_is_proposed_once_even_while_others_are_pending() {
    for space in [space(4, 6), space(3, 1), Vec::new()] {
        let (mut search, mut seen, mut pending) = (Search::new(space.clone(), 0), BTreeSet::new(), Vec::new());
        while search.untried() > 0 {
            let batch = search.propose(100, &[&space[0]]);
            assert!(!batch.is_empty() && batch.iter().all(|&index| seen.insert(index)));
            std::mem::replace(&mut pending, batch)
                .into_iter()
                .for_each(|index| search.observe(index, time(&space[index])));
        }
        assert_eq!((seen.len(), search.propose(4, &[])), (space.len(), Vec::new()));
    }
}

#[test]
fn half_of_the_first_batch_is_one_knob_from_the_default() {
    let mut search = Search::new(space(4, 5), 0);
    search.observe(312, Some(1.0));
    let (batch, space) = (search.propose(8, &[]), search.space());
    let changes = |index: usize| space[index].values().zip(space[312].values()).filter(|(a, b)| a != b).count();
    assert_eq!(batch.into_iter().filter(|&index| changes(index) == 1).count(), 4);
}
