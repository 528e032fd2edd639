//! Random points of every tuning space, beside the reference.
//!
//! `TENSMITH_TEST_SCHEDULES` multiplies the number of points.

use crate::decisions::compiled;
use crate::suite::Suite;
use tensmith_codegen::tune::{Tunable, Tuned, rewrites};
use tensmith_codegen::{Precision, Schedule, compile_tuned};
use tensmith_graph::{Coordinates, Graph, Interpolation, Op, Padding, Reducer, ResizeTo, Window, of, simplify};
use tensmith_plan::{DType, Step, Sym, Target};

pub fn seeds(count: u64) -> Vec<Option<u64>> {
    let times = std::env::var("TENSMITH_TEST_SCHEDULES").map_or(1, |times| times.parse().unwrap());
    (0..count * times).map(Some).collect()
}

/// A random schedule for the rewrites, and for every kernel in the bucket of each list of `dims`.
pub fn random_schedules(graph: &Graph, target: &Target, precision: Precision, dims: &[&[i64]], seed: u64) -> Tuned {
    let mut state = seed ^ target.local_bytes ^ u64::from(target.units) << 32;
    let mut any = |mut space: Vec<Schedule>| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        space.swap_remove((state >> 33) as usize % space.len())
    };
    let mut tuned = Tuned::new();
    if let Some((site, _, space)) = rewrites(graph, target, precision) {
        tuned.insert(site.key, vec![(site.bucket, any(space))]);
    }
    for dims in dims {
        let tunable = Tunable::new(graph.clone(), target, precision, &tuned, dims).unwrap();
        for site in tunable.sites() {
            tuned.entry(site.key.clone()).or_default().push((site.bucket.clone(), any(tunable.space(site))));
        }
    }
    tuned
}

fn same() -> Window {
    Window { padding: Padding::SameUpper, ..Window::default() }
}

/// Large enough for every knob to have its full range.
fn products() -> Suite {
    let mut s = Suite::default();
    let free = s.dim("free");
    s.case("dense", |s| {
        let (x, weights, bias) = (s.floats(&[free.clone(), 264.into()]), s.weights(&[264, 136]), s.weights(&[136]));
        let y = s.matmul(x, weights)?;
        s.compute((of(y) + of(bias)).with(Op::Max, 0.0))
    });
    s.case("batched, transposed and odd", |s| {
        let (a, b) = (s.floats(&[2, 70, 37]), s.floats(&[2, 67, 37]));
        let b = s.transpose(b, &[0, 2, 1])?;
        s.matmul(a, b)
    });
    s.case("convolutions", |s| {
        let x = s.floats(&[1, 3, 11, 13]);
        let weights = [[32, 3, 3, 3], [32, 1, 3, 3], [36, 32, 3, 3]].map(|shape| s.weights(&shape));
        let x = s.conv(x, weights[0], None, &same(), 1)?;
        let x = s.conv(x, weights[1], None, &same(), 32)?;
        s.conv(x, weights[2], None, &same(), 1)
    });
    s
}

fn maps_and_reductions() -> Suite {
    let mut s = Suite::default();
    let free = s.dim("free");
    s.case("broadcast", |s| {
        let (x, y) = (s.floats(&[free.clone(), 9.into(), 20.into()]), s.floats(&[20]));
        s.compute(of(x) * of(y))
    });
    s.case("transpose", |s| {
        let x = s.floats(&[68, 132]);
        s.transpose(x, &[1, 0])
    });
    s.case("gather", |s| {
        let (x, positions) = (s.floats(&[37, 7]), s.data(DType::I64, &[45]));
        s.gather(x, positions, 1)
    });
    s.case("stretch", |s| {
        let x = s.floats(&[2, 9, 11]);
        s.resize(x, &ResizeTo::Scales(vec![1.0, 7.5, 4.0]), Interpolation::Linear, Coordinates::HalfPixel)
    });
    for shape in [[free.clone(), 1028.into()], [Sym::from(19), free.clone()]] {
        s.case(format!("softmax {shape:?}"), |s| {
            let x = s.floats(&shape);
            s.softmax(x, &[1])
        });
    }
    s.case("columns", |s| {
        let x = s.floats(&[33, 44]);
        s.reduce(Reducer::Sum, x, &[0], false)
    });
    s
}

