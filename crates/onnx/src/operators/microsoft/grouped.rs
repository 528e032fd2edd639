//! The attention and the rotary embedding of language models, in which positions are data.

use super::attention::head_count;
use crate::call::Call;
use crate::error::{Result, ensure};
use crate::operators::attention::{heads_apart, heads_joined};
use crate::operators::{MICROSOFT, Operator, row};
use tensmith_graph::{Attention, Formula, NodeId, Op, of};
use tensmith_plan::{DType, Sym};

const GROUPED: &str = "causal do_rotary k_norm_epsilon k_quant_type kv_num_heads local_window_size num_heads \
                       q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache \
                       smooth_softmax softcap v_quant_type";

pub const TABLE: &[Operator] = &[
    row("RotaryEmbedding", 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale", rotary)
        .of(MICROSOFT)
        .limits("No `is_packed_batching`.")
        .provided(|node| node.refuse_flags(&["is_packed_batching"])),
    row("GroupQueryAttention", 16, GROUPED, grouped)
        .of(MICROSOFT)
        .limits("No quantised cache, `sliding_window_cache`, `query_seqlens` or `qk_output`.")
        .provided(|node| {
            ["k_quant_type", "v_quant_type"].iter().try_for_each(|name| node.choice(name, &[("NONE", ())]))?;
            node.refuse_flags(&["qk_output", "sliding_window_cache"])
        }),
];

/// Turns `x` by the rows of the tables at inputs `i` and `i + 1` that `[batch, sequence]` positions pick.
fn turn(c: &mut Call, x: NodeId, positions: NodeId, i: usize, interleaved: &str) -> Result<NodeId> {
    let pairs = c.node.int("rotary_embedding_dim", 0)? / 2;
    let mut angles = |table| {
        let table = if pairs > 0 { c.graph.slice(table, 1, 0, pairs, 1)? } else { table };
        let rows = c.graph.gather(table, positions, 0)?;
        c.graph.unsqueeze(rows, &[1])
    };
    let missing = || crate::Error::new("its tables of cosines and sines are missing");
    let tables = c.inputs.get(i..i + 2).and_then(|tables| tables[0].zip(tables[1])).ok_or_else(missing)?;
    let (cos, sin) = (angles(tables.0)?, angles(tables.1)?);
    Ok(c.graph.rotary(x, cos, sin, c.node.flag(interleaved)?)?)
}

/// `[batch, sequence]` positions that count on from each sample's start.
fn counted_from(c: &mut Call, starts: NodeId, sequence: &Sym) -> Result<NodeId> {
    let starts = c.graph.reshape(starts, &[-1, 1])?;
    let steps = c.graph.positions(sequence)?;
    Ok(c.graph.compute(of(starts).cast(DType::I64) + steps)?)
}

fn rotary(c: &mut Call) -> Result<NodeId> {
    let (mut x, mut positions, shape, table) = (c.input(0)?, c.input(1)?, c.shape()?, c.graph.shape(c.input(2)?));
    ensure!(matches!(shape.len(), 3 | 4) && table.len() == 2, "it takes three or four axes, and tables of two");
    if shape.len() == 3 {
        let heads =
            if c.node.flag("num_heads")? { head_count(c, "num_heads")?.into() } else { &shape[2] / (&table[1] * 2) };
        x = heads_apart(c, x, heads)?;
    }
    if c.graph.rank(positions) < 2 {
        positions = counted_from(c, positions, &c.graph.shape(x)[2])?;
    }
    let turned = turn(c, x, positions, 2, "interleaved")?;
    if shape.len() == 3 { heads_joined(c, turned) } else { Ok(turned) }
}

fn grouped(c: &mut Call) -> Result<NodeId> {
    let (heads, shared) = (head_count(c, "num_heads")?, head_count(c, "kv_num_heads")?);
    ensure!(c.optional(12).or(c.optional(13)).is_none(), "a quantised cache is not supported");
    let mut parts = match c.optional(1) {
        Some(keys) => {
            vec![
                heads_apart(c, c.input(0)?, heads)?,
                heads_apart(c, keys, shared)?,
                heads_apart(c, c.input(2)?, shared)?,
            ]
        }
        None => {
            let all = heads_apart(c, c.input(0)?, heads + 2 * shared)?;
            c.graph.split(all, 1, &[heads, shared, shared].map(Sym::from))?
        }
    };
    let (sequence, total) = (c.graph.shape(parts[0]).swap_remove(2), c.required_list("total_sequence_length", 6)?);
    ensure!(total.len() == 1, "its total_sequence_length must be one number");
    // A prompt that is padded on the right ends before its sequence does, and still starts at zero.
    let ends = c.graph.reshape(c.input(5)?, &[-1, 1, 1, 1])?;
    let ends = c.graph.compute(of(ends).cast(DType::I64) + 1.0)?;
    let fresh = c.graph.extent_value(&sequence, DType::I64)?;
    let starts = c.graph.compute((of(ends) - fresh).with(Op::Max, 0.0))?;
    let positions = counted_from(c, starts, &sequence)?;
    for (i, name) in ["q_norm_epsilon", "k_norm_epsilon"].into_iter().enumerate() {
        if let Some(weights) = c.optional(14 + i) {
            let epsilon = c.node.optional_float(name)?.unwrap_or(c.node.float("qk_norm_epsilon", 1e-6)?);
            parts[i] = c.graph.rms_norm(parts[i], &[3], Some(weights), epsilon)?;
        }
    }
    if c.node.flag("do_rotary")? {
        for part in &mut parts[..2] {
            *part = turn(c, *part, c.optional(9).unwrap_or(positions), 7, "rotary_interleaved")?;
        }
    }
    let mut keys = cached(c, c.optional(3), parts[1], starts, &total[0])?;
    let mut values = cached(c, c.optional(4), parts[2], starts, &total[0])?;
    c.later = vec![keys, values];

    // A sink is the score of one more key, whose value is zero.
    let sink = match c.optional(11) {
        Some(sinks) => Some(of(c.graph.reshape(sinks, &[heads, 1, 1])?).cast(DType::F32)),
        None => (c.node.int("smooth_softmax", 0)? == 1).then(|| Formula::from(0.0).cast(DType::F32)),
    };
    let held = c.graph.shape(keys).swap_remove(2);
    let length = &held + usize::from(sink.is_some());
    if sink.is_some() {
        (keys, values) = (lengthened(c, keys, 2, &length)?, lengthened(c, values, 2, &length)?);
    }
    let key = c.graph.positions(&length)?;
    let (query, mut seen) = (c.graph.unsqueeze(positions, &[1, 3])?, of(key).below(ends));
    if c.node.int("causal", 1)? != 0 {
        seen = seen.with(Op::And, of(key).with(Op::LessEqual, query));
    }
    if let window @ 0.. = c.node.int("local_window_size", -1)? {
        seen = seen.with(Op::And, (of(query) - key).below(window as f64));
    }
    let bias = c.optional(10).map(|bias| lengthened(c, bias, 3, &length)).transpose()?;
    let mut mask = seen.select(bias.map_or(0.0.into(), of).cast(DType::F32), f64::NEG_INFINITY);
    if let Some(sink) = sink {
        mask = of(key).equals(c.graph.extent_value(&held, DType::I64)?).select(sink, mask);
    }
    let options = Attention {
        scale: c.node.optional_float("scale")?.filter(|&scale| scale != 0.0),
        softcap: c.node.optional_float("softcap")?.filter(|&cap| cap != 0.0),
        mask: Some(c.graph.compute(mask)?),
        ..Attention::default()
    };
    let result = c.graph.attention([parts[0], keys, values], &options)?;
    heads_joined(c, result)
}

/// A tensor of four axes, with zeros after it on one of them up to that length.
fn lengthened(c: &mut Call, x: NodeId, axis: usize, length: &Sym) -> Result<NodeId> {
    ensure!(c.graph.rank(x) == 4, "a cache or a bias has shape {}, but needs four axes", c.graph.describe(x));
    Ok(c.graph.pad_to(x, axis, length)?)
}

/// Each sample's past up to its start, then what is new, then zeros. A cache longer than `total` keeps its length.
fn cached(c: &mut Call, past: Option<NodeId>, new: NodeId, starts: NodeId, total: &Sym) -> Result<NodeId> {
    let mut shape = c.graph.shape(new);
    let past = past.map_or_else(|| c.graph.slice(new, 2, 0, 0, 1), Ok)?;
    ensure!(c.graph.rank(past) == 4, "its cache has shape {}, but needs four axes", c.graph.describe(past));
    let (fresh, held) = (shape[2].clone(), c.graph.shape(past).swap_remove(2));
    shape[2] = total.greater(&held);
    let (past, new) = (lengthened(c, past, 2, &shape[2])?, lengthened(c, new, 2, &(&fresh + 1))?);
    let slot = c.graph.iota(&[shape[2].clone(), 1.into()], |i| i[0].clone())?;
    let (ahead, last) = (c.graph.compute(of(slot) - starts)?, c.graph.extent_value(&fresh, DType::I64)?);
    let source = c.graph.compute(of(ahead).clamp(0.0, last))?;
    let source = c.graph.broadcast(source, &shape)?;
    let placed = c.graph.gather_elements(new, source, 2)?;
    Ok(c.graph.compute(of(ahead).below(0.0).select(past, placed))?)
}
