//! Matrix products and convolutions of bytes.

use super::qlinear::with_channels_second;
use crate::call::Call;
use crate::error::{Result, ensure};
use crate::operators::{MICROSOFT, Operator, row};
use tensmith_graph::{NodeId, Op, of};
use tensmith_plan::DType;

const CONV: &str = "auto_pad channels_last dilations group kernel_shape pads strides";

pub const TABLE: &[Operator] = &[
    row("MatMulInteger", 4, "", |c| matmul(c, [c.input(0)?, c.input(1)?], [c.optional(2), c.optional(3)])),
    row("ConvInteger", 4, CONV, |c| conv(c, [c.input(0)?, c.input(1)?], [c.optional(2), c.optional(3)], None)),
    row("QLinearMatMul", 8, "", qlinear_matmul),
    row("QLinearConv", 9, CONV, qlinear_conv),
    row("QLinearConv", 9, CONV, qlinear_conv).of(MICROSOFT),
    row("QGemm", 9, "alpha transA transB", qgemm).of(MICROSOFT),
    row("MatMulIntegerToFloat", 7, "", |c| {
        let sums = matmul(c, [c.input(0)?, c.input(1)?], [c.optional(4), c.optional(5)])?;
        let product = scaled(c, sums, [c.input(2)?, c.input(3)?])?;
        let product = c.graph.cast(product, c.graph.dtype(c.input(2)?))?;
        c.plus_input(product, 6)
    })
    .of(MICROSOFT),
    row("DynamicQuantizeMatMul", 5, "", |c| {
        let [a, scale, zero] = c.graph.quantize_dynamically(c.input(0)?)?;
        let sums = matmul(c, [a, c.input(1)?], [Some(zero), c.optional(3)])?;
        let product = scaled(c, sums, [scale, c.input(2)?])?;
        c.plus_input(product, 4)
    })
    .of(MICROSOFT),
];

/// A scale or zero point of the first matrix. A vector has one for each row.
fn by_row(c: &mut Call, values: NodeId) -> Result<NodeId> {
    Ok(match &c.graph.shape(values)[..] {
        [one] if one.is(1) => c.graph.without_axes(values)?,
        [_] => c.graph.unsqueeze(values, &[1])?,
        _ => values,
    })
}

/// A scale or zero point of the second matrix. A vector has one for each column.
fn by_column(c: &mut Call, values: NodeId) -> Result<NodeId> {
    let is_single = c.graph.shape(values).iter().all(|extent| extent.is(1));
    Ok(if is_single { c.graph.without_axes(values)? } else { values })
}

pub fn matmul(c: &mut Call, [a, b]: [NodeId; 2], zeros: [Option<NodeId>; 2]) -> Result<NodeId> {
    let (p, q) = (zeros[0].map(|p| by_row(c, p)).transpose()?, zeros[1].map(|q| by_column(c, q)).transpose()?);
    let (a, b) = (c.graph.centred(a, p)?, c.graph.centred(b, q)?);
    Ok(c.graph.matmul(a, b)?)
}

fn both_scales(c: &mut Call, [a, b]: [NodeId; 2]) -> Result<NodeId> {
    let (a, b) = (by_row(c, a)?, by_column(c, b)?);
    Ok(c.graph.compute(of(a).cast(DType::F32) * of(b).cast(DType::F32))?)
}

/// A product's sums times the scales of its two matrices, as `F32`.
pub fn scaled(c: &mut Call, sums: NodeId, scales: [NodeId; 2]) -> Result<NodeId> {
    let scale = both_scales(c, scales)?;
    Ok(c.graph.compute(of(sums).cast(DType::F32) * scale)?)
}

/// Sums in units of `scale`, as levels of the scale and zero point at inputs `i` and `i + 1`.
fn requantize(c: &mut Call, sums: NodeId, scale: NodeId, i: usize) -> Result<NodeId> {
    let (own, zero) = (by_row(c, c.input(i)?)?, by_row(c, c.input(i + 1)?)?);
    let steps = c.graph.compute(of(sums).cast(DType::F32) * (of(scale) / of(own).cast(DType::F32)))?;
    Ok(c.graph.level(steps, Some(zero), c.graph.dtype(zero))?)
}

fn qlinear_matmul(c: &mut Call) -> Result<NodeId> {
    let (operands, zeros) = ([c.input(0)?, c.input(3)?], [c.optional(2), c.optional(5)]);
    let sums = if operands.iter().all(|&x| c.graph.dtype(x).is_int()) {
        matmul(c, operands, zeros)?
    } else {
        let (p, q) = (by_row(c, c.input(2)?)?, by_column(c, c.input(5)?)?);
        let a = c.graph.compute(of(operands[0]).cast(DType::F32) - of(p).cast(DType::F32))?;
        let b = c.graph.compute(of(operands[1]).cast(DType::F32) - of(q).cast(DType::F32))?;
        c.graph.matmul(a, b)?
    };
    let scale = both_scales(c, [c.input(1)?, c.input(4)?])?;
    requantize(c, sums, scale, 6)
}

fn qgemm(c: &mut Call) -> Result<NodeId> {
    let mut operands = [c.input(0)?, c.input(3)?];
    for (operand, attribute) in operands.iter_mut().zip(["transA", "transB"]) {
        ensure!(c.graph.rank(*operand) == 2, "it takes matrices, not {}", c.graph.describe(*operand));
        if c.node.flag(attribute)? {
            *operand = c.graph.transpose(*operand, &[1, 0])?;
        }
    }
    let sums = matmul(c, operands, [c.optional(2), c.optional(5)])?;
    let sums = c.plus_input(sums, 6)?;
    let scale = both_scales(c, [c.input(1)?, c.input(4)?])?;
    let scale = c.graph.compute(of(scale) * c.node.float("alpha", 1.0)?)?;
    match c.optional(7) {
        Some(_) => requantize(c, sums, scale, 7),
        None => Ok(c.graph.compute(of(sums).cast(DType::F32) * scale)?),
    }
}

fn conv(c: &mut Call, [x, w]: [NodeId; 2], zeros: [Option<NodeId>; 2], bias: Option<NodeId>) -> Result<NodeId> {
    let p = zeros[0].map(|p| c.graph.without_axes(p)).transpose()?;
    let q = zeros[1].map(|q| c.graph.quantization_parameter(q, w, 0, 0)).transpose()?;
    let (x, w) = (c.graph.centred(x, p)?, c.graph.centred(w, q)?);
    c.standard("Conv", &[Some(x), Some(w), bias])
}

fn qlinear_conv(c: &mut Call) -> Result<NodeId> {
    with_channels_second(c, c.input(0)?, c.node.flag("channels_last")?, |c, x| {
        let sums = conv(c, [x, c.input(3)?], [c.optional(2), c.optional(5)], c.optional(8))?;
        let of_x = c.graph.without_axes(c.input(1)?)?;
        let of_weights = c.graph.quantization_parameter(c.input(4)?, sums, 1, 0)?;
        let scale = c.graph.map(Op::Mul, &[of_x, of_weights])?;
        let scale = c.graph.cast(scale, DType::F32)?;
        requantize(c, sums, scale, 6)
    })
}
