//! Reductions. A sum of products becomes a contraction.

use super::lower::Lowering;
use super::value::Value;
use super::{Axis, Expr, Form, extents};
use crate::error::Result;
use crate::points::typical_size;
use crate::{Kind, Op, Reducer};
use tensmith_plan::{DType, Scalar};

/// The most factors that a product is taken apart into. Every way to make two operands of them is tried.
const MAX_FACTORS: usize = 8;

impl<S> Lowering<'_, S> {
    pub fn reduce(&mut self, reducer: Reducer, axes: &[Axis], body: &Expr<S>) -> Result<Value> {
        let dtype = body.dtype();
        if self.is_empty(axes)? {
            return self.number(reducer.identity(dtype));
        }
        // Where an axis is bound again, a guard from outside speaks of another point of it.
        let outer = self.guards.clone();
        self.guards.retain(|guard| !guard.condition.0.axes.iter().any(|axis| axes.contains(axis)));
        let factors =
            if reducer == Reducer::Sum { self.factors(body, MAX_FACTORS) } else { self.lower(body).map(|v| vec![v]) };
        self.guards = outer;
        let factors: Vec<_> = factors?.iter().map(|factor| self.settled(factor)).collect::<Result<_>>()?;
        let (mut inner, mut outer): (Vec<_>, Vec<_>) =
            factors.into_iter().partition(|factor| axes.iter().any(|axis| factor.uses(axis)));
        if inner.is_empty() {
            std::mem::swap(&mut inner, &mut outer);
        }
        let mut kept = self.axes_of(&inner);
        kept.retain(|axis| !axes.contains(axis));
        let (last, kept) = (kept.last().cloned(), self.node_axes(kept));
        let space = [&kept[..], axes].concat();
        self.builder.check_size(DType::U8, &extents(axes))?;
        let (kind, inputs) = if let [only] = &inner[..] {
            let only = self.filled_with(only, reducer.identity(dtype))?;
            (Kind::Reduce { reducer, extents: extents(axes), access: only.read_by(&space) }, vec![only.node])
        } else {
            let operands = self.operands(inner, last.as_ref(), dtype)?;
            let accesses = operands.each_ref().map(|operand| operand.read_by(&space));
            (Kind::Contract { extents: extents(axes), accesses }, operands.map(|operand| operand.node).into())
        };
        outer.insert(0, Value::over(self.builder.push(kind, &inputs, dtype, extents(&kept))?, &kept));
        self.product(outer, dtype)
    }

    /// At most `room` values whose product is the expression.
    fn factors(&mut self, expr: &Expr<S>, room: usize) -> Result<Vec<Value>> {
        let (operands, zero) = (&expr.0.operands, Scalar::int(expr.dtype(), 0));
        match expr.0.form {
            Form::Map(Op::Mul) if room > 1 => {
                let first = self.factors(&operands[0], room - 1)?;
                let second = self.factors(&operands[1], room - first.len())?;
                return Ok([first, second].concat());
            }
            // A guard around a product pads one factor, as in a convolution.
            Form::Map(Op::Select)
                if matches!(operands[1].0.form, Form::Map(Op::Mul)) && operands[2].as_number() == Some(zero) =>
            {
                let mut factors = self.under(&operands[0], true, |s| s.factors(&operands[1], room))?;
                let padded = |(i, factor)| Some((i, self.padded(&operands[0], true, factor, zero)?));
                if let Some((i, factor)) = factors.iter().enumerate().find_map(padded) {
                    factors[i] = factor;
                    return Ok(factors);
                }
            }
            _ => {}
        }
        Ok(vec![self.lower(expr)?])
    }

    /// Multiplies the factors into the two smallest operands. The second gives the columns.
    fn operands(&mut self, factors: Vec<Value>, last: Option<&Axis>, dtype: DType) -> Result<[Value; 2]> {
        let side = |choice: usize, bit: usize| {
            let chosen = factors.iter().enumerate().filter(|(i, _)| choice >> i & 1 == bit);
            chosen.map(|(_, factor)| factor.clone()).collect::<Vec<_>>()
        };
        let size = |side: Vec<Value>| typical_size(&extents(&self.axes_of(&side)));
        let cost = |&choice: &usize| (size(side(choice, 0)) + size(side(choice, 1))) as u64;
        let best = (2..1 << factors.len()).step_by(2).min_by_key(cost).unwrap_or(2);
        let zero = Scalar::int(dtype, 0);
        let [a, b] =
            [0, 1].map(|bit| self.product(side(best, bit), dtype).and_then(|side| self.filled_with(&side, zero)));
        let mut operands = [a?, b?];
        // As in the built-in operators, a sliding window comes first, and otherwise the last axis is the columns.
        let slides = |value: &Value| value.access.index.iter().any(|index| index.terms().len() > 1);
        operands.sort_by_key(|operand| (!slides(operand), last.is_some_and(|axis| operand.uses(axis))));
        Ok(operands)
    }

    fn product(&mut self, mut factors: Vec<Value>, dtype: DType) -> Result<Value> {
        let first = factors.remove(0);
        factors.into_iter().try_fold(first, |product, factor| self.apply(Op::Mul, dtype, vec![product, factor]))
    }

    /// The value with no padding but of that number, which is what a reduction or a contraction takes padding to be.
    fn filled_with(&mut self, value: &Value, fill: Scalar) -> Result<Value> {
        if value.access.padded.is_empty() || value.fill.is_none_or(|own| own == fill) {
            return Ok(value.clone());
        }
        let axes = self.axes_of([value]);
        Ok(Value::over(self.spread(value, &axes)?, &axes))
    }
}
