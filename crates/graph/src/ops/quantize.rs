//! Linear quantisation.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op, Reducer};
use tensmith_plan::{DType, Scalar, Sym};

impl Builder {
    /// `x / scale`, as a level of `dtype`: see [`Builder::level`].
    pub fn quantize(&mut self, x: NodeId, scale: NodeId, zero: Option<NodeId>, dtype: DType) -> Result<NodeId> {
        let steps = self.steps_of(x, scale)?;
        self.level(steps, zero, dtype)
    }

    /// `x / scale` as `F32`, divided in the scale's own precision.
    pub fn steps_of(&mut self, x: NodeId, scale: NodeId) -> Result<NodeId> {
        let own = self.dtype(scale);
        let precision = if own.is_float() && own.size() > 1 { own } else { DType::F32 };
        self.compute((of(x).cast(precision) / of(scale).cast(precision)).cast(DType::F32))
    }

    /// An `F32` rounded with ties to even, plus `zero`, held to the range of `dtype`.
    pub fn level(&mut self, steps: NodeId, zero: Option<NodeId>, dtype: DType) -> Result<NodeId> {
        let fits = if dtype.is_float() { dtype.size() == 1 } else { dtype.is_int() && dtype.size() <= 2 };
        ensure!(fits, "quantised values are integers of up to 16 bits or floats of up to 8, not {dtype}");
        let mut level = if dtype.is_float() { of(steps) } else { of(steps).then(Op::Round) };
        if let Some(zero) = zero {
            level = level + of(zero).cast(DType::F32);
        }
        let level = self.compute(level)?;
        self.saturate(level, dtype)
    }

    /// A cast to a dtype of up to 16 bits, in which a value that is too large becomes the largest finite one.
    pub fn saturate(&mut self, x: NodeId, dtype: DType) -> Result<NodeId> {
        let (low, high) = match dtype.float_format() {
            Some(format) => (-format.decode(format.largest()), format.decode(format.largest())),
            None => (Scalar::lowest(dtype).as_f64(), Scalar::highest(dtype).as_f64()),
        };
        self.compute(of(x).cast(self.real_dtype(x)).clamp(low, high).cast(dtype))
    }

    /// The magnitude of `x` as `F8E8M0`. With no direction it is the nearest power of two, and ties go up.
    pub fn power_of_two(&mut self, x: NodeId, up: Option<bool>, saturate: bool) -> Result<NodeId> {
        let (dtype, size) = (DType::F8E8M0, self.compute(of(x).cast(DType::F32).then(Op::Abs))?);
        let held = self.compute(of(size).clamp(Scalar::lowest(dtype).as_f64(), Scalar::highest(dtype).as_f64()))?;
        let near = self.compute(of(held).cast(dtype).cast(DType::F32))?;
        let power = match up {
            Some(true) => of(near).below(held).select(of(near) * 2.0, near),
            Some(false) => of(near).above(held).select(of(near) * 0.5, near),
            None => of(near),
        };
        self.compute(if saturate { power } else { of(held).equals(size).select(power, f64::NAN) }.cast(dtype))
    }

    /// `x` as `U8` over its own range widened to hold zero, then the scale and the zero point of that.
    pub fn quantize_dynamically(&mut self, x: NodeId) -> Result<[NodeId; 3]> {
        self.expect_float(x, "dynamic quantisation")?;
        let x = self.cast(x, DType::F32)?;
        let reach = self.reach(x)?;
        let mut end = |i: i64| self.view(reach, Vec::new(), vec![i.into()]);
        let (above, below) = (end(0)?, end(1)?);
        let span = self.compute(of(above) + below)?;
        let scale = self.compute(of(span).equals(0.0).select(1.0, of(span) / 255.0))?;
        let zero = self.quantize(below, scale, None, DType::U8)?;
        Ok([self.quantize(x, scale, Some(zero), DType::U8)?, scale, zero])
    }

    /// How far an `F32` tensor reaches above zero and below it, as a vector of two.
    ///
    /// Both are one reduction, over rows first. It compares bits, which order positive floats as integers and are
    /// much quicker to compare than floats that may be NaN.
    fn reach(&mut self, x: NodeId) -> Result<NodeId> {
        let mut shape = self.shape(x);
        let width =
            shape.pop_if(|last| last.range().0 >= 64).unwrap_or_else(|| Sym::product(&std::mem::take(&mut shape)));
        let (bits, signs) =
            (self.bitcast(x, DType::I32)?, self.iota(&[2.into(), 1.into(), 1.into()], |i| i[0].clone())?);
        let bits = self.reshape(bits, &[Sym::product(&shape), width])?;
        let both = self.compute(of(bits).with(Op::Xor, of(signs).cast(DType::I32) * f64::from(i32::MIN)))?;
        let rows = self.reduce(Reducer::Max, both, &[2], false)?;
        let most = self.reduce(Reducer::Max, rows, &[1], false)?;
        let most = self.compute(of(most).with(Op::Max, 0.0))?;
        self.bitcast(most, DType::F32)
    }

    /// `x - zero` as `I32`, which is what an integer product multiplies.
    pub fn centred(&mut self, x: NodeId, zero: Option<NodeId>) -> Result<NodeId> {
        let dtype = self.dtype(x);
        ensure!(dtype.is_byte(), "an integer product takes u8 or i8, not {dtype}");
        let Some(zero) = zero else { return self.cast(x, DType::I32) };
        ensure!(self.dtype(zero) == dtype, "a zero point is {}, but its tensor is {dtype}", self.dtype(zero));
        let zero = self.cast(zero, DType::I32)?;
        let zero = self.broadcast(zero, &self.shape(x))?;
        self.compute(of(x).cast(DType::I32) - zero)
    }

    /// `(x - zero) * scale`, as `dtype`.
    pub fn dequantize(&mut self, x: NodeId, scale: NodeId, zero: Option<NodeId>, dtype: DType) -> Result<NodeId> {
        let mut level = of(x).cast(DType::F32);
        if let Some(zero) = zero {
            level = level - of(zero).cast(DType::F32);
        }
        self.compute((level * of(scale).cast(DType::F32)).cast(dtype))
    }

    /// Makes a scale or zero point broadcast against `x`. It has one value in all, or one for each position on `axis`,
    /// or, if `block` is positive, the shape of `x` but with one value for each block of that many positions.
    pub fn quantization_parameter(&mut self, values: NodeId, x: NodeId, axis: usize, block: i64) -> Result<NodeId> {
        if self.shape(values).iter().all(|extent| extent.is(1)) {
            return self.without_axes(values);
        }
        let extent = self.extent(x, axis)?;
        let to = &|b: &Self| format!("scale axis {axis} of {} by {}", b.describe(x), b.describe(values));
        ensure!(self.rank(values) == if block > 0 { self.rank(x) } else { 1 }, "cannot {}", to(self));
        if block > 0 {
            self.unify(&self.extent(values, axis)?, &extent.ceil_div(block), to)?;
            return self.remap(values, axis, extent, |i| i / block);
        }
        self.unify(&self.extent(values, 0)?, &extent, to)?;
        let mut shape = vec![1.into(); self.rank(x)];
        shape[axis] = extent;
        self.place(values, shape, [axis])
    }
}
