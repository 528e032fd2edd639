//! Reading `[sample, channel, spatial..]` tensors between their elements, at coordinates that are data.

mod deform;
mod regions;

pub use regions::RoiAlign;

use super::{Formula, of};
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op};
use tensmith_plan::{DType, Sym};

/// The most elements that one result is blended from: a cubic in three axes, or a linear blend in six.
const MAX_TAPS: usize = 64;
/// The longest axis whose positions an `F32` holds exactly, even once they are reflected.
const MAX_EXTENT: i64 = 1 << 23;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    /// Ties go to the even position.
    Nearest,
    Linear,
    /// With a slope of -0.75 at one.
    Cubic,
}

/// What lies outside the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surround {
    Zeros,
    Border,
    Reflection,
}

/// One of the elements along an axis that a result is blended from. Its nodes are `[sample, 1, point..]`.
#[derive(Clone, Copy)]
struct Tap {
    /// `I32`, and always inside.
    position: NodeId,
    weight: Option<NodeId>,
    /// Where this is false, the element counts as zero.
    inside: Option<NodeId>,
}

impl Builder {
    /// `grid` is `[sample, point.., axis]`, with the last spatial axis first. Its -1 and 1 are the outer edges of the
    /// input or, with `corners`, the centres of its first and last elements. The result is `[sample, channel, point..]`.
    pub fn grid_sample(
        &mut self,
        x: NodeId,
        grid: NodeId,
        how: Sampling,
        outside: Surround,
        corners: bool,
    ) -> Result<NodeId> {
        let (shape, mut points) = (self.shape(x), self.shape(grid));
        let to = &|b: &Self| format!("sample {} at a grid of shape {}", b.describe(x), b.describe(grid));
        ensure!(shape.len() > 2 && points.len() == shape.len(), "cannot {}: they must have as many axes", to(self));
        self.expect_float(grid, "a grid")?;
        let axes = shape.len() - 2;
        self.unify(&points.remove(axes + 1), &axes.into(), to)?;
        points[0] = self.unify(&points[0], &shape[0], to)?;
        points.insert(1, 1.into());
        let (real, vars) = (self.real_dtype(grid), Sym::vars(&points));
        let mut taps = Vec::new();
        for (axis, extent) in shape[2..].iter().enumerate() {
            let index = [&vars[..1], &vars[2..], &[(axes - 1 - axis).into()]].concat();
            let (given, n) = (self.view(grid, points.clone(), index)?, self.extent_value(extent, real)?);
            let shifted = of(given).cast(real) + 1.0;
            let at = self.compute(if corners { shifted / 2.0 * (of(n) - 1.0) } else { (shifted * n - 1.0) / 2.0 })?;
            taps.push(self.taps_around(at, extent, how, outside, corners)?);
        }
        let wide = if how == Sampling::Nearest { x } else { self.cast(x, self.real_dtype(x))? };
        let result = self.blend_taps(wide, None, &taps, &mut Vec::new(), Op::Add)?;
        self.cast(result, self.dtype(x))
    }

    /// The grid for [`Builder::grid_sample`] that `theta`, `[sample, axes, axes + 1]`, maps a regular one of `size` to.
    pub fn affine_grid(&mut self, theta: NodeId, size: &[Sym], corners: bool) -> Result<NodeId> {
        let (given, axes) = (self.shape(theta), size.len());
        let to = &|b: &Self| format!("map a grid of {} by matrices of shape {}", b.shape_text(size), b.describe(theta));
        ensure!(given.len() == 3, "cannot {}", to(self));
        self.expect_float(theta, "an affine grid")?;
        self.unify(&given[1], &axes.into(), to)?;
        self.unify(&given[2], &(axes + 1).into(), to)?;
        size.iter().try_for_each(|extent| self.require(0, extent, to))?;
        let shape = [&given[..1], size, &[axes.into()]].concat();
        self.widened(theta, |b, theta| {
            let (dtype, vars) = (b.dtype(theta), Sym::vars(&shape));
            let column = |b: &mut Self, j: usize| {
                b.view(theta, shape.clone(), vec![vars[0].clone(), vars[axes + 1].clone(), j.into()])
            };
            let mut sum = of(column(b, axes)?);
            for (axis, extent) in size.iter().enumerate() {
                let span = if corners { (extent - 1).greater(1) } else { extent.clone() };
                let steps = b.iota(&shape, |i| &i[1 + axis] * 2 + i64::from(!corners) - &span)?;
                let span = b.extent_value(&span, dtype)?;
                sum = sum + of(steps).cast(dtype) / span * column(b, axes - 1 - axis)?;
            }
            b.compute(sum)
        })
    }

