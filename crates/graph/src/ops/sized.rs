//! Operators whose extents and bounds may be data. What is known of them stays known, and the device works out the rest.

use super::{Formula, of};
use crate::error::{Error, Result, ensure};
use crate::limits::MAX_MEASURED;
use crate::points::{fixed, has_dims, offset};
use crate::{Builder, Kind, NodeId, Op};
use tensmith_plan::sym::MAX_DIM;
use tensmith_plan::{DType, Sym};

/// The most nodes that one element is followed back through.
const MAX_TRACED: usize = 64;

impl Builder {
    /// Each element of a short list of integers, as an `I64` with no axes. It is read from where it was made, so in a
    /// list that was joined from constants, shapes and data, only the data is unknown.
    pub fn list_items(&mut self, list: NodeId) -> Result<Vec<NodeId>> {
        ensure!(self.dtype(list).is_int(), "sizes must be integers, not {}", self.dtype(list));
        let len =
            Sym::product(&self.shape(list)).as_const().filter(|&len| len <= MAX_MEASURED as i64).ok_or_else(|| {
                Error(format!(
                    "a list of sizes has shape {}; expected a fixed length of at most {MAX_MEASURED}",
                    self.describe(list)
                ))
            })?;
        let item = |i: i64| {
            let (mut source, mut index) = (list, Sym::from(i).unflatten(&self.shape(list)));
            for _ in 0..MAX_TRACED {
                let Some(inner) = self.copied_from(source, &index) else { break };
                (source, index) = inner;
            }
            let item = self.view(source, Vec::new(), index)?;
            self.cast(item, DType::I64)
        };
        (0..len).map(item).collect()
    }

    /// The element that this one is a copy of, if there is one.
    fn copied_from(&self, x: NodeId, index: &[Sym]) -> Option<(NodeId, Vec<Sym>)> {
        let node = self.node(x);
        let is_inside = |(input, index): &(NodeId, Vec<Sym>)| {
            let shape = fixed(&self.shape(*input)).filter(|_| !index.iter().any(has_dims));
            shape.is_some_and(|shape| offset(index.iter().map(Sym::constant), &shape).is_some())
        };
        match &node.kind {
            Kind::View { access, .. } => Some((node.inputs[0], access.at(index))).filter(is_inside),
            Kind::Map(Op::Cast) if node.dtype == DType::I64 && self.dtype(node.inputs[0]).is_int() => {
                Some((node.inputs[0], index.to_vec()))
            }
            Kind::Concat { axis } => {
                let mut index = index.to_vec();
                let mut parts = node.inputs.iter().map(|&input| {
                    let part = (input, index.clone());
                    index[*axis] = &index[*axis] - &self.node(input).shape[*axis];
                    part
                });
                parts.find(is_inside)
            }
            _ => None,
        }
    }

    pub(super) fn known_item(&self, item: NodeId) -> Option<Sym> {
        self.known_integers(item)?.pop()
    }

    /// The elements of a list, none of which may be negative.
    pub fn sizes(&mut self, list: NodeId) -> Result<Vec<Sym>> {
        match self.known_integers(list) {
            Some(known) => Ok(known),
            None => self.list_items(list)?.into_iter().map(|item| self.measure_one(item)).collect(),
        }
    }

    pub(super) fn measure_all<const N: usize>(&mut self, values: [Formula; N]) -> Result<[Sym; N]> {
        let mut parts = Vec::new();
        for value in values {
            let value = self.compute(value)?;
            parts.push(self.reshape(value, &[1])?);
        }
        let joined = self.concat(&parts, 0)?;
        let sizes = self.measure(joined)?;
        Ok(std::array::from_fn(|i| sizes[i].clone()))
    }

