//! The distinct elements of an array.

use crate::array::{Array, evaluate};
use crate::{DType, Result};

/// What [`Array::unique`] found. Each part is computed only if it is read.
#[derive(Clone, Debug)]
pub struct Unique {
    of: Array,
    /// The row-major positions that sort the elements.
    order: Array,
    /// In that order, whether each differs from the one before, and the places where it does.
    is_first: Array,
    starts: Array,
}

impl Array {
    /// Its distinct elements. Each NaN is distinct, and the two zeros are not.
    ///
    /// Their number is a shape, so this call evaluates the array, and `jit` cannot trace it.
    pub fn unique(&self) -> Result<Unique> {
        let elements = self.flatten()?;
        let order = elements.argsort(0, false)?;
        evaluate([&elements, &order])?;
        let sorted = elements.take(&order, 0)?;
        let is_first =
            sorted.not_equal(sorted.roll(1, 0)?)?.logical_or(Self::iota(self.size(), self.device())?.equal(0)?)?;
        let starts = is_first.nonzero()?.swap_remove(0);
        Ok(Unique { of: elements.reshape(self.shape())?, order, is_first, starts })
    }
}

impl Unique {
    /// The elements, rising.
    pub fn values(&self) -> Result<Array> {
        self.of.flatten()?.take(&self.indices()?, 0)
    }

    /// The row-major position where each first occurs, as `I64`.
    pub fn indices(&self) -> Result<Array> {
        self.order.take(&self.starts, 0)
    }

    /// How often each occurs, as `I64`.
    pub fn counts(&self) -> Result<Array> {
        let end = Array::full(&[1], self.of.size(), DType::I64, self.of.device())?;
        Array::concat(&[self.starts.clone(), end], 0)?.diff(1, 0)
    }

    /// For each element of the array, its `I64` position among the values.
    pub fn inverse(&self) -> Result<Array> {
        let mut inverse = self.order.zeros_like()?;
        inverse.set(&[self.order.clone().into()], self.is_first.cumulative_sum(0, false)?.subtract(1)?)?;
        inverse.reshape(self.of.shape())
    }
}
