//! What a kernel is given.

use crate::array::Number;
use crate::{Array, DType, Error, ErrorKind, Result, Tensor};
use tensmith_runtime::{self as runtime, Element, ParameterKind};

/// One argument of a launch. `into()` makes one from an array, a number, or a Rust array of numbers.
///
/// | For | Give |
/// |---|---|
/// | A pointer or an image that is written | `&mut Array` |
/// | One that is read | `&Array`. If the parameter is not `const` the kernel gets a copy, and what it writes is dropped |
/// | A scalar or a vector | Numbers, which are converted to its type if they fit |
/// | Anything else | One of the functions here |
#[derive(Debug)]
pub struct Argument<'a> {
    pub(super) given: Given<'a>,
    pub(super) normalized: bool,
}

#[derive(Debug)]
pub(super) enum Given<'a> {
    Read(&'a Array),
    Write(&'a mut Array),
    SameAs(usize),
    Numbers(Vec<Number>),
    Typed(Tensor),
    Plain(runtime::Argument<()>),
}

/// How a kernel reads an image. The default takes the nearest texel, by coordinates that count texels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Sampler {
    normalized: bool,
    linear: bool,
    edge: Edge,
}

/// What lies outside an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edge {
    /// `CLK_ADDRESS_CLAMP_TO_EDGE`.
    #[default]
    Nearest,
    /// `CLK_ADDRESS_CLAMP`.
    Zero,
    /// `CLK_ADDRESS_REPEAT`, for normalized coordinates.
    Repeat,
    /// `CLK_ADDRESS_MIRRORED_REPEAT`, for normalized coordinates.
    Mirror,
}

impl Sampler {
    /// Whether coordinates run from 0 to 1.
    pub fn normalized(self, normalized: bool) -> Self {
        Self { normalized, ..self }
    }

    /// Whether neighbouring texels are blended.
    pub fn linear(self, linear: bool) -> Self {
        Self { linear, ..self }
    }

    /// What lies outside.
    pub fn edge(self, edge: Edge) -> Self {
        Self { edge, ..self }
    }
}

impl<'a> Argument<'a> {
    fn new(given: Given<'a>) -> Self {
        Self { given, normalized: false }
    }

    /// Local memory of this many bytes for each group. For CUDA it is the dynamic shared memory, and comes after the
    /// kernel's own arguments.
    pub fn local(bytes: usize) -> Self {
        Self::new(Given::Plain(runtime::Argument::Local(bytes)))
    }

    /// A null pointer.
    pub fn null() -> Self {
        Self::new(Given::Plain(runtime::Argument::Null))
    }

    /// A struct, or any other value, as the device lays it out.
    pub fn bytes(bytes: &[u8]) -> Self {
        Self::new(Given::Plain(runtime::Argument::Value(None, bytes.into())))
    }

    /// A vector's lanes.
    pub fn vector(lanes: impl IntoIterator<Item = impl Into<Number>>) -> Self {
        Self::new(Given::Numbers(lanes.into_iter().map(Into::into).collect()))
    }

    /// A scalar or a vector with a dtype of its own, which is kept where the driver does not tell the parameter's.
    pub fn typed(value: Tensor) -> Self {
        Self::new(Given::Typed(value))
    }

    /// The same memory as the array that is at this earlier position, counted from 0.
    pub fn same_as(position: usize) -> Self {
        Self::new(Given::SameAs(position))
    }

    /// Has an image of 8 or 16-bit integers read and written as fractions, by `read_imagef` and `write_imagef`.
    #[must_use]
    pub fn normalized(self) -> Self {
        Self { normalized: true, ..self }
    }

    pub(super) fn array(&self) -> Option<&Array> {
        match &self.given {
            Given::Read(array) => Some(array),
            Given::Write(array) => Some(array),
            _ => None,
        }
    }
}

/// Numbers in the type of the parameter. `own` is their own dtype, if they have one. A failure's cause follows the
/// argument's name.
pub(super) fn value<T>(numbers: &[Number], own: Option<DType>, kind: ParameterKind) -> Result<runtime::Argument<T>> {
    let refuse = |cause: String| Error::new(ErrorKind::Type, cause);
    let dtype = match (kind, own) {
        (ParameterKind::Value { element: Some(Element { dtype, .. }), .. }, _) => DType::new(dtype),
        (_, Some(own)) => own,
        (ParameterKind::Value { .. }, None) => {
            return Err(refuse("is a struct, or of a type that the driver does not tell".into())
                .with_help("give it as bytes, or as a value with a dtype of its own"));
        }
        // The launch's own check says what it takes.
        (_, None) => numbers.first().map_or(DType::I64, |number| number.dtype()),
    };
    let mut bytes = Vec::new();
    for &number in numbers {
        if matches!(number, Number::Float(_)) && !dtype.is_float() {
            return Err(refuse(format!("takes {dtype}, but was given {number}")));
        }
        let scalar = number.to(dtype).map_err(|_| refuse(format!("takes {dtype}, which cannot hold {number}")))?;
        bytes.extend(&scalar.bits().to_le_bytes()[..dtype.size()]);
    }
    Ok(runtime::Argument::Value(Some(dtype.inner()), bytes))
}

impl<'a> From<&'a Array> for Argument<'a> {
    fn from(array: &'a Array) -> Self {
        Self::new(Given::Read(array))
    }
}

impl<'a> From<&'a mut Array> for Argument<'a> {
    fn from(array: &'a mut Array) -> Self {
        Self::new(Given::Write(array))
    }
}

impl<T: Into<Number>, const LANES: usize> From<[T; LANES]> for Argument<'_> {
    fn from(lanes: [T; LANES]) -> Self {
        Self::vector(lanes)
    }
}

impl From<Sampler> for Argument<'_> {
    fn from(Sampler { normalized, linear, edge }: Sampler) -> Self {
        let edge = match edge {
            Edge::Nearest => runtime::Edge::Nearest,
            Edge::Zero => runtime::Edge::Zero,
            Edge::Repeat => runtime::Edge::Repeat,
            Edge::Mirror => runtime::Edge::Mirror,
        };
        Self::new(Given::Plain(runtime::Argument::Sampler(runtime::Sampler { normalized, linear, edge })))
    }
}

macro_rules! scalars {
    ($($rust:ty),*) => {$(
        impl From<$rust> for Argument<'_> {
            fn from(number: $rust) -> Self {
                Self::vector([number])
            }
        }
    )*};
}
scalars!(Number, bool, u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, f32, f64);
