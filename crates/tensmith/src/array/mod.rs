//! Lazy arrays, with the operations of the Python array API standard.
//!
//! ```
//! use tensmith::{Array, Device};
//!
//! let cpu = Device::new("cpu")?;
//! let a = Array::from_slice(&[2, 2], &[1.0f32, 2.0, 3.0, 4.0], &cpu)?;
//!
//! // Shapes and dtypes are checked here, and nothing is computed.
//! let b = ((a.zeros_like()? - 5)? * &a)?.abs()?;
//! assert_eq!(b.shape(), [2, 2]);
//!
//! // The whole chain is one kernel, which also serves any other number and any other shape.
//! assert_eq!(b.to_vec::<f32>()?, [5.0, 10.0, 15.0, 20.0]);
//! # Ok::<(), tensmith::Error>(())
//! ```
//!
//! Every operation gives a [`Result`], the operators too.

mod cache;
mod compute;
mod custom;
mod device;
mod evaluate;
mod foreign;
mod function;
mod grad;
mod jit;
mod job;
mod kernels;
mod number;
mod operand;
mod operation;
mod ops;
mod pattern;
mod random;
mod size;
mod slow;
mod spec;
mod term;
mod trace;
mod traced;
mod walk;

pub use compute::{axis, compute};
pub use custom::{Custom, CustomBody};
pub use device::{Counts, Device};
pub use evaluate::evaluate;
pub use grad::{Differentiated, differentiate, grad, value_and_grad};
pub use jit::Jit;
pub use kernels::Knobs;
pub use number::Number;
pub use operand::Operand;
pub use ops::{Axes, Border, Coordinates, Index, Interpolation, Pooling, Unique, Window};
#[doc(hidden)]
pub use ops::{Binary, Unary};
pub use random::Random;
pub use size::Size;
#[doc(hidden)]
pub use slow::run_slow_work_with;
pub use spec::Spec;
pub use traced::Traced;

use crate::{DType, Element, Error, ErrorKind, Result, Tensor};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tensmith_runtime::Resident;
use term::{State, Term, Type};

/// A tensor of up to this size is kept when it is sent to a worker, and so outlives a crash.
const MAX_SPARE_BYTES: usize = 1 << 28;

/// A value with a shape and a dtype, on a [`Device`]. It is computed when it is first needed.
///
/// A clone is cheap and shares the elements. No array ever sees a change to another: assignment gives the array that
/// it is called on a new value.
#[derive(Clone)]
pub struct Array(Arc<Term>);

impl Array {
    /// Puts a tensor on a device. The CPU shares its memory.
    pub fn from_tensor(tensor: &Tensor, device: &Device) -> Result<Self> {
        let ty = Type::new(tensor.dtype(), size::sizes(tensor.shape()));
        device.check_holds(&ty)?;
        let array = Self::new(device.clone(), ty, 0, State::Ready(device.upload(&tensor.0)?));
        if device.opened().is_some_and(|opened| opened.in_worker) && tensor.bytes().len() <= MAX_SPARE_BYTES {
            _ = array.0.spare.set(tensor.0.clone());
        }
        Ok(array)
    }

    /// Copies row-major elements to a device. Fails if their number is not the shape's.
    pub fn from_slice<T: Element>(shape: &[usize], values: &[T], device: &Device) -> Result<Self> {
        Self::from_tensor(&Tensor::from_slice(shape, values)?, device)
    }

    /// An array with no axes.
    pub fn scalar(value: impl Into<Number>, dtype: DType, device: &Device) -> Result<Self> {
        Self::of_number(value.into(), Type::new(dtype, Vec::new()), device)
    }

    /// An array with no axes that is promoted as the number itself would be. It is how a traced function takes a
    /// number that may change from call to call.
    pub fn number(value: impl Into<Number>, device: &Device) -> Result<Self> {
        let value = value.into();
        let dtype = if value.dtype().is_float() && device.has_f64() { DType::F64 } else { value.dtype() };
        Self::of_number(value, Arc::new(Type { dtype, shape: Vec::new(), weak: true }), device)
    }

    fn of_number(value: Number, ty: Arc<Type>, device: &Device) -> Result<Self> {
        device.check_holds(&ty)?;
        let state = State::Scalar(value.to(ty.dtype)?);
        Ok(Self::new(device.clone(), ty, 0, state))
    }

    pub(crate) fn from_resident(data: Resident, device: &Device) -> Self {
        let ty = Type::new(DType::new(data.dtype()), size::sizes(data.shape()));
        Self::new(device.clone(), ty, 0, State::Ready(data))
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.0.ty.dtype
    }

    /// The extent of each axis, outermost first.
    pub fn shape(&self) -> &[Size] {
        &self.0.ty.shape
    }

    /// The same as numbers. It fails only in a function that is traced for named sizes.
    pub fn dims(&self) -> Result<Vec<usize>> {
        size::numbers(self.shape())
    }

    /// How many axes it has.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// How many elements it has.
    pub fn size(&self) -> Size {
        Size::product(self.shape())
    }

    /// Where it is.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Whether it has its elements, so that reading them runs no kernel.
    pub fn is_evaluated(&self) -> bool {
        matches!(self.state(), State::Ready(_) | State::Scalar(_))
    }

    /// Whether it depends on the arguments of a function that is, or was, being traced.
    #[doc(hidden)]
    pub fn is_traced(&self) -> bool {
        self.0.trace != 0
    }

    /// Says that its memory is shared with something that may write it. An operation on it is then computed at once,
    /// so that a later write changes no earlier result.
    #[must_use]
    pub(crate) fn borrowed(self) -> Self {
        self.0.is_borrowed.store(true, Relaxed);
        self
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        self.0.is_borrowed.load(Relaxed)
    }

    pub(crate) fn is_weak(&self) -> bool {
        self.0.ty.weak
    }

    /// Computes it now, and keeps the result on its device. See [`evaluate`].
    pub fn evaluate(&self) -> Result<()> {
        evaluate([self])
    }

    /// Its elements on the host. The CPU shares its memory.
    pub fn to_tensor(&self) -> Result<Tensor> {
        self.resident()?.download().map(Tensor).map_err(Error::runtime)
    }

    /// Its elements in row-major order. Fails unless they are of type `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if self.dtype() != T::DTYPE {
            let cause = format!("the array holds {}, not {}", self.dtype(), T::DTYPE);
            return Err(Error::new(ErrorKind::Type, cause).with_help("convert it first, with astype"));
        }
        Ok(self.to_tensor()?.as_slice().map(<[T]>::to_vec).unwrap_or_default())
    }

    /// Its one element.
    pub fn item(&self) -> Result<Number> {
        if self.size().known().is_some_and(|size| size != 1) {
            let cause = format!("an array of shape {} is not one number", size::text(self.shape()));
            return Err(Error::new(ErrorKind::Input, cause));
        }
        Ok(Number::of(self.to_tensor()?.0.get(0)))
    }

    /// The same value on another device, by way of the host.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        if device == self.device() {
            return Ok(self.clone());
        } else if self.is_traced() {
            let cause = format!("a traced function cannot move an array from {} to {device}", self.device());
            return Err(Error::new(ErrorKind::Usage, cause).with_help("move it before the call, or after"));
        }
        match self.state() {
            State::Scalar(value) if self.is_weak() => Self::number(Number::of(value), device),
            _ => Self::from_tensor(&self.to_tensor()?, device),
        }
    }
}

/// It shows no elements, and so computes nothing.
impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Array({} on {})", self.0.ty, self.device())
    }
}