    /// As [`Builder::reshape`], by a list. If `zero_copies`, a zero keeps the extent that `x` has there.
    pub fn reshape_by(&mut self, x: NodeId, list: NodeId, zero_copies: bool) -> Result<NodeId> {
        let (old, mut items) = (self.shape(x), self.list_items(list)?);
        for (item, extent) in items.iter_mut().zip(&old).filter(|_| zero_copies) {
            if self.known_item(*item).is_none_or(|known| known.is(0)) {
                let extent = self.extent_value(extent, DType::I64)?;
                *item = self.compute(of(*item).equals(0.0).select(extent, *item))?;
            }
        }
        let known: Vec<_> = items.iter().map(|&item| self.known_item(item)).collect();
        if !known.iter().flatten().any(|extent| extent.is(-1)) {
            // With one -1 among them, their product is that of the others, negated.
            let total = self.extent_value(&Sym::product(&old), DType::I64)?;
            let product = items
                .iter()
                .try_fold(self.extent_value(&(-1).into(), DType::I64)?, |all, &item| self.map(Op::Mul, &[all, item]))?;
            for (item, _) in items.iter_mut().zip(&known).filter(|(_, known)| known.is_none()) {
                *item = self.compute(of(*item).equals(-1.0).select(of(total) / product, *item))?;
            }
        }
        let extent = |(item, known): (NodeId, Option<Sym>)| known.map_or_else(|| self.measure_one(item), Ok);
        let shape: Vec<_> = items.into_iter().zip(known).map(extent).collect::<Result<_>>()?;
        self.reshape(x, &shape)
    }

    /// Broadcasts `x` with a shape that is given as a list.
    pub fn expand_by(&mut self, x: NodeId, list: NodeId) -> Result<NodeId> {
        let (old, mut items) = (self.shape(x), self.list_items(list)?);
        for (item, extent) in items.iter_mut().rev().zip(old.iter().rev()) {
            if !extent.is(1) && self.known_item(*item).is_none() {
                let extent = self.extent_value(extent, DType::I64)?;
                *item = self.compute(of(*item).equals(1.0).select(extent, *item))?;
            }
        }
        let wanted: Vec<_> = items.into_iter().map(|item| self.measure_one(item)).collect::<Result<_>>()?;
        let shape = self.common_shape(&old, &wanted)?;
        self.broadcast(x, &shape)
    }

    /// As [`Builder::slice`], between two `I64`s with no axes.
    pub fn slice_by(&mut self, x: NodeId, axis: usize, [start, end]: [NodeId; 2], step: i64) -> Result<NodeId> {
        if let [Some(start), Some(end)] = [start, end].map(|bound| self.known_item(bound)) {
            return self.slice(x, axis, start, end, step);
        }
        ensure!(step != 0, "the step of a slice must not be zero");
        let (extent, step) = (self.extent_value(&self.extent(x, axis)?, DType::I64)?, step.clamp(-MAX_DIM, MAX_DIM));
        let edge = if step > 0 { 0.0 } else { -1.0 };
        let mut place = |bound, first: f64| {
            self.compute(of(bound).below(0.0).select(of(bound) + extent, bound).clamp(first, of(extent) + edge))
        };
        let (start, end) = (place(start, 0.0)?, place(end, edge)?);
        let span = ((of(end) - start) * step.signum() as f64).with(Op::Max, 0.0);
        let count = (span + (step.abs() - 1) as f64) / step.abs() as f64;
        let [start, count] = match self.known_item(start) {
            Some(start) => [start, self.measure_all([count])?[0].clone()],
            None => self.measure_all([of(start).with(Op::Max, 0.0), count])?,
        };
        self.remap(x, axis, count, |i| i * step + start)
    }

    /// As [`Builder::range`], for tensors with no axes.
    pub(super) fn range_by(&mut self, [start, limit, step]: [NodeId; 3]) -> Result<NodeId> {
        let dtype = self.dtype(start);
        let wide = if dtype.is_int() { DType::I64 } else { self.real_dtype(start) };
        let [start, limit, step] = [self.cast(start, wide)?, self.cast(limit, wide)?, self.cast(step, wide)?];
        let count = match dtype.is_int() {
            true => (of(limit) - start + step - of(step).clamp(-1.0, 1.0)) / step,
            false => ((of(limit) - start) / step).then(Op::Ceil).cast(DType::I64),
        };
        // A step of zero gives a negative size, which fails the run.
        let count = self.compute(of(step).equals(0.0).select(-1.0, count.with(Op::Max, 0.0)))?;
        let count = self.measure_one(count)?;
        let steps = self.positions(&count)?;
        self.compute((of(steps).cast(wide) * step + start).cast(dtype))
    }
}
