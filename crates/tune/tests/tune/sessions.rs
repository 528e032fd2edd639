use crate::simulated::Behaviour::{Crashes, Hangs, Refused, Takes, Wrong};
use crate::simulated::{Behaviour, Gpu, Launched, target};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tensmith_codegen::tune::Tuned;
use tensmith_codegen::{Precision, compile_tuned};
use tensmith_graph::{Builder, Graph, Padding, Window};
use tensmith_plan::{DType, Plan, Scalar, Sym, Tensor};
use tensmith_tune::records::{Event, Known, Place, Record, Scope};
use tensmith_tune::{Error, Job, Outcome, Stage, Station, tune};

/// A model, and the file that its tunings add to.
struct Case {
    graph: Graph,
    dims: Vec<i64>,
    budget: Duration,
    /// Tuning is stopped, as by Ctrl-C, after this many trials.
    stop_after: usize,
    warnings: Mutex<Vec<String>>,
    folder: tempfile::TempDir,
}

fn ones(shape: &[usize]) -> Tensor {
    Tensor::from_fn(DType::F32, shape, |_| Scalar::float(DType::F32, 1.0)).unwrap()
}

/// A chain of products, through these widths. Rows of `None` are a free dimension.
fn products(rows: Option<usize>, widths: &[usize]) -> Graph {
    let mut builder = Builder::default();
    let rows = rows.map_or_else(|| builder.dim("rows"), Sym::from);
    let mut x = builder.input("x", DType::F32, &[rows, widths[0].into()]).unwrap();
    for pair in widths.windows(2) {
        let weights = builder.constant(ones(pair)).unwrap();
        x = builder.matmul(x, weights).unwrap();
    }
    builder.output("y", x);
    tensmith_graph::simplify(builder.finish())
}

/// The default takes 100 microseconds, and the others from 50 to 250.
fn varied(kernel: Launched) -> Behaviour {
    Takes(if kernel.is_default { 100.0 } else { 50.0 + 200.0 * kernel.id })
}

impl Case {
    fn new(graph: Graph) -> Self {
        let (budget, folder) = (Duration::from_secs(600), tempfile::tempdir().unwrap());
        Self { graph, dims: Vec::new(), budget, stop_after: 40, warnings: Mutex::default(), folder }
    }

    fn one_product() -> Self {
        Self::new(products(Some(32), &[32, 32]))
    }

    fn place(&self) -> Place {
        Place::File(self.folder.path().join("records.jsonl"))
    }

    fn records(&self) -> Vec<Record> {
        self.place().read_all().unwrap().list
    }

    fn tuned(&self) -> Tuned {
        let scope = Scope::new(&target(), "simulated", Precision::F32);
        self.place().read_choices().unwrap().choices(&scope, Known::All).tuned
    }

    fn plan(&self, tuned: &Tuned) -> Plan {
        compile_tuned(self.graph.clone(), &target(), Precision::F32, tuned).unwrap().0
    }

    fn gpu(&self, rule: impl Fn(Launched) -> Behaviour + Send + Sync + 'static) -> Gpu {
        Gpu::new(&self.plan(&Tuned::new()), rule)
    }

    fn inputs(&self) -> Vec<Tensor> {
        let shape = self.graph.signature.inputs[0].shape.iter().map(|extent| extent.eval(&self.dims) as usize);
        vec![ones(&shape.collect::<Vec<_>>())]
    }

    /// On a device with four lanes.
    fn tune(&self, gpu: &Arc<Gpu>) -> Outcome {
        let lanes = gpu.clone();
        self.tune_on(&[Station::local(gpu.open(), 5, move || Ok(lanes.open()))]).unwrap()
    }

    fn tune_on(&self, stations: &[Station]) -> Result<Outcome, Error> {
        let (stop, (journal, known)) = (Arc::new(AtomicBool::new(false)), self.place().open().unwrap());
        let job = Job {
            graph: &self.graph,
            target: &target(),
            precision: Precision::F32,
            inputs: &self.inputs(),
            dims: &self.dims,
            tolerance: 1e-3,
            start: Instant::now(),
            budget: self.budget,
            stop: stop.clone(),
            progress: &|now| _ = stop.fetch_or(now.stage == Stage::Searching && now.trials >= self.stop_after, Relaxed),
            warn: &|warning| self.warnings.lock().unwrap().push(warning.into()),
        };
        tune(&job, stations, &journal, &known)
    }

