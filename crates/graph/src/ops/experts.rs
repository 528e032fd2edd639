//! Products where each row picks its own matrices, as in a mixture of experts.

use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op, Reducer};

/// About how many times faster a multiply runs in a tiled product than on weights that are read for one row.
const TILED_GAIN: i64 = 16;

impl Builder {
    /// `result[m, s] = x[m] @ weights[groups[m, s]]`, with each matrix read the other way round if `transposed`.
    pub fn grouped_matmul(&mut self, x: NodeId, weights: NodeId, groups: NodeId, transposed: bool) -> Result<NodeId> {
        let to = &|b: &Self| {
            let [x, weights, groups] = [x, weights, groups].map(|operand| b.describe(operand));
            format!("multiply {x} by the matrices of {weights} that {groups} picks")
        };
        ensure!([x, weights, groups].map(|operand| self.rank(operand)) == [2, 3, 2], "cannot {}", to(self));
        let weights = self.transpose(weights, if transposed { &[0, 2, 1] } else { &[0, 1, 2] })?;
        let (left, right, picks) = (self.shape(x), self.shape(weights), self.shape(groups));
        let rows = self.unify(&left[0], &picks[0], to)?;
        self.unify(&left[1], &right[1], to)?;
        if right[0].is_at_most(&picks[1] * TILED_GAIN) && (&right[0] + 1).is_at_most(&rows * &picks[1]) {
            let all = self.einsum("mk,gkn->mgn", &[x, weights])?;
            let groups = self.place(groups, vec![rows, picks[1].clone(), right[2].clone()], [0, 1])?;
            return self.gather_elements(all, groups, 1);
        }
        self.widened(x, |b, x| {
            let picked = b.gather(weights, groups, 0)?;
            let (picked, x) = (b.cast(picked, b.dtype(x))?, b.place(x, b.shape(picked), [0, 2])?);
            let terms = b.map(Op::Mul, &[x, picked])?;
            b.reduce(Reducer::Sum, terms, &[2], false)
        })
    }
}
