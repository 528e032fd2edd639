//! Gradients of functions on arrays.

use super::operation::{Lowered, Operation};
use super::term::Type;
use super::trace::Trace;
use super::{Array, evaluate, size};
use crate::{Error, ErrorKind, Result};
use tensmith_graph::{Builder, NodeId};

/// What [`differentiate`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Differentiated {
    /// The function's value.
    pub value: Array,
    /// Its gradient with respect to each argument, with that argument's shape and dtype.
    pub gradients: Vec<Array>,
    /// The function's other results.
    pub auxiliary: Vec<Array>,
}

/// The function that gives the gradient of `function` with respect to each of its arguments.
///
/// The arguments must be floats, and the result one float with no axes. Arrays that `function` captures count as
/// constants. The gradient may be differentiated again, and traced. It is evaluated at once, so that a loop of steps
/// compiles one step.
///
/// ```
/// use tensmith::array::grad;
/// use tensmith::{Array, DType, Device};
///
/// let x = Array::scalar(2.0, DType::F32, &Device::new("cpu")?)?;
/// let slope = grad(|x| x[0].square()? * &x[0]);
/// let curvature = grad(|x| Ok(slope(x)?.remove(0)));
/// assert_eq!(slope(&[x.clone()])?[0].to_vec::<f32>()?, [12.0]);
/// assert_eq!(curvature(&[x])?[0].to_vec::<f32>()?, [12.0]);
/// # Ok::<(), tensmith::Error>(())
/// ```
pub fn grad(function: impl Fn(&[Array]) -> Result<Array>) -> impl Fn(&[Array]) -> Result<Vec<Array>> {
    move |arguments| {
        let found = differentiate(arguments, |parameters| Ok::<_, Error>((function(parameters)?, Vec::new())))?;
        evaluate(&found.gradients)?;
        Ok(found.gradients)
    }
}

/// As [`grad`], with the function's value too, which then costs almost nothing.
pub fn value_and_grad(
    function: impl Fn(&[Array]) -> Result<Array>,
) -> impl Fn(&[Array]) -> Result<(Array, Vec<Array>)> {
    move |arguments| {
        let found = differentiate(arguments, |parameters| Ok::<_, Error>((function(parameters)?, Vec::new())))?;
        evaluate(found.gradients.iter().chain([&found.value]))?;
        Ok((found.value, found.gradients))
    }
}

/// Calls `function` once, and finds its value and gradients. It gives the value and any further results, which are not
/// differentiated.
///
/// Nothing is computed yet. Pass all that is wanted to one [`evaluate`], or each would run the function afresh.
pub fn differentiate<E: From<Error>>(
    arguments: &[Array],
    function: impl FnOnce(&[Array]) -> Result<(Array, Vec<Array>), E>,
) -> Result<Differentiated, E> {
    let trace = begin(arguments)?;
    let (value, auxiliary) = function(trace.parameters())?;
    let mut gradients = finish(trace, arguments, [vec![value], auxiliary].concat())?;
    let mut auxiliary = gradients.split_off(arguments.len());
    Ok(Differentiated { value: auxiliary.remove(0), gradients, auxiliary })
}

fn begin(arguments: &[Array]) -> Result<Trace> {
    if arguments.is_empty() {
        return Err(Error::new(ErrorKind::Usage, "a gradient needs an array to be taken with respect to"));
    } else if let Some(whole) = arguments.iter().find(|argument| !argument.dtype().is_float()) {
        let cause = format!("only floats have gradients, but an argument is an array of {}", whole.ty());
        return Err(Error::new(ErrorKind::Type, cause).with_help("convert it with astype, or do not differentiate it"));
    }
    Trace::with_values(arguments)
}

/// The gradients of the first output, and then the outputs.
fn finish(trace: Trace, arguments: &[Array], outputs: Vec<Array>) -> Result<Vec<Array>> {
    let value = &outputs[0];
    if !value.dtype().is_float() {
        let cause = format!("only a float has a gradient, but the function gives {}", value.dtype());
        return Err(Error::new(ErrorKind::Type, cause));
    } else if value.ndim() > 0 {
        let cause =
            format!("only one number has a gradient, but the function gives shape {}", size::text(value.shape()));
        return Err(Error::new(ErrorKind::Input, cause).with_help("take its sum or its mean"));
    }
    let results = arguments.iter().chain(&outputs);
    let types = results.map(|array| Type::new(array.dtype(), array.shape().to_vec())).collect();
    trace.finish(&outputs)?.apply("grad", arguments, types, (), backward)
}

fn backward(builder: &mut Builder, parameters: &[NodeId], outputs: &[NodeId], (): &()) -> Lowered<Vec<NodeId>> {
    let one = builder.extent_value(&1.into(), builder.dtype(outputs[0]))?;
    let mut results = builder.gradients(&[(outputs[0], one)], parameters)?;
    results.extend(outputs);
    Ok(results)
}

impl Array {
    /// The same values, which every gradient takes to be constant.
    pub fn stop_gradient(&self) -> Result<Array> {
        let operation = Operation::new("stop_gradient", (), |b, x, ()| b.stop_gradient(x[0]));
        operation.elementwise().free().giving(self.ty().clone()).apply(&[self])
    }
}