    /// The microseconds that the model takes when it is compiled from the records.
    fn micros(&self, gpu: &Arc<Gpu>) -> f64 {
        let mut model = gpu.open().load(self.plan(&self.tuned()), &|_, _| {}).unwrap();
        model.set_inputs(&self.inputs()).unwrap();
        model.time(1).unwrap()[0].as_secs_f64() * 1e6
    }

    fn assert_no_trial_is_repeated(&self) -> usize {
        let trials = self.records().into_iter().filter(|record| !matches!(record.event, Event::Chosen { .. }));
        let mut trials: Vec<_> = trials.map(|record| (record.kernel, record.bucket, record.schedule)).collect();
        trials.sort();
        assert!(trials.windows(2).all(|pair| pair[0] != pair[1]));
        trials.len()
    }
}

#[test]
fn a_whole_space_is_tried_once_and_its_fastest_is_what_then_compiles() {
    let case = Case { stop_after: usize::MAX, ..Case::new(products(Some(8), &[8, 8])) };
    let gpu = Arc::new(case.gpu(varied));
    let outcome = case.tune(&gpu);
    assert!(outcome.is_exhausted && outcome.trials > 8, "{outcome:?}");
    assert_eq!((outcome.trials, outcome.kernels[0].tried), (outcome.kernels[0].space - 1, outcome.kernels[0].space));
    assert_eq!(case.assert_no_trial_is_repeated(), outcome.trials);

    let fastest = 50.0 + 200.0 * gpu.built.lock().unwrap().iter().copied().fold(1.0, f64::min);
    assert!((case.micros(&gpu) - fastest).abs() < 0.01);
    assert!((outcome.after.as_secs_f64() * 1e6 - fastest).abs() < 0.01 && outcome.before.as_micros() == 100);

    let again = case.tune(&gpu);
    assert_eq!((again.trials, again.resumed, again.after), (0, outcome.trials, outcome.after));
}

#[test]
fn a_stopped_run_keeps_its_gain_and_the_next_goes_on_from_it() {
    let case = Case::one_product();
    let gpu = Arc::new(case.gpu(varied));
    let first = case.tune(&gpu);
    assert!(!first.is_exhausted && case.micros(&gpu) < 90.0);
    let second = case.tune(&gpu);
    assert!(second.resumed == first.trials && second.after <= first.after);
    assert_eq!(case.assert_no_trial_is_repeated(), first.trials + second.trials);
}

#[test]
fn only_the_schedules_that_fail_are_blamed_and_none_is_built_again() {
    let fate = |id: f64| [Wrong, Crashes, Refused].get((id * 10.0) as usize).copied();
    let case = Case { stop_after: usize::MAX, ..Case::new(products(Some(8), &[8, 16])) };
    let gpu =
        Arc::new(case.gpu(move |kernel| fate(kernel.id).filter(|_| !kernel.is_default).unwrap_or(varied(kernel))));
    let outcome = case.tune(&gpu);
    assert!(outcome.is_exhausted && case.micros(&gpu) >= 100.0 && case.assert_no_trial_is_repeated() == outcome.trials);

    let mut counts = [0; 3];
    for record in case.records() {
        let tuned = Tuned::from([(record.kernel, vec![(record.bucket, record.schedule)])]);
        let model = gpu.open().load(case.plan(&tuned), &|_, _| {});
        let value =
            model.and_then(|mut model| model.run().and_then(|()| model.outputs())).map(|y| y[0].get(0).as_f64());
        match (record.event, value) {
            (Event::Timed { .. }, Ok(1.0)) => counts[0] += 1,
            (Event::Wrong { cause }, Ok(1.001..)) if cause.contains("is 1.01, but untuned it is 1.0") => counts[1] += 1,
            (Event::Failed { cause }, Err(error))
                if cause.rsplit(':').next() == error.to_string().rsplit(':').next() =>
            {
                counts[2] += 1
            }
            other => panic!("{other:?}"),
        }
    }
    assert!(!counts.contains(&0) && outcome.rejected == counts[1] + counts[2], "{counts:?}");
    gpu.built.lock().unwrap().clear();
    case.tune(&gpu);
    assert_eq!(gpu.built.lock().unwrap().len(), 0);
}

