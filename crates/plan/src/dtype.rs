use serde::{Deserialize, Serialize};
use std::fmt;

/// The type of a tensor's elements. A `Bool` is one byte that holds 0 or 1.
///
/// Those from `BF16` on are [narrow](DType::is_narrow). One of fewer than eight bits lies in the low bits of a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum DType {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    F32,
    F64,
    BF16,
    F8E4M3FN,
    F8E4M3FNUZ,
    F8E5M2,
    F8E5M2FNUZ,
    F8E8M0,
    F6E2M3,
    F6E3M2,
    F4E2M1,
    U4,
    I4,
    U2,
    I2,
}

impl DType {
    /// Bytes an element.
    pub fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// The bits of an element that count.
    pub fn bits(self) -> usize {
        match self {
            Self::U2 | Self::I2 => 2,
            Self::U4 | Self::I4 | Self::F4E2M1 => 4,
            Self::F6E2M3 | Self::F6E3M2 => 6,
            Self::F8E4M3FN | Self::F8E4M3FNUZ | Self::F8E5M2 | Self::F8E5M2FNUZ | Self::F8E8M0 => 8,
            Self::Bool | Self::U8 | Self::I8 => 8,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 16,
            Self::U32 | Self::I32 | Self::F32 => 32,
            Self::U64 | Self::I64 | Self::F64 => 64,
        }
    }

    /// Whether no device has this type. Graphs may use it like any other, but kernels see only its [bits](Self::stored).
    pub fn is_narrow(self) -> bool {
        self >= Self::BF16
    }

    /// The dtype that kernels load and store for this one.
    pub fn stored(self) -> Self {
        match self {
            Self::BF16 => Self::U16,
            _ if self.is_narrow() => Self::U8,
            _ => self,
        }
    }

    /// The dtype that kernels compute a narrow one in, which holds each of its values. Any other is itself.
    pub fn computed(self) -> Self {
        match self {
            Self::U4 | Self::U2 => Self::U8,
            Self::I4 | Self::I2 => Self::I8,
            _ if self.is_narrow() => Self::F32,
            _ => self,
        }
    }

    /// Whether this is `U8` or `I8`, which devices multiply several at a time.
    pub fn is_byte(self) -> bool {
        matches!(self, Self::U8 | Self::I8)
    }

    /// Whether this is a float of any width.
    pub fn is_float(self) -> bool {
        (Self::F16..=Self::F4E2M1).contains(&self)
    }

    /// Whether this is a signed or unsigned integer. `Bool` is neither.
    pub fn is_int(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// Whether this is a signed integer.
    pub fn is_signed_int(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::I4 | Self::I2)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
