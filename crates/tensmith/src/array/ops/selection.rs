//! What an index picks from an array, by NumPy's rules.

use crate::array::operation::{Operands, Operation};
use crate::array::{Array, Size, size};
use crate::{DType, Error, ErrorKind, Result};
use std::ops::{Range, RangeFrom, RangeFull, RangeTo};
use tensmith_graph::Stride;
use tensmith_plan::Sym;
use tensmith_plan::sym::MAX_DIM;

/// One entry of an index, as between NumPy's brackets. A negative position counts from the end.
///
/// Integers, ranges and arrays convert to it: `&[0.into(), (1..).into()]` is `[0, 1:]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Index {
    /// One position. The axis is dropped.
    At(Size),
    /// Every `step`th position from `start` up to but not including `stop`. A bound outside is moved to the edge.
    Slice {
        /// With none, the first in the direction of the step.
        start: Option<Size>,
        /// With none, it runs to the edge.
        stop: Option<Size>,
        /// Not zero.
        step: i64,
    },
    /// A new axis of one.
    NewAxis,
    /// All the axes that the other entries leave.
    Ellipsis,
    /// Integer positions, which broadcast with any others, or a mask over as many axes as it has.
    Array(Array),
}

/// An index, as a strided part of the array and then positions in that.
pub(super) struct Selection {
    /// One for each axis of the array.
    pub strides: Vec<Stride>,
    /// That part's shape, with the new axes and without the dropped ones.
    pub shape: Vec<Size>,
    /// The positions, each with its axis of `shape`.
    pub lists: Vec<(usize, Array)>,
    /// Whether other entries lie between the positions. Their axes then come first in the result.
    pub is_scattered: bool,
}

fn refusal(cause: String) -> Error {
    Error::new(ErrorKind::Index, cause)
}

impl Index {
    fn axes(&self) -> usize {
        match self {
            Self::Array(mask) if mask.dtype() == DType::Bool => mask.ndim(),
            Self::NewAxis | Self::Ellipsis => 0,
            _ => 1,
        }
    }
}

impl Selection {
    pub fn new(array: &Array, index: &[Index]) -> Result<Self> {
        let (shape, used) = (array.shape(), index.iter().map(Index::axes).sum::<usize>());
        if used > shape.len() {
            return Err(refusal(format!("the index is of {used} axes, but the shape is {}", size::text(shape))));
        } else if index.iter().filter(|entry| matches!(entry, Index::Ellipsis)).count() > 1 {
            return Err(refusal("an index may have only one ellipsis".into()));
        }
        let has_arrays = index.iter().any(|entry| matches!(entry, Index::Array(_)));
        let is_listed = |entry: &&Index| matches!(entry, Index::Array(_) | Index::At(_));
        let is_scattered = index.iter().skip_while(|e| !is_listed(e)).skip_while(is_listed).any(|e| is_listed(&e));
        let mut this = Self { strides: Vec::new(), shape: Vec::new(), lists: Vec::new(), is_scattered };
        for entry in index {
            let axis = this.strides.len();
            match entry {
                Index::At(position) => {
                    this.strides.push(at(position, &shape[axis], axis)?);
                    if has_arrays {
                        this.lists.push((this.shape.len(), Array::scalar(0, DType::I64, array.device())?));
                        this.shape.push(1.into());
                    }
                }
                Index::Slice { start, stop, step } => this.keep(slice([start, stop], *step, &shape[axis].0)?),
                Index::NewAxis => this.shape.push(1.into()),
                Index::Ellipsis => shape[axis..][..shape.len() - used].iter().for_each(|all| this.keep_all(all)),
                Index::Array(mask) if mask.dtype() == DType::Bool => this.add_mask(mask, &shape[axis..])?,
                Index::Array(positions) => {
                    positions.check_positions(&shape[axis], axis)?;
                    this.lists.push((this.shape.len(), positions.clone()));
                    this.keep_all(&shape[axis]);
                }
            }
        }
        shape[this.strides.len()..].iter().for_each(|all| this.keep_all(all));
        Ok(this)
    }

    fn keep(&mut self, stride: Stride) {
        self.shape.push(Size(stride.count.clone()));
        self.strides.push(stride);
    }

    fn keep_all(&mut self, extent: &Size) {
        self.keep(Stride { low: 0.into(), step: 1, count: extent.0.clone() });
    }

    fn add_mask(&mut self, mask: &Array, extents: &[Size]) -> Result<()> {
        check_mask(mask, extents)?;
        if mask.ndim() == 0 {
            self.lists.push((self.shape.len(), mask.flatten()?.nonzero()?.swap_remove(0)));
            self.shape.push(1.into());
            return Ok(());
        }
        for (positions, extent) in mask.nonzero()?.into_iter().zip(extents) {
            self.lists.push((self.shape.len(), positions));
            self.keep_all(extent);
        }
        Ok(())
    }

    /// Whether the strides take every element, in order.
    pub fn is_whole(&self, array: &Array) -> bool {
        self.strides.iter().zip(array.shape()).all(|(stride, extent)| stride.step == 1 && stride.count == extent.0)
    }

