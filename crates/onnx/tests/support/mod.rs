//! Small models, written with the importer's own message types.

// Each test binary uses a part of this.
#![allow(dead_code)]

#[path = "../../src/file/proto.rs"]
pub mod proto;

use prost::Message;
use proto::*;
use tensmith_graph::{Graph, reference, simplify};
use tensmith_onnx::{Error, import_bytes, write_tensor};
use tensmith_plan::{DType, Element, Tensor};

pub fn tensor<T: Element>(shape: &[usize], values: &[T]) -> Tensor {
    Tensor::from_slice(shape, values).unwrap()
}

pub fn vector<T: Element>(values: &[T]) -> Tensor {
    tensor(&[values.len()], values)
}

pub fn fields(value: &Tensor) -> TensorFields {
    TensorFields::decode(&write_tensor(value)[..]).unwrap()
}

pub fn run(graph: Result<Graph, Error>, inputs: &[Tensor]) -> Tensor {
    reference::run(&simplify(graph.unwrap()), inputs).unwrap().remove(0)
}

/// A model whose one output is "y".
#[derive(Clone)]
pub struct Model {
    pub opset: i64,
    pub graph: GraphProto,
}

impl Model {
    pub fn new(opset: i64) -> Self {
        let output = vec![ValueInfoProto { name: "y".into(), r#type: None }];
        Self { opset, graph: GraphProto { output, ..GraphProto::default() } }
    }

    /// `shape` has a word for each axis: a number, a name, or `_` for neither.
    pub fn input(mut self, name: &str, dtype: DType, shape: &str) -> Self {
        let dimension = |word: &str| match word.parse() {
            Ok(extent) => Dimension { dim_value: Some(extent), dim_param: String::new() },
            Err(_) => Dimension { dim_value: None, dim_param: word.trim_matches('_').into() },
        };
        let shape = Some(TensorShapeProto { dim: shape.split_whitespace().map(dimension).collect() });
        let tensor_type = Some(TensorType { elem_type: fields(&Tensor::zeros(dtype, &[]).unwrap()).data_type, shape });
        self.graph.input.push(ValueInfoProto {
            name: name.into(),
            r#type: Some(TypeProto { tensor_type, ..TypeProto::default() }),
        });
        self
    }

    /// An input with the dtype and shape of `value`.
    pub fn input_like(self, name: &str, value: &Tensor) -> Self {
        let shape: Vec<_> = value.shape().iter().map(usize::to_string).collect();
        self.input(name, value.dtype(), &shape.join(" "))
    }

    /// A weight that is a vector of `i64`.
    pub fn list(self, name: &str, values: &[i64]) -> Self {
        self.weight(name, vector(values))
    }

    pub fn weight(mut self, name: &str, value: Tensor) -> Self {
        let fields = TensorFields { name: name.into(), ..fields(&value) };
        self.graph.initializer.push(TensorProto { fields, raw_at: None });
        self
    }

    /// Adds a node written as `output,output = Operator input input axis=1 perm=[1,0] alpha=0.5 mode=linear`.
    /// A dash is an input that is left out.
    pub fn node(mut self, text: &str) -> Self {
        let words: Vec<_> = text.split(' ').collect();
        let output = words[0].split(',').map(Into::into).collect();
        let mut node = NodeProto { output, op_type: words[2].into(), ..NodeProto::default() };
        for word in &words[3..] {
            match word.split_once('=') {
                Some((name, value)) => node.attribute.push(attribute(name, value)),
                None => node.input.push(word.trim_matches('-').into()),
            }
        }
        self.graph.node.push(node);
        self
    }

    /// Adds nodes, with `; ` between them.
    pub fn nodes(self, text: &str) -> Self {
        text.split("; ").fold(self, Self::node)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let opset_import = vec![OperatorSetIdProto { domain: String::new(), version: self.opset }];
        ModelProto { graph: Some(self.graph.clone()), opset_import, functions: Vec::new() }.encode_to_vec()
    }

    pub fn import(&self) -> Result<Graph, Error> {
        import_bytes(&self.bytes(), &[])
    }

    pub fn refusal(&self) -> String {
        self.import().unwrap_err().to_string()
    }
}

pub fn attribute(name: &str, value: &str) -> AttributeProto {
    let mut attribute = AttributeProto { name: name.into(), ..AttributeProto::default() };
    attribute.r#type = if let Some(list) = value.strip_prefix('[') {
        attribute.ints = list.trim_end_matches(']').split(',').map(|item| item.parse().unwrap()).collect();
        AttributeType::Ints
    } else if let Ok(number) = value.parse() {
        attribute.i = number;
        AttributeType::Int
    } else if let Ok(number) = value.parse() {
        attribute.f = number;
        AttributeType::Float
    } else {
        attribute.s = value.into();
        AttributeType::String
    } as i32;
    attribute
}
