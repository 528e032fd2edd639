//! What the compiler decides, seen in its plans. No device is needed.

use crate::suite::Suite;
use tensmith_codegen::{Precision, Report, compile};
use tensmith_graph::{Coordinates, Interpolation, Op, Origin, Padding, ResizeTo, Transposed, Window, of};
use tensmith_plan::{DType, Plan, Role, Target};

pub fn compiled(suite: Suite, profile: &str, precision: Precision) -> (Plan, Report) {
    compile(tensmith_graph::simplify(suite.finish()), &Target::profile(profile).unwrap(), precision).unwrap()
}

/// In halves, for a Hopper so small that small cases get the tiles of large ones.
pub fn compiled_for_one_unit(suite: Suite) -> (Plan, Report) {
    let target = Target { units: 1, ..Target::profile("sm_90").unwrap() };
    compile(tensmith_graph::simplify(suite.finish()), &target, Precision::F16).unwrap()
}

pub fn templates(report: &Report) -> Vec<&str> {
    report.kernels.iter().map(|kernel| kernel.template.as_str()).collect()
}

fn stack_of_convolutions(layers: usize) -> Suite {
    let mut s = Suite::default();
    s.case("stack", |s| {
        let mut x = s.floats(&[1, 64, 8, 8]);
        for _ in 0..layers {
            let (weights, bias) = (s.weights(&[64, 64, 3, 3]), s.weights(&[64]));
            let y = s.conv(x, weights, Some(bias), &Window { padding: Padding::SameUpper, ..Window::default() }, 1)?;
            x = s.compute((of(y) + of(x)).with(Op::Max, 0.0))?;
        }
        Ok(x)
    });
    s
}

#[test]
fn a_softmax_or_a_norm_is_one_kernel_with_its_neighbours() {
    let mut s = Suite::default();
    let x = s.floats(&[9, 100]);
    s.case("softmax", |s| {
        let scaled = s.compute(of(x) * 3.0)?;
        s.softmax(scaled, &[1])
    });
    s.case("norm", |s| {
        let normal = s.layer_norm(x, &[1], None, None, 1e-5)?;
        s.map(Op::Tanh, &[normal])
    });
    assert_eq!(templates(&compiled(s, "sm_90", Precision::F32).1), ["reduce", "reduce"]);
}

#[test]
fn layers_keep_channels_last_and_share_kernels_and_buffers() {
    let (plan, report) = compiled(stack_of_convolutions(8), "x86-64-v4", Precision::F32);
    assert_eq!(templates(&report), ["contraction"; 8]);
    assert!(report.kernels[..7].iter().all(|kernel| kernel.result.order == [0, 2, 3, 1]));
    assert_eq!(plan.kernels.len(), 3, "the first layer, the last, and all between");
    assert_eq!(plan.buffers.iter().filter(|buffer| matches!(buffer.role, Role::Scratch)).count(), 2);
}

#[test]
fn half_precision_uses_tensor_cores_and_leaves_outputs_alone() {
    let (plan, report) = compiled(stack_of_convolutions(3), "sm_80", Precision::F16);
    let dtypes: Vec<_> = report.kernels.iter().map(|kernel| kernel.result.dtype).collect();
    assert_eq!(dtypes, [DType::F16, DType::F16, DType::F32]);
    assert!(plan.kernels.iter().all(|kernel| kernel.source.contains("mma.sync")));
    let (plan, _) = compiled(stack_of_convolutions(3), "sm_80", Precision::F32);
    assert!(plan.kernels.iter().all(|kernel| !kernel.source.contains("mma.sync")));
}

#[test]
fn a_gpu_upscales_in_one_kernel() {
    let cubic = Interpolation::Cubic { a: -0.75 };
    for (scale, dtype, how) in
        [(5.5, DType::U8, Interpolation::Linear), (1.1, DType::U8, Interpolation::Linear), (2.0, DType::F32, cubic)]
    {
        let mut s = Suite::default();
        s.case("upscale", |s| {
            let (x, to) = (s.data(dtype, &[1, 30, 50, 3]), ResizeTo::Scales(vec![1.0, scale, scale, 1.0]));
            s.resize(x, &to, how, Coordinates::HalfPixel)
        });
        assert_eq!(compiled(s, "sm_90", Precision::F32).1.kernels.len(), 1, "{scale} times");
    }
}

#[test]
fn at_free_sizes_it_adds_only_a_kernel_for_each_table() {
    let mut s = Suite::default();
    let [height, width] = ["height", "width"].map(|name| s.dim(name));
    s.case("upscale", |s| {
        let (x, to) =
            (s.data(DType::U8, &[1.into(), height, width, 3.into()]), ResizeTo::Scales(vec![1.0, 4.0, 4.0, 1.0]));
        s.resize(x, &to, Interpolation::Linear, Coordinates::HalfPixel)
    });
    let (plan, report) = compiled(s, "sm_90", Precision::F32);
    assert_eq!(report.kernels.len(), 2 * 3 + 1, "two positions and a weight for each axis");
    assert!(plan.kernels.last().unwrap().source.contains("= four_u8("));
}

