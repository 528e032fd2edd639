//! Softmax and the normalisations.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, Kind, Node, NodeId, Op, Reducer};
use tensmith_plan::{MAX_RANK, Sym};

impl Builder {
    /// Over all of `axes` together.
    pub fn softmax(&mut self, x: NodeId, axes: &[usize]) -> Result<NodeId> {
        self.widened(x, |builder, x| {
            let [_, terms, sum] = builder.softmax_parts(x, axes)?;
            builder.map(Op::Div, &[terms, sum])
        })
    }

    pub fn log_softmax(&mut self, x: NodeId, axes: &[usize]) -> Result<NodeId> {
        self.widened(x, |builder, x| {
            let [shifted, _, sum] = builder.softmax_parts(x, axes)?;
            let log = builder.log(sum)?;
            builder.map(Op::Sub, &[shifted, log])
        })
    }

    /// `x` less its greatest element, the exponentials of that, and their sum.
    fn softmax_parts(&mut self, x: NodeId, axes: &[usize]) -> Result<[NodeId; 3]> {
        self.expect_float(x, "softmax")?;
        // The shift cancels out, so a gradient through it would be work that adds up to zero.
        let peak = self.reduce(Reducer::Max, x, axes, true)?;
        let peak = self.stop_gradient(peak)?;
        let shifted = self.map(Op::Sub, &[x, peak])?;
        let terms = self.map(Op::Exp, &[shifted])?;
        Ok([shifted, terms, self.reduce(Reducer::Sum, terms, axes, true)?])
    }

    /// Brings `x` to a mean of zero and a variance of one over `axes`, then scales and shifts it.
    pub fn layer_norm(
        &mut self,
        x: NodeId,
        axes: &[usize],
        scale: Option<NodeId>,
        bias: Option<NodeId>,
        epsilon: f64,
    ) -> Result<NodeId> {
        self.widened(x, |builder, x| {
            let mean = builder.mean(x, axes, true)?;
            let centred = builder.map(Op::Sub, &[x, mean])?;
            let scaled = builder.rms_norm(centred, axes, scale, epsilon)?;
            builder.adjust(Op::Add, scaled, bias)
        })
    }

    /// Divides by the root of the mean square over `axes`, then scales.
    pub fn rms_norm(&mut self, x: NodeId, axes: &[usize], scale: Option<NodeId>, epsilon: f64) -> Result<NodeId> {
        self.widened(x, |builder, x| {
            let root = builder.root_mean_square(x, axes, epsilon)?;
            let normal = builder.map(Op::Div, &[x, root])?;
            builder.adjust(Op::Mul, normal, scale)
        })
    }

    /// With `epsilon` added under the root, and with `axes` kept.
    pub fn root_mean_square(&mut self, x: NodeId, axes: &[usize], epsilon: f64) -> Result<NodeId> {
        self.expect_float(x, "normalisation")?;
        let squares = self.map(Op::Mul, &[x, x])?;
        let mean = self.mean(squares, axes, true)?;
        self.compute((of(mean) + epsilon).then(Op::Sqrt))
    }

    /// Normalises each of `groups` runs of channels of each sample. `scale` and `bias` have one value a channel.
    pub fn group_norm(&mut self, x: NodeId, groups: &Sym, scale: NodeId, bias: NodeId, epsilon: f64) -> Result<NodeId> {
        let (shape, channels) = (self.shape(x), self.extent(x, 1)?);
        ensure!(groups.range().1 > 0, "the number of groups must be positive");
        let grouped = [&[shape[0].clone(), groups.clone(), channels / groups], &shape[2..]].concat();
        let (scale, bias) = (self.per_channel(scale, x)?, self.per_channel(bias, x)?);
        self.widened(x, |builder, x| {
            let x = builder.reshape(x, &grouped)?;
            let normal = builder.layer_norm(x, &Vec::from_iter(2..grouped.len()), None, None, epsilon)?;
            let normal = builder.reshape(normal, &shape)?;
            let scaled = builder.adjust(Op::Mul, normal, Some(scale))?;
            builder.adjust(Op::Add, scaled, Some(bias))
        })
    }

