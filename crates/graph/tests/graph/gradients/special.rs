//! Where finite differences say nothing: ties, untaken branches, casts and stopped gradients.

use super::{Body, check, gradient_graph, random, values, with_inputs};
use crate::vector;
use tensmith_graph::{Activation, Op, Reducer, Scan, of, reference};
use tensmith_plan::{DType, Tensor};

fn gradient(x: Tensor, body: Body) -> Vec<f64> {
    let inputs = [x];
    values(&reference::run(&gradient_graph(&inputs, body), &inputs).unwrap()[0])
}

#[test]
fn ties_share_a_gradient() {
    let x = || vector(&[3.0, 1.0, 3.0, 1.0, 1.0, 1.0]);
    assert_eq!(gradient(x(), &|b, x| b.reduce(Reducer::Max, x[0], &[0], false)), [0.5, 0.0, 0.5, 0.0, 0.0, 0.0]);
    assert_eq!(gradient(x(), &|b, x| b.reduce(Reducer::Min, x[0], &[0], false)), [0.0, 0.25, 0.0, 0.25, 0.25, 0.25]);
    assert_eq!(gradient(x(), &|b, x| b.map(Op::Max, &[x[0], x[0]])), [1.0; 6]);
    assert_eq!(gradient(x(), &|b, x| b.scan(Reducer::Max, x[0], 0, Scan::default())), [2.0, 0.0, 4.0, 0.0, 0.0, 0.0]);
}

#[test]
fn an_untaken_branch_gives_no_nan() {
    let x = || vector(&[-1.0, 0.0, 4.0]);
    let positive = |x| of(x).above(0.0);
    assert_eq!(gradient(x(), &|b, x| b.compute(positive(x[0]).select(of(x[0]).then(Op::Sqrt), 0.0))), [0.0, 0.0, 0.25]);
    let entropy = gradient(x(), &|b, x| b.compute(positive(x[0]).select(of(x[0]) * of(x[0]).then(Op::Log), x[0])));
    assert_eq!(entropy, [1.0, 1.0, 4f64.ln() + 1.0]);
    assert_eq!(gradient(x(), &|b, x| b.compute((1.0 / of(x[0])).clamp(-2.0, 2.0))), [-1.0, 0.0, -0.0625]);
    check("second derivative", &[vector(&[-1.0, 4.0])], &[], &|b, x| {
        b.compute(positive(x[0]).select(of(x[0]).then(Op::Sqrt).then(Op::Tanh) * x[0], of(x[0]) * x[0]))
    });
}

#[test]
fn a_taken_branch_keeps_its_infinity_and_nan() {
    let found = gradient(vector(&[-1.0, 0.0]), &|b, x| b.map(Op::Sqrt, x));
    assert!(found[0].is_nan() && found[1] == f64::INFINITY, "{found:?}");
}

#[test]
fn a_gradient_that_happens_to_be_zero_still_has_a_derivative() {
    check("square of a log", &[vector(&[1.0])], &[], &|b, x| b.compute(of(x[0]).then(Op::Log).with(Op::Pow, 2.0)));
}

#[test]
fn saturated_and_singular_points_have_finite_gradients() {
    let wide = || vector(&[-200f32, 0.0, 200.0]);
    assert_eq!(gradient(wide(), &|b, x| b.activate(Activation::Sigmoid, x[0])), [0.0, 0.25, 0.0]);
    assert_eq!(gradient(wide(), &|b, x| b.activate(Activation::Softplus, x[0])), [0.0, 0.5, 1.0]);
    assert_eq!(gradient(wide(), &|b, x| b.log_sum_exp(x[0], &[0], false)), [0.0, 0.0, 1.0]);
    let power = |exponent: f64| gradient(vector(&[0.0, -2.0]), &|b, x| b.compute(of(x[0]).with(Op::Pow, exponent)));
    assert_eq!([power(0.0), power(1.0), power(3.0)], [[0.0, 0.0], [1.0, 1.0], [0.0, 12.0]]);
    assert_eq!(
        gradient(vector(&[2.0]), &|b, x| b.compute(tensmith_graph::Formula::from(0.0).with(Op::Pow, x[0]))),
        [0.0]
    );
}

#[test]
fn casts_pass_a_gradient_only_between_floats() {
    let x = || vector(&[1.5, -2.0]);
    assert_eq!(gradient(x(), &|b, x| b.compute(of(x[0]).cast(DType::F16) * 3.0)), [3.0; 2]);
    assert_eq!(gradient(x(), &|b, x| b.compute(of(x[0]).cast(DType::I32).cast(DType::F64) * x[0])), [1.0, -2.0]);
    let through_bits = gradient(x(), &|b, x| {
        let bits = b.bitcast(x[0], DType::I64)?;
        b.bitcast(bits, DType::F64)
    });
    assert_eq!(through_bits, [0.0; 2]);
}

#[test]
fn a_stopped_gradient_leaves_a_constant() {
    let found = gradient(vector(&[1.5, -2.0]), &|b, x| {
        let fixed = b.stop_gradient(x[0])?;
        b.map(Op::Mul, &[fixed, x[0]])
    });
    assert_eq!(found, [1.5, -2.0]);
}

#[test]
fn softmax_and_norms_match_finite_differences() {
    let inputs = random(&[&[3, 4], &[4], &[4]]);
    check("softmax", &inputs[..1], &[3, 4], &|b, x| b.softmax(x[0], &[1]));
    check("log softmax", &inputs[..1], &[3, 4], &|b, x| b.log_softmax(x[0], &[0]));
    check("log sum exp", &inputs[..1], &[3, 4], &|b, x| b.log_sum_exp(x[0], &[1], false));
    check("layer norm", &inputs, &[3, 4], &|b, x| b.layer_norm(x[0], &[1], Some(x[1]), Some(x[2]), 1e-5));
}

#[test]
fn integers_have_no_gradient() {
    let (mut b, ids) = with_inputs(&[vector(&[1i32])], &[]);
    assert_eq!(b.gradients(&[(ids[0], ids[0])], &ids).unwrap_err().to_string(), "only floats have gradients, not i32");
}
