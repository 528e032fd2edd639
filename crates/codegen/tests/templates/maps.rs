use crate::suite::{Suite, compare_everywhere, first_difference};
use tensmith_codegen::Precision;
use tensmith_graph::{Coordinates, Interpolation, Op, PadMode, ResizeTo, of};
use tensmith_plan::{DType, Scalar, Sym, Tensor};

#[test]
fn broadcasts_and_views_hold_at_odd_sizes() {
    let mut s = Suite::default();
    for shape in [[1, 1, 1], [3, 17, 1], [2, 5, 33], [7, 67, 129], [2, 257, 64]] {
        s.case(format!("bias {shape:?}"), |s| {
            let (x, row, column) = (s.floats(&shape), s.floats(&shape[2..]), s.floats(&[shape[1], 1]));
            s.compute((of(x) + of(row)) * of(column))
        });
        s.case(format!("transpose {shape:?}"), |s| {
            let x = s.floats(&shape);
            s.transpose(x, &[2, 0, 1])
        });
    }
    for dtype in [DType::F32, DType::Bool] {
        s.case(format!("tiles of {dtype}"), |s| {
            let x = s.data(dtype, &[2, 131, 67]);
            s.transpose(x, &[0, 2, 1])
        });
    }
    s.case("strided slices", |s| {
        let x = s.floats(&[19, 70]);
        let x = s.slice(x, 1, 67, 2, -3)?;
        s.slice(x, 0, 1, 18, 2)
    });
    s.case("reshape of a transposition", |s| {
        let x = s.floats(&[6, 35, 4]);
        let x = s.transpose(x, &[1, 0, 2])?;
        s.reshape(x, &[7, 120])
    });
    for mode in [PadMode::Constant(Scalar::float(DType::F32, -2.5)), PadMode::Reflect, PadMode::Edge] {
        s.case(format!("pad {mode:?}"), |s| {
            let x = s.floats(&[5, 37]);
            let x = s.map(Op::Exp, &[x])?;
            s.pad(x, &[[1, 2], [3, 1]], mode)
        });
    }
    for axis in [0, 1] {
        s.case(format!("concat {axis}"), |s| {
            let parts = [1, 16, 0, 19].map(|n| s.floats(&if axis == 0 { [n, 18] } else { [3, n] }));
            s.concat(&parts, axis)
        });
        s.case(format!("gather {axis}"), |s| {
            let (x, positions) = (s.floats(&[7, 21]), s.data(DType::I64, &[2, 19]));
            s.gather(x, positions, axis)
        });
    }
    s.case("a row of each batch, the same in several", |s| {
        let (x, rows) =
            (s.floats(&[8, 5, 64]), s.constant(Tensor::from_slice(&[8, 1], &[4_i64, 4, 4, 4, 2, 2, 2, 2]).unwrap())?);
        s.gather_nd(x, rows, 1)
    });
    s.case("an input as an output", |s| Ok(s.floats(&[5])));
    s.case("a constant as an output", |s| Ok(s.weights(&[3, 2])));
    s.case("nothing", |s| {
        let x = s.floats(&[0, 3]);
        s.map(Op::Neg, &[x])
    });
    s.check();
}

#[test]
fn one_kernel_serves_every_size() {
    let mut s = Suite::default();
    let (rows, columns) = (s.dim("rows"), s.dim("columns"));
    let x = s.floats(&[&rows, &columns]);
    s.case("flat", |s| s.compute(of(x) * 2.0 + 1.0));
    s.case("transpose", |s| s.transpose(x, &[1, 0]));
    s.case("positions", |s| {
        let position = s.iota(&[rows.clone(), columns.clone()], |i| &i[0] * 3 - &i[1])?;
        s.compute(of(x) + of(position).cast(DType::F32))
    });
    s.case("concat", |s| {
        let y = s.floats(&[rows.clone(), Sym::from(5)]);
        s.concat(&[x, y, x], 1)
    });
    s.case("concat of bytes, whose guards are partly known", |s| {
        let (first, second) = (s.data(DType::Bool, &[&rows]), s.data(DType::U8, &[4]));
        let second = s.compute(of(second).with(Op::LessEqual, of(second)))?;
        s.concat(&[first, second], 0)
    });
    s.check_with(Precision::F32, &[&[1, 1], &[3, 37], &[130, 257], &[0, 4], &[4, 0]]);
}

#[test]
fn every_dtype_computes_as_the_reference_does() {
    use DType::*;
    let mut s = Suite::default();
    for dtype in [U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64] {
        let (x, y) = (s.data(dtype, &[37]), s.data(dtype, &[37]));
        s.case(format!("{dtype} arithmetic"), |s| {
            let wrapped = (of(x) * of(y) - of(y)).with(Op::Max, of(x).then(Op::Abs)).with(Op::Min, of(y).then(Op::Neg));
            s.compute(of(x).below(of(y)).select(wrapped, of(x) + of(y)))
        });
        if dtype.is_int() {
            s.case(format!("{dtype} magnitude"), |s| s.compute(of(y).with(Op::Max, of(x)).with(Op::Max, of(x) * -1.0)));
            s.case(format!("{dtype} division"), |s| {
                s.compute((of(x) / of(y)).with(Op::Xor, of(x).with(Op::Rem, of(y)).then(Op::Not)))
            });
            s.case(format!("{dtype} casts"), |s| {
                s.compute(of(x).cast(I8).cast(F32) + of(y).cast(Bool).cast(F16).cast(F32))
            });
        }
    }
    s.case("logic", |s| {
        let (p, q) = (s.data(Bool, &[37]), s.data(Bool, &[37]));
        s.compute(of(p).select(of(q).then(Op::Not), of(p).equals(of(q))).with(Op::Or, of(p).with(Op::And, of(q))))
    });
    s.check();
}

