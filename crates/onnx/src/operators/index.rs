//! Operators that pick elements out of a tensor, put some into it, or add some around it.

use super::{Operator, row};
use crate::call::{Call, axis};
use crate::error::{Result, ensure};
use crate::file::proto::NodeProto;
use tensmith_graph::{NodeId, PadMode, Reducer, Scatter, of};
use tensmith_plan::{DType, Scalar, Sym};

pub const TABLE: &[Operator] = &[
    row("Slice", 5, "starts ends axes", slice),
    row("Split", 2, "axis split num_outputs", |c| split(c, true)),
    row("Pad", 4, "mode pads value", pad).provided(|node| pad_mode(node).map(drop)),
    row("Trilu", 2, "upper", triangle),
    row("Gather", 2, "axis", |c| Ok(c.graph.gather(c.input(0)?, c.input(1)?, c.axis(0)?)?)),
    row("GatherElements", 2, "axis", |c| Ok(c.graph.gather_elements(c.input(0)?, c.input(1)?, c.axis(0)?)?)),
    row("GatherND", 2, "batch_dims", |c| {
        let batch = c.node.int("batch_dims", 0)?;
        ensure!(batch >= 0, "batch_dims must not be negative");
        Ok(c.graph.gather_nd(c.input(0)?, c.input(1)?, batch as usize)?)
    }),
    row("OneHot", 3, "axis", |c| one_hot(c, true)),
    row("CenterCropPad", 2, "axes", centre),
    row("ReverseSequence", 2, "batch_axis time_axis", |c| {
        let (batch, time) = (c.node.numbered("batch_axis", 1, &[0, 1])?, c.node.numbered("time_axis", 0, &[0, 1])?);
        Ok(c.graph.reverse_sequences(c.input(0)?, c.input(1)?, batch, time)?)
    }),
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

pub fn scatter_elements(c: &mut Call) -> Result<NodeId> {
    Ok(c.graph.scatter_elements([c.input(0)?, c.input(1)?, c.input(2)?], c.axis(0)?, reduction(c.node)?)?)
}

fn scatter_nd(c: &mut Call) -> Result<NodeId> {
    Ok(c.graph.scatter_nd([c.input(0)?, c.input(1)?, c.input(2)?], reduction(c.node)?)?)
}

fn slice(c: &mut Call) -> Result<NodeId> {
    if c.data_list(1).or(c.data_list(2)).is_some() {
        return slice_by_data(c);
    }
    let (starts, mut ends) = (c.required_list("starts", 1)?, c.required_list("ends", 2)?);
    let (axes, steps) = sliced_axes(c, [starts.len(), ends.len()])?;
    for (end, _) in ends.iter_mut().zip(&steps).filter(|(_, step)| **step < 0) {
        // onnxruntime reads the greatest integer as "to the edge" in either direction, so models come to rely on that.
        if end.is(i64::MAX) || end.is(i32::MAX.into()) {
            *end = i64::MIN.into();
        }
    }
    Ok((0..axes.len()).try_fold(c.input(0)?, |x, i| c.graph.slice(x, axes[i], &starts[i], &ends[i], steps[i]))?)
}

fn slice_by_data(c: &mut Call) -> Result<NodeId> {
    let (mut x, starts, ends) = (c.input(0)?, c.graph.list_items(c.input(1)?)?, c.graph.list_items(c.input(2)?)?);
    let (axes, steps) = sliced_axes(c, [starts.len(), ends.len()])?;
    for (i, &step) in steps.iter().enumerate() {
        // As above, and for a bound that is data.
        let is_edge = of(ends[i]).above(f64::from(i32::MAX - 1));
        let end = if step < 0 { c.graph.compute(is_edge.select(i64::MIN as f64, ends[i]))? } else { ends[i] };
        x = c.graph.slice_by(x, axes[i], [starts[i], end], step)?;
    }
    Ok(x)
}

/// The axes and the steps, for so many starts and ends.
fn sliced_axes(c: &Call, [starts, ends]: [usize; 2]) -> Result<(Vec<usize>, Vec<i64>)> {
    let axes = c.axes(3, c.shape()?.len())?.unwrap_or_else(|| (0..starts).collect());
    let steps = c.fixed_list("steps", 4)?.unwrap_or_else(|| vec![1; starts]);
    ensure!([ends, axes.len(), steps.len()] == [starts; 3], "its starts, ends, axes and steps must be equally long");
    Ok((axes, steps))
}

/// With no sizes given, the last part may be short if `uneven`.
pub fn split(c: &mut Call, uneven: bool) -> Result<NodeId> {
    let (axis, count) = (c.axis(0)?, c.node.output.len());
    let extent = &c.shape()?[axis];
    let extents = c.sizes("split", 1)?.filter(|extents| !extents.is_empty()).unwrap_or_else(|| {
        let part = if uneven { extent.ceil_div(count) } else { extent / count };
        let mut extents = vec![part.clone(); count];
        if let Some(last) = extents.last_mut().filter(|_| uneven) {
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
    let (x, rank) = (c.input(0)?, c.shape()?.len());
    let axes = c.axes(3, rank)?.unwrap_or_else(|| (0..rank).collect());
    let value = c.optional(2).filter(|&value| !Sym::product(&c.graph.shape(value)).is(0));
    let fill = PadMode::Constant(Scalar::float(DType::F64, c.node.float("value", 0.0)?));
    let mode = pad_mode(c.node)?.or(value.map(PadMode::Value)).unwrap_or(fill);
    if let Some(list) = c.data_list(1) {
        let pairs = paired(&c.graph.list_items(list)?, axes.len())?;
        return Ok(axes.into_iter().zip(pairs).try_fold(x, |x, (axis, pair)| c.graph.pad_by(x, axis, pair, mode))?);
    }
    let mut pads = vec![[Sym::default(), Sym::default()]; rank];
    for (&axis, pair) in axes.iter().zip(paired(&c.required_list("pads", 1)?, axes.len())?) {
        pads[axis] = pair;
    }
    Ok(c.graph.pad(x, &pads, mode)?)
}

/// Each axis's count before and after, from all of the former and then all of the latter.
fn paired<T: Clone>(counts: &[T], axes: usize) -> Result<Vec<[T; 2]>> {
    ensure!(counts.len() == 2 * axes, "it has {} pads, but needs two for each of {axes} axes", counts.len());
    Ok((0..axes).map(|i| [counts[i].clone(), counts[axes + i].clone()]).collect())
}

fn triangle(c: &mut Call) -> Result<NodeId> {
    let diagonal = c.optional(1).map_or_else(|| c.graph.scalar(Scalar::int(DType::I64, 0)), Ok)?;
    Ok(c.graph.triangle(c.input(0)?, diagonal, c.node.int("upper", 1)? != 0)?)
}

/// A negative index counts from the end if `wrap`, and otherwise is outside.
pub fn one_hot(c: &mut Call, wrap: bool) -> Result<NodeId> {
    let mut shape = c.shape()?;
    let (axis, depth) = (axis(c.node.int("axis", -1)?, shape.len() + 1)?, c.count("depth", 1)?);
    let indices = c.graph.cast(c.input(0)?, DType::I64)?;
    let indices = c.graph.unsqueeze(indices, &[axis])?;
    let size = c.graph.extent_value(&depth, DType::I64)?;
    shape.insert(axis, depth);
    let places = c.graph.counting(&shape, axis, DType::I64)?;
    let indices = if wrap { of(indices).below(0.0).select(of(indices) + size, indices) } else { of(indices) };
    let values = c.graph.reshape(c.input(2)?, &[2])?;
    let values = c.graph.split(values, 0, &[1.into(), 1.into()])?;
    Ok(c.graph.compute(indices.equals(places).select(values[1], values[0]))?)
}

fn centre(c: &mut Call) -> Result<NodeId> {
    let (shape, sizes) = (c.shape()?, c.required_list("shape", 1)?);
    let axes = c.axes(usize::MAX, shape.len())?.unwrap_or_else(|| (0..shape.len()).collect());
    ensure!(axes.len() == sizes.len(), "it has {} sizes for {} axes", sizes.len(), axes.len());
    let mut pads = vec![[Sym::default(), Sym::default()]; shape.len()];
    for (&axis, size) in axes.iter().zip(sizes) {
        let more = size - &shape[axis];
        let before = more.greater(0) / 2 - (-more.clone()).greater(0) / 2;
        pads[axis] = [before.clone(), more - before];
    }
    Ok(c.graph.pad(c.input(0)?, &pads, PadMode::Constant(Scalar::int(DType::I64, 0)))?)
}
