//! A custom operator's gradient. The user's rule is traced at the call, and lowered if the call is differentiated.

use super::{GradientRule, heard};
use crate::array::function::Function;
use crate::array::pattern::Pattern;
use crate::array::term::Type;
use crate::array::trace::{Body, Trace};
use crate::array::{Array, size};
use crate::{Error, ErrorKind, Result};
use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use tensmith_graph::NodeId;
use tensmith_graph::custom::Gradient;
use tensmith_plan::Sym;

/// The highest derivative. A rule may call its own operator, so tracing has to stop somewhere.
const MAX_ORDER: u32 = 3;

thread_local! {
    /// How many rules this thread is inside.
    static ORDER: Cell<u32> = const { Cell::new(0) };
}

/// Leaves the rule again, even if it panics.
struct Inside;

impl Drop for Inside {
    fn drop(&mut self) {
        ORDER.set(ORDER.get() - 1);
    }
}

/// Its inputs are the operator's, its outputs, their gradients, and then what the rule captured.
pub(super) struct Recorded {
    pub function: Function,
    pub pattern: Pattern,
    /// For each input of the operator, whether the function has an output.
    given: Vec<bool>,
}

impl Hash for Recorded {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.pattern.key, &self.given).hash(state);
    }
}

/// The rule for this call, and the arrays that it captured. There is none past the highest order.
pub(super) fn record(
    name: &str,
    rule: &GradientRule,
    inputs: &[Array],
    outputs: &[Arc<Type>],
) -> Result<Option<(Recorded, Vec<Array>)>> {
    if ORDER.get() == MAX_ORDER {
        return Ok(None);
    }
    ORDER.set(ORDER.get() + 1);
    let (_inside, device) = (Inside, inputs[0].device());
    let types = inputs.iter().map(|input| Type::new(input.dtype(), input.shape().to_vec()));
    let types = types.chain(outputs.iter().chain(outputs).cloned());
    let trace = Trace::begin(types.map(|ty| (device.clone(), ty, None)), false)?;
    let (operands, rest) = trace.parameters().split_at(inputs.len());
    let gradients = heard(name, rule(operands, &rest[..outputs.len()], &rest[outputs.len()..]))?;

    let usage = |cause: String| Err(Error::new(ErrorKind::Usage, format!("the gradient rule of {name} gave {cause}")));
    if gradients.len() != inputs.len() {
        return usage(format!("{} gradients for {} inputs", gradients.len(), inputs.len()));
    }
    for (number, (gradient, input)) in gradients.iter().zip(inputs).enumerate() {
        if let Some(gradient) = gradient.as_ref().filter(|gradient| gradient.shape() != input.shape()) {
            let [got, want] = [gradient, input].map(|array| size::text(array.shape()));
            return usage(format!("shape {got} for input {number}, which has shape {want}"));
        }
    }
    let given = gradients.iter().map(Option::is_some).collect();
    let Body { function, captured } = trace.finish(&Vec::from_iter(gradients.into_iter().flatten()))?;
    Ok(Some((Recorded { pattern: Pattern::of(&function, false), function, given }, captured)))
}

impl Recorded {
    /// The rule in one graph, where these stand for what it captured, its extents and its offsets.
    pub fn bind(self: Arc<Self>, captured: Vec<NodeId>, dims: Vec<Sym>, offsets: Vec<Sym>) -> Gradient {
        Gradient(Arc::new(move |builder, nodes| {
            let shape = |shape: &[_]| self.pattern.shape(shape, &dims);
            let mut outputs = self.function.lower(builder, &[nodes, &captured].concat(), &shape, &offsets)?.into_iter();
            Ok(self.given.iter().map(|&given| given.then(|| outputs.next()).flatten()).collect())
        }))
    }
}
