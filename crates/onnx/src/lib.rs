//! Reads ONNX models into graphs, and reads and writes ONNX's tensor files.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

mod call;
mod error;
mod file;
mod import;
mod inputs;
pub mod limits;
mod operators;
mod order;
mod problems;
mod scope;

pub use error::Error;
pub use file::Impostor;
pub use import::Traced;

use error::Result;
use file::proto::{TensorFields, TensorProto};
use file::{Part, Source, dtype};
use prost::Message;
use std::path::Path;
use tensmith_graph::Graph;
use tensmith_plan::Tensor;

/// The model in a file, not yet simplified. `dims` pins free dimensions by name; one with no name in the file is called
/// after its input and axis, such as `pixels_0`.
pub fn import(path: &Path, dims: &[(String, usize)]) -> Result<Graph> {
    Ok(import_traced(path, dims)?.0)
}

/// The same for a model in memory, which cannot have external data.
pub fn import_bytes(bytes: &[u8], dims: &[(String, usize)]) -> Result<Graph> {
    Ok(import_bytes_traced(bytes, dims)?.0)
}

/// Like [`import`], with the graph node behind each output of each of the model's nodes, in the order that they run.
/// Values that the graph does not need, such as the steps of a shape's arithmetic, are left out.
pub fn import_traced(path: &Path, dims: &[(String, usize)]) -> Result<(Graph, Vec<Traced>)> {
    import::import(Source::open(path)?, dims)
}

/// The same for a model in memory.
pub fn import_bytes_traced(bytes: &[u8], dims: &[(String, usize)]) -> Result<(Graph, Vec<Traced>)> {
    import::import(Source::memory(bytes), dims)
}

/// The tensor in the bytes of a `.pb` file.
pub fn read_tensor(bytes: &[u8]) -> Result<Tensor> {
    let mut source = Source::memory(bytes);
    let proto = source.decode(Part::Tensor, "an ONNX tensor")?;
    source.load(proto)
}

/// The bytes of a `.pb` file.
pub fn write_tensor(tensor: &Tensor) -> Vec<u8> {
    TensorProto::from(tensor).encode_to_vec()
}

/// The names of the operators that can be imported, in alphabetical order.
pub fn operators() -> Vec<&'static str> {
    let mut names: Vec<_> = operators::all().map(|operator| operator.name).collect();
    names.sort_unstable();
    names
}

impl From<&Tensor> for TensorProto {
    fn from(tensor: &Tensor) -> Self {
        let fields = TensorFields {
            dims: tensor.shape().iter().map(|&extent| extent as i64).collect(),
            data_type: dtype::code(tensor.dtype()),
            raw_data: file::packed::pack(tensor),
            ..TensorFields::default()
        };
        Self { fields, raw_at: None }
    }
}
