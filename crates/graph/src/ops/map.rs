//! Elementwise operations.

use super::of;
use crate::error::{Result, ensure};
use crate::verify::result_dtype;
use crate::{Builder, Kind, NodeId, Op};
use tensmith_plan::DType;

impl Builder {
    /// One operation, with NumPy's broadcasting. For `Op::Cast`, use [`Builder::cast`].
    pub fn map(&mut self, op: Op, operands: &[NodeId]) -> Result<NodeId> {
        let dtype = result_dtype(op, &operands.iter().map(|&x| self.dtype(x)).collect::<Vec<_>>())?;
        let mut shape = Vec::new();
        for &x in operands {
            shape = self.common_shape(&shape, &self.shape(x))?;
        }
        let inputs: Vec<_> = operands.iter().map(|&x| self.broadcast(x, &shape)).collect::<Result<_>>()?;
        self.push(Kind::Map(op), &inputs, dtype, shape)
    }

    pub fn cast(&mut self, x: NodeId, dtype: DType) -> Result<NodeId> {
        if self.dtype(x) == dtype { Ok(x) } else { self.push(Kind::Map(Op::Cast), &[x], dtype, self.shape(x)) }
    }

    /// Runs `body` on `x`, in `F32` if it is `F16`: steps in between would overflow or lose too many digits.
    pub fn widened(&mut self, x: NodeId, body: impl FnOnce(&mut Self, NodeId) -> Result<NodeId>) -> Result<NodeId> {
        let dtype = self.dtype(x);
        let wide = self.cast(x, if dtype == DType::F16 { DType::F32 } else { dtype })?;
        let result = body(self, wide)?;
        self.cast(result, dtype)
    }

    pub(crate) fn expect_float(&self, x: NodeId, what: &str) -> Result<()> {
        ensure!(self.dtype(x).is_float(), "{what} takes floats, not {}", self.dtype(x));
        Ok(())
    }

    /// A power with the base's dtype. The exponent may have another.
    pub fn power(&mut self, base: NodeId, exponent: NodeId) -> Result<NodeId> {
        let dtype = self.dtype(base);
        if dtype.is_float() {
            return self.compute(of(base).with(Op::Pow, of(exponent).cast(dtype)));
        }
        let mut power = of(base).cast(DType::F64).with(Op::Pow, of(exponent).cast(DType::F64));
        if self.dtype(exponent).is_int() {
            // A device's `pow` may fall just short of a whole result, which the cast would then truncate.
            let real = self.compute(power)?;
            power = of(exponent).below(0.0).select(real, of(real).then(Op::Round));
        }
        self.compute(power.cast(dtype))
    }

    /// The remainder that takes the divisor's sign.
    pub fn modulo(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        let rest = self.map(Op::Rem, &[a, b])?;
        let opposed = of(rest).below(0.0).with(Op::Xor, of(b).below(0.0));
        let zero = of(rest).then(Op::Abs);
        let signed_zero = of(b).below(0.0).select(zero.clone().then(Op::Neg), zero);
        self.compute(of(rest).equals(0.0).select(signed_zero, opposed.select(of(rest) + b, rest)))
    }

    /// -1, 0 or 1, and NaN for NaN.
    pub fn sign(&mut self, x: NodeId) -> Result<NodeId> {
        self.compute(of(x).above(0.0).select(1.0, of(x).below(0.0).select(-1.0, x)))
    }

    pub fn is_nan(&mut self, x: NodeId) -> Result<NodeId> {
        self.compute(of(x).equals(x).then(Op::Not))
    }
}
