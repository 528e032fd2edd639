//! The values that a model's nodes can name, in its own graph and in subgraphs.

use crate::error::{Error, Result};
use crate::file::proto::TensorProto;
use std::collections::HashMap;
use std::rc::Rc;
use tensmith_graph::NodeId;

/// Sequences and optionals exist only during import. An optional that has a value is that value.
#[derive(Clone)]
pub enum Value {
    Tensor(NodeId),
    Sequence(Rc<[NodeId]>),
    /// An empty optional.
    Nothing,
}

impl Value {
    pub fn tensor(&self) -> Result<NodeId> {
        match self {
            Self::Tensor(x) => Ok(*x),
            Self::Sequence(_) => Err(Error::new("it is given a sequence; expected a tensor")),
            Self::Nothing => Err(Error::new("it is given an empty optional; expected a tensor")),
        }
    }

    pub fn sequence(&self) -> Result<&[NodeId]> {
        if let Self::Sequence(items) = self { Ok(items) } else { Err(Error::new("it is not given a sequence")) }
    }

    /// Every tensor in it.
    pub fn tensors(&self) -> &[NodeId] {
        match self {
            Self::Tensor(x) => std::slice::from_ref(x),
            Self::Sequence(items) => items,
            Self::Nothing => &[],
        }
    }

    /// One of the same kind and length, with the next of these tensors.
    pub fn refilled(&self, tensors: &mut impl Iterator<Item = NodeId>) -> Self {
        match self {
            Self::Tensor(_) => tensors.next().map_or(Self::Nothing, Self::Tensor),
            Self::Sequence(items) => Self::Sequence(tensors.take(items.len()).collect()),
            Self::Nothing => Self::Nothing,
        }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.tensors().len() == other.tensors().len()
    }
}

#[derive(Default)]
pub struct Scope {
    /// Initializers that no node has needed yet.
    pub unread: HashMap<String, TensorProto>,
    /// `None` for a value that could not be made. Its readers are still checked, as far as they can be without it.
    pub values: HashMap<String, Option<Value>>,
}

impl Scope {
    pub fn new(initializers: Vec<TensorProto>) -> Self {
        let unread = initializers.into_iter().map(|proto| (proto.fields.name.clone(), proto)).collect();
        Self { unread, values: HashMap::new() }
    }
}
