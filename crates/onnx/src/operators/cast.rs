//! Changes of dtype.

use super::{Operator, row};
use crate::error::{Error, Result};
use crate::file::proto::NodeProto;
use tensmith_plan::DType;

pub const TABLE: &[Operator] = &[
    // `saturate` and `round_mode` concern only 8-bit floats.
    row("Cast", 1, "to saturate round_mode", |c| Ok(c.graph.cast(c.input(0)?, cast_target(c.node)?)?))
        .provided(|node| cast_target(node).map(drop)),
    row("CastLike", 2, "saturate round_mode", |c| Ok(c.graph.cast(c.input(0)?, c.graph.dtype(c.input(1)?))?)),
];

fn cast_target(node: &NodeProto) -> Result<DType> {
    node.dtype("to")?.ok_or_else(|| Error::new("the attribute to is missing"))
}
