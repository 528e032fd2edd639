use crate::{apply, assert_close, counting, tensor, vector};
use tensmith_graph::{Activation, Attention, Op, Reducer, of};
use tensmith_plan::{DType, Element, Scalar, Tensor};

fn binary<T: Element>(op: Op, a: &[T], b: &[T]) -> Tensor {
    apply(&vector(a), &[0], |g, x| {
        let b = g.constant(vector(b))?;
        g.map(op, &[x, b])
    })
}

#[test]
fn integer_division_truncates_is_exact_and_never_traps() {
    let (a, b) = ([-9, 9, 16_777_217, 5, i32::MIN], [4, -4, 1, 0, -1]);
    assert_eq!(binary(Op::Div, &a, &b), vector(&[-2, -2, 16_777_217, 0, i32::MIN]));
    assert_eq!(binary(Op::Rem, &a, &b), vector(&[-1, 1, 0, 0, 0]));
}

#[test]
fn integers_wrap_and_keep_all_64_bits() {
    assert_eq!(binary(Op::Add, &[100i8], &[100]), vector(&[-56i8]));
    assert_eq!(binary(Op::Mul, &[u64::MAX], &[u64::MAX]), vector(&[1u64]));
    assert_eq!(binary(Op::Less, &[i64::MAX - 1], &[i64::MAX]), vector(&[true]));
}

#[test]
fn nan_passes_through_max_and_equals_nothing() {
    assert!(binary(Op::Max, &[f32::NAN], &[1.0]).get(0).as_f64().is_nan());
    assert_eq!(binary(Op::Equal, &[f32::NAN, 0.0], &[f32::NAN, -0.0]), vector(&[false, true]));
}

#[test]
fn modulo_follows_the_divisor() {
    let result = apply(&vector(&[-9, 9, -9, 8]), &[0], |g, x| {
        let divisors = g.constant(vector(&[4, -4, -4, -4]))?;
        g.modulo(x, divisors)
    });
    assert_eq!(result, vector(&[3, -3, -1, 0]));
}

#[test]
fn quantising_rounds_ties_to_even_and_saturates() {
    let result = apply(&vector(&[0.25f32, 0.75, 1.25, -0.75, 200.0]), &[0], |g, x| {
        let (scale, zero) = (g.scalar(Scalar::float(DType::F32, 0.5))?, g.scalar(Scalar::int(DType::I8, 1))?);
        g.quantize(x, scale, Some(zero), DType::I8)
    });
    assert_eq!(result, vector(&[1i8, 3, 3, -1, 127]));
}

#[test]
fn activations_stay_accurate_far_from_zero() {
    let at = |activation| apply(&vector(&[-30.0f32, 1.0, 200.0]), &[0], |g, x| g.activate(activation, x));
    assert_close(&at(Activation::Softplus), &[3], &[9.357_623e-14, 1.313_261_7, 200.0]);
    assert_close(&at(Activation::Sigmoid), &[3], &[9.357_623e-14, 0.731_058_6, 1.0]);
    assert_close(&at(Activation::Gelu), &[3], &[0.0, 0.841_344_7, 200.0]);
}

#[test]
fn reductions_keep_the_other_axes_in_order() {
    let x = counting(&[2, 3, 2]);
    assert_close(&apply(&x, &[0, 1], |g, x| g.reduce(Reducer::Sum, x, &[2, 0], true)), &[1, 3, 1], &[18., 26., 34.]);
    assert_close(&apply(&x, &[0, 1], |g, x| g.mean(x, &[1], false)), &[2, 2], &[3., 4., 9., 10.]);
}

#[test]
fn the_sum_of_nothing_is_zero() {
    assert_close(&apply(&counting(&[0, 3]), &[0], |g, x| g.reduce(Reducer::Sum, x, &[0], false)), &[3], &[0.; 3]);
}

#[test]
fn a_half_precision_mean_does_not_overflow() {
    let x = Tensor::from_fn(DType::F16, &[100], |_| Scalar::int(DType::F16, 2048)).unwrap();
    assert_close(&apply(&x, &[0], |g, x| g.mean(x, &[0], false)), &[], &[2048.]);
}

#[test]
fn arg_max_finds_the_first_or_the_last_of_equals() {
    let x = tensor(&[2, 3], &[5.0f32, 1.0, 5.0, 0.0, f32::NAN, 9.0]);
    let position = |last| apply(&x, &[1], |g, x| g.arg_reduce(Reducer::Max, x, 1, false, last));
    assert_eq!([position(false), position(true)], [vector(&[0i64, 1]), vector(&[2i64, 1])]);
}

#[test]
fn softmax_survives_large_values() {
    let x = tensor(&[1, 2], &[1000.0f32, 1001.0]);
    assert_close(&apply(&x, &[1], |g, x| g.softmax(x, &[1])), &[1, 2], &[0.268_941_4, 0.731_058_6]);
}

#[test]
fn layer_norm_scales_and_shifts() {
    let result = apply(&tensor(&[2, 2], &[1.0f32, 3.0, 10.0, 0.0]), &[0], |g, x| {
        let (scale, bias) = (g.constant(vector(&[2.0f32, 3.0]))?, g.constant(vector(&[10.0f32, 20.0]))?);
        g.layer_norm(x, &[1], Some(scale), Some(bias), 0.0)
    });
    assert_close(&result, &[2, 2], &[8., 23., 12., 17.]);
}

#[test]
fn matmul_broadcasts_batches_and_takes_vectors_and_transposes() {
    let times = |a: &[usize], b: &[usize], transposed| {
        apply(&counting(a), &[0], |g, x| {
            let b = g.constant(counting(b))?;
            g.matmul_transposed(x, b, transposed)
        })
    };
    assert_close(&times(&[2, 1, 2], &[1, 2, 2], [false; 2]), &[2, 1, 2], &[7., 10., 15., 22.]);
    assert_close(&times(&[2, 2], &[2, 2], [true; 2]), &[2, 2], &[7., 15., 10., 22.]);
    assert_close(&times(&[2], &[2, 2, 1], [false; 2]), &[2, 1], &[5., 11.]);
    assert_close(&times(&[3], &[3], [false; 2]), &[], &[14.]);
}

#[test]
fn attention_sees_no_later_key_and_gives_zero_where_it_sees_none() {
    let result = apply(&counting(&[1, 1, 3, 1]), &[2], |g, x| {
        let level = g.compute(of(x) * 0.0)?;
        g.attention([level, level, x], &Attention { causal: Some((-1).into()), ..Attention::default() })
    });
    assert_close(&result, &[1, 1, 3, 1], &[0., 1., 1.5]);
}
