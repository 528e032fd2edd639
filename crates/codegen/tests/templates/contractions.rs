mod attention;

use crate::decisions::{compiled, compiled_for_one_unit, templates};
use crate::suite::Suite;
use tensmith_codegen::Precision;
use tensmith_graph::{Op, Padding, Window, of};
use tensmith_plan::{Backend, DType, Sym};

fn products() -> Suite {
    let mut s = Suite::default();
    for [m, k, n] in [
        [1, 1, 1],
        [1, 300, 67],
        [67, 13, 1],
        [7, 1, 3],
        [33, 17, 65],
        [129, 520, 129],
        [250, 72, 248],
        [120, 264, 250],
    ] {
        s.case(format!("inputs {m}x{k}x{n}"), |s| {
            let (a, b) = (s.floats(&[m, k]), s.floats(&[k, n]));
            s.matmul(a, b)
        });
    }
    for [m, k, n] in [[1, 531, 67], [13, 1031, 17], [127, 136, 260]] {
        s.case(format!("weights, bias and residual {m}x{k}x{n}"), |s| {
            let (a, b, bias, residual) = (s.floats(&[m, k]), s.weights(&[n, k]), s.weights(&[n]), s.floats(&[m, n]));
            let product = s.matmul_transposed(a, b, [false, true])?;
            s.compute((of(product) + of(bias) + of(residual)).with(Op::Max, 0.0))
        });
    }
    s.case("both transposed", |s| {
        let (a, b) = (s.floats(&[3, 328, 120]), s.floats(&[3, 101, 328]));
        s.matmul_transposed(a, b, [true, true])
    });
    s.case("weights on the left, broadcast batch", |s| {
        let (a, b) = (s.weights(&[19, 23]), s.floats(&[2, 23, 11]));
        s.matmul(a, b)
    });
    s.case("computed operand, transposed result", |s| {
        let (a, b) = (s.floats(&[21, 35]), s.floats(&[35, 18]));
        let a = s.compute(of(a) + 1.0)?;
        let product = s.matmul(a, b)?;
        s.transpose(product, &[1, 0])
    });
    for dtype in [DType::F16, DType::I32] {
        s.case(format!("{dtype} tensors"), |s| {
            let (a, b) = (s.data(dtype, &[65, 200]), s.data(dtype, &[200, 40]));
            s.matmul(a, b)
        });
    }
    s
}

fn convolutions() -> Suite {
    let mut s = Suite::default();
    let window = |stride, dilation, pad| Window {
        strides: vec![stride; 2],
        dilations: vec![dilation; 2],
        padding: Padding::Explicit(vec![[pad; 2]; 2]),
    };
    s.case("a small network", |s| {
        let x = s.floats(&[2, 3, 23, 19]);
        let mut layer = |x, filter: [usize; 4], window: Window, groups| {
            let (weights, bias) = (s.weights(&filter), s.weights(&filter[..1]));
            let y = s.conv(x, weights, Some(bias), &window, groups)?;
            s.compute(of(y).with(Op::Max, 0.0) * 0.25)
        };
        let stem = layer(x, [72, 3, 7, 7], window(2, 1, 3), 1)?;
        let dense = layer(stem, [72, 72, 3, 3], window(1, 1, 1), 1)?;
        let depthwise = layer(dense, [72, 1, 3, 3], window(2, 1, 1), 72)?;
        let grouped = layer(depthwise, [34, 36, 3, 3], window(1, 2, 2), 2)?;
        let shortcut = layer(stem, [34, 72, 1, 1], window(2, 1, 0), 1)?;
        s.map(Op::Add, &[grouped, shortcut])
    });
    s.case("one dimension, weights as an input", |s| {
        let (x, weights) = (s.floats(&[1, 17, 67]), s.floats(&[5, 17, 4]));
        s.conv(x, weights, None, &Window { padding: Padding::SameUpper, ..Window::default() }, 1)
    });
    s.case("one output", |s| {
        let (x, weights) = (s.floats(&[1, 20, 9, 7]), s.weights(&[1, 20, 3, 2]));
        s.conv(x, weights, None, &window(1, 1, 1), 1)
    });
    s.case("depthwise, channels first", |s| {
        let (x, weights) = (s.floats(&[1, 5, 9, 33]), s.weights(&[5, 1, 5, 5]));
        s.conv(x, weights, None, &window(1, 1, 2), 5)
    });
    s
}