    pub fn steps(&self) -> Vec<i64> {
        self.strides.iter().map(|stride| stride.step).collect()
    }

    /// Gives an operation the strides' counts and then the shape as its sizes, and their starts as its offsets.
    pub fn describe(&self, operation: Operation) -> Operation {
        let counts = self.strides.iter().map(|stride| Size(stride.count.clone()));
        let lows = self.strides.iter().map(|stride| Size(stride.low.clone()));
        operation.sizes(counts.chain(self.shape.iter().cloned()).collect()).offsets(lows.collect())
    }

    /// The strides and the shape that `describe` gave.
    pub fn lowered<'a>(x: &Operands<'a>, steps: &[i64]) -> (Vec<Stride>, &'a [Sym]) {
        let stride =
            |axis: usize| Stride { low: x.offsets[axis].clone(), step: steps[axis], count: x.sizes[axis].clone() };
        ((0..steps.len()).map(stride).collect(), &x.sizes[steps.len()..])
    }
}

/// As in NumPy, an empty axis of a mask fits any extent.
pub(super) fn check_mask(mask: &Array, extents: &[Size]) -> Result<()> {
    let extents = &extents[..mask.ndim().min(extents.len())];
    if mask.ndim() > extents.len() || mask.shape().iter().zip(extents).any(|(own, extent)| own != extent && *own != 0) {
        let [mask, extents] = [mask.shape(), extents].map(size::text);
        return Err(refusal(format!("a mask of shape {mask} cannot index axes of shape {extents}")));
    }
    Ok(())
}

pub(super) fn outside(position: impl std::fmt::Display, extent: &Size, axis: usize) -> Error {
    refusal(format!("index {position} is outside axis {axis}, which has {extent} elements"))
}

fn from_start(position: &Sym, extent: &Sym) -> Sym {
    let (least, most) = position.range();
    if least < 0 && most <= 0 { extent + position } else { position.clone() }
}

fn at(position: &Size, extent: &Size, axis: usize) -> Result<Stride> {
    let low = from_start(&position.0, &extent.0);
    if low.is_at_most(-1) || extent.0.is_at_most(&low) {
        return Err(outside(position, extent, axis));
    }
    Ok(Stride { low, step: 1, count: 1.into() })
}

fn slice([start, stop]: [&Option<Size>; 2], step: i64, extent: &Sym) -> Result<Stride> {
    if step == 0 {
        return Err(Error::new(ErrorKind::Input, "the step of a slice must not be zero"));
    }
    let step = step.clamp(-MAX_DIM, MAX_DIM);
    // Going down, the elements lie after `stop` and up to `start`.
    let ([first, end], shift) = if step > 0 { ([start, stop], 0) } else { ([stop, start], 1) };
    let edge = |bound: &Size| {
        let bound = bound.0.as_const().map_or(bound.0.clone(), |far| far.clamp(-2 * MAX_DIM, 2 * MAX_DIM).into());
        let edge = from_start(&bound, extent) + shift;
        // Otherwise `x[:1]` would have min(1, n) elements, which does not broadcast. An empty axis is then refused.
        let is_near = extent.as_const().is_none() && step > 0 && (bound.is(1) || bound.is(-1));
        if is_near { edge } else { edge.greater(0).lesser(extent) }
    };
    let (first, end) = (first.as_ref().map_or(0.into(), edge), end.as_ref().map_or(extent.clone(), edge));
    let count = (&end - &first).greater(0).ceil_div(step.abs());
    Ok(match count.as_const() {
        Some(0) => Stride { low: 0.into(), step: 1, count },
        Some(1) => Stride { low: if step > 0 { first } else { end - 1 }, step: 1, count },
        _ if step > 0 => Stride { low: first, step, count },
        _ => Stride { low: (end - 1 + (&count - 1) * step).lesser(extent), step, count },
    })
}

impl From<Size> for Index {
    fn from(position: Size) -> Self {
        Self::At(position)
    }
}

impl From<Array> for Index {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl From<&Array> for Index {
    fn from(array: &Array) -> Self {
        Self::Array(array.clone())
    }
}

macro_rules! positions {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Index {
            fn from(position: $integer) -> Self {
                Self::At(position.into())
            }
        }
    )*};
}
positions!(usize, i32, i64);

impl From<RangeFull> for Index {
    fn from(_: RangeFull) -> Self {
        Self::Slice { start: None, stop: None, step: 1 }
    }
}

impl<T: Into<Size>> From<Range<T>> for Index {
    fn from(range: Range<T>) -> Self {
        Self::Slice { start: Some(range.start.into()), stop: Some(range.end.into()), step: 1 }
    }
}

impl<T: Into<Size>> From<RangeFrom<T>> for Index {
    fn from(range: RangeFrom<T>) -> Self {
        Self::Slice { start: Some(range.start.into()), stop: None, step: 1 }
    }
}

impl<T: Into<Size>> From<RangeTo<T>> for Index {
    fn from(range: RangeTo<T>) -> Self {
        Self::Slice { start: None, stop: Some(range.end.into()), step: 1 }
    }
}
