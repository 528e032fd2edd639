//! A tensor is serialized as its type and then one run of bytes.

use crate::{DType, Tensor, TensorError};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// All of a tensor but its elements.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TensorType {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl TensorType {
    pub fn of(tensor: &Tensor) -> Self {
        Self { dtype: tensor.dtype(), shape: tensor.shape().to_vec() }
    }

    pub fn byte_len(&self) -> Result<usize, TensorError> {
        Tensor::byte_len(self.dtype, &self.shape)
    }
}

/// Serde would treat a plain slice as a sequence, and make a call for each byte.
struct Bulk<'a>(&'a [u8]);

impl Serialize for Bulk<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl Serialize for Tensor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (TensorType::of(self), Bulk(self.bytes())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tensor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (TensorType { dtype, shape }, bytes) = <(TensorType, &[u8])>::deserialize(deserializer)?;
        Self::from_bytes(dtype, &shape, bytes).map_err(de::Error::custom)
    }
}
