//! Convolution, of any rank, on `[sample, channel, spatial..]` tensors.

use super::window::window_access;
use super::{PadMode, Padding, Window};
use crate::error::{Result, ensure};
use crate::{Access, Builder, NodeId, Op};
use tensmith_plan::{Scalar, Sym};

/// What a transposed convolution needs beyond its window. An empty list means none is given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transposed {
    /// Elements added after each spatial axis.
    pub output_padding: Vec<i64>,
    /// The spatial extents of the result. They overrule explicit padding.
    pub output_shape: Vec<i64>,
}

impl Builder {
    /// The weights are `[outputs, channels / groups, kernel..]`, and the bias has one value an output channel.
    pub fn conv(
        &mut self,
        x: NodeId,
        weights: NodeId,
        bias: Option<NodeId>,
        window: &Window,
        groups: i64,
    ) -> Result<NodeId> {
        let (input, filter) = (self.shape(x), self.shape(weights));
        let to = &|b: &Self| convolving(b, x, weights, groups);
        ensure!(input.len() >= 3 && input.len() == filter.len() && groups > 0, "cannot {}", to(self));
        let (outputs, per_group) = (&filter[0], &filter[0] / groups);
        let depth = self.unify(&input[1], &(&filter[1] * groups), to)? / groups;
        ensure!(outputs.is_multiple_of(groups), "cannot {}: the groups must share the outputs equally", to(self));
        let slides = self.slides(&input[2..], &filter[2..], window, false)?;
        let stops: Vec<_> = slides.iter().map(|slide| slide.stops.clone()).collect();

        let depthwise = depth.is(1) && per_group.is(1);
        let channels = if groups == 1 || depthwise { vec![outputs.clone()] } else { vec![groups.into(), per_group] };
        let shape = [&input[..1], &channels, &stops].concat();
        let extents = [&filter[2..], std::slice::from_ref(&depth)].concat();
        let vars = Sym::vars(&[&shape[..], &extents].concat());
        let (channel_vars, stop_vars) = vars[1..shape.len()].split_at(channels.len());
        let (taps, channel) = (&vars[shape.len()..vars.len() - 1], &vars[vars.len() - 1]);
        let group = if groups == 1 { Sym::default() } else { channel_vars[0].clone() };
        let accesses = [
            window_access(vars[0].clone(), group * depth + channel, &slides, stop_vars, taps),
            Access::inside([&[Sym::flatten(channel_vars, &channels), channel.clone()], taps].concat()),
        ];
        let result = self.contract([x, weights], shape, extents, accesses)?;
        let result = self.reshape(result, &[&input[..1], &filter[..1], &stops].concat())?;
        self.add_bias(result, bias)
    }

    /// The transpose of [`Builder::conv`]. The weights are `[channels, outputs / groups, kernel..]`.
    ///
    /// Output positions with the same remainder by the stride use the same taps. Each such phase is an ordinary
    /// convolution, so the phases are computed as extra channels and then interleaved, and no zeros are multiplied.
    pub fn conv_transpose(
        &mut self,
        x: NodeId,
        weights: NodeId,
        bias: Option<NodeId>,
        window: &Window,
        groups: i64,
        sizes: &Transposed,
    ) -> Result<NodeId> {
        let (input, filter) = (self.shape(x), self.shape(weights));
        let to = &|b: &Self| convolving(b, x, weights, groups);
        ensure!(input.len() >= 3 && input.len() == filter.len() && groups > 0, "cannot {}", to(self));
        self.unify(&input[1], &filter[0], to)?;
        let rank = input.len() - 2;
        let steps = window.steps(rank)?;
        for (what, list) in [("output padding", &sizes.output_padding), ("output shape", &sizes.output_shape)] {
            let sound = (list.is_empty() || list.len() == rank) && list.iter().all(|&n| n >= 0);
            ensure!(sound, "the {what} is {list:?}, but must be {rank} numbers that are not negative");
        }
        let mut spans = Vec::new();
        for (taps, (_, dilation)) in filter[2..].iter().zip(&steps) {
            let taps = taps.as_const().unwrap_or(0);
            ensure!(taps > 0, "cannot {}: the kernel must have a fixed size and not be empty", to(self));
            spans.push((taps - 1) * dilation + 1);
        }

        let phased = self.phase_weights(weights, groups, &steps, &spans)?;
        let full = steps.iter().zip(&spans).map(|((stride, _), span)| [(span - 1) / stride; 2]).collect();
        let phases =
            self.conv(x, phased, None, &Window { padding: Padding::Explicit(full), ..Window::default() }, groups)?;
        let whole = self.interleave(phases, [groups.into(), filter[1].clone()], &steps)?;

        let mut pads = vec![[Sym::default(), Sym::default()]; 2];
        for (axis, ((stride, _), span)) in steps.iter().zip(spans).enumerate() {
            let natural =
                (&input[2 + axis] - 1) * *stride + span + sizes.output_padding.get(axis).copied().unwrap_or(0);
            let asked = sizes.output_shape.get(axis).map(|&extent| Sym::from(extent));
            let padding =
                if asked.is_some() && !window.padding.is_same() { &Padding::SameLower } else { &window.padding };
            let asked = asked.or_else(|| padding.is_same().then(|| &input[2 + axis] * *stride));
            let [before, after] =
                padding.on(axis, asked.as_ref().map_or(0.into(), |asked| (&natural - asked).greater(0)));
            let extent = asked.unwrap_or(natural - &before - after);
            pads.push([-before.clone(), extent + before - self.extent(whole, 2 + axis)?]);
        }
        let result = self.pad(whole, &pads, PadMode::Constant(Scalar::int(self.dtype(x), 0)))?;
        self.add_bias(result, bias)
    }

