use crate::suite::Suite;
use tensmith_codegen::Precision;
use tensmith_graph::{Op, Padding, Pooling, Reducer, Window, of};
use tensmith_plan::DType;

#[test]
fn sums_hold_along_and_across_rows() {
    let mut s = Suite::default();
    for shape in [[1, 1], [3, 17], [33, 129], [257, 4], [5, 1028], [600, 259], [1, 40_009]] {
        for axis in [0, 1] {
            s.case(format!("sum {shape:?} over {axis}"), |s| {
                let x = s.floats(&shape);
                let x = s.map(Op::Abs, &[x])?;
                s.reduce(Reducer::Sum, x, &[axis], false)
            });
        }
    }
    for (reducer, axes) in [(Reducer::Max, &[0, 2][..]), (Reducer::Min, &[1]), (Reducer::Max, &[0, 1, 2])] {
        s.case(format!("{reducer:?} over {axes:?}"), |s| {
            let x = s.floats(&[5, 7, 19]);
            s.reduce(reducer, x, axes, true)
        });
    }
    for dtype in [DType::I8, DType::I64, DType::F16, DType::F64] {
        s.case(format!("sum of {dtype}"), |s| {
            let x = s.data(dtype, &[3, 300]);
            s.reduce(Reducer::Sum, x, &[1], false)
        });
        s.case(format!("column sum of {dtype}"), |s| {
            let x = s.data(dtype, &[300, 3]);
            s.reduce(Reducer::Sum, x, &[0], false)
        });
    }
    s.case("product", |s| {
        let x = s.floats(&[9, 11]);
        s.reduce(Reducer::Product, x, &[1], false)
    });
    s.case("sum of nothing", |s| {
        let x = s.floats(&[0, 3]);
        s.reduce(Reducer::Sum, x, &[0], false)
    });
    s.check();
}

#[test]
fn softmax_and_norms_hold_at_odd_sizes() {
    let mut s = Suite::default();
    for (shape, axis) in
        [([1, 1, 1], 2), ([2, 3, 17], 2), ([1, 67, 129], 2), ([3, 1, 4100], 2), ([2, 21, 37], 1), ([2, 131, 5], 1)]
    {
        s.case(format!("softmax {shape:?}"), |s| {
            let x = s.floats(&shape);
            let x = s.compute(of(x) * 30.0)?;
            s.softmax(x, &[axis])
        });
    }
    for shape in [[5, 31], [131, 384]] {
        s.case(format!("layer norm {shape:?}"), |s| {
            let (x, residual, scale, bias) =
                (s.floats(&shape), s.floats(&shape), s.weights(&shape[1..]), s.weights(&shape[1..]));
            let x = s.map(Op::Add, &[x, residual])?;
            s.layer_norm(x, &[1], Some(scale), Some(bias), 1e-5)
        });
    }
    s.case("group norm", |s| {
        let (x, scale, bias) = (s.floats(&[2, 6, 5, 7]), s.weights(&[6]), s.weights(&[6]));
        s.group_norm(x, &3.into(), scale, bias, 1e-5)
    });
    s.case("group norm, as it is exported", |s| {
        let (x, scale, bias) = (s.floats(&[2, 6, 5, 7]), s.weights(&[3]), s.weights(&[3]));
        let grouped = s.reshape(x, &[2, 3, 70])?;
        s.instance_norm(grouped, scale, bias, 1e-5)
    });
    s.case("arg max", |s| {
        let x = s.floats(&[7, 65]);
        s.arg_reduce(Reducer::Max, x, 1, false, false)
    });
    s.check();
}

#[test]
fn pooling_skips_its_padding() {
    let mut s = Suite::default();
    let window = Window { strides: vec![2, 2], padding: Padding::Explicit(vec![[1, 1], [1, 0]]), ..Window::default() };
    for pooling in [Pooling::Max, Pooling::Average] {
        s.case(format!("{pooling:?}, channels first"), |s| {
            let x = s.floats(&[2, 3, 11, 37]);
            s.pool(pooling, x, &[3, 3], &window, true)
        });
        s.case(format!("{pooling:?}, channels last"), |s| {
            let x = s.floats(&[1, 9, 7, 21]);
            let x = s.transpose(x, &[0, 3, 1, 2])?;
            s.pool(pooling, x, &[3, 5], &window, false)
        });
    }
    s.check();
}

#[test]
fn one_reduction_serves_every_size() {
    let mut s = Suite::default();
    let (rows, columns) = (s.dim("rows"), s.dim("columns"));
    let x = s.floats(&[rows, columns]);
    s.case("softmax", |s| s.softmax(x, &[1]));
    s.case("layer norm", |s| s.layer_norm(x, &[1], None, None, 1e-3));
    s.case("column maxima", |s| s.reduce(Reducer::Max, x, &[0], false));
    s.case("sum of squares", |s| {
        let squares = s.map(Op::Mul, &[x, x])?;
        s.reduce(Reducer::Sum, squares, &[0, 1], false)
    });
    s.check_with(Precision::F32, &[&[1, 1], &[3, 37], &[130, 257], &[0, 4], &[4, 0]]);
}

#[test]
fn the_sum_of_a_free_area_loses_no_terms() {
    let mut s = Suite::default();
    let shape = [s.dim("batch"), s.dim("height"), s.dim("width")];
    s.case("channels last", |s| {
        let x = s.floats(&[&shape[..], &[3.into()]].concat());
        let x = s.compute(of(x).then(Op::Abs) + 200.0)?;
        s.reduce(Reducer::Sum, x, &[1, 2], false)
    });
    s.case("one channel", |s| {
        let x = s.floats(&shape);
        let x = s.compute(of(x).then(Op::Abs) + 200.0)?;
        s.reduce(Reducer::Sum, x, &[1, 2], false)
    });
    s.check_with(Precision::F32, &[&[1, 601, 703], &[3, 1, 5], &[2, 0, 4]]);
}
