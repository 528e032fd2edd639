//! The schedules that only a CPU has.

use crate::decisions::compiled;
use crate::spaces::seeds;
use crate::suite::{Suite, compare_everywhere, first_difference, made_up};
use tensmith_codegen::{Precision, compile};
use tensmith_graph::{Op, Padding, Pooling, Reducer, Window, of, simplify};
use tensmith_plan::{DType, Sym, Target};

fn cases() -> Suite {
    let mut s = Suite::default();
    let free = s.dim("free");
    s.case("columns", |s| {
        let x = s.floats(&[2.into(), free.clone(), Sym::from(531)]);
        let peaks = s.reduce(Reducer::Max, x, &[1], false)?;
        s.map(Op::Neg, &[peaks])
    });
    s.case("a row times a matrix", |s| {
        let (a, b) = (s.floats(&[1, 263]), s.floats(&[263, 520]));
        s.matmul(a, b)
    });
    s.case("windows", |s| {
        let (x, weights) = (s.floats(&[1.into(), 5.into(), free.clone(), Sym::from(24)]), s.weights(&[24, 1, 5, 5]));
        let (x, same) = (s.transpose(x, &[0, 3, 1, 2])?, Window { padding: Padding::SameUpper, ..Window::default() });
        let y = s.conv(x, weights, None, &same, 24)?;
        let y = s.pool(Pooling::Max, y, &[3, 3], &Window { strides: vec![1, 2], ..same }, false)?;
        s.transpose(y, &[0, 2, 3, 1])
    });
    s.case("turned", |s| {
        let x = s.data(DType::I32, &[free.clone(), Sym::from(45)]);
        s.transpose(x, &[1, 0])
    });
    s.case("a long softmax", |s| {
        let x = s.floats(&[3, 1024]);
        s.softmax(x, &[1])
    });
    s
}

#[test]
fn they_hold_at_odd_sizes() {
    cases().check_on_cpus(Precision::F32, &[&[1], &[38], &[131]], &[&[None], &seeds(1)[..]].concat());
}

#[test]
fn they_are_chosen() {
    let (_, report) = compiled(cases(), "x86-64-v3", Precision::F32);
    let count = |words: &str| report.kernels.iter().filter(|kernel| kernel.schedule.contains(words)).count();
    assert_eq!([count("columns a task"), count("windows together"), count("transposing")], [2, 2, 1]);
}

#[test]
fn only_whole_aligned_registers_go_around_the_caches() {
    let mut s = Suite::default();
    let batch = s.dim("batch");
    let x = s.floats(&[batch.clone(), 48.into(), 32.into()]);
    s.case("map", |s| s.compute(of(x) * 2.0));
    s.case("transpose", |s| s.transpose(x, &[0, 2, 1]));
    s.case("softmax", |s| s.softmax(x, &[2]));
    s.case("too wide for a register", |s| s.compute((of(x) * 9.0).cast(DType::I64)));
    s.case("odd rows", |s| {
        let y = s.floats(&[batch.clone(), 48.into(), 37.into()]);
        s.softmax(y, &[2])
    });
    s.case("a shallow product", |s| {
        let weights = s.weights(&[32, 32]);
        s.matmul(x, weights)
    });
    let mut graph = s.finish();
    graph.signature.typical = vec![10_000];
    let (plan, _) = compile(simplify(graph.clone()), &Target::profile("x86-64-v3").unwrap(), Precision::F32).unwrap();
    let streams: Vec<_> = plan.kernels.iter().map(|kernel| kernel.source.contains(" stream(out")).collect();
    assert_eq!(streams, [true, true, true, false, false, true]);
    let inputs = [made_up(&graph, &[3])];
    compare_everywhere(&graph, Precision::F32, &inputs, |_, got, want| first_difference(got, want, |_| 1e-5));
}
