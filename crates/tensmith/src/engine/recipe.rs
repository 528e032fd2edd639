//! Getting a model's graph back after it has been compiled, which uses it up.

use crate::{Error, ErrorKind, Result};
use std::path::PathBuf;
use tensmith_graph::{Graph, Kind};

pub(crate) enum Recipe {
    /// It will not be needed.
    None,
    /// It came from memory, so there is nowhere to read it again.
    Kept(Graph),
    /// Reading it again spares a second copy of the weights.
    File { path: PathBuf, dims: Vec<(String, usize)>, fingerprint: blake3::Hash },
}

impl Recipe {
    pub(crate) fn file(path: PathBuf, dims: Vec<(String, usize)>, graph: &Graph) -> Self {
        Self::File { path, dims, fingerprint: fingerprint(graph) }
    }

    pub(super) fn graph(&self) -> Result<Graph> {
        const AGAIN: &str = "the model has to be compiled again";
        match self {
            Self::None => {
                Err(Error::new(ErrorKind::Device, format!("{AGAIN}, but was not kept"))
                    .with_help("load the model again"))
            }
            Self::Kept(graph) => Ok(graph.clone()),
            Self::File { path, dims, fingerprint: first } => {
                let graph = tensmith_onnx::import(path, dims).map_err(|error| Error::onnx(error).context(AGAIN))?;
                if fingerprint(&graph) != *first {
                    let cause = format!("{AGAIN}, but {path:?} or its weights have changed since it was loaded");
                    return Err(Error::new(ErrorKind::Model, cause).with_help("load the model again"));
                }
                Ok(graph)
            }
        }
    }
}

/// Of the contents rather than the file's date, so that it covers external data, and a copy of the same file passes.
fn fingerprint(graph: &Graph) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    hasher.update(graph.to_string().as_bytes());
    for node in &graph.nodes {
        if let Kind::Constant(tensor) = &node.kind {
            hasher.update(tensor.bytes());
        }
    }
    hasher.finalize()
}
