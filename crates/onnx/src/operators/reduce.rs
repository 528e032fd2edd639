//! Reductions over whole axes, and running ones.

use super::{Operator, row};
use crate::call::{Call, axis};
use crate::error::{Error, Result};
use tensmith_graph::{Builder, Formula, NodeId, Op, Reducer, Scan, of};
use tensmith_plan::DType;

const REDUCE: &str = "axes keepdims noop_with_empty_axes";
const ARG: &str = "axis keepdims select_last_index";

pub const TABLE: &[Operator] = &[
    row("ReduceSum", 2, REDUCE, |c| plain(c, Reducer::Sum)),
    row("ReduceProd", 2, REDUCE, |c| plain(c, Reducer::Product)),
    row("ReduceMin", 2, REDUCE, |c| plain(c, Reducer::Min)),
    row("ReduceMax", 2, REDUCE, |c| plain(c, Reducer::Max)),
    row("ReduceMean", 2, REDUCE, |c| over_axes(c, Builder::mean)),
    row("ReduceLogSumExp", 2, REDUCE, |c| over_axes(c, Builder::log_sum_exp)),
    row("ReduceL1", 2, REDUCE, |c| sum(c, |x| of(x).then(Op::Abs), None)),
    row("ReduceL2", 2, REDUCE, |c| sum(c, |x| of(x) * x, Some(Op::Sqrt))),
    row("ReduceSumSquare", 2, REDUCE, |c| sum(c, |x| of(x) * x, None)),
    row("ReduceLogSum", 2, REDUCE, |c| sum(c, of, Some(Op::Log))),
    row("ArgMax", 1, ARG, |c| arg(c, Reducer::Max)),
    row("ArgMin", 1, ARG, |c| arg(c, Reducer::Min)),
    row("CumSum", 2, "exclusive reverse", |c| running(c, Reducer::Sum)),
    row("CumProd", 2, "exclusive reverse", |c| running(c, Reducer::Product)),
    row("LogCumSumExp", 1, "axis", |c| Ok(c.graph.running_log_sum_exp(c.input(0)?, c.axis(0)?)?)),
];

/// Calls `reduce` with the node's input, its axes, and whether they are kept.
fn over_axes(
    c: &mut Call,
    reduce: impl FnOnce(&mut Builder, NodeId, &[usize], bool) -> Result<NodeId, tensmith_graph::Error>,
) -> Result<NodeId> {
    let (x, rank, keepdims) = (c.input(0)?, c.shape()?.len(), c.node.int("keepdims", 1)? != 0);
    let mut axes = c.axes(1, rank)?.unwrap_or_default();
    if axes.is_empty() && !c.node.flag("noop_with_empty_axes")? {
        axes.extend(0..rank);
    }
    Ok(reduce(c.graph, x, &axes, keepdims)?)
}

fn plain(c: &mut Call, reducer: Reducer) -> Result<NodeId> {
    over_axes(c, |graph, x, axes, keepdims| graph.reduce(reducer, x, axes, keepdims))
}

/// Sums a `term` of each element, then applies an operation on floats to the sum.
fn sum(c: &mut Call, term: fn(NodeId) -> Formula, finish: Option<Op>) -> Result<NodeId> {
    over_axes(c, |graph, x, axes, keepdims| {
        graph.widened(x, |graph, x| {
            let terms = graph.compute(term(x))?;
            let sum = graph.reduce(Reducer::Sum, terms, axes, keepdims)?;
            let real = if graph.dtype(x).is_float() { graph.dtype(x) } else { DType::F64 };
            finish.map_or(Ok(sum), |op| graph.compute(of(sum).cast(real).then(op)))
        })
    })
}

fn arg(c: &mut Call, reducer: Reducer) -> Result<NodeId> {
    let (keepdims, last) = (c.node.int("keepdims", 1)? != 0, c.node.flag("select_last_index")?);
    Ok(c.graph.arg_reduce(reducer, c.input(0)?, c.axis(0)?, keepdims, last)?)
}

fn running(c: &mut Call, reducer: Reducer) -> Result<NodeId> {
    let along = c.integer("axis", 1)?.ok_or_else(|| Error::new("no axis is given"))?;
    let how = Scan { reverse: c.node.flag("reverse")?, exclusive: c.node.flag("exclusive")? };
    Ok(c.graph.scan(reducer, c.input(0)?, axis(along, c.shape()?.len())?, how)?)
}
