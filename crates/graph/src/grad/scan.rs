//! The gradients of running sums, products, minima and maxima.

use super::indexed::Lookup;
use crate::error::Result;
use crate::{Access, Builder, Formula, NodeId, Reducer, Scan, of};
use tensmith_plan::{DType, Scalar, Sym};

impl Builder {
    /// The gradient of `x`, where its scan has the gradient `g`.
    pub(super) fn scan_gradient(
        &mut self,
        reducer: Reducer,
        x: NodeId,
        axis: usize,
        how: Scan,
        mut g: NodeId,
    ) -> Result<NodeId> {
        if reducer == Reducer::Sum {
            return self.scan(reducer, g, axis, Scan { reverse: !how.reverse, ..how });
        }
        if how.exclusive {
            // It is the inclusive scan, one place later.
            let (shape, mut index) = (self.shape(x), Sym::vars(&self.shape(x)));
            index[axis] = &index[axis] + if how.reverse { -1 } else { 1 };
            g = self.padded_view(g, shape, Access { index, padded: vec![axis] }, Scalar::int(self.dtype(g), 0))?;
        }
        let how = Scan { exclusive: false, ..how };
        self.widened(x, |builder, x| {
            let g = builder.cast(g, builder.dtype(x))?;
            match reducer {
                Reducer::Product => builder.running_product_gradient(x, axis, how, g),
                _ => builder.running_extreme_gradient(reducer, x, axis, how, g),
            }
        })
    }

    /// Of elements that tie, the latest gets the gradient.
    fn running_extreme_gradient(
        &mut self,
        reducer: Reducer,
        x: NodeId,
        axis: usize,
        how: Scan,
        g: NodeId,
    ) -> Result<NodeId> {
        let (shape, best) = (self.shape(x), self.scan(reducer, x, axis, how)?);
        let (wins, own) = (self.wins(reducer, x, best)?, self.iota(&shape, |i| i[axis].clone())?);
        let (latest, first) = if how.reverse { (Reducer::Min, &shape[axis] - 1) } else { (Reducer::Max, 0.into()) };
        let first = self.extent_value(&first, DType::I64)?;
        let candidates = self.compute(of(wins).select(own, first))?;
        let positions = self.scan(latest, candidates, axis, how)?;
        let mut index = Sym::vars(&shape);
        index[axis] = Sym::var(shape.len(), &shape[axis]);
        let lookup = Lookup { positions: &[positions], extents: &shape[axis..=axis], checked: false };
        self.scattered(g, &Access::inside(index), Some(lookup), &shape)
    }

    /// An element that is not zero can be divided out of each later product. A zero gets the later products of the other
    /// elements, which matter while those hold at most one more zero.
    fn running_product_gradient(&mut self, x: NodeId, axis: usize, how: Scan, g: NodeId) -> Result<NodeId> {
        let parts = self.split_zeros(x)?;
        let mut running = [0; 3];
        for (part, reducer) in super::reduce::ZERO_SPLIT.into_iter().enumerate() {
            running[part] = self.scan(reducer, parts[part], axis, how)?;
        }
        let [zeros, product, zero] = running;
        let weighted = self.compute(of(g) * product)?;
        let weighted = self.keep_zeros(g, weighted)?;
        let with = |count: f64, value: Formula| of(zeros).equals(count).select(value, 0.0);
        let mut later = |terms: Formula| {
            let terms = self.compute(terms)?;
            self.scan(Reducer::Sum, terms, axis, Scan { reverse: !how.reverse, ..how })
        };
        let usual = later(with(0.0, of(weighted)) + with(1.0, of(weighted) * zero))?;
        let singular = later(with(1.0, of(weighted)) + with(2.0, of(weighted) * zero))?;
        let pairs = later(with(2.0, of(weighted)))?;
        self.compute(of(x).equals(0.0).select(of(singular) - of(parts[2]) * pairs, of(usual) / parts[1]))
    }
}
