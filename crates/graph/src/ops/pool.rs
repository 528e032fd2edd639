//! Pooling, of any rank, on `[sample, channel, spatial..]` tensors.

use super::window::{Slide, window_access};
use super::{Window, of};
use crate::builder::{check_terms, syms};
use crate::error::{Result, ensure};
use crate::{Access, Builder, Kind, NodeId, Reducer};
use tensmith_plan::{DType, Sym};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    Max,
    Sum,
    /// The mean of the elements inside the input.
    Average,
    /// The mean with the padding counted as zeros. What overhangs even the padding is not counted.
    AverageWithPadding,
}

impl Builder {
    /// With `ceil`, the number of windows is rounded up rather than down.
    pub fn pool(&mut self, pooling: Pooling, x: NodeId, kernel: &[i64], window: &Window, ceil: bool) -> Result<NodeId> {
        let (input, kernel) = (self.shape(x), syms(kernel));
        ensure!(
            input.len() == kernel.len() + 2 && self.dtype(x) != DType::Bool,
            "cannot pool a {} tensor of shape {} with a window of {}",
            self.dtype(x),
            self.describe(x),
            self.shape_text(&kernel)
        );
        self.check_size(self.dtype(x), &kernel)?;
        let slides = self.slides(&input[2..], &kernel, window, ceil)?;
        let shape: Vec<_> = input[..2].iter().chain(slides.iter().map(|slide| &slide.stops)).cloned().collect();
        let vars = Sym::vars(&[&shape[..], &kernel].concat());
        let access = window_access(vars[0].clone(), vars[1].clone(), &slides, &vars[2..], &vars[shape.len()..]);
        let reducer = if pooling == Pooling::Max { Reducer::Max } else { Reducer::Sum };
        let kind = Kind::Reduce { reducer, extents: kernel.clone(), access };
        if matches!(pooling, Pooling::Max | Pooling::Sum) {
            return self.push(kind, &[x], self.dtype(x), shape);
        }
        self.widened(x, |builder, x| {
            let dtype = builder.dtype(x);
            let sum = builder.push(kind, &[x], dtype, shape.clone())?;
            let count = |axis: usize, stop: &Sym| match &slides[axis] {
                slide if !slide.leaves || (pooling == Pooling::AverageWithPadding && !ceil) => kernel[axis].clone(),
                slide => slide.counted(stop, &kernel[axis], &input[2 + axis], pooling == Pooling::AverageWithPadding),
            };
            let stops = Sym::vars(&shape[2..]);
            let counts: Vec<_> = stops.iter().enumerate().map(|(axis, stop)| count(axis, stop)).collect();
            check_terms(&counts)?;
            let counts = Sym::product(&counts);
            let varying = if counts.as_const().is_some() { &[] } else { &shape[2..] };
            let counts = builder.iota(varying, |_| counts)?;
            builder.compute(of(sum) / of(counts).cast(dtype))
        })
    }

    /// For each element, the sum of the `size` elements around it on one axis, with an odd one after.
    pub(super) fn sum_of_neighbours(&mut self, x: NodeId, axis: usize, size: i64) -> Result<NodeId> {
        let (shape, extent) = (self.shape(x), self.extent(x, axis)?);
        ensure!(size > 0, "the size of a window must be positive, not {size}");
        self.check_size(self.dtype(x), &[size.into(), extent])?;
        let mut index = Sym::vars(&shape);
        index[axis] = &index[axis] + Sym::var(shape.len(), size) - (size - 1) / 2;
        let access = Access { index, padded: vec![axis] };
        self.push(
            Kind::Reduce { reducer: Reducer::Sum, extents: vec![size.into()], access },
            &[x],
            self.dtype(x),
            shape,
        )
    }
}

impl Slide {
    /// How many of the `taps` at a stop fall on an axis of that extent, or on its padding too.
    fn counted(&self, stop: &Sym, taps: &Sym, extent: &Sym, with_padding: bool) -> Sym {
        let start = stop * self.stride - &self.before;
        let taps_before = |edge: Sym| (edge - &start).ceil_div(self.dilation).greater(0).lesser(taps);
        if with_padding {
            taps_before(extent + &self.after)
        } else {
            taps_before(extent.clone()) - taps_before(0.into())
        }
    }
}
