//! Operators that pick elements out of a tensor, put some into it, or add some around it.

use super::{Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use crate::file::proto::NodeProto;
use tensmith_graph::{NodeId, PadMode, Reducer, Scatter};
use tensmith_plan::{DType, Scalar, Sym};

pub const TABLE: &[Operator] = &[
    row("Slice", 5, "starts ends axes", slice),
    row("Split", 2, "axis split num_outputs", split),
    row("Pad", 4, "mode pads value", pad).provided(|node| pad_mode(node).map(drop)),
    row("Trilu", 2, "upper", triangle),
    row("Gather", 2, "axis", |c| Ok(c.graph.gather(c.input(0)?, c.input(1)?, c.axis(0)?)?)),
    row("GatherElements", 2, "axis", |c| Ok(c.graph.gather_elements(c.input(0)?, c.input(1)?, c.axis(0)?)?)),
    row("GatherND", 2, "batch_dims", |c| {
        let batch = c.node.int("batch_dims", 0)?;
        ensure!(batch >= 0, "batch_dims must not be negative");
        Ok(c.graph.gather_nd(c.input(0)?, c.input(1)?, batch as usize)?)
    }),
    row("Scatter", 3, "axis", scatter_elements),
    row("ScatterElements", 3, "axis reduction", scatter_elements).provided(|node| reduction(node).map(drop)),
    row("ScatterND", 3, "reduction", scatter_nd).provided(|node| reduction(node).map(drop)),
];

fn reduction(node: &NodeProto) -> Result<Scatter> {
    let kinds = [
        ("none", Scatter::Replace),
        ("add", Scatter::Combine(Reducer::Sum)),
        ("mul", Scatter::Combine(Reducer::Product)),
        ("min", Scatter::Combine(Reducer::Min)),
        ("max", Scatter::Combine(Reducer::Max)),
        ("mean", Scatter::Mean),
    ];
    node.choice("reduction", &kinds)
}

fn scatter_elements(c: &mut Call) -> Result<NodeId> {
    Ok(c.graph.scatter_elements([c.input(0)?, c.input(1)?, c.input(2)?], c.axis(0)?, reduction(c.node)?)?)
}

fn scatter_nd(c: &mut Call) -> Result<NodeId> {
    Ok(c.graph.scatter_nd([c.input(0)?, c.input(1)?, c.input(2)?], reduction(c.node)?)?)
}

fn slice(c: &mut Call) -> Result<NodeId> {
    let (starts, mut ends) = (c.required_list("starts", 1)?, c.required_list("ends", 2)?);
    let axes = c.axes(3, c.shape()?.len())?.unwrap_or_else(|| (0..starts.len()).collect());
    let steps = c.fixed_list("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let even = [ends.len(), axes.len(), steps.len()] == [starts.len(); 3];
    ensure!(even, "its starts, ends, axes and steps must be equally long");
    for (end, _) in ends.iter_mut().zip(&steps).filter(|(_, step)| **step < 0) {
        // onnxruntime reads the greatest integer as "to the edge" in either direction, so models come to rely on that.
        if end.is(i64::MAX) || end.is(i32::MAX.into()) {
            *end = i64::MIN.into();
        }
    }
    Ok((0..axes.len()).try_fold(c.input(0)?, |x, i| c.graph.slice(x, axes[i], &starts[i], &ends[i], steps[i]))?)
}

fn split(c: &mut Call) -> Result<NodeId> {
    let (axis, count) = (c.axis(0)?, c.node.output.len());
    let extent = &c.shape()?[axis];
    let extents = c.list("split", 1)?.filter(|extents| !extents.is_empty()).unwrap_or_else(|| {
        // From opset 18 the last part may be short. Before, all must be equal.
        let part = if c.opset >= 18 { extent.ceil_div(count) } else { extent / count };
        let mut extents = vec![part.clone(); count];
        if let Some(last) = extents.last_mut().filter(|_| c.opset >= 18) {
            *last = extent - part * (count - 1);
        }
        extents
    });
    let parts = c.node.int("num_outputs", extents.len() as i64)?;
    ensure!(count > 0 && extents.len() == count && parts == count as i64, "it has {parts} parts but {count} outputs");
    c.later = c.graph.split(c.input(0)?, axis, &extents)?;
    Ok(c.later.remove(0))
}

/// `None` for a constant, whose value may be an input.
fn pad_mode(node: &NodeProto) -> Result<Option<PadMode>> {
    let modes = [
        ("constant", None),
        ("reflect", Some(PadMode::Reflect)),
        ("edge", Some(PadMode::Edge)),
        ("wrap", Some(PadMode::Wrap)),
    ];
    node.choice("mode", &modes)
}

fn pad(c: &mut Call) -> Result<NodeId> {
    let (rank, counts) = (c.shape()?.len(), c.required_list("pads", 1)?);
    let axes = c.axes(3, rank)?.unwrap_or_else(|| (0..rank).collect());
    ensure!(
        counts.len() == 2 * axes.len(),
        "it has {} pads, but needs two for each of {} axes",
        counts.len(),
        axes.len()
    );
    let mut pads = vec![[Sym::default(), Sym::default()]; rank];
    for (i, &axis) in axes.iter().enumerate() {
        pads[axis] = [counts[i].clone(), counts[axes.len() + i].clone()];
    }
    let value = c.optional(2).filter(|&value| !Sym::product(&c.graph.shape(value)).is(0));
    let fill = PadMode::Constant(Scalar::float(DType::F64, c.node.float("value", 0.0)?));
    Ok(c.graph.pad(c.input(0)?, &pads, pad_mode(c.node)?.or(value.map(PadMode::Value)).unwrap_or(fill))?)
}

fn triangle(c: &mut Call) -> Result<NodeId> {
    let diagonal = c.optional(1).map_or_else(|| c.graph.scalar(Scalar::int(DType::I64, 0)), Ok)?;
    Ok(c.graph.triangle(c.input(0)?, diagonal, c.node.int("upper", 1)? != 0)?)
}
