//! Deformable convolution: the windows are sampled into columns, and the weights multiply those.

use super::{Sampling, Surround};
use crate::error::{Result, ensure};
use crate::ops::{Window, of};
use crate::{Builder, NodeId, Op};
use tensmith_plan::Sym;

impl Builder {
    /// A convolution whose taps each move by `offsets`, `[sample, offset group * tap * axis, stop..]`, and are
    /// multiplied by `mask`, `[sample, offset group * tap, stop..]`. The rest is as for [`Builder::conv`].
    pub fn deform_conv(
        &mut self,
        [x, weights, offsets]: [NodeId; 3],
        [bias, mask]: [Option<NodeId>; 2],
        window: &Window,
        [groups, offset_groups]: [i64; 2],
    ) -> Result<NodeId> {
        let (input, filter) = (self.shape(x), self.shape(weights));
        let to = &|b: &Self| {
            let [x, weights, offsets] = [x, weights, offsets].map(|operand| b.describe(operand));
            format!("convolve {x} with weights of shape {weights} and offsets of shape {offsets}")
        };
        let ranks = [filter.len(), self.rank(offsets), self.rank(mask.unwrap_or(x))];
        ensure!(input.len() > 2 && ranks == [input.len(); 3] && offset_groups > 0, "cannot {}", to(self));
        self.expect_float(x, "a deformable convolution")?;
        let (kernel, axes) = (&filter[2..], input.len() - 2);
        let slides = self.slides(&input[2..], kernel, window, false)?;
        let stops: Vec<_> = slides.iter().map(|slide| slide.stops.clone()).collect();
        for (given, stops) in self.shape(offsets)[2..].iter().zip(&stops) {
            self.unify(given, stops, to)?;
        }
        // Each offset group of each sample is sampled as if it were a sample.
        let (planes, taps, real) = (&input[0] * offset_groups, Sym::product(kernel), self.real_dtype(x));
        let points = [&[planes.clone(), 1.into(), taps.clone()], &stops[..]].concat();
        let offsets = self.reshape(offsets, &[&[planes.clone(), taps.clone(), axes.into()], &stops[..]].concat())?;
        let (vars, mut around) = (Sym::vars(&points), Vec::new());
        for (axis, slide) in slides.iter().enumerate() {
            let index = [&[vars[0].clone(), vars[2].clone(), axis.into()], &vars[3..]].concat();
            let offset = self.view(offsets, points.clone(), index)?;
            let regular = self.iota(&points, |i| {
                &i[3 + axis] * slide.stride + &i[2].unflatten(kernel)[axis] * slide.dilation - &slide.before
            })?;
            let at = self.compute(of(regular).cast(real) + of(offset).cast(real))?;
            around.push(self.taps_around(at, &input[2 + axis], Sampling::Linear, Surround::Zeros, true)?);
        }
        let planar = self.reshape(x, &[&[planes, &input[1] / offset_groups], &input[2..]].concat())?;
        let mask = mask.map(|mask| self.reshape(mask, &points)).transpose()?;
        let columns = self.widened(planar, |b, planar| {
            let columns = b.blend_taps(planar, None, &around, &mut Vec::new(), Op::Add)?;
            b.adjust(Op::Mul, columns, mask)
        })?;
        let columns = self.reshape(columns, &[&[input[0].clone(), &input[1] * &taps], &stops[..]].concat())?;
        let weights =
            self.reshape(weights, &[vec![filter[0].clone(), &filter[1] * taps], vec![1.into(); axes]].concat())?;
        self.conv(columns, weights, bias, &Window::default(), groups)
    }
}