    /// Normalises each channel of each sample.
    ///
    /// Exporters write a group norm as this, on a picture that is reshaped to `[samples, groups, rest]`. Its axes are
    /// parted again, since a picture whose channels lie last in memory has no such view.
    pub fn instance_norm(&mut self, x: NodeId, scale: NodeId, bias: NodeId, epsilon: f64) -> Result<NodeId> {
        let (shape, channels) = (self.shape(x), self.shape(x).get(1).cloned().unwrap_or_default());
        let parted = self.parted_groups(x).map_or(Ok(x), |parted| self.reshape(x, &parted))?;
        let normal = self.group_norm(parted, &channels, scale, bias, epsilon)?;
        self.reshape(normal, &shape)
    }

    /// `[samples, groups, channels / groups, spatial..]`, if `x` is made from such a picture.
    fn parted_groups(&self, x: NodeId) -> Option<Vec<Sym>> {
        let Node { kind: Kind::View { .. }, inputs, shape, .. } = self.node(x) else { return None };
        let ([samples, groups, rest], [_, channels, spatial @ ..]) = (&shape[..], &self.node(inputs[0]).shape[..])
        else {
            return None;
        };
        let each = channels.as_const()?.checked_div(groups.as_const()?)?;
        let parted = [&[samples.clone(), groups.clone(), each.into()], spatial].concat();
        (Sym::product(&parted[2..]) == *rest && parted.len() < MAX_RANK).then_some(parted)
    }

    /// Batch normalisation with stored statistics, as one product and one sum. The vectors have one value a channel.
    pub fn batch_norm(
        &mut self,
        x: NodeId,
        [scale, bias, mean, variance]: [NodeId; 4],
        epsilon: f64,
    ) -> Result<NodeId> {
        self.expect_float(x, "normalisation")?;
        self.widened(x, |builder, x| {
            let dtype = builder.dtype(x);
            let [scale, bias, mean, variance] = [scale, bias, mean, variance].map(|vector| of(vector).cast(dtype));
            let factor = builder.compute(scale / (variance + epsilon).then(Op::Sqrt))?;
            let shift = builder.compute(bias - mean * factor)?;
            let (factor, shift) = (builder.per_channel(factor, x)?, builder.per_channel(shift, x)?);
            builder.compute(of(x) * factor + shift)
        })
    }

    /// Divides each element by a power of the mean square of the `size` channels around it.
    pub fn local_response_norm(&mut self, x: NodeId, size: i64, alpha: f64, beta: f64, bias: f64) -> Result<NodeId> {
        self.widened(x, |builder, x| {
            let squares = builder.map(Op::Mul, &[x, x])?;
            let sums = builder.sum_of_neighbours(squares, 1, size)?;
            builder.compute(of(x) / (of(sums) * (alpha / size as f64) + bias).with(Op::Pow, beta))
        })
    }

    /// Broadcasts a vector along axis 1 of `x`, or along its only axis if that is the batch and the vector has one value.
    pub(super) fn per_channel(&mut self, vector: NodeId, x: NodeId) -> Result<NodeId> {
        let to = &|b: &Self| format!("give each channel of {} one value of {}", b.describe(x), b.describe(vector));
        ensure!(self.rank(vector) == 1 && self.rank(x) > 0, "cannot {}", to(self));
        let channels = self.extent(x, 1).unwrap_or(1.into());
        self.unify(&self.extent(vector, 0)?, &channels, to)?;
        self.place(vector, self.shape(x), [1.min(self.rank(x) - 1)])
    }

    /// Scales or shifts `x`, keeping its dtype and shape.
    pub(super) fn adjust(&mut self, op: Op, x: NodeId, by: Option<NodeId>) -> Result<NodeId> {
        let Some(by) = by else { return Ok(x) };
        let by = self.cast(by, self.dtype(x))?;
        let by = self.broadcast(by, &self.shape(x))?;
        self.map(op, &[x, by])
    }
}
