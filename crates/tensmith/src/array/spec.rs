//! The type of a traced function's argument or result.

use super::term::Type;
use super::{Array, Size, size};
use crate::{DType, Error, ErrorKind, Result};
use std::fmt;
use std::sync::Arc;

/// The dtype and shape of an argument. An extent may be a [named size](Size::named).
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Spec(pub(super) Arc<Type>);

impl Spec {
    /// Fails unless each extent is a number or just one name.
    pub fn new(shape: &[impl Clone + Into<Size>], dtype: DType) -> Result<Self> {
        let shape = size::sizes(shape);
        if let Some(odd) = shape.iter().find(|size| size.known().is_none() && size.0.as_dim().is_none()) {
            return Err(Error::new(
                ErrorKind::Usage,
                format!("an argument's extent cannot be {odd}; expected a number or one name"),
            ));
        }
        Ok(Self(Type::new(dtype, shape)))
    }

    /// That of this very array.
    pub fn of(array: &Array) -> Self {
        Self(array.ty().clone())
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[Size] {
        &self.0.shape
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}
