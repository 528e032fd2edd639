//! Scans, sorts and scatters, each as one loop in order.

use super::reader::zeros;
use super::{Step, apply};
use crate::Reducer;
use crate::error::Result;
use crate::points::count;
use tensmith_plan::{DType, Scalar, Tensor};

impl Step<'_> {
    pub(super) fn scan(&self, reducer: Reducer, axis: usize, reverse: bool, exclusive: bool) -> Result<Tensor> {
        let wide = if self.dtype.is_float() { DType::F64 } else { self.dtype };
        let (length, stride) = (self.shape[axis], count(&self.shape[axis + 1..]));
        let mut result = Tensor::zeros(self.dtype, self.shape)?;
        for row in 0..result.len() / length {
            let (first, mut total) = (row / stride * stride * length + row % stride, reducer.identity(wide));
            for step in 0..length {
                let offset = first + stride * if reverse { length - 1 - step } else { step };
                let next = apply(reducer.op(), &[total, self.operands[0].get(offset).cast(wide)], wide);
                set(&mut result, offset, if exclusive { total } else { next }.cast(self.dtype));
                total = next;
            }
        }
        Ok(result)
    }

    pub(super) fn sort(&self) -> Result<Tensor> {
        let (keys, length) = (&self.operands[0], self.shape[self.shape.len() - 1]);
        let mut entries: Vec<(u64, usize)> = zeros(length)?;
        self.each(|i, _| {
            if i % length == 0 {
                entries.iter_mut().enumerate().for_each(|(j, entry)| *entry = (keys.get(i + j).bits(), j));
                entries.sort_unstable();
            }
            Ok(Scalar::from_bits(DType::I64, entries[i % length].1 as u64))
        })
    }

    pub(super) fn scatter(&self, reducer: Option<Reducer>) -> Result<Tensor> {
        let [base, positions, updates] = self.operands else { unreachable!("a scatter has three inputs") };
        let wide = if self.dtype.is_float() && reducer.is_some() { DType::F64 } else { self.dtype };
        let held_as = |dtype, value: Scalar| if wide == self.dtype { value } else { value.cast(dtype) };
        let mut totals = Tensor::from_fn(wide, self.shape, |i| held_as(wide, base.get(i)))?;
        let width = count(&updates.shape()[1..]);
        for update in 0..positions.len() {
            let row = usize::try_from(positions.get(update).as_int()).ok().filter(|&row| row < base.len() / width);
            let Some(row) = row else { continue };
            for column in 0..width {
                let (offset, new) = (row * width + column, held_as(wide, updates.get(update * width + column)));
                let value = reducer.map_or(new, |reducer| apply(reducer.op(), &[totals.get(offset), new], wide));
                set(&mut totals, offset, value);
            }
        }
        self.each(|i, _| Ok(held_as(self.dtype, totals.get(i))))
    }
}

fn set(tensor: &mut Tensor, offset: usize, value: Scalar) {
    let size = value.dtype().size();
    tensor.bytes_mut()[offset * size..][..size].copy_from_slice(&value.bits().to_le_bytes()[..size]);
}
