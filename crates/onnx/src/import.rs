//! Walks a model's nodes and lowers each through the operator table.

use crate::call::Call;
use crate::error::{Error, Result, ensure};
use crate::file::proto::{ModelProto, NodeProto, TensorProto};
use crate::file::{Part, Source, dtype};
use crate::problems::Problems;
use crate::{inputs, operators, order};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use tensmith_graph::{Builder, Graph, NodeId, Origin};

/// The newest version of the standard operators whose changes are known.
const NEWEST_OPSET: i64 = 29;
/// After this many nodes fail to be lowered, the rest are only checked. Finding that a limit is passed can be costly.
const MAX_FAILURES: usize = 16;
const MODEL: &str = "an ONNX model";

/// One output of one of the model's nodes.
#[derive(Clone, Debug)]
pub struct Traced {
    /// The node of the graph that has its value. Several may share one, as an `Identity` does with its input.
    pub node: NodeId,
    pub origin: Arc<Origin>,
    /// What the model calls the value.
    pub tensor_name: String,
}

pub fn import(mut source: Source, pins: &[(String, usize)]) -> Result<(Graph, Vec<Traced>)> {
    let model: ModelProto = source.decode(Part::Model, MODEL)?;
    let mut graph = model.graph.ok_or_else(|| source.damaged(MODEL, "it has no graph"))?;
    if model.opset_import.is_empty() {
        return Err(source.damaged(MODEL, "it names no operator set"));
    }
    let opset = model.opset_import.iter().find(|set| is_standard(&set.domain)).map_or(NEWEST_OPSET, |set| set.version);
    ensure!((1..=NEWEST_OPSET).contains(&opset), "the model uses opset {opset}, but 1 to {NEWEST_OPSET} are supported");
    ensure!(graph.sparse_initializer.is_empty(), "the model has sparse initializers, which are not supported");
    ensure!(!graph.output.is_empty(), "the model has no outputs");

    let unread: HashMap<_, _> = graph.initializer.into_iter().map(|proto| (proto.fields.name.clone(), proto)).collect();
    // Older exporters list every weight as an input too.
    graph.input.retain(|input| !unread.contains_key(&input.name));
    inputs::name_dimensions(&mut graph.input, pins)?;
    let given = graph.input.iter().map(|input| &input.name).chain(unread.keys()).map(String::as_str).collect();
    let nodes = order::sorted(graph.node, &given)?;

    let mut importer = Importer {
        source,
        opset,
        functions: model.functions.into_iter().map(|function| function.name).collect(),
        unread,
        values: HashMap::new(),
        builder: Builder::new(),
        traced: Vec::new(),
        failures: 0,
        problems: Problems::default(),
    };
    for input in &graph.input {
        let value = inputs::declare(&mut importer.builder, input, pins);
        importer.define("input", &input.name, value);
    }
    nodes.into_iter().for_each(|node| importer.add_node(node));
    let mut listed = HashSet::new();
    graph
        .output
        .iter()
        .filter(|output| listed.insert(&output.name))
        .for_each(|output| importer.add_output(&output.name));
    importer.problems.into_result()?;
    let (graph, numbers) = importer.builder.finish_with_numbers();
    graph.verify()?;
    let renumbered = |value: Traced| Some(Traced { node: numbers[value.node]?, ..value });
    Ok((graph, importer.traced.into_iter().filter_map(renumbered).collect()))
}

struct Importer<'a> {
    source: Source<'a>,
    opset: i64,
    /// The names of the model's own functions.
    functions: HashSet<String>,
    /// Initializers that no node has needed yet.
    unread: HashMap<String, TensorProto>,
    /// `None` for a value that could not be made. Its readers are still checked, as far as they can be without it.
    values: HashMap<String, Option<NodeId>>,
    builder: Builder,
    traced: Vec<Traced>,
    failures: usize,
    problems: Problems,
}

impl Importer<'_> {
    fn define(&mut self, kind: &str, name: &str, value: Result<NodeId>) {
        let value = value.map_err(|error| self.problems.add(kind, name, error));
        self.values.insert(name.into(), value.ok());
    }

    fn value(&mut self, name: &str) -> Option<NodeId> {
        if let Some(proto) = self.unread.remove(name) {
            self.builder.set_origin(None);
            let value = self.constant(proto);
            self.define("initializer", name, value);
        }
        *self.values.get(name)?
    }

    fn constant(&mut self, proto: TensorProto) -> Result<NodeId> {
        Ok(self.builder.constant(self.source.load(proto)?)?)
    }

    fn add_output(&mut self, name: &str) {
        match self.value(name) {
            Some(value) => self.builder.output(name, value),
            None if self.values.contains_key(name) => {}
            None => self.problems.add("output", name, Error::new("the model does not define it")),
        }
    }

    fn add_node(&mut self, mut node: NodeProto) {
        let origin = Arc::new(node.origin());
        let results = self.lower(&mut node).unwrap_or_else(|error| {
            self.problems.add(&origin.operator, &origin.name, error);
            None
        });
        for (i, name) in node.output.into_iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let value = results.as_ref().and_then(|results| results.get(i).copied());
            self.traced.extend(value.map(|node| Traced { node, origin: origin.clone(), tensor_name: name.clone() }));
            self.values.insert(name, value);
        }
    }

    /// The node's results, or `None` if it reads a value that could not be made.
    fn lower(&mut self, node: &mut NodeProto) -> Result<Option<Vec<NodeId>>> {
        let operator = operators::find(if is_standard(&node.domain) { "" } else { &node.domain }, &node.op_type);
        let operator = operator.ok_or_else(|| self.unsupported(node))?;
        operator.check(node)?;
        let tensor = node.attribute.iter_mut().find_map(|attribute| attribute.t.take());
        if let Some(proto) = &tensor {
            dtype::from_code(proto.fields.data_type)?;
        }
        if self.failures >= MAX_FAILURES {
            return Ok(None);
        }
        let input = |name: &String| if name.is_empty() { Some(None) } else { self.value(name).map(Some) };
        let inputs: Vec<_> = node.input.iter().map(input).collect();
        let Some(inputs) = inputs.into_iter().collect() else { return Ok(None) };

        self.builder.set_origin(Some(node.origin()));
        let tensor = tensor.map(|proto| self.constant(*proto)).transpose()?;
        let mut call = Call { graph: &mut self.builder, node, opset: self.opset, inputs, tensor, later: Vec::new() };
        let first = (operator.lower)(&mut call).inspect_err(|_| self.failures += 1)?;
        let results = [vec![first], call.later].concat();
        ensure!(!node.wants_output_from(results.len()), "only {} of its outputs can be computed", results.len());
        Ok(Some(results))
    }

    fn unsupported(&self, node: &NodeProto) -> Error {
        if self.functions.contains(&node.op_type) {
            return Error::new("functions defined in the model are not supported")
                .with_help("inline the functions with onnx.inliner.inline_local_functions");
        }
        Error::new("the operator is not supported")
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl NodeProto {
    /// A node with no name goes by its first output's.
    pub fn origin(&self) -> Origin {
        let name = std::iter::once(&self.name).chain(&self.output).find(|name| !name.is_empty());
        let operator =
            if is_standard(&self.domain) { self.op_type.clone() } else { format!("{}.{}", self.domain, self.op_type) };
        Origin { operator, name: name.cloned().unwrap_or_default() }
    }
}
