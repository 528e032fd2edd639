//! Element types. They mirror the internal ones, so that a new dtype breaks no user's `match`.

use half::{bf16, f16};
use serde::Serialize;
use std::fmt;
use tensmith_plan::{DType as Inner, Tensor as HostTensor, TensorError};

/// A Rust type that is a tensor element. Only this crate implements it.
pub trait Element: sealed::Element + Copy + 'static {
    /// The dtype that it stands for.
    const DTYPE: DType;
}

mod sealed {
    use super::{HostTensor, TensorError};

    pub trait Element: Sized {
        fn pack(shape: &[usize], values: &[Self]) -> Result<HostTensor, TensorError>;
        fn view(tensor: &HostTensor) -> Option<&[Self]>;
    }
}

macro_rules! dtypes {
    ($($name:ident = $rust:ty),*; $($bare:ident: $about:literal),*) => {
        /// The type of a tensor's elements. A `Bool` is one byte that holds 0 or 1.
        ///
        /// Those that have no Rust type are read and written as bytes. One of fewer than eight bits lies in the low
        /// bits of a byte of its own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
        #[serde(rename_all = "lowercase")]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($rust), "`.")] $name,)*
            $(#[doc = $about] $bare),*
        }

        impl DType {
            pub(crate) fn new(inner: Inner) -> Self {
                match inner { $(Inner::$name => Self::$name,)* $(Inner::$bare => Self::$bare),* }
            }

            pub(crate) fn inner(self) -> Inner {
                match self { $(Self::$name => Inner::$name,)* $(Self::$bare => Inner::$bare),* }
            }
        }

        $(
            impl Element for $rust {
                const DTYPE: DType = DType::$name;
            }

            impl sealed::Element for $rust {
                fn pack(shape: &[usize], values: &[Self]) -> Result<HostTensor, TensorError> {
                    HostTensor::from_slice(shape, values)
                }

                fn view(tensor: &HostTensor) -> Option<&[Self]> {
                    tensor.as_slice()
                }
            }
        )*
    };
}

dtypes! {
    Bool = bool, U8 = u8, I8 = i8, U16 = u16, I16 = i16, U32 = u32, I32 = i32, U64 = u64, I64 = i64,
    F16 = f16, F32 = f32, F64 = f64, BF16 = bf16;
    F8E4M3FN: "An 8-bit float with 3 bits of mantissa and no infinity.",
    F8E4M3FNUZ: "An 8-bit float with 3 bits of mantissa, no infinity and one zero.",
    F8E5M2: "An 8-bit float with 2 bits of mantissa.",
    F8E5M2FNUZ: "An 8-bit float with 2 bits of mantissa, no infinity and one zero.",
    F8E8M0: "A power of two, in 8 bits.",
    F6E2M3: "A finite 6-bit float with 3 bits of mantissa.",
    F6E3M2: "A finite 6-bit float with 2 bits of mantissa.",
    F4E2M1: "A finite 4-bit float.",
    U4: "An unsigned 4-bit integer.",
    I4: "A signed 4-bit integer.",
    U2: "An unsigned 2-bit integer.",
    I2: "A signed 2-bit integer."
}

impl DType {
    /// Bytes an element.
    pub fn size(self) -> usize {
        self.inner().size()
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        self.inner().is_float()
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner().fmt(f)
    }
}
