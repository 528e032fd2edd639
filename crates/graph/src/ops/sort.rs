//! Sorting and searching. NaN is greater than every number, and the two zeros are equal.

use super::of;
use crate::error::{Result, ensure};
use crate::limits::MAX_SORTED;
use crate::{Access, Builder, Kind, NodeId, Op};
use tensmith_plan::{DType, Scalar, Sym};

impl Builder {
    /// The `I64` positions that put an axis in order. Equal elements keep their order, in either direction.
    pub fn arg_sort(&mut self, x: NodeId, axis: usize, descending: bool) -> Result<NodeId> {
        let (length, mut order) = (self.extent(x, axis)?, Vec::from_iter(0..self.rank(x)));
        self.require(length, MAX_SORTED, &|b| format!("sort axis {axis} of {} within the limit", b.describe(x)))?;
        order.swap(axis, self.rank(x) - 1);
        let rows = self.transpose(x, &order)?;
        let keys = self.order_keys(rows)?;
        let keys = if descending { self.map(Op::Not, &[keys])? } else { keys };
        let positions = self.push(Kind::Sort, &[keys], DType::I64, self.shape(keys))?;
        self.transpose(positions, &order)
    }

    /// The elements in order, and the positions that they came from.
    pub fn sort(&mut self, x: NodeId, axis: usize, descending: bool) -> Result<(NodeId, NodeId)> {
        self.top_k(x, axis, &self.extent(x, axis)?, descending)
    }

    /// The `k` greatest (or least) elements along an axis, best first, and their positions.
    pub fn top_k(&mut self, x: NodeId, axis: usize, k: &Sym, largest: bool) -> Result<(NodeId, NodeId)> {
        let length = self.extent(x, axis)?;
        let to = &|b: &Self| format!("take {} elements along axis {axis} of {}", b.text(k), b.describe(x));
        self.require(0, k, to)?;
        self.require(k, &length, to)?;
        let positions = self.arg_sort(x, axis, largest)?;
        let positions = self.remap(positions, axis, k.clone(), Sym::clone)?;
        Ok((self.gather_inside(x, positions, axis)?, positions))
    }

    /// For each of `values`, as `I64`, how many elements of an ascending vector are less, or if `right`, not greater.
    pub fn search_sorted(&mut self, sorted: NodeId, values: NodeId, right: bool) -> Result<NodeId> {
        let (dtype, shape) = (self.dtype(sorted), self.shape(values));
        ensure!(self.rank(sorted) == 1, "only a vector can be searched, not shape {}", self.describe(sorted));
        ensure!(self.dtype(values) == dtype, "cannot search for {} among {dtype}", self.dtype(values));
        let length = self.extent(sorted, 0)?;
        self.require(&length, MAX_SORTED, &|b| format!("search {} elements within the limit", b.describe(sorted)))?;
        // Even an empty vector needs an element to read.
        let extent = self.greater(&length, &1.into());
        let access = Access { index: vec![Sym::var(0, &extent)], padded: vec![0] };
        let sorted = self.padded_view(sorted, vec![extent.clone()], access, Scalar::int(dtype, 0))?;
        let [count, last] = [length.clone(), &extent - 1].map(|value| self.extent_value(&value, DType::I32));
        let (count, last, wanted) = (count?, last?, self.order_keys(values)?);
        let mut found = self.filled(DType::I32, &shape, 0.0)?;
        for bit in (0..=length.range().1.clamp(1, MAX_SORTED).ilog2()).rev() {
            let step = f64::from(1 << bit);
            let probe = self.compute(of(found) + (step - 1.0))?;
            let position = self.map(Op::Min, &[probe, last])?;
            let element = self.entries(sorted, position)?;
            let before = of(self.order_keys(element)?).with(if right { Op::LessEqual } else { Op::Less }, wanted);
            found = self.compute(before.with(Op::And, of(probe).below(count)).select(of(found) + step, found))?;
        }
        self.cast(found, DType::I64)
    }

    /// `U32` or `U64` numbers that are in the same order as the elements.
    fn order_keys(&mut self, x: NodeId) -> Result<NodeId> {
        let dtype = self.dtype(x);
        let [key, signed, float] = match dtype.size() {
            8 => [DType::U64, DType::I64, DType::F64],
            _ => [DType::U32, DType::I32, DType::F32],
        };
        let ordered = if dtype.is_float() {
            let x = self.cast(x, float)?;
            let (bits, most) = (self.bitcast(x, signed)?, self.scalar(Scalar::highest(signed))?);
            let magnitude = self.map(Op::And, &[bits, most])?;
            let number = of(bits).below(0.0).select(of(magnitude).then(Op::Neg), magnitude);
            of(x).equals(x).select(number, most)
        } else if dtype.is_signed_int() {
            of(x).cast(signed)
        } else {
            return self.cast(x, key);
        };
        let sign = self.scalar(Scalar::lowest(signed))?;
        self.compute(ordered.with(Op::Xor, sign).cast(key))
    }
}
