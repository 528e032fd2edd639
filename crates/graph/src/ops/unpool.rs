//! From windows back to the elements that they cover.

use super::window::window_access;
use super::{Pooling, Window, of};
use crate::builder::syms;
use crate::error::{Result, ensure};
use crate::{Access, Builder, Kind, NodeId, Op, Reducer};
use tensmith_plan::{DType, Scalar, Sym};

impl Builder {
    /// Where the first greatest element of each window is, as an `I64` offset into all of `x`. With `column_major`, the
    /// spatial axes count in the other order.
    pub fn pool_positions(
        &mut self,
        x: NodeId,
        kernel: &[i64],
        window: &Window,
        ceil: bool,
        column_major: bool,
    ) -> Result<NodeId> {
        let best = self.pool(Pooling::Max, x, kernel, window, ceil)?;
        let (input, shape, kernel) = (self.shape(x), self.shape(best), syms(kernel));
        let (spatial, rank) = (&input[2..], shape.len());
        let slides = self.slides(spatial, &kernel, window, ceil)?;
        let space = [&shape[..], &[Sym::product(&kernel)]].concat();
        let vars = Sym::vars(&space);
        let access =
            window_access(vars[0].clone(), vars[1].clone(), &slides, &vars[2..], &vars[rank].unflatten(&kernel));
        let places = self.iota(&input, |i| Sym::flatten(&i[2..], spatial))?;
        let places = self.padded_view(places, space.clone(), access.clone(), Scalar::highest(DType::I64))?;
        let values = self.padded_view(x, space.clone(), access, Scalar::int(self.dtype(x), 0))?;
        let (best, nowhere) = (self.place(best, space, 0..rank)?, self.scalar(Scalar::highest(DType::I64))?);
        let wins = of(values).equals(best).with(Op::Or, self.is_nan(values)?);
        let candidates = self.compute(wins.select(places, nowhere))?;
        let mut place = self.reduce(Reducer::Min, candidates, &[rank], false)?;
        if column_major {
            let (mut rest, mut turned) = (place, super::Formula::from(0.0));
            for extent in spatial.iter().rev() {
                let extent = self.extent_value(extent, DType::I64)?;
                turned = of(extent) * turned + of(rest).with(Op::Rem, extent);
                rest = self.map(Op::Div, &[rest, extent])?;
            }
            place = self.compute(turned)?;
        }
        let planes = self.iota(&shape, |i| Sym::flatten(&i[..2], &input[..2]) * Sym::product(spatial))?;
        self.map(Op::Add, &[planes, place])
    }

    /// Adds up overlapping blocks into `[sample, channel, image..]`. `x` is `[sample, channel * tap, stop]`.
    pub fn fold_blocks(&mut self, x: NodeId, image: &[Sym], block: &[Sym], window: &Window) -> Result<NodeId> {
        let to = &|b: &Self| {
            format!("lay {} out as blocks of {} in {}", b.describe(x), b.shape_text(block), b.shape_text(image))
        };
        let (given, dtype) = (self.shape(x), self.dtype(x));
        ensure!(given.len() == 3 && image.len() == block.len() && dtype != DType::Bool, "cannot {}", to(self));
        self.check_size(dtype, &[image, block].concat())?;
        image.iter().try_for_each(|extent| self.require(0, extent, to))?;
        let slides = self.slides(image, block, window, false)?;
        let stops: Vec<_> = slides.iter().map(|slide| slide.stops.clone()).collect();
        self.unify(&given[2], &Sym::product(&stops), to)?;
        let leading = [given[0].clone(), &given[1] / Sym::product(block)];
        let x = self.reshape(x, &[&leading[..], &[Sym::product(block)], &stops].concat())?;
        let shape = [&leading[..], image].concat();
        let vars = Sym::vars(&[&shape[..], block].concat());
        let taps = &vars[shape.len()..];
        let mut access = Access::inside(vec![vars[0].clone(), vars[1].clone(), Sym::flatten(taps, block)]);
        for (axis, slide) in slides.iter().enumerate() {
            let reach = &vars[2 + axis] + &slide.before - &taps[axis] * slide.dilation;
            // A place between two stops is sent past the end, from however far before the start.
            let beyond = &slide.stops + &block[axis] * slide.dilation;
            access.padded.push(access.index.len());
            access.index.push(&reach / slide.stride + (&reach % slide.stride).lesser(1) * beyond);
        }
        self.push(Kind::Reduce { reducer: Reducer::Sum, extents: block.to_vec(), access }, &[x], dtype, shape)
    }
}
