//! What a template emits through: a [`Builder`] that also knows the group, its arguments and its schedule.

mod arguments;
mod elements;
mod faults;
mod images;
mod launches;
mod loops;

pub use arguments::Argument;
pub use faults::{faulting, faults};
pub use images::Images;
pub use loops::pieces;

use super::knobs::Knobs;
use crate::Fused;
use crate::fuse::Group;
use crate::kernel::{Array, Builder, Form, Kernel, Value};
use crate::machine::Machine;
use crate::storage::Storage;
use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use tensmith_graph::{Graph, Kind, NodeId};
use tensmith_plan::{DType, Sym};

/// A tensor of this size, beside what it is made from, is more than a CPU's last cache keeps for one core.
const UNCACHED_BYTES: usize = 32 << 20;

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
    arguments: Vec<(Argument, Form)>,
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

    pub fn address(&self, node: NodeId, index: &[Sym]) -> Sym {
        self.storage.layouts.address(self.graph, node, index)
    }

    pub fn set_anchor(&mut self, anchor: NodeId, value: Value) {
        let value = self.builder.cast(value, working(self.graph[anchor].dtype));
        self.anchors.insert(anchor, value);
    }

    /// The element of the root that belongs to these values of the template's variables.
    pub fn root_index(&self, vars: &[Sym]) -> Vec<Sym> {
        self.group.index.iter().map(|i| i.at(vars)).collect()
    }

    /// Computes and stores that element.
    pub fn store_root(&mut self, vars: &[Sym], guards: &[Sym]) {
        let index = self.root_index(vars);
        let value = self.value(self.group.root, &index, guards);
        self.store_output(&index, guards, value);
    }

    /// Writes a value as the root's element of this index.
    pub fn store_output(&mut self, index: &[Sym], guards: &[Sym], value: Value) {
        let (output, address) = (self.output(), self.address(self.group.root, index));
        self.store(output, &address, guards, value);
    }
}
