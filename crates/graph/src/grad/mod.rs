//! Reverse-mode gradients: one rule for each kind of node.
//!
//! A gradient is made of ordinary nodes, so it fuses, takes free dimensions and can be differentiated again.

mod element;
mod indexed;
mod preimage;
mod reduce;
mod scan;
mod transpose;

use crate::error::{Result, ensure};
use crate::{Access, Builder, Kind, NodeId, Op, Origin, Scan};
use indexed::Lookup;
use std::sync::Arc;
use tensmith_plan::Sym;
use transpose::Factor;

impl Builder {
    /// The gradient of the sum of `y * weight`, over all `(y, weight)` in `seeds`, with respect to each node of `wrt`.
    /// A weight has its `y`'s dtype and shape, and counts as a constant.
    pub fn gradients(&mut self, seeds: &[(NodeId, NodeId)], wrt: &[NodeId]) -> Result<Vec<NodeId>> {
        let end = seeds.iter().map(|&(y, _)| y).chain(wrt.iter().copied()).max().map_or(0, |last| last + 1);
        let mut varies = vec![false; end];
        for &x in wrt {
            ensure!(self.dtype(x).is_float(), "only floats have gradients, not {}", self.dtype(x));
            varies[x] = true;
        }
        for id in 0..end {
            let node = self.node(id);
            let maker = if let Kind::Sibling(_) = node.kind { self.node(node.inputs[0]) } else { node };
            varies[id] |= node.dtype.is_float() && maker.inputs.iter().any(|&input| varies[input]);
        }
        let mut found = vec![None; end];
        for &(y, weight) in seeds {
            ensure!(
                self.dtype(weight) == self.dtype(y),
                "a {} result has {} weights",
                self.dtype(y),
                self.dtype(weight)
            );
            let weight = self.broadcast(weight, &self.shape(y))?;
            self.accumulate(&mut found[y], weight)?;
        }
        (0..end).rev().try_for_each(|y| self.pass_back(y, &varies, &mut found))?;
        self.set_origin(None);
        wrt.iter().map(|&x| found[x].map_or_else(|| self.filled(self.dtype(x), &self.shape(x), 0.0), Ok)).collect()
    }

    /// The same values, as a constant to [`Builder::gradients`].
    pub fn stop_gradient(&mut self, x: NodeId) -> Result<NodeId> {
        self.map(Op::Detach, &[x])
    }

    /// Adds what the node `y` contributes to the gradients of its inputs.
    fn pass_back(&mut self, y: NodeId, varies: &[bool], found: &mut [Option<NodeId>]) -> Result<()> {
        let inputs = self.node(y).inputs.clone();
        // A custom operator's one rule is for all its results.
        let custom = if let Kind::Custom(custom) = &self.node(y).kind { Some(custom.clone()) } else { None };
        let g = found[y].filter(|_| varies[y]);
        if (g.is_none() && custom.is_none()) || !inputs.iter().any(|&x| varies[x]) {
            return Ok(());
        }
        let named =
            |origin: &Arc<Origin>| Origin { operator: format!("{}_grad", origin.operator), name: origin.name.clone() };
        self.set_origin(self.node(y).origin.as_ref().map(named));
        let ruled = custom.map(|custom| self.custom_gradients(&custom, y, found)).transpose()?;
        for (operand, x) in inputs.into_iter().enumerate().filter(|&(_, x)| varies[x]) {
            let part = match (&ruled, g) {
                (Some(parts), _) => parts.get(operand).copied().flatten(),
                (None, g) => g.map_or(Ok(None), |g| self.gradient(y, operand, g))?,
            };
            part.map_or(Ok(()), |part| self.accumulate(&mut found[x], part))?;
        }
        Ok(())
    }

    fn accumulate(&mut self, total: &mut Option<NodeId>, part: NodeId) -> Result<()> {
        *total = Some(total.map_or(Ok(part), |total| self.map(Op::Add, &[total, part]))?);
        Ok(())
    }

    /// The gradient of one float input of `y`, whose own gradient is `g`. None means zero.
    fn gradient(&mut self, y: NodeId, operand: usize, g: NodeId) -> Result<Option<NodeId>> {
        let node = self.node(y).clone();
        let (shape, space) = (self.shape(node.inputs[operand]), node.space());
        Ok(Some(match &node.kind {
            Kind::Input(_) | Kind::Constant(_) | Kind::Iota(_) | Kind::Variable(_) | Kind::Sort => return Ok(None),
            // `pass_back` asks the operator's own rule.
            Kind::Custom(_) | Kind::Sibling(_) => return Ok(None),
            Kind::Map(op) => return self.map_gradient(*op, y, operand, g),
            Kind::View { access, .. } => match self.reshaped_back(access, &shape, &space) {
                Some(index) => self.view(g, shape, index)?,
                None => self.transposed(&[self.leading(g)], &space, access, &shape)?,
            },
            Kind::Concat { axis } => {
                let before = node.inputs[..operand].iter().map(|&part| self.node(part).shape[*axis].clone());
                let start = before.fold(Sym::default(), |start, extent| start + extent);
                self.remap(g, *axis, shape[*axis].clone(), |position| position + start)?
            }
            Kind::Gather { index, extents, checked } => {
                let lookup = Lookup { positions: &node.inputs[1..], extents, checked: *checked };
                self.scattered(g, &Access::inside(index.clone()), Some(lookup), &shape)?
            }
            Kind::Scatter { reducer } => self.scatter_gradient(*reducer, y, operand, g)?,
            &Kind::Scan { reducer, axis, reverse, exclusive } => {
                self.scan_gradient(reducer, node.inputs[0], axis, Scan { reverse, exclusive }, g)?
            }
            Kind::Reduce { reducer, access, .. } => self.reduce_gradient(*reducer, access, y, g)?,
            Kind::Contract { accesses, .. } => {
                let other = Factor { node: node.inputs[1 - operand], access: accesses[1 - operand].clone() };
                let mut factors = [self.leading(g), other];
                // The second factor gives the columns, which are best along the result's last axis. Weights stay second.
                let last = accesses[operand].index.last().and_then(Sym::as_var);
                if operand == 1
                    && !last.is_some_and(|var| factors[1].access.index.iter().any(|i| i.as_var() == Some(var)))
                {
                    factors.reverse();
                }
                self.transposed(&factors, &space, &accesses[operand], &shape)?
            }
        }))
    }
}
