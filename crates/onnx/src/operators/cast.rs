//! Changes of dtype.

use super::{Operator, row};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::file::proto::NodeProto;
use tensmith_graph::{NodeId, Op, of};
use tensmith_plan::{DType, Scalar};

pub const TABLE: &[Operator] = &[
    row("Cast", 1, "to saturate round_mode", |c| cast(c, cast_target(c.node)?))
        .limits("No strings.")
        .provided(|node| cast_target(node).map(drop)),
    row("CastLike", 2, "saturate round_mode", |c| cast(c, c.graph.dtype(c.input(1)?))).limits("No strings."),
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
    node.dtype("to")?.ok_or_else(|| Error::new("the attribute to is missing"))
}
