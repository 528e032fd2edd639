//! Softmax and the normalisations. `stash_type` is not read: statistics are always taken in `F32` or wider.

use super::{Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use crate::file::proto::NodeProto;
use tensmith_graph::{NodeId, Op, Reducer, of};
use tensmith_plan::{DType, Sym};

pub const TABLE: &[Operator] = &[
    row("Softmax", 1, "axis", |c| Ok(c.graph.softmax(c.input(0)?, &softmax_axes(c)?)?)),
    row("LogSoftmax", 1, "axis", |c| Ok(c.graph.log_softmax(c.input(0)?, &softmax_axes(c)?)?)),
    row("LayerNormalization", 3, "axis epsilon stash_type", layer_norm),
    row("RMSNormalization", 2, "axis epsilon stash_type", rms_norm),
    row("BatchNormalization", 5, "epsilon momentum is_test spatial training_mode", batch_norm).provided(inference),
    row("InstanceNormalization", 3, "epsilon", instance_norm),
    row("GroupNormalization", 3, "epsilon num_groups stash_type", group_norm),
    row("LpNormalization", 1, "axis p", lp_norm),
    row("LRN", 1, "alpha beta bias size", local_response_norm),
];

fn epsilon(c: &Call) -> Result<f64> {
    c.node.float("epsilon", 1e-5)
}

fn axes_from(c: &Call, default: i64) -> Result<Vec<usize>> {
    Ok((c.axis(default)?..c.shape()?.len()).collect())
}

/// Before opset 13, the axis and all after it are flattened into one.
fn softmax_axes(c: &Call) -> Result<Vec<usize>> {
    if c.opset < 13 { axes_from(c, 1) } else { Ok(vec![c.axis(-1)?]) }
}

fn layer_norm(c: &mut Call) -> Result<NodeId> {
    let (x, axes, epsilon) = (c.input(0)?, axes_from(c, -1)?, epsilon(c)?);
    if c.node.wants_output_from(1) {
        let wide = c.graph.cast(x, DType::F32)?;
        let mean = c.graph.mean(wide, &axes, true)?;
        let centred = c.graph.map(Op::Sub, &[wide, mean])?;
        let deviation = c.graph.root_mean_square(centred, &axes, epsilon)?;
        c.later = vec![mean, c.graph.compute(1.0 / of(deviation))?];
    }
    Ok(c.graph.layer_norm(x, &axes, Some(c.input(1)?), c.optional(2), epsilon)?)
}

fn rms_norm(c: &mut Call) -> Result<NodeId> {
    let scale = c.input(1)?;
    let result = c.graph.rms_norm(c.input(0)?, &axes_from(c, -1)?, Some(scale), epsilon(c)?)?;
    Ok(c.graph.cast(result, c.graph.dtype(scale))?)
}

fn inference(node: &NodeProto) -> Result<()> {
    ensure!(!node.flag("training_mode")? && !node.wants_output_from(1), "training mode is not supported");
    ensure!(node.int("spatial", 1)? == 1, "statistics for each position (spatial=0) are not supported");
    Ok(())
}

fn batch_norm(c: &mut Call) -> Result<NodeId> {
    Ok(c.graph.batch_norm(c.input(0)?, [c.input(1)?, c.input(2)?, c.input(3)?, c.input(4)?], epsilon(c)?)?)
}

fn instance_norm(c: &mut Call) -> Result<NodeId> {
    let channels = c.shape()?.get(1).cloned().unwrap_or_default();
    Ok(c.graph.group_norm(c.input(0)?, &channels, c.input(1)?, c.input(2)?, epsilon(c)?)?)
}

fn group_norm(c: &mut Call) -> Result<NodeId> {
    let groups = Sym::from(c.node.required_int("num_groups")?);
    let mut vectors = [c.input(1)?, c.input(2)?];
    // Before opset 21 there is one value for each group, not for each channel.
    if c.opset < 21 {
        let members = c.shape()?.get(1).cloned().unwrap_or_default() / &groups;
        for vector in &mut vectors {
            let column = c.graph.reshape(*vector, &[groups.clone(), 1.into()])?;
            let spread = c.graph.broadcast(column, &[&groups, &members])?;
            *vector = c.graph.reshape(spread, &[-1])?;
        }
    }
    Ok(c.graph.group_norm(c.input(0)?, &groups, vectors[0], vectors[1], epsilon(c)?)?)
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
