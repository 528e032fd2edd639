//! Determinants, by Gaussian elimination with the largest pivot of each column.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op, Reducer};
use tensmith_plan::{DType, Scalar, Sym};

/// The most rows. Each is a few kernels of its own.
const MAX_ROWS: i64 = 64;

impl Builder {
    /// Of each matrix in the last two axes.
    pub fn determinant(&mut self, x: NodeId) -> Result<NodeId> {
        let (shape, to) = (self.shape(x), &|b: &Self| format!("take the determinant of {}", b.describe(x)));
        let [batch @ .., rows, columns] = &shape[..] else { return Err(crate::Error(format!("cannot {}", to(self)))) };
        self.expect_float(x, "a determinant")?;
        let size = self.unify(rows, columns, to)?.as_const().unwrap_or(i64::MAX);
        ensure!(size <= MAX_ROWS, "cannot {}: the number of rows must be fixed, and at most {MAX_ROWS}", to(self));
        let (row, column) = (batch.len(), batch.len() + 1);
        self.widened(x, |b, mut rest| {
            let mut product = b.scalar(Scalar::int(b.dtype(rest), 1))?;
            for left in (0..size).rev() {
                let first = |b: &mut Self, x, axis| b.remap(x, axis, 1.into(), |_| 0.into());
                let others = |b: &mut Self, x, axis| b.remap(x, axis, left.into(), |i| i + 1);
                let sizes = first(b, rest, column)?;
                let sizes = b.map(Op::Abs, &[sizes])?;
                let best = b.arg_reduce(Reducer::Max, sizes, row, true, false)?;
                let chosen = b.broadcast(best, &[batch, &[1.into(), (left + 1).into()]].concat())?;
                let chosen = b.gather_elements(rest, chosen, row)?;
                let pivot = first(b, chosen, column)?;
                product = b.compute(of(product) * of(best).equals(0.0).select(pivot, of(pivot).then(Op::Neg)))?;
                if left > 0 {
                    let (top, below) = (first(b, rest, row)?, others(b, rest, row)?);
                    let places = b.counting(&[left.into(), 1.into()], 0, DType::I64)?;
                    let swapped = b.compute((of(places) + 1.0).equals(best).select(top, below))?;
                    let factors = of(pivot).equals(0.0).select(0.0, of(first(b, swapped, column)?) / pivot);
                    let (kept, taken) = (others(b, swapped, column)?, others(b, chosen, column)?);
                    rest = b.compute(of(kept) - factors * taken)?;
                }
            }
            let product = b.broadcast(product, &[batch, &[Sym::from(1), Sym::from(1)]].concat())?;
            b.squeeze(product, &[row, column])
        })
    }
}
