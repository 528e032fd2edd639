//! Memory that is shared with other libraries. It is hidden, as only the Python package's DLPack is built on it.

use super::operation::Operation;
use super::term::Type;
use super::{Array, Device, size};
use crate::{DType, Error, ErrorKind, Result};
use tensmith_plan::{Shared, Sym, Tensor};
use tensmith_runtime::{Keeper, Resident};

#[doc(hidden)]
impl Device {
    /// The `CUstream` of its arrays, if it is a CUDA device of this process.
    pub fn cuda_stream(&self) -> Option<u64> {
        self.opened()?.device.stream()
    }

    /// Whether its arrays lie in this process's own memory.
    pub fn shares_host_memory(&self) -> bool {
        self.opened().is_none_or(|opened| {
            !opened.in_worker && matches!(opened.device.info().target.backend, tensmith_plan::Backend::Cpu { .. })
        })
    }
}

#[doc(hidden)]
impl Array {
    /// Row-major elements in host memory. It is [borrowed](Array::borrowed) if the device can use them where they are.
    pub fn over_host(memory: Shared, dtype: DType, shape: &[usize], device: &Device) -> Result<Self> {
        let tensor = match Tensor::borrowed(memory.clone(), dtype.inner(), shape) {
            Some(tensor) if device.shares_host_memory() => {
                return Ok(Self::from_tensor(&crate::Tensor(tensor), device)?.borrowed());
            }
            _ => crate::Tensor::from_bytes(dtype, shape, (*memory).as_ref())?,
        };
        Self::from_tensor(&tensor, device)
    }

    /// Row-major elements in the primary context of a device that has a [`Device::cuda_stream`].
    ///
    /// # Safety
    /// They must stay allocated while `keeper` lives, and be ready for work on that stream.
    pub unsafe fn over_cuda(
        address: u64,
        keeper: Keeper,
        dtype: DType,
        shape: &[usize],
        device: &Device,
    ) -> Result<Self> {
        device.check_holds(&Type::new(dtype, size::sizes(shape)))?;
        let opened = device.opened().ok_or_else(|| Error::new(ErrorKind::Usage, format!("{device} is not CUDA")))?;
        // SAFETY: the caller's promise is the same.
        let data = unsafe { opened.device.borrow(address, dtype.inner(), shape, keeper) };
        Ok(Self::from_resident(data.map_err(Error::runtime)?, device).borrowed())
    }

    /// The address of its elements on a device that has a [`Device::cuda_stream`], and what keeps them there. Later
    /// work on `stream` waits for them, or with none this call does.
    ///
    /// # Safety
    /// `stream` must be a live `CUstream` of the primary context, or 1 or 2 as in DLPack.
    pub unsafe fn lend_cuda(&self, stream: Option<u64>) -> Result<(u64, Keeper)> {
        let mut data = self.resident()?;
        if let Some(tensor) = data.as_host() {
            data = self.device().upload(tensor)?;
        }
        // SAFETY: the caller's promise is the same.
        let address = unsafe { data.lend(stream) }.map_err(Error::runtime)?;
        Ok((address.unwrap_or(0), Box::new(data)))
    }

    /// The same value in memory that nothing else has.
    pub fn duplicate(&self) -> Result<Self> {
        let data = self.resident()?;
        let copy = match self.device().opened() {
            Some(opened) if data.as_host().is_none() => {
                let copy = opened.device.duplicate(&data).map_err(Error::runtime)?;
                self.device().synchronize()?;
                copy
            }
            _ => {
                let mut tensor = data.download().map_err(Error::runtime)?;
                tensor.bytes_mut();
                Resident::from(tensor)
            }
        };
        Ok(Self::from_resident(copy, self.device()))
    }

    /// Whether its memory is another library's.
    pub fn is_foreign(&self) -> bool {
        self.is_borrowed()
    }

    /// The elements of this vector from `start`, in these steps along each axis. All must lie within it.
    pub fn strided(&self, start: i64, strides: &[i64], shape: &[usize]) -> Result<Self> {
        let shape = size::sizes(shape);
        let view = Operation::new("strided", (start, strides.to_vec()), |b, x, (start, strides)| {
            let steps = Sym::vars(x.sizes).into_iter().zip(strides).map(|(index, &stride)| index * stride);
            b.view(x[0], x.sizes.to_vec(), vec![steps.fold(Sym::from(*start), |sum, step| sum + step)])
        });
        view.pin(&shape).pin(self.shape()).sizes(shape).apply(&[self])
    }
}
