//! Linear quantisation.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op};
use tensmith_plan::{DType, Scalar};

impl Builder {
    /// `x / scale` rounded with ties to even, plus `zero`, held to the range of `dtype`.
    pub fn quantize(&mut self, x: NodeId, scale: NodeId, zero: Option<NodeId>, dtype: DType) -> Result<NodeId> {
        ensure!(dtype.is_int() && dtype.size() <= 2, "quantised values are integers of 8 or 16 bits, not {dtype}");
        let precision = if self.dtype(scale).is_float() { self.dtype(scale) } else { DType::F32 };
        let mut level = (of(x).cast(precision) / of(scale).cast(precision)).cast(DType::F32).then(Op::Round);
        if let Some(zero) = zero {
            level = level + of(zero).cast(DType::F32);
        }
        self.compute(level.clamp(Scalar::lowest(dtype).as_f64(), Scalar::highest(dtype).as_f64()).cast(dtype))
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
            return self.reshape(values, &[0; 0]);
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
