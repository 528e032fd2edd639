//! Convolution and pooling.

use super::{Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use crate::file::proto::NodeProto;
use tensmith_graph::{NodeId, Op, Padding, Pooling, Reducer, Transposed, Window, of};
use tensmith_plan::DType;

const CONV: &str = "auto_pad dilations group kernel_shape pads strides";
const CONV_TRANSPOSE: &str = "auto_pad dilations group kernel_shape output_padding output_shape pads strides";
const MAX_POOL: &str = "auto_pad ceil_mode dilations kernel_shape pads storage_order strides";

pub const TABLE: &[Operator] = &[
    row("Conv", 3, CONV, conv),
    row("ConvTranspose", 3, CONV_TRANSPOSE, conv_transpose),
    row("MaxPool", 1, MAX_POOL, |c| pool(c, Pooling::Max, c.input(0)?)).provided(|node| {
        ensure!(!node.wants_output_from(1), "the Indices output is not supported");
        Ok(())
    }),
    row("AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", average_pool),
    row("LpPool", 1, "auto_pad ceil_mode dilations kernel_shape p pads strides", lp_pool),
    row("GlobalAveragePool", 1, "", |c| Ok(c.graph.mean(c.input(0)?, &spatial_axes(c)?, true)?)),
    row("GlobalMaxPool", 1, "", |c| Ok(c.graph.reduce(Reducer::Max, c.input(0)?, &spatial_axes(c)?, true)?)),
];

fn window(node: &NodeProto) -> Result<Window> {
    let pads = node.ints_or_none("pads")?;
    ensure!(pads.len() % 2 == 0, "the pads are {pads:?}, but must be two for each axis");
    let (before, after) = pads.split_at(pads.len() / 2);
    let pairs = before.iter().zip(after).map(|(&before, &after)| [before, after]);
    let explicit = if pads.is_empty() { Padding::Valid } else { Padding::Explicit(pairs.collect()) };
    let kinds = [
        ("NOTSET", explicit),
        ("VALID", Padding::Valid),
        ("SAME_UPPER", Padding::SameUpper),
        ("SAME_LOWER", Padding::SameLower),
    ];
    let (strides, dilations) = (node.ints_or_none("strides")?, node.ints_or_none("dilations")?);
    Ok(Window { strides, dilations, padding: node.choice("auto_pad", &kinds)? })
}

/// The second input, once it is seen to agree with `kernel_shape`.
fn weights(c: &Call) -> Result<NodeId> {
    let (weights, kernel) = (c.input(1)?, c.node.ints_or_none("kernel_shape")?);
    let shape = c.graph.shape(weights);
    let agrees = shape.iter().skip(2).zip(&kernel).all(|(extent, &taps)| extent.as_const().is_none_or(|n| n == taps));
    ensure!(agrees, "kernel_shape is {kernel:?}, but the weights have shape {}", c.graph.describe(weights));
    Ok(weights)
}

fn conv(c: &mut Call) -> Result<NodeId> {
    Ok(c.graph.conv(c.input(0)?, weights(c)?, c.optional(2), &window(c.node)?, c.node.int("group", 1)?)?)
}

fn conv_transpose(c: &mut Call) -> Result<NodeId> {
    let mut output_shape = c.node.ints_or_none("output_shape")?;
    // Some exporters put the batch and the channels in it too.
    if output_shape.len() >= 2 && output_shape.len() == c.shape()?.len() {
        output_shape.drain(..2);
    }
    let sizes = Transposed { output_padding: c.node.ints_or_none("output_padding")?, output_shape };
    let (window, groups) = (window(c.node)?, c.node.int("group", 1)?);
    Ok(c.graph.conv_transpose(c.input(0)?, weights(c)?, c.optional(2), &window, groups, &sizes)?)
}

fn pool(c: &mut Call, pooling: Pooling, x: NodeId) -> Result<NodeId> {
    let kernel = c.node.ints_or_none("kernel_shape")?;
    Ok(c.graph.pool(pooling, x, &kernel, &window(c.node)?, c.node.flag("ceil_mode")?)?)
}

fn average_pool(c: &mut Call) -> Result<NodeId> {
    let pooling = if c.node.flag("count_include_pad")? { Pooling::AverageWithPadding } else { Pooling::Average };
    pool(c, pooling, c.input(0)?)
}

fn lp_pool(c: &mut Call) -> Result<NodeId> {
    let (x, p) = (c.input(0)?, c.node.int("p", 2)? as f64);
    let dtype = c.graph.dtype(x);
    let wide = if dtype == DType::F16 { DType::F32 } else { dtype };
    let powers = c.graph.compute(of(x).cast(wide).then(Op::Abs).with(Op::Pow, p))?;
    let sums = pool(c, Pooling::Sum, powers)?;
    Ok(c.graph.compute(of(sums).with(Op::Pow, 1.0 / p).cast(dtype))?)
}

fn spatial_axes(c: &Call) -> Result<Vec<usize>> {
    Ok((2..c.shape()?.len()).collect())
}
