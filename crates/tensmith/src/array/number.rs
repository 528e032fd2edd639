//! Numbers that have no dtype of their own, and their conversion to one.

use super::Operand;
use crate::{DType, Error, ErrorKind, Result};
use std::fmt;
use tensmith_plan::Scalar;

/// A value with no dtype of its own. It takes that of the array beside it, if that is of its kind or a wider one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Number {
    /// `Bool` on its own.
    Bool(bool),
    /// `I64` on its own.
    Int(i128),
    /// `F32` on its own.
    Float(f64),
}

impl Number {
    /// The dtype that it has on its own.
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::I64,
            Self::Float(_) => DType::F32,
        }
    }

    pub(crate) fn of(scalar: Scalar) -> Self {
        match scalar.dtype() {
            tensmith_plan::DType::Bool => Self::Bool(scalar.bits() != 0),
            dtype if dtype.is_float() => Self::Float(scalar.as_f64()),
            _ => Self::Int(scalar.as_int()),
        }
    }

    pub(crate) fn as_f64(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// A float is truncated to an integer, and an integer must fit.
    pub(crate) fn to(self, dtype: DType) -> Result<Scalar> {
        let inner = dtype.inner();
        let whole = match self {
            Self::Float(value) if !inner.is_int() => return Ok(Scalar::float(inner, value)),
            Self::Float(value) if value.is_nan() => i128::MAX,
            Self::Float(value) => value as i128,
            Self::Int(value) => value,
            Self::Bool(value) => value.into(),
        };
        let scalar = Scalar::int(inner, whole);
        if inner.is_int() && scalar.as_int() != whole {
            return Err(Error::new(ErrorKind::Type, format!("{self} is outside the range of {dtype}")));
        }
        Ok(scalar)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => fmt::Debug::fmt(value, f),
        }
    }
}

macro_rules! numbers {
    ($($kind:ident as $wide:ty: $($rust:ty),*;)*) => {$($(
        impl From<$rust> for Number {
            fn from(value: $rust) -> Self {
                Self::$kind(value as $wide)
            }
        }
        impl From<$rust> for Operand {
            fn from(value: $rust) -> Self {
                Self::Number(value.into())
            }
        }
    )*)*};
}
numbers! {
    Bool as bool: bool;
    Int as i128: u8, i8, u16, i16, u32, i32, u64, i64, usize, isize;
    Float as f64: f32, f64;
}
