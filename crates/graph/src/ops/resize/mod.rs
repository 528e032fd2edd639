//! Resizing, one axis at a time: each output is a blend of a few inputs found through small tables.

mod antialias;
mod extent;
mod tables;

use super::{Formula, of};
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op};
use tensmith_plan::{DType, Sym};

/// The new extent of each axis.
#[derive(Clone, Debug, PartialEq)]
pub enum ResizeTo {
    /// The old extent times this, rounded down. Coordinates use the scale as given.
    Scales(Vec<f32>),
    Sizes(Vec<Sym>),
    /// These extents, with coordinates that use these scales.
    Both(Vec<(Sym, f32)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interpolation {
    Nearest(Rounding),
    Linear,
    /// `a` is the slope of the kernel at one.
    Cubic {
        a: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    HalfDown,
    HalfUp,
    Floor,
    Ceil,
    /// Down on an axis that grows, and up on one that shrinks, as onnxruntime does before opset 11.
    Legacy,
}

/// Where an output lies in the input. These are ONNX's coordinate transformation modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    TfHalfPixelForNn,
    AlignCorners,
    Asymmetric,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub interpolation: Interpolation,
    pub coordinates: Coordinates,
    /// Taps outside the input are dropped and the rest are scaled up. Otherwise they repeat the edge.
    pub exclude_outside: bool,
    /// On an axis that shrinks, a blend takes in every element that the output covers.
    pub antialias: bool,
    /// It overrules `coordinates` on its axes.
    pub crop: Vec<Crop>,
    /// What a crop gives outside the input.
    pub fill: f64,
}

/// The part of an axis that the outputs span.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Crop {
    pub axis: usize,
    /// Scalars of `F32`, where zero is the first element and one is the last.
    pub ends: [NodeId; 2],
}

impl Resize {
    pub fn new(interpolation: Interpolation, coordinates: Coordinates) -> Self {
        Self { interpolation, coordinates, exclude_outside: false, antialias: false, crop: Vec::new(), fill: 0.0 }
    }
}

/// An axis that changes.
struct Stretch {
    axis: usize,
    from: Sym,
    to: Sym,
    /// The scale, if it was given.
    scale: Option<f32>,
    crop: Option<[NodeId; 2]>,
}

impl Stretch {
    fn shrinks(&self) -> bool {
        self.scale.map_or_else(|| self.to.is_at_most(&self.from), |scale| scale < 1.0)
    }
}

impl Builder {
    /// [`Builder::resize_as`], with none of the rarer options.
    pub fn resize(
        &mut self,
        x: NodeId,
        to: &ResizeTo,
        interpolation: Interpolation,
        coordinates: Coordinates,
    ) -> Result<NodeId> {
        self.resize_as(x, to, &Resize::new(interpolation, coordinates))
    }

