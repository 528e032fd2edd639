//! Replaces each call of one of the model's own functions by the function's nodes.

use crate::error::{Error, Result, ensure};
use crate::file::proto::{AttributeProto, FunctionProto, GraphProto, NodeProto};
use crate::limits::{MAX_FUNCTION_DEPTH, MAX_INLINED_BYTES, MAX_MODEL_NODES, MAX_SUBGRAPH_DEPTH};
use crate::node::standard_domain;
use crate::operators;
use prost::Message;
use std::collections::HashMap;

pub fn inline(graph: &mut GraphProto, functions: &[FunctionProto]) -> Result<()> {
    if functions.is_empty() {
        return Ok(());
    }
    let mut inliner = Inliner::default();
    for function in functions {
        let domain = standard_domain(&function.domain);
        // A standard operator means what the standard says, and its row is the faster form.
        if !domain.is_empty() || operators::newest(&function.name).is_none() {
            inliner.functions.insert([domain, &function.name, &function.overload].map(String::from), function);
        }
    }
    inliner.graph(graph, 0)
}

#[derive(Default)]
struct Inliner<'a> {
    /// By domain, name and overload.
    functions: HashMap<[String; 3], &'a FunctionProto>,
    /// The calls that are being replaced, outermost first.
    open: Vec<&'a FunctionProto>,
    calls: usize,
    nodes: usize,
    bytes: usize,
}

/// What one call puts in place of its function's names.
struct Binding<'a> {
    call: &'a NodeProto,
    /// Those of the call, or else the function's defaults.
    attributes: HashMap<&'a str, &'a AttributeProto>,
    inputs: HashMap<&'a str, &'a str>,
    /// Ends every name of the function's own, and differs from call to call.
    suffix: String,
}

impl<'a> Inliner<'a> {
    fn graph(&mut self, graph: &mut GraphProto, depth: usize) -> Result<()> {
        ensure!(
            depth <= MAX_SUBGRAPH_DEPTH,
            "its functions nest more subgraphs than the limit of {MAX_SUBGRAPH_DEPTH}"
        );
        std::mem::take(&mut graph.node).into_iter().try_for_each(|node| self.node(node, depth, &mut graph.node))
    }

    fn node(&mut self, mut node: NodeProto, depth: usize, into: &mut Vec<NodeProto>) -> Result<()> {
        for graph in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_deref_mut()) {
            self.graph(graph, depth + 1)?;
        }
        let key = [standard_domain(&node.domain), &node.op_type, &node.overload].map(String::from);
        let Some(&function) = self.functions.get(&key) else {
            into.push(node);
            return Ok(());
        };
        let name = &function.name;
        ensure!(!self.open.iter().any(|open| std::ptr::eq(*open, function)), "the function {name:?} calls itself");
        ensure!(
            self.open.len() < MAX_FUNCTION_DEPTH,
            "its functions nest deeper than the limit of {MAX_FUNCTION_DEPTH}"
        );
        let fits = node.input.len() <= function.input.len() && node.output.len() <= function.output.len();
        ensure!(fits, "{} has more inputs or outputs than its function", node.origin());
        self.calls += 1;
        let given = node.input.iter().map(String::as_str).chain(std::iter::repeat(""));
        let attributes = function.attribute_proto.iter().chain(&node.attribute);
        let binding = Binding {
            call: &node,
            attributes: attributes.map(|attribute| (attribute.name.as_str(), attribute)).collect(),
            inputs: function.input.iter().map(String::as_str).zip(given).collect(),
            suffix: format!("@{}", self.calls),
        };
        self.spend(1, function.encoded_len())?;
        self.open.push(function);
        for inner in &function.node {
            let mut inner = inner.clone();
            self.bind(&mut inner, &binding)?;
            self.node(inner, depth, into)?;
        }
        self.open.pop();
        // A function may give one value twice, or give an input back, so its outputs are copied rather than renamed.
        for (own, outer) in function.output.iter().zip(&node.output).filter(|(_, outer)| !outer.is_empty()) {
            let (input, output) = (vec![binding.name(own)], vec![outer.clone()]);
            self.spend(1, input[0].len() + outer.len())?;
            into.push(NodeProto { op_type: "Identity".into(), input, output, ..NodeProto::default() });
        }
        Ok(())
    }

    fn bind(&mut self, node: &mut NodeProto, binding: &Binding) -> Result<()> {
        let [outer, own] = [binding.call, node].map(|node| node.origin().name);
        node.name = format!("{outer}/{own}");
        self.spend(1, node.name.len())?;
        node.input.iter_mut().chain(&mut node.output).try_for_each(|name| self.rename(name, binding))?;
        for mut attribute in std::mem::take(&mut node.attribute) {
            if !attribute.ref_attr_name.is_empty() {
                // With no value from the call and no default, the attribute is left out.
                let Some(&given) = binding.attributes.get(attribute.ref_attr_name.as_str()) else { continue };
                self.spend(0, given.encoded_len())?;
                attribute = AttributeProto { name: attribute.name, ..given.clone() };
            } else if let Some(graph) = attribute.g.as_deref_mut() {
                let ports = graph.input.iter_mut().chain(&mut graph.output).map(|port| &mut port.name);
                let mut names = ports.chain(graph.initializer.iter_mut().map(|tensor| &mut tensor.fields.name));
                names.try_for_each(|name| self.rename(name, binding))?;
                graph.node.iter_mut().try_for_each(|inner| self.bind(inner, binding))?;
            }
            node.attribute.push(attribute);
        }
        Ok(())
    }

    fn rename(&mut self, name: &mut String, binding: &Binding) -> Result<()> {
        *name = binding.name(name);
        self.spend(0, name.len() + size_of::<String>())
    }

    fn spend(&mut self, nodes: usize, bytes: usize) -> Result<()> {
        (self.nodes, self.bytes) = (self.nodes + nodes, self.bytes + bytes);
        let past =
            |what: &str, limit| Err(Error::new(format!("its functions come to more {what} than the limit of {limit}")));
        match (self.nodes > MAX_MODEL_NODES, self.bytes > MAX_INLINED_BYTES) {
            (true, _) => past("nodes", MAX_MODEL_NODES),
            (_, true) => past("bytes", MAX_INLINED_BYTES),
            _ => Ok(()),
        }
    }
}

impl Binding<'_> {
    fn name(&self, own: &str) -> String {
        match self.inputs.get(own) {
            _ if own.is_empty() => String::new(),
            Some(&outer) => outer.into(),
            None => format!("{own}{}", self.suffix),
        }
    }
}
