//! Tensors that stay on a device from one plan to the next.

mod backlog;
mod block;
mod caller;
mod heap;
mod pool;
mod stream;

pub(crate) use backlog::Backlog;
pub(crate) use block::Block;
pub(crate) use caller::{Caller, Loaded};
pub(crate) use heap::Heap;
pub(crate) use stream::{LEGACY_STREAM, STAGED_BYTES, Stream};

use crate::Result;
use std::any::Any;
use std::fmt;
use std::sync::Arc;
use tensmith_plan::{DType, Tensor, TensorError, shape_text};

/// A dense, row-major tensor wherever it lies. Clones share the memory.
///
/// One made from a [`Tensor`] is in host memory. That is where the CPU keeps its own, and any other device copies it in
/// with each call that takes it, which suits scalars.
#[derive(Clone)]
pub struct Resident(Place);

#[derive(Clone)]
enum Place {
    Host(Tensor),
    Device { dtype: DType, shape: Vec<usize>, storage: Arc<dyn Storage> },
}

/// Memory that only a device can reach.
pub trait Storage: Any + Send + Sync {
    /// Waits for the work that writes it, and copies it out as this type, which is of its size.
    fn read(&self, dtype: DType, shape: &[usize]) -> Result<Tensor>;

    /// See [`Resident::is_lost`].
    fn is_lost(&self) -> bool {
        false
    }

    /// See [`Resident::lend`].
    fn lend(&self, _stream: Option<u64>) -> Result<Option<u64>> {
        Ok(None)
    }
}

/// Keeps another library's memory alive.
pub type Keeper = Box<dyn Any + Send + Sync>;

impl From<Tensor> for Resident {
    fn from(tensor: Tensor) -> Self {
        Self(Place::Host(tensor))
    }
}

impl Resident {
    pub fn new(dtype: DType, shape: Vec<usize>, storage: Arc<dyn Storage>) -> Self {
        Self(Place::Device { dtype, shape, storage })
    }

    pub fn dtype(&self) -> DType {
        match &self.0 {
            Place::Host(tensor) => tensor.dtype(),
            Place::Device { dtype, .. } => *dtype,
        }
    }

    pub fn shape(&self) -> &[usize] {
        match &self.0 {
            Place::Host(tensor) => tensor.shape(),
            Place::Device { shape, .. } => shape,
        }
    }

    pub fn byte_len(&self) -> usize {
        self.shape().iter().fold(self.dtype().size(), |bytes, &extent| bytes.saturating_mul(extent))
    }

    /// The tensor itself, if it is in host memory.
    pub fn as_host(&self) -> Option<&Tensor> {
        if let Place::Host(tensor) = &self.0 { Some(tensor) } else { None }
    }

    /// Its memory, if a device of this kind holds it.
    pub fn storage<T: Storage>(&self) -> Option<&T> {
        let Place::Device { storage, .. } = &self.0 else { return None };
        (&**storage as &dyn Any).downcast_ref()
    }

    /// Whether it is on a device and has no clone, so that a kernel may write it unseen by anyone else.
    pub fn is_sole(&self) -> bool {
        matches!(&self.0, Place::Device { storage, .. } if Arc::strong_count(storage) == 1)
    }

    /// Whether its device is known to have gone, and the elements with it. It is quick, and does not wait.
    pub fn is_lost(&self) -> bool {
        matches!(&self.0, Place::Device { storage, .. } if storage.is_lost())
    }

    /// The elements, once the work that makes them is done. Host memory is shared and not copied.
    pub fn download(&self) -> Result<Tensor> {
        match &self.0 {
            Place::Host(tensor) => Ok(tensor.clone()),
            Place::Device { dtype, shape, storage } => storage.read(*dtype, shape),
        }
    }

    /// The elements in host memory that nothing else has.
    pub fn copy_on_host(&self) -> Result<Self> {
        let tensor = self.download()?;
        Ok(Tensor::from_bytes(tensor.dtype(), tensor.shape(), tensor.bytes())?.into())
    }

    /// The same memory under another shape with as many elements.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let (dtype, storage) = match &self.0 {
            Place::Host(tensor) => return Ok(tensor.reshaped(shape)?.into()),
            Place::Device { dtype, storage, .. } => (*dtype, storage.clone()),
        };
        let (expected, found) = (Tensor::byte_len(dtype, shape)?, self.byte_len());
        if expected != found {
            return Err(TensorError::WrongLength { dtype, shape: shape.to_vec(), expected, found }.into());
        }
        Ok(Self::new(dtype, shape.to_vec(), storage))
    }

    /// Its address in the primary context, if it is on a CUDA device of this process. The borrower must keep a clone.
    ///
    /// What is queued on `stream` from now on waits for the elements. It is a `CUstream`, where 1 is the legacy default
    /// stream and 2 the thread's, as in DLPack. With none, this call waits instead.
    ///
    /// # Safety
    /// `stream` must be alive, and of that context.
    pub unsafe fn lend(&self, stream: Option<u64>) -> Result<Option<u64>> {
        match &self.0 {
            Place::Host(_) => Ok(None),
            Place::Device { storage, .. } => storage.lend(stream),
        }
    }
}

impl fmt::Debug for Resident {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = if self.as_host().is_some() { "the host" } else { "a device" };
        write!(f, "{} {} on {place}", shape_text(self.shape()), self.dtype())
    }
}

/// What [`Executable::call`](crate::Executable::call) does where tensors cannot stay on the device.
pub fn through_host(
    inputs: &[Resident],
    evaluate: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<Resident>> {
    let inputs = inputs.iter().map(Resident::download).collect::<Result<Vec<_>>>()?;
    Ok(evaluate(&inputs)?.into_iter().map(Into::into).collect())
}