#[test]
fn costly_work_is_not_repeated_for_a_broadcast() {
    let mut s = Suite::default();
    s.case("scaled", |s| {
        let (x, scale) = (s.floats(&[500, 64]), s.floats(&[64]));
        s.compute(of(x) * of(scale).then(Op::Erf))
    });
    let (_, report) = compiled(s, "x86-64-v3", Precision::F32);
    assert_eq!(report.kernels[0].stored_because, "each element is read several times");
}

#[test]
fn the_models_text_stays_out_of_the_source() {
    let mut s = Suite::default();
    let x = s.floats(&[4]);
    s.set_origin(Some(Origin { operator: "*/ é\n#error \\".into(), name: "secret".into() }));
    let y = s.map(Op::Neg, &[x]).unwrap();
    s.output("kernel", y);
    let source = compiled(s, "opencl-1.2", Precision::F32).0.kernels.remove(0).source;
    assert!(source.is_ascii() && !source.contains("#error") && !source.contains("secret"), "{source}");
}

#[test]
fn huge_tensors_get_wide_indices_and_free_ones_a_limit() {
    let negate = |free: bool| {
        let mut s = Suite::default();
        let length = if free { s.dim("n") } else { (1_i64 << 32).into() };
        s.case("negated", |s| {
            let x = s.data(DType::I8, &[length]);
            s.map(Op::Neg, &[x])
        });
        compiled(s, "sm_90", Precision::F32).0
    };
    assert!(negate(false).kernels[0].wide);
    let plan = negate(true);
    assert!(!plan.kernels[0].wide);
    assert!(plan.signature.check_requirements(&[1 << 30]).is_ok());
    assert!(plan.signature.check_requirements(&[1 << 31]).unwrap_err().message.contains("32 bits"));
}

#[test]
fn doubles_are_refused_where_the_device_has_none() {
    let mut s = Suite::default();
    s.case("root", |s| {
        let x = s.data(DType::F64, &[4]);
        s.map(Op::Sqrt, &[x])
    });
    let error = compile(tensmith_graph::simplify(s.finish()), &Target::profile("adreno-650").unwrap(), Precision::F32)
        .unwrap_err()
        .to_string();
    assert!(error.contains("\"root\"") && error.contains("f64"), "{error}");
}

#[test]
fn a_transposed_convolution_leaves_channels_last() {
    let mut s = Suite::default();
    s.case("upsample", |s| {
        let (x, up, mix) = (s.floats(&[1, 32, 50]), s.weights(&[32, 32, 8]), s.weights(&[32, 32, 3]));
        let window = Window { strides: vec![4], ..Window::default() };
        let y = s.conv_transpose(x, up, None, &window, 1, &Transposed::default())?;
        let y = s.compute(of(y).then(Op::Tanh))?;
        s.conv(y, mix, None, &Window::default(), 1)
    });
    let (_, report) = compiled(s, "x86-64-v3", Precision::F32);
    assert_eq!(report.kernels[report.kernels.len() - 2].result.order, [0, 2, 1]);
}

#[test]
fn an_exported_group_norm_leaves_channels_last() {
    let mut s = Suite::default();
    s.case("block", |s| {
        let (x, weights, [scale, bias]) =
            (s.floats(&[1, 32, 8, 8]), s.weights(&[32, 32, 1, 1]), [4; 2].map(|n| s.weights(&[n])));
        let y = s.conv(x, weights, None, &Window::default(), 1)?;
        let grouped = s.reshape(y, &[1, 4, 512])?;
        let normal = s.instance_norm(grouped, scale, bias, 1e-5)?;
        let y = s.reshape(normal, &[1, 32, 8, 8])?;
        let y = s.map(Op::Tanh, &[y])?;
        s.conv(y, weights, None, &Window::default(), 1)
    });
    let (_, report) = compiled(s, "sm_90", Precision::F32);
    assert_eq!(templates(&report), ["contraction", "reduce", "contraction"]);
    assert_eq!(report.kernels[1].result.order, [0, 2, 3, 1]);
}

#[test]
fn what_a_root_mean_square_norm_reads_is_not_halved() {
    let mut s = Suite::default();
    s.case("residual", |s| {
        let (x, weights) = (s.floats(&[9, 32]), s.weights(&[32, 32]));
        let y = s.matmul(x, weights)?;
        s.rms_norm(y, &[1], None, 1e-5)
    });
    assert_eq!(compiled(s, "sm_90", Precision::F16).1.kernels[0].result.dtype, DType::F32);
}

#[test]
fn gathers_that_differ_only_in_their_faults_share_a_kernel() {
    let mut s = Suite::default();
    for name in ["first", "second"] {
        s.case(name, |s| {
            let (table, positions) = (s.floats(&[9, 4]), s.data(DType::I64, &[5]));
            s.gather(table, positions, 0)
        });
    }
    let (plan, _) = compiled(s, "x86-64-v3", Precision::F32);
    assert_eq!([plan.steps.len(), plan.faults.len(), plan.kernels.len()], [2, 2, 1]);
}