fn free_sizes() -> Suite {
    let mut s = Suite::default();
    let (batch, length) = (s.dim("batch"), s.dim("length"));
    s.case("attention", |s| {
        let x = s.floats(&[batch.clone(), length.clone(), 48.into()]);
        let mut heads = |order: [usize; 4]| {
            let weights = s.weights(&[48, 48]);
            let projected = s.matmul(x, weights)?;
            let scaled = s.compute(of(projected) * 0.2)?;
            let split = s.reshape(scaled, &[batch.clone(), length.clone(), 3.into(), 16.into()])?;
            s.transpose(split, &order)
        };
        let (queries, keys, values) = (heads([0, 2, 1, 3])?, heads([0, 2, 3, 1])?, heads([0, 2, 1, 3])?);
        let scores = s.matmul(queries, keys)?;
        let scores = s.softmax(scores, &[3])?;
        let mixed = s.matmul(scores, values)?;
        let mixed = s.transpose(mixed, &[0, 2, 1, 3])?;
        s.reshape(mixed, &[batch.clone(), length.clone(), 48.into()])
    });
    let depth = s.dim("depth");
    s.case("free depth", |s| {
        let (a, b) = (s.floats(&[length.clone(), depth.clone()]), s.floats(&[depth.clone(), Sym::from(9)]));
        s.matmul(a, b)
    });
    s.case("convolution", |s| {
        let (x, weights) = (s.floats(&[batch.clone(), 2.into(), length.clone(), 5.into()]), s.weights(&[7, 2, 3, 3]));
        s.conv(x, weights, None, &Window { padding: Padding::Explicit(vec![[1, 1]; 2]), ..Window::default() }, 1)
    });
    s
}

const FREE_SIZES: &[&[i64]] = &[&[1, 1, 1], &[3, 37, 1100], &[1, 129, 0], &[0, 2, 3]];

#[test]
fn products_hold_at_odd_sizes() {
    products().check();
}

#[test]
fn products_hold_in_half_precision() {
    products().check_with(Precision::F16, &[&[]]);
}

#[test]
fn pairs_of_groups_share_an_operand() {
    let suite = || {
        let mut s = Suite::default();
        s.case("two tiles down", |s| {
            let (a, b) = (s.data(DType::F16, &[256, 256]), s.data(DType::F16, &[256, 128]));
            s.matmul(a, b)
        });
        s
    };
    let (_, report) = compiled_for_one_unit(suite());
    assert!(report.kernels[0].schedule.ends_with("in pairs"), "{}", report.kernels[0].schedule);
    suite().check_on_gpus(Precision::F16, &[&[]], &[None]);
}

fn deep_products() -> Suite {
    let mut s = Suite::default();
    s.case("weights, bias and activation", |s| {
        let (a, b, bias) = (s.floats(&[5, 2048]), s.weights(&[2048, 24]), s.weights(&[24]));
        let product = s.matmul(a, b)?;
        s.compute((of(product) + of(bias)).with(Op::Max, 0.0))
    });
    s.case("a batch, whose last part overhangs", |s| {
        let (a, b) = (s.data(DType::F16, &[2, 2111, 9]), s.data(DType::F16, &[2, 2111, 7]));
        s.matmul_transposed(a, b, [true, false])
    });
    s.case("convolution", |s| {
        let (x, weights) = (s.floats(&[1, 256, 3, 4]), s.weights(&[8, 256, 3, 3]));
        s.conv(x, weights, None, &Window { padding: Padding::SameUpper, ..Window::default() }, 1)
    });
    s
}

#[test]
fn a_deep_product_with_few_results_is_shared_out_and_rounded_once() {
    let (_, report) = compiled(deep_products(), "sm_90", Precision::F16);
    assert_eq!(templates(&report), ["contraction", "reduce"].repeat(3));
    assert!(report.kernels.iter().step_by(2).all(|parts| parts.result.dtype == DType::F32));
    deep_products().check_on_gpus(Precision::F16, &[&[]], &[None]);
}

