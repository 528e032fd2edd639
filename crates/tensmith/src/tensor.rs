use crate::error::quoted;
use crate::{DType, Element, Error, Result};
use std::fmt;
use std::ops::Index;

/// A dense, row-major tensor in host memory. Clones share the data, and equality is of the bits.
///
/// It displays as its shape, dtype and first values: `2x2 f32 [1.0, 2.0, 3.0, 4.0]`.
#[derive(Clone, PartialEq)]
pub struct Tensor(pub(crate) tensmith_plan::Tensor);

impl Tensor {
    /// Copies row-major elements. Fails if their number is not the shape's.
    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        T::pack(shape, values).map(Self).map_err(Error::tensor)
    }

    /// Copies little-endian, row-major elements. Any non-zero byte of a `Bool` is true.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        tensmith_plan::Tensor::from_bytes(dtype.inner(), shape, bytes).map(Self).map_err(Error::tensor)
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        DType::new(self.0.dtype())
    }

    /// The extent of each axis, outermost first.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        T::view(&self.0)
    }

    /// The elements' bytes.
    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    /// The same, to be changed. They are copied first if a clone shares them. A `Bool` must stay 0 or 1.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.0.bytes_mut()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Tensors by name, in the order that they were added.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tensors(Vec<(String, Tensor)>);

impl Tensors {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor, and gives back the one that had that name.
    pub fn insert(&mut self, name: impl Into<String>, tensor: Tensor) -> Option<Tensor> {
        let name = name.into();
        if let Some((_, old)) = self.0.iter_mut().find(|(held, _)| *held == name) {
            return Some(std::mem::replace(old, tensor));
        }
        self.0.push((name, tensor));
        None
    }

    /// The tensor of that name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.iter().find_map(|(held, tensor)| (held == name).then_some(tensor))
    }

    /// Each name and its tensor.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(name, _)| name)
    }
}

impl IntoIterator for Tensors {
    type Item = (String, Tensor);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Index<&str> for Tensors {
    type Output = Tensor;

    /// Panics if no tensor has that name, as indexing a map does.
    fn index(&self, name: &str) -> &Tensor {
        self.get(name).unwrap_or_else(|| panic!("no tensor is named {name:?}; there are {}", quoted(self.names())))
    }
}

impl<S: Into<String>> FromIterator<(S, Tensor)> for Tensors {
    fn from_iter<I: IntoIterator<Item = (S, Tensor)>>(pairs: I) -> Self {
        let mut tensors = Self::new();
        for (name, tensor) in pairs {
            tensors.insert(name, tensor);
        }
        tensors
    }
}

impl<S: Into<String>, const N: usize> From<[(S, Tensor); N]> for Tensors {
    fn from(pairs: [(S, Tensor); N]) -> Self {
        pairs.into_iter().collect()
    }
}
