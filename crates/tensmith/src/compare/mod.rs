//! Running a model on a device beside the reference interpreter, from [`Source::compare`](crate::Source::compare).

mod halves;
mod measure;
mod oracle;
mod search;

use crate::engine::Engine;
use crate::{DType, DeviceInfo, Error, ErrorKind, Options, Precision, Progress, Result};
use measure::Ruler;
use oracle::Oracle;
use tensmith_graph::Graph;
use tensmith_onnx::Traced;
use tensmith_plan::Tensor as HostTensor;

const SINGLE_TOLERANCE: f64 = 1e-3;
const HALF_TOLERANCE: f64 = 2e-2;

/// How a device's results stand beside the reference's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The device that ran the model.
    pub device: DeviceInfo,
    /// The share of a float tensor's largest finite value by which an element may differ.
    pub tolerance: f64,
    /// One for each output, in the model's order.
    pub outputs: Vec<Difference>,
    /// Where the results part. It is absent if every output is within the tolerance.
    pub culprit: Option<Culprit>,
}

/// How one tensor differs from the reference's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// The model's name for the tensor.
    pub tensor: String,
    /// The type of its elements.
    pub dtype: DType,
    /// The extent of each axis.
    pub shape: Vec<usize>,
    /// How far an element may be off. For an integer it is 0, or 1 if it was cut from a float.
    pub allowed: f64,
    /// How many elements are further off than that.
    pub wrong: usize,
    /// The element that is furthest off, unless all are equal.
    pub worst: Option<Mismatch>,
}

/// One element that differs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mismatch {
    /// Its position on each axis.
    pub index: Vec<usize>,
    /// The device's value, as text so that it is exact for any dtype.
    pub got: String,
    /// The reference's value.
    pub expected: String,
    /// The distance between them. It is infinite where only one is finite.
    pub by: f64,
}

/// The first of a model's nodes whose result differs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Culprit {
    /// Such as "Conv".
    pub operator: String,
    /// The node's name, or its first output's if it has none.
    pub name: String,
    /// Its result.
    pub difference: Difference,
    /// Present if the cause is a value too large for `f16`.
    pub overflow: Option<Overflow>,
}

/// A tensor that is kept as `f16` although its values pass 65504.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Overflow {
    /// Which of the node's tensors, for people: such as "its result" or "its weights".
    pub tensor: String,
    /// The largest finite magnitude that the reference has there.
    pub largest: f64,
}

/// A model as it was imported, and the inputs to compare it on.
pub(crate) struct Case<'a> {
    pub graph: &'a Graph,
    pub traced: &'a [Traced],
    pub inputs: &'a [HostTensor],
    pub options: &'a Options,
}

/// The tolerance that was asked for, if it is sound, or else the one that suits the model's precision.
pub(crate) fn tolerance(asked: Option<f64>, graph: &Graph, options: &Options) -> Result<f64> {
    let has_halves = graph.nodes.iter().any(|node| node.dtype == tensmith_plan::DType::F16);
    match asked {
        Some(tolerance) if tolerance.is_finite() && tolerance >= 0.0 => Ok(tolerance),
        Some(tolerance) => {
            Err(Error::new(ErrorKind::Usage, format!("the tolerance is {tolerance}; expected 0 or more, such as 1e-3")))
        }
        None if has_halves || options.precision == Precision::F16 => Ok(HALF_TOLERANCE),
        None => Ok(SINGLE_TOLERANCE),
    }
}

/// `engine` holds the whole model, and is left holding some part of it.
pub(crate) fn compare(case: &Case, engine: &mut Engine, device: DeviceInfo, tolerance: f64) -> Result<Comparison> {
    let Case { graph, inputs, options, .. } = *case;
    let got = engine.run(inputs)?;
    options.report(Progress::Interpreting);
    let (oracle, expected) = Oracle::run(case)?;
    let ruler = Ruler::new(graph, tolerance);
    let outputs: Vec<_> = (graph.signature.outputs.iter().zip(&graph.outputs).zip(got.into_iter().zip(expected)))
        .map(|((port, &node), (got, expected))| ruler.measure(&port.name, node, &got, &expected))
        .collect();
    let wrong = graph.outputs.iter().zip(&outputs).filter(|(_, output)| output.wrong > 0);
    let culprit = (wrong.min_by_key(|(node, _)| **node))
        .map(|(&node, output)| search::first_culprit(case, engine, &oracle, &ruler, node, output.clone()))
        .transpose()?;
    Ok(Comparison { device, tolerance, outputs, culprit })
}
