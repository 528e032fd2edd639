use crate::plans::*;
use crate::{devices, devices_with, load, options};
use std::sync::{Arc, Mutex};
use tensmith_plan::{Processor, Step};
use tensmith_runtime::{Activity, Cache, Labels, Options, Watch};

#[derive(Debug, Default)]
struct Record(Mutex<Vec<Activity>>);

impl Watch for Record {
    fn note(&self, activity: Activity) {
        self.0.lock().unwrap().push(Activity::from_bits(activity.to_bits()));
    }
}

impl Record {
    fn take(&self) -> Vec<Activity> {
        let noted = std::mem::take(&mut *self.0.lock().unwrap());
        assert_eq!(noted.last(), Some(&Activity::Idle));
        noted
    }

    /// The ranges of steps, after the one for the whole plan that starts each run.
    fn take_run(&self) -> Vec<(u32, u32)> {
        let range =
            |activity| if let Activity::Running { first, last } = activity { Some((first, last)) } else { None };
        let mut ranges: Vec<_> = self.take().into_iter().filter_map(range).skip(1).collect();
        ranges.dedup();
        ranges
    }
}

#[test]
fn a_watcher_is_told_of_builds_and_of_each_step_that_runs() {
    let record = Arc::new(Record::default());
    for device in devices_with(&Options { watch: Some(record.clone()), ..options(Cache::Off) }) {
        let mut plan = lookup(&device);
        let Step::Launch(mut skipped) = plan.steps[1].clone();
        skipped.groups = 0.into();
        plan.steps.insert(1, Step::Launch(skipped));
        plan.steps.extend(vec![plan.steps[2].clone(); 300]);
        let mut executable = load(&device, plan).unwrap();
        assert_eq!(record.take()[0], Activity::Building { first: 0, last: 1 });

        assert_looks_up(&mut *executable, 37);
        let each_step: Vec<_> = [0].into_iter().chain(2..303).map(|step| (step, step)).collect();
        assert_eq!(record.take_run(), each_step);

        assert_looks_up(&mut *executable, 37);
        let ranges = record.take_run();
        assert!(ranges.is_sorted_by_key(|range| range.0), "{ranges:?}");
        assert!(ranges.iter().all(|&(first, last)| first != 1 && last - first <= 128), "{ranges:?}");
        if device.info().id == "cpu" {
            assert_eq!(ranges, each_step);
        } else if matches!(device.info().target.processor, Processor::Cpu { .. }) {
            // Launches are queued ahead, yet each in its turn is known to be the first unfinished.
            let mut firsts: Vec<_> = ranges.iter().map(|&(first, _)| (first, first)).collect();
            firsts.dedup();
            assert_eq!((firsts, ranges.last()), (each_step, Some(&(302, 302))));
        }
    }
}

#[test]
fn labels_put_any_activity_into_words() {
    let labels = Labels::new(&lookup(&devices()[0]));
    let words = |activity| labels.describe(activity).unwrap();
    assert_eq!(words(Activity::Running { first: 1, last: 1 }), "running kernel add (Add shift)");
    assert_eq!(
        words(Activity::Building { first: 0, last: 1 }),
        "building one of 2 kernels, from kernel gather (Gather lookup) to kernel add (Add shift)"
    );
    assert_eq!(words(Activity::from_bits(u64::MAX)), "running a kernel");
    assert_eq!(labels.describe(Activity::from_bits(0)), None);
}
