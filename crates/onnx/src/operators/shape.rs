//! Operators that rearrange whole tensors.

use super::{MANY, Operator, row};
use crate::call::{Call, axes};
use crate::error::{Error, Result, ensure};
use tensmith_graph::NodeId;
use tensmith_plan::{MAX_RANK, Sym};

pub const TABLE: &[Operator] = &[
    row("Reshape", 2, "allowzero shape", reshape),
    row("Flatten", 1, "axis", flatten),
    row("Squeeze", 2, "axes", squeeze).limits(
        "With no axes, the model is compiled for each size of its inputs, and a size that is data must not be 1.",
    ),
    row("Unsqueeze", 2, "axes", unsqueeze),
    row("Transpose", 1, "perm", transpose),
    row("Expand", 2, "", expand),
    row("Tile", 2, "", |c| {
        let repeats = c.required_sizes("repeats", 1)?;
        Ok(c.graph.tile(c.input(0)?, &repeats)?)
    }),
    row("Concat", MANY, "axis", |c| Ok(c.graph.concat(&c.all_inputs()?, c.axis(1)?)?)),
    row("DepthToSpace", 1, "blocksize mode", depth_to_space),
    row("SpaceToDepth", 1, "blocksize mode", space_to_depth),
];

fn reshape(c: &mut Call) -> Result<NodeId> {
    if let Some(list) = c.data_list(1) {
        return Ok(c.graph.reshape_by(c.input(0)?, list, !c.node.flag("allowzero")?)?);
    }
    let (old, mut new) = (c.shape()?, c.required_list("shape", 1)?);
    if !c.node.flag("allowzero")? {
        for (axis, extent) in new.iter_mut().enumerate().filter(|(_, extent)| extent.is(0)) {
            ensure!(axis < old.len(), "a zero copies axis {axis}, but the input has {} axes", old.len());
            *extent = old[axis].clone();
        }
    }
    Ok(c.graph.reshape(c.input(0)?, &new)?)
}

fn flatten(c: &mut Call) -> Result<NodeId> {
    let shape = c.shape()?;
    let cut = if c.node.int("axis", 1)? == shape.len() as i64 { shape.len() } else { c.axis(1)? };
    Ok(c.graph.reshape(c.input(0)?, &[Sym::product(&shape[..cut]), Sym::product(&shape[cut..])])?)
}

fn squeeze(c: &mut Call) -> Result<NodeId> {
    let (x, shape) = (c.input(0)?, c.shape()?);
    if let Some(axes) = c.axes(1, shape.len())?.filter(|axes| !axes.is_empty()) {
        return Ok(c.graph.squeeze(x, &axes)?);
    }
    let may_be_one = |extent: &Sym| extent.as_const().is_none() && extent.range().0 <= 1;
    if shape.iter().any(|extent| may_be_one(extent) && !c.graph.is_measured(extent)) {
        let shape = c.graph.describe(x);
        return Err(Error::free_extent(format!("with no axes, which go from {shape} depends on the run")));
    }
    Ok(c.graph.squeeze_ones(x)?)
}

fn unsqueeze(c: &mut Call) -> Result<NodeId> {
    let rank = c.shape()?.len() + c.required_list("axes", 1)?.len();
    ensure!(rank <= MAX_RANK, "its result has {rank} axes, but the limit is {MAX_RANK}");
    Ok(c.graph.unsqueeze(c.input(0)?, &c.axes(1, rank)?.unwrap_or_default())?)
}

fn transpose(c: &mut Call) -> Result<NodeId> {
    let rank = c.shape()?.len();
    let order: Vec<_> = match c.node.ints("perm")? {
        Some(order) => axes(order, rank)?,
        None => (0..rank).rev().collect(),
    };
    Ok(c.graph.transpose(c.input(0)?, &order)?)
}

fn expand(c: &mut Call) -> Result<NodeId> {
    if let Some(list) = c.data_list(1) {
        return Ok(c.graph.expand_by(c.input(0)?, list)?);
    }
    let shape = c.graph.common_shape(&c.shape()?, &c.required_list("shape", 1)?)?;
    Ok(c.graph.broadcast(c.input(0)?, &shape)?)
}

/// The extents of an image, the side of a block, and whether the channel is outermost in the depth.
fn blocks(c: &Call) -> Result<([Sym; 4], Sym, bool)> {
    let side = c.node.required_int("blocksize")?;
    ensure!(side > 0, "the block size must be positive, not {side}");
    let shape = c.shape()?.try_into().map_err(|_| Error::new("it takes a tensor of four axes"))?;
    Ok((shape, side.into(), c.node.choice("mode", &[("DCR", false), ("CRD", true)])?))
}

fn depth_to_space(c: &mut Call) -> Result<NodeId> {
    let ([n, depth, h, w], side, channel_first) = blocks(c)?;
    let channels = depth / (&side * &side);
    let (apart, order) = match channel_first {
        true => ([&n, &channels, &side, &side, &h, &w], [0, 1, 4, 2, 5, 3]),
        false => ([&n, &side, &side, &channels, &h, &w], [0, 3, 4, 1, 5, 2]),
    };
    shuffle(c, &apart, &order, &[&n, &channels, &(&h * &side), &(&w * &side)])
}

fn space_to_depth(c: &mut Call) -> Result<NodeId> {
    let ([n, channels, h, w], side, channel_first) = blocks(c)?;
    let (h, w) = (h / &side, w / &side);
    let order = if channel_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    shuffle(c, &[&n, &channels, &h, &side, &w, &side], &order, &[&n, &(&channels * &side * &side), &h, &w])
}

fn shuffle(c: &mut Call, apart: &[&Sym], order: &[usize], together: &[&Sym]) -> Result<NodeId> {
    let x = c.graph.reshape(c.input(0)?, apart)?;
    let x = c.graph.transpose(x, order)?;
    Ok(c.graph.reshape(x, together)?)
}
