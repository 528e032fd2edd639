//! Convolution and pooling.

use super::{Operator, row};
use crate::call::Call;
use crate::error::{Error, Result, ensure};
use crate::file::proto::NodeProto;
use tensmith_graph::{Activation, NodeId, Op, Padding, Pooling, Reducer, Scatter, Transposed, Window, of};
use tensmith_plan::{Scalar, Sym};

const CONV: &str = "auto_pad dilations group kernel_shape pads strides";
const CONV_TRANSPOSE: &str = "auto_pad dilations group kernel_shape output_padding output_shape pads strides";
const MAX_POOL: &str = "auto_pad ceil_mode dilations kernel_shape pads storage_order strides";

pub const TABLE: &[Operator] = &[
    row("Conv", 3, CONV, conv),
    row("ConvTranspose", 3, CONV_TRANSPOSE, conv_transpose),
    row("DeformConv", 5, "dilations group kernel_shape offset_group pads strides", deform_conv),
    row("CausalConvWithState", 4, "activation dilation", causal_conv),
    row("Col2Im", 3, "dilations pads strides", |c| {
        let (image, block) = (c.required_list("image_shape", 1)?, c.required_list("block_shape", 2)?);
        Ok(c.graph.fold_blocks(c.input(0)?, &image, &block, &window(c.node)?)?)
    }),
    row("MaxPool", 1, MAX_POOL, max_pool),
    row("MaxUnpool", 3, "kernel_shape pads strides", max_unpool),
    row("AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", average_pool)
        .limits("With `count_include_pad`, a dilated window must not overhang by `ceil_mode`."),
    row("LpPool", 1, "auto_pad ceil_mode dilations kernel_shape p pads strides", |c| {
        norm(c, |c, powers| pool(c, Pooling::Sum, powers))
    }),
    row("GlobalLpPool", 1, "p", |c| {
        norm(c, |c, powers| Ok(c.graph.reduce(Reducer::Sum, powers, &spatial_axes(c)?, true)?))
    }),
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
    let (x, window) = (c.input(0)?, window(c.node)?);
    let average = pool(c, pooling, x)?;
    if pooling == Pooling::AverageWithPadding && window.dilations.iter().any(|&dilation| dilation > 1) {
        // Where there is no dilation, PyTorch settles it: they do not count.
        let inside = c.graph.pool(pooling, x, &c.node.ints_or_none("kernel_shape")?, &window, false)?;
        ensure!(
            c.graph.shape(inside) == c.graph.shape(average),
            "ONNX's reference and onnxruntime disagree on whether dilated taps that overhang by ceil_mode are counted"
        );
    }
    Ok(average)
}

/// The root of a `sum` of powers.
fn norm(c: &mut Call, sum: fn(&mut Call, NodeId) -> Result<NodeId>) -> Result<NodeId> {
    let (x, p) = (c.input(0)?, c.node.int("p", 2)? as f64);
    ensure!(p > 0.0, "p must be positive, not {p}");
    let powers = c.graph.compute(of(x).cast(c.graph.real_dtype(x)).then(Op::Abs).with(Op::Pow, p))?;
    let sums = sum(c, powers)?;
    Ok(c.graph.compute(of(sums).with(Op::Pow, 1.0 / p).cast(c.graph.dtype(x)))?)
}

fn max_pool(c: &mut Call) -> Result<NodeId> {
    let x = c.input(0)?;
    if c.node.wants_output_from(1) {
        let (kernel, ceil) = (c.node.ints_or_none("kernel_shape")?, c.node.flag("ceil_mode")?);
        c.later = vec![c.graph.pool_positions(x, &kernel, &window(c.node)?, ceil, c.node.flag("storage_order")?)?];
    }
    pool(c, Pooling::Max, x)
}

fn max_unpool(c: &mut Call) -> Result<NodeId> {
    let (x, mut shape, kernel) = (c.input(0)?, c.shape()?, c.node.ints_or_none("kernel_shape")?);
    let (strides, pads) = (c.node.ints_or_none("strides")?, c.node.ints_or_none("pads")?);
    let (axes, at) = (kernel.len(), |list: &[i64], i: usize, default| Sym::from(*list.get(i).unwrap_or(&default)));
    let fits = shape.len() == axes + 2 && [0, axes].contains(&strides.len()) && [0, 2 * axes].contains(&pads.len());
    ensure!(fits, "its kernel_shape, strides and pads do not fit a tensor of shape {}", c.graph.describe(x));
    for (i, extent) in shape[2..].iter_mut().enumerate() {
        *extent = (&*extent - 1) * at(&strides, i, 1) + kernel[i] - at(&pads, i, 0) - at(&pads, axes + i, 0);
    }
    let shape = c.list("output_shape", 2)?.unwrap_or(shape);
    let zero = c.graph.scalar(Scalar::int(c.graph.dtype(x), 0))?;
    let zeros = c.graph.broadcast(zero, &shape)?;
    let [zeros, positions, x] = [zeros, c.input(1)?, x].map(|operand| c.graph.reshape(operand, &[-1]));
    let written = c.graph.scatter_elements([zeros?, positions?, x?], 0, Scatter::Replace)?;
    Ok(c.graph.reshape(written, &shape)?)
}

fn deform_conv(c: &mut Call) -> Result<NodeId> {
    let (operands, groups) =
        ([c.input(0)?, weights(c)?, c.input(2)?], [c.node.int("group", 1)?, c.node.int("offset_group", 1)?]);
    Ok(c.graph.deform_conv(operands, [c.optional(3), c.optional(4)], &window(c.node)?, groups)?)
}

fn causal_conv(c: &mut Call) -> Result<NodeId> {
    let (x, weights, shape, dilation) = (c.input(0)?, c.input(1)?, c.shape()?, c.node.int("dilation", 1)?);
    let (filter, dtype) = (c.graph.shape(weights), c.graph.dtype(x));
    let channels = filter.first().and_then(Sym::as_const).filter(|_| shape.len() == 3 && filter.len() == 3);
    let channels =
        channels.ok_or_else(|| Error::new("it takes tensors of three axes, with a fixed number of channels"))?;
    let history = [shape[0].clone(), shape[1].clone(), (&filter[2] - 1) * dilation];
    let past = c.optional(3).map_or_else(|| c.graph.scalar(Scalar::int(dtype, 0)), Ok)?;
    let past = c.graph.broadcast(past, &history)?;
    let whole = c.graph.concat(&[past, x], 2)?;
    c.later = c.graph.split(whole, 2, &[shape[2].clone(), history[2].clone()])?.split_off(1);
    if shape[2].is(0) {
        return Ok(x);
    }
    let window = Window { dilations: vec![dilation], ..Window::default() };
    let sum = c.graph.conv(whole, weights, c.optional(2), &window, channels)?;
    let swish = c.node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    Ok(if swish { c.graph.activate(Activation::Swish { alpha: 1.0 }, sum)? } else { sum })
}

fn spatial_axes(c: &Call) -> Result<Vec<usize>> {
    Ok((2..c.shape()?.len()).collect())
}
