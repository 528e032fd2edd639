//! Arrays made from numbers.

use crate::array::operation::Operation;
use crate::array::{Array, Device, Number, Operand, Size, size};
use crate::{DType, Error, ErrorKind, Result};

impl Array {
    /// Every element is `value`.
    pub fn full(
        shape: &[impl Clone + Into<Size>],
        value: impl Into<Operand>,
        dtype: DType,
        device: &Device,
    ) -> Result<Array> {
        value.into().into_array(dtype, device)?.astype(dtype)?.broadcast_to(shape)
    }

    /// Every element is zero.
    pub fn zeros(shape: &[impl Clone + Into<Size>], dtype: DType, device: &Device) -> Result<Array> {
        Self::full(shape, 0, dtype, device)
    }

    /// Every element is one.
    pub fn ones(shape: &[impl Clone + Into<Size>], dtype: DType, device: &Device) -> Result<Array> {
        Self::full(shape, 1, dtype, device)
    }

    /// [`Array::full`] with this array's shape, dtype and device. It does not compute this array.
    pub fn full_like(&self, value: impl Into<Operand>) -> Result<Array> {
        Self::full(self.shape(), value, self.dtype(), self.device())
    }

    /// Zeros with this array's shape, dtype and device.
    pub fn zeros_like(&self) -> Result<Array> {
        self.full_like(0)
    }

    /// Ones with this array's shape, dtype and device.
    pub fn ones_like(&self) -> Result<Array> {
        self.full_like(1)
    }

    /// The `I64` numbers from zero up to but not including `length`.
    pub fn iota(length: impl Into<Size>, device: &Device) -> Result<Array> {
        Operation::new("arange", (), |b, x, ()| b.iota(x.sizes, |i| i[0].clone()))
            .sizes(vec![length.into()])
            .free()
            .create(device)
    }

    /// From `start` in steps of `step`, up to but not including `stop`. With no dtype, it is that of the numbers.
    pub fn arange(
        start: impl Into<Number>,
        stop: impl Into<Number>,
        step: impl Into<Number>,
        dtype: Option<DType>,
        device: &Device,
    ) -> Result<Array> {
        let bounds @ [start, stop, step] = [start.into(), stop.into(), step.into()];
        let refuse = |why| Error::new(ErrorKind::Input, format!("the range from {start} to {stop} by {step} {why}"));
        if step.as_f64() == 0.0 || bounds.iter().any(|bound| !bound.as_f64().is_finite()) {
            return Err(refuse("has no length"));
        }
        let whole = bounds.map(|bound| if let Number::Int(value) = bound { Some(value) } else { None });
        let dtype = dtype.unwrap_or(if whole.contains(&None) { DType::F32 } else { DType::I64 });
        let length = match whole {
            [Some(start), Some(stop), Some(step)] if (stop > start) == (step > 0) => {
                stop.abs_diff(start).div_ceil(step.unsigned_abs())
            }
            [Some(_), Some(_), Some(_)] => 0,
            _ => ((stop.as_f64() - start.as_f64()) / step.as_f64()).ceil() as u128,
        };
        let steps = Self::iota(i64::try_from(length).map_err(|_| refuse("is too long"))?, device)?;
        let ([Some(start), _, Some(step)], true) = (whole, dtype.inner().is_int()) else {
            return steps.line(start.as_f64(), step.as_f64(), dtype);
        };
        if length > 0 {
            Number::Int(start).to(dtype)?;
            Number::Int(start.saturating_add(step.saturating_mul(length as i128 - 1))).to(dtype)?;
        }
        // Both ends fit the dtype, so arithmetic that wraps is exact.
        ((steps * step as i64)? + start as i64)?.astype(dtype)
    }

    /// `count` evenly spaced numbers from `start`. With `endpoint` the last is `stop`, and without it the next would be.
    pub fn linspace(
        start: f64,
        stop: f64,
        count: usize,
        endpoint: bool,
        dtype: DType,
        device: &Device,
    ) -> Result<Array> {
        let (steps, parts) = (Self::iota(count, device)?, count.saturating_sub(endpoint.into()).max(1) as f64);
        let step = if (stop - start).is_finite() { (stop - start) / parts } else { stop / parts - start / parts };
        let line = steps.equal(0)?.select(Self::scalar(start, dtype, device)?, steps.line(start, step, dtype)?)?;
        match endpoint && count > 1 {
            true => steps.equal(count - 1)?.select(Self::scalar(stop, dtype, device)?, line),
            false => Ok(line),
        }
    }

    /// `start + self * step`, rounded once where the device has `f64`.
    fn line(&self, start: f64, step: f64, dtype: DType) -> Result<Array> {
        let wide = if self.device().has_f64() { DType::F64 } else { DType::F32 };
        ((self.astype(wide)? * step)? + start)?.astype(dtype)
    }

    /// A matrix with ones on the diagonal that lies `k` above the main one, and zeros elsewhere.
    pub fn eye(
        rows: impl Into<Size>,
        columns: impl Into<Size>,
        k: i64,
        dtype: DType,
        device: &Device,
    ) -> Result<Array> {
        Self::heights(&[rows.into(), columns.into()], device)?.equal(k)?.astype(dtype)
    }

    /// Zeroes what lies above the diagonal `k` of the last two axes.
    pub fn tril(&self, k: i64) -> Result<Array> {
        Self::heights(self.matrix_shape("tril")?, self.device())?.less_equal(k)?.select(self, false)
    }

    /// Zeroes what lies below the diagonal `k` of the last two axes.
    pub fn triu(&self, k: i64) -> Result<Array> {
        Self::heights(self.matrix_shape("triu")?, self.device())?.greater_equal(k)?.select(self, false)
    }

    /// How far above the main diagonal each element of a matrix is.
    fn heights(shape: &[Size], device: &Device) -> Result<Array> {
        Operation::new("diagonals", (), |b, x, ()| b.iota(x.sizes, |i| &i[1] - &i[0]))
            .sizes(shape.to_vec())
            .free()
            .create(device)
    }

    pub(super) fn matrix_shape(&self, name: &str) -> Result<&[Size]> {
        self.shape().last_chunk::<2>().map(|shape| &shape[..]).ok_or_else(|| {
            let cause = format!("{name} takes at least two axes, not the shape {}", size::text(self.shape()));
            Error::new(ErrorKind::Input, cause)
        })
    }

    /// Each vector repeated over the grid that they span. With `cartesian`, the first two axes change places.
    pub fn meshgrid(vectors: &[Array], cartesian: bool) -> Result<Vec<Array>> {
        if let Some(other) = vectors.iter().find(|vector| vector.ndim() != 1) {
            let cause = format!("meshgrid takes vectors, not the shape {}", size::text(other.shape()));
            return Err(Error::new(ErrorKind::Input, cause));
        }
        let place = |i: usize| if cartesian && vectors.len() > 1 && i < 2 { 1 - i } else { i };
        let shape: Vec<_> = (0..vectors.len()).map(|axis| vectors[place(axis)].size()).collect();
        let spread = |(i, vector): (usize, &Array)| {
            let mut line = vec![Size::from(1); shape.len()];
            line[place(i)] = vector.size();
            vector.reshape(&line)?.broadcast_to(&shape)
        };
        vectors.iter().enumerate().map(spread).collect()
    }
}
