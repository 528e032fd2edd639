//! Quantisation.

use super::{Operator, row};
use crate::call::Call;
use crate::error::Result;
use crate::file::proto::NodeProto;
use tensmith_graph::NodeId;
use tensmith_plan::DType;

pub const TABLE: &[Operator] = &[
    row("QuantizeLinear", 3, "axis block_size output_dtype precision saturate", quantize).provided(output_dtype),
    row("DequantizeLinear", 3, "axis block_size output_dtype", dequantize).provided(output_dtype),
];

fn output_dtype(node: &NodeProto) -> Result<()> {
    node.dtype("output_dtype").map(drop)
}

/// The scale and the zero point, ready to broadcast against the first input.
fn quantization(c: &mut Call) -> Result<(NodeId, Option<NodeId>)> {
    let (x, scale, zero, block) = (c.input(0)?, c.input(1)?, c.optional(2), c.node.int("block_size", 0)?);
    // One scale for the whole tensor leaves the axis unused, and it may then be out of range.
    let axis = if c.graph.shape(scale).iter().all(|extent| extent.is(1)) { 0 } else { c.axis(1)? };
    let mut spread = |values| c.graph.quantization_parameter(values, x, axis, block);
    Ok((spread(scale)?, zero.map(spread).transpose()?))
}

fn quantize(c: &mut Call) -> Result<NodeId> {
    let (scale, zero) = quantization(c)?;
    let scale = c.graph.cast(scale, c.node.dtype("precision")?.unwrap_or(c.graph.dtype(scale)))?;
    let dtype = zero.map(|zero| c.graph.dtype(zero)).or(c.node.dtype("output_dtype")?).unwrap_or(DType::U8);
    Ok(c.graph.quantize(c.input(0)?, scale, zero, dtype)?)
}

fn dequantize(c: &mut Call) -> Result<NodeId> {
    let (scale, zero) = quantization(c)?;
    let dtype = c.node.dtype("output_dtype")?.unwrap_or(c.graph.dtype(scale));
    Ok(c.graph.dequantize(c.input(0)?, scale, zero, dtype)?)
}
