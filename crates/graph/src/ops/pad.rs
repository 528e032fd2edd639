//! Padding.

use super::of;
use crate::builder::has_modest_numbers;
use crate::error::{Result, ensure};
use crate::{Access, Builder, NodeId, Op};
use tensmith_plan::sym::MAX_DIM;
use tensmith_plan::{DType, Scalar, Sym};

/// What lies outside a tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PadMode {
    Constant(Scalar),
    /// A tensor of one element.
    Value(NodeId),
    /// The nearest element.
    Edge,
    /// The mirror image, with the edge not repeated.
    Reflect,
    Wrap,
}

impl PadMode {
    /// The element that stands at a position on an axis of that extent, or beyond it.
    fn inside(self, i: &Sym, extent: &Sym) -> Sym {
        match self {
            Self::Constant(_) | Self::Value(_) => i.clone(),
            Self::Edge => i.greater(0).lesser(extent - 1),
            Self::Wrap => i % extent,
            Self::Reflect => {
                let period = (extent - 1) * 2;
                let phase = i % &period;
                phase.lesser(period - &phase)
            }
        }
    }
}

impl Builder {
    /// Adds `[before, after]` elements to each axis. A negative count removes elements.
    pub fn pad(&mut self, x: NodeId, pads: &[[impl Clone + Into<Sym>; 2]], mode: PadMode) -> Result<NodeId> {
        let pads: Vec<[Sym; 2]> = pads.iter().map(|pair| pair.clone().map(Into::into)).collect();
        ensure!(pads.len() == self.rank(x), "cannot pad {} axes of a tensor of shape {}", pads.len(), self.describe(x));
        for pad in pads.iter().flatten() {
            ensure!(has_modest_numbers(pad), "a padding of {} is beyond the limit of {MAX_DIM}", self.text(pad));
        }
        match mode {
            PadMode::Constant(fill) => self.pad_with(x, &pads, fill.cast(self.dtype(x))),
            PadMode::Value(value) => {
                let value = self.without_axes(value)?;
                if let Some(&[fill]) = self.known_numbers(value).as_deref() {
                    return self.pad(x, &pads, PadMode::Constant(fill));
                }
                let padded = self.pad_with(x, &pads, Scalar::int(self.dtype(x), 0))?;
                let inside = self.filled(DType::Bool, &self.shape(x), 1.0)?;
                let inside = self.pad_with(inside, &pads, Scalar::int(DType::Bool, 0))?;
                self.compute(of(inside).select(padded, value))
            }
            PadMode::Edge | PadMode::Wrap | PadMode::Reflect => self.pad_from_inside(x, &pads, mode),
        }
    }

    /// As [`Builder::pad`], on one axis.
    pub fn pad_axis(&mut self, x: NodeId, axis: usize, counts: [Sym; 2], mode: PadMode) -> Result<NodeId> {
        self.extent(x, axis)?;
        let mut pads = vec![[Sym::default(), Sym::default()]; self.rank(x)];
        pads[axis] = counts;
        self.pad(x, &pads, mode)
    }

    /// Brings an axis to that length, with zeros after it or by cutting off its end.
    pub fn pad_to(&mut self, x: NodeId, axis: usize, length: &Sym) -> Result<NodeId> {
        let after = length - self.extent(x, axis)?;
        self.pad_axis(x, axis, [0.into(), after], PadMode::Constant(Scalar::int(self.dtype(x), 0)))
    }

    /// As [`Builder::pad_axis`], by two `I64`s with no axes. The new extent is one dimension, so that the
    /// sizes of a tensor that is padded on many axes stay short.
    pub fn pad_by(&mut self, x: NodeId, axis: usize, [before, after]: [NodeId; 2], mode: PadMode) -> Result<NodeId> {
        let extent = self.extent(x, axis)?;
        if let [Some(before), Some(after)] = [before, after].map(|count| self.known_item(count)) {
            return self.pad_axis(x, axis, [before, after], mode);
        }
        let old = self.extent_value(&extent, DType::I64)?;
        let [added, skipped] = [of(before), 0.0 - of(before)].map(|count| count.with(Op::Max, 0.0));
        let total = of(old) + before + after;
        if matches!(mode, PadMode::Constant(_) | PadMode::Value(_)) {
            let [added, skipped, total] = self.measure_all([added, skipped, total])?;
            let before = added - skipped;
            return self.pad_axis(x, axis, [before.clone(), total - extent - before], mode);
        }
        let kept = of(old) + of(before).with(Op::Min, 0.0) + of(after).with(Op::Min, 0.0);
        let [added, skipped, kept, total] = self.measure_all([added, skipped, kept, total])?;
        // An empty axis may stay empty.
        self.require(total.lesser(1), &kept, &|_| format!("pad axis {axis} with its own elements"))?;
        self.remap(x, axis, total, |i| mode.inside(&(i - added), &kept.greater(1)) + skipped)
    }

    fn pad_with(&mut self, x: NodeId, pads: &[[Sym; 2]], fill: Scalar) -> Result<NodeId> {
        let shape: Vec<_> = self.shape(x).iter().zip(pads).map(|(extent, [a, b])| extent + a + b).collect();
        let to = &|builder: &Self| format!("crop {} to {}", builder.describe(x), builder.shape_text(&shape));
        shape.iter().try_for_each(|extent| self.require(0, extent, to))?;
        let index = Sym::vars(&shape).iter().zip(pads).map(|(i, [before, _])| i - before).collect();
        let padded = (0..pads.len()).filter(|&axis| !pads[axis].iter().all(|pad| pad.is_at_most(0))).collect();
        self.padded_view(x, shape, Access { index, padded }, fill)
    }

    /// Crops, then pads with the elements that are left.
    fn pad_from_inside(&mut self, x: NodeId, pads: &[[Sym; 2]], mode: PadMode) -> Result<NodeId> {
        let crops: Vec<_> = pads.iter().map(|pair| pair.clone().map(|pad| pad.lesser(0))).collect();
        let mut x = self.pad_with(x, &crops, Scalar::int(self.dtype(x), 0))?;
        for (axis, pair) in pads.iter().enumerate() {
            let [before, after] = pair.clone().map(|pad| pad.greater(0));
            if !(before.is(0) && after.is(0)) {
                let extent = self.extent(x, axis)?;
                self.require(1, &extent, &|_| format!("pad axis {axis} with its own elements"))?;
                x = self.remap(x, axis, &extent + &before + after, |i| mode.inside(&(i - before), &extent))?;
            }
        }
        Ok(x)
    }
}
