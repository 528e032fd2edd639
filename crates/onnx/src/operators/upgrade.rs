//! What old opsets meant, in terms of today's operators.
//!
//! A list that moved from an attribute to an input needs no row here, since [`Call::list`] looks in both places.

use super::{Operator, attention, index, norm, random, resize, row, signal};
use crate::call::{Call, axis};
use crate::error::{Result, ensure};
use tensmith_graph::{Coordinates, Interpolation, NodeId, ResizeTo, Rounding, of};
use tensmith_plan::sym::MAX_DIM;
use tensmith_plan::{DType, Scalar, Sym};

const BROADCAST: &str = "axis broadcast";

pub const TABLE: &[Operator] = &[
    row("Add", 2, BROADCAST, aligned).before(7),
    row("Sub", 2, BROADCAST, aligned).before(7),
    row("Mul", 2, BROADCAST, aligned).before(7),
    row("Div", 2, BROADCAST, aligned).before(7),
    row("PRelu", 2, "", slope_by_channel).before(7),
    // These three were experimental, and converters from Core ML wrote them.
    row("Affine", 1, "alpha beta", |c| {
        Ok(c.graph.compute(of(c.input(0)?) * c.node.float("alpha", 1.0)? + c.node.float("beta", 0.0)?)?)
    })
    .before(10),
    row("ImageScaler", 1, "bias scale", scale_image).before(10),
    row("Crop", 1, "border scale", crop).before(10),
    row("Dropout", 1, "is_test ratio", |c| random::keep_all(c, c.graph.dtype(c.input(0)?))).before(10),
    row("Dropout", 1, "ratio", |c| random::keep_all(c, DType::Bool)).before(12),
    row("Clip", 1, "min max", clip).before(11),
    row("OneHot", 3, "axis", |c| index::one_hot(c, false)).before(11),
    row("Resize", 2, "mode", upsample).before(11),
    row("Upsample", 2, "mode scales", upsample),
    row("Scatter", 3, "axis", index::scatter_elements),
    row("Softmax", 1, "axis", |c| Ok(c.graph.softmax(c.input(0)?, &norm::axes_from(c, 1)?)?)).before(13),
    row("LogSoftmax", 1, "axis", |c| Ok(c.graph.log_softmax(c.input(0)?, &norm::axes_from(c, 1)?)?)).before(13),
    row("Hardmax", 1, "axis", flat_hardmax).before(13),
    row("BatchNormalization", 5, "epsilon is_test momentum spatial", batch_norm)
        .before(14)
        .limits("Only the first output, which is inference."),
    row("RoiAlign", 3, resize::ROI_ALIGN, |c| resize::roi_align(c, false)).before(16),
    row("Split", 2, "axis split", |c| index::split(c, false)).before(18),
    row("DFT", 2, "axis inverse onesided", |c| signal::dft(c, c.node.int("axis", 1)?)).before(20),
    row("GroupNormalization", 3, "epsilon num_groups", values_by_group).before(21),
    row("Attention", 6, attention::ATTENTION, |c| attention::attention(c, false)).before(24),
    row("HammingWindow", 1, signal::WINDOW, |c| signal::window(c, &[25.0 / 46.0, -21.0 / 46.0])).before(29),
];

/// Lowers the node as the newest opset would, once its inputs have been put in that form.
fn current(c: &mut Call) -> Result<NodeId> {
    c.standard(&c.node.op_type, &c.inputs.clone())
}

/// Gives the second input axes of one after its own, so that it starts at `first`.
fn align_second(c: &mut Call, first: usize) -> Result<NodeId> {
    let mut shape = c.graph.shape(c.input(1)?);
    shape.resize(shape.len().max(c.shape()?.len().saturating_sub(first)), 1.into());
    c.inputs[1] = Some(c.graph.reshape(c.input(1)?, &shape)?);
    current(c)
}

fn aligned(c: &mut Call) -> Result<NodeId> {
    match c.node.optional_int("axis")? {
        Some(first) if c.node.flag("broadcast")? => align_second(c, axis(first, c.shape()?.len())?),
        _ => current(c),
    }
}

fn slope_by_channel(c: &mut Call) -> Result<NodeId> {
    if c.graph.rank(c.input(1)?) == 1 { align_second(c, 1) } else { current(c) }
}

