//! Products of bytes, weights of fewer bits, and the narrow dtypes.

use crate::decisions::{compiled, templates};
use crate::suite::{Suite, compare_everywhere, first_difference};
use tensmith_codegen::Precision;
use tensmith_graph::{Error, NodeId, Op, Padding, Window, of};
use tensmith_plan::DType::{self, *};
use tensmith_plan::{Plan, Role, Scalar, Sym, Tensor};

const NARROW: [DType; 13] =
    [BF16, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0, F6E2M3, F6E3M2, F4E2M1, U4, I4, U2, I2];

impl Suite {
    /// Over the whole range of the dtype, so that anything which saturates shows.
    fn levels(&mut self, dtype: DType, shape: &[usize]) -> NodeId {
        let scrambled = |i: usize| Scalar::from_bits(dtype, (i as u64 + 7).pow(2).wrapping_mul(0x9e37_79b9) >> 13);
        self.constant(Tensor::from_fn(dtype, shape, scrambled).unwrap()).unwrap()
    }

    /// Data that reaches both ends of the dtype's range.
    fn bytes(&mut self, dtype: DType, shape: &[impl Clone + Into<Sym>]) -> Result<NodeId, Error> {
        let small = self.data(dtype, shape);
        self.compute(of(small) * 51.0 + 127.0)
    }

    /// With that many scales and zero points along the axis.
    fn real(&mut self, x: NodeId, axis: usize, count: usize) -> Result<NodeId, Error> {
        let parameters = [self.weights(&[count]), self.levels(self.dtype(x), &[count])];
        let [scale, zero] = parameters.map(|values| self.quantization_parameter(values, x, axis, 0));
        self.dequantize(x, scale?, Some(zero?), F32)
    }
}

fn products() -> Suite {
    let mut s = Suite::default();
    let free = s.dim("free");
    for (a, b, k, n) in [(U8, I8, 1100, 35), (I8, U8, 37, 20)] {
        s.case(format!("{a} by {b} weights"), |s| {
            let (x, p) = (s.bytes(a, &[free.clone(), k.into()])?, s.bytes(a, &[0; 0])?);
            let (w, q) = (s.levels(b, &[k, n]), s.levels(b, &[n]));
            let (x, w) = (s.centred(x, Some(p))?, s.centred(w, Some(q))?);
            s.matmul(x, w)
        });
    }
    s.case("weights of a reduced range", |s| {
        let level = |i: usize| Scalar::int(I8, [64, -64, i as i128 % 129 - 64][i % 21 % 3]);
        let (x, w) = (s.bytes(U8, &[free.clone(), 70.into()])?, s.constant(Tensor::from_fn(I8, &[70, 21], level)?)?);
        let (x, w) = (s.centred(x, None)?, s.centred(w, None)?);
        s.matmul(x, w)
    });
    s.case("two inputs with a free depth, and a zero point for each row", |s| {
        let (x, p) = (s.bytes(I8, &[2.into(), 9.into(), free.clone()])?, s.bytes(I8, &[9, 1])?);
        let y = s.bytes(U8, &[2.into(), free.clone(), 21.into()])?;
        let (x, y) = (s.centred(x, Some(p))?, s.centred(y, None)?);
        s.matmul(x, y)
    });
    s.case("one row by transposed weights", |s| {
        let (x, w) = (s.bytes(U8, &[1, 72])?, s.levels(I8, &[19, 72]));
        let (x, w) = (s.real(x, 0, 1)?, s.real(w, 0, 19)?);
        s.matmul_transposed(x, w, [false, true])
    });
    s.case("padded convolutions", |s| {
        let (x, zero) = (s.bytes(U8, &[1.into(), 3.into(), free.clone(), 9.into()])?, s.bytes(U8, &[0; 0])?);
        let (first, second) = (s.levels(I8, &[16, 3, 3, 3]), s.levels(U8, &[20, 8, 3, 3]));
        let window = |stride| Window { strides: vec![stride; 2], padding: Padding::SameUpper, ..Window::default() };
        let (x, first) = (s.centred(x, Some(zero))?, s.centred(first, None)?);
        let sums = s.conv(x, first, None, &window(2), 1)?;
        let x = s.cast(sums, U8)?;
        let (x, second) = (s.cast(x, F32)?, s.real(second, 0, 20)?);
        s.conv(x, second, None, &window(1), 2)
    });
    s
}

#[test]
fn products_of_bytes_are_exact() {
    products().check_with(Precision::F32, &[&[1], &[23]]);
}

#[test]
fn each_device_multiplies_bytes_with_its_own_instruction() {
    for (profile, instruction) in [
        ("x86-64-v3", "vpmaddwd"),
        ("x86-64-v4-vnni", "dot_bytes16("),
        ("aarch64-dot", "sdot"),
        ("sm_80", "dp4a"),
        ("mali-g610", "arm_dot("),
        ("adreno-650", "qcom_dot8_acc("),
    ] {
        let (plan, report) = compiled(products(), profile, Precision::F32);
        let tiled = templates(&report).into_iter().filter(|&template| template == "contraction").count();
        let with_it = plan.kernels.iter().filter(|kernel| kernel.source.contains(instruction)).count();
        assert!(tiled >= 5 && with_it == tiled, "{profile}: {with_it} of {tiled}");
    }
    let (plan, _) = compiled(products(), "x86-64-v3", Precision::F32);
    assert_eq!(plan.kernels.iter().filter(|kernel| kernel.source.contains("vpmaddubsw")).count(), 1);
}

