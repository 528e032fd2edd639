use super::{Archive, Outcome, check_rank};
use safetensors::tensor::{Dtype, Metadata, SafeTensors, TensorView};
use std::io::Write;
use tensmith_plan::{DType, Tensor};

/// The header follows its own length, a `u64`.
const LENGTH_BYTES: usize = 8;
/// The one name that the header keeps for itself.
const RESERVED_NAME: &str = "__metadata__";

const DTYPES: [(Dtype, DType); 18] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::U8, DType::U8),
    (Dtype::I8, DType::I8),
    (Dtype::U16, DType::U16),
    (Dtype::I16, DType::I16),
    (Dtype::U32, DType::U32),
    (Dtype::I32, DType::I32),
    (Dtype::U64, DType::U64),
    (Dtype::I64, DType::I64),
    (Dtype::F16, DType::F16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::BF16, DType::BF16),
    (Dtype::F8_E4M3, DType::F8E4M3FN),
    (Dtype::F8_E4M3FNUZ, DType::F8E4M3FNUZ),
    (Dtype::F8_E5M2, DType::F8E5M2),
    (Dtype::F8_E5M2FNUZ, DType::F8E5M2FNUZ),
    (Dtype::F8_E8M0, DType::F8E8M0),
];

pub(super) struct Reader {
    bytes: Vec<u8>,
    data_start: usize,
    metadata: Metadata,
    names: Vec<String>,
}

impl Reader {
    pub(super) fn new(bytes: Vec<u8>) -> Outcome<Self> {
        let (header_bytes, metadata) = SafeTensors::read_metadata(&bytes)
            .map_err(|error| format!("it is cut short, or not a .safetensors file: {error}"))?;
        Ok(Self { bytes, data_start: LENGTH_BYTES + header_bytes, names: metadata.offset_keys(), metadata })
    }
}

impl Archive for Reader {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn read(&mut self, position: usize) -> Outcome<Tensor> {
        let info = self.metadata.info(&self.names[position]).ok_or("its header is damaged")?;
        let Some(&(_, dtype)) = DTYPES.iter().find(|(theirs, _)| *theirs == info.dtype) else {
            return Err(format!(
                "its dtype is {}; expected bool, an integer, or a float of 8 bits or more",
                info.dtype
            )
            .into());
        };
        check_rank(info.shape.len())?;
        let (start, end) = info.data_offsets;
        let data = self.bytes[self.data_start..].get(start..end).ok_or("it is cut short")?;
        Ok(Tensor::from_bytes(dtype, &info.shape, data)?)
    }
}

pub(super) fn write(file: &mut impl Write, tensors: &[(&str, &Tensor)]) -> Outcome<()> {
    let mut views = Vec::new();
    for &(name, tensor) in tensors {
        if name == RESERVED_NAME {
            return Err(format!("this format cannot hold a tensor named {name:?}").into());
        }
        let refusal = || format!("this format cannot hold {} tensors; a .pb file can", tensor.dtype());
        let (dtype, _) = DTYPES.iter().find(|(_, ours)| *ours == tensor.dtype()).ok_or_else(refusal)?;
        views.push((name, TensorView::new(*dtype, tensor.shape().to_vec(), tensor.bytes())?));
    }
    Ok(file.write_all(&safetensors::serialize(views, None)?)?)
}