    /// Integers are blended as `F32` and truncated once, at the end.
    pub fn resize_as(&mut self, mut x: NodeId, to: &ResizeTo, how: &Resize) -> Result<NodeId> {
        let dtype = self.dtype(x);
        let blends = !matches!(how.interpolation, Interpolation::Nearest(_));
        match how.interpolation {
            Interpolation::Nearest(_) => {}
            Interpolation::Linear => {
                ensure!(dtype != DType::Bool, "bools can only be resized to the nearest element");
            }
            Interpolation::Cubic { .. } => self.expect_float(x, "cubic resizing")?,
        }
        let wide = self.real_dtype(x);
        let mut stretches = self.stretches(x, to, &how.crop)?;
        // This order keeps the tensors in between small, and leaves the last and largest pass with whole rows to blend.
        stretches.sort_by_key(|stretch| if stretch.shrinks() { (0, stretch.axis) } else { (1, !stretch.axis) });
        let mut cropped = Vec::new();
        for stretch in &stretches {
            let source = self.source_coordinates(stretch, how.coordinates)?;
            cropped.extend(stretch.crop.map(|_| (stretch, source)));
            let grows = stretch.scale.map_or_else(|| stretch.from.is_at_most(&stretch.to), |scale| scale >= 1.0);
            if how.antialias && blends && !grows {
                x = self.cast(x, wide)?;
                x = self.filtered(x, stretch, source, how)?;
                continue;
            }
            let taps = self.taps(stretch, source, how)?;
            let mut shape = self.shape(x);
            shape[stretch.axis] = stretch.to.clone();
            let (mut values, mut weights) = (Vec::new(), Vec::new());
            for &table in &taps.positions {
                let positions = self.place(table, shape.clone(), [stretch.axis])?;
                let value = self.gather_inside(x, positions, stretch.axis)?;
                values.push(if taps.weights.is_empty() { value } else { self.cast(value, wide)? });
            }
            // An integer blend needs only the second weight.
            for &table in taps.weights.iter().skip(usize::from(dtype.is_int())) {
                let table = self.cast(table, wide)?;
                weights.push(self.place(table, shape.clone(), [stretch.axis])?);
            }
            x = self.compute(blend(&values, &weights))?;
        }
        for (stretch, source) in cropped {
            let last = self.extent_value(&(&stretch.from - 1), DType::F32)?;
            let source = self.place(source, self.shape(x), [stretch.axis])?;
            x = self.compute(of(source).clamp(0.0, last).equals(source).select(x, how.fill))?;
        }
        if how.antialias && dtype.is_int() && self.dtype(x).is_float() {
            // The weights' sum is one only to within rounding, which must not turn a flat area into one less.
            x = self.map(Op::Round, &[x])?;
        }
        self.cast(x, dtype)
    }

    fn stretches(&mut self, x: NodeId, to: &ResizeTo, crops: &[Crop]) -> Result<Vec<Stretch>> {
        let mut shape = self.shape(x);
        let given = match to {
            ResizeTo::Scales(list) => list.len(),
            ResizeTo::Sizes(list) => list.len(),
            ResizeTo::Both(list) => list.len(),
        };
        ensure!(given == shape.len(), "cannot resize {} with {given} scales or sizes", self.describe(x));
        let mut stretches = Vec::new();
        for (axis, extent) in shape.iter_mut().enumerate() {
            let from = extent.clone();
            let (to, scale) = match to {
                ResizeTo::Scales(scales) => (self.scaled_extent(&from, scales[axis])?, Some(scales[axis])),
                ResizeTo::Sizes(sizes) => (sizes[axis].clone(), None),
                ResizeTo::Both(both) => (both[axis].0.clone(), Some(both[axis].1)),
            };
            let crop = crops.iter().find(|crop| crop.axis == axis).map(|crop| crop.ends);
            let is = |end: NodeId, value| self.known_numbers(end).is_some_and(|known| known[0].as_f64() == value);
            let whole = crop.is_none_or(|[start, end]| is(start, 0.0) && is(end, 1.0));
            if to == from && scale.is_none_or(|scale| scale == 1.0) && whole {
                continue;
            }
            let purpose = &|builder: &Self| format!("resize axis {axis} of {}", builder.describe(x));
            self.require(0, &to, purpose)?;
            self.require(to.lesser(1), &from, purpose)?;
            self.require(&from, tables::MAX_EXTENT, purpose)?;
            *extent = to.clone();
            stretches.push(Stretch { axis, from, to, scale, crop });
        }
        self.check_size(self.dtype(x), &shape)?;
        Ok(stretches)
    }
}

fn blend(values: &[NodeId], weights: &[NodeId]) -> Formula {
    match (values, weights) {
        // Between equal values this form is exact, so a flat area of integers is not truncated to one less.
        (&[a, b], &[weight]) => of(a) + of(weight) * (of(b) - a),
        _ => {
            let terms = weights.iter().zip(values).map(|(&weight, &value)| of(weight) * value);
            terms.reduce(|sum, term| sum + term).unwrap_or(of(values[0]))
        }
    }
}
