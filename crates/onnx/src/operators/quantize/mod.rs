//! Quantisation. Every product is written plainly, on widened values; compiling finds the bytes beneath.

pub mod blocks;
pub mod products;
pub mod qlinear;

use super::{MICROSOFT, Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use crate::file::proto::NodeProto;
use tensmith_graph::{Codes, NodeId};
use tensmith_plan::DType;

pub const TABLE: &[Operator] = &[
    row("QuantizeLinear", 3, QUANTIZE, quantize).provided(output_dtype),
    row("DequantizeLinear", 3, DEQUANTIZE, dequantize).provided(output_dtype),
    row("QuantizeLinear", 3, QUANTIZE, quantize).of(MICROSOFT),
    row("DequantizeLinear", 3, DEQUANTIZE, dequantize).of(MICROSOFT),
    row("DynamicQuantizeLinear", 1, "", |c| {
        let [levels, scale, zero] = c.graph.quantize_dynamically(c.input(0)?)?;
        c.later = vec![scale, zero];
        Ok(levels)
    }),
    row("Pack", 1, "axis bits group_size output_type radix", |c| {
        let word = c.node.dtype("output_type")?.unwrap_or(DType::U8);
        along_last_axis(c, |c, x, codes| Ok(c.graph.pack_codes(x, codes, word)?))
    }),
    row("Unpack", 2, "axis bits group_size radix", |c| {
        let count = c.required_list("count", 1)?;
        ensure!(count.len() == 1, "its count must be one number");
        along_last_axis(c, |c, x, codes| Ok(c.graph.unpack_codes(x, codes, &count[0])?))
    }),
];

const QUANTIZE: &str = "axis block_size output_dtype precision saturate";
const DEQUANTIZE: &str = "axis block_size output_dtype";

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
    let steps = c.graph.steps_of(c.input(0)?, scale)?;
    if dtype.is_float() && dtype.bits() == 8 && c.node.int("saturate", 1)? == 0 {
        return Ok(c.graph.cast(steps, dtype)?);
    }
    Ok(c.graph.level(steps, zero, dtype)?)
}

fn dequantize(c: &mut Call) -> Result<NodeId> {
    let (scale, zero) = quantization(c)?;
    let dtype = c.node.dtype("output_dtype")?.unwrap_or(c.graph.dtype(scale));
    Ok(c.graph.dequantize(c.input(0)?, scale, zero, dtype)?)
}

fn along_last_axis(c: &mut Call, body: impl FnOnce(&mut Call, NodeId, Codes) -> Result<NodeId>) -> Result<NodeId> {
    let codes = match c.node.optional_int("bits")? {
        Some(bits) => Codes::of_bits(bits)?,
        None => Codes::new(c.node.required_int("radix")?, c.node.required_int("group_size")?)?,
    };
    let (axis, rank) = (c.axis(-1)?, c.shape()?.len());
    let mut order = Vec::from_iter(0..rank);
    order.swap(axis, rank - 1);
    let x = c.graph.transpose(c.input(0)?, &order)?;
    let result = body(c, x, codes)?;
    Ok(c.graph.transpose(result, &order)?)
}