#[test]
fn narrow_channels_are_widened() {
    let suite = || {
        let mut s = Suite::default();
        let window = Window { padding: Padding::SameUpper, ..Window::default() };
        s.case("groups of four, in two blocks of six", |s| {
            let (x, weights) = (s.floats(&[2, 36, 5, 6]), s.weights(&[48, 3, 3, 3]));
            let y = s.conv(x, weights, None, &window, 12)?;
            s.map(Op::Abs, &[y])
        });
        s.case("a picture", |s| {
            let (x, weights) = (s.floats(&[1, 3, 19, 23]), s.weights(&[5, 3, 5, 5]));
            s.conv(x, weights, None, &window, 1)
        });
        s
    };
    let (plan, report) = compiled_for_one_unit(suite());
    assert!(report.graph.contains(": 2x2x24x5x6 f32"), "{}", report.graph);
    assert_eq!(templates(&report), ["contraction", "map", "contraction"]);
    assert_eq!(report.kernels[1].result.order, [0, 2, 3, 1]);
    assert!(!plan.kernels[2].source.contains("load_if"), "the picture is gathered");
    suite().check_on_gpus(Precision::F16, &[&[]], &[None]);
}

#[test]
fn three_squares_of_columns_share_a_tile() {
    let suite = || {
        let mut s = Suite::default();
        s.case("inputs by weights", |s| {
            let (a, b) = (s.data(DType::F16, &[128, 256]), s.constant_of(DType::F16, &[256, 184]));
            s.matmul(a, b)
        });
        s
    };
    let (_, report) = compiled_for_one_unit(suite());
    assert!(report.kernels[0].schedule.starts_with("128x192"), "{}", report.kernels[0].schedule);
    suite().check_on_gpus(Precision::F16, &[&[]], &[None]);
}

#[test]
fn tensor_cores_store_a_result_along_its_memory() {
    let suite = |depth: usize, order: [usize; 2]| {
        let mut s = Suite::default();
        s.case("product", |s| {
            let (a, b) = (s.data(DType::F16, &[200, depth]), s.constant_of(DType::F16, &[depth, 72]));
            let y = s.matmul(a, b)?;
            s.transpose(y, &order)
        });
        s
    };
    for (depth, instruction) in [(16, "(mma)"), (256, "(wgmma)")] {
        for (order, reads_rows) in [([0, 1], true), ([1, 0], false)] {
            let (plan, report) = compiled_for_one_unit(suite(depth, order));
            assert!(report.kernels[0].schedule.contains(instruction), "{}", report.kernels[0].schedule);
            assert_eq!(plan.kernels[0].source.contains("(const f32x8 *)"), reads_rows, "{instruction}, {order:?}");
        }
        suite(depth, [1, 0])
            .check_where(Precision::F16, &[&[]], &[None], |it| matches!(it.backend, Backend::Cuda { .. }));
    }
}

#[test]
fn only_a_long_product_with_few_groups_waits_to_start() {
    let starts_early = |side: usize| {
        let mut s = Suite::default();
        s.case("square", |s| {
            let (a, b) = (s.floats(&[side; 2]), s.floats(&[side; 2]));
            s.matmul(a, b)
        });
        compiled(s, "sm_90", Precision::F32).0.kernels[0].hopper.starts_early
    };
    assert_eq!([64, 1024, 4096].map(starts_early), [true, false, true]);
}

#[test]
fn odd_rows_are_aligned_for_hopper() {
    let suite = || {
        let mut s = Suite::default();
        s.case("odd", |s| {
            let (a, b) = (s.floats(&[256, 259]), s.floats(&[259, 257]));
            s.matmul(a, b)
        });
        s
    };
    let (_, report) = compiled_for_one_unit(suite());
    assert!(report.kernels[2].schedule.contains("wgmma"), "{}", report.kernels[2].schedule);
    suite().check_on_gpus(Precision::F16, &[&[]], &[None]);
}

#[test]
fn convolutions_hold_at_odd_sizes() {
    convolutions().check();
}

#[test]
fn convolutions_hold_in_half_precision() {
    convolutions().check_with(Precision::F16, &[&[]]);
}

#[test]
fn one_product_serves_every_size() {
    free_sizes().check_with(Precision::F32, FREE_SIZES);
}

#[test]
fn one_half_precision_product_serves_every_size() {
    free_sizes().check_with(Precision::F16, FREE_SIZES);
}
