//! Elementwise operations.

use crate::error::{Result, ensure};
use crate::verify::result_dtype;
use crate::{Builder, Kind, NodeId, Op};
use tensmith_plan::DType;

impl Builder {
    /// One operation, with NumPy's broadcasting. The two casts have methods of their own.
    pub fn map(&mut self, op: Op, operands: &[NodeId]) -> Result<NodeId> {
        let dtype = result_dtype(op, &operands.iter().map(|&x| self.dtype(x)).collect::<Vec<_>>())?;
        let shape = self.common_shape_of(operands)?;
        let inputs: Vec<_> = operands.iter().map(|&x| self.broadcast(x, &shape)).collect::<Result<_>>()?;
        self.push(Kind::Map(op), &inputs, dtype, shape)
    }

    pub fn cast(&mut self, x: NodeId, dtype: DType) -> Result<NodeId> {
        if self.dtype(x) == dtype { Ok(x) } else { self.push(Kind::Map(Op::Cast), &[x], dtype, self.shape(x)) }
    }

    /// The same bits as another dtype of that size.
    pub fn bitcast(&mut self, x: NodeId, dtype: DType) -> Result<NodeId> {
        let from = self.dtype(x);
        ensure!(from.size() == dtype.size(), "the bits of {from} cannot be read as {dtype}, which has another size");
        if from.is_float() == dtype.is_float() {
            return self.cast(x, dtype);
        }
        self.push(Kind::Map(Op::Bitcast), &[x], dtype, self.shape(x))
    }

    /// The float that arithmetic on `x` is done in.
    pub fn real_dtype(&self, x: NodeId) -> DType {
        if self.dtype(x) == DType::F64 { DType::F64 } else { DType::F32 }
    }

    /// Runs `body` on `x`, in `F32` if it is a narrower float: steps in between would overflow or lose too many digits.
    pub fn widened(&mut self, x: NodeId, body: impl FnOnce(&mut Self, NodeId) -> Result<NodeId>) -> Result<NodeId> {
        let dtype = self.dtype(x);
        let wide = self.cast(x, if dtype.is_float() { self.real_dtype(x) } else { dtype })?;
        let result = body(self, wide)?;
        self.cast(result, dtype)
    }

    pub(crate) fn expect_float(&self, x: NodeId, what: &str) -> Result<()> {
        ensure!(self.dtype(x).is_float(), "{what} takes floats, not {}", self.dtype(x));
        Ok(())
    }
}
