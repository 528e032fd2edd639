//! The functions of single elements, at their special cases and over their ranges.

use crate::suite::{Suite, compare_everywhere, first_difference};
use tensmith_codegen::Precision;
use tensmith_graph::{Op, of};
use tensmith_plan::DType::{self, *};
use tensmith_plan::{Scalar, Tensor};

/// Every pair of the values, as two vectors.
fn pairs(dtype: DType, values: &[Scalar]) -> [Tensor; 2] {
    let count = values.len();
    [count, 1].map(|step| Tensor::from_fn(dtype, &[count * count], |i| values[i / step % count]).unwrap())
}

fn floats(dtype: DType) -> Vec<Scalar> {
    let sizes = [0.0, 1e-20, 1e-4, 0.1, 0.5, 0.999, 1.0, 1.001, 2.5, 3.0, 20.0, 89.0, 1e30, f64::INFINITY];
    sizes.iter().flat_map(|&size| [size, -size]).chain([f64::NAN]).map(|x| Scalar::float(dtype, x)).collect()
}

#[test]
fn float_functions_keep_their_special_cases() {
    use Op::*;
    let (mut s, mut inputs) = (Suite::default(), Vec::new());
    for dtype in [F32, F64] {
        inputs.extend(pairs(dtype, &floats(dtype)));
        let [x, y] = [0; 2].map(|_| s.data(dtype, inputs[0].shape()));
        for op in [Expm1, Log1p, Log2, Log10, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Atan2, Hypot] {
            s.case(format!("{op:?} of {dtype}"), |s| s.map(op, &[x, y][..op.arity()]));
        }
        s.case(format!("trunc of {dtype}"), |s| s.trunc(x));
        s.case(format!("copysign of {dtype}"), |s| s.copy_sign(x, y));
        s.case(format!("floor_divide of {dtype}"), |s| s.floor_divide(x, y));
        s.case(format!("modulo of {dtype}"), |s| s.modulo(x, y));
    }
    compare_everywhere(&s.finish(), Precision::F32, &[inputs], |_, got, want| {
        // OpenCL allows these functions six units in the last place.
        let unit = if want.dtype() == F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let other_zero = |&i: &usize| want.get(i).as_f64() == 0.0 && got.get(i) != want.get(i);
        let zero = (0..want.len()).find(other_zero).map(|i| format!("element {i} is {}", got.get(i)));
        first_difference(got, want, |want| 6.0 * unit * want.abs()).or(zero)
    });
}

#[test]
fn operations_on_bits_are_exact() {
    let (mut s, mut inputs) = (Suite::default(), Vec::new());
    for dtype in [U8, I16, U32, I32, U64, I64] {
        let numbers = [0, 1, 2, 3, 7, 8, 15, 31, 32, 63, 64, 100, -1, -2, -77].map(|n| Scalar::int(dtype, n));
        inputs.extend(pairs(dtype, &[&numbers[..], &[Scalar::lowest(dtype), Scalar::highest(dtype)]].concat()));
        let [x, y] = [0; 2].map(|_| s.data(dtype, inputs[0].shape()));
        for op in [Op::ShiftLeft, Op::ShiftRight, Op::Pow] {
            s.case(format!("{op:?} of {dtype}"), |s| s.map(op, &[x, y]));
        }
        s.case(format!("constant operands of {dtype}"), |s| {
            let shifted = of(x).with(Op::ShiftLeft, 3.0).with(Op::ShiftRight, 2.0) + of(x).with(Op::ShiftLeft, 64.0);
            s.compute(shifted + of(y).with(Op::Pow, 5.0))
        });
    }
    for (dtype, bits) in [(F16, U16), (F32, I32), (F64, U64)] {
        // Devices need not keep the bits of a NaN.
        let numbers = floats(dtype).into_iter().filter(|x| !x.as_f64().is_nan());
        inputs.extend(pairs(dtype, &numbers.collect::<Vec<_>>()));
        let [x, y] = [0; 2].map(|_| s.data(dtype, inputs[inputs.len() - 1].shape()));
        s.case(format!("nextafter of {dtype}"), |s| {
            let next = s.next_after(x, y)?;
            s.bitcast(next, bits)
        });
    }
    compare_everywhere(&s.finish(), Precision::F32, &[inputs], |_, got, want| first_difference(got, want, |_| 0.0));
}

#[test]
fn random_numbers_are_the_same_on_every_device() {
    let mut s = Suite::default();
    let shape = [s.dim("rows"), 19.into()];
    let key = s.data(U64, &[2]);
    let low = s.data(I64, &shape);
    s.case("bits", |s| s.random_bits(key, &shape));
    for (dtype, bits) in [(F16, U16), (F32, U32), (F64, U64)] {
        s.case(format!("uniform {dtype}"), |s| {
            let x = s.random_uniform(key, &shape, dtype)?;
            s.bitcast(x, bits)
        });
    }
    s.case("normal", |s| s.random_normal(key, &shape, F32));
    s.case("integers", |s| {
        let high = s.scalar(Scalar::highest(I64))?;
        s.random_integers(key, &shape, low, high)
    });
    s.check_with(Precision::F32, &[&[1], &[23]]);
}
