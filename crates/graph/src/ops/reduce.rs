//! Reductions over whole axes.

use super::of;
use super::view::sorted_axes;
use crate::error::{Result, ensure};
use crate::{Access, Builder, Kind, NodeId, Op, Reducer};
use tensmith_plan::{DType, Sym};

impl Builder {
    /// Combines along `axes`, which stay as axes of one if `keepdims`.
    pub fn reduce(&mut self, reducer: Reducer, x: NodeId, axes: &[usize], keepdims: bool) -> Result<NodeId> {
        let (old, dtype) = (self.shape(x), self.dtype(x));
        let reduced = sorted_axes(axes, old.len())?;
        if reduced.is_empty() {
            return Ok(x);
        }
        if dtype == DType::Bool {
            ensure!(reducer != Reducer::Sum, "bools cannot be summed; cast them first");
            let bytes = self.cast(x, DType::U8)?;
            let result = self.reduce(reducer, bytes, axes, keepdims)?;
            return self.cast(result, dtype);
        }
        let kept: Vec<_> = (0..old.len()).filter(|axis| !reduced.contains(axis)).collect();
        let extents_of = |axes: &[usize]| axes.iter().map(|&axis| old[axis].clone()).collect::<Vec<_>>();
        let mut index = vec![Sym::default(); old.len()];
        for (var, &axis) in kept.iter().chain(&reduced).enumerate() {
            index[axis] = Sym::var(var, &old[axis]);
        }
        let kind = Kind::Reduce { reducer, extents: extents_of(&reduced), access: Access::inside(index) };
        let result = self.push(kind, &[x], dtype, extents_of(&kept))?;
        if keepdims { self.unsqueeze(result, axes) } else { Ok(result) }
    }

    pub fn mean(&mut self, x: NodeId, axes: &[usize], keepdims: bool) -> Result<NodeId> {
        self.widened(x, |builder, x| {
            let sum = builder.reduce(Reducer::Sum, x, axes, keepdims)?;
            let shape = builder.shape(x);
            let count = builder.extent_value(&Sym::product(axes.iter().map(|&axis| &shape[axis])), builder.dtype(x))?;
            builder.map(Op::Div, &[sum, count])
        })
    }

    /// The logarithm of the sum of exponentials, without overflow.
    pub fn log_sum_exp(&mut self, x: NodeId, axes: &[usize], keepdims: bool) -> Result<NodeId> {
        self.widened(x, |builder, x| {
            let peak = builder.reduce(Reducer::Max, x, axes, true)?;
            let peak = builder.stop_gradient(peak)?;
            // Taking an infinite peak from itself would give NaN.
            let shift = builder.compute(of(peak).then(Op::Abs).below(f64::INFINITY).select(peak, 0.0))?;
            let terms = builder.compute((of(x) - shift).then(Op::Exp))?;
            let sum = builder.reduce(Reducer::Sum, terms, axes, true)?;
            let result = builder.compute(of(sum).then(Op::Log) + shift)?;
            if keepdims { Ok(result) } else { builder.squeeze(result, axes) }
        })
    }

    /// The natural logarithm. Of a sum of exponentials, it keeps the terms that would be rounded away beside a one.
    /// They are all that there is to the log-probability of a sure class.
    pub fn log(&mut self, x: NodeId) -> Result<NodeId> {
        let (view, sum) = match &self.node(x).kind {
            Kind::View { access, .. } if access.padded.is_empty() => {
                (Some(self.node(x).kind.clone()), self.node(x).inputs[0])
            }
            _ => (None, x),
        };
        let sum = self.node(sum).clone();
        let is_sum = matches!(sum.kind, Kind::Reduce { reducer: Reducer::Sum, .. });
        if !is_sum || self.node(sum.inputs[0]).kind != Kind::Map(Op::Exp) {
            return self.map(Op::Log, &[x]);
        }
        let log = self.widened(self.node(sum.inputs[0]).inputs[0], |builder, powers| {
            let dtype = builder.dtype(powers);
            let ones = builder.compute(of(powers).equals(0.0).cast(dtype))?;
            // Taken away, not left out, so that their gradients stay.
            let rest = builder.compute(of(powers).then(Op::Exp) - ones)?;
            let ones = builder.push(sum.kind.clone(), &[ones], dtype, sum.shape.clone())?;
            let rest = builder.push(sum.kind.clone(), &[rest], dtype, sum.shape.clone())?;
            let excess = of(rest) + (of(ones) - 1.0).with(Op::Max, 0.0);
            builder.compute(of(ones).above(0.0).select(excess.then(Op::Log1p), (of(rest) + ones).then(Op::Log)))
        })?;
        view.map_or(Ok(log), |view| self.push(view, &[log], self.dtype(x), self.shape(x)))
    }

    /// The `I64` position of the first (or `last`) greatest or least element along an axis. A NaN beats any number.
    pub fn arg_reduce(
        &mut self,
        reducer: Reducer,
        x: NodeId,
        axis: usize,
        keepdims: bool,
        last: bool,
    ) -> Result<NodeId> {
        let extent = self.extent(x, axis)?;
        self.require(1, &extent, &|builder| format!("choose an element along axis {axis} of {}", builder.describe(x)))?;
        let best = self.reduce(reducer, x, &[axis], true)?;
        let mut wins = of(x).equals(best);
        if self.dtype(x).is_float() {
            wins = wins.with(Op::Or, self.is_nan(x)?);
        }
        let positions = self.iota(&self.shape(x), |i| i[axis].clone())?;
        let (chooser, loser) = if last { (Reducer::Max, 0.into()) } else { (Reducer::Min, extent) };
        let loser = self.extent_value(&loser, DType::I64)?;
        let candidates = self.compute(wins.select(positions, loser))?;
        self.reduce(chooser, candidates, &[axis], keepdims)
    }
}
