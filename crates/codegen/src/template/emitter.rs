//! Computes any element of any node of a group, on demand. All fusion happens here: a template asks for the elements
//! that its loops visit, and gets the loads and arithmetic of everything that was not stored.

use super::images::Images;
use super::knobs::Knobs;
use crate::Fused;
use crate::fuse::Group;
use crate::kernel::{Array, Builder, Form, Kernel, Value, at_lane, lanes_in};
use crate::machine::Machine;
use crate::pack::Packing;
use crate::storage::Storage;
use crate::views::Element;
use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use tensmith_graph::{Access, Graph, Kind, Node, NodeId, Op};
use tensmith_plan::{DType, Scalar, Sym};

/// A tensor of this size, beside what it is made from, is more than a CPU's last cache keeps for one core.
const UNCACHED_BYTES: usize = 32 << 20;

/// What a kernel's buffer argument holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Tensor(NodeId),
    Packed(Packing),
    /// Packed in one panel, which is an image.
    Plane(Packing),
    Status,
    /// Passes from one launch of a group to the next. All groups that ask for the same share it.
    Scratch {
        slot: usize,
        dtype: DType,
        len: Sym,
    },
}

#[derive(Clone)]
pub struct Emitter<'a> {
    builder: Builder<'a>,
    pub graph: &'a Graph,
    pub group: &'a Group,
    pub storage: &'a Storage,
    pub(super) faulting: &'a [NodeId],
    /// The number of the group's first fault, once a gather has needed it.
    first_fault: Option<Sym>,
    pub(super) knobs: Knobs,
    pub(super) images: Images,
    /// In the order of the kernel's own.
    pub(super) arguments: Vec<(Argument, Form)>,
    /// The element of each anchor that the template has in hand. Fusion made sure that no other is asked for.
    anchors: HashMap<NodeId, Value>,
    computed: HashMap<(NodeId, Vec<Sym>, Vec<Sym>), Value>,
}

impl<'a> Deref for Emitter<'a> {
    type Target = Builder<'a>;
    fn deref(&self) -> &Builder<'a> {
        &self.builder
    }
}

impl DerefMut for Emitter<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

/// The dtype in which a node's elements are held in registers.
pub fn working(dtype: DType) -> DType {
    if dtype == DType::F16 { DType::F32 } else { dtype }
}

/// The gathers that check their positions.
pub fn faulting(graph: &Graph) -> Vec<NodeId> {
    (0..graph.nodes.len()).filter(|&id| matches!(graph[id].kind, Kind::Gather { checked: true, .. })).collect()
}

/// The message for each number that kernels may write to the status buffer.
pub fn faults(Fused { graph, faulting, .. }: &Fused) -> Vec<String> {
    let message = |node: &Node| {
        let whose = match &node.origin {
            None => "a gather".into(),
            Some(origin) if origin.name.is_empty() => origin.operator.escape_debug().to_string(),
            Some(origin) => format!("node {:?} ({})", origin.name, origin.operator.escape_debug()),
        };
        let extents: Vec<_> = node.space()[node.shape.len()..].iter().map(|n| n.text(&graph.signature.dims)).collect();
        format!("{whose} was given an index that is out of range for an axis of {} elements", extents.join(" or "))
    };
    faulting.iter().map(|&id| message(&graph[id])).chain(super::custom::faults(&graph.nodes)).collect()
}

impl<'a> Emitter<'a> {
    pub fn new(fused: &'a Fused, group: &'a Group, machine: &'a Machine, wide: bool, knobs: Knobs) -> Self {
        let (builder, Fused { graph, storage, .. }) = (Builder::new(machine, wide), fused);
        Self {
            builder,
            graph,
            group,
            storage,
            faulting: &fused.faulting,
            first_fault: None,
            knobs,
            images: Images::None,
            arguments: Vec::new(),
            anchors: HashMap::new(),
            computed: HashMap::new(),
        }
    }

    pub fn finish(self) -> (Kernel, Vec<Argument>) {
        (self.builder.finish(), self.arguments.into_iter().map(|(argument, _)| argument).collect())
    }

    pub fn argument(&mut self, argument: Argument) -> Array {
        self.argument_as(argument, Form::Buffer)
    }

    /// For an argument that some launches write and others read.
    pub fn argument_for(&mut self, argument: Argument, written: bool) -> Array {
        let (dtype, len) = self.describe(&argument);
        self.declare(argument, Form::Buffer, dtype, len, written)
    }

    pub(super) fn argument_as(&mut self, argument: Argument, form: Form) -> Array {
        let (dtype, len) = self.describe(&argument);
        let written = [Argument::Status, Argument::Tensor(self.group.root)].contains(&argument);
        self.declare(argument, form, dtype, len, written)
    }

    /// An argument of bytes, read as words of this dtype.
    pub fn words_of(&mut self, argument: Argument, word: DType) -> Array {
        let len = self.describe(&argument).1 / word.size();
        self.declare(argument, Form::Buffer, word, len, false)
    }

    fn declare(&mut self, argument: Argument, form: Form, dtype: DType, len: Sym, written: bool) -> Array {
        let is_it = |&i: &usize| {
            let (known, size) = (&self.arguments[i], self.builder.dtype_of(Array::Global(i)).size());
            known.1 == form && known.0 == argument && size == dtype.size()
        };
        if let Some(position) = (0..self.arguments.len()).find(is_it) {
            return Array::Global(position);
        }
        self.arguments.push((argument, form));
        self.builder.global(dtype, len, written, form)
    }