#[test]
fn random_schedules_of_products() {
    products().check_schedules(Precision::F32, &[&[131]], &seeds(2));
}

#[test]
fn random_schedules_of_products_in_half_precision() {
    products().check_schedules(Precision::F16, &[&[131]], &seeds(2));
}

#[test]
fn random_schedules_of_maps_and_reductions() {
    maps_and_reductions().check_schedules(Precision::F32, &[&[3], &[70]], &seeds(2));
}

fn dense() -> Suite {
    let mut s = Suite::default();
    let free = s.dim("free");
    s.case("dense", |s| {
        let (x, weights) = (s.floats(&[free, 64.into()]), s.weights(&[64, 64]));
        s.matmul(x, weights)
    });
    s
}

#[test]
fn one_variant_runs_at_each_size() {
    let (graph, target) = (simplify(dense().finish()), Target::profile("mali-g610").unwrap());
    let tuned = random_schedules(&graph, &target, Precision::F32, &[&[1], &[20]], 1);
    let (plan, report) = compile_tuned(graph, &target, Precision::F32, &tuned).unwrap();
    for (size, is_tuned) in [(1, true), (2, false), (16, false), (17, true), (32, true), (33, false)] {
        let runs = |(step, _): &(&Step, _)| matches!(step, Step::Launch(launch) if launch.groups.eval(&[size]) > 0);
        let running = plan.steps.iter().zip(&report.kernels).filter(runs);
        assert_eq!(running.map(|(_, kernel)| kernel.is_tuned).collect::<Vec<_>>(), [is_tuned], "at {size}");
    }
}

#[test]
fn a_schedule_that_does_not_apply_leaves_the_default_and_a_note() {
    let (graph, target) = (simplify(dense().finish()), Target::profile("mali-g610").unwrap());
    for (knob, value) in [("rows", 3), ("rows", usize::MAX), ("no such knob", 1)] {
        let mut tuned = random_schedules(&graph, &target, Precision::F32, &[&[20]], 1);
        tuned.values_mut().for_each(|entries| _ = entries[0].1.insert(knob.into(), value));
        let (plan, report) = compile_tuned(graph.clone(), &target, Precision::F32, &tuned).unwrap();
        assert!(report.notes.len() == 1 && report.notes[0].contains(knob), "{:?}", report.notes);
        assert_eq!(plan.kernels[0].source, compiled(dense(), "mali-g610", Precision::F32).0.kernels[0].source);
    }
}

#[test]
fn every_space_holds_its_default_and_keeps_to_the_limits() {
    for name in ["x86-64-v4", "aarch64", "sm_75", "sm_90", "opencl-1.2"].into_iter().chain(crate::phones::PHONES) {
        for (suite, precision) in [(products(), Precision::F16), (maps_and_reductions(), Precision::F32)] {
            let target = Target::profile(name).unwrap();
            let tunable = Tunable::new(simplify(suite.finish()), &target, precision, &Tuned::new(), &[128]).unwrap();
            for site in tunable.sites() {
                let (space, (_, default)) = (tunable.space(site), tunable.trial(site, &Schedule::new(), 0).unwrap());
                assert!(!site.bucket.is_empty() || space.contains(&default), "{name}, {}: {default:?}", site.label);
                for schedule in space.iter().step_by(space.len() / 8 + 1) {
                    let (plan, taken) = tunable.trial(site, schedule, 0).unwrap();
                    assert_eq!(taken, *schedule);
                    crate::phones::assert_within_limits(&plan);
                }
            }
        }
    }
}