#[test]
fn a_schedule_that_hangs_is_given_up_on_and_recorded() {
    let (case, unlucky) = (Case::one_product(), Mutex::new(None));
    let gpu = case.gpu(move |kernel| {
        match kernel.is_default || *unlucky.lock().unwrap().get_or_insert(kernel.id) != kernel.id {
            true => varied(kernel),
            false => Hangs,
        }
    });
    assert_eq!(case.tune_on(&[Station::single(Arc::new(gpu).open())]).unwrap().rejected, 1);
    assert!(
        case.records().iter().any(|record| matches!(&record.event, Event::Failed { cause } if cause.contains("hung")))
    );
}

#[test]
fn no_schedule_is_blamed_when_the_default_fails_too() {
    let case = Case::one_product();
    let outcome = case.tune(&Arc::new(case.gpu(|kernel| if kernel.in_model { Takes(100.0) } else { Crashes })));
    assert_eq!((outcome.trials, case.records().len()), (0, 0));
    assert!(case.warnings.lock().unwrap()[0].contains("its default fails alone"));
}

#[test]
fn winners_that_are_slower_or_wrong_or_crash_in_the_whole_model_are_not_chosen() {
    for fate in [Takes(101.0), Takes(100.0), Wrong, Crashes] {
        let case = Case::one_product();
        let gpu = case.gpu(move |kernel| if kernel.in_model && !kernel.is_default { fate } else { varied(kernel) });
        let outcome = case.tune(&Arc::new(gpu));
        assert!(outcome.before == outcome.after && case.tuned().is_empty(), "{fate:?}");
        assert_eq!(case.warnings.lock().unwrap().len(), usize::from(!matches!(fate, Takes(_))));
    }
}

#[test]
fn a_choice_that_has_become_slower_than_the_default_is_taken_back() {
    let case = Case::one_product();
    case.tune(&Arc::new(case.gpu(varied)));
    assert!(!case.tuned().is_empty());
    case.tune(&Arc::new(case.gpu(|kernel| Takes(if kernel.is_default { 100.0 } else { 120.0 }))));
    assert!(case.tuned().is_empty());
}

#[test]
fn a_stale_choice_is_answered_once_even_where_the_default_now_wins() {
    let case = Case::one_product();
    case.tune(&Arc::new(case.gpu(varied)));
    let path = case.place().path().to_owned();
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace("simulated", "older")).unwrap();
    let scope = Scope::new(&target(), "simulated", Precision::F32);
    let stale = || case.place().read_choices().unwrap().choices(&scope, Known::All).stale.len();
    assert_eq!(stale(), 1);
    for _ in 0..2 {
        case.tune(&Arc::new(case.gpu(|_| Takes(100.0))));
        assert_eq!((stale(), case.tuned().len(), case.place().read_choices().unwrap().list.len()), (0, 0, 2));
    }
}

/// Three rounds of two runs of 25 seconds fit in 600 seconds for three models, and not for four.
#[test]
fn a_slow_model_has_no_more_finalists_than_there_is_time_to_race() {
    for (scale, finalists) in [(1.0, 5), (25e4, 2)] {
        let case = Case { stop_after: usize::MAX, ..Case::new(products(Some(8), &[8, 16])) };
        let raced = Arc::new(Mutex::new(BTreeSet::new()));
        let seen = raced.clone();
        let gpu = case.gpu(move |kernel| {
            seen.lock().unwrap().extend((kernel.in_model && !kernel.is_default).then_some(kernel.id.to_bits()));
            Takes(scale * if kernel.is_default { 100.0 } else { 50.0 + 40.0 * kernel.id })
        });
        let outcome = case.tune(&Arc::new(gpu));
        assert!(outcome.after < outcome.before);
        assert_eq!(raced.lock().unwrap().len(), finalists);
    }
}

