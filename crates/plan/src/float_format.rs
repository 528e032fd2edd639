//! The floats that no device computes in: their bits, and rounding to them.

use crate::DType;

/// A sign bit, then an exponent, then a mantissa, with subnormals as in IEEE 754.
///
/// `F8E8M0` is the exception: it is a bare exponent, with neither a sign nor a zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatFormat {
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
    pub bias: i32,
    pub specials: Specials,
}

/// Which patterns are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    /// The top exponent holds the infinities and the NaNs.
    Ieee,
    /// An exponent and a mantissa of all ones is NaN.
    NanOnTop,
    /// The pattern of minus zero is NaN.
    NanForMinusZero,
    None,
}

impl DType {
    /// The format of a [narrow](DType::is_narrow) float.
    pub fn float_format(self) -> Option<FloatFormat> {
        let (exponent_bits, mantissa_bits, bias, specials) = match self {
            Self::BF16 => (8, 7, 127, Specials::Ieee),
            Self::F8E4M3FN => (4, 3, 7, Specials::NanOnTop),
            Self::F8E4M3FNUZ => (4, 3, 8, Specials::NanForMinusZero),
            Self::F8E5M2 => (5, 2, 15, Specials::Ieee),
            Self::F8E5M2FNUZ => (5, 2, 16, Specials::NanForMinusZero),
            Self::F8E8M0 => (8, 0, 127, Specials::NanOnTop),
            Self::F6E2M3 => (2, 3, 1, Specials::None),
            Self::F6E3M2 => (3, 2, 3, Specials::None),
            Self::F4E2M1 => (2, 1, 1, Specials::None),
            _ => return None,
        };
        Some(FloatFormat { exponent_bits, mantissa_bits, bias, specials })
    }
}

impl FloatFormat {
    pub fn is_bare_exponent(self) -> bool {
        self.mantissa_bits == 0
    }

    /// The bit just above the exponent.
    pub fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The bits of the greatest finite value.
    pub fn largest(self) -> u64 {
        let reserved = match self.specials {
            Specials::Ieee => 1 << self.mantissa_bits,
            Specials::NanOnTop => 1,
            Specials::NanForMinusZero | Specials::None => 0,
        };
        self.sign_bit() - 1 - reserved
    }

    /// The bits that a positive value too large for the format becomes: infinity, or failing that NaN, or failing
    /// that the greatest value.
    pub fn overflow(self) -> u64 {
        self.largest() + u64::from(self.specials != Specials::None)
    }

    /// The bits that a NaN becomes. Where there is none it is minus zero, as in ONNX's own tests.
    pub fn nan(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.overflow() | 1 << (self.mantissa_bits - 1),
            Specials::NanOnTop => self.overflow(),
            Specials::NanForMinusZero | Specials::None => self.sign_bit(),
        }
    }

    pub fn decode(self, bits: u64) -> f64 {
        let (magnitude, one) = (bits & (self.sign_bit() - 1), 1 << self.mantissa_bits);
        let exponent = (magnitude >> self.mantissa_bits) as i32;
        let value = match self.specials {
            Specials::NanForMinusZero if bits == self.sign_bit() => f64::NAN,
            Specials::Ieee if magnitude == self.overflow() => f64::INFINITY,
            _ if magnitude > self.largest() => f64::NAN,
            _ if exponent == 0 && !self.is_bare_exponent() => magnitude as f64 * self.step(1),
            _ => (one + magnitude % one) as f64 * self.step(exponent),
        };
        if bits & self.sign_bit() != 0 && !value.is_nan() { -value } else { value }
    }

    /// Rounds to nearest, with ties to even. A bare exponent drops the sign, and its ties go up.
    pub fn encode(self, value: f64) -> u64 {
        if value.is_nan() {
            return self.nan();
        }
        let own_exponent = (value.abs().to_bits() >> 52) as i32 - 1023;
        let exponent = (own_exponent + self.bias).clamp((!self.is_bare_exponent()).into(), 1 << self.exponent_bits);
        // A mantissa that rounds up to two carries into the exponent.
        let steps = (value.abs() / self.step(exponent)).round_ties_even().min(1e9) as u64;
        let magnitude = (((exponent as u64) << self.mantissa_bits) + steps).saturating_sub(1 << self.mantissa_bits);
        let magnitude = magnitude.min(self.overflow());
        let is_unsigned = self.is_bare_exponent() || (magnitude == 0 && self.specials == Specials::NanForMinusZero);
        if value.is_sign_negative() && !is_unsigned { magnitude | self.sign_bit() } else { magnitude }
    }

    /// The distance between neighbouring values of that biased exponent.
    pub fn step(self, exponent: i32) -> f64 {
        2f64.powi(exponent - self.bias - self.mantissa_bits as i32)
    }
}
