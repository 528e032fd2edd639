//! Tensors made from indices and extents.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, Kind, NodeId, Op};
use tensmith_plan::sym::MAX_DIM;
use tensmith_plan::{DType, Scalar, Sym, Tensor};

impl Builder {
    /// An `I64` tensor whose elements are `value` of their own index.
    pub fn iota(&mut self, shape: &[Sym], value: impl FnOnce(&[Sym]) -> Sym) -> Result<NodeId> {
        self.push(Kind::Iota(value(&Sym::vars(shape))), &[], DType::I64, shape.to_vec())
    }

    /// Each element's position on one axis.
    pub fn counting(&mut self, shape: &[Sym], axis: usize, dtype: DType) -> Result<NodeId> {
        let positions = self.iota(shape, |i| i[axis].clone())?;
        self.cast(positions, dtype)
    }

    /// The `I64` vector of the numbers below `count`.
    pub fn positions(&mut self, count: &Sym) -> Result<NodeId> {
        self.counting(std::slice::from_ref(count), 0, DType::I64)
    }

    /// One value throughout. The extents must be those of other tensors, since none is checked for being negative.
    pub fn filled(&mut self, dtype: DType, shape: &[Sym], value: f64) -> Result<NodeId> {
        let value = self.scalar(Scalar::float(dtype, value))?;
        self.view(value, shape.to_vec(), Vec::new())
    }

    /// An extent, or any expression of the free dimensions, as a tensor with no axes.
    pub fn extent_value(&mut self, value: &Sym, dtype: DType) -> Result<NodeId> {
        if let Some(value) = value.as_const() {
            return self.scalar(Scalar::int(dtype, value.into()));
        }
        let value = self.iota(&[], |_| value.clone())?;
        self.cast(value, dtype)
    }

    /// Extents as an `I64` vector.
    pub fn extent_vector(&mut self, values: &[Sym]) -> Result<NodeId> {
        if let Some(values) = values.iter().map(Sym::as_const).collect::<Option<Vec<_>>>() {
            return self.constant(Tensor::from_slice(&[values.len()], &values)?);
        }
        let parts: Vec<_> =
            values.iter().map(|value| self.iota(&[1.into()], |_| value.clone())).collect::<Result<_>>()?;
        self.concat(&parts, 0)
    }

    /// From `start` in steps of `step` up to but not including `limit`. The three are tensors of one element.
    pub fn range(&mut self, start: NodeId, limit: NodeId, step: NodeId) -> Result<NodeId> {
        let dtype = self.dtype(start);
        let [start, limit, step] = [start, limit, step].map(|x| self.without_axes(x));
        let bounds = [start?, limit?, step?];
        bounds.iter().try_for_each(|&x| self.check_followed(x))?;
        let numbers = bounds.map(|x| self.known_numbers(x).map(|values| values[0].as_f64()));
        ensure!(numbers[2] != Some(0.0), "the step of a range must not be zero");
        if let [Some(start), Some(limit), Some(step)] = bounds.map(|x| self.known_integers(x)?.pop())
            && let Some(step) = step.as_const()
        {
            let span = self.greater(&((limit - &start) * step.signum()), &0.into());
            ensure!(!span.is(i64::MAX), "the range from {} is longer than a 64-bit integer counts", self.text(&start));
            let length = match span.as_const() {
                Some(span) => Sym::from((span as u64).div_ceil(step.unsigned_abs()) as i64),
                None => span.ceil_div(step.saturating_abs().min(MAX_DIM)),
            };
            let values = self.iota(&[length], |i| &i[0] * step + start)?;
            return self.cast(values, dtype);
        }
        let [Some(start), Some(limit), Some(step)] = numbers else { return self.range_by(bounds) };
        let finite = [start, limit, step].iter().all(|bound| bound.is_finite());
        ensure!(finite, "the range from {start} to {limit} in steps of {step} has no length");
        let length = ((limit - start) / step).ceil().max(0.0) as i64;
        let steps = self.positions(&length.into())?;
        let wide = if dtype.is_float() { self.real_dtype(bounds[0]) } else { dtype };
        self.compute((of(steps).cast(wide) * step + start).cast(dtype))
    }

    /// Keeps the elements of the last two axes on and above a diagonal (or on and below it), and zeroes the rest.
    /// `diagonal` is a tensor of one integer, which counts upwards from the main diagonal.
    pub fn triangle(&mut self, x: NodeId, diagonal: NodeId, upper: bool) -> Result<NodeId> {
        let shape = self.shape(x);
        ensure!(shape.len() >= 2, "a tensor of shape {} has no triangle", self.describe(x));
        let height = self.iota(&shape[shape.len() - 2..], |i| &i[1] - &i[0])?;
        let diagonal = self.without_axes(diagonal)?;
        let kept = self.map(Op::LessEqual, &if upper { [diagonal, height] } else { [height, diagonal] })?;
        self.compute(of(kept).select(x, 0.0))
    }
}
