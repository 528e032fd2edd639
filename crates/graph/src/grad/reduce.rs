//! The gradients of reductions.

use crate::error::Result;
use crate::{Access, Builder, Kind, NodeId, Op, Reducer, of};
use tensmith_plan::{DType, Scalar, Sym};

/// How each part that [`Builder::split_zeros`] gives is combined over the factors of a product.
pub const ZERO_SPLIT: [Reducer; 3] = [Reducer::Sum, Reducer::Product, Reducer::Sum];

/// A reduction's geometry.
struct Window<'a> {
    shape: &'a [Sym],
    space: &'a [Sym],
    access: &'a Access,
}

impl Builder {
    /// The gradient of the input of the reduction `y`, whose own gradient is `g`.
    pub(super) fn reduce_gradient(
        &mut self,
        reducer: Reducer,
        access: &Access,
        y: NodeId,
        g: NodeId,
    ) -> Result<NodeId> {
        let (x, shape, space) = (self.node(y).inputs[0], self.shape(y), self.node(y).space());
        let window = Window { shape: &shape, space: &space, access };
        let terms = match reducer {
            Reducer::Sum => g,
            Reducer::Product => self.widened(x, |builder, x| builder.product_terms(&window, x, g))?,
            Reducer::Min | Reducer::Max => self.widened(x, |builder, wide| {
                // A half that is computed in the same kernel has not been rounded, and might not equal a stored `y`.
                let best = if wide == x { y } else { builder.combined(&window, reducer, wide)? };
                builder.extreme_terms(&window, reducer, wide, best, g)
            })?,
        };
        self.transposed(&[self.leading(terms)], &space, access, &self.shape(x))
    }

    /// Elements that tie share the gradient equally.
    fn extreme_terms(&mut self, at: &Window, reducer: Reducer, x: NodeId, best: NodeId, g: NodeId) -> Result<NodeId> {
        let dtype = self.dtype(x);
        let (values, peak) = (self.seen(at, x, reducer.identity(dtype))?, self.repeated(at, best)?);
        let wins = self.wins(reducer, values, peak)?;
        let counted = self.cast(wins, dtype)?;
        let winners = self.reduce(Reducer::Sum, counted, &Vec::from_iter(at.shape.len()..at.space.len()), false)?;
        let share = self.compute(of(g).cast(dtype) / of(winners).with(Op::Max, 1.0))?;
        let share = self.repeated(at, share)?;
        self.compute(of(wins).select(share, 0.0))
    }

    /// Whether an element is as good as the best. All are, if that is NaN.
    pub(super) fn wins(&mut self, reducer: Reducer, x: NodeId, best: NodeId) -> Result<NodeId> {
        self.compute(if reducer == Reducer::Max { of(x).below(best) } else { of(x).above(best) }.then(Op::Not))
    }

    fn product_terms(&mut self, at: &Window, x: NodeId, g: NodeId) -> Result<NodeId> {
        let (mut wholes, mut parts) = ([0; 3], self.split_zeros(x)?);
        for (part, reducer) in ZERO_SPLIT.into_iter().enumerate() {
            let whole = self.combined(at, reducer, parts[part])?;
            wholes[part] = self.repeated(at, whole)?;
            parts[part] = self.seen(at, parts[part], reducer.identity(self.dtype(whole)))?;
        }
        let g = self.repeated(at, g)?;
        self.times_others(g, wholes, parts)
    }

    /// `g` times all the factors of a product but one, found without dividing by a zero. `own` are the parts that
    /// [`Builder::split_zeros`] gives for that one, and `wholes` are those of all factors, combined by [`ZERO_SPLIT`].
    pub(super) fn times_others(&mut self, g: NodeId, wholes: [NodeId; 3], own: [NodeId; 3]) -> Result<NodeId> {
        let (count, g) = (self.map(Op::Sub, &[wholes[0], own[0]])?, self.cast(g, self.dtype(own[1]))?);
        let zeros = of(count).equals(0.0).select(1.0, of(count).equals(1.0).select(of(wholes[2]) - own[2], 0.0));
        let terms = self.compute(of(g) * (of(wholes[1]) / own[1] * zeros))?;
        self.keep_zeros(g, terms)
    }

    /// One where `x` is zero, as an integer; `x` with ones for its zeros; and `x` with zeros for all else.
    ///
    /// The last is all zeros, but has a derivative. A sum of it stands for a product of one zero, and with that the
    /// second derivative of a product is right too.
    pub(super) fn split_zeros(&mut self, x: NodeId) -> Result<[NodeId; 3]> {
        let is_zero = self.compute(of(x).equals(0.0))?;
        let (nonzero, zero) = (self.compute(of(is_zero).select(1.0, x))?, self.compute(of(is_zero).select(x, 0.0))?);
        Ok([self.cast(is_zero, DType::I32)?, nonzero, zero])
    }

    /// The element of `x` that each point of the space reads.
    fn seen(&mut self, at: &Window, x: NodeId, fill: Scalar) -> Result<NodeId> {
        self.padded_view(x, at.space.to_vec(), at.access.clone(), fill)
    }

    /// The result that each point of the space belongs to.
    fn repeated(&mut self, at: &Window, result: NodeId) -> Result<NodeId> {
        self.spread(self.leading(result), at.space)
    }

    fn combined(&mut self, at: &Window, reducer: Reducer, x: NodeId) -> Result<NodeId> {
        let kind = Kind::Reduce { reducer, extents: at.space[at.shape.len()..].to_vec(), access: at.access.clone() };
        self.push(kind, &[x], self.dtype(x), at.shape.to_vec())
    }
}
