use crate::bytes::{Bytes, Line};
use crate::{DType, Scalar};
use bytemuck::NoUninit;
use half::{bf16, f16};
use std::fmt;
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::panic::RefUnwindSafe;
use std::sync::Arc;

/// The most axes that a model's tensor may have.
pub const MAX_RANK: usize = 16;
/// The most bytes that one tensor may take.
pub const MAX_TENSOR_BYTES: u64 = 1 << 40;

/// Memory that several tensors may lie in, such as a mapped file.
pub type Shared = Arc<dyn AsRef<[u8]> + Send + Sync + RefUnwindSafe>;

#[derive(Clone)]
enum Data {
    Own(Arc<Bytes>),
    Part(Shared, Range<usize>),
}

impl Deref for Data {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        match self {
            Self::Own(bytes) => bytes,
            Self::Part(whole, range) => &(**whole).as_ref()[range.clone()],
        }
    }
}

/// Why a host tensor could not be made.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum TensorError {
    #[error("a {dtype} tensor of shape {} is larger than the limit of 1 TiB", shape_text(.shape))]
    TooLarge { dtype: DType, shape: Vec<usize> },
    #[error("a {dtype} tensor of shape {} takes {expected} bytes, but {found} were given", shape_text(.shape))]
    WrongLength { dtype: DType, shape: Vec<usize>, expected: usize, found: usize },
    #[error("the host is out of memory: {0} bytes could not be allocated")]
    OutOfMemory(usize),
}

/// A Rust type that is a tensor element.
pub trait Element: NoUninit + bytemuck::CheckedBitPattern {
    /// The dtype that it stands for.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => { $(impl Element for $rust { const DTYPE: DType = DType::$dtype; })* };
}
elements!(bool => Bool, u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, u64 => U64, i64 => I64);
elements!(bf16 => BF16, f16 => F16, f32 => F32, f64 => F64);

/// A dense, row-major tensor in host memory. Clones share the data.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    data: Data,
}

impl Tensor {
    /// The bytes that such a tensor takes, if it is within the limit.
    pub fn byte_len(dtype: DType, shape: &[usize]) -> Result<usize, TensorError> {
        let bytes = shape.iter().fold(dtype.size(), |bytes, &extent| bytes.saturating_mul(extent));
        if bytes as u64 > MAX_TENSOR_BYTES {
            return Err(TensorError::TooLarge { dtype, shape: shape.to_vec() });
        }
        Ok(bytes)
    }

