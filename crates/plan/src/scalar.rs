use crate::{DType, Specials};
use half::f16;
use std::fmt;

/// One value of any dtype. Equality is of the bits, so a NaN equals itself and the two zeros differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    dtype: DType,
    /// The element as it lies in memory, zero-extended.
    bits: u64,
}

impl Scalar {
    /// The element whose bytes are the low bytes of `bits`.
    pub fn from_bits(dtype: DType, bits: u64) -> Self {
        let bits = bits & (u64::MAX >> (64 - dtype.bits()));
        Self { dtype, bits: if dtype == DType::Bool { u64::from(bits != 0) } else { bits } }
    }

    /// Wraps for integers, and rounds to nearest for floats.
    pub fn int(dtype: DType, value: i128) -> Self {
        match dtype {
            DType::Bool => Self::from_bits(dtype, u64::from(value != 0)),
            DType::F32 => Self::from_bits(dtype, (value as f32).to_bits().into()),
            _ if dtype.is_float() => Self::float(dtype, value as f64),
            _ => Self::from_bits(dtype, value as u64),
        }
    }

    /// Rounds to nearest for floats, and truncates for integers.
    pub fn float(dtype: DType, value: f64) -> Self {
        match dtype {
            DType::Bool => Self::from_bits(dtype, u64::from(value != 0.0)),
            DType::F16 => Self::from_bits(dtype, f16::from_f64(value).to_bits().into()),
            DType::F32 => Self::from_bits(dtype, (value as f32).to_bits().into()),
            DType::F64 => Self::from_bits(dtype, value.to_bits()),
            _ => match dtype.float_format() {
                Some(format) => Self::from_bits(dtype, format.encode(value)),
                None => Self::int(dtype, value as i128),
            },
        }
    }

    /// The least value: minus infinity for floats that have it.
    pub fn lowest(dtype: DType) -> Self {
        match dtype {
            DType::F8E8M0 => Self::from_bits(dtype, 0),
            _ if dtype.is_float() => Self::float(dtype, -Self::highest(dtype).as_f64()),
            _ if dtype.is_signed_int() => Self::from_bits(dtype, 1 << (dtype.bits() - 1)),
            _ => Self::from_bits(dtype, 0),
        }
    }

    /// The greatest value: infinity for floats that have it.
    pub fn highest(dtype: DType) -> Self {
        match dtype.float_format() {
            Some(format) if format.specials != Specials::Ieee => Self::from_bits(dtype, format.largest()),
            _ if dtype.is_float() => Self::float(dtype, f64::INFINITY),
            _ => Self::from_bits(dtype, !Self::lowest(dtype).bits),
        }
    }

    /// The value's type.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The element as it lies in memory, zero-extended.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// Exact for floats, and the nearest for integers.
    pub fn as_f64(self) -> f64 {
        match self.dtype {
            DType::F16 => f16::from_bits(self.bits as u16).to_f64(),
            DType::F32 => f32::from_bits(self.bits as u32).into(),
            DType::F64 => f64::from_bits(self.bits),
            dtype => dtype.float_format().map_or_else(|| self.as_int() as f64, |format| format.decode(self.bits)),
        }
    }

    /// Exact for integers, and truncated for floats.
    pub fn as_int(self) -> i128 {
        let unused = 64 - self.dtype.bits();
        match self.dtype {
            dtype if dtype.is_float() => self.as_f64() as i128,
            dtype if dtype.is_signed_int() => (((self.bits << unused) as i64) >> unused).into(),
            _ => self.bits.into(),
        }
    }

    /// The same value in another dtype, by the rules of [`Scalar::int`] and [`Scalar::float`].
    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype.is_float() { Self::float(dtype, self.as_f64()) } else { Self::int(dtype, self.as_int()) }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.dtype {
            DType::Bool => write!(f, "{}", self.bits != 0),
            DType::F64 => write!(f, "{:?}", self.as_f64()),
            dtype if dtype.is_float() => write!(f, "{:?}", self.as_f64() as f32),
            _ => write!(f, "{}", self.as_int()),
        }
    }
}
