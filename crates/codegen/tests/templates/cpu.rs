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
fn results_that_go_around_the_caches_hold_in_rows_of_any_alignment() {
    let mut s = Suite::default();
    let shape = [s.dim("rows"), s.dim("columns")];
    let x = s.floats(&shape);
    s.case("map", |s| s.compute(of(x) * 2.0));
    s.case("transpose", |s| s.transpose(x, &[1, 0]));
    s.case("norm", |s| s.layer_norm(x, &[1], None, None, 1e-3));
    let mut graph = s.finish();
    graph.signature.typical = vec![4096; 2];
    let (plan, _) = compile(simplify(graph.clone()), &Target::profile("x86-64-v3").unwrap(), Precision::F32).unwrap();
    assert_eq!(plan.kernels.iter().filter(|kernel| kernel.source.contains("end_streams();")).count(), 3);
    let inputs = [[48, 64], [37, 45]].map(|dims| made_up(&graph, &dims));
    compare_everywhere(&graph, Precision::F32, &inputs, |_, got, want| first_difference(got, want, |_| 1e-5));
}
