//! From a decoded tensor message to a tensor, and back.

use super::proto::{TensorFields, TensorProto};
use super::{Source, dtype, packed};
use crate::error::{Error, Result, ensure};
use tensmith_graph::memory::check_room;
use tensmith_plan::{DType, MAX_RANK, Scalar, Tensor, TensorError, shape_text};

/// The most bytes that a protobuf length takes.
const MAX_VARINT: usize = 10;

impl Source<'_> {
    /// Reads a tensor that was decoded from this source, into an allocation of its own. Nothing is allocated until
    /// the data is seen to be there.
    pub fn load(&mut self, TensorProto { fields, raw_at }: TensorProto) -> Result<Tensor> {
        let dtype = dtype::from_code(fields.data_type)?;
        let shape = shape_of(&fields.dims)?;
        if fields.data_location == 1 {
            return self.external.load(self.path, &fields.external_data, dtype, &shape);
        }
        let Some(raw_at) = raw_at else { return from_lists(&fields, dtype, &shape) };
        let mut prefix = vec![0; raw_at.min(MAX_VARINT)];
        self.read_at(self.len - raw_at as u64, &mut prefix)?;
        let mut rest = &prefix[..];
        let len = prost::decode_length_delimiter(&mut rest).map_err(|error| Error::new(error.to_string()))?;
        if len == 0 {
            return from_lists(&fields, dtype, &shape);
        }
        self.read_tensor(self.len - (raw_at - (prefix.len() - rest.len())) as u64, len as u64, dtype, &shape)
    }

    /// The tensor whose little-endian elements are the `len` bytes at `offset`.
    pub(super) fn read_tensor(&mut self, offset: u64, len: u64, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let expected = packed::byte_len(dtype, shape)?;
        if len != expected as u64 {
            return Err(TensorError::WrongLength { dtype, shape: shape.to_vec(), expected, found: len as usize }.into());
        }
        let end = offset.saturating_add(len);
        ensure!(end <= self.len, "{} is cut short: it has {} bytes, but needs {end}", self.name(), self.len);
        check_room(Tensor::byte_len(dtype, shape)? as u64, || {
            format!("a {dtype} tensor of shape {}", shape_text(shape))
        })?;
        let mut tensor = Tensor::zeros(dtype, shape)?;
        self.read_at(offset, &mut tensor.bytes_mut()[..expected])?;
        packed::unpack(&mut tensor);
        if dtype == DType::Bool {
            tensor.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(tensor)
    }
}

impl From<&Tensor> for TensorProto {
    fn from(tensor: &Tensor) -> Self {
        let fields = TensorFields {
            dims: tensor.shape().iter().map(|&extent| extent as i64).collect(),
            data_type: dtype::code(tensor.dtype()),
            raw_data: packed::pack(tensor),
            ..TensorFields::default()
        };
        Self { fields, raw_at: None }
    }
}

pub(super) fn shape_of(dims: &[i64]) -> Result<Vec<usize>> {
    ensure!(dims.len() <= MAX_RANK, "a tensor has {} axes, but the limit is {MAX_RANK}", dims.len());
    ensure!(dims.iter().all(|&n| n >= 0), "the shape {} has a negative extent", shape_text(dims));
    Ok(dims.iter().map(|&extent| extent as usize).collect())
}

/// A tensor whose elements are in the list that ONNX sets aside for its dtype.
fn from_lists(fields: &TensorFields, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let (len, bits): (usize, &dyn Fn(usize) -> u64) = match dtype {
        DType::F32 => (fields.float_data.len(), &|i| fields.float_data[i].to_bits().into()),
        DType::F64 => (fields.double_data.len(), &|i| fields.double_data[i].to_bits()),
        DType::I64 => (fields.int64_data.len(), &|i| fields.int64_data[i] as u64),
        DType::U32 | DType::U64 => (fields.uint64_data.len(), &|i| fields.uint64_data[i]),
        _ => (fields.int32_data.len(), &|i| fields.int32_data[i] as u64),
    };
    let is_packed = matches!(dtype.bits(), 2 | 4);
    let expected =
        if is_packed { packed::byte_len(dtype, shape)? } else { Tensor::byte_len(dtype, shape)? / dtype.size() };
    ensure!(len == expected, "a tensor of shape {} takes {expected} values, but {len} were given", shape_text(shape));
    let each = if is_packed { 8 / dtype.bits() } else { 1 };
    Ok(Tensor::from_fn(dtype, shape, |i| Scalar::from_bits(dtype, bits(i / each) >> (i % each * dtype.bits())))?)
}
