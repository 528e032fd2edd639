//! Widens the channels of a GPU's convolution where they are too few to fill a tile or a load. The weights gain zeros.
//! A batch of narrow products by constants is such a convolution too, with one tap.

use super::{push_cast, push_constant, try_rewrite, view};
use crate::Error;
use crate::axes::Axes;
use crate::machine::{Machine, PIECE_HALVES};
use crate::order::pick;
use crate::pack::Packing;
use crate::views::{Element, whole_axis};
use tensmith_graph::{Access, Graph, Kind, Node, NodeId};
use tensmith_plan::{DType, Scalar, Sym, Tensor};

/// The columns of the narrowest tile.
const TILE: usize = 32;
/// A padded copy pays for itself with a window of this many, if each multiprocessor would gather this many elements.
const MANY_TAPS: usize = 25;
const MANY_GATHERED: usize = 4000;

pub fn widen_channels(graph: Graph, machine: &Machine) -> Result<Graph, Error> {
    if !machine.has_teams() {
        return Ok(graph);
    }
    try_rewrite(graph, |graph, _, node| {
        let Some(convolution) = Convolution::new(graph, node) else { return Ok(None) };
        if let Some(together) = convolution.groups_to_join() {
            return convolution.join_groups(graph, together).map(Some);
        }
        let pads = machine.uses_tensor_cores(node.dtype) && convolution.repays_a_copy(graph, machine);
        pads.then(|| convolution.pad_picture(graph)).transpose()
    })
}

struct Convolution<'n> {
    node: &'n Node,
    picture: &'n Access,
    axes: Axes,
    /// As `[group][tap][channel][column]`.
    weights: Packing,
    /// The variables of the channels that are read, and of those that are written.
    channel: usize,
    column: usize,
    /// The groups, and each one's taps, channels and columns.
    sizes: [usize; 4],
}

impl<'n> Convolution<'n> {
    fn new(graph: &Graph, node: &'n Node) -> Option<Self> {
        let Kind::Contract { accesses, .. } = &node.kind else { return None };
        let axes = Axes::new(node, accesses, 0..node.shape.len());
        let (&[column], (&channel, taps)) = (&axes.free[1][..], axes.summed.split_last()?) else { return None };
        let size = |vars: &[usize]| axes.size(vars).as_const().filter(|&size| size > 0).map(|size| size as usize);
        let sizes = [size(&axes.batch)?, size(taps)?, size(&[channel])?, size(&[column])?];
        let is_narrow = if sizes[0] > 1 { sizes[3] < TILE } else { sizes[2] < PIECE_HALVES };
        if !is_narrow
            || !matches!(node.dtype, DType::F16 | DType::F32)
            || axes.free[0].is_empty()
            || node.elements().is(0)
        {
            return None;
        }
        let element = Element::of(graph, node.inputs[1], &accesses[1], &Sym::vars(&axes.space));
        let element = element.beneath_views(graph, |_| false);
        let weights = Packing::new(graph, &element, &axes, 1, [sizes[3], 1], node.dtype)?;
        Some(Self { node, picture: &accesses[0], axes, weights, channel, column, sizes })
    }

    /// How many neighbouring groups fill a tile, if their channels lie end to end.
    fn groups_to_join(&self) -> Option<usize> {
        let (&[group], [groups, _, channels, columns]) = (&self.axes.batch[..], self.sizes) else { return None };
        let vars = Sym::vars(&self.axes.space);
        let both = &vars[group] * channels + &vars[self.channel];
        let is_plain = |i: &Sym| *i == both || !(i.uses(group) || i.uses(self.channel));
        // Where the channels outnumber the columns, the zeros would cost more than an empty tile does.
        let suits = group + 1 == self.column && channels <= columns && self.picture.index.iter().all(is_plain);
        (2..=TILE / columns).rfind(|&count| suits && groups.is_multiple_of(count))
    }

