//! Walks a model's nodes and lowers each through the operator table.

use crate::call::Call;
use crate::error::{Error, Result, ensure};
use crate::file::proto::{ModelProto, NodeProto, TensorProto, ValueInfoProto};
use crate::file::{Part, Source, dtype, sparse};
use crate::given::{Assumptions, Form, Given, Waiting, declared};
use crate::limits::MAX_SUBGRAPH_WORK;
use crate::nested::Nested;
use crate::node::standard_domain;
use crate::operators::Lowering;
use crate::problems::Problems;
use crate::scope::{Scope, Value};
use crate::{functions, inputs, operators, order};
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use tensmith_graph::{Builder, Graph, NodeId, Origin};
use tensmith_plan::Sym;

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

/// With `given`, inputs may be of any form, and those that `assumed` has values for are taken as constant.
pub fn import(
    mut source: Source,
    pins: &[(String, usize)],
    given: Option<&Given>,
    assumed: &mut Assumptions,
) -> Result<(Graph, Vec<Traced>)> {
    let mut model: ModelProto = source.decode(Part::Model, MODEL)?;
    let mut graph = model.graph.ok_or_else(|| source.damaged(MODEL, "it has no graph"))?;
    if model.opset_import.is_empty() {
        return Err(source.damaged(MODEL, "it names no operator set"));
    }
    // A function may name another version than the model only where that changes none of its operators.
    let mut sets = model.opset_import.iter().chain(model.functions.iter().flat_map(|function| &function.opset_import));
    let opset = sets.find(|set| standard_domain(&set.domain).is_empty()).map_or(NEWEST_OPSET, |set| set.version);
    ensure!((1..=NEWEST_OPSET).contains(&opset), "the model uses opset {opset}, but 1 to {NEWEST_OPSET} are supported");
    ensure!(!graph.output.is_empty(), "the model has no outputs");

    sparse::as_nodes(&mut graph);
    model.functions.iter_mut().for_each(|function| sparse::in_subgraphs(&mut function.node));
    functions::inline(&mut graph, &model.functions)?;
    order::sort(&mut graph)?;
    let scope = Scope::new(graph.initializer);
    // Older exporters list every weight as an input too.
    graph.input.retain(|input| !scope.unread.contains_key(&input.name));
    let mut forms: Vec<_> = graph.input.iter().map(|input| assumed.form(input, given)).collect();
    inputs::name_dimensions(forms.iter_mut().flatten().flat_map(Form::tensors).collect(), pins)?;
    let seen = forms.iter_mut().flatten().flat_map(Form::tensors).flat_map(|input| assumed.pins(input));
    // The last pin of a name is the one that counts.
    let pins: Vec<_> = seen.chain(pins.iter().cloned()).collect();

    let mut importer = Importer {
        source,
        opset,
        scopes: vec![scope],
        turns: Vec::new(),
        work: 0,
        builder: Builder::new(),
        traced: Vec::new(),
        failures: 0,
        problems: Problems::default(),
        wanted: BTreeSet::new(),
        wants_extents: false,
        waits: 0,
        is_hopeless: false,
    };
    for (input, form) in graph.input.iter_mut().zip(forms) {
        let value = form.and_then(|form| importer.add_input(input, form, &pins, assumed));
        importer.define(0, "input", &input.name, value);
    }
    graph.node.into_iter().for_each(|node| importer.add_node(&node));
    let mut listed = HashSet::new();
    graph
        .output
        .iter()
        .filter(|output| listed.insert(&output.name))
        .for_each(|output| importer.add_output(&output.name));
    importer.problems.into_result().map_err(|mut error| {
        let (values, extents) = (importer.wanted, importer.wants_extents);
        let waiting = || Waiting { values, extents, declared: declared(&graph.input, &graph.output) }.into();
        error.waiting = (importer.waits > 0 && !importer.is_hopeless).then(waiting);
        error
    })?;
    let (graph, numbers) = importer.builder.finish_with_numbers();
    graph.verify()?;
    let renumbered = |value: Traced| Some(Traced { node: numbers[value.node]?, ..value });
    Ok((graph, importer.traced.into_iter().filter_map(renumbered).collect()))
}

pub struct Importer<'a> {
    source: Source<'a>,
    pub opset: i64,
    /// The model's own graph, and then each subgraph that is open.
    pub scopes: Vec<Scope>,
    /// The turn of each loop that is open, outermost first.
    pub turns: Vec<Sym>,
    /// Counts towards [`MAX_SUBGRAPH_WORK`].
    work: usize,
    pub builder: Builder,
    traced: Vec<Traced>,
    failures: usize,
    problems: Problems,
    /// The inputs whose values would help, whether their extents would, and how many problems would go if the inputs were given.
    wanted: BTreeSet<String>,
    wants_extents: bool,
    waits: usize,
    /// Whether some problem would stay.
    is_hopeless: bool,
}

