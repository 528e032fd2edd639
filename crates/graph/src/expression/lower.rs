//! Walks an expression, and keeps track of the conditions under which each part of it counts.

use super::blend::{Tap, blended_taps};
use super::facts::{Facts, implies};
use super::value::{Lookup, Value};
use super::{Axis, Expr, Form, axes_in, extents, numbered};
use crate::error::Result;
use crate::{Builder, Error, NodeId, Op};
use std::collections::{HashMap, HashSet};
use tensmith_plan::{DType, Scalar, Sym};

pub struct Lowering<'a, S> {
    pub builder: &'a mut Builder,
    pub node_of: &'a dyn Fn(&S) -> NodeId,
    pub outputs: &'a [Axis],
    /// The part in hand counts only where all of these hold.
    pub guards: Vec<Guard<S>>,
    pub blended: HashSet<Tap>,
    pub lookups: Vec<Lookup>,
    /// By a position and the extent that it must lie within.
    pub looked_up: HashMap<(Value, Sym), Axis>,
    pub applied: HashMap<(Op, DType, Vec<Value>), Value>,
    leaves: HashMap<Leaf, Value>,
    /// By the address of an expression: its values, each with the guards that it relies on.
    done: HashMap<usize, Vec<(Vec<GuardKey>, Value)>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Leaf {
    Index(Sym),
    Number(Scalar),
}

type GuardKey = (usize, bool);

/// That a condition has this truth.
pub struct Guard<S> {
    pub condition: Expr<S>,
    pub value: Value,
    pub truth: bool,
}

impl<S> Clone for Guard<S> {
    fn clone(&self) -> Self {
        Self { condition: self.condition.clone(), value: self.value.clone(), truth: self.truth }
    }
}

impl<S> Guard<S> {
    fn key(&self) -> GuardKey {
        (self.condition.address(), self.truth)
    }
}

impl Builder {
    /// The tensor over `axes` whose elements are `body`. `node_of` gives the node of each tensor that it reads.
    ///
    /// A read outside a tensor is refused, or fails the run, unless a condition around it discards the value.
    pub fn expression<S>(&mut self, axes: &[Axis], body: &Expr<S>, node_of: &dyn Fn(&S) -> NodeId) -> Result<NodeId> {
        if let Some(stray) = body.0.axes.iter().find(|axis| !axes.contains(axis)) {
            let extent = self.text(&stray.extent);
            return Err(Error(format!("an axis of extent {extent} is used outside any reduction over it")));
        }
        self.check_size(body.dtype(), &extents(axes))?;
        let mut lowering = Lowering {
            blended: blended_taps(self, body, node_of),
            builder: self,
            node_of,
            outputs: axes,
            guards: Vec::new(),
            lookups: Vec::new(),
            looked_up: HashMap::new(),
            applied: HashMap::new(),
            leaves: HashMap::new(),
            done: HashMap::new(),
        };
        let is_empty = lowering.is_empty(axes)?;
        let value = if is_empty { lowering.number(Scalar::int(body.dtype(), 0)) } else { lowering.lower(body) }?;
        let value = lowering.settled(&value)?;
        lowering.spread(&value, axes)
    }
}

