//! Tiny ONNX models. The field numbers are those of onnx.proto.

use tensmith::{DType, Tensor};

/// A name, a dtype, and extents with spaces between them: numbers, or the names of free dimensions.
pub type Input<'a> = (&'a str, DType, &'a str);
/// An operator, its arguments, and its result, which is also its name.
pub type Node<'a> = (&'a str, &'a [&'a str], &'a str);

/// Every node's result is an output.
pub fn model(inputs: &[Input], nodes: &[Node]) -> Vec<u8> {
    network(inputs, &[], nodes, &nodes.iter().map(|(.., result)| *result).collect::<Vec<_>>())
}

pub fn network(inputs: &[Input], weights: &[(&str, Tensor)], nodes: &[Node], outputs: &[&str]) -> Vec<u8> {
    let mut graph = nested(2, "test");
    for (operator, arguments, result) in nodes {
        let arguments = arguments.iter().flat_map(|name| nested(1, name)).collect();
        graph.extend(nested(1, [arguments, nested(2, result), nested(3, result), nested(4, operator)].concat()));
    }
    for (name, tensor) in weights {
        let shape = tensor.shape().iter().flat_map(|&extent| number(1, extent as u64)).collect();
        let dtype = number(2, element_type(tensor.dtype()));
        graph.extend(nested(5, [shape, dtype, nested(8, name), nested(9, tensor.bytes())].concat()));
    }
    graph.extend(outputs.iter().flat_map(|name| nested(12, nested(1, name))));
    for (name, dtype, shape) in inputs {
        let extent = |text: &str| nested(1, text.parse().map_or_else(|_| nested(2, text), |size| number(1, size)));
        let shape: Vec<_> = shape.split_whitespace().flat_map(extent).collect();
        let tensor_type = [number(1, element_type(*dtype)), nested(2, shape)].concat();
        graph.extend(nested(11, [nested(1, name), nested(2, nested(1, tensor_type))].concat()));
    }
    [number(1, 8), nested(7, graph), nested(8, number(2, 17))].concat()
}

/// Gives each input `NAME` back as `NAME/out`.
pub fn identities(inputs: &[Input]) -> Vec<u8> {
    let names: Vec<_> = inputs.iter().map(|(name, ..)| ([*name], format!("{name}/out"))).collect();
    let nodes: Vec<Node> = names.iter().map(|(input, output)| ("Identity", &input[..], output.as_str())).collect();
    model(inputs, &nodes)
}

fn element_type(dtype: DType) -> u64 {
    use DType::*;
    let codes = [(F32, 1), (U8, 2), (U16, 4), (I32, 6), (I64, 7), (Bool, 9), (F16, 10)];
    codes.iter().find(|(listed, _)| *listed == dtype).unwrap().1
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn nested(field: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [varint(field << 3 | 2), varint(bytes.as_ref().len() as u64), bytes.as_ref().to_vec()].concat()
}

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}
