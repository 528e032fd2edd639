//! In a file, elements of fewer than eight bits follow each other with no gaps, from the low bits of each byte up.
//! In memory each has a byte.

use crate::error::Result;
use tensmith_plan::{DType, Tensor};

/// The bytes that such a tensor takes in a file.
pub fn byte_len(dtype: DType, shape: &[usize]) -> Result<usize> {
    Ok((Tensor::byte_len(dtype, shape)? * dtype.bits().min(8)).div_ceil(8))
}

/// Spreads out, in place, the packed elements that the tensor's memory starts with.
pub fn unpack(tensor: &mut Tensor) {
    let (bits @ ..8, bytes) = (tensor.dtype().bits(), tensor.bytes_mut()) else { return };
    for i in (0..bytes.len()).rev() {
        let (first, last) = (i * bits / 8, ((i + 1) * bits - 1) / 8);
        bytes[i] = (u16::from_le_bytes([bytes[first], bytes[last]]) >> (i * bits % 8)) as u8 & ((1 << bits) - 1);
    }
}

pub fn pack(tensor: &Tensor) -> Vec<u8> {
    let bits @ ..8 = tensor.dtype().bits() else { return tensor.bytes().to_vec() };
    let mut bytes = vec![0; (tensor.len() * bits).div_ceil(8)];
    for i in 0..tensor.len() {
        let [low, high] = ((tensor.get(i).bits() as u16) << (i * bits % 8)).to_le_bytes();
        bytes[i * bits / 8] |= low;
        bytes[((i + 1) * bits - 1) / 8] |= high;
    }
    bytes
}
