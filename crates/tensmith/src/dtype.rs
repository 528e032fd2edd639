//! Element types. They mirror the internal ones, so that a new dtype breaks no user's `match`.

use half::f16;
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
    ($($name:ident = $rust:ty),*) => {
        /// The type of a tensor's elements. A `Bool` is one byte that holds 0 or 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
        #[serde(rename_all = "lowercase")]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($rust), "`.")] $name),*
        }

        impl DType {
            pub(crate) fn new(inner: Inner) -> Self {
                match inner { $(Inner::$name => Self::$name),* }
            }

            pub(crate) fn inner(self) -> Inner {
                match self { $(Self::$name => Inner::$name),* }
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
    F16 = f16, F32 = f32, F64 = f64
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
