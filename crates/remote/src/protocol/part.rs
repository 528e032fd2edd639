//! A piece of a plan, named by its contents.

use serde::{Deserialize, Serialize};
use tensmith_plan::{Tensor, TensorType};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub kind: TensorType,
    /// BLAKE3 of its elements, in hexadecimal.
    pub hash: String,
}

impl Part {
    pub fn of(tensor: &Tensor) -> Self {
        Self { kind: TensorType::of(tensor), hash: blake3::hash(tensor.bytes()).to_string() }
    }
}
