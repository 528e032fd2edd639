//! Casts from floats to bytes, which a GPU may saturate only where that gives what wrapping would.

use crate::decisions::compiled;
use crate::suite::Suite;
use tensmith_codegen::Precision;
use tensmith_graph::{Coordinates, Error, Interpolation, NodeId, Op, PadMode, ResizeTo, of};
use tensmith_plan::{DType, Scalar, Sym, Tensor};

type Floats = fn(&mut Suite, Sym) -> Result<NodeId, Error>;

/// What is cast, to which byte, and whether it is sure to fit.
const CASES: [(&str, Floats, DType, bool); 11] = [
    ("clamped", |s, n| clamped(s, n, 0.0, 255.0), DType::U8, true),
    ("clamped around zero", |s, n| clamped(s, n, -128.0, 127.0), DType::I8, true),
    ("clamped too high", |s, n| clamped(s, n, 0.0, 256.0), DType::U8, false),
    ("clamped too low", |s, n| clamped(s, n, -1.0, 255.0), DType::U8, false),
    ("padded with too much", padded, DType::U8, false),
    ("between ends so far apart that rounding passes one", far_apart, DType::U8, false),
    ("between bytes", |s, n| blended(s, n, DType::U8, [0.0, 0.25, 1.0]), DType::U8, true),
    ("between signed bytes", |s, n| blended(s, n, DType::I8, [0.0, 0.75, 1.0]), DType::I8, true),
    ("between bytes of the other sign", |s, n| blended(s, n, DType::U8, [0.0, 0.25, 1.0]), DType::I8, false),
    ("past the second byte", |s, n| blended(s, n, DType::U8, [0.0, 0.25, 1.5]), DType::U8, false),
    ("before the first byte", |s, n| blended(s, n, DType::U8, [-0.5, 0.25, 1.0]), DType::U8, false),
];

fn clamped(s: &mut Suite, width: Sym, low: f64, high: f64) -> Result<NodeId, Error> {
    let x = s.floats(&[3.into(), width]);
    s.compute((of(x) * 512.0).clamp(low, high))
}

fn padded(s: &mut Suite, width: Sym) -> Result<NodeId, Error> {
    let x = clamped(s, width, 0.0, 255.0)?;
    s.pad(x, &[[1, 0], [0, 0]], PadMode::Constant(Scalar::float(DType::F32, 300.0)))
}

/// `from + (255 - from)` is 256.
fn far_apart(s: &mut Suite, width: Sym) -> Result<NodeId, Error> {
    let (from, to) = (clamped(s, width.clone(), -1e8, -1e8)?, clamped(s, width.clone(), 255.0, 255.0)?);
    let weight = clamped(s, width, 1.0, 1.0)?;
    s.compute((of(from) + of(weight) * (of(to) - from)).with(Op::Max, 0.0))
}

fn blended(s: &mut Suite, width: Sym, dtype: DType, weights: [f32; 3]) -> Result<NodeId, Error> {
    let [from, to] = [(); 2].map(|()| s.data(dtype, &[3.into(), width.clone()]));
    let (from, to) = (s.cast(from, DType::F32)?, s.cast(to, DType::F32)?);
    let weights = s.constant(Tensor::from_slice(&[3, 1], &weights).unwrap())?;
    s.compute(of(from) + of(weights) * (of(to) - from))
}

fn add(s: &mut Suite, (name, floats, byte, _): (&str, Floats, DType, bool), width: usize) {
    s.case(format!("{name}, {width} wide"), |s| {
        let x = floats(s, width.into())?;
        s.cast(x, byte)
    });
}

#[test]
fn only_a_float_that_must_fit_is_saturated() {
    for case @ (name, _, _, fits) in CASES {
        for (profile, saturates) in [("sm_90", fits), ("mali-g610", false), ("x86-64-v3", false)] {
            let mut s = Suite::default();
            add(&mut s, case, 64);
            let (plan, _) = compiled(s, profile, Precision::F32);
            assert_eq!(plan.kernels.iter().any(|it| it.source.contains("= four_")), saturates, "{name} on {profile}");
        }
    }
}

#[test]
fn bytes_are_the_references_in_words_and_one_by_one() {
    let mut s = Suite::default();
    CASES.into_iter().for_each(|case| add(&mut s, case, 64));
    CASES[..2].iter().for_each(|&case| add(&mut s, case, 37));
    s.case("NaN", |s| {
        let x = s.floats(&[64]);
        s.compute(of(x).then(Op::Log).clamp(1.0, 9.0).cast(DType::U8))
    });
    s.check_on_gpus(Precision::F32, &[&[]], &[None]);
}

#[test]
fn a_picture_of_any_size_is_enlarged() {
    let mut s = Suite::default();
    let [height, width] = ["height", "width"].map(|name| s.dim(name));
    for (dtype, scales) in [(DType::U8, [4.0, 4.0]), (DType::I8, [8.0, 2.0])] {
        s.case(format!("{dtype}"), |s| {
            let x = s.data(dtype, &[1.into(), height.clone(), width.clone(), 3.into()]);
            let to = ResizeTo::Scales(vec![1.0, scales[0], scales[1], 1.0]);
            s.resize(x, &to, Interpolation::Linear, Coordinates::HalfPixel)
        });
    }
    s.check_with(Precision::F32, &[&[1, 1], &[11, 7], &[2, 50]]);
}
