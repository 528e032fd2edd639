//! The positions and weights for one axis. They are ordinary nodes, so they fold where the extents are fixed.
//!
//! The arithmetic is onnxruntime's, in `F32` and in its order, since a last bit can decide which element is nearest.

use super::{Coordinates, Interpolation, Resize, Rounding, Stretch};
use crate::error::Result;
use crate::ops::{Formula, of};
use crate::{Builder, NodeId, Op};
use tensmith_plan::DType;

/// The longest axis whose positions an `F32` holds exactly. Past it, a clamped position could still lie outside.
pub const MAX_EXTENT: i64 = 1 << 24;

/// A coordinate this close to halfway counts as halfway, since rounding the scale moves an exact tie a little.
const TIE: f64 = 1e-6;

/// Vectors with one element for each output.
pub struct Taps {
    /// `I32`, and always inside the input.
    pub positions: Vec<NodeId>,
    /// `F32`, one for each of `positions`, or none where there is nothing to blend.
    pub weights: Vec<NodeId>,
}

impl Builder {
    pub(super) fn taps(&mut self, stretch: &Stretch, mut source: NodeId, how: &Resize) -> Result<Taps> {
        let last = self.extent_value(&(&stretch.from - 1), DType::F32)?;
        if how.interpolation == Interpolation::Linear {
            source = self.compute(of(source).clamp(0.0, last))?;
        }
        let floor = self.map(Op::Floor, &[source])?;
        let fraction = self.map(Op::Sub, &[source, floor])?;
        let (positions, weights) = match how.interpolation {
            Interpolation::Nearest(rounding) => {
                let nearest = match rounding {
                    Rounding::HalfDown => (of(fraction) - 0.5).above(TIE).select(of(floor) + 1.0, floor),
                    Rounding::HalfUp => (0.5 - of(fraction)).above(TIE).select(floor, of(floor) + 1.0),
                    Rounding::Ceil => of(source).then(Op::Ceil),
                    Rounding::Legacy if stretch.shrinks() => of(source).then(Op::Ceil),
                    Rounding::Floor | Rounding::Legacy => of(floor),
                };
                (vec![nearest], Vec::new())
            }
            Interpolation::Linear => {
                (vec![of(floor), of(floor) + 1.0], vec![self.compute(1.0 - of(fraction))?, fraction])
            }
            Interpolation::Cubic { a } => {
                let positions = [-1.0, 0.0, 1.0, 2.0].map(|step| of(floor) + step);
                let mut weights = self.cubic_weights(fraction, a)?;
                if how.exclude_outside {
                    self.drop_outside(&mut weights, &positions, last)?;
                }
                (positions.to_vec(), weights)
            }
        };
        // Clamped as integers, so that not even a NaN from an extreme scale can lead outside.
        let last = self.extent_value(&(&stretch.from - 1), DType::I32)?;
        let inside = |position: Formula| self.compute(position.cast(DType::I32).clamp(0.0, last));
        Ok(Taps { positions: positions.into_iter().map(inside).collect::<Result<_>>()?, weights })
    }

    pub(super) fn scale_of(&mut self, stretch: &Stretch) -> Result<NodeId> {
        let (from, to) = (self.extent_value(&stretch.from, DType::F32)?, self.extent_value(&stretch.to, DType::F32)?);
        self.compute(stretch.scale.map_or(of(to) / from, |scale| f64::from(scale).into()))
    }

    pub(super) fn source_coordinates(&mut self, stretch: &Stretch, coordinates: Coordinates) -> Result<NodeId> {
        let outputs = self.positions(&stretch.to)?;
        let output = of(outputs).cast(DType::F32);
        let (from, to) = (self.extent_value(&stretch.from, DType::F32)?, self.extent_value(&stretch.to, DType::F32)?);
        if let Some([start, end]) = stretch.crop {
            let last = || of(from) - 1.0;
            let spread = of(start) * last() + output * (of(end) - start) * last() / (of(to) - 1.0);
            return self.compute(of(to).above(1.0).select(spread, (of(start) + end) * 0.5 * last()));
        }
        let scale = self.scale_of(stretch)?;
        let centre = (output.clone() + 0.5) / scale;
        self.compute(match coordinates {
            Coordinates::Asymmetric => output / scale,
            Coordinates::TfHalfPixelForNn => centre,
            Coordinates::HalfPixel => centre - 0.5,
            Coordinates::PytorchHalfPixel => of(to).above(1.0).select(centre - 0.5, 0.0),
            Coordinates::HalfPixelSymmetric => of(from) / 2.0 * (1.0 - of(to) / (of(scale) * from)) + centre - 0.5,
            Coordinates::AlignCorners => output * (of(from) - 1.0) / (of(to) - 1.0).with(Op::Max, 1.0),
        })
    }

    /// Keys' cubic kernel at the four taps around a point that lies `fraction` past the second.
    pub(crate) fn cubic_weights(&mut self, fraction: NodeId, a: f64) -> Result<Vec<NodeId>> {
        let t = || of(fraction);
        let weights = [cubic_far(t() + 1.0, a), cubic_near(t(), a), cubic_near(1.0 - t(), a), cubic_far(2.0 - t(), a)];
        weights.into_iter().map(|weight| self.compute(weight)).collect()
    }

    fn drop_outside(&mut self, weights: &mut [NodeId], positions: &[Formula], last: NodeId) -> Result<()> {
        let mut total = Formula::from(0.0);
        for (weight, position) in weights.iter_mut().zip(positions) {
            let inside = position.clone().clamp(0.0, last).equals(position.clone());
            *weight = self.compute(inside.select(*weight, 0.0))?;
            total = total + *weight;
        }
        let total = self.compute(total)?;
        for weight in weights {
            *weight = self.map(Op::Div, &[*weight, total])?;
        }
        Ok(())
    }
}

/// Keys' kernel at a distance of up to one.
pub fn cubic_near(d: Formula, a: f64) -> Formula {
    (d.clone() * (a + 2.0) - (a + 3.0)) * d.clone() * d + 1.0
}

/// The same, from one to two.
pub fn cubic_far(d: Formula, a: f64) -> Formula {
    ((d.clone() * a - 5.0 * a) * d.clone() + 8.0 * a) * d - 4.0 * a
}
