//! Random numbers. A compiled model keeps no state, so each node draws from its seed afresh in every run.

use super::{Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use crate::node::missing;
use tensmith_graph::{NodeId, Op, Reducer, of};
use tensmith_plan::{DType, Scalar, Sym, Tensor};

const REPEATS: &str = "Every run draws the same numbers.";
/// Odd, so that multiplying a key by it loses nothing.
const STIRRER: u64 = 0x9e37_79b9_7f4a_7c15;

pub const TABLE: &[Operator] = &[
    row("RandomUniform", 0, "dtype high low seed shape", |c| uniform(c, &shape(c)?, DType::F32)).limits(REPEATS),
    row("RandomUniformLike", 1, "dtype high low seed", |c| uniform(c, &c.shape()?, like(c)?)).limits(REPEATS),
    row("RandomNormal", 0, "dtype mean scale seed shape", |c| normal(c, &shape(c)?, DType::F32)).limits(REPEATS),
    row("RandomNormalLike", 1, "dtype mean scale seed", |c| normal(c, &c.shape()?, like(c)?)).limits(REPEATS),
    row("Bernoulli", 1, "dtype seed", bernoulli).limits(REPEATS),
    row("Multinomial", 1, "dtype sample_size seed", multinomial).limits(REPEATS),
    row("Dropout", 3, "seed", dropout).limits("In training mode, every run drops the same elements."),
];

fn shape(c: &Call) -> Result<Vec<Sym>> {
    let extents = c.node.ints("shape")?.ok_or_else(|| missing("shape"))?;
    Ok(extents.iter().copied().map(Sym::from).collect())
}

fn like(c: &Call) -> Result<DType> {
    Ok(c.graph.dtype(c.input(0)?))
}

/// From the seed. Nodes that have none draw apart from one another, by the names of their outputs.
/// So do the turns of a loop.
fn key(c: &mut Call) -> Result<NodeId> {
    let seed =
        c.node.optional_float("seed").or_else(|_| c.node.optional_int("seed").map(|seed| seed.map(|n| n as f64)))?;
    let name = c.node.output.iter().flat_map(|name| name.bytes());
    let stream = || name.fold(1u64, |sum, byte| sum.wrapping_mul(257).wrapping_add(byte.into()));
    let words = seed.map_or_else(|| [0, stream()], |seed| [seed.to_bits(), 0]);
    let key = c.graph.constant(Tensor::from_slice(&[2], &words)?)?;
    c.turns.iter().try_fold(key, |key, turn| {
        let turn = c.graph.extent_value(turn, DType::I64)?;
        let factor = c.graph.scalar(Scalar::int(DType::U64, STIRRER.into()))?;
        Ok(c.graph.compute((of(key) + of(turn).cast(DType::U64)) * factor)?)
    })
}

/// In `0..1`.
fn fractions(c: &mut Call, shape: &[Sym], dtype: DType) -> Result<NodeId> {
    let key = key(c)?;
    Ok(c.graph.random_uniform(key, shape, dtype)?)
}

fn uniform(c: &mut Call, shape: &[Sym], default: DType) -> Result<NodeId> {
    let (low, high) = (c.node.float("low", 0.0)?, c.node.float("high", 1.0)?);
    let x = fractions(c, shape, c.node.dtype("dtype")?.unwrap_or(default))?;
    Ok(c.graph.widened(x, |graph, x| graph.compute(of(x) * (high - low) + low))?)
}

fn normal(c: &mut Call, shape: &[Sym], default: DType) -> Result<NodeId> {
    let (key, mean, scale) = (key(c)?, c.node.float("mean", 0.0)?, c.node.float("scale", 1.0)?);
    let x = c.graph.random_normal(key, shape, c.node.dtype("dtype")?.unwrap_or(default))?;
    Ok(c.graph.widened(x, |graph, x| graph.compute(of(x) * scale + mean))?)
}

fn bernoulli(c: &mut Call) -> Result<NodeId> {
    let (chance, real) = (c.input(0)?, c.graph.real_dtype(c.input(0)?));
    let draw = fractions(c, &c.shape()?, real)?;
    Ok(c.graph.compute(of(draw).below(of(chance).cast(real)).cast(c.node.dtype("dtype")?.unwrap_or(like(c)?)))?)
}

/// The class whose logit is greatest once Gumbel noise is added has just the chance that the softmax gives it.
fn multinomial(c: &mut Call) -> Result<NodeId> {
    let (logits, mut shape) = (c.input(0)?, c.shape()?);
    ensure!(shape.len() == 2, "it takes a matrix, not a tensor of shape {}", c.graph.describe(logits));
    shape.insert(1, c.node.int("sample_size", 1)?.into());
    let (draw, logits) = (fractions(c, &shape, DType::F32)?, c.graph.unsqueeze(logits, &[1])?);
    let wait = of(draw).with(Op::Max, 1e-30).then(Op::Log).then(Op::Neg);
    let noisy = c.graph.compute(of(logits).cast(DType::F32) - wait.then(Op::Log))?;
    let class = c.graph.arg_reduce(Reducer::Max, noisy, 2, false, false)?;
    Ok(c.graph.cast(class, c.node.dtype("dtype")?.unwrap_or(DType::I32))?)
}

fn dropout(c: &mut Call) -> Result<NodeId> {
    let x = c.input(0)?;
    let is_off = |mode| c.graph.known_numbers(mode).is_some_and(|values| values.iter().all(|on| on.as_f64() == 0.0));
    let Some(training) = c.optional(2).filter(|&mode| !is_off(mode)) else { return keep_all(c, DType::Bool) };
    let real = c.graph.real_dtype(x);
    let ratio = c.graph.compute(of(training).select(c.optional(1).map_or(0.5.into(), of).cast(real), 0.0))?;
    let ratio = c.graph.without_axes(ratio)?;
    let draw = fractions(c, &c.shape()?, real)?;
    c.later = vec![c.graph.map(Op::LessEqual, &[ratio, draw])?];
    let kept = of(c.later[0]).select(of(x).cast(real) / (1.0 - of(ratio)), 0.0);
    Ok(c.graph.compute(kept.cast(like(c)?))?)
}

/// A dropout that drops nothing, with a mask of that dtype.
pub fn keep_all(c: &mut Call, mask: DType) -> Result<NodeId> {
    c.later = vec![c.graph.filled(mask, &c.shape()?, 1.0)?];
    c.input(0)
}
