//! Scans, sorting and searching.

use super::axes::axis;
use crate::array::operation::Operation;
use crate::array::{Array, Number, Operand, Size};
use crate::{DType, Error, ErrorKind, Result};
use tensmith_graph::{PadMode, Reducer, Scan};

/// About how many times a sort handles each element.
const SORT_PASSES: u64 = 16;

impl Array {
    /// Running sums along an axis, in the dtype of [`Array::sum`]. With `include_initial`, a zero comes first.
    pub fn cumulative_sum(&self, along: isize, include_initial: bool) -> Result<Array> {
        self.scan("cumulative_sum", Reducer::Sum, along, include_initial)
    }

    /// Running products along an axis, in the dtype of [`Array::prod`]. With `include_initial`, a one comes first.
    pub fn cumulative_prod(&self, along: isize, include_initial: bool) -> Result<Array> {
        self.scan("cumulative_prod", Reducer::Product, along, include_initial)
    }

    fn scan(&self, name: &'static str, reducer: Reducer, along: isize, include_initial: bool) -> Result<Array> {
        let parameters = (reducer, axis(along, self.ndim())?, include_initial);
        let scan = Operation::new(name, parameters, |b, x, &(reducer, along, include_initial)| {
            let totals = b.scan(reducer, x[0], along, Scan::default())?;
            let pads: Vec<_> =
                (0..b.rank(totals)).map(|axis| [i64::from(include_initial && axis == along), 0]).collect();
            b.pad(totals, &pads, PadMode::Constant(reducer.identity(b.dtype(totals))))
        });
        scan.apply(&[&self.widened()?])
    }

    /// The elements in order along an axis. NaN is the greatest.
    pub fn sort(&self, along: isize, descending: bool) -> Result<Array> {
        let parameters = (axis(along, self.ndim())?, descending);
        Operation::new("sort", parameters, |b, x, &(axis, descending)| Ok(b.sort(x[0], axis, descending)?.0))
            .work(self.ty().elements() * SORT_PASSES)
            .apply(&[self])
    }

    /// The `I64` positions that sort an axis. Equal elements keep their order, in either direction.
    pub fn argsort(&self, along: isize, descending: bool) -> Result<Array> {
        let parameters = (axis(along, self.ndim())?, descending);
        Operation::new("argsort", parameters, |b, x, &(axis, descending)| b.arg_sort(x[0], axis, descending))
            .work(self.ty().elements() * SORT_PASSES)
            .apply(&[self])
    }

    /// The `k` greatest (or least) elements along an axis, best first, and their `I64` positions.
    pub fn top_k(&self, k: impl Into<Size>, along: isize, largest: bool) -> Result<(Array, Array)> {
        let top = Operation::many("top_k", (axis(along, self.ndim())?, largest), |b, x, &(axis, largest)| {
            b.top_k(x[0], axis, &x.sizes[0], largest).map(|(values, positions)| vec![values, positions])
        });
        let top = top.sizes(vec![k.into()]).work(self.ty().elements() * SORT_PASSES);
        let results = top.apply_many(self.device(), vec![self.clone()])?;
        Ok((results[0].clone(), results[1].clone()))
    }

    /// For each of `values`, how many elements of this rising vector are less, or with `right` not greater.
    pub fn searchsorted(&self, values: impl Into<Operand>, right: bool) -> Result<Array> {
        let values = values.into();
        let dtype = Operand::result_type(&[self.into(), values.clone()])?;
        let inputs = vec![self.astype(dtype)?, values.into_array(dtype, self.device())?.astype(dtype)?];
        Operation::new("searchsorted", right, |b, x, &right| b.search_sorted(x[0], x[1], right))
            .work(inputs[1].ty().elements() * SORT_PASSES)
            .apply_to(inputs)
    }

    /// For each axis, the `I64` positions of the elements that are not zero, in row-major order.
    ///
    /// Their number is a shape, so this call evaluates the array, and `jit` cannot trace it.
    pub fn nonzero(&self) -> Result<Vec<Array>> {
        if self.ndim() == 0 {
            return Err(Error::new(ErrorKind::Input, "nonzero takes at least one axis, not a scalar"));
        }
        let mask = self.astype(DType::Bool)?.flatten()?;
        mask.evaluate()?;
        let count = mask.sum(.., false)?.item().map_err(|error| match error.kind() {
            ErrorKind::Usage => error.context("a shape cannot depend on these elements"),
            _ => error,
        })?;
        let count = if let Number::Int(count) = count { count as usize } else { 0 };
        let mut rest = Operation::new("nonzero", (), |b, x, ()| Ok(b.compact(x[0])?.0)).apply(&[&mask])?;
        rest = rest.get(&[(..count).into()])?;
        rest.evaluate()?;
        let mut positions = Vec::new();
        for extent in self.shape()[1..].iter().rev() {
            positions.push(rest.remainder(extent)?);
            rest = rest.floor_divide(extent)?;
        }
        positions.push(rest);
        positions.reverse();
        Ok(positions)
    }
}
