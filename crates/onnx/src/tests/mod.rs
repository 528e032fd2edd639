//! Small models, written with the importer's own message types.

mod files;
mod models;

use crate::file::dtype;
use crate::file::proto::*;
use crate::{Error, import_bytes};
use prost::Message;
use tensmith_graph::{Graph, reference, simplify};
use tensmith_plan::{DType, Element, Tensor};

fn tensor<T: Element>(shape: &[usize], values: &[T]) -> Tensor {
    Tensor::from_slice(shape, values).unwrap()
}

fn vector<T: Element>(values: &[T]) -> Tensor {
    tensor(&[values.len()], values)
}

fn run(graph: Result<Graph, Error>, inputs: &[Tensor]) -> Tensor {
    reference::run(&simplify(graph.unwrap()), inputs).unwrap().remove(0)
}

/// A model whose one output is "y".
#[derive(Clone)]
struct Model {
    opset: i64,
    graph: GraphProto,
}

impl Model {
    fn new(opset: i64) -> Self {
        let output = vec![ValueInfoProto { name: "y".into(), r#type: None }];
        Self { opset, graph: GraphProto { output, ..GraphProto::default() } }
    }

    /// `shape` has a word for each axis: a number, a name, or `_` for neither.
    fn input(mut self, name: &str, dtype: DType, shape: &str) -> Self {
        let dimension = |word: &str| match word.parse() {
            Ok(extent) => Dimension { dim_value: Some(extent), dim_param: String::new() },
            Err(_) => Dimension { dim_value: None, dim_param: word.trim_matches('_').into() },
        };
        let shape = Some(TensorShapeProto { dim: shape.split_whitespace().map(dimension).collect() });
        let tensor_type = Some(TensorType { elem_type: dtype::code(dtype), shape });
        self.graph.input.push(ValueInfoProto { name: name.into(), r#type: Some(TypeProto { tensor_type }) });
        self
    }

    fn weight(mut self, name: &str, value: Tensor) -> Self {
        let mut proto = TensorProto::from(&value);
        proto.fields.name = name.into();
        self.graph.initializer.push(proto);
        self
    }

    /// Adds a node written as `output = Operator input input axis=1 perm=[1,0] mode=linear`.
    fn node(mut self, text: &str) -> Self {
        let words: Vec<_> = text.split(' ').collect();
        let mut node = NodeProto { output: vec![words[0].into()], op_type: words[2].into(), ..NodeProto::default() };
        for word in &words[3..] {
            match word.split_once('=') {
                Some((name, value)) => node.attribute.push(attribute(name, value)),
                None => node.input.push((*word).into()),
            }
        }
        self.graph.node.push(node);
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let opset_import = vec![OperatorSetIdProto { domain: String::new(), version: self.opset }];
        ModelProto { graph: Some(self.graph.clone()), opset_import, functions: Vec::new() }.encode_to_vec()
    }

    fn import(&self) -> Result<Graph, Error> {
        import_bytes(&self.bytes(), &[])
    }

    fn refusal(&self) -> String {
        self.import().unwrap_err().to_string()
    }
}

fn attribute(name: &str, value: &str) -> AttributeProto {
    let mut attribute = AttributeProto { name: name.into(), ..AttributeProto::default() };
    attribute.r#type = if let Some(list) = value.strip_prefix('[') {
        attribute.ints = list.trim_end_matches(']').split(',').map(|item| item.parse().unwrap()).collect();
        AttributeType::Ints
    } else if let Ok(number) = value.parse() {
        attribute.i = number;
        AttributeType::Int
    } else {
        attribute.s = value.into();
        AttributeType::String
    } as i32;
    attribute
}