    /// The taps around coordinates `at`, in elements, on an axis of that extent.
    fn taps_around(
        &mut self,
        at: NodeId,
        extent: &Sym,
        how: Sampling,
        outside: Surround,
        corners: bool,
    ) -> Result<Vec<Tap>> {
        let to = &|_: &Self| "sample between the elements of an axis".to_string();
        self.require(1, extent, to)?;
        self.require(extent, MAX_EXTENT, to)?;
        let real = self.dtype(at);
        let last = self.extent_value(&(extent - 1), real)?;
        // Farther out nothing changes, and an infinity would give weights of NaN.
        let at = if outside == Surround::Reflection { at } else { self.compute(of(at).clamp(-3.0, of(last) + 3.0))? };
        let base = self.map(if how == Sampling::Nearest { Op::Round } else { Op::Floor }, &[at])?;
        let fraction = self.map(Op::Sub, &[at, base])?;
        let (first, weights) = match how {
            Sampling::Nearest => (0.0, vec![None]),
            Sampling::Linear => (0.0, vec![Some(self.compute(1.0 - of(fraction))?), Some(fraction)]),
            Sampling::Cubic => (-1.0, self.cubic_weights(fraction, -0.75)?.into_iter().map(Some).collect()),
        };
        let tap = |(step, weight): (usize, Option<NodeId>)| {
            let mut place = self.compute(of(base) + (first + step as f64))?;
            if outside == Surround::Reflection {
                let period = if corners { ((extent - 1) * 2).greater(1) } else { extent * 2 };
                let period = self.extent_value(&period, real)?;
                let phase = self.compute(of(place) - (of(place) / period).then(Op::Floor) * period)?;
                place = self.compute(of(phase).with(Op::Min, of(period) - f64::from(!corners) - phase))?;
            }
            let near = self.compute(of(place).clamp(0.0, last))?;
            let inside = (outside == Surround::Zeros).then(|| self.map(Op::Equal, &[near, place])).transpose()?;
            // Clamped again as an integer, so that not even a NaN can lead outside.
            let last = self.extent_value(&(extent - 1), DType::I32)?;
            Ok(Tap { position: self.compute(of(near).cast(DType::I32).clamp(0.0, last))?, weight, inside })
        };
        weights.into_iter().enumerate().map(tap).collect()
    }

    /// Combines by `op` the weighted elements at every choice of one tap for each axis after those `chosen`.
    /// `samples` says which sample of `x` each result reads, if not its own, and is inside.
    fn blend_taps(
        &mut self,
        x: NodeId,
        samples: Option<NodeId>,
        taps: &[Vec<Tap>],
        chosen: &mut Vec<NodeId>,
        op: Op,
    ) -> Result<NodeId> {
        let count = taps.iter().fold(1usize, |count, taps| count.saturating_mul(taps.len()));
        ensure!(count <= MAX_TAPS, "each result would blend {count} elements, but the limit is {MAX_TAPS}");
        let Some(choices) = taps.get(chosen.len()) else { return self.pick(x, samples, chosen) };
        let mut total: Option<Formula> = None;
        for tap in choices {
            chosen.push(tap.position);
            let value = of(self.blend_taps(x, samples, taps, chosen, op)?);
            chosen.pop();
            let value = match tap.inside {
                Some(inside) => of(inside).select(value, 0.0),
                None => value,
            };
            let term = tap.weight.into_iter().fold(value, |value, weight| value * of(weight).cast(self.dtype(x)));
            total = Some(total.into_iter().fold(term, |term, total| total.with(op, term)));
        }
        self.compute(total.unwrap_or(0.0.into()))
    }

    /// Every channel of `x` at these positions, one node for each spatial axis.
    fn pick(&mut self, x: NodeId, samples: Option<NodeId>, positions: &[NodeId]) -> Result<NodeId> {
        let (old, positions) = (self.shape(x), [positions, samples.as_slice()].concat());
        let mut shape = self.common_shape_of(&positions)?;
        shape[1] = old[1].clone();
        let extents = [&old[2..], &old[..usize::from(samples.is_some())]].concat();
        let vars = Sym::vars(&[&shape[..], &extents].concat());
        let sample = if samples.is_some() { &vars[vars.len() - 1] } else { &vars[0] };
        let index = [&[sample.clone(), vars[1].clone()], &vars[shape.len()..][..old.len() - 2]].concat();
        let positions: Vec<_> =
            positions.iter().map(|&position| self.broadcast(position, &shape)).collect::<Result<_>>()?;
        self.look_up(x, &positions, index, extents, false)
    }
}