    /// Weights `[phases * outputs, channels / groups, taps..]` for the convolution that computes every phase.
    /// Within a group the outputs are innermost, so that a result with its channels last has them last once interleaved.
    fn phase_weights(&mut self, weights: NodeId, groups: i64, steps: &[(i64, i64)], spans: &[i64]) -> Result<NodeId> {
        let (filter, rank) = (self.shape(weights), steps.len());
        let depth = &filter[0] / groups;
        let strides: Vec<Sym> = steps.iter().map(|&(stride, _)| stride.into()).collect();
        let taps: Vec<_> = spans.iter().zip(&strides).map(|(&span, stride)| Sym::from(span).ceil_div(stride)).collect();
        let shape = [&[groups.into()], &strides[..], &[filter[1].clone(), depth.clone()], &taps].concat();
        let vars = Sym::vars(&shape);
        let mut access = Access::inside(vec![&vars[0] * &depth + &vars[2 + rank], vars[1 + rank].clone()]);
        for (axis, &(stride, dilation)) in steps.iter().enumerate() {
            let reach = (&taps[axis] - 1 - &vars[3 + rank + axis]) * stride + &vars[1 + axis];
            // A place between two dilated taps is sent past the end, where it reads zero.
            let tap = &reach / dilation + (&reach % dilation) * &filter[2 + axis];
            access.padded.extend((!tap.is_within(&filter[2 + axis])).then_some(2 + axis));
            access.index.push(tap);
        }
        let outputs = Sym::product(&shape[..2 + rank]);
        let spread = self.padded_view(weights, shape, access, Scalar::int(self.dtype(weights), 0))?;
        self.reshape(spread, &[&[outputs, depth], &taps[..]].concat())
    }

    /// Moves the phases from the channel axis to their spatial axes. `outputs` is the groups, and the outputs of each.
    fn interleave(&mut self, phases: NodeId, outputs: [Sym; 2], steps: &[(i64, i64)]) -> Result<NodeId> {
        let (shape, rank) = (self.shape(phases), steps.len());
        let leading = [shape[0].clone(), Sym::product(&outputs)];
        let strides: Vec<Sym> = steps.iter().map(|&(stride, _)| stride.into()).collect();
        let apart =
            self.reshape(phases, &[&shape[..1], &outputs[..1], &strides, &outputs[1..], &shape[2..]].concat())?;
        let order: Vec<_> =
            [0, 1, 2 + rank].into_iter().chain((2..2 + rank).flat_map(|axis| [axis + rank + 1, axis])).collect();
        let paired = self.transpose(apart, &order)?;
        let spatial = shape[2..].iter().zip(&strides).map(|(stops, stride)| stops * stride);
        self.reshape(paired, &leading.into_iter().chain(spatial).collect::<Vec<_>>())
    }

    fn add_bias(&mut self, x: NodeId, bias: Option<NodeId>) -> Result<NodeId> {
        let Some(bias) = bias else { return Ok(x) };
        let bias = self.per_channel(bias, x)?;
        self.map(Op::Add, &[x, bias])
    }
}

fn convolving(builder: &Builder, x: NodeId, weights: NodeId, groups: i64) -> String {
    let grouping = if groups == 1 { String::new() } else { format!(" in {groups} groups") };
    format!("convolve {} with weights of shape {}{grouping}", builder.describe(x), builder.describe(weights))
}
