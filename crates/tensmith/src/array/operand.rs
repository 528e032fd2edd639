//! What stands on either side of an operator, and the dtype in which the two meet.

use super::operation::Operation;
use super::term::{State, Type};
use super::{Array, Device, Number, Size};
use crate::{DType, Error, ErrorKind, Result};
use std::sync::atomic::Ordering::Relaxed;

/// An argument that may be an array, a number or a size.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Operand {
    /// An array.
    Array(Array),
    /// A number.
    Number(Number),
    /// A size, as an integer with no dtype of its own.
    Size(Size),
}

impl DType {
    /// The dtype in which arrays of the two are combined.
    ///
    /// Within a kind it is the least that holds both. Between kinds, a float wins over an integer and either over a
    /// bool. It fails for `U64` with a signed integer.
    pub fn promote(self, other: DType) -> Result<DType> {
        let (a, b) =
            if (self.kind(), self.size()) >= (other.kind(), other.size()) { (self, other) } else { (other, self) };
        let (signed, unsigned) = if a.inner().is_signed_int() { (a, b) } else { (b, a) };
        match () {
            _ if a == b || a.kind() != b.kind() => Ok(a),
            _ if a.is_float() => Ok(if a.size() == b.size() { DType::F32 } else { a }),
            _ if a.inner().is_signed_int() == b.inner().is_signed_int() || signed.size() > unsigned.size() => Ok(a),
            _ if unsigned == DType::U8 => Ok(DType::I16),
            _ if unsigned == DType::U16 => Ok(DType::I32),
            _ if unsigned == DType::U32 => Ok(DType::I64),
            _ => Err(Error::new(ErrorKind::Type, format!("no dtype holds both {self} and {other}"))
                .with_help("convert one of them first, with astype")),
        }
    }

    /// Bools, then integers, then floats.
    fn kind(self) -> u8 {
        u8::from(self != DType::Bool) + u8::from(self.is_float())
    }

    /// Itself if it is a float, and otherwise the default one.
    pub(crate) fn or_float(self) -> DType {
        if self.is_float() { self } else { DType::F32 }
    }
}

impl Operand {
    /// The dtype in which these are combined. There must be at least one.
    #[doc(hidden)]
    pub fn result_type(operands: &[Operand]) -> Result<DType> {
        let (mut strong, mut weak) = (None::<DType>, None::<DType>);
        for operand in operands {
            let (slot, dtype) = match operand {
                Self::Array(array) if array.is_weak() => (&mut weak, array.dtype()),
                Self::Array(array) => (&mut strong, array.dtype()),
                Self::Number(number) => (&mut weak, number.dtype()),
                Self::Size(_) => (&mut weak, DType::I64),
            };
            *slot = Some(slot.map_or(Ok(dtype), |held| held.promote(dtype))?);
        }
        match (strong, weak) {
            (Some(strong), Some(weak)) if weak.kind() > strong.kind() => {
                Ok(if weak.is_float() { DType::F32 } else { weak })
            }
            (None, Some(weak)) if weak.is_float() => Ok(DType::F32),
            _ => strong
                .or(weak)
                .ok_or_else(|| Error::new(ErrorKind::Usage, "there are no operands to take a dtype from")),
        }
    }

    pub(crate) fn as_array(&self) -> Option<&Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    pub(crate) fn is_weak(&self) -> bool {
        self.as_array().is_none_or(Array::is_weak)
    }

    /// An array stays as it is. Anything else gets this dtype and device.
    pub(crate) fn into_array(self, dtype: DType, device: &Device) -> Result<Array> {
        match self {
            Self::Array(array) => array.check_fits(dtype).map(|()| array),
            Self::Number(number) => Array::scalar(number, dtype, device),
            Self::Size(size) => match size.0.as_const() {
                Some(size) => Array::scalar(size, dtype, device),
                None => Operation::new("size", dtype, |b, x, dtype| b.extent_value(&x.sizes[0], dtype.inner()))
                    .sizes(vec![size])
                    .free()
                    .giving(Type::new(dtype, Vec::new()))
                    .create(device),
            },
        }
    }
}

impl Array {
    /// Fails if it stands for a number that the dtype cannot hold. A parameter is checked at each call instead.
    fn check_fits(&self, dtype: DType) -> Result<()> {
        if self.is_weak() && dtype.inner().is_int() {
            match self.state() {
                State::Scalar(value) => _ = Number::of(value).to(dtype)?,
                _ => _ = self.0.taken_as.fetch_or(1 << dtype as u32, Relaxed),
            }
        }
        Ok(())
    }

    /// The same for an argument, and all that a function has taken its parameter as.
    pub(super) fn check_fits_as(&self, parameter: &Array) -> Result<()> {
        use DType::*;
        let taken_as = parameter.0.taken_as.load(Relaxed);
        let narrow = [I8, U8, I16, U16, I32, U32, U64].into_iter();
        narrow.filter(|&dtype| taken_as >> dtype as u32 & 1 == 1).try_for_each(|dtype| self.check_fits(dtype))
    }
}

impl From<Array> for Operand {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl From<&Array> for Operand {
    fn from(array: &Array) -> Self {
        Self::Array(array.clone())
    }
}

impl From<Size> for Operand {
    fn from(size: Size) -> Self {
        Self::Size(size)
    }
}

impl From<&Size> for Operand {
    fn from(size: &Size) -> Self {
        Self::Size(size.clone())
    }
}

impl From<Number> for Operand {
    fn from(number: Number) -> Self {
        Self::Number(number)
    }
}
