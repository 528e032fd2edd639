//! A kernel's buffer arguments. Each is declared when a template first touches it.

use super::Emitter;
use crate::kernel::{Array, Form};
use crate::pack::Packing;
use tensmith_graph::NodeId;
use tensmith_plan::{DType, Sym};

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

impl Emitter<'_> {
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
}