#[test]
fn the_trials_go_to_the_kernel_that_the_run_spends_its_time_in() {
    let case = Case { stop_after: 100, ..Case::new(products(Some(64), &[&[64; 13][..], &[128]].concat())) };
    // Time is what is shared out, so builds take long enough to drown a stall of this thread.
    let gpu = case.gpu(varied).building_in(Duration::from_millis(20));
    let outcome = case.tune_on(&[Station::single(Arc::new(gpu).open())]).unwrap();
    let tried = |launches: std::ops::Range<usize>| {
        outcome.kernels.iter().filter(|kernel| launches.contains(&kernel.launches)).map(|kernel| kernel.tried).max()
    };
    assert!(tried(8..13).unwrap() > 2 * tried(1..2).unwrap(), "{outcome:?}");
}

#[test]
fn each_bucket_has_its_own_schedule_and_other_sizes_keep_the_default() {
    let mut case = Case::new(products(None, &[32, 32]));
    let gpu = Arc::new(case.gpu(varied));
    for rows in [20, 200] {
        case.dims = vec![rows];
        assert_eq!(case.tune(&gpu).resumed, 0);
    }
    for (rows, is_tuned) in [(16, false), (17, true), (32, true), (33, false), (129, true), (256, true), (257, false)] {
        case.dims = vec![rows];
        assert_eq!(case.micros(&gpu) < 99.0, is_tuned, "{rows}");
    }
}

#[test]
fn a_rewrite_is_chosen_when_the_model_is_faster_with_it() {
    let mut builder = Builder::default();
    let x = builder.input("x", DType::F32, &[1, 64, 28, 28].map(Sym::from)).unwrap();
    let weights = builder.constant(ones(&[64, 64, 3, 3])).unwrap();
    let window = Window { padding: Padding::SameUpper, ..Window::default() };
    let y = builder.conv(x, weights, None, &window, 1).unwrap();
    builder.output("y", y);
    let case = Case { stop_after: 4, ..Case::new(tensmith_graph::simplify(builder.finish())) };
    let gpu = Arc::new(case.gpu(|kernel| Takes(if kernel.is_default { 100.0 } else { 10.0 })));
    let outcome = case.tune(&gpu);
    assert!(outcome.rewrite.contains_key("winograd") && case.micros(&gpu) < 31.0, "{outcome:?}");
}

#[test]
fn the_batch_of_an_agent_that_goes_is_done_by_another() {
    let case = Case { stop_after: usize::MAX, ..Case::new(products(Some(8), &[8, 16])) };
    let slow = || case.gpu(varied).building_in(Duration::from_millis(2));
    let gpus = [Arc::new(slow()), Arc::new(slow())];
    gpus[0].loads_left.store(2, Relaxed);
    let outcome = case.tune_on(&gpus.each_ref().map(|gpu| Station::single(gpu.open()))).unwrap();
    assert!(outcome.is_exhausted && outcome.rejected == 0 && outcome.after < outcome.before);
    assert_eq!(case.assert_no_trial_is_repeated(), outcome.kernels[0].space - 1);
    assert!(case.warnings.lock().unwrap()[0].contains("the agent has gone"));
}

#[test]
fn losing_every_agent_is_an_error_that_keeps_the_trials() {
    let case = Case::one_product();
    let gpu = Arc::new(case.gpu(varied));
    gpu.loads_left.store(3, Relaxed);
    assert_eq!(case.tune_on(&[Station::single(gpu.open())]).unwrap_err().to_string(), "the agent has gone");
    assert!(case.records().len() >= 4);
}

#[test]
fn the_budget_ends_a_search_and_a_build_that_would_go_on_for_hours() {
    let case =
        Case { budget: Duration::from_secs(3), stop_after: usize::MAX, ..Case::new(products(Some(64), &[64, 64])) };
    let gpu = case.gpu(varied);
    let outcome = case.tune_on(&[Station::single(Arc::new(gpu.building_in(Duration::from_millis(50))).open())]);
    assert!(!outcome.unwrap().is_exhausted);

    let gpu = Arc::new(case.gpu(varied).building_in(Duration::from_secs(36_000)));
    assert!(matches!(case.tune_on(&[Station::single(gpu.open())]), Err(Error::OutOfTime)));
}
