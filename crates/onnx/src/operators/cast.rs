//! Changes of dtype.

use super::{Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use crate::file::proto::NodeProto;
use crate::node::missing;
use tensmith_graph::{BlockFormat, NodeId, Op, of};
use tensmith_plan::{DType, Scalar, Sym};

pub const TABLE: &[Operator] = &[
    row("Cast", 1, "to saturate round_mode", |c| cast(c, cast_target(c.node)?))
        .limits("No strings.")
        .provided(|node| cast_target(node).map(drop)),
    row("CastLike", 2, "saturate round_mode", |c| cast(c, c.graph.dtype(c.input(1)?))).limits("No strings."),
    row("BitCast", 1, "to", bitcast).provided(|node| cast_target(node).map(drop)),
    row("DequantizePacked", 1, "format output_dtype shape", decode_blocks)
        .limits("Not `tq1_0`, or the `iq1`, `iq2` and `iq3` formats.")
        .provided(|node| block_format(node).map(drop)),
];

/// `saturate` and `round_mode` concern only 8-bit floats.
fn cast(c: &mut Call, dtype: DType) -> Result<NodeId> {
    let (x, saturate) = (c.input(0)?, c.node.int("saturate", 1)? != 0);
    let up = c.node.choice("round_mode", &[("up", Some(true)), ("down", Some(false)), ("nearest", None)])?;
    Ok(match dtype {
        DType::F8E8M0 => c.graph.power_of_two(x, up, saturate)?,
        _ if saturate && dtype.is_float() && dtype.bits() == 8 => c.graph.saturate(x, dtype)?,
        // What is out of range is undefined. ONNX's reference gives zero for it.
        _ if dtype.is_int() && dtype.is_narrow() && c.graph.dtype(x).is_float() => {
            let (wide, [low, high]) = (c.graph.cast(x, DType::F32)?, [Scalar::lowest(dtype), Scalar::highest(dtype)]);
            let inside = of(wide).above(low.as_f64() - 1.0).with(Op::And, of(wide).below(high.as_f64() + 1.0));
            c.graph.compute(inside.select(wide, 0.0).cast(dtype))?
        }
        _ => c.graph.cast(x, dtype)?,
    })
}

fn cast_target(node: &NodeProto) -> Result<DType> {
    node.dtype("to")?.ok_or_else(|| missing("to"))
}

fn bitcast(c: &mut Call) -> Result<NodeId> {
    let (x, to) = (c.input(0)?, cast_target(c.node)?);
    let from = c.graph.dtype(x);
    ensure!(from.bits() == to.bits(), "the bits of {from} cannot be read as {to}, which has another width");
    // Between two floats, or a float and a bool, the way leads through an integer.
    let words = [DType::U2, DType::U4, DType::U8, DType::U16, DType::U32, DType::U64];
    let word = words.into_iter().find(|word| word.bits() == to.bits() && from != to);
    ensure!(word.is_some() || from == to, "it does not take {from}");
    let bits = c.graph.bitcast(x, word.unwrap_or(from))?;
    Ok(c.graph.bitcast(bits, to)?)
}

fn block_format(node: &NodeProto) -> Result<BlockFormat> {
    ensure!(!node.text("format")?.is_empty(), "its format is empty");
    node.choice("format", BlockFormat::ALL)
}

fn decode_blocks(c: &mut Call) -> Result<NodeId> {
    let (shape, dtype) = (c.node.ints_or_none("shape")?, c.node.dtype("output_dtype")?.unwrap_or(DType::F32));
    ensure!(shape.iter().all(|&extent| extent >= 0), "its shape {shape:?} has a negative extent");
    let shape: Vec<_> = shape.into_iter().map(Sym::from).collect();
    let values = c.graph.decode_blocks(c.input(0)?, block_format(c.node)?, &shape)?;
    Ok(c.graph.cast(values, dtype)?)
}