#[test]
fn functions_are_accurate_over_their_whole_range() {
    use Op::*;
    let special =
        [0.0, -0.0, 0.5, 2.5, -3.5, 1e-30, 88.7, 88.8, -87.0, 1e30, -1e30, f32::INFINITY, -f32::INFINITY, f32::NAN];
    let sweep = (-4000..4000).map(|i| (i as f32 / 900.0).powi(3));
    let values: Vec<f32> = special.into_iter().chain(sweep).collect();
    let mut s = Suite::default();
    let x = s.floats(&[values.len()]);
    for op in [Exp, Tanh, Erf, Log, Sqrt, Floor, Ceil, Round, Abs] {
        s.case(format!("{op:?}"), |s| s.map(op, &[x]));
    }
    s.case("NaN wins a maximum", |s| s.compute(of(x).with(Max, 0.0)));
    s.case("NaN wins a minimum", |s| s.compute(of(x).with(Min, of(x).then(Log))));
    s.case("to half and back", |s| s.compute(of(x).cast(DType::F16).cast(DType::F32)));
    let inputs = [vec![Tensor::from_slice(&[values.len()], &values).unwrap()]];
    let allowed = |want: f64| 1e-6 * want.abs() + 1.1 * f64::from(f32::MIN_POSITIVE);
    compare_everywhere(&s.finish(), Precision::F32, &inputs, |_, got, want| first_difference(got, want, allowed));
}

#[test]
fn resize_holds_in_both_layouts() {
    let mut s = Suite::default();
    s.case("bytes, channels last", |s| {
        let x = s.data(DType::U8, &[1, 13, 7, 3]);
        s.resize(x, &ResizeTo::Scales(vec![1.0, 4.0, 8.0, 1.0]), Interpolation::Linear, Coordinates::Asymmetric)
    });
    s.case("floats, channels first", |s| {
        let x = s.floats(&[2, 3, 17, 23]);
        s.resize(x, &ResizeTo::Scales(vec![1.0, 1.0, 0.6, 2.3]), Interpolation::Linear, Coordinates::HalfPixel)
    });
    s.case("stretched, with rows that are no whole vectors", |s| {
        let x = s.floats(&[2, 3, 5, 9]);
        s.resize(x, &ResizeTo::Scales(vec![1.0, 1.0, 7.7, 4.2]), Interpolation::Linear, Coordinates::HalfPixel)
    });
    s.case("stretched a little, so that four taps move at most rows", |s| {
        let (x, cubic) = (s.floats(&[2, 21, 30]), Interpolation::Cubic { a: -0.75 });
        s.resize(x, &ResizeTo::Scales(vec![1.0, 1.3, 1.2]), cubic, Coordinates::HalfPixel)
    });
    s.case("taps that move backwards, jump, and stay", |s| {
        let x = s.floats(&[6, 40]);
        let [a, b] = [[3, 3, 2, 2, 0, 5, 5, 4, 4], [4, 2, 2, 3, 3, 5, 0, 0, 4]].map(|rows: [i64; 9]| {
            let rows = s.constant(Tensor::from_slice(&[9], &rows).unwrap())?;
            s.gather(x, rows, 0)
        });
        s.compute(of(a?) - of(b?) * 2.0)
    });
    s.case("taps whose positions differ in dtype", |s| {
        let x = s.floats(&[6, 40]);
        let narrow = s.constant(Tensor::from_slice(&[4], &[0_i32, 0, 1, 1]).unwrap())?;
        let wide = s.constant(Tensor::from_slice(&[4], &[1_i64, 1, 2, 2]).unwrap())?;
        let (a, b) = (s.gather(x, narrow, 0)?, s.gather(x, wide, 0)?);
        s.compute(of(a) - b)
    });
    s.case("stretched from one row", |s| {
        let x = s.floats(&[3, 1, 40]);
        let cubic = Interpolation::Cubic { a: -0.75 };
        s.resize(x, &ResizeTo::Scales(vec![1.0, 9.0, 1.0]), cubic, Coordinates::HalfPixel)
    });
    s.check();
}

#[test]
fn long_expressions_are_cut_into_kernels_that_build() {
    let mut s = Suite::default();
    s.case("many inputs", |s| {
        let terms: Vec<_> = (0..150).map(|_| s.floats(&[5])).collect();
        terms[1..].iter().try_fold(terms[0], |sum, &term| s.map(Op::Add, &[sum, term]))
    });
    s.case("many reshapes", |s| {
        let mut x = s.floats(&[4, 6, 5]);
        for round in 0..12 {
            x = s.transpose(x, &[2, 0, 1])?;
            x = s.reshape(x, &if round % 2 == 0 { [3, 10, 4] } else { [4, 6, 5] })?;
        }
        Ok(x)
    });
    s.check();
}