impl Importer<'_> {
    fn define(&mut self, scope: usize, kind: &str, name: &str, value: Result<Value>) {
        let value = value.map_err(|error| self.problems.add(kind, name, error));
        self.scopes[scope].values.insert(name.into(), value.ok());
    }

    /// A plain input is left with its dimensions named.
    fn add_input(
        &mut self,
        input: &mut ValueInfoProto,
        form: Form,
        pins: &[(String, usize)],
        assumed: &Assumptions,
    ) -> Result<Value> {
        let mut tensor = |input: &ValueInfoProto| {
            let x = inputs::declare(&mut self.builder, input, pins)?;
            let Some(value) = assumed.values.get(&input.name) else { return Ok(x) };
            let (found, expected) = (value.dtype(), self.builder.dtype(x));
            ensure!(found == expected, "it is given as {found}, but the model takes {expected}");
            Ok(self.builder.constant(value.clone())?)
        };
        match form {
            Form::Tensor(named) => {
                *input = named;
                tensor(input).map(Value::Tensor)
            }
            Form::Sequence(items) => items.iter().map(tensor).collect::<Result<_>>().map(Value::Sequence),
            Form::Nothing => Ok(Value::Nothing),
            Form::Open => {
                self.waits += 1;
                let error = Error::new("it is a sequence or an optional, or its number of axes is not declared");
                Err(error.with_help("give the input a shape; its extents may stay free"))
            }
        }
    }

    pub fn value(&mut self, name: &str) -> Option<Value> {
        let scope =
            self.scopes.iter().rposition(|scope| scope.values.contains_key(name) || scope.unread.contains_key(name))?;
        if let Some(proto) = self.scopes[scope].unread.remove(name) {
            self.builder.set_origin(None);
            let value = self.constant(proto).map(Value::Tensor);
            self.define(scope, "initializer", name, value);
        }
        self.scopes[scope].values[name].clone()
    }

    pub fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        ensure!(
            self.work <= MAX_SUBGRAPH_WORK,
            "its subgraphs come to more nodes than the limit of {MAX_SUBGRAPH_WORK}"
        );
        Ok(())
    }

    fn constant(&mut self, proto: TensorProto) -> Result<NodeId> {
        Ok(self.builder.constant(self.source.load(proto)?)?)
    }

    fn tensor_attributes(&mut self, node: &NodeProto) -> Result<Vec<(String, NodeId)>> {
        let mut tensors = Vec::new();
        for attribute in &node.attribute {
            let tensor = match (attribute.t.as_deref(), attribute.sparse_tensor.as_deref()) {
                (Some(dense), _) => self.source.load(dense.clone())?,
                (None, Some(sparse)) => self.source.load_sparse(sparse.clone())?,
                (None, None) => continue,
            };
            tensors.push((attribute.name.clone(), self.builder.constant(tensor)?));
        }
        Ok(tensors)
    }

    /// A sequence is an output for each of its tensors, such as `parts[0]`, and an empty optional is none.
    fn add_output(&mut self, name: &str) {
        match self.value(name) {
            Some(Value::Tensor(value)) => self.builder.output(name, value),
            Some(value) => {
                (0..).zip(value.tensors()).for_each(|(i, &x)| self.builder.output(&format!("{name}[{i}]"), x))
            }
            None if self.scopes[0].values.contains_key(name) => {}
            None => self.problems.add("output", name, Error::new("the model does not define it")),
        }
    }

    pub fn add_node(&mut self, node: &NodeProto) {
        let (origin, scope) = (Arc::new(node.origin()), self.scopes.len() - 1);
        let waits = self.waits;
        let results = self.lower(node).unwrap_or_else(|error| {
            if let Some(names) = error.unknown.and_then(|x| self.builder.small_inputs_behind(x)) {
                self.wants_extents |= names.is_empty();
                self.wanted.extend(names);
                self.waits += 1;
            }
            self.wants_extents |= error.needs_extents;
            self.waits += usize::from(error.needs_extents);
            // A node of its subgraph may be what waits.
            self.is_hopeless |= self.waits == waits;
            self.problems.add(&origin.operator, &origin.name, error);
            None
        });
        for (i, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let value = results.as_ref().and_then(|results| results.get(i).cloned());
            if let (Some(Value::Tensor(node)), 0) = (&value, scope) {
                self.traced.push(Traced { node: *node, origin: origin.clone(), tensor_name: name.clone() });
            }
            self.scopes[scope].values.insert(name.clone(), value);
        }
    }

    /// The node's results, or `None` if it reads a value that could not be made.
    fn lower(&mut self, node: &NodeProto) -> Result<Option<Vec<Value>>> {
        let operator = operators::find(standard_domain(&node.domain), &node.op_type, self.opset);
        let operator = operator.ok_or_else(|| operators::unsupported(&node.op_type))?;
        operator.check(node)?;
        for proto in node.attribute.iter().filter_map(|attribute| attribute.t.as_deref()) {
            dtype::from_code(proto.fields.data_type)?;
        }
        if self.failures >= MAX_FAILURES {
            return Ok(None);
        }
        let input = |name: &String| if name.is_empty() { Some(None) } else { self.value(name).map(Some) };
        let inputs: Vec<_> = node.input.iter().map(input).collect();
        let Some(inputs) = inputs.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };

        self.builder.set_origin(Some(node.origin()));
        let results = match operator.lower {
            Lowering::Nested(lower) => lower(&mut Nested { importer: self, node, inputs }),
            Lowering::Tensors(lower) => {
                let inputs =
                    inputs.iter().map(|input| input.as_ref().map(Value::tensor).transpose()).collect::<Result<_>>()?;
                let tensors = self.tensor_attributes(node)?;
                let (graph, turns) = (&mut self.builder, &self.turns[..]);
                let mut call = Call { graph, node, inputs, tensors, turns, later: Vec::new() };
                lower(&mut call).map(|first| [first].into_iter().chain(call.later).map(Value::Tensor).collect())
            }
        };
        let results = results.inspect_err(|_| self.failures += 1)?;
        ensure!(!node.wants_output_from(results.len()), "only {} of its outputs can be computed", results.len());
        Ok(Some(results))
    }
}
