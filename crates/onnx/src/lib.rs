//! Reads ONNX models into graphs, and reads and writes ONNX's tensor files.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

mod call;
mod error;
mod file;
mod functions;
mod given;
mod import;
mod inputs;
pub mod limits;
mod manual;
mod nested;
mod node;
mod operators;
mod order;
mod problems;
mod scope;

pub use error::Error;
pub use file::Impostor;
pub use given::{Assumptions, Given, Pinned, Waiting};
pub use import::Traced;
pub use manual::table as operator_table;

use error::Result;
use file::proto::TensorProto;
use file::{Part, Source};
use prost::Message;
use std::path::{Path, PathBuf};
use std::sync::Arc;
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
    import::import(Source::open(path)?, dims, None, &mut Assumptions::default())
}

/// The same for a model in memory.
pub fn import_bytes_traced(bytes: &[u8], dims: &[(String, usize)]) -> Result<(Graph, Vec<Traced>)> {
    import::import(Source::memory(bytes), dims, None, &mut Assumptions::default())
}

/// Where a model can be read again.
#[derive(Clone)]
pub enum Location {
    File(PathBuf),
    Memory(Arc<[u8]>),
}

/// Imports a model that [waits](Error::waiting) for its inputs, or whose graph has a requirement that they do not meet.
/// The graph serves the inputs that the assumptions hold for, and that meet its own requirements.
pub fn import_for(
    model: &Location,
    dims: &[(String, usize)],
    given: &Given,
    pinned: Pinned,
) -> Result<(Graph, Vec<Traced>, Assumptions)> {
    let mut assumed = Assumptions::new(given, pinned);
    loop {
        let source = match model {
            Location::File(path) => Source::open(path)?,
            Location::Memory(bytes) => Source::memory(bytes),
        };
        match import::import(source, dims, Some(given), &mut assumed) {
            Ok((graph, traced)) => return Ok((graph, traced, assumed)),
            Err(error) if error.waiting().is_some_and(|waiting| assumed.learn(waiting, given)) => {}
            Err(error) => return Err(error),
        }
    }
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
    names.dedup();
    names
}
