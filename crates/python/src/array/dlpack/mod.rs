//! Sharing memory with other libraries. `tensmith._dlpack` has the protocol's keywords.

mod abi;
mod export;
mod import;

use super::Object;
use super::convert::Take;
use crate::error::Result;
use pyo3::prelude::*;
use tensmith::Device;

/// DLPack's kind and number for the device, its CUDA stream, and whether others can reach its memory.
/// One whose memory they cannot reach counts as the CPU, as that is where its arrays are copied to.
#[pyfunction]
fn dlpack_place(device: &Object) -> Result<((i32, i32), Option<u64>, bool)> {
    let device = Device::from_python(device)?;
    let stream = device.cuda_stream();
    Ok((place(&device), stream, stream.is_some() || device.shares_host_memory()))
}

fn place(device: &Device) -> (i32, i32) {
    let number = || device.info().id.rsplit(':').next().and_then(|number| number.parse().ok()).unwrap_or(0);
    if device.cuda_stream().is_some() { (abi::CUDA, number()) } else { (abi::CPU, 0) }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(dlpack_place, module)?)?;
    module.add_function(wrap_pyfunction!(export::to_capsule, module)?)?;
    module.add_function(wrap_pyfunction!(import::from_capsule, module)?)
}
