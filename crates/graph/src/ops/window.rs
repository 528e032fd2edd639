//! The geometry that convolution and pooling share.

use crate::error::{Result, ensure};
use crate::{Access, Builder};
use tensmith_plan::Sym;

/// The largest stride, dilation or padding. Products of a few of these and an extent cannot overflow.
const MAX_STEP: i64 = 1 << 20;

/// How a window moves over the spatial axes. An empty list means one for each axis.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    pub strides: Vec<i64>,
    pub dilations: Vec<i64>,
    pub padding: Padding,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Padding {
    #[default]
    Valid,
    /// `[before, after]` for each spatial axis.
    Explicit(Vec<[i64; 2]>),
    /// As much as makes the result `ceil(extent / stride)` long, with an odd element after.
    SameUpper,
    /// The same, with an odd element before.
    SameLower,
}

/// The window on one axis.
pub(super) struct Slide {
    pub stride: i64,
    pub dilation: i64,
    pub before: Sym,
    pub after: Sym,
    /// How many places it stops at.
    pub stops: Sym,
    /// Whether it ever reaches outside the input.
    pub leaves: bool,
}

impl Window {
    /// The stride and the dilation of each of `rank` axes, once all the lists are seen to be sound.
    pub(super) fn steps(&self, rank: usize) -> Result<Vec<(i64, i64)>> {
        for (what, list) in [("strides", &self.strides), ("dilations", &self.dilations)] {
            let sound = (list.is_empty() || list.len() == rank) && list.iter().all(|n| (1..=MAX_STEP).contains(n));
            ensure!(sound, "the {what} are {list:?}, but must be {rank} numbers from 1 to {MAX_STEP}");
        }
        if let Padding::Explicit(pads) = &self.padding {
            let sound = pads.len() == rank && pads.iter().flatten().all(|pad| (0..=MAX_STEP).contains(pad));
            ensure!(sound, "the pads are {pads:?}, but must be {rank} pairs of numbers from 0 to {MAX_STEP}");
        }
        let at = |list: &[i64], axis: usize| list.get(axis).copied().unwrap_or(1);
        Ok((0..rank).map(|axis| (at(&self.strides, axis), at(&self.dilations, axis))).collect())
    }
}

impl Padding {
    /// The padding before and after an axis. `total` is what the `Same` kinds share out.
    pub(super) fn on(&self, axis: usize, total: Sym) -> [Sym; 2] {
        let half = &total / 2;
        match self {
            Self::Valid => [0.into(), 0.into()],
            Self::Explicit(pads) => pads[axis].map(Sym::from),
            Self::SameUpper => [half.clone(), total - half],
            Self::SameLower => [total - &half, half],
        }
    }

    pub(super) fn is_same(&self) -> bool {
        matches!(self, Self::SameUpper | Self::SameLower)
    }
}

impl Builder {
    /// With `ceil`, a last window that overhangs the padding is kept, if it starts before the padding after the input.
    pub(super) fn slides(&mut self, input: &[Sym], kernel: &[Sym], window: &Window, ceil: bool) -> Result<Vec<Slide>> {
        let to = &|b: &Self| format!("fit a window of {} in {}", b.shape_text(kernel), b.shape_text(input));
        let mut slides = Vec::new();
        for (axis, (stride, dilation)) in window.steps(input.len())?.into_iter().enumerate() {
            let extent = &input[axis];
            self.require(1, &kernel[axis], to)?;
            let span = (&kernel[axis] - 1) * dilation + 1;
            let mut stops = extent.ceil_div(stride);
            let [before, after] = window.padding.on(axis, ((&stops - 1) * stride + &span - extent).greater(0));
            let overhang = if ceil { stride - 1 } else { 0 };
            if !window.padding.is_same() {
                let room = extent + &before + &after + overhang;
                self.require(&span, &room, to)?;
                stops = (room - &span) / stride + 1;
                if ceil && !(&after + stride).is_at_most(&span) {
                    stops = stops.lesser((extent + &before).ceil_div(stride));
                }
            }
            let ends_inside = (after.is(0) && overhang == 0) || ((&stops - 1) * stride + span).is_at_most(extent);
            slides.push(Slide { stride, dilation, leaves: !(before.is(0) && ends_inside), before, after, stops });
        }
        Ok(slides)
    }
}

/// Reads a `[sample, channel, spatial..]` input, with a variable for each axis's stop and each axis's tap.
pub(super) fn window_access(sample: Sym, channel: Sym, slides: &[Slide], stops: &[Sym], taps: &[Sym]) -> Access {
    let mut access = Access::inside(vec![sample, channel]);
    for (slide, (stop, tap)) in slides.iter().zip(stops.iter().zip(taps)) {
        access.padded.extend(slide.leaves.then_some(access.index.len()));
        access.index.push(stop * slide.stride + tap * slide.dilation - &slide.before);
    }
    access
}
