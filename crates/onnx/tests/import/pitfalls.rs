//! Kinds of model that other compilers have been seen to get wrong, with values worked out from the specification.

use crate::support::{Model, run, tensor, vector};
use tensmith_graph::{reference, simplify};
use tensmith_plan::{DType, Scalar, Tensor};

fn floats(dtype: DType, shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::from_fn(dtype, shape, |i| Scalar::float(dtype, values[i])).unwrap()
}

fn halves(shape: &[usize], values: &[f64]) -> Tensor {
    floats(DType::F16, shape, values)
}

/// Runs `nodes` on these inputs, as imported and simplified. Floats may differ in their last digits.
#[track_caller]
fn check_all(model: Model, inputs: &[(&str, Tensor)], nodes: &str, want: Tensor) {
    let model = inputs.iter().fold(model, |model, (name, value)| model.input_like(name, value)).nodes(nodes);
    let (graph, inputs) = (model.import().unwrap(), Vec::from_iter(inputs.iter().map(|(_, value)| value.clone())));
    for graph in [graph.clone(), simplify(graph)] {
        let got = reference::run(&graph, &inputs).unwrap().remove(0);
        assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()));
        let close = |a: f64, b: f64| (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= 1e-5 * b.abs());
        let same = |a: Scalar, b: Scalar| a == b || (a.dtype().is_float() && close(a.as_f64(), b.as_f64()));
        assert!((0..got.len()).all(|i| same(got.get(i), want.get(i))), "{got:?} is not {want:?}");
    }
}

/// The same, with one input `x` and weights named `a`, `b` and so on.
#[track_caller]
fn check(opset: i64, x: Tensor, weights: &[Tensor], nodes: &str, want: Tensor) {
    let named = ["a", "b", "c", "d"].into_iter().zip(weights);
    let model = named.fold(Model::new(opset), |model, (name, value)| model.weight(name, value.clone()));
    check_all(model, &[("x", x)], nodes, want);
}

#[test]
fn names_that_are_keywords_or_differ_only_in_punctuation_stay_apart() {
    let inputs = ["global", "float", "v/1", "v:1", "v_1"].into_iter().zip([100, 20, 7, 4, 1].map(|n| vector(&[n])));
    let nodes = "int = Sub global float; void = Sub v/1 v:1; __private = Mul int void; y = Add __private v_1";
    check_all(Model::new(21), &Vec::from_iter(inputs), nodes, vector(&[241]));
}

#[test]
fn infinite_nan_and_64_bit_constants_keep_their_values() {
    let choices = [tensor(&[], &[f32::INFINITY]), vector(&[1.0f32, -2.0])];
    check(21, vector(&[true, false]), &choices, "y = Where x a b", vector(&[f32::INFINITY, -2.0]));
    check(21, halves(&[1], &[0.0]), &[halves(&[], &[f64::NAN])], "y = Mul x a", halves(&[1], &[f64::NAN]));
    let (wide, bounds) = (vector(&[i64::MIN + 1, 1 << 53 | 1]), [i64::MIN, i64::MAX].map(|n| tensor(&[], &[n])));
    check(21, wide.clone(), &bounds, "t = Max x a; y = Min t b", wide);
}

#[test]
fn the_largest_value_of_a_float_with_no_infinity_is_not_infinite() {
    check(21, floats(DType::F4E2M1, &[2], &[6.0, -6.0]), &[], "y = IsInf x", vector(&[false; 2]));
}

#[test]
fn narrow_integers_wrap_before_they_are_compared() {
    let weights = [vector(&[100i8, 5, -9]), tensor(&[], &[-20i8]), tensor(&[], &[40i8])];
    check(21, vector(&[100i8, 60, 2]), &weights, "t = Add x a; y = Clip t b c", vector(&[-20i8, 40, -7]));
}

#[test]
fn bools_come_from_any_width_choose_any_width_and_count_as_one() {
    let (x, limit) = (vector(&[1i64 << 32, 0, 5]), tensor(&[], &[4i64]));
    let weights = [limit, halves(&[3], &[0.5, 1.5, 2.5]), halves(&[], &[-1.0])];
    check(21, x.clone(), &weights, "y = Greater x a", vector(&[true, false, true]));
    check(21, x, &weights, "t = Greater x a; y = Where t b c", halves(&[3], &[0.5, -1.0, 2.5]));
    let x = vector(&Vec::from_iter(0..45i64));
    check(21, x, &weights, "t = Greater x a; u = Cast t to=6; y = ReduceSum u", vector(&[40]));
}

#[test]
fn resize_blends_bytes_stays_inside_and_keeps_the_given_scale() {
    let nodes = "y = Resize x - a mode=linear coordinate_transformation_mode=asymmetric";
    check(21, vector(&[250u8, 10]), &[vector(&[4.0f32])], nodes, vector(&[250u8, 190, 130, 70, 10, 10, 10, 10]));
    let nodes = "y = Resize x - a nearest_mode=floor";
    check(21, vector(&[1.0f32, 2.0]), &[vector(&[3.0f32])], nodes, vector(&[1.0f32, 1.0, 1.0, 1.0, 2.0, 2.0]));
    // Three become seven, but the step is 1 / 2.5 and not 3 / 7.
    let want = vector(&[0.0f32, 1.0, 5.0, 9.0, 13.0, 17.0, 20.0]);
    check(21, vector(&[0.0f32, 10.0, 20.0]), &[vector(&[2.5f32])], "y = Resize x - a mode=linear", want);
}

