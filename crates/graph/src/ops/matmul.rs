//! Matrix products.

use super::view::broadcast_index;
use crate::error::{Result, ensure};
use crate::verify::result_dtype;
use crate::{Access, Builder, Kind, NodeId, Op};
use tensmith_plan::Sym;

impl Builder {
    /// NumPy's `matmul`: leading axes broadcast, and a vector is a row on the left or a column on the right.
    pub fn matmul(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.matmul_transposed(a, b, [false, false])
    }

    /// The same, with the last two axes of either operand read the other way round.
    pub fn matmul_transposed(&mut self, a: NodeId, b: NodeId, transposed: [bool; 2]) -> Result<NodeId> {
        let to = &|builder: &Self| format!("multiply {} by {}", builder.describe(a), builder.describe(b));
        ensure!(self.rank(a) > 0 && self.rank(b) > 0, "cannot {} as matrices", to(self));
        let left = Factor::new(self.shape(a), !transposed[0]);
        let right = Factor::new(self.shape(b), transposed[1]);
        let depth = self.unify(&left.depth, &right.depth, to)?;
        let mut shape = self.common_shape(&left.batch, &right.batch)?;
        let batch = shape.len();
        shape.extend(left.kept.iter().chain(&right.kept).cloned());
        let vars = Sym::vars(&shape);
        let k = Sym::var(shape.len(), &depth);
        let accesses =
            [left.access(&vars[..batch], vars.get(batch), &k), right.access(&vars[..batch], vars.last(), &k)];
        self.contract([a, b], shape, vec![depth], accesses)
    }

    pub(crate) fn contract(
        &mut self,
        inputs: [NodeId; 2],
        shape: Vec<Sym>,
        extents: Vec<Sym>,
        accesses: [Access; 2],
    ) -> Result<NodeId> {
        let dtype = result_dtype(Op::Mul, &inputs.map(|x| self.dtype(x)))?;
        self.push(Kind::Contract { extents, accesses }, &inputs, dtype, shape)
    }
}

/// The axes of one operand, by what they do.
struct Factor {
    batch: Vec<Sym>,
    /// The rows or columns that reach the result. A vector has none.
    kept: Option<Sym>,
    depth: Sym,
    depth_is_last: bool,
}

impl Factor {
    fn new(mut shape: Vec<Sym>, depth_is_last: bool) -> Self {
        let depth = shape.remove(shape.len().saturating_sub(if depth_is_last { 1 } else { 2 }));
        Self { kept: shape.pop(), batch: shape, depth, depth_is_last }
    }

    fn access(&self, batch: &[Sym], kept: Option<&Sym>, depth: &Sym) -> Access {
        let mut index = broadcast_index(&self.batch, &batch[batch.len() - self.batch.len()..]);
        index.extend(self.kept.as_ref().and(kept).cloned());
        index.insert(if self.depth_is_last { index.len() } else { self.batch.len() }, depth.clone());
        Access::inside(index)
    }
}
