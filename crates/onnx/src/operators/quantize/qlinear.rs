//! onnxruntime's operators on quantised tensors: each dequantises, does what a standard one does, and quantises.

use crate::call::Call;
use crate::error::{Result, ensure};
use crate::operators::{MANY, MICROSOFT, Operator, row};
use tensmith_graph::NodeId;
use tensmith_plan::DType;

const POOL: &str = "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides";

pub const TABLE: &[Operator] = &[
    row("QLinearAdd", 8, "", |c| around(c, "Add", 2)).of(MICROSOFT),
    row("QLinearMul", 8, "", |c| around(c, "Mul", 2)).of(MICROSOFT),
    row("QLinearSigmoid", 5, "", |c| around(c, "Sigmoid", 1)).of(MICROSOFT),
    row("QLinearLeakyRelu", 5, "alpha", |c| around(c, "LeakyRelu", 1)).of(MICROSOFT),
    row("QLinearAveragePool", 5, POOL, |c| pool(c, "AveragePool")).of(MICROSOFT),
    row("QLinearGlobalAveragePool", 5, "channels_last", |c| pool(c, "GlobalAveragePool")).of(MICROSOFT),
    row("NhwcMaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads strides", |c| {
        with_channels_second(c, c.input(0)?, true, |c, x| c.standard("MaxPool", &[Some(x)]))
    })
    .of(MICROSOFT),
    row("QLinearSoftmax", 5, "axis opset", softmax).of(MICROSOFT),
    row("QLinearConcat", MANY, "axis", concat).of(MICROSOFT),
    row("QLinearWhere", 9, "", |c| {
        let inputs = [c.input(0)?, real(c, 1)?, real(c, 4)?];
        let chosen = c.standard("Where", &inputs.map(Some))?;
        levels(c, chosen, 7, 1)
    })
    .of(MICROSOFT),
];

fn single(c: &mut Call, i: usize) -> Result<Option<NodeId>> {
    Ok(c.optional(i).map(|value| c.graph.without_axes(value)).transpose()?)
}

/// Input `i` dequantised by the two that follow it.
fn real(c: &mut Call, i: usize) -> Result<NodeId> {
    dequantized(c, c.input(i)?, i + 1, i + 2)
}

/// `x` dequantised by the scale and the zero point at those inputs, which have one value each.
pub fn dequantized(c: &mut Call, x: NodeId, scale: usize, zero: usize) -> Result<NodeId> {
    let (scale, zero) = (c.graph.without_axes(c.input(scale)?)?, single(c, zero)?);
    Ok(c.graph.dequantize(x, scale, zero, DType::F32)?)
}

/// `x` quantised by inputs `i` and `i + 1`, to the dtype of input `like`.
fn levels(c: &mut Call, x: NodeId, i: usize, like: usize) -> Result<NodeId> {
    let (scale, zero) = (c.graph.without_axes(c.input(i)?)?, single(c, i + 1)?);
    Ok(c.graph.quantize(x, scale, zero, c.graph.dtype(c.input(like)?))?)
}

fn around(c: &mut Call, name: &str, operands: usize) -> Result<NodeId> {
    let inputs: Vec<_> = (0..operands).map(|i| real(c, 3 * i).map(Some)).collect::<Result<_>>()?;
    let result = c.standard(name, &inputs)?;
    levels(c, result, 3 * operands, 0)
}

/// Runs `body` on a tensor in the standard order of axes, whether or not the node has its channels last.
pub fn with_channels_second(
    c: &mut Call,
    x: NodeId,
    are_last: bool,
    body: impl FnOnce(&mut Call, NodeId) -> Result<NodeId>,
) -> Result<NodeId> {
    let rank = c.graph.rank(x);
    if !are_last || rank < 3 {
        return body(c, x);
    }
    let x = c.graph.transpose(x, &Vec::from_iter([0, rank - 1].into_iter().chain(1..rank - 1)))?;
    let result = body(c, x)?;
    Ok(c.graph.transpose(result, &Vec::from_iter((0..1).chain(2..rank).chain([1])))?)
}

fn pool(c: &mut Call, name: &str) -> Result<NodeId> {
    let x = real(c, 0)?;
    let pooled = with_channels_second(c, x, c.node.flag("channels_last")?, |c, x| c.standard(name, &[Some(x)]))?;
    levels(c, pooled, 3, 0)
}

fn softmax(c: &mut Call) -> Result<NodeId> {
    let (x, axis) = (real(c, 0)?, c.axis(-1)?);
    let end = if c.node.required_int("opset")? < 13 { c.graph.rank(x) } else { axis + 1 };
    let shares = c.graph.softmax(x, &Vec::from_iter(axis..end))?;
    levels(c, shares, 3, 0)
}

fn concat(c: &mut Call) -> Result<NodeId> {
    let count = c.inputs.len();
    ensure!(count >= 5 && count % 3 == 2, "it takes a scale and a zero point, then tensors with two more for each");
    let parts: Vec<_> = (2..count).step_by(3).map(|i| real(c, i).map(Some)).collect::<Result<_>>()?;
    let whole = c.standard("Concat", &parts)?;
    levels(c, whole, 0, 2)
}
