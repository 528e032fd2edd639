//! Computes any element of any node of a group, on demand. This is where fusion happens: a template asks for the
//! elements that its loops visit, and gets the loads and arithmetic of everything that was not stored.

use super::{Argument, Emitter, working};
use crate::bounds::fits_byte;
use crate::kernel::{Value, at_lane, lanes_in};
use crate::views::Element;
use tensmith_graph::{Kind, Node, NodeId, Op};
use tensmith_plan::{DType, Scalar, Sym};

impl Emitter<'_> {
    /// An element, in its working dtype. Where a guard fails, the value means nothing and no memory is touched.
    pub fn value(&mut self, node: NodeId, index: &[Sym], guards: &[Sym]) -> Value {
        if let Some(&value) = self.anchors.get(&node) {
            return value;
        }
        let key = (node, index.to_vec(), guards.to_vec());
        if let Some(&value) = self.computed.get(&key).filter(|&&value| self.is_live(value)) {
            return value;
        }
        let value = self.compute(node, index, guards);
        let value = self.builder.cast(value, working(self.graph[node].dtype));
        self.computed.insert(key, value);
        value
    }

    /// Makes this the answer for an element, while its scope lasts.
    pub fn remember(&mut self, node: NodeId, index: &[Sym], guards: &[Sym], value: Value) {
        self.computed.insert((node, index.to_vec(), guards.to_vec()), value);
    }

    fn compute(&mut self, id: NodeId, index: &[Sym], guards: &[Sym]) -> Value {
        let node = &self.graph[id];
        if self.group.reads.contains(&id) && node.elements().is(0) {
            return self.int(node.dtype, 0);
        }
        if self.is_loaded(id) {
            return self.fetch(Argument::Tensor(id), &self.address(id, index), guards);
        }
        match &node.kind {
            Kind::Constant(tensor) => self.constant(tensor.get(0)),
            Kind::Iota(value) => self.index(&value.at(index)),
            Kind::Map(op) => {
                let args: Vec<_> = node.inputs.iter().map(|&input| self.value(input, index, guards)).collect();
                match op {
                    Op::Cast if self.may_saturate(node, args[0]) => self.cast_fitting(args[0], node.dtype),
                    Op::Cast | Op::Detach => self.cast(args[0], node.dtype),
                    Op::Bitcast => {
                        let narrowed = self.builder.cast(args[0], self.graph[node.inputs[0]].dtype);
                        self.bitcast(narrowed, node.dtype)
                    }
                    _ => self.op(*op, &args),
                }
            }
            Kind::View { access, fill } => {
                self.value_or(&Element::of(self.graph, node.inputs[0], access, index), guards, *fill)
            }
            Kind::Concat { axis } => self.concat(node, *axis, index, guards),
            Kind::Gather { .. } => {
                let positions: Vec<_> = node.inputs[1..].iter().map(|&of| self.value(of, index, guards)).collect();
                self.gather_at(id, &positions, index, guards)
            }
            _ => unreachable!("%{id} is neither loaded nor this kernel's anchor"),
        }
    }

    /// Phones keep the plain cast, since the other has been timed on none.
    fn may_saturate(&self, cast: &Node, value: Value) -> bool {
        let is_float = self.type_of(value).dtype == DType::F32;
        is_float && self.machine.has_teams() && fits_byte(self.graph, cast.inputs[0], cast.dtype)
    }

    /// An element, or `fill` where its own guards fail.
    pub fn value_or(&mut self, element: &Element, guards: &[Sym], fill: Scalar) -> Value {
        let value = self.value(element.node, &element.index, &[guards, &element.guards].concat());
        // A guarded load already gives zero.
        if fill.bits() == 0 && self.is_loaded(element.node) {
            return value;
        }
        let fill = self.constant(fill.cast(working(fill.dtype())));
        self.choose(&element.guards, value, fill)
    }

    /// `inside` where all the guards hold.
    pub fn choose(&mut self, guards: &[Sym], inside: Value, outside: Value) -> Value {
        match self.condition(guards) {
            Some(condition) => self.op(Op::Select, &[condition, inside, outside]),
            None => inside,
        }
    }

    fn concat(&mut self, node: &Node, axis: usize, index: &[Sym], guards: &[Sym]) -> Value {
        let (mut result, mut index) = (None, index.to_vec());
        for &input in &node.inputs {
            let extent = &self.graph[input].shape[axis];
            let inside = [index[axis].clone(), extent - 1 - &index[axis]];
            if !extent.is(0) && inside.iter().all(|guard| guard.range().1 >= 0) {
                let value = self.value(input, &index, &[guards, &inside].concat());
                result = Some(result.map_or(value, |earlier| self.choose(&inside[..1], value, earlier)));
            }
            index[axis] = &index[axis] - extent;
        }
        result.unwrap_or_else(|| self.int(node.dtype, 0))
    }

    /// An element of a gather, given its positions.
    pub fn gather_at(&mut self, id: NodeId, positions: &[Value], index: &[Sym], guards: &[Sym]) -> Value {
        let node = &self.graph[id];
        let Kind::Gather { index: source, extents, checked } = &node.kind else {
            unreachable!("%{id} is not a gather")
        };
        let (mut vars, mut inner_guards) = (index.to_vec(), guards.to_vec());
        for (mut position, extent) in positions.iter().copied().zip(extents) {
            if *checked {
                let lanes = self.type_of(position).lanes.max(lanes_in(guards));
                let check = |lane| {
                    let (element, guards) =
                        (self.extract(position, lane), guards.iter().map(|guard| at_lane(guard, lane)));
                    self.check_position(id, element, extent, &guards.collect::<Vec<_>>())
                };
                let lanes = (0..lanes).map(check).collect();
                position = self.pack(lanes);
                // Nothing can be read from an empty axis.
                inner_guards.push(extent - 1);
            }
            vars.push(self.as_index(position, extent));
        }
        let source: Vec<Sym> = source.iter().map(|i| i.at(&vars)).collect();
        self.value(node.inputs[0], &source, &inner_guards)
    }
}