    /// A tensor of zeros.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self, TensorError> {
        let data = Data::Own(Arc::new(Bytes::zeroed(Self::byte_len(dtype, shape)?)?));
        Ok(Self { dtype, shape: shape.to_vec(), data })
    }

    /// Makes `tensors` of these dtypes and shapes. Those that already are keep their memory, and their old elements.
    pub fn reuse<'a>(
        tensors: &mut Vec<Self>,
        types: impl IntoIterator<Item = (DType, &'a [usize])>,
    ) -> Result<(), TensorError> {
        let mut old = std::mem::take(tensors).into_iter();
        for (dtype, shape) in types {
            let kept = old.next().filter(|old| old.dtype == dtype && old.shape == shape);
            tensors.push(kept.map_or_else(|| Self::zeros(dtype, shape), Ok)?);
        }
        Ok(())
    }

    /// The tensor that lies in `whole` from `start`, uncopied. `None` if it does not fit there or is not aligned to 64.
    pub fn within(whole: &Shared, start: usize, dtype: DType, shape: &[usize]) -> Option<Self> {
        let range = start..start.checked_add(Self::byte_len(dtype, shape).ok()?)?;
        let is_aligned = (**whole).as_ref().get(range.clone())?.as_ptr().cast::<Line>().is_aligned();
        is_aligned.then(|| Self { dtype, shape: shape.to_vec(), data: Data::Part(whole.clone(), range) })
    }

    /// The tensor that is all of another library's memory, uncopied. The CPU's kernels need only its elements to be
    /// aligned, so this is the one kind that need not be aligned to 64. `None` if they are not, or its size is wrong.
    pub fn borrowed(whole: Shared, dtype: DType, shape: &[usize]) -> Option<Self> {
        let (len, bytes) = (Self::byte_len(dtype, shape).ok()?, (*whole).as_ref());
        let fits = bytes.len() == len && bytes.as_ptr().addr().is_multiple_of(dtype.size());
        fits.then(|| Self { dtype, shape: shape.to_vec(), data: Data::Part(whole, 0..len) })
    }

    /// Copies little-endian, row-major elements. Any non-zero byte of a `Bool` is true.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self, TensorError> {
        Self::check_len(dtype, shape, bytes.len())?;
        let mut tensor = Self::zeros(dtype, shape)?;
        tensor.bytes_mut().copy_from_slice(bytes);
        tensor.normalise();
        Ok(tensor)
    }

    /// Replaces the elements with the next bytes of a stream, by the rules of [`Tensor::from_bytes`].
    pub fn fill_from(&mut self, stream: &mut impl Read) -> io::Result<()> {
        let outcome = stream.read_exact(self.bytes_mut());
        self.normalise();
        outcome
    }

    fn normalise(&mut self) {
        if self.dtype == DType::Bool {
            self.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
    }

    /// Copies row-major elements.
    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Result<Self, TensorError> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// Element `i`, in row-major order, is `element(i)` cast to `dtype`.
    pub fn from_fn(
        dtype: DType,
        shape: &[usize],
        mut element: impl FnMut(usize) -> Scalar,
    ) -> Result<Self, TensorError> {
        let mut tensor = Self::zeros(dtype, shape)?;
        for (i, bytes) in tensor.bytes_mut().chunks_exact_mut(dtype.size()).enumerate() {
            let value = element(i);
            let value = if value.dtype() == dtype { value } else { value.cast(dtype) };
            bytes.copy_from_slice(&value.bits().to_le_bytes()[..dtype.size()]);
        }
        Ok(tensor)
    }

    /// The same data under another shape with as many elements.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self, TensorError> {
        Self::check_len(self.dtype, shape, self.data.len())?;
        Ok(Self { dtype: self.dtype, shape: shape.to_vec(), data: self.data.clone() })
    }

    fn check_len(dtype: DType, shape: &[usize], found: usize) -> Result<(), TensorError> {
        let expected = Self::byte_len(dtype, shape)?;
        if expected != found {
            return Err(TensorError::WrongLength { dtype, shape: shape.to_vec(), expected, found });
        }
        Ok(())
    }

    /// The elements' type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each axis, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.data.len() / self.dtype.size()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    /// The elements' bytes, aligned to 64 unless they are [borrowed](Tensor::borrowed).
    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    /// The elements' bytes, copied first if a clone shares them.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        if let Data::Part(..) = self.data {
            self.data = Data::Own(Arc::new(Bytes::from(&*self.data)));
        }
        let Data::Own(bytes) = &mut self.data else { unreachable!("it was just copied") };
        Arc::<Bytes>::make_mut(bytes)
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        (self.dtype == T::DTYPE).then(|| bytemuck::checked::try_cast_slice(self.bytes()).ok()).flatten()
    }

    /// Element `i` in row-major order. Panics past the end, as indexing a slice does.
    pub fn get(&self, i: usize) -> Scalar {
        let (size, mut bits) = (self.dtype.size(), [0; 8]);
        bits[..size].copy_from_slice(&self.data[i * size..][..size]);
        Scalar::from_bits(self.dtype, u64::from_le_bytes(bits))
    }
}

/// Equality is of the bits.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape == other.shape && self.bytes() == other.bytes()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let head: Vec<_> = (0..self.len().min(8)).map(|i| self.get(i).to_string()).collect();
        let more = if self.len() > 8 { ", ..." } else { "" };
        write!(f, "{} {} [{}{more}]", shape_text(&self.shape), self.dtype, head.join(", "))
    }
}

/// A shape as messages write it: `1x3x224x224`, or `scalar`.
pub fn shape_text<T: fmt::Display>(shape: &[T]) -> String {
    if shape.is_empty() { "scalar".into() } else { shape.iter().map(T::to_string).collect::<Vec<_>>().join("x") }
}
