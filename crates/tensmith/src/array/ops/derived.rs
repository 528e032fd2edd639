//! Operations that are written with the others.

use super::axes::{Axes, axis};
use crate::array::{Array, Index, Number, Size, size};
use crate::{DType, Error, ErrorKind, Result};

/// Each takes about a kilobyte, however little the whole array does.
const MAX_SLICES: usize = 1 << 20;

impl Array {
    /// Each element `count` times in a row along an axis.
    pub fn repeat(&self, count: impl Into<Size>, along: isize) -> Result<Array> {
        let (along, count) = (axis(along, self.ndim())?, count.into());
        let (mut spread, mut merged) = (self.shape().to_vec(), self.shape().to_vec());
        spread.insert(along + 1, count.clone());
        let spread = self.expand_dims(along as isize + 1)?.broadcast_to(&spread)?;
        merged[along] = &merged[along] * count;
        spread.reshape(&merged)
    }

    /// The same, with a count for each position of the axis. This call evaluates the counts, whose sum is an extent.
    pub fn repeat_each(&self, counts: &Array, along: isize) -> Result<Array> {
        let extent = &self.shape()[axis(along, self.ndim())?];
        if !counts.dtype().inner().is_int() {
            return Err(Error::new(ErrorKind::Type, format!("counts must be integers, not {}", counts.dtype())));
        }
        let counts = counts.broadcast_to(&[extent])?.astype(DType::I64)?;
        let total = counts.to_vec::<i64>()?.into_iter().try_fold(0i64, |total, count| match count {
            0.. => Ok(total.saturating_add(count)),
            _ => Err(Error::new(ErrorKind::Input, format!("an element cannot be repeated {count} times"))),
        })?;
        let ends = counts.cumulative_sum(0, false)?;
        self.take(&ends.searchsorted(Self::iota(total, self.device())?, true)?, along)
    }

    /// Each slice along an axis, without that axis.
    pub fn unstack(&self, along: isize) -> Result<Vec<Array>> {
        let along = axis(along, self.ndim())?;
        let count = self.shape()[along].get()?;
        if count > MAX_SLICES {
            let cause = format!("unstack would make {count} arrays, but the limit is {MAX_SLICES}");
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        (0..count).map(|position| self.along(along, Index::At(position.into()))).collect()
    }

    /// Each element less the one before it along an axis, taken `times` times. For bools, whether the two differ.
    pub fn diff(&self, times: usize, along: isize) -> Result<Array> {
        let (along, mut x) = (axis(along, self.ndim())?, self.clone());
        for _ in 0..times.min(self.shape()[along].known().unwrap_or(times)) {
            let (later, earlier) = (x.along(along, (1..).into())?, x.along(along, (..-1).into())?);
            x = if x.dtype() == DType::Bool { later.not_equal(earlier) } else { later.subtract(earlier) }?;
        }
        Ok(x)
    }

    /// How many elements are not zero, as `I64`.
    pub fn count_nonzero(&self, axes: impl Into<Axes>, keepdims: bool) -> Result<Array> {
        self.astype(DType::Bool)?.sum(axes, keepdims)
    }

    /// Sums of products over these axes of its own, each paired with one of the other's. The result has its other
    /// axes, and then the other's.
    pub fn tensordot(&self, other: &Array, own: impl Into<Axes>, others: impl Into<Axes>) -> Result<Array> {
        let (own, others) = (own.into().of(self.ndim())?, others.into().of(other.ndim())?);
        let extents = |x: &Array, axes: &[usize]| axes.iter().map(|&axis| x.shape()[axis].clone()).collect::<Vec<_>>();
        let rest = |x: &Array, axes: &[usize]| (0..x.ndim()).filter(|axis| !axes.contains(axis)).collect::<Vec<_>>();
        let depth = same_extents("tensordot", &extents(self, &own), &extents(other, &others))?;
        let (left, right) = (rest(self, &own), rest(other, &others));
        let (rows, columns) = (extents(self, &left), extents(other, &right));
        let a = self.permuted([left, own].concat())?.reshape(&[Size::product(&rows), depth.clone()])?;
        let b = other.permuted([others, right].concat())?.reshape(&[depth, Size::product(&columns)])?;
        a.matmul(&b)?.reshape(&[rows, columns].concat())
    }

    /// Dot products along an axis of each. The other axes broadcast.
    pub fn vecdot(&self, other: &Array, along: isize) -> Result<Array> {
        let (a, b) = (self.moveaxis(along, -1)?, other.moveaxis(along, -1)?);
        same_extents("vecdot", &a.shape()[a.ndim() - 1..], &b.shape()[b.ndim() - 1..])?;
        let products = a.multiply(b)?;
        products.sum(-1, false)?.astype(products.dtype())
    }

    /// Whether each element equals some element of `members`.
    pub fn isin(&self, members: &Array) -> Result<Array> {
        if members.size() == 0 {
            return self.equal(self)?.full_like(Number::Bool(false));
        }
        let members = members.flatten()?.sort(0, false)?;
        let nearest = members.searchsorted(self, false)?.minimum(members.size() - 1)?;
        members.take(&nearest, 0)?.equal(self)
    }

    fn along(&self, axis: usize, entry: Index) -> Result<Array> {
        self.get(&[vec![Index::from(..); axis], vec![entry]].concat())
    }
}

/// Their product.
fn same_extents(name: &str, own: &[Size], others: &[Size]) -> Result<Size> {
    if own != others {
        let [own, others] = [own, others].map(size::text);
        return Err(Error::new(ErrorKind::Input, format!("{name} sums over extents that differ: {own} and {others}")));
    }
    Ok(Size::product(own))
}
