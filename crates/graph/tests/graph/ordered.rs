//! Scans, sorts, searches and scatters.

use crate::{apply, counting, refusal, tensor, vector};
use tensmith_graph::{Builder, Outside, Reducer, Scan, Scatter};
use tensmith_plan::{DType, Sym};

#[test]
fn a_scan_runs_either_way_with_or_without_its_own_element() {
    let scan = |reducer, axis, reverse, exclusive| {
        apply(&counting(&[2, 3]), &[0, 1], |g, x| g.scan(reducer, x, axis, Scan { reverse, exclusive }))
    };
    assert_eq!(scan(Reducer::Sum, 1, false, false), tensor(&[2, 3], &[1f32, 3.0, 6.0, 4.0, 9.0, 15.0]));
    assert_eq!(scan(Reducer::Product, 1, true, true), tensor(&[2, 3], &[6f32, 3.0, 1.0, 30.0, 6.0, 1.0]));
    assert_eq!(scan(Reducer::Max, 0, true, false), tensor(&[2, 3], &[4f32, 5.0, 6.0, 4.0, 5.0, 6.0]));
}

#[test]
fn a_sort_keeps_ties_in_order_and_puts_nan_above_all() {
    let x = vector(&[0.0, -f32::NAN, -0.0, f32::INFINITY, -3.0, f32::NAN, 0.0, -f32::INFINITY]);
    assert_eq!(apply(&x, &[0], |g, x| g.arg_sort(x, 0, false)), vector(&[7i64, 4, 0, 2, 6, 3, 1, 5]));
    assert_eq!(apply(&x, &[0], |g, x| g.arg_sort(x, 0, true)), vector(&[1i64, 5, 3, 0, 2, 6, 4, 7]));
    let x = tensor(&[3, 2], &[i64::MAX, -1, i64::MIN, 0, 5, -2]);
    assert_eq!(apply(&x, &[0], |g, x| Ok(g.top_k(x, 0, &2.into(), true)?.0)), tensor(&[2, 2], &[i64::MAX, 0, 5, -1]));
    assert!(refusal(&x, |g, x| Ok(g.top_k(x, 1, &3.into(), true)?.0)).contains("cannot take 3 elements"));
}

#[test]
fn a_search_counts_what_goes_before() {
    let search = |sorted: &[f32], right| {
        apply(&vector(sorted), &[0], |g, x| {
            let values = g.constant(vector(&[-9.0, 0.0, 2.0, 9.0, f32::NAN]))?;
            g.search_sorted(x, values, right)
        })
    };
    assert_eq!(search(&[-0.0, 2.0, 2.0, f32::NAN], false), vector(&[0i64, 0, 1, 3, 3]));
    assert_eq!(search(&[-0.0, 2.0, 2.0, f32::NAN], true), vector(&[0i64, 1, 3, 3, 4]));
    assert_eq!(search(&[], true), vector(&[0i64; 5]));
}

#[test]
fn a_mask_becomes_its_positions_and_their_count() {
    let mask = vector(&[0.0, 2.0, f32::NAN, -0.0, 1.0]);
    assert_eq!(apply(&mask, &[0], |g, x| Ok(g.compact(x)?.0)), vector(&[1i64, 2, 4, 0, 0]));
    assert_eq!(apply(&mask, &[0], |g, x| Ok(g.compact(x)?.1)), tensor(&[], &[3i64]));
}

#[test]
fn positions_broadcast_and_either_wrap_or_are_skipped() {
    let assign = |columns: [i32; 2], outside| {
        apply(&tensor(&[2, 2, 2], &[0; 8]), &[0], |g, x| {
            let positions = [g.constant(tensor(&[], &[1]))?, g.constant(vector(&columns))?];
            let updates = g.constant(vector(&[7, 9]))?;
            g.scatter_at(x, &positions, updates, 1, Scatter::Replace, outside)
        })
    };
    assert_eq!(assign([-1, 0], Outside::Fail), tensor(&[2, 2, 2], &[0, 0, 9, 7, 0, 0, 9, 7]));
    assert_eq!(assign([1, 1], Outside::Fail), tensor(&[2, 2, 2], &[0, 0, 0, 9, 0, 0, 0, 9]));
    assert_eq!(assign([-1, 2], Outside::Skip), tensor(&[2, 2, 2], &[0; 8]));
}

#[test]
fn a_shape_that_is_edited_and_added_up_is_still_known() {
    let mut g = Builder::new();
    let free = g.dim("n");
    g.input("x", DType::F32, &[&free]).unwrap();
    let shape = g.extent_vector(&[2.into(), 3.into(), 4.into()]).unwrap();
    let (at, new) = (g.constant(vector(&[1i64])).unwrap(), g.extent_vector(std::slice::from_ref(&free)).unwrap());
    let edited = g.scatter_elements([shape, at, new], 0, Scatter::Replace).unwrap();
    let sums = g.scan(Reducer::Sum, edited, 0, Scan::default()).unwrap();
    assert_eq!(g.known_integers(sums), Some(vec![Sym::from(2), &free + 2, &free + 6]));
}
