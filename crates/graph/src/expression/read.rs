//! Reading a tensor. A position is proved to lie inside, refused, or checked as the kernel runs.

use super::facts::{extremes, implies, stray};
use super::lower::Lowering;
use super::value::{Lookup, Value};
use super::{Axis, Expr};
use crate::error::Result;
use crate::{Access, Builder, Error, NodeId, Op};
use tensmith_plan::{DType, Scalar, Sym};

impl<S> Lowering<'_, S> {
    pub fn read(&mut self, node: NodeId, index: &[Expr<S>]) -> Result<Value> {
        let mut access = Access::inside(Vec::new());
        for (axis, (position, extent)) in index.iter().zip(self.builder.shape(node)).enumerate() {
            let proved = position.as_index().map(|index| self.prove(node, axis, index)).transpose()?.flatten();
            let is_tap = |index: &Sym| self.guards.is_empty() && self.blended.contains(&(node, axis, index.clone()));
            let (index, may_leave) = match proved.filter(|(index, _)| !is_tap(index)) {
                Some(proved) => proved,
                None => {
                    let lookup = self.look_up(position, &extent)?;
                    (lookup.var(), lookup.extent != extent)
                }
            };
            access.index.push(index);
            access.padded.extend(may_leave.then_some(axis));
        }
        Ok(Value { node, access, fill: None })
    }

    /// The index, if it lies inside that axis wherever the guards hold, and whether it may leave it elsewhere.
    fn prove(&mut self, node: NodeId, axis: usize, index: Sym) -> Result<Option<(Sym, bool)>> {
        let (extent, facts) = (self.builder.extent(node, axis)?, self.facts());
        let is_inside = |known: &[Sym]| implies(known, &index) && implies(known, &(&extent - 1 - &index));
        if is_inside(&[]) {
            return Ok(Some((index, false)));
        }
        let outside = |builder: &Builder, position: i64| {
            let shape = builder.describe(node);
            Error(format!(
                "index {position} is out of range for axis {axis} of an array of shape {shape}; \
                 guard the read with `where`, or clamp the index"
            ))
        };
        if let Some([low, high]) = extremes(&index).filter(|_| self.guards.is_empty()) {
            let is_outside = |end: &i64| *end < 0 || extent.is_at_most(*end);
            if let Some(position) = [&low, &high].into_iter().filter_map(Sym::as_const).find(is_outside) {
                return Err(outside(self.builder, position));
            }
            let (from, to) = (self.builder.text(&low), self.builder.text(&high));
            let purpose = &|b: &Builder| {
                format!("read axis {axis} of an array of shape {} from {from} to {to}", b.describe(node))
            };
            self.builder.require(0, low, purpose)?;
            self.builder.require(high + 1, extent, purpose)?;
            return Ok(Some((index, false)));
        }
        if is_inside(&facts.slacks) {
            return Ok(Some((index, true)));
        }
        match stray(&facts.slacks, &index, &extent) {
            Some(None) => Ok(Some((index, !self.guards.is_empty()))),
            Some(Some(position)) if facts.complete => Err(outside(self.builder, position)),
            _ => Ok(None),
        }
    }

    /// The axis that stands for a position that has to be computed and checked.
    fn look_up(&mut self, position: &Expr<S>, extent: &Sym) -> Result<Axis> {
        let (value, end) = (self.lower(position)?, self.index(extent)?);
        // A gather would count a negative position from the end. As an unsigned number it is too large instead.
        let [value, end] = [value, end].map(|value| self.apply(Op::Cast, DType::U64, vec![value]));
        let mut value = self.apply(Op::Min, DType::U64, vec![value?, end?])?;
        let guards: Vec<_> = self.guards.iter().map(|guard| (guard.value.clone(), guard.truth)).collect();
        for (condition, truth) in guards {
            let zero = self.number(Scalar::int(DType::U64, 0))?;
            let operands = if truth { vec![condition, value, zero] } else { vec![condition, zero, value] };
            value = self.apply(Op::Select, DType::U64, operands)?;
        }
        let key = (value, extent.clone());
        if let Some(axis) = self.looked_up.get(&key) {
            return Ok(axis.clone());
        }
        // An axis of one element would vanish from the index, and take the check with it.
        let axis = Axis::new(if extent.is_at_most(1) { 2.into() } else { extent.clone() });
        let is_table = !position.0.reads && !self.guards.iter().any(|guard| guard.condition.0.reads);
        let (value, checked) = (self.settled(&key.0)?, !is_table && axis.extent == *extent);
        let position = if checked { value } else { self.checked(&value, extent)? };
        self.lookups.push(Lookup { axis: axis.clone(), position, checked });
        self.looked_up.insert(key, axis.clone());
        Ok(axis)
    }

    /// The same positions, checked on their own axes alone. A table of fixed size is then checked as it is folded.
    fn checked(&mut self, positions: &Value, extent: &Sym) -> Result<Value> {
        let axes = self.axes_of([positions]);
        let positions = self.spread(positions, &axes)?;
        let all = self.builder.positions(extent)?;
        let index = vec![Sym::var(axes.len(), extent)];
        let same = self.builder.look_up(all, &[positions], index, vec![extent.clone()], true)?;
        let dtype = if extent.is_at_most(i32::MAX) { DType::I32 } else { DType::I64 };
        Ok(Value::over(self.builder.cast(same, dtype)?, &axes))
    }
}