/// A product by weights of that dtype, with a scale and a zero point for each block of 32 along the depth.
fn blocked(s: &mut Suite, dtype: DType, rows: Sym, [k, n]: [usize; 2]) -> Result<NodeId, Error> {
    let (x, w) = (s.floats(&[rows, k.into()]), s.levels(dtype, &[k, n]));
    let parameters = [s.weights(&[k.div_ceil(32), n]), s.levels(dtype, &[k.div_ceil(32), n])];
    let [scale, zero] = parameters.map(|values| s.quantization_parameter(values, w, 0, 32));
    let w = s.dequantize(w, scale?, Some(zero?), F32)?;
    s.matmul(x, w)
}

#[test]
fn weights_of_few_bits_are_read_packed() {
    let mut s = Suite::default();
    let free = s.dim("free");
    s.case("u4", |s| blocked(s, U4, 3.into(), [545, 256]));
    s.case("any rows, and a part of a panel", |s| blocked(s, I4, free.clone(), [608, 115]));
    s.case("i2", |s| blocked(s, I2, 1.into(), [1027, 260]));
    s.check_with(Precision::F32, &[&[1], &[2]]);
}

#[test]
fn quantised_weights_stay_small() {
    let held = |plan: &Plan, constants: bool| -> usize {
        let buffers = plan.buffers.iter().filter(|buffer| match buffer.role {
            Role::Constant(_) => constants,
            Role::Scratch => !constants,
            _ => false,
        });
        buffers.map(|buffer| buffer.bytes.constant() as usize).sum()
    };
    for profile in ["x86-64-v3", "sm_90", "mali-g610"] {
        // Of four bits, the small weights and the large one's zero points are many elements, though few bytes.
        let [small, large] = [[576, 192], [1056, 2048]];
        for (dtype, integer, [k, n]) in [(U4, false, small), (U4, false, large), (I8, false, small), (I8, true, small)]
        {
            let mut s = Suite::default();
            s.case("product", |s| {
                if !integer {
                    return blocked(s, dtype, 8.into(), [k, n]);
                }
                let (x, w) = (s.data(U8, &[8, k]), s.levels(dtype, &[k, n]));
                let (x, w) = (s.real(x, 0, 1)?, s.real(w, 1, n)?);
                s.matmul(x, w)
            });
            let (plan, _) = compiled(s, profile, Precision::F32);
            // A scale and a zero point, of 32 bits each, for each block of 32.
            let most = k * n * dtype.bits() / 8 + k * n / 32 * 8;
            assert!(held(&plan, true) <= most && held(&plan, false) < k * n / 8, "{profile}, {dtype}, {integer}, {k}");
        }
    }
}

/// Every pattern of each dtype is decoded, and is encoded from its own value and from around each tie.
#[test]
fn narrow_dtypes_convert_as_the_reference_does() {
    let (mut s, mut inputs) = (Suite::default(), Vec::new());
    for dtype in NARROW {
        let step = if dtype == BF16 { 127 } else { 1 };
        let patterns =
            Tensor::from_fn(dtype, &[(1 << dtype.bits()) / step], |i| Scalar::from_bits(dtype, (i * step) as u64));
        let patterns = patterns.unwrap();
        let mut values = vec![];
        for bits in (0..patterns.len()).map(|i| patterns.get(i).bits()) {
            let [value, next] = [bits, bits + 1].map(|bits| Scalar::from_bits(dtype, bits).as_f64());
            let tie = ((value + next) / 2.0) as f32;
            values.extend([value as f32, tie, tie.next_up(), tie.next_down(), value as f32 * 1.1]);
        }
        values.extend(if dtype.is_float() { &[f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 0.0][..] } else { &[] });
        // Some devices flush subnormals.
        values.retain(|value| !value.is_subnormal());
        s.case(format!("from {dtype}"), |s| {
            let x = s.data(dtype, patterns.shape());
            s.cast(x, F32)
        });
        s.case(format!("to {dtype}"), |s| {
            let x = s.floats(&[values.len()]);
            s.cast(x, dtype)
        });
        inputs.extend([patterns, Tensor::from_slice(&[values.len()], &values).unwrap()]);
    }
    compare_everywhere(&s.finish(), Precision::F32, &[inputs], |_, got, want| first_difference(got, want, |_| 0.0));
}

#[test]
fn narrow_dtypes_take_any_operator() {
    let mut s = Suite::default();
    for dtype in [BF16, I4] {
        s.case(format!("{dtype}"), |s| {
            let (x, y, positions) = (s.data(dtype, &[7, 9]), s.constant_of(dtype, &[9]), s.data(I64, &[4]));
            let x = s.compute((of(x) * y).with(Op::Max, y))?;
            let x = s.concat(&[x, x], 1)?;
            s.gather(x, positions, 0)
        });
    }
    let graph = s.finish();
    let inputs = [crate::suite::made_up(&graph, &[])];
    compare_everywhere(&graph, Precision::F32, &inputs, |_, got, want| first_difference(got, want, |_| 0.0));
}
