//! Pooling over regions of interest. The result is `[region, channel, row, column]`.

use super::{Sampling, Surround};
use crate::error::{Result, ensure};
use crate::ops::{Formula, of};
use crate::{Builder, NodeId, Op, Reducer};
use tensmith_plan::{DType, Sym};

/// Where their number adapts, samples are over half an element apart. So this many, from one before, hold all that
/// are within one element of any position.
const NEAR_SAMPLES: i64 = 6;

#[derive(Clone, Debug, PartialEq)]
pub struct RoiAlign {
    /// The rows and columns of bins.
    pub bins: [i64; 2],
    /// The samples along each side of a bin. With none, it is the bin's side rounded up.
    pub samples: Option<i64>,
    /// From the regions' coordinates to elements.
    pub scale: f64,
    /// Whether an element's centre is at its position plus a half. If not, a region is also at least one element wide.
    pub half_pixel: bool,
    /// The greatest weighted element of a bin, in place of the mean of its samples.
    pub max: bool,
}

impl Builder {
    /// `regions` is `[region, 4]`, each a left, top, right and bottom, and `samples` has the sample that each is in.
    pub fn roi_align(&mut self, [x, regions, samples]: [NodeId; 3], how: &RoiAlign) -> Result<NodeId> {
        let count = self.count_regions(x, regions, 4, how.bins)?;
        let samples = self.checked_samples(x, samples, &count)?;
        self.widened(x, |b, x| {
            let mut sides = Vec::new();
            for (axis, bins) in how.bins.into_iter().enumerate() {
                let shift = if how.half_pixel { 0.5 } else { 0.0 };
                let start = b.corner(x, regions, 1 - axis, |at| at * how.scale - shift)?;
                let size = of(b.corner(x, regions, 3 - axis, |at| at * how.scale - shift)?) - start;
                let size = if how.half_pixel { size } else { size.with(Op::Max, 1.0) };
                sides.push([start, b.compute(size / bins as f64)?]);
            }
            match how.samples {
                Some(each) => b.sample_bins(x, samples, &sides, each, how),
                None => b.weigh_bins(x, samples, &sides, how),
            }
        })
    }

    /// The greatest element in each bin, or zero in an empty one. `regions` is `[region, 5]`, each led by its sample.
    pub fn roi_pool(&mut self, x: NodeId, regions: NodeId, bins: [i64; 2], scale: f64) -> Result<NodeId> {
        let count = self.count_regions(x, regions, 5, bins)?;
        self.widened(x, |b, x| {
            let dtype = b.dtype(x);
            let samples = b.corner(x, regions, 0, |at| at.cast(DType::I64))?;
            let samples = b.checked_samples(x, samples, &count)?;
            let mut pooled = b.gather(x, samples, 0)?;
            let half_away = |at: Formula| {
                let size = ((at.clone() * scale).then(Op::Abs) + 0.5).then(Op::Floor);
                at.below(0.0).select(size.clone().then(Op::Neg), size)
            };
            for (axis, bins) in bins.into_iter().enumerate() {
                let (start, end) =
                    (b.corner(x, regions, 2 - axis, half_away)?, b.corner(x, regions, 4 - axis, half_away)?);
                let side = b.compute((of(end) - start + 1.0).with(Op::Max, 1.0) / bins as f64)?;
                let mut space = b.shape(pooled);
                space.push(space[2 + axis].clone());
                space[2 + axis] = bins.into();
                let (start, side) = (b.place(start, space.clone(), [0])?, b.place(side, space.clone(), [0])?);
                let (bin, at) = (b.counting(&space, 2 + axis, dtype)?, b.counting(&space, 4, dtype)?);
                let (low, high) = ((of(bin) * side).then(Op::Floor), ((of(bin) + 1.0) * side).then(Op::Ceil));
                let inside = (low + start).with(Op::LessEqual, at).with(Op::And, of(at).below(high + start));
                let values = b.place(pooled, space, (0..4).map(|own| if own == 2 + axis { 4 } else { own }))?;
                let values = b.compute(inside.select(values, f64::NEG_INFINITY))?;
                pooled = b.reduce(Reducer::Max, values, &[4], false)?;
            }
            b.compute(of(pooled).equals(f64::NEG_INFINITY).select(0.0, pooled))
        })
    }

    fn count_regions(&mut self, x: NodeId, regions: NodeId, width: i64, bins: [i64; 2]) -> Result<Sym> {
        let to = &|b: &Self| {
            format!("pool {} over regions of shape {} in {bins:?} bins", b.describe(x), b.describe(regions))
        };
        ensure!(self.rank(x) == 4 && self.rank(regions) == 2 && bins.iter().all(|&n| n > 0), "cannot {}", to(self));
        self.expect_float(x, "pooling over regions")?;
        self.check_size(self.dtype(x), &bins.map(Sym::from))?;
        self.unify(&self.extent(regions, 1)?, &width.into(), to)?;
        self.extent(regions, 0)
    }