fn scale_image(c: &mut Call) -> Result<NodeId> {
    let (x, shape) = (c.input(0)?, c.shape()?);
    ensure!(shape.len() == 4, "it takes a tensor of four axes, not {}", c.graph.describe(x));
    let bias = Vec::from_iter(c.node.floats("bias")?.unwrap_or(&[0.0]).iter().copied().map(f64::from));
    let bias = c.table(c.graph.dtype(x), &bias)?;
    let bias = c.graph.unsqueeze(bias, &[1, 2])?;
    let bias = c.graph.broadcast(bias, &shape)?;
    Ok(c.graph.compute(of(x) * c.node.float("scale", 1.0)? + bias)?)
}

/// The border is left, top, right and bottom. A `scale` is the height and the width to keep, in place of the last two.
fn crop(c: &mut Call) -> Result<NodeId> {
    let (shape, border, size) = (c.shape()?, c.node.ints_or_none("border")?, c.node.ints_or_none("scale")?);
    let fits = shape.len() == 4 && border.len() == 4 && [0, 2].contains(&size.len());
    let are_sizes = border.iter().chain(&size).all(|n| (0..=MAX_DIM).contains(n));
    ensure!(fits && are_sizes, "it takes a tensor of four axes, a border of four sizes, and a scale of two or none");
    let mut x = c.input(0)?;
    for (axis, start, after) in [(2, border[1], border[3]), (3, border[0], border[2])] {
        let kept = size.get(axis - 2).map_or(&shape[axis] - start - after, |&kept| kept.into());
        let rest = &shape[axis] - start - &kept;
        x = c.graph.split(x, axis, &[start.into(), kept, rest])?[1];
    }
    Ok(x)
}

fn clip(c: &mut Call) -> Result<NodeId> {
    let dtype = c.graph.dtype(c.input(0)?);
    c.inputs.truncate(1);
    for name in ["min", "max"] {
        let bound = c.node.optional_float(name)?.map(|bound| c.graph.scalar(Scalar::float(dtype, bound)));
        c.inputs.push(bound.transpose()?);
    }
    current(c)
}

fn upsample(c: &mut Call) -> Result<NodeId> {
    let scales = c.node.floats("scales")?.map_or_else(|| resize::scales(c, 1), |scales| Ok(scales.to_vec()))?;
    let (nearest, linear) = (Interpolation::Nearest(Rounding::Legacy), Interpolation::Linear);
    let how = c.node.choice("mode", &[("nearest", nearest), ("linear", linear), ("bilinear", linear)])?;
    Ok(c.graph.resize(c.input(0)?, &ResizeTo::Scales(scales), how, Coordinates::Asymmetric)?)
}

/// The axis and all after it count as one.
fn flat_hardmax(c: &mut Call) -> Result<NodeId> {
    let (shape, axis) = (c.shape()?, c.axis(1)?);
    let rows = c.graph.reshape(c.input(0)?, &[Sym::product(&shape[..axis]), Sym::product(&shape[axis..])])?;
    let result = norm::hardmax(c, rows, 1)?;
    Ok(c.graph.reshape(result, &shape)?)
}

/// With `spatial` off, the statistics have a value for each channel and position.
fn batch_norm(c: &mut Call) -> Result<NodeId> {
    ensure!(!c.node.wants_output_from(1), "training mode is supported only from opset 14");
    let shape = c.shape()?;
    if c.node.int("spatial", 1)? != 0 || shape.is_empty() || c.graph.rank(c.input(1)?) == 1 {
        return current(c);
    }
    let flat = [shape[0].clone(), Sym::product(&shape[1..])];
    for (i, x) in c.all_inputs()?.into_iter().enumerate() {
        c.inputs[i] = Some(c.graph.reshape(x, &flat[i.min(1)..])?);
    }
    let result = current(c)?;
    Ok(c.graph.reshape(result, &shape)?)
}

/// The scale and the bias have one value for each group, not for each channel.
fn values_by_group(c: &mut Call) -> Result<NodeId> {
    let groups = Sym::from(c.node.required_int("num_groups")?);
    let members = c.shape()?.get(1).cloned().unwrap_or_default() / &groups;
    for i in [1, 2] {
        let column = c.graph.reshape(c.input(i)?, &[groups.clone(), 1.into()])?;
        let spread = c.graph.broadcast(column, &[&groups, &members])?;
        c.inputs[i] = Some(c.graph.reshape(spread, &[-1])?);
    }
    current(c)
}
