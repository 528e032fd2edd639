//! Operators that make a tensor without reading one's values.

use super::{Operator, row};
use crate::call::Call;
use crate::error::{Error, Result, ensure};
use tensmith_graph::{NodeId, of};
use tensmith_plan::{DType, Scalar, Sym, Tensor};

pub const TABLE: &[Operator] = &[
    row("Constant", 0, "sparse_value value value_float value_floats value_int value_ints", constant)
        .limits("No strings."),
    row("ConstantOfShape", 1, "value", constant_of_shape),
    row("EyeLike", 1, "dtype k", eye),
    row("Range", 3, "stash_type", |c| Ok(c.graph.range(c.input(0)?, c.input(1)?, c.input(2)?)?)),
    row("Shape", 1, "start end", shape),
    row("Size", 1, "", |c| Ok(c.graph.extent_value(&Sym::product(&c.shape()?), DType::I64)?)),
];

fn constant(c: &mut Call) -> Result<NodeId> {
    let tensor = if let Some(value) = c.node.optional_float("value_float")? {
        Tensor::from_slice(&[], &[value as f32])
    } else if let Some(value) = c.node.optional_int("value_int")? {
        Tensor::from_slice(&[], &[value])
    } else if let Some(values) = c.node.floats("value_floats")? {
        Tensor::from_slice(&[values.len()], values)
    } else if let Some(values) = c.node.many_ints("value_ints")? {
        Tensor::from_slice(&[values.len()], values)
    } else {
        return c.tensor("value").or(c.tensor("sparse_value")).ok_or_else(|| Error::new("it has no value"));
    };
    Ok(c.graph.constant(tensor?)?)
}

fn constant_of_shape(c: &mut Call) -> Result<NodeId> {
    let value = match c.tensor("value") {
        Some(value) => c.graph.without_axes(value)?,
        None => c.graph.scalar(Scalar::int(DType::F32, 0))?,
    };
    let shape = c.required_sizes("shape", 0)?;
    Ok(c.graph.broadcast(value, &shape)?)
}

fn shape(c: &mut Call) -> Result<NodeId> {
    let shape = c.shape()?;
    let rank = shape.len() as i64;
    let bound = |value: i64| (if value < 0 { value + rank } else { value }).clamp(0, rank) as usize;
    let (start, end) = (bound(c.node.int("start", 0)?), bound(c.node.int("end", rank)?));
    Ok(c.graph.extent_vector(&shape[start..end.max(start)])?)
}

fn eye(c: &mut Call) -> Result<NodeId> {
    let (x, shape) = (c.input(0)?, c.shape()?);
    ensure!(shape.len() == 2, "it takes a matrix, not a tensor of shape {}", c.graph.describe(x));
    let height = c.graph.iota(&shape, |i| &i[1] - &i[0])?;
    let dtype = c.node.dtype("dtype")?.unwrap_or(c.graph.dtype(x));
    Ok(c.graph.compute(of(height).equals(c.node.int("k", 0)? as f64).cast(dtype))?)
}
