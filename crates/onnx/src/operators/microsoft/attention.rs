//! Attention with every head's own keys. Inside, tensors are `[batch, heads, sequence, size]`.

use crate::call::Call;
use crate::error::{Error, Result, ensure};
use crate::file::proto::NodeProto;
use crate::operators::attention::{heads_apart, heads_joined};
use crate::operators::quantize::products;
use crate::operators::{MICROSOFT, Operator, row};
use tensmith_graph::{Attention, Formula, NodeId, Op, of};
use tensmith_plan::{DType, Sym};

const FUSED: &str = "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes \
                     rotary_embedding_dim scale unidirectional";
const FUSED_LIMITS: &str = "No `do_rotary`, no `past_present_share_buffer`, and no mask of four axes.";

pub const TABLE: &[Operator] = &[
    row("Attention", 6, FUSED, |c| {
        let all = c.graph.matmul(c.input(0)?, c.input(1)?)?;
        fused(c, all, [c.optional(3), c.optional(5)], c.optional(4))
    })
    .of(MICROSOFT)
    .limits(FUSED_LIMITS)
    .provided(is_plain),
    row("QAttention", 9, FUSED, |c| {
        let sums = products::matmul(c, [c.input(0)?, c.input(1)?], [c.optional(6), c.optional(7)])?;
        let all = products::scaled(c, sums, [c.input(3)?, c.input(4)?])?;
        let all = c.graph.cast(all, c.graph.dtype(c.input(2)?))?;
        fused(c, all, [c.optional(5), None], c.optional(8))
    })
    .of(MICROSOFT)
    .limits(FUSED_LIMITS)
    .provided(is_plain),
    row("MultiHeadAttention", 8, "mask_filter_value num_heads scale unidirectional", multi_head)
        .of(MICROSOFT)
        .limits("No packed inputs of five axes, no shared cache, and no `qk` output."),
];

fn is_plain(node: &NodeProto) -> Result<()> {
    node.refuse_flags(&["do_rotary", "past_present_share_buffer"])
}

pub fn head_count(c: &Call, attribute: &str) -> Result<i64> {
    let heads = c.node.required_int(attribute)?;
    ensure!((1..1 << 20).contains(&heads), "{attribute} is {heads}, which is not a number of heads");
    Ok(heads)
}

/// `all` is the queries, keys and values side by side, before their bias.
fn fused(c: &mut Call, all: NodeId, masks: [Option<NodeId>; 2], past: Option<NodeId>) -> Result<NodeId> {
    let (all, heads) = (c.plus_input(all, 2)?, head_count(c, "num_heads")?);
    ensure!(c.graph.rank(all) == 3, "its input has shape {}, but needs three axes", c.graph.describe(c.input(0)?));
    let widths = match c.node.ints("qkv_hidden_sizes")? {
        Some(widths) => widths.iter().map(|&width| width.into()).collect(),
        None => vec![&c.graph.shape(all)[2] / 3; 3],
    };
    ensure!(widths.len() == 3, "qkv_hidden_sizes must be three numbers");
    let mut parts = c.graph.split(all, 2, &widths)?;
    for (i, part) in parts.iter_mut().enumerate() {
        *part = heads_apart(c, *part, heads)?;
        if let Some(past) = past.filter(|_| i > 0) {
            let own = c.graph.slice(past, 0, i - 1, i, 1)?;
            let own = c.graph.squeeze(own, &[0])?;
            *part = c.graph.concat(&[own, *part], 2)?;
        }
    }
    if c.node.wants_output_from(1) {
        let both = [c.graph.unsqueeze(parts[1], &[0])?, c.graph.unsqueeze(parts[2], &[0])?];
        c.later = vec![c.graph.concat(&both, 0)?];
    }
    attend(c, [parts[0], parts[1], parts[2]], masks)
}

fn multi_head(c: &mut Call) -> Result<NodeId> {
    let (heads, mut parts, mut start) = (head_count(c, "num_heads")?, [0; 3], Sym::default());
    for (i, part) in parts.iter_mut().enumerate() {
        *part = c.input(i)?;
        // Keys and values of four axes are an earlier step's, and have had their bias.
        if i > 0 && c.graph.rank(*part) == 4 {
            continue;
        }
        if let Some((bias, width)) = c.optional(3).zip(c.graph.shape(*part).pop()) {
            let bias = c.graph.slice(bias, 0, &start, &start + &width, 1)?;
            (*part, start) = (c.graph.map(Op::Add, &[*part, bias])?, start + width);
        }
        *part = heads_apart(c, *part, heads)?;
        if let Some(past) = c.optional(5 + i).filter(|_| i > 0) {
            *part = c.graph.concat(&[past, *part], 2)?;
        }
    }
    c.later = parts[1..].to_vec();
    attend(c, parts, [c.optional(4), c.optional(5)])
}

/// `present` says which keys take part, and `bias` is added to the scores.
fn attend(c: &mut Call, parts: [NodeId; 3], [present, bias]: [Option<NodeId>; 2]) -> Result<NodeId> {
    let [queries, keys] = [0, 1].map(|i| c.graph.shape(parts[i]));
    let mut mask = bias.map(|bias| of(bias).cast(DType::F32));
    if let Some(present) = present {
        let (present, hidden) = (key_mask(c, present, &keys)?, c.node.float("mask_filter_value", -10000.0)?);
        let padding = present.select(0.0, hidden);
        mask = Some(mask.map_or(padding.clone(), |bias| bias + padding));
    }
    let options = Attention {
        scale: c.node.optional_float("scale")?.filter(|&scale| scale != 0.0),
        mask: mask.map(|mask| c.graph.compute(mask)).transpose()?,
        causal: c.node.flag("unidirectional")?.then(|| &keys[2] - &queries[2]),
        ..Attention::default()
    };
    let result = c.graph.attention(parts, &options)?;
    heads_joined(c, result)
}

/// A mask of ones and zeros, or each sample's end and perhaps start, as a condition that broadcasts to the scores.
fn key_mask(c: &mut Call, mask: NodeId, keys: &[Sym]) -> Result<Formula> {
    let (batch, shape) = (&keys[0], c.graph.shape(mask));
    let bound = |c: &mut Call, first: Sym| {
        let bounds = c.graph.slice(mask, 0, &first, &first + batch, 1)?;
        c.graph.unsqueeze(bounds, &[1, 2, 3]).map(|bounds| of(bounds).cast(DType::I64))
    };
    match &shape[..] {
        [count] => {
            let key = c.graph.iota(&keys[2..3], |i| i[0].clone())?;
            if *count == batch * 2 {
                return Ok(of(key)
                    .below(bound(c, 0.into())?)
                    .with(Op::And, bound(c, batch.clone())?.with(Op::LessEqual, key)));
            }
            let ends = c.graph.reshape(mask, &[batch.clone(), 1.into(), 1.into(), 1.into()])?;
            Ok(of(key).below(of(ends).cast(DType::I64)))
        }
        [_, _] => Ok(of(c.graph.unsqueeze(mask, &[1, 2])?).above(0.0)),
        [_, _, _] => Ok(of(c.graph.unsqueeze(mask, &[1])?).above(0.0)),
        _ => Err(Error::new(format!("its mask has shape {}, but needs one to three axes", c.graph.describe(mask)))),
    }
}
