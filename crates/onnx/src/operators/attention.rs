//! Attention, and what goes around it in a decoder.

use super::{Operator, nested, row};
use crate::call::Call;
use crate::error::{Error, Result, ensure};
use crate::nested::Nested;
use crate::scope::Value;
use tensmith_graph::{Attention, LinearAttention, NodeId, Op, PadMode, of};
use tensmith_plan::sym::MAX_DIM;
use tensmith_plan::{DType, Scalar, Sym};

pub const ATTENTION: &str = "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode \
                             right_window_size scale softcap softmax_precision";

pub const TABLE: &[Operator] = &[
    row("Attention", 7, ATTENTION, |c| attention(c, true))
        .limits("The softmax is taken in f32, or in f64 for f64 inputs, whatever `softmax_precision` says."),
    nested("FlexAttention", 3, "prob_mod scale score_mod softmax_precision", flex).of("ai.onnx.preview"),
    row("LinearAttention", 6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads", linear)
        .limits("It takes one token at a time, so a long prompt is slow."),
    row("RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim", rotary),
    row("TensorScatter", 3, "axis mode", tensor_scatter).limits("It copies the whole cache."),
];

/// With `short_masks`, a mask that is too short hides the keys past its end.
pub fn attention(c: &mut Call, short_masks: bool) -> Result<NodeId> {
    let queries = input_by_heads(c, 0, "q_num_heads")?;
    let (mut keys, mut values) = (input_by_heads(c, 1, "kv_num_heads")?, input_by_heads(c, 2, "kv_num_heads")?);
    let mut past = Sym::default();
    if c.optional(4).or(c.optional(5)).is_some() {
        ensure!(c.optional(6).is_none(), "it takes either a past or nonpad_kv_seqlen, and not both");
        keys = c.graph.concat(&[c.input(4)?, keys], 2)?;
        values = c.graph.concat(&[c.input(5)?, values], 2)?;
        past = c.graph.shape(c.input(4)?).swap_remove(2);
    }
    let ahead = if c.node.flag("is_causal")? { Some(0) } else { window(c, "right_window_size")? };
    let options = Attention {
        scale: c.node.optional_float("scale")?,
        softcap: c.node.optional_float("softcap")?.filter(|&cap| cap > 0.0),
        mask: c.optional(3).map(|mask| if short_masks { cover_keys(c, mask, keys) } else { Ok(mask) }).transpose()?,
        causal: ahead.map(|ahead| &past + ahead),
        earliest: window(c, "left_window_size")?.map(|behind| &past - behind),
        lengths: c.optional(6),
    };
    let steps = c.graph.attention_steps([queries, keys, values], &options)?;
    let shown =
        c.node.numbered("qk_matmul_output_mode", 0, &[steps.scaled, steps.capped, steps.masked, steps.weights])?;
    c.later = vec![keys, values, c.graph.cast(shown, c.graph.dtype(queries))?];
    like_first_input(c, steps.result)
}

fn window(c: &Call, attribute: &str) -> Result<Option<i64>> {
    let size = c.node.int(attribute, -1)?;
    ensure!(size >= -1, "{attribute} must be -1 or more, not {size}");
    Ok((0..MAX_DIM).contains(&size).then_some(size))
}

fn flex(n: &mut Nested) -> Result<Vec<Value>> {
    let (queries, keys, values) = (n.input(0)?.tensor()?, n.input(1)?.tensor()?, n.input(2)?.tensor()?);
    let (scale, precision) = (n.node.optional_float("scale")?, n.node.dtype("softmax_precision")?);
    let modified = |n: &mut Nested, name: &str, x: NodeId| -> Result<NodeId> {
        if n.node.graph(name).is_err() {
            return Ok(x);
        }
        let outputs = n.subgraph(name, vec![Value::Tensor(x)])?;
        ensure!(outputs.len() == 1, "its {name} gives {} outputs; expected one", outputs.len());
        let graph = n.as_mut();
        Ok(graph.broadcast(outputs[0].tensor()?, &graph.shape(x))?)
    };
    let graph = n.as_mut();
    let scores = graph.attention_scores(queries, keys, scale)?;
    let scores = graph.cast(scores, precision.unwrap_or(graph.dtype(scores)))?;
    let scores = modified(n, "score_mod", scores)?;
    let weights = n.as_mut().softmax(scores, &[3])?;
    let (weights, graph) = (modified(n, "prob_mod", weights)?, n.as_mut());
    let result = graph.attend(weights, values, graph.dtype(weights))?;
    Ok(vec![Value::Tensor(graph.cast(result, graph.dtype(queries))?)])
}

fn linear(c: &mut Call) -> Result<NodeId> {
    let rules =
        [("gated_delta", [true, true]), ("linear", [false, false]), ("gated", [true, false]), ("delta", [false, true])];
    let takes = c.node.choice("update_rule", &rules)?;
    ensure!(
        [4, 5].map(|i| c.optional(i).is_some()) == takes,
        "its decay and beta must be given just where its rule uses them"
    );
    let (query_heads, key_heads) = (c.node.required_int("q_num_heads")?, c.node.required_int("kv_num_heads")?);
    let heads = Sym::from(c.node.optional_int("v_num_heads")?.filter(|&heads| heads != 0).unwrap_or(key_heads));
    let mut apart = |i: usize, heads: &Sym| -> Result<NodeId> {
        let x = c.graph.cast(c.input(i)?, DType::F32)?;
        let shape = c.graph.shape(x);
        ensure!(shape.len() == 3, "input {i} has shape {}, but needs three axes", c.graph.describe(x));
        heads_apart(c, x, if shape[2].is(1) { &shape[2] } else { heads })
    };
    let given = LinearAttention {
        queries: apart(0, &query_heads.into())?,
        keys: apart(1, &key_heads.into())?,
        values: apart(2, &heads)?,
        decay: takes[0].then(|| apart(4, &heads)).transpose()?,
        rate: takes[1].then(|| apart(5, &heads)).transpose()?,
    };
    let (keys, values, dtype) = (c.graph.shape(given.keys), c.graph.shape(given.values), c.graph.dtype(c.input(0)?));
    let past = c.optional(3).map_or_else(|| c.graph.scalar(Scalar::int(dtype, 0)), Ok)?;
    let state = c.graph.cast(past, DType::F32)?;
    let state = c.graph.broadcast(state, &[&keys[0], &heads, &keys[3], &values[3]])?;
    let mut results = c.graph.linear_attention(&given, state, c.node.wants_output_from(2))?;
    if let Some(states) = results.get_mut(2) {
        *states = c.graph.transpose(*states, &[1, 0, 2, 3, 4])?;
    }
    for &state in &results[1..] {
        c.later.push(c.graph.cast(state, c.graph.dtype(past))?);
    }
    let scale = match c.node.optional_float("scale")?.filter(|&scale| scale != 0.0) {
        Some(scale) => scale.into(),
        None => 1.0 / of(c.graph.extent_value(&keys[3], DType::F32)?).then(Op::Sqrt),
    };
    let result = c.graph.compute((of(results[0]) * scale).cast(dtype))?;
    like_first_input(c, result)
}

fn rotary(c: &mut Call) -> Result<NodeId> {
    let x = input_by_heads(c, 0, "num_heads")?;
    let asked = c.node.int("rotary_embedding_dim", 0)?;
    let pairs = if asked == 0 { &c.graph.shape(x)[3] / 2 } else { (asked / 2).into() };
    let mut table = |i| -> Result<NodeId> {
        let mut table = c.input(i)?;
        if let Some(positions) = c.optional(3) {
            table = c.graph.gather(table, positions, 0)?;
        }
        let shape = c.graph.shape(table);
        ensure!(shape.len() == 3, "its angles have shape {}, but need three axes", c.graph.describe(table));
        Ok(c.graph.reshape(table, &[&shape[0], &1.into(), &shape[1], &pairs])?)
    };
    let (cos, sin) = (table(1)?, table(2)?);
    let turned = c.graph.rotary(x, cos, sin, c.node.flag("interleaved")?)?;
    like_first_input(c, turned)
}

fn tensor_scatter(c: &mut Call) -> Result<NodeId> {
    let (axis, wrap) = (c.axis(-2)?, c.node.choice("mode", &[("linear", false), ("circular", true)])?);
    let zeros = c.graph.filled(DType::I64, &c.shape()?[..1], 0.0)?;
    Ok(c.graph.overwrite_runs([c.input(0)?, c.input(1)?, c.optional(2).unwrap_or(zeros)], axis, wrap)?)
}

/// From `[batch, sequence, heads * size]` to `[batch, heads, sequence, size]`.
pub fn heads_apart(c: &mut Call, x: NodeId, heads: impl Into<Sym>) -> Result<NodeId> {
    let ([batch, sequence, width], heads) = (&c.graph.shape(x)[..], heads.into()) else {
        return Err(Error::new(format!("a tensor has shape {}, but needs three axes", c.graph.describe(x))));
    };
    let x = c.graph.reshape(x, &[batch, sequence, &heads, &(width / &heads)])?;
    Ok(c.graph.transpose(x, &[0, 2, 1, 3])?)
}

/// The inverse of [`heads_apart`].
pub fn heads_joined(c: &mut Call, x: NodeId) -> Result<NodeId> {
    let x = c.graph.transpose(x, &[0, 2, 1, 3])?;
    let shape = c.graph.shape(x);
    Ok(c.graph.reshape(x, &[&shape[0], &shape[1], &(&shape[2] * &shape[3])])?)
}

/// Input `i` with its heads apart. If it does not come so, the attribute says how many it has.
fn input_by_heads(c: &mut Call, i: usize, attribute: &str) -> Result<NodeId> {
    let x = c.input(i)?;
    if c.graph.rank(x) == 3 {
        return heads_apart(c, x, c.node.required_int(attribute)?);
    }
    ensure!(c.graph.rank(x) == 4, "input {i} has shape {}, but needs three or four axes", c.graph.describe(x));
    Ok(x)
}

/// A result with its heads apart, in the form that the first input came in.
fn like_first_input(c: &mut Call, x: NodeId) -> Result<NodeId> {
    if c.shape()?.len() == 4 { Ok(x) } else { heads_joined(c, x) }
}

fn cover_keys(c: &mut Call, mask: NodeId, keys: NodeId) -> Result<NodeId> {
    let shape = c.graph.shape(mask);
    let short = shape.last().and_then(|last| (&c.graph.shape(keys)[2] - last).as_const());
    let Some(short) = short.filter(|&short| short > 0) else { return Ok(mask) };
    let hidden = PadMode::Constant(Scalar::lowest(c.graph.dtype(mask)));
    Ok(c.graph.pad_axis(mask, shape.len() - 1, [0, short].map(Sym::from), hidden)?)
}
