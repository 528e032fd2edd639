//! Convolution, pooling, resizing and padding.

use super::network::{PRODUCTS_A_STEP, factors};
use crate::array::operation::Operation;
use crate::array::{Array, Number, Size, size};
use crate::{Error, ErrorKind, Result};
use tensmith_graph::{self as graph, Rounding};

/// How a window moves over the spatial axes of a `[sample, channel, spatial..]` array.
///
/// Each list has one entry an axis, or one for them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Window {
    stride: Vec<usize>,
    dilation: Vec<usize>,
    padding: Vec<[usize; 2]>,
    is_same: bool,
}

/// What [`Array::pool`] makes of each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pooling {
    /// The greatest element.
    Max,
    /// The sum. Integers and bools are summed in 64 bits.
    Sum,
    /// The mean of the elements inside the array.
    Mean,
    /// The mean, with the padding counted as zeros.
    MeanWithPadding,
}

/// How [`Array::resize`] blends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// The nearest element, or with [`Coordinates::Asymmetric`] the one before.
    Nearest,
    /// Two elements an axis.
    Linear,
    /// Four elements an axis, with a slope of -0.75.
    Cubic,
}

/// Where the elements of a resized axis lie on the old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Coordinates {
    /// Elements are cells, and the outer edges meet.
    HalfPixel,
    /// The first elements meet, and so do the last.
    AlignCorners,
    /// The first elements meet, and positions are scaled.
    Asymmetric,
}

/// What [`Array::pad`] adds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Border {
    /// This number.
    Constant(Number),
    /// The nearest element.
    Edge,
    /// The mirror image, with the edge not repeated.
    Reflect,
    /// The elements from the other end.
    Wrap,
}

impl Window {
    /// No padding and no dilation. The stride is one for a convolution, and the window's size for pooling.
    pub fn new() -> Self {
        Self::default()
    }

    /// How far it moves at a time.
    #[must_use]
    pub fn stride(self, stride: &[usize]) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// How far apart its taps are.
    #[must_use]
    pub fn dilation(self, dilation: &[usize]) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// How far it may reach before an axis, and after.
    #[must_use]
    pub fn padding(self, padding: &[[usize; 2]]) -> Self {
        Self { padding: padding.into(), is_same: false, ..self }
    }

    /// Pads so that the result has the extent over the stride, rounded up. An odd element goes after.
    #[must_use]
    pub fn same_padding(self) -> Self {
        Self { is_same: true, ..self }
    }

    fn lowered(&self, rank: usize) -> graph::Window {
        let axes = rank.saturating_sub(2);
        let padding = match &self.padding[..] {
            _ if self.is_same => graph::Padding::SameUpper,
            [] => graph::Padding::Valid,
            pads => graph::Padding::Explicit(each(pads, axes, |pair| pair.map(signed))),
        };
        graph::Window {
            strides: each(&self.stride, axes, signed),
            dilations: each(&self.dilation, axes, signed),
            padding,
        }
    }
}

fn each<T: Copy, U>(list: &[T], axes: usize, convert: impl Fn(T) -> U) -> Vec<U> {
    list.iter().cycle().take(if list.len() == 1 { axes } else { list.len() }).map(|&entry| convert(entry)).collect()
}

