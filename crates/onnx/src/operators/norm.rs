//! Softmax and the normalisations. `stash_type` is not read: statistics are always taken in `F32` or wider.

use super::{Operator, row};
use crate::call::{Call, axes};
use crate::error::{Result, ensure};
use tensmith_graph::{NodeId, Op, Reducer, of};
use tensmith_plan::{DType, Sym};

pub const TABLE: &[Operator] = &[
    row("Softmax", 1, "axis", |c| Ok(c.graph.softmax(c.input(0)?, &[c.axis(-1)?])?)),
    row("LogSoftmax", 1, "axis", |c| Ok(c.graph.log_softmax(c.input(0)?, &[c.axis(-1)?])?)),
    row("Hardmax", 1, "axis", |c| hardmax(c, c.input(0)?, c.axis(-1)?)),
    row("MeanVarianceNormalization", 1, "axes epsilon", mean_variance_norm),
    row("LayerNormalization", 3, "axis epsilon stash_type", layer_norm),
    row("RMSNormalization", 2, "axis epsilon stash_type", rms_norm),
    row("BatchNormalization", 5, "epsilon momentum training_mode", batch_norm),
    row("InstanceNormalization", 3, "epsilon", instance_norm),
    row("GroupNormalization", 3, "epsilon num_groups stash_type", group_norm),
    row("LpNormalization", 1, "axis p", lp_norm),
    row("LRN", 1, "alpha beta bias size", local_response_norm),
];

pub fn epsilon(c: &Call) -> Result<f64> {
    c.node.float("epsilon", 1e-5)
}

pub fn axes_from(c: &Call, default: i64) -> Result<Vec<usize>> {
    Ok((c.axis(default)?..c.shape()?.len()).collect())
}

/// One over the root of the mean square, as `F32`, which the norms give as a further output.
pub fn inverse_spread(c: &mut Call, x: NodeId, axes: &[usize], epsilon: f64) -> Result<NodeId> {
    let wide = c.graph.cast(x, DType::F32)?;
    let root = c.graph.root_mean_square(wide, axes, epsilon)?;
    Ok(c.graph.compute(1.0 / of(root))?)
}

pub fn hardmax(c: &mut Call, x: NodeId, axis: usize) -> Result<NodeId> {
    let best = c.graph.arg_reduce(Reducer::Max, x, axis, true, false)?;
    let places = c.graph.counting(&c.graph.shape(x), axis, DType::I64)?;
    Ok(c.graph.compute(of(best).equals(places).cast(c.graph.dtype(x)))?)
}

fn mean_variance_norm(c: &mut Call) -> Result<NodeId> {
    let (rank, epsilon) = (c.shape()?.len(), c.node.float("epsilon", 1e-9)?);
    let given = c.node.ints("axes")?.unwrap_or(&[0, 2, 3]);
    let mut axes = axes(given, rank)?;
    axes.extend((0..rank).filter(|_| given.is_empty()));
    Ok(c.graph.widened(c.input(0)?, |graph, x| {
        let mean = graph.mean(x, &axes, true)?;
        let centred = graph.map(Op::Sub, &[x, mean])?;
        let deviation = graph.root_mean_square(centred, &axes, 0.0)?;
        graph.compute(of(centred) / (of(deviation) + epsilon))
    })?)
}

fn layer_norm(c: &mut Call) -> Result<NodeId> {
    let (x, axes, epsilon) = (c.input(0)?, axes_from(c, -1)?, epsilon(c)?);
    if c.node.wants_output_from(1) {
        let wide = c.graph.cast(x, DType::F32)?;
        let mean = c.graph.mean(wide, &axes, true)?;
        let centred = c.graph.map(Op::Sub, &[wide, mean])?;
        c.later = vec![mean, inverse_spread(c, centred, &axes, epsilon)?];
    }
    Ok(c.graph.layer_norm(x, &axes, Some(c.input(1)?), c.optional(2), epsilon)?)
}

fn rms_norm(c: &mut Call) -> Result<NodeId> {
    let scale = c.input(1)?;
    let result = c.graph.rms_norm(c.input(0)?, &axes_from(c, -1)?, Some(scale), epsilon(c)?)?;
    Ok(c.graph.cast(result, c.graph.dtype(scale))?)
}

fn batch_norm(c: &mut Call) -> Result<NodeId> {
    let (x, mut statistics) = (c.input(0)?, [c.input(3)?, c.input(4)?]);
    if c.node.flag("training_mode")? {
        let (axes, momentum) =
            (Vec::from_iter((0..c.shape()?.len()).filter(|&axis| axis != 1)), c.node.float("momentum", 0.9)?);
        let wide = c.graph.cast(x, c.graph.real_dtype(x))?;
        let mean = c.graph.mean(wide, &axes, true)?;
        let centred = c.graph.map(Op::Sub, &[wide, mean])?;
        let squares = c.graph.map(Op::Mul, &[centred, centred])?;
        let variance = c.graph.mean(squares, &axes, true)?;
        for (running, own) in statistics.iter_mut().zip([mean, variance]) {
            let own = c.graph.reshape(own, &c.graph.shape(*running))?;
            let next = of(*running).cast(c.graph.dtype(own)) * momentum + of(own) * (1.0 - momentum);
            c.later.push(c.graph.compute(next.cast(c.graph.dtype(*running)))?);
            *running = own;
        }
    }
    Ok(c.graph.batch_norm(x, [c.input(1)?, c.input(2)?, statistics[0], statistics[1]], epsilon(c)?)?)
}

fn instance_norm(c: &mut Call) -> Result<NodeId> {
    Ok(c.graph.instance_norm(c.input(0)?, c.input(1)?, c.input(2)?, epsilon(c)?)?)
}

fn group_norm(c: &mut Call) -> Result<NodeId> {
    let groups = Sym::from(c.node.required_int("num_groups")?);
    Ok(c.graph.group_norm(c.input(0)?, &groups, c.input(1)?, c.input(2)?, epsilon(c)?)?)
}

fn lp_norm(c: &mut Call) -> Result<NodeId> {
    let (x, axis, p) = (c.input(0)?, c.axis(-1)?, c.node.int("p", 2)?);
    ensure!(p == 1 || p == 2, "p must be 1 or 2, not {p}");
    Ok(c.graph.widened(x, |graph, x| {
        let terms = graph.compute(if p == 1 { of(x).then(Op::Abs) } else { of(x) * x })?;
        let sum = graph.reduce(Reducer::Sum, terms, &[axis], true)?;
        let norm = if p == 1 { sum } else { graph.map(Op::Sqrt, &[sum])? };
        graph.compute(of(norm).equals(0.0).select(0.0, of(x) / norm))
    })?)
}

fn local_response_norm(c: &mut Call) -> Result<NodeId> {
    let (alpha, beta, bias) = (c.node.float("alpha", 1e-4)?, c.node.float("beta", 0.75)?, c.node.float("bias", 1.0)?);
    Ok(c.graph.local_response_norm(c.input(0)?, c.node.required_int("size")?, alpha, beta, bias)?)
}
