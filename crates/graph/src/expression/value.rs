//! The value of a subexpression: a node and the index at which to read it. Views and gathers wait until they are needed.

use super::lower::Lowering;
use super::{Axis, axes_in, extents, numbered};
use crate::error::Result;
use crate::points::typical_size;
use crate::{Access, Kind, NodeId, Op};
use tensmith_plan::{DType, Scalar, Sym};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Value {
    pub node: NodeId,
    /// In the variables of axes, and of lookups.
    pub access: Access,
    /// What lies outside the node. With none, a guard has made sure that it does not matter.
    pub fill: Option<Scalar>,
}

/// A position that has to be computed. It stands in an index as an axis of its own, which runs over every position
/// that there is, until a gather picks from that axis.
#[derive(Clone)]
pub struct Lookup {
    pub axis: Axis,
    pub position: Value,
    pub checked: bool,
}

impl Value {
    /// A node whose axes are these.
    pub fn over(node: NodeId, axes: &[Axis]) -> Self {
        Self { node, access: Access::inside(axes.iter().map(Axis::var).collect()), fill: None }
    }

    pub fn uses(&self, axis: &Axis) -> bool {
        self.access.uses(axis.id)
    }

    /// How a node over these axes reads it.
    pub fn read_by(&self, axes: &[Axis]) -> Access {
        Access {
            index: self.access.index.iter().map(|i| numbered(i, axes)).collect(),
            padded: self.access.padded.clone(),
        }
    }
}

impl<S> Lowering<'_, S> {
    /// The axes that any of these depends on: the result's, in its order, and then those of reductions.
    pub fn axes_of<'v>(&self, values: impl IntoIterator<Item = &'v Value>) -> Vec<Axis> {
        let mut axes = axes_in(values.into_iter().flat_map(|value| &value.access.index));
        axes.sort_by_key(|axis| {
            let stands_for = self.lookup(axis).and_then(|lookup| self.axes_of([&lookup.position]).into_iter().next());
            self.outputs.iter().position(|output| output == stands_for.as_ref().unwrap_or(axis)).unwrap_or(usize::MAX)
        });
        axes
    }

    /// The axes of a node that depends on these. If that is as many as the result does, they include the result's axes
    /// of one, so that no view comes between such a node and what fuses with it.
    pub fn node_axes(&self, axes: Vec<Axis>) -> Vec<Axis> {
        let is_whole = !axes.is_empty() && self.outputs.iter().filter(|axis| !axis.extent.is(1)).eq(&axes);
        if is_whole { self.outputs.to_vec() } else { axes }
    }

    pub fn lookup(&self, axis: &Axis) -> Option<&Lookup> {
        self.lookups.iter().find(|lookup| lookup.axis == *axis)
    }

    /// The value as a node over these axes, which include its own.
    pub fn spread(&mut self, value: &Value, axes: &[Axis]) -> Result<NodeId> {
        let fill = value.fill.unwrap_or(Scalar::int(self.builder.dtype(value.node), 0));
        self.builder.padded_view(value.node, extents(axes), value.read_by(axes), fill)
    }

    /// The value with all its lookups done.
    pub fn settled(&mut self, value: &Value) -> Result<Value> {
        self.gathered(value, &self.lookups.clone())
    }

    /// The value with these lookups done.
    fn gathered(&mut self, value: &Value, lookups: &[Lookup]) -> Result<Value> {
        let lookups: Vec<_> = lookups.iter().filter(|lookup| value.uses(&lookup.axis)).collect();
        if lookups.is_empty() {
            return Ok(value.clone());
        }
        let (old, picked): (_, Vec<_>) =
            (self.axes_of([value]), lookups.iter().map(|lookup| lookup.axis.clone()).collect());
        let mut axes = self.axes_of(lookups.iter().map(|lookup| &lookup.position).chain([value]));
        axes.retain(|axis| !picked.contains(axis));
        let axes = self.node_axes(axes);
        let mut inputs = vec![self.spread(value, &old)?];
        for lookup in &lookups {
            inputs.push(self.spread(&lookup.position, &axes)?);
        }
        let index = Value::over(inputs[0], &old).read_by(&[&axes[..], &picked].concat()).index;
        let kind =
            Kind::Gather { index, extents: extents(&picked), checked: lookups.iter().any(|lookup| lookup.checked) };
        Ok(Value::over(self.builder.push(kind, &inputs, self.builder.dtype(value.node), extents(&axes))?, &axes))
    }

    /// One operation, as a node of as few elements as can be.
    pub fn apply(&mut self, op: Op, dtype: DType, operands: Vec<Value>) -> Result<Value> {
        let key = (op, dtype, operands);
        if let Some(value) = self.applied.get(&key) {
            return Ok(value.clone());
        }
        let value = match self.apply_before_reading(op, dtype, &key.2)? {
            Some(value) => value,
            None => {
                let due = self.due_lookups(&key.2);
                let operands: Vec<_> =
                    key.2.iter().map(|operand| self.gathered(operand, &due)).collect::<Result<_>>()?;
                let axes = self.node_axes(self.axes_of(&operands));
                let inputs: Vec<_> =
                    operands.iter().map(|operand| self.spread(operand, &axes)).collect::<Result<_>>()?;
                Value::over(self.builder.push(Kind::Map(op), &inputs, dtype, extents(&axes))?, &axes)
            }
        };
        self.applied.insert(key, value.clone());
        Ok(value)
    }

    /// Where the operands are read alike, and have no more elements than are read, it is applied to the nodes themselves.
    fn apply_before_reading(&mut self, op: Op, dtype: DType, operands: &[Value]) -> Result<Option<Value>> {
        let mut varying = operands.iter().filter(|operand| !operand.access.index.is_empty());
        let Some(first) = varying.next() else { return Ok(None) };
        let shape = self.builder.shape(first.node);
        let alike = varying.all(|other| other.access == first.access && self.builder.shape(other.node) == shape);
        let axes = self.axes_of([first]);
        let looks_up = axes.iter().any(|axis| self.lookup(axis).is_some());
        if !alike || looks_up || !first.access.padded.is_empty() || typical_size(&shape) > typical_size(&extents(&axes))
        {
            return Ok(None);
        }
        let inputs: Vec<_> =
            operands.iter().map(|operand| self.builder.broadcast(operand.node, &shape)).collect::<Result<_>>()?;
        let node = self.builder.push(Kind::Map(op), &inputs, dtype, shape)?;
        Ok(Some(Value { node, access: first.access.clone(), fill: None }))
    }

    /// The lookups that must be done before an operation. One can wait if it picks more positions than there are, and
    /// the operands depend on its axes through it alone. So a blend along a picture's rows is done once for each row of
    /// the source, and not for each row of an enlargement.
    fn due_lookups(&self, operands: &[Value]) -> Vec<Lookup> {
        let axes = self.axes_of(operands);
        let is_due = |lookup: &&Lookup| {
            let own = self.axes_of([&lookup.position]);
            let depends = |axis: &Axis| match self.lookup(axis) {
                Some(other) => *axis != lookup.axis && own.iter().any(|shared| other.position.uses(shared)),
                None => own.contains(axis),
            };
            let positions: &[Sym] = std::slice::from_ref(&lookup.axis.extent);
            typical_size(positions) > typical_size(&extents(&own)) || axes.iter().any(depends)
        };
        axes.iter().filter_map(|axis| self.lookup(axis)).filter(is_due).cloned().collect()
    }
}