fn signed(number: usize) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl Array {
    /// Cross-correlates it with weights of shape `[outputs, channels / groups, kernel..]`, as neural networks do.
    /// The bias has one value an output channel.
    pub fn conv(&self, weights: &Array, bias: Option<&Array>, window: &Window, groups: usize) -> Result<Array> {
        let conv = Operation::new("conv", (window.clone(), groups), |b, x, (window, groups)| {
            b.conv(x[0], x[1], x.nodes.get(2).copied(), &window.lowered(b.rank(x[0])), signed(*groups))
        });
        self.convolve(conv, weights, bias)
    }

    /// The transpose of [`Array::conv`], with weights of shape `[channels, outputs / groups, kernel..]`.
    pub fn conv_transpose(
        &self,
        weights: &Array,
        bias: Option<&Array>,
        window: &Window,
        groups: usize,
    ) -> Result<Array> {
        let conv = Operation::new("conv_transpose", (window.clone(), groups), |b, x, (window, groups)| {
            let (bias, window) = (x.nodes.get(2).copied(), window.lowered(b.rank(x[0])));
            b.conv_transpose(x[0], x[1], bias, &window, signed(*groups), &graph::Transposed::default())
        });
        self.convolve(conv, weights, bias)
    }

    fn convolve(&self, conv: Operation, weights: &Array, bias: Option<&Array>) -> Result<Array> {
        let channels = self.shape().get(1..2).unwrap_or_default();
        let places = self.ty().elements() / channels.first().and_then(Size::known).unwrap_or(1).max(1) as u64;
        let work = places.saturating_mul(weights.ty().elements()) / PRODUCTS_A_STEP;
        let inputs = factors("conv", [self, weights].into_iter().chain(bias))?;
        conv.pin(weights.shape()).pin(channels).work(work).apply_to(inputs)
    }

    /// Combines the elements under a window of this size, which has one extent a spatial axis or one for them all.
    pub fn pool(&self, pooling: Pooling, kernel: &[usize], window: &Window) -> Result<Array> {
        if self.ndim() < 3 {
            let cause = format!("cannot pool {}: expected [sample, channel, spatial...]", size::text(self.shape()));
            return Err(Error::new(ErrorKind::Input, cause).with_help("add the leading axes, with expand_dims"));
        }
        let window = if window.stride.is_empty() { window.clone().stride(kernel) } else { window.clone() };
        let taps = each(kernel, self.ndim().saturating_sub(2), signed);
        let overlap = kernel.iter().zip(window.stride.iter().cycle()).map(|(taps, stride)| taps / stride.max(&1));
        let work = overlap.fold(self.ty().elements(), |work, overlap| work.saturating_mul(overlap as u64));
        let pool = Operation::new("pool", (pooling, taps, window), |b, x, (pooling, taps, window)| {
            let pooling = match pooling {
                Pooling::Max => graph::Pooling::Max,
                Pooling::Sum => graph::Pooling::Sum,
                Pooling::Mean => graph::Pooling::Average,
                Pooling::MeanWithPadding => graph::Pooling::AverageWithPadding,
            };
            b.pool(pooling, x[0], taps, &window.lowered(b.rank(x[0])), false)
        });
        let x = match pooling {
            Pooling::Max => self.clone(),
            Pooling::Sum => self.widened()?,
            Pooling::Mean | Pooling::MeanWithPadding => self.floats()?,
        };
        pool.work(work).apply_to(vec![x])
    }

    /// Gives its last axes these extents. Integers are blended as `F32`, and truncated at the end.
    pub fn resize(
        &self,
        extents: &[impl Clone + Into<Size>],
        interpolation: Interpolation,
        coordinates: Coordinates,
    ) -> Result<Array> {
        let Some(kept) = self.ndim().checked_sub(extents.len()) else {
            let cause = format!("cannot resize {} axes of {}", extents.len(), size::text(self.shape()));
            return Err(Error::new(ErrorKind::Input, cause));
        };
        let shape = [&self.shape()[..kept], &size::sizes(extents)].concat();
        // The order of the axes' passes, and so the rounding, follows which of them shrink.
        let shrinks = shape.iter().zip(self.shape()).any(|(new, old)| new != old && new.0.is_at_most(&old.0));
        let resize = Operation::new("resize", (interpolation, coordinates), |b, x, &(interpolation, coordinates)| {
            let (coordinates, rounding) = match coordinates {
                Coordinates::HalfPixel => (graph::Coordinates::HalfPixel, Rounding::HalfUp),
                Coordinates::AlignCorners => (graph::Coordinates::AlignCorners, Rounding::HalfUp),
                Coordinates::Asymmetric => (graph::Coordinates::Asymmetric, Rounding::Floor),
            };
            let interpolation = match interpolation {
                Interpolation::Nearest => graph::Interpolation::Nearest(rounding),
                Interpolation::Linear => graph::Interpolation::Linear,
                Interpolation::Cubic => graph::Interpolation::Cubic { a: -0.75 },
            };
            b.resize(x[0], &graph::ResizeTo::Sizes(x.sizes.to_vec()), interpolation, coordinates)
        });
        let resize =
            if shrinks && self.dtype().inner().is_int() { resize.pin(self.shape()).pin(&shape) } else { resize };
        resize.sizes(shape).apply(&[self])
    }

    /// Adds `[before, after]` elements to each axis, or to all of them if one pair is given.
    pub fn pad(&self, widths: &[[usize; 2]], border: Border) -> Result<Array> {
        let widths = each(widths, self.ndim(), |pair| pair.map(signed));
        let (mode, value) = match border {
            Border::Constant(value) => (0u8, Some(value.to(self.dtype())?)),
            Border::Edge => (1, None),
            Border::Reflect => (2, None),
            Border::Wrap => (3, None),
        };
        let pad = Operation::new("pad", (widths, mode, value), |b, x, (widths, mode, value)| {
            let modes = [graph::PadMode::Edge, graph::PadMode::Reflect, graph::PadMode::Wrap];
            b.pad(x[0], widths, value.map_or_else(|| modes[usize::from(*mode) - 1], graph::PadMode::Constant))
        });
        pad.free().apply(&[self])
    }
}