#[test]
fn ties_round_to_even() {
    check(21, vector(&[0.5f32, 1.5, -6.5]), &[], "y = Round x", vector(&[0.0f32, 2.0, -6.0]));
    let (x, weights) = (vector(&[1.0f32, 3.0, -5.0, -999.0]), [tensor(&[], &[2.0f32]), tensor(&[], &[3i8])]);
    check(21, x, &weights, "y = QuantizeLinear x a b", vector(&[3i8, 5, 1, -128]));
}

#[test]
fn a_half_precision_convolution_sums_in_more_digits() {
    let (x, weights) = (halves(&[1, 3, 1], &[300.0, -300.0, 2.0]), halves(&[1, 3, 1], &[400.0, 400.0, 3.0]));
    check(21, x, &[weights], "y = Conv x a", halves(&[1, 1, 1], &[6.0]));
}

#[test]
fn an_exponent_keeps_the_digits_that_its_base_lacks() {
    check(21, halves(&[2], &[-1.0, 2.0]), &[vector(&[2049i64, 3])], "y = Pow x a", halves(&[2], &[-1.0, 8.0]));
    let [two, want] = [2.0, 2f64.powf(100.25)].map(|value| floats(DType::BF16, &[1], &[value]));
    check(21, two, &[vector(&[100.25f32])], "y = Pow x a", want);
}

#[test]
fn a_range_of_brain_floats_rounds_each_element_once() {
    // The count passes 256, beyond which the dtype has only even numbers.
    let bounds = [-127.5, 132.0, 1.0].map(|bound| floats(DType::BF16, &[], &[bound]));
    let want = floats(DType::BF16, &[260], &Vec::from_iter((0..260).map(|i| f64::from(i) - 127.5)));
    check(28, bounds[0].clone(), &bounds, "y = Range a b c", want.clone());
    check(28, bounds[0].clone(), &bounds, "y = Range x b c", want);
}

#[test]
fn integer_division_truncates_exactly_and_modulo_follows_the_divisor() {
    let (x, by) = (vector(&[-7, 7, -7, 49 * 3, i32::MAX, 5, i32::MIN]), [vector(&[2, -2, -2, 49, 1, 0, -1])]);
    check(21, x.clone(), &by, "y = Div x a", vector(&[-3, -3, 3, 3, i32::MAX, 0, i32::MIN]));
    check(21, x, &by, "y = Mod x a", vector(&[1, -1, -1, 0, 0, 0, 0]));
}

#[test]
fn an_average_does_not_count_what_overhangs_the_padding() {
    let nodes = "y = AveragePool x kernel_shape=[2] strides=[2] pads=[1,0] ceil_mode=1 count_include_pad=1";
    check(21, tensor(&[1, 1, 4], &[2.0f32, 4.0, 6.0, 8.0]), &[], nodes, tensor(&[1, 1, 3], &[1.0f32, 5.0, 8.0]));
}

#[test]
fn the_log_of_a_sum_of_exponentials_is_right_near_one_and_near_zero() {
    let model = Model::new(11).input("x", DType::F32, "3 2").nodes("e = Exp x; s = ReduceSum e axes=[1]; y = Log s");
    let logs = run(model.import(), &[tensor(&[3, 2], &[0.0f32, -30.0, 0.0, 0.0, -40.0, -80.0])]);
    for (i, want) in [(-30f64).exp(), 2f64.ln(), -40.0].into_iter().enumerate() {
        assert!((logs.get(i).as_f64() / want - 1.0).abs() < 1e-6, "{logs:?}");
    }
}

#[test]
fn a_sum_over_an_empty_axis_is_zero() {
    check(21, tensor::<f32>(&[2, 0], &[]), &[vector(&[1i64])], "y = ReduceSum x a", tensor(&[2, 1], &[0.0f32; 2]));
}

#[test]
fn very_wide_tensors_and_very_many_inputs_are_taken() {
    let row = |value: f32| tensor(&[1, 1, 1, 20_000], &[value; 20_000]);
    check(21, row(-1.0), &[], "y = Abs x", row(1.0));
    let names: Vec<_> = (0..300).map(|i| format!("in{i}")).collect();
    let inputs: Vec<_> = names.iter().zip(0..).map(|(name, i)| (name.as_str(), vector(&[i as f32]))).collect();
    check_all(Model::new(21), &inputs, &format!("y = Sum {}", names.join(" ")), vector(&[44_850.0f32]));
}

#[test]
fn a_backward_slice_to_the_greatest_integer_is_not_empty_as_in_onnxruntime() {
    for end in [i64::MAX, i32::MAX.into()] {
        let lists = [-1, end, 0, -1].map(|value| vector(&[value]));
        check(21, vector(&[1, 2, 3]), &lists, "y = Slice x a b c d", vector(&[3, 2, 1]));
    }
}

#[test]
fn a_backward_slice_reaches_the_first_element_at_the_lowest_integer() {
    let lists = [i64::MAX, i64::MIN, 0, -2].map(|n| vector(&[n]));
    check(21, vector(&[1, 2, 3, 4, 5]), &lists, "y = Slice x a b c d", vector(&[5, 3, 1]));
}

#[test]
fn a_transposed_convolution_drops_its_odd_element_at_the_named_end() {
    // In full it is 3, 6, 12 + 5, 10, 20.
    let (x, weights) = (tensor(&[1, 1, 2], &[3.0f32, 5.0]), [tensor(&[1, 1, 3], &[1.0f32, 2.0, 4.0])]);
    for (end, want) in [("UPPER", [3.0f32, 6.0, 17.0, 10.0]), ("LOWER", [6.0, 17.0, 10.0, 20.0])] {
        let nodes = format!("y = ConvTranspose x a strides=[2] auto_pad=SAME_{end}");
        check(21, x.clone(), &weights, &nodes, tensor(&[1, 1, 4], &want));
    }
}
