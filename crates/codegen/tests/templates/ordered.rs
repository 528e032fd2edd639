//! Scans, sorts and scatters.

use crate::spaces::seeds;
use crate::suite::Suite;
use tensmith_codegen::Precision;
use tensmith_graph::{Op, Outside, Reducer, Scan, Scatter, of};
use tensmith_plan::DType::*;
use tensmith_plan::Sym;

const SCANS: [Scan; 4] = [
    Scan { reverse: false, exclusive: false },
    Scan { reverse: true, exclusive: true },
    Scan { reverse: true, exclusive: false },
    Scan { reverse: false, exclusive: true },
];

#[test]
fn scans_hold_along_and_across_rows_of_any_length() {
    let mut s = Suite::default();
    let free = s.dim("free");
    let cases = [
        (Reducer::Sum, F32, vec![5.into(), 1031.into()], 1),
        (Reducer::Max, F16, vec![3.into(), 7.into(), 21.into()], 1),
        (Reducer::Sum, I64, vec![free.clone()], 0),
        (Reducer::Sum, I32, vec![2.into(), free.clone()], 1),
        (Reducer::Product, I8, vec![37.into(), 3.into()], 1),
        (Reducer::Min, F64, vec![free.clone(), 3.into()], 0),
        (Reducer::Sum, U8, vec![9.into(), 50.into()], 1),
        (Reducer::Max, Bool, vec![Sym::from(1)], 0),
    ];
    for (i, (reducer, dtype, shape, axis)) in cases.into_iter().enumerate() {
        s.case(format!("{reducer:?} of {dtype}"), |s| {
            let x = s.data(dtype, &shape);
            s.scan(reducer, x, axis, SCANS[i % 4])
        });
    }
    s.check_with(Precision::F32, &[&[0], &[1], &[77], &[9001]]);
}

#[test]
fn scans_hold_under_random_schedules() {
    let mut s = Suite::default();
    for axis in [0, 1] {
        s.case(format!("axis {axis}"), |s| {
            let x = s.floats(&[37, 530]);
            let x = s.map(Op::Tanh, &[x])?;
            s.scan(Reducer::Sum, x, axis, SCANS[axis])
        });
    }
    s.check_schedules(Precision::F32, &[&[]], &seeds(1));
}

#[test]
fn sorts_are_stable_at_any_length() {
    let mut s = Suite::default();
    let free = s.dim("free");
    s.case("free length, with many ties", |s| {
        let x = s.data(I16, &[2.into(), free.clone()]);
        s.arg_sort(x, 1, true)
    });
    s.case("64 bits, down columns", |s| {
        let x = s.data(F64, &[301, 3]);
        Ok(s.sort(x, 0, false)?.0)
    });
    s.case("short rows with NaN and both zeros", |s| {
        let x = s.data(I32, &[40, 21]);
        let x = s.compute((of(x).cast(F32) * 0.25).then(Op::Round).then(Op::Sqrt))?;
        Ok(s.top_k(x, 1, &15.into(), false)?.1)
    });
    s.check_with(Precision::F32, &[&[0], &[1], &[64], &[128], &[129], &[1000], &[9001]]);
}

#[test]
fn searches_and_compactions_hold_at_any_length() {
    let mut s = Suite::default();
    let free = s.dim("free");
    let x = s.data(I32, &[&free]);
    s.case("search", |s| {
        let (sorted, values) = (s.scan(Reducer::Max, x, 0, Scan::default())?, s.data(I32, &[8]));
        s.search_sorted(sorted, values, true)
    });
    s.case("positions", |s| Ok(s.compact(x)?.0));
    s.check_with(Precision::F32, &[&[0], &[1], &[37], &[5000]]);
}

#[test]
fn scatters_combine_repeats_and_skip_what_is_outside() {
    let mut s = Suite::default();
    let free = s.dim("free");
    let sum = Scatter::Combine(Reducer::Sum);
    let cases = [
        (Scatter::Replace, U8, &[4][..]),
        (Scatter::Replace, F16, &[5, 3, 13]),
        (sum, F32, &[4, 37]),
        (sum, I32, &[7]),
        (Scatter::Combine(Reducer::Min), U32, &[3, 2]),
        (Scatter::Combine(Reducer::Product), I64, &[6]),
    ];
    let positions = s.data(I64, &[&free]);
    for (how, dtype, shape) in cases {
        s.case(format!("{how:?} of {dtype}"), |s| {
            let row = shape[1..].iter().map(|&extent: &i64| extent.into());
            let (x, updates) =
                (s.data(dtype, shape), s.data(dtype, &Vec::from_iter([free.clone()].into_iter().chain(row))));
            s.scatter_rows(x, positions, updates, how)
        });
    }
    s.case("checked, into a free number of rows", |s| {
        let (x, at, updates) = (s.floats(&[free.clone(), 6.into()]), s.data(I32, &[9]), s.floats(&[9]));
        s.scatter_at(x, &[at], updates, 1, Scatter::Combine(Reducer::Max), Outside::Fail)
    });
    s.check_with(Precision::F32, &[&[0], &[1], &[20], &[3000]]);
}
