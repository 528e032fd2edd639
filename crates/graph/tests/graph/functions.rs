//! Elementwise compositions and random numbers.

use crate::{Built, apply, refusal, vector};
use tensmith_graph::{Builder, NodeId, Op};
use tensmith_plan::{DType, Element, Scalar, Sym, Tensor};

const INF: f32 = f32::INFINITY;

fn binary<T: Element>(a: &[T], b: &[T], function: impl Fn(&mut Builder, NodeId, NodeId) -> Built) -> Tensor {
    apply(&vector(a), &[0], |g, x| {
        let b = g.constant(vector(b))?;
        function(g, x, b)
    })
}

#[test]
fn shifts_are_defined_for_every_count() {
    let shift = |op| binary(&[-5i8, -5, -5, 5, 5], &[1, 8, -1, 5, 100], |g, a, b| g.map(op, &[a, b]));
    assert_eq!(shift(Op::ShiftLeft), vector(&[-10i8, 0, 0, -96, 0]));
    assert_eq!(shift(Op::ShiftRight), vector(&[-3i8, -1, -1, 0, 0]));
}

#[test]
fn integer_powers_are_exact_and_wrap() {
    let powers = binary(&[3i64, 3, -1, -1, 2, 0, 0], &[39, 41, -3, -4, -1, 0, -1], Builder::power);
    assert_eq!(powers, vector(&[3i64.pow(39), 3i64.wrapping_pow(41), -1, 1, 0, 1, 0]));
}

#[test]
fn floor_division_is_pythons_with_the_standards_special_cases() {
    assert_eq!(binary(&[-7, 7, -8, 7, 1], &[2, -2, 2, 2, 0], Builder::floor_divide), vector(&[-4, -4, -4, 3, 0]));
    let (a, b) = ([1.0f32, -1.0, -0.0, 1.0, INF, 1.0], [0.1, 4.0, 3.0, -0.0, 2.0, -INF]);
    assert_eq!(binary(&a, &b, Builder::floor_divide), vector(&[9.0, -1.0, -0.0, -INF, INF, -0.0]));
}

#[test]
fn signs_and_neighbours_see_minus_zero() {
    assert_eq!(binary(&[2.0f32, -2.0, 0.0], &[-0.0, 0.0, -INF], Builder::copy_sign), vector(&[-2.0f32, 2.0, -0.0]));
    assert_eq!(apply(&vector(&[-0.7f32, 2.7, -INF]), &[0], Builder::trunc), vector(&[-0.0, 2.0, -INF]));
    let (least, from) = (f32::from_bits(1), [0.0f32, 0.0, -1.0, -1.0, INF, f32::MAX]);
    let want = [-least, -0.0, (-1.0f32).next_up(), (-1.0f32).next_down(), f32::MAX, INF];
    assert_eq!(binary(&from, &[-1.0, -0.0, 5.0, -5.0, 0.0, INF], Builder::next_after), vector(&want));
}

#[test]
fn a_sum_of_exponentials_neither_overflows_nor_loses_infinities() {
    let sums = binary(&[1000.0, -INF, INF, -INF], &[1000.0, -INF, INF, 3.0], Builder::log_add_exp);
    assert_eq!(sums, vector(&[1000.0 + std::f32::consts::LN_2, -INF, INF, 3.0]));
}

fn floats(dtype: DType, values: &[f64]) -> Tensor {
    Tensor::from_fn(dtype, &[values.len()], |i| Scalar::float(dtype, values[i])).unwrap()
}

#[test]
fn every_number_of_a_float_with_no_infinity_is_finite() {
    for (dtype, largest) in [(DType::F8E4M3FN, 448.0), (DType::F8E5M2FNUZ, 57344.0), (DType::F4E2M1, 6.0)] {
        let x = floats(dtype, &[1.0, largest, -largest]);
        assert_eq!(apply(&x, &[0], Builder::is_finite), vector(&[true; 3]), "{dtype}");
        assert_eq!(apply(&x, &[0], Builder::is_inf), vector(&[false; 3]), "{dtype}");
    }
    let x = floats(DType::F8E5M2, &[1.0, f64::NEG_INFINITY, f64::NAN]);
    assert_eq!(apply(&x, &[0], Builder::is_finite), vector(&[true, false, false]));
    assert_eq!(apply(&x, &[0], Builder::is_inf), vector(&[false, true, false]));
}