    /// The weights are then blocks along a diagonal.
    fn join_groups(&self, graph: &mut Graph, together: usize) -> Result<NodeId, Error> {
        let (group, [groups, taps, channels, columns]) = (self.axes.batch[0], self.sizes);
        let sizes = [groups / together, taps, channels * together, columns * together];
        let space = self.space(sizes);
        let mut vars = Sym::vars(&space);
        vars[group] = &vars[group] * together;
        let picture = Access { index: self.picture.at(&vars), padded: self.picture.padded.clone() };
        let joined = self.restate(graph, (self.node.inputs[0], picture), sizes, |[group, tap, channel, column]| {
            let member = column / columns;
            (channel / channels == member)
                .then(|| [group * together + member, tap, channel % channels, column % columns])
        })?;
        let mut index = Sym::vars(&self.node.shape);
        (index[group], index[self.column]) =
            (&index[group] / together, &index[group] % together * columns + &index[self.column]);
        let kind = view(Access::inside(index), self.node.dtype);
        Ok(graph.push(Node { kind, inputs: vec![joined], ..self.node.clone() }))
    }

    /// The picture's axis that has the channels, if they are the whole of it.
    fn channel_axis(&self, graph: &Graph) -> Option<usize> {
        whole_axis(&graph[self.node.inputs[0]], self.picture, self.channel, &self.axes.space[self.channel])
    }

    /// Whether gathering a picture's few channels one by one would take longer than a launch that pads them.
    fn repays_a_copy(&self, graph: &Graph, machine: &Machine) -> bool {
        let [groups, taps, channels, _] = self.sizes;
        let gathered = machine.estimate(&self.axes.size(&self.axes.free[0])).saturating_mul(taps * channels);
        let is_picture =
            groups == 1 && taps >= MANY_TAPS && channels < PIECE_HALVES && self.channel_axis(graph).is_some();
        is_picture && gathered / machine.units() >= MANY_GATHERED
    }

    fn pad_picture(&self, graph: &mut Graph) -> Result<NodeId, Error> {
        let (input, [_, taps, channels, columns]) = (self.node.inputs[0], self.sizes);
        let (axis, sizes) = (self.channel_axis(graph).expect("it repays a copy"), [1, taps, PIECE_HALVES, columns]);
        let mut shape = graph[input].shape.clone();
        shape[axis] = PIECE_HALVES.into();
        let kind = view(Access { index: Sym::vars(&shape), padded: vec![axis] }, self.node.dtype);
        let padded = graph.push(Node { kind, inputs: vec![input], shape, ..self.node.clone() });
        let copy = push_cast(graph, padded, self.node.dtype);
        let index = self.picture.at(&Sym::vars(&self.space(sizes)));
        let picture = Access { index, padded: self.picture.padded.clone() };
        self.restate(graph, (copy, picture), sizes, |at| (at[2] < channels).then_some(at))
    }

    fn space(&self, [groups, _, channels, columns]: [usize; 4]) -> Vec<Sym> {
        let mut space = self.axes.space.clone();
        (space[self.channel], space[self.column]) = (channels.into(), columns.into());
        self.axes.batch.iter().for_each(|&group| space[group] = groups.into());
        space
    }

    /// Adds a convolution of these sizes. `source` gives the old weight that a new one is, or none for a zero.
    fn restate(
        &self,
        graph: &mut Graph,
        picture: (NodeId, Access),
        sizes: [usize; 4],
        source: impl Fn([usize; 4]) -> Option<[usize; 4]>,
    ) -> Result<NodeId, Error> {
        let (old, dtype) = (self.weights.apply(graph)?, self.node.dtype);
        let weight = |i: usize| {
            let at = std::array::from_fn(|axis| i / sizes[axis + 1..].iter().product::<usize>() % sizes[axis]);
            let offset = source(at).map(|at| at.iter().zip(self.sizes).fold(0, |offset, (i, size)| offset * size + i));
            offset.map_or(Scalar::int(dtype, 0), |offset| old.get(offset))
        };
        let weights = Tensor::from_fn(dtype, &[sizes.iter().product()], weight)
            .map_err(|error| Error(format!("cannot widen the model's weights: {error}")))?;
        let (mut shape, order) =
            (self.space(sizes), [&self.axes.batch[..], &self.axes.summed, &[self.column]].concat());
        let address = Sym::flatten(&pick(&Sym::vars(&shape), &order), &pick(&shape, &order));
        let extents = shape.split_off(self.node.shape.len());
        let kind = Kind::Contract { extents, accesses: [picture.1, Access::inside(vec![address])] };
        let inputs = vec![picture.0, push_constant(graph, self.node, weights)];
        Ok(graph.push(Node { kind, inputs, shape, ..self.node.clone() }))
    }
}