impl<S> Lowering<'_, S> {
    /// Whether these axes have no points at all. None may have fewer.
    pub fn is_empty(&mut self, axes: &[Axis]) -> Result<bool> {
        for axis in axes {
            self.builder.require(0, &axis.extent, &|b| format!("make an axis of extent {}", b.text(&axis.extent)))?;
        }
        Ok(axes.iter().any(|axis| axis.extent.is(0)))
    }

    pub fn lower(&mut self, expr: &Expr<S>) -> Result<Value> {
        if let Some(value) = self.recall(expr) {
            return Ok(value);
        }
        let operands = &expr.0.operands;
        let value = match &expr.0.form {
            Form::Index(index) => self.index(index),
            Form::Number(number) => self.number(*number),
            Form::Read(tensor) => self.read((self.node_of)(tensor), operands),
            Form::Reduce(reducer, axes) => self.reduce(*reducer, axes, &operands[0]),
            Form::Map(Op::Select) => self.select(operands),
            Form::Map(op) => self.map(*op, expr.dtype(), operands),
        }?;
        let relied_on = self.guards.iter().filter(|_| expr.0.reads).map(Guard::key).collect();
        self.done.entry(expr.address()).or_default().push((relied_on, value.clone()));
        Ok(value)
    }

    fn recall(&self, expr: &Expr<S>) -> Option<Value> {
        let holds = |key: &GuardKey| self.guards.iter().any(|guard| guard.key() == *key);
        self.done.get(&expr.address())?.iter().find(|(keys, _)| keys.iter().all(holds)).map(|(_, value)| value.clone())
    }

    pub fn number(&mut self, number: Scalar) -> Result<Value> {
        self.leaf(Leaf::Number(number))
    }

    pub fn index(&mut self, index: &Sym) -> Result<Value> {
        match index.as_const() {
            Some(value) => self.number(Scalar::int(DType::I64, value.into())),
            None => self.leaf(Leaf::Index(index.clone())),
        }
    }

    fn leaf(&mut self, leaf: Leaf) -> Result<Value> {
        if let Some(value) = self.leaves.get(&leaf) {
            return Ok(value.clone());
        }
        let value = match &leaf {
            Leaf::Index(index) => {
                let axes = self.axes_of([&Value::over(0, &axes_in([index]))]);
                Value::over(self.builder.iota(&extents(&axes), |_| numbered(index, &axes))?, &axes)
            }
            Leaf::Number(number) => Value::over(self.builder.scalar(*number)?, &[]),
        };
        self.leaves.insert(leaf, value.clone());
        Ok(value)
    }

    fn map(&mut self, op: Op, dtype: DType, operands: &[Expr<S>]) -> Result<Value> {
        let mut values = vec![self.lower(&operands[0])?];
        for operand in &operands[1..] {
            // The second of two conditions counts only where the first leaves the answer open.
            values.push(match op {
                Op::And | Op::Or if dtype == DType::Bool => {
                    self.under(&operands[0], op == Op::And, |s| s.lower(operand))?
                }
                _ => self.lower(operand)?,
            });
        }
        self.apply(op, dtype, values)
    }

    fn select(&mut self, operands: &[Expr<S>]) -> Result<Value> {
        let (condition, branches) = (&operands[0], [&operands[2], &operands[1]]);
        let chooser = self.lower(condition)?;
        // What both branches need is lowered once. Otherwise a chain of choices would double at each link.
        let in_first: HashSet<_> = self.always_needed(branches[0]).into_iter().map(Expr::address).collect();
        for shared in self.always_needed(branches[1]).into_iter().filter(|part| in_first.contains(&part.address())) {
            self.lower(shared)?;
        }
        let no = self.under(condition, false, |s| s.lower(branches[0]))?;
        let yes = self.under(condition, true, |s| s.lower(branches[1]))?;
        let padded = |truth: bool, value: &Value| {
            self.padded(condition, truth, value, branches[usize::from(!truth)].as_number()?)
        };
        match padded(true, &yes).or_else(|| padded(false, &no)) {
            Some(value) => Ok(value),
            None => self.apply(Op::Select, branches[0].dtype(), vec![chooser, yes, no]),
        }
    }

    /// The parts that read a tensor and are not lowered yet, short of any under a further guard or a reduction.
    fn always_needed<'e>(&self, expr: &'e Expr<S>) -> Vec<&'e Expr<S>> {
        let (mut seen, mut pending, mut found) = (HashSet::new(), vec![expr], Vec::new());
        while let Some(next) = pending.pop() {
            if next.0.reads && seen.insert(next.address()) && self.recall(next).is_none() {
                found.push(next);
                pending.extend(match next.0.form {
                    Form::Reduce(..) => &[],
                    Form::Map(Op::Select | Op::And | Op::Or) => &next.0.operands[..1],
                    _ => &next.0.operands[..],
                });
            }
        }
        found
    }

    /// Does `work` where the condition has that truth.
    pub fn under<T>(
        &mut self,
        condition: &Expr<S>,
        truth: bool,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let value = self.lower(condition)?;
        self.guards.push(Guard { condition: condition.clone(), value, truth });
        let result = work(self);
        self.guards.pop();
        result
    }

    /// What the guards say about the axes.
    pub fn facts(&self) -> Facts {
        let each = self.guards.iter().map(|guard| &guard.condition.0.facts[usize::from(guard.truth)]);
        each.fold(Facts { slacks: Vec::new(), complete: true }, |all, facts| all.and(facts))
    }

    /// The choice between a guarded read and a number as one padded read, if the guard does no more than keep it inside.
    pub fn padded(&self, condition: &Expr<S>, truth: bool, value: &Value, fill: Scalar) -> Option<Value> {
        let (facts, shape) = (&condition.0.facts[usize::from(truth)], self.builder.shape(value.node));
        let sides = |&axis: &usize| [value.access.index[axis].clone(), &shape[axis] - 1 - &value.access.index[axis]];
        let inside: Vec<Sym> = value.access.padded.iter().flat_map(sides).collect();
        let is_padding = facts.complete && facts.slacks.iter().all(|slack| implies(&inside, slack));
        (is_padding && value.fill.is_none_or(|own| own == fill)).then(|| Value { fill: Some(fill), ..value.clone() })
    }
}
