//! What stands in for a [`Call`](crate::call::Call) where a node has subgraphs, sequences or optionals.

use crate::error::{Error, Result, ensure};
use crate::file::proto::NodeProto;
use crate::import::Importer;
use crate::scope::{Scope, Value};
use tensmith_graph::{Builder, NodeId};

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
