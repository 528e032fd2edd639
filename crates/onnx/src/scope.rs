//! The values that a model's nodes can name, in its own graph and in subgraphs.

use crate::error::{Error, Result, ensure};
use crate::file::proto::{GraphProto, NodeProto, TensorProto};
use crate::import::Importer;
use std::collections::HashMap;
use std::rc::Rc;
use tensmith_graph::{Builder, NodeId};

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

/// One node that takes or gives more than tensors, or has subgraphs, as its lowering sees it.
pub struct Nested<'a, 'b> {
    pub importer: &'a mut Importer<'b>,
    pub node: &'a NodeProto,
    pub inputs: Vec<Option<Value>>,
}

impl Nested<'_, '_> {
    pub fn optional(&self, i: usize) -> Option<&Value> {
        self.inputs.get(i)?.as_ref()
    }

    pub fn input(&self, i: usize) -> Result<&Value> {
        self.optional(i).ok_or_else(|| Error::new(format!("input {i} is missing")))
    }

    pub fn optional_tensor(&self, i: usize) -> Result<Option<NodeId>> {
        self.optional(i).map(Value::tensor).transpose()
    }

    pub fn inputs_from(&self, first: usize) -> Result<Vec<Value>> {
        (first..self.inputs.len()).map(|i| self.input(i).cloned()).collect()
    }

    /// The error for input `i`, which has to be known and is not.
    pub fn unknown(&self, i: usize, what: &str) -> Error {
        Error::unknown(self.optional(i).and_then(|value| value.tensor().ok()), what)
    }

    /// Adds the nodes of the subgraph in an attribute, and answers with its outputs.
    pub fn subgraph(&mut self, name: &str, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let graph = self.node.graph(name)?;
        let (takes, given) = (graph.input.len(), inputs.len());
        ensure!(takes == given, "its {name} takes {takes} inputs, but is given {given}");
        let mut scope = Scope::new(graph.initializer.clone());
        for (input, value) in graph.input.iter().zip(inputs) {
            scope.unread.remove(&input.name);
            scope.values.insert(input.name.clone(), Some(value));
        }
        self.importer.spend(1 + takes + graph.initializer.len() + graph.node.len() + graph.output.len())?;
        self.importer.scopes.push(scope);
        graph.node.iter().for_each(|node| self.importer.add_node(node));
        let outputs: Option<_> = graph.output.iter().map(|output| self.importer.value(&output.name)).collect();
        self.importer.scopes.pop();
        self.importer.builder.set_origin(Some(self.node.origin()));
        outputs.ok_or_else(|| Error::new(format!("its {name} cannot be imported")))
    }
}

impl AsMut<Builder> for Nested<'_, '_> {
    fn as_mut(&mut self) -> &mut Builder {
        &mut self.importer.builder
    }
}

impl NodeProto {
    pub fn graph(&self, name: &str) -> Result<&GraphProto> {
        let found = self.attribute.iter().find(|attribute| attribute.name == name);
        found.and_then(|attribute| attribute.g.as_deref()).ok_or_else(|| Error::new(format!("it has no graph {name}")))
    }
}
