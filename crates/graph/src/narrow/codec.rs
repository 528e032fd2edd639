//! Conversions between a narrow dtype's bits and its values, in integer operations. They agree with `Scalar`'s.

use crate::error::Result;
use crate::{Builder, Formula, NodeId, Op, of};
use tensmith_plan::{DType, FloatFormat, Specials};

const F32_MANTISSA: u32 = 23;
const F32_BIAS: i32 = 127;
const F32_INFINITY: f64 = 0x7f80_0000 as f64;

impl Builder {
    /// Bits above the dtype's own are ignored.
    pub(super) fn decode(&mut self, bits: NodeId, dtype: DType) -> Result<NodeId> {
        let (all, top) = ((1 << dtype.bits()) as f64, (1 << (dtype.bits() - 1)) as f64);
        let bits = self.compute(of(bits).cast(DType::I32).with(Op::And, all - 1.0))?;
        match dtype.float_format() {
            Some(format) => self.decode_float(bits, format),
            None if dtype.is_signed_int() => self.compute((of(bits).with(Op::Xor, top) - top).cast(DType::I8)),
            None => self.cast(bits, DType::U8),
        }
    }

    fn decode_float(&mut self, bits: NodeId, format: FloatFormat) -> Result<NodeId> {
        let (sign, shift) = (format.sign_bit() as f64, f64::from(F32_MANTISSA - format.mantissa_bits));
        if is_top_of_f32(format) {
            let word = self.compute(of(bits).with(Op::ShiftLeft, shift))?;
            return self.bitcast(word, DType::F32);
        }
        let magnitude = self.compute(of(bits).with(Op::And, sign - 1.0))?;
        let normal = self.compute((of(magnitude) + rebias(format)).with(Op::ShiftLeft, shift))?;
        let tiny: Formula = match format.is_bare_exponent() {
            true => format.step(0).into(),
            false => of(magnitude).cast(DType::F32) * format.step(1),
        };
        let mut value = of(magnitude).below(least_normal(format)).select(tiny, self.bitcast(normal, DType::F32)?);
        if format.specials == Specials::Ieee {
            value = of(magnitude).equals(format.overflow() as f64).select(f64::INFINITY, value);
        }
        let value = self.compute(value)?;
        let value = of(bits).below(sign).select(value, of(value).then(Op::Neg));
        let is_nan = match format.specials {
            Specials::Ieee => of(magnitude).above(format.overflow() as f64),
            Specials::NanOnTop => of(magnitude).equals(format.nan() as f64),
            Specials::NanForMinusZero => of(bits).equals(sign),
            Specials::None => return self.compute(value),
        };
        self.compute(is_nan.select(f64::NAN, value))
    }

    /// From a value of the dtype that `dtype` is computed in.
    pub(super) fn encode(&mut self, value: NodeId, dtype: DType) -> Result<NodeId> {
        let Some(format) = dtype.float_format() else {
            return self.compute(of(value).cast(DType::U8).with(Op::And, ((1 << dtype.bits()) - 1) as f64));
        };
        let (word, shift) = (self.bitcast(value, DType::I32)?, F32_MANTISSA - format.mantissa_bits);
        let size = self.compute(of(word).with(Op::And, f64::from(i32::MAX)))?;
        let down = |bits: Formula| bits.with(Op::ShiftRight, f64::from(shift));
        // Just under a half, and the rest of it where the last bit is odd. With no mantissa, that is the leading one.
        let odd = if format.is_bare_exponent() { 1.0.into() } else { down(of(size)).with(Op::And, 1.0) };
        let mut code =
            down(of(size).with(Op::Min, F32_INFINITY) + f64::from((1 << (shift - 1)) - 1) + odd) - rebias(format);
        if format.is_bare_exponent() {
            // Its least value is a subnormal of `F32`, halfway to the least normal one.
            code = of(size).below(f64::from(3 << (shift - 2))).select(0.0, code);
        } else if !is_top_of_f32(format) {
            let steps = (of(value).then(Op::Abs) * format.step(1).recip()).with(Op::Min, least_normal(format));
            let is_subnormal = down(of(size)).below(least_normal(format) + rebias(format));
            code = is_subnormal.select(steps.then(Op::Round).cast(DType::I32), code);
        }
        let code = self.compute(code.with(Op::Min, format.overflow() as f64))?;
        let signed = of(word).below(0.0).select(of(code) + format.sign_bit() as f64, code);
        let signed = match format.specials {
            _ if format.is_bare_exponent() => of(code),
            Specials::NanForMinusZero => of(code).equals(0.0).select(code, signed),
            _ => signed,
        };
        // Where NaN has the pattern of minus zero, an overflow of either sign is that pattern.
        let is_nan = match format.specials {
            Specials::NanForMinusZero => of(code).equals(format.overflow() as f64),
            _ => of(size).above(F32_INFINITY),
        };
        self.compute(is_nan.select(format.nan() as f64, signed).cast(dtype.stored()))
    }
}

/// Whether the format is `F32` with its last bits cut off.
fn is_top_of_f32(format: FloatFormat) -> bool {
    format.bias == F32_BIAS && format.specials == Specials::Ieee
}

/// What turns the format's exponent into `F32`'s, in units of its last place.
fn rebias(format: FloatFormat) -> f64 {
    f64::from((F32_BIAS - format.bias) << format.mantissa_bits)
}

fn least_normal(format: FloatFormat) -> f64 {
    f64::from(1 << format.mantissa_bits)
}