    /// A vector of `I32` that are inside the first axis of `x`. One that is not fails the run.
    fn checked_samples(&mut self, x: NodeId, samples: NodeId, count: &Sym) -> Result<NodeId> {
        let all = self.counting(&[self.extent(x, 0)?], 0, DType::I32)?;
        let samples = self.reshape(samples, &[count])?;
        self.gather(all, samples, 0)
    }

    /// A formula of one column of the regions, in the dtype of `x`.
    fn corner(
        &mut self,
        x: NodeId,
        regions: NodeId,
        column: usize,
        formula: impl Fn(Formula) -> Formula,
    ) -> Result<NodeId> {
        let count = self.extent(regions, 0)?;
        let values = self.view(regions, vec![count.clone()], vec![Sym::var(0, count), column.into()])?;
        self.compute(formula(of(values).cast(self.dtype(x))))
    }

    /// Reads `each` by `each` samples of every bin. A side is the regions' starts and their bins' sizes on one axis.
    fn sample_bins(
        &mut self,
        x: NodeId,
        samples: NodeId,
        sides: &[[NodeId; 2]],
        each: i64,
        how: &RoiAlign,
    ) -> Result<NodeId> {
        let (shape, dtype) = (self.shape(x), self.dtype(x));
        let mut leading = vec![Sym::from(1); 6];
        leading[0] = self.extent(samples, 0)?;
        let mut taps = Vec::new();
        for (axis, &[start, size]) in sides.iter().enumerate() {
            let mut space = leading.clone();
            (space[2 + axis], space[4 + axis]) = (how.bins[axis].into(), each.into());
            let (start, size) = (self.place(start, space.clone(), [0])?, self.place(size, space.clone(), [0])?);
            let (bin, step) = (self.counting(&space, 2 + axis, dtype)?, self.counting(&space, 4 + axis, dtype)?);
            let at = self.compute(of(start) + of(bin) * size + (of(step) + 0.5) * size / each as f64)?;
            let (near, inside) = self.near_edge(at, &shape[2 + axis])?;
            let mut around = self.taps_around(near, &shape[2 + axis], Sampling::Linear, Surround::Border, true)?;
            around.iter_mut().for_each(|tap| tap.inside = Some(inside));
            taps.push(around);
        }
        let samples = self.place(samples, leading, [0])?;
        let values =
            self.blend_taps(x, Some(samples), &taps, &mut Vec::new(), if how.max { Op::Max } else { Op::Add })?;
        if how.max { self.reduce(Reducer::Max, values, &[4, 5], false) } else { self.mean(values, &[4, 5], false) }
    }

    /// A coordinate moved onto the axis, and whether it was within one element of it.
    fn near_edge(&mut self, at: NodeId, extent: &Sym) -> Result<(NodeId, NodeId)> {
        let n = self.extent_value(extent, self.dtype(at))?;
        Ok((self.compute(of(at).clamp(0.0, of(n) - 1.0))?, self.compute(of(at).clamp(-1.0, n).equals(at))?))
    }

    /// The number of samples is data here. But a mean of blends is a weight for each row times one for each column,
    /// and only a few samples touch each.
    fn weigh_bins(&mut self, x: NodeId, samples: NodeId, sides: &[[NodeId; 2]], how: &RoiAlign) -> Result<NodeId> {
        ensure!(!how.max, "the greatest of a bin needs a fixed number of samples");
        let (shape, dtype, count) = (self.shape(x), self.dtype(x), self.extent(samples, 0)?);
        let mut weights = Vec::new();
        for (axis, &[start, size]) in sides.iter().enumerate() {
            let space = vec![count.clone(), how.bins[axis].into(), shape[2 + axis].clone(), NEAR_SAMPLES.into()];
            let (start, size) = (self.place(start, space.clone(), [0])?, self.place(size, space.clone(), [0])?);
            let [bin, position, nearby] = [1, 2, 3].map(|axis| self.counting(&space, axis, dtype));
            let (position, start) = (position?, self.compute(of(start) + of(bin?) * size)?);
            let each = self.map(Op::Ceil, &[size])?;
            let first = ((of(position) - 1.0 - start) * each / size - 1.5).then(Op::Ceil).with(Op::Max, 0.0);
            let step = self.compute(first + nearby?)?;
            let at = self.compute(of(start) + (of(step) + 0.5) * size / each)?;
            let (near, inside) = self.near_edge(at, &shape[2 + axis])?;
            let weight = (1.0 - (of(near) - position).then(Op::Abs)).with(Op::Max, 0.0) / each;
            let terms = self.compute(of(inside).with(Op::And, of(step).below(each)).select(weight, 0.0))?;
            weights.push(self.reduce(Reducer::Sum, terms, &[3], false)?);
        }
        let space = vec![count, how.bins[0].into(), shape[0].clone(), shape[2].clone()];
        let (wanted, sample) = (self.place(samples, space.clone(), [0])?, self.counting(&space, 2, DType::I32)?);
        let rows = self.place(weights[0], space, [0, 1, 3])?;
        let rows = self.compute(of(wanted).equals(sample).select(rows, 0.0))?;
        let partial = self.einsum("rinh,nchw->ricw", &[rows, x])?;
        self.einsum("ricw,rjw->rcij", &[partial, weights[1]])
    }
}