#[test]
fn the_sign_bit_of_a_float_of_one_byte_is_refused_by_its_dtype() {
    assert!(refusal(&floats(DType::F8E5M2, &[1.0]), Builder::sign_bit).contains("16 bits or more, not f8e5m2"));
}

#[test]
fn bits_are_read_only_as_a_dtype_of_their_size() {
    assert_eq!(apply(&vector(&[1.0f32]), &[], |g, x| g.bitcast(x, DType::U32)), vector(&[0x3f80_0000u32]));
    assert!(refusal(&vector(&[1.0f32]), |g, x| g.bitcast(x, DType::I64)).contains("has another size"));
}

/// The known answers that are published with Random123.
#[test]
fn the_random_hash_is_threefry() {
    let operands = [0x1319_8a2eu32, 0x0370_7344, 0x243f_6a88, 0x85a3_08d3];
    for (operands, want) in [([0; 4], [0x6b20_0159u32, 0x99ba_4efe]), (operands, [0xc492_3a9c, 0x483d_f7a0])] {
        let hash = apply(&vector(&operands), &[], |g, x| {
            let words = g.split(x, 0, &[1; 4].map(Sym::from))?;
            let hash = [g.map(Op::Threefry(0), &words)?, g.map(Op::Threefry(1), &words)?];
            g.concat(&hash, 0)
        });
        assert_eq!(hash, vector(&want));
    }
}

fn sample(key: [u64; 2], draw: impl Fn(&mut Builder, NodeId, &[Sym]) -> Built) -> Vec<f64> {
    let drawn = apply(&vector(&key), &[], |g, key| draw(g, key, &[40.into(), 100.into()]));
    (0..drawn.len()).map(|i| drawn.get(i).as_f64()).collect()
}

/// Kolmogorov and Smirnov's test, at a level of one in a thousand.
#[track_caller]
fn assert_follows(mut values: Vec<f64>, distribution: impl Fn(f64) -> f64) {
    values.sort_by(f64::total_cmp);
    let count = values.len() as f64;
    let gaps = values.iter().enumerate().map(|(i, &x)| (distribution(x) - i as f64 / count).abs());
    let gap = gaps.fold(0.0, f64::max);
    assert!(gap < 1.95 / count.sqrt(), "{gap}");
}

#[test]
fn random_numbers_follow_their_distributions() {
    for dtype in [DType::F16, DType::F32, DType::F64] {
        let uniform = sample([1, 2], |g, key, shape| g.random_uniform(key, shape, dtype));
        assert!(uniform.iter().all(|x| (0.0..1.0).contains(x)));
        assert_follows(uniform, |x| x);
        let normal = sample([3, 4], |g, key, shape| g.random_normal(key, shape, dtype));
        assert_follows(normal, |x| 0.5 + 0.5 * libm::erf(x / 2f64.sqrt()));
    }
    let integers = |low: i128, high: i128| {
        sample([5, 6], |g, key, shape| {
            let (low, high) = (g.scalar(Scalar::int(DType::I64, low))?, g.scalar(Scalar::int(DType::I64, high))?);
            g.random_integers(key, shape, low, high)
        })
    };
    // A remainder of 64 bits would make the first third of this range twice as likely.
    assert_follows(integers(-2 << 62, 1 << 62), |x| (x / 2f64.powi(62) + 2.0) / 3.0);
    let dice = integers(-2, 4);
    let counts = [-2.0, -1.0, 0.0, 1.0, 2.0, 3.0].map(|face| dice.iter().filter(|&&x| x == face).count());
    assert!(counts.iter().sum::<usize>() == dice.len() && counts.iter().all(|&count| count > 580), "{counts:?}");
}

#[test]
fn every_part_of_a_key_changes_the_numbers() {
    let keys = [[0, 0], [1, 0], [0, 1], [1 << 32, 0], [0, 1 << 63]];
    let mut all: Vec<_> = keys.into_iter().flat_map(|key| sample(key, Builder::random_bits)[..500].to_vec()).collect();
    all.sort_by(f64::total_cmp);
    all.dedup();
    assert_eq!(all.len(), 2500);
}
