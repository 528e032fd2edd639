//! Rotary position embedding.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, NodeId};
use tensmith_plan::Sym;

impl Builder {
    /// Turns pairs of elements of the last axis of `x`. `cos` and `sin` have one element for each pair on their last
    /// axis, and broadcast on the rest. Elements past the pairs are kept as they are.
    ///
    /// A pair is two neighbours if `interleaved`, and otherwise one element from each half.
    pub fn rotary(&mut self, x: NodeId, cos: NodeId, sin: NodeId, interleaved: bool) -> Result<NodeId> {
        let to = &|b: &Self| format!("turn {} by angles of shape {}", b.describe(x), b.describe(cos));
        ensure!(self.rank(x) > 0 && self.rank(cos) > 0, "cannot {}", to(self));
        self.expect_float(x, "a rotary embedding")?;
        let last = self.rank(x) - 1;
        let (size, pairs) = (self.extent(x, last)?, self.extent(cos, self.rank(cos) - 1)?);
        let width = &pairs * 2;
        self.require(&width, &size, to)?;
        let mut angles = self.shape(x);
        angles[last] = pairs.clone();
        // An element's pair, and whether it is the second of it.
        let locate = |i: &Sym| if interleaved { (i / 2, i % 2) } else { (i % &pairs, i / &pairs) };
        let apart = if interleaved { Sym::from(1) } else { pairs.clone() };
        self.widened(x, |b, x| {
            let dtype = b.dtype(x);
            let mut spread = |table| {
                let table = b.cast(table, dtype)?;
                let table = b.broadcast(table, &angles)?;
                b.remap(table, last, width.clone(), |i| locate(i).0)
            };
            let (cos, sin) = (spread(cos)?, spread(sin)?);
            let own = b.remap(x, last, width.clone(), Sym::clone)?;
            let other = b.remap(x, last, width.clone(), |i| {
                let (pair, second) = locate(i);
                (if interleaved { pair * 2 } else { pair }) + (-second + 1) * &apart
            })?;
            let sign = b.iota(std::slice::from_ref(&width), |i| locate(&i[0]).1 * 2 - 1)?;
            let turned = b.compute(of(own) * cos + of(other) * sin * of(sign).cast(dtype))?;
            let rest = b.remap(x, last, &size - &width, |i| i + &width)?;
            b.concat(&[turned, rest], last)
        })
    }
}
