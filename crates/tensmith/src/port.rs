use crate::DType;
use serde::Serialize;
use std::fmt;
use std::ops::Deref;
use tensmith_plan::{Sym, shape_text};

/// An input or an output of a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// As the model spells it.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// Its axes, outermost first.
    pub shape: Shape,
}

/// A size that may depend on a model's free dimensions. It serializes as a number or a string.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Extent {
    /// The same in every run.
    Fixed(usize),
    /// For an input, the name of a free dimension. Elsewhere, a formula in them for people to read: `4*height`.
    Free(String),
}

/// The extent of each axis. It displays as `1x3x224x224`, `batch x 384` or `scalar`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Shape(pub(crate) Vec<Extent>);

impl Port {
    pub(crate) fn list(ports: &[tensmith_plan::Port], dims: &[String]) -> Vec<Self> {
        let describe = |port: &tensmith_plan::Port| Self {
            name: port.name.clone(),
            dtype: DType::new(port.dtype),
            shape: Shape::new(&port.shape, dims),
        };
        ports.iter().map(describe).collect()
    }
}

impl Extent {
    /// The size, if it is the same in every run.
    pub fn fixed(&self) -> Option<usize> {
        if let Self::Fixed(size) = self { Some(*size) } else { None }
    }

    pub(crate) fn new(size: &Sym, dims: &[String]) -> Self {
        match size.as_const().and_then(|size| usize::try_from(size).ok()) {
            Some(size) => Self::Fixed(size),
            None => Self::Free(size.text(dims)),
        }
    }

    pub(crate) fn allows(&self, size: usize) -> bool {
        self.fixed().is_none_or(|fixed| fixed == size)
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Free(text) => text.fmt(f),
        }
    }
}

impl Shape {
    pub(crate) fn new(shape: &[Sym], dims: &[String]) -> Self {
        Self(shape.iter().map(|size| Extent::new(size, dims)).collect())
    }

    pub(crate) fn fixed(shape: &[usize]) -> Self {
        Self(shape.iter().copied().map(Extent::Fixed).collect())
    }
}

impl Deref for Shape {
    type Target = [Extent];

    fn deref(&self) -> &[Extent] {
        &self.0
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.iter().all(|extent| extent.fixed().is_some()) {
            return f.pad(&shape_text(self));
        }
        f.pad(&self.iter().map(Extent::to_string).collect::<Vec<_>>().join(" x "))
    }
}
