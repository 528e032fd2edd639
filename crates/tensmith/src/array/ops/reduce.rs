//! Reductions and statistics. With `keepdims`, the reduced axes stay as axes of one.

use super::axes::{Axes, axis};
use crate::array::operation::Operation;
use crate::array::{Array, Size, size};
use crate::{DType, Error, ErrorKind, Result};
use tensmith_graph::Reducer;

impl Array {
    /// The sum. Integers and bools are summed in 64 bits.
    pub fn sum(&self, axes: impl Into<Axes>, keepdims: bool) -> Result<Array> {
        self.widened()?.reduce("sum", Reducer::Sum, axes.into(), keepdims)
    }

    /// The product. Integers and bools are multiplied in 64 bits.
    pub fn prod(&self, axes: impl Into<Axes>, keepdims: bool) -> Result<Array> {
        self.widened()?.reduce("prod", Reducer::Product, axes.into(), keepdims)
    }

    /// The least element, or NaN if there is one. The axes must not be empty.
    pub fn min(&self, axes: impl Into<Axes>, keepdims: bool) -> Result<Array> {
        self.reduce("min", Reducer::Min, self.filled("min", axes.into())?, keepdims)
    }

    /// The greatest element, or NaN if there is one. The axes must not be empty.
    pub fn max(&self, axes: impl Into<Axes>, keepdims: bool) -> Result<Array> {
        self.reduce("max", Reducer::Max, self.filled("max", axes.into())?, keepdims)
    }

    /// Whether no element is zero.
    pub fn all(&self, axes: impl Into<Axes>, keepdims: bool) -> Result<Array> {
        self.astype(DType::Bool)?.reduce("all", Reducer::Min, axes.into(), keepdims)
    }

    /// Whether some element is not zero.
    pub fn any(&self, axes: impl Into<Axes>, keepdims: bool) -> Result<Array> {
        self.astype(DType::Bool)?.reduce("any", Reducer::Max, axes.into(), keepdims)
    }

    /// The mean, as a float. That of no elements is NaN.
    pub fn mean(&self, axes: impl Into<Axes>, keepdims: bool) -> Result<Array> {
        let parameters = (axes.into().of(self.ndim())?, keepdims);
        Operation::new("mean", parameters, |b, x, (axes, keepdims)| b.mean(x[0], axes, *keepdims))
            .apply(&[&self.floats()?])
    }

    /// The sum of squared distances from the mean, over the count less `correction`. NaN unless that is positive.
    pub fn var(&self, axes: impl Into<Axes>, correction: f64, keepdims: bool) -> Result<Array> {
        self.spread(axes.into(), correction, keepdims)?.astype(self.dtype().or_float())
    }

    /// The square root of [`Array::var`].
    pub fn std(&self, axes: impl Into<Axes>, correction: f64, keepdims: bool) -> Result<Array> {
        self.spread(axes.into(), correction, keepdims)?.root()?.astype(self.dtype().or_float())
    }

    /// The square root of a sum of squares. At zero, where that has a corner, the gradient is zero and not NaN.
    fn root(&self) -> Result<Array> {
        self.equal(0)?.select(0, self.sqrt()?)
    }

    fn spread(&self, axes: Axes, correction: f64, keepdims: bool) -> Result<Array> {
        let x = self.astype(self.dtype().promote(DType::F32)?)?;
        let count = Size::product(axes.of(x.ndim())?.into_iter().map(|axis| &x.shape()[axis]));
        let freedom = Array::full(&[0; 0], count, x.dtype(), x.device())?.subtract(correction)?;
        let squares = x.subtract(x.mean(axes.clone(), true)?)?.square()?;
        squares.sum(axes, keepdims)?.divide(freedom.greater(0)?.select(&freedom, f64::NAN)?)
    }

    /// The `order`th root of the sum of the magnitudes to that power. Infinite orders give the greatest and the least
    /// magnitude, and zero counts the elements that are not zero.
    pub fn vector_norm(&self, order: f64, axes: impl Into<Axes>, keepdims: bool) -> Result<Array> {
        let wide = self.astype(self.dtype().promote(DType::F32)?)?;
        let sizes = wide.abs()?;
        let norm = match order {
            f64::INFINITY => sizes.max(axes, keepdims),
            f64::NEG_INFINITY => sizes.min(axes, keepdims),
            0.0 => sizes.not_equal(0)?.sum(axes, keepdims),
            1.0 => sizes.sum(axes, keepdims),
            2.0 => wide.square()?.sum(axes, keepdims)?.root(),
            _ => sizes.pow(order)?.sum(axes, keepdims)?.pow(1.0 / order),
        };
        norm?.astype(self.dtype().or_float())
    }

    /// The logarithm of the sum of the exponentials, without overflow.
    pub fn logsumexp(&self, axes: impl Into<Axes>, keepdims: bool) -> Result<Array> {
        let parameters = (axes.into().of(self.ndim())?, keepdims);
        Operation::new("logsumexp", parameters, |b, x, (axes, keepdims)| b.log_sum_exp(x[0], axes, *keepdims))
            .apply(&[&self.floats()?])
    }

    /// The `I64` position of the first least element along an axis, or with none in row-major order. A NaN wins.
    pub fn argmin(&self, along: Option<isize>, keepdims: bool) -> Result<Array> {
        self.choose("argmin", Reducer::Min, along, keepdims)
    }

    /// The same, for the first greatest.
    pub fn argmax(&self, along: Option<isize>, keepdims: bool) -> Result<Array> {
        self.choose("argmax", Reducer::Max, along, keepdims)
    }

    fn choose(&self, name: &'static str, reducer: Reducer, along: Option<isize>, keepdims: bool) -> Result<Array> {
        self.filled(name, along.into())?;
        let Some(along) = along else {
            let position = self.flatten()?.choose(name, reducer, Some(0), false)?;
            return position.reshape(&vec![1; if keepdims { self.ndim() } else { 0 }]);
        };
        let parameters = (reducer, axis(along, self.ndim())?, keepdims);
        Operation::new(name, parameters, |b, x, &(reducer, axis, keep)| b.arg_reduce(reducer, x[0], axis, keep, false))
            .apply(&[self])
    }

    fn reduce(&self, name: &'static str, reducer: Reducer, axes: Axes, keepdims: bool) -> Result<Array> {
        let parameters = (reducer, axes.of(self.ndim())?, keepdims);
        Operation::new(name, parameters, |b, x, (reducer, axes, keepdims)| b.reduce(*reducer, x[0], axes, *keepdims))
            .apply(&[self])
    }

    /// The axes, once they are seen to have elements.
    fn filled(&self, name: &str, axes: Axes) -> Result<Axes> {
        let Some(empty) = axes.of(self.ndim())?.into_iter().find(|&axis| self.shape()[axis] == 0) else {
            return Ok(axes);
        };
        let cause = format!("{name} has nothing to choose from: axis {empty} of {} is empty", size::text(self.shape()));
        Err(Error::new(ErrorKind::Input, cause))
    }

    /// In the dtype that the standard sums it in.
    pub(crate) fn widened(&self) -> Result<Array> {
        self.astype(match self.dtype() {
            dtype if dtype.is_float() => dtype,
            dtype if dtype == DType::Bool || dtype.inner().is_signed_int() => DType::I64,
            _ => DType::U64,
        })
    }

    pub(super) fn floats(&self) -> Result<Array> {
        self.astype(self.dtype().or_float())
    }
}
