//! The public API, as a user calls it. One binary, to link once.

mod arrays;
mod custom;
mod gradients;
mod models;
mod onnx;
mod pictures;
mod programs;
mod tensor_files;

use tensmith::{DType, Options, Port, Source};

/// The inputs of a model that takes these tensors.
fn ports(inputs: &[(&str, DType, &str)]) -> Vec<Port> {
    Source::from_bytes(&onnx::identities(inputs), &Options::new().device("reference")).unwrap().inputs().to_vec()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: tensmith::Result<T>, expected: &str) {
    let error = result.unwrap_err();
    assert!(error.cause().contains(expected), "expected {expected:?} in: {error}");
}
