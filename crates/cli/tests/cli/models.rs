//! Models, and a compiler that gets one of them wrong.

use crate::{Folder, onnx};
use std::path::PathBuf;
use tensmith::DType::{F32, I64};
use tensmith::Tensor;

pub const SIDE: usize = 64;

pub fn filled(value: f32) -> Tensor {
    Tensor::from_slice(&[SIDE, SIDE], &[value; SIDE * SIDE]).unwrap()
}

/// Weights that multiply by `scale`.
pub fn diagonal(scale: f32) -> Tensor {
    let values: Vec<_> = (0..SIDE * SIDE).map(|i| if i % (SIDE + 1) == 0 { scale } else { 0.0 }).collect();
    Tensor::from_slice(&[SIDE, SIDE], &values).unwrap()
}

/// `y` is `x` times `scale`, through one product.
pub fn scaling(scale: f32) -> Vec<u8> {
    onnx::network(&[("x", F32, "64 64")], &[("w", diagonal(scale))], &[("MatMul", &["x", "w"], "y")], &["y"])
}

/// Three products that scale by these factors, with a Relu after the second.
pub fn layers(scales: [f32; 3]) -> Vec<u8> {
    let weights = [("w1", diagonal(scales[0])), ("w2", diagonal(scales[1])), ("w3", diagonal(scales[2]))];
    let nodes: [onnx::Node; 4] = [
        ("MatMul", &["x", "w1"], "fc1"),
        ("MatMul", &["fc1", "w2"], "fc2"),
        ("Relu", &["fc2"], "relu2"),
        ("MatMul", &["relu2", "w3"], "logits"),
    ];
    onnx::network(&[("x", F32, "64 64")], &weights, &nodes, &["logits"])
}

/// Its one Floor is on a branch that joins only at the end, after `length` nodes on another.
pub fn branching(length: usize) -> Vec<u8> {
    let names: Vec<_> = (0..=length).map(|i| format!("step{i}")).collect();
    let arguments: Vec<_> = names.iter().map(|name| [name.as_str()]).collect();
    let last = ["scaled", &names[length]];
    let mut nodes: Vec<onnx::Node> = vec![
        ("Abs", &["x"], &names[0]),
        ("Exp", &["x"], "grown"),
        ("Floor", &["grown"], "whole"),
        ("Mul", &["whole", "x"], "scaled"),
    ];
    nodes.extend((0..length).map(|i| (["Neg", "Abs"][i % 2], &arguments[i][..], names[i + 1].as_str())));
    nodes.push(("Add", &last, "y"));
    onnx::network(&[("x", F32, "2 3")], &[], &nodes, &["y"])
}

pub fn gather() -> Vec<u8> {
    onnx::model(&[("table", F32, "n"), ("ids", I64, "1")], &[("Gather", &["table", "ids"], "rows")])
}

/// A C compiler that edits each kernel's source with `sed`, and adds a line to `builds`.
pub fn miscompiler(folder: &Folder, edit: &str) -> PathBuf {
    let builds = folder.path("builds");
    let body =
        format!(r#"for a; do case $a in *.c) sed -i '{edit}' "$a"; echo >> {builds:?};; esac; done; exec cc "$@""#);
    folder.script("bad-cc", &body)
}

pub const FLOOR_TO_CEILING: &str = "s/floorf/ceilf/g";
