//! The transpose of reading through an index map: each element gets the sum over the points that read it.

use super::preimage::{Bound, Preimage, preimage};
use crate::error::Result;
use crate::{Access, Builder, Kind, NodeId, Op, Reducer};
use tensmith_plan::sym::Atom;
use tensmith_plan::{Scalar, Sym};

/// A factor of what each point of a space contributes: the element of a node that an access reads there.
#[derive(Clone)]
pub struct Factor {
    pub node: NodeId,
    pub access: Access,
}

impl Builder {
    /// A node whose axes are the first variables of a space.
    pub(super) fn leading(&self, node: NodeId) -> Factor {
        Factor { node, access: Access::inside(Sym::vars(&self.shape(node))) }
    }

    /// A tensor of that `shape`. Each element is the sum of the product of one or two factors over the points of
    /// `space` at which `access` reads it.
    pub(super) fn transposed(
        &mut self,
        factors: &[Factor],
        space: &[Sym],
        access: &Access,
        shape: &[Sym],
    ) -> Result<NodeId> {
        if space.iter().chain(shape).any(|extent| extent.is(0)) {
            return self.filled(self.dtype(factors[0].node), shape, 0.0);
        }
        let Some(found) = preimage(space, &access.index, shape) else {
            // The variables that the index leaves out are summed first, so that less is scattered.
            let used: Vec<usize> = (0..space.len()).filter(|&var| access.uses(var)).collect();
            let (vars, mut renamed) = (Sym::vars(space), vec![Sym::default(); space.len()]);
            let (index, extents): (Vec<_>, Vec<_>) = used.iter().map(|&v| (vars[v].clone(), space[v].clone())).unzip();
            used.iter().zip(Sym::vars(&extents)).for_each(|(&var, new)| renamed[var] = new);
            let terms = self.transposed(factors, space, &Access::inside(index), &extents)?;
            let access = Access { index: access.at(&renamed), padded: access.padded.clone() };
            return self.scattered(terms, &access, None, shape);
        };
        let sums = self.sum_over(factors, &found)?;
        let padded = (0..found.shape.len()).filter(|&axis| !self.is_inside(&found.position[axis], &found.shape[axis]));
        let sums = Factor { node: sums, access: Access { padded: padded.collect(), index: found.position } };
        let sums = self.bounded(sums, &found.reached)?;
        self.spread(sums, shape)
    }

    fn sum_over(&mut self, factors: &[Factor], found: &Preimage) -> Result<NodeId> {
        let mut factors: Vec<Factor> = factors.iter().map(|factor| self.moved(factor, found)).collect();
        let mut bounds = vec![Vec::new(); factors.len()];
        for bound in &found.bounds {
            let is_padding = |factor: &Factor| {
                let (Access { index, padded }, shape) = (&factor.access, self.shape(factor.node));
                padded.iter().any(|&axis| index[axis] == bound.index && shape[axis] == bound.extent)
            };
            // A bound must not make a factor depend on more of the result's axes, or rows would become batches.
            let suits = |factor: &Factor| (0..found.shape.len()).all(|v| !bound.index.uses(v) || factor.access.uses(v));
            if !factors.iter().any(is_padding) {
                bounds[factors.iter().rposition(suits).unwrap_or(0)].push(bound.clone());
            }
        }
        for (factor, bounds) in factors.iter_mut().zip(bounds) {
            *factor = self.bounded(factor.clone(), &bounds)?;
        }
        let (shape, extents) = (found.shape.clone(), found.extents.clone());
        match &factors[..] {
            [only] if extents.is_empty() => self.spread(only.clone(), &shape),
            [a, b] if extents.is_empty() => {
                let operands = [self.spread(a.clone(), &shape)?, self.spread(b.clone(), &shape)?];
                self.map(Op::Mul, &operands)
            }
            [a, b] => self.contract([a.node, b.node], shape, extents, [a.access.clone(), b.access.clone()]),
            _ => {
                let Factor { node, access } = factors.swap_remove(0);
                self.push(Kind::Reduce { reducer: Reducer::Sum, extents, access }, &[node], self.dtype(node), shape)
            }
        }
    }

    /// The factor in the new variables. Where a bound fails, its index may leave an axis that it used to stay within.
    fn moved(&self, factor: &Factor, found: &Preimage) -> Factor {
        let (index, shape) = (factor.access.at(&found.point), self.shape(factor.node));
        let may_leave = |axis: &usize| {
            (factor.access.padded.contains(axis) || !found.bounds.is_empty())
                && !self.is_inside(&index[*axis], &shape[*axis])
        };
        Factor { node: factor.node, access: Access { padded: (0..index.len()).filter(may_leave).collect(), index } }
    }

    /// The factor with zero wherever a bound fails. Each bound is a padded axis along which the node is repeated.
    fn bounded(&mut self, Factor { node, mut access }: Factor, bounds: &[Bound]) -> Result<Factor> {
        let (mut shape, index) = (self.shape(node), Sym::vars(&self.shape(node)));
        for bound in bounds {
            access.padded.push(shape.len());
            access.index.push(bound.index.clone());
            shape.push(bound.extent.clone());
        }
        Ok(Factor { node: self.view(node, shape, index)?, access })
    }

    /// The factor at each point of a space.
    pub(super) fn spread(&mut self, factor: Factor, space: &[Sym]) -> Result<NodeId> {
        self.padded_view(factor.node, space.to_vec(), factor.access, Scalar::int(self.dtype(factor.node), 0))
    }

    /// True only if it is certain. Two free extents that are required to be equal count as equal.
    fn is_inside(&self, index: &Sym, extent: &Sym) -> bool {
        index.is_within(extent) || matches!(index.as_atom(), Some(Atom::Var(_, own)) if self.proves(own, extent))
    }
}
