//! The Attention operator of opset 23.

use super::{Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use crate::file::proto::NodeProto;
use tensmith_graph::{Attention, NodeId, PadMode};
use tensmith_plan::{Scalar, Sym};

/// The softmax is always taken in `F32` or wider, whatever `softmax_precision` says.
const ATTENTION: &str = "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision";

pub const TABLE: &[Operator] = &[row("Attention", 6, ATTENTION, attention).provided(without_scores)];

fn without_scores(node: &NodeProto) -> Result<()> {
    ensure!(!node.wants_output_from(3), "the qk_matmul_output output is not supported");
    Ok(())
}

fn attention(c: &mut Call) -> Result<NodeId> {
    let queries = heads_apart(c, 0, "q_num_heads")?;
    let (mut keys, mut values) = (heads_apart(c, 1, "kv_num_heads")?, heads_apart(c, 2, "kv_num_heads")?);
    let mut past = Sym::default();
    if c.optional(4).or(c.optional(5)).is_some() {
        keys = c.graph.concat(&[c.input(4)?, keys], 2)?;
        values = c.graph.concat(&[c.input(5)?, values], 2)?;
        past = c.graph.shape(c.input(4)?).swap_remove(2);
    }
    c.later = vec![keys, values];
    let options = Attention {
        scale: c.node.optional_float("scale")?,
        softcap: c.node.optional_float("softcap")?.filter(|&cap| cap != 0.0),
        mask: c.optional(3).map(|mask| cover_keys(c, mask, keys)).transpose()?,
        causal: c.node.flag("is_causal")?.then_some(past),
    };
    let result = c.graph.attention([queries, keys, values], &options)?;
    if c.shape()?.len() == 4 {
        return Ok(result);
    }
    let result = c.graph.transpose(result, &[0, 2, 1, 3])?;
    let shape = c.graph.shape(result);
    Ok(c.graph.reshape(result, &[&shape[0], &shape[1], &(&shape[2] * &shape[3])])?)
}

/// Input `i` as `[batch, heads, sequence, size]`. It may come as `[batch, sequence, heads * size]`.
fn heads_apart(c: &mut Call, i: usize, attribute: &str) -> Result<NodeId> {
    let x = c.input(i)?;
    let [batch, sequence, width] = &c.graph.shape(x)[..] else {
        ensure!(c.graph.rank(x) == 4, "input {i} has shape {}, but needs three or four axes", c.graph.describe(x));
        return Ok(x);
    };
    let heads = Sym::from(c.node.required_int(attribute)?);
    let x = c.graph.reshape(x, &[batch, sequence, &heads, &(width / &heads)])?;
    Ok(c.graph.transpose(x, &[0, 2, 1, 3])?)
}

/// From opset 24, a mask that is too short hides the keys past its end.
fn cover_keys(c: &mut Call, mask: NodeId, keys: NodeId) -> Result<NodeId> {
    let shape = c.graph.shape(mask);
    let short = shape.last().and_then(|last| (&c.graph.shape(keys)[2] - last).as_const());
    let Some(short) = short.filter(|&short| short > 0 && c.opset >= 24) else { return Ok(mask) };
    let mut pads = vec![[0, 0]; shape.len()];
    pads[shape.len() - 1][1] = short;
    let hidden = Scalar::lowest(c.graph.dtype(mask));
    Ok(c.graph.pad(mask, &pads, PadMode::Constant(hidden))?)
}