    /// An argument's dtype and number of elements.
    pub(super) fn describe(&self, argument: &Argument) -> (DType, Sym) {
        match argument {
            Argument::Tensor(node) => (self.storage.dtypes[*node], self.graph[*node].elements()),
            Argument::Packed(packing) | Argument::Plane(packing) => (packing.dtype, packing.elements().into()),
            Argument::Scratch { dtype, len, .. } => (*dtype, len.clone()),
            Argument::Status => (DType::I32, 1.into()),
        }
    }

    pub fn output(&mut self) -> Array {
        self.argument(Argument::Tensor(self.group.root))
    }

    /// For a template that writes its result in long runs: one that no cache would hold goes straight to memory.
    pub fn stream_if_large(&mut self) {
        if self.is_large() {
            let output = self.output();
            self.stream(output);
        }
    }

    pub fn is_large(&self) -> bool {
        let (dtype, len) = self.describe(&Argument::Tensor(self.group.root));
        self.machine.estimate(&len).saturating_mul(dtype.size()) >= UNCACHED_BYTES
    }

    /// Whether the node's elements are loaded, rather than computed or written as a literal.
    pub fn is_loaded(&self, node: NodeId) -> bool {
        self.group.reads.contains(&node)
            && !matches!(&self.graph[node].kind, Kind::Constant(tensor) if tensor.len() == 1)
    }

    /// Whether the result has an element for each value of one of these reduced variables, as a softmax's has.
    pub fn writes_along(&self, reduced: &[usize]) -> bool {
        self.group.index.iter().any(|i| reduced.iter().any(|&var| i.uses(var)))
    }

    pub fn address(&self, node: NodeId, index: &[Sym]) -> Sym {
        self.storage.layouts.address(self.graph, node, index)
    }

    pub fn set_anchor(&mut self, anchor: NodeId, value: Value) {
        let value = self.builder.cast(value, working(self.graph[anchor].dtype));
        self.anchors.insert(anchor, value);
    }

    /// Computes and stores the element of the root that belongs to these values of the template's variables.
    pub fn store_root(&mut self, vars: &[Sym], guards: &[Sym]) {
        let root = self.group.root;
        let index: Vec<Sym> = self.group.index.iter().map(|i| i.at(vars)).collect();
        let value = self.value(root, &index, guards);
        let (output, address) = (self.output(), self.address(root, &index));
        self.store(output, &address, guards, value);
    }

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
    pub fn remember(&mut self, node: NodeId, index: &[Sym], value: Value) {
        self.computed.insert((node, index.to_vec(), Vec::new()), value);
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
                    Op::Cast | Op::Detach => self.cast(args[0], node.dtype),
                    Op::Bitcast => {
                        let narrowed = self.builder.cast(args[0], self.graph[node.inputs[0]].dtype);
                        self.bitcast(narrowed, node.dtype)
                    }
                    _ => self.op(*op, &args),
                }
            }
            Kind::View { access, fill } => self.padded(node.inputs[0], access, index, guards, *fill),
            Kind::Concat { axis } => self.concat(node, *axis, index, guards),
            Kind::Gather { .. } => {
                let positions: Vec<_> = node.inputs[1..].iter().map(|&of| self.value(of, index, guards)).collect();
                self.gather_at(id, &positions, index, guards)
            }
            _ => {
                unreachable!("%{id} is neither loaded nor this kernel's anchor")
            }
        }
    }

    /// The element of `input` that an access reads, or `fill` where that is padding.
    pub fn padded(&mut self, input: NodeId, access: &Access, vars: &[Sym], guards: &[Sym], fill: Scalar) -> Value {
        let element = Element::of(self.graph, input, access, vars);
        self.value_or(&element, guards, fill)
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

    /// It is counted from a parameter, so that a model's repeated layers share their kernels.
    fn fault_number(&mut self, gather: NodeId) -> Value {
        let (faulting, group, builder) = (self.faulting, self.group, &mut self.builder);
        let number = |node: NodeId| faulting.binary_search(&node).ok().map(|place| place + 1);
        let first = group.nodes.iter().find_map(|&node| number(node)).unwrap_or(0);
        let base = self.first_fault.get_or_insert_with(|| builder.parameter(first.into(), faulting.len() + 1));
        builder.index(&(&*base + (number(gather).unwrap_or(first) - first)))
    }

    /// Counts a negative position from the end. One that is still outside is reported, and becomes zero.
    fn check_position(&mut self, gather: NodeId, position: Value, extent: &Sym, guards: &[Sym]) -> Value {
        let (position, extent, zero) = (self.cast(position, DType::I64), self.index(extent), self.int(DType::I64, 0));
        let extent = self.cast(extent, DType::I64);
        let (negative, from_end) = (self.op(Op::Less, &[position, zero]), self.op(Op::Add, &[position, extent]));
        let position = self.op(Op::Select, &[negative, from_end, position]);
        let unsigned = [position, extent].map(|value| self.cast(value, DType::U64));
        let inside = self.op(Op::Less, &unsigned);

        let outside = self.op(Op::Not, &[inside]);
        let (status, number) = (self.argument(Argument::Status), self.fault_number(gather));
        self.open_if(outside);
        self.store(status, &Sym::default(), guards, number);
        self.close();
        self.op(Op::Select, &[inside, position, zero])
    }
}
