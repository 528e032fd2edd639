//! Running totals, and what is built on them.

use super::{Scatter, of};
use crate::error::{Result, ensure};
use crate::{Builder, Kind, NodeId, Reducer};
use tensmith_plan::DType;

/// Which elements go into each running total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scan {
    /// Those after it, rather than those before.
    pub reverse: bool,
    /// Whether the element itself is left out.
    pub exclusive: bool,
}

impl Builder {
    /// Cumulative sums, products, minima or maxima along an axis.
    pub fn scan(&mut self, reducer: Reducer, x: NodeId, axis: usize, scan: Scan) -> Result<NodeId> {
        let (dtype, Scan { reverse, exclusive }) = (self.dtype(x), scan);
        self.extent(x, axis)?;
        if dtype == DType::Bool {
            ensure!(reducer != Reducer::Sum, "bools cannot be summed; cast them first");
            let bytes = self.cast(x, DType::U8)?;
            let result = self.scan(reducer, bytes, axis, scan)?;
            return self.cast(result, dtype);
        }
        self.widened(x, |b, x| b.push(Kind::Scan { reducer, axis, reverse, exclusive }, &[x], b.dtype(x), b.shape(x)))
    }

    /// The positions at which a vector is not zero, in order and then zeros up to its own length, and how many there
    /// are. Both are `I64`.
    pub fn compact(&mut self, mask: NodeId) -> Result<(NodeId, NodeId)> {
        let shape = self.shape(mask);
        ensure!(shape.len() == 1, "a mask must have one axis here, not shape {}", self.describe(mask));
        let mask = self.cast(mask, DType::Bool)?;
        let ones = self.cast(mask, DType::I64)?;
        let earlier = self.scan(Reducer::Sum, ones, 0, Scan { exclusive: true, ..Scan::default() })?;
        let places = self.compute(of(mask).select(earlier, -1.0))?;
        let (zeros, numbers) = (self.iota(&shape, |_| 0.into())?, self.iota(&shape, |i| i[0].clone())?);
        let positions = self.scatter_rows(zeros, places, numbers, Scatter::Replace)?;
        Ok((positions, self.reduce(Reducer::Sum, ones, &[0], false)?))
    }
}
