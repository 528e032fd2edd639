//! Operators whose kernels the user writes, once, in a small dialect of C.

mod body;
#[rustfmt::skip]
pub mod dialect;
mod division;

pub use body::Body;
pub use division::Division;

use crate::error::{Result, ensure};
use crate::{Builder, Error, Kind, NodeId, Origin};
use std::fmt;
use std::sync::Arc;
use tensmith_plan::{DType, Scalar, Sym};

/// One use of a body.
#[derive(Clone, Debug, PartialEq)]
pub struct Custom {
    pub body: Arc<Body>,
    /// Each is `I64` or `F64`.
    pub parameters: Vec<(String, Scalar)>,
    /// The dtype and shape of each output.
    pub results: Vec<(DType, Vec<Sym>)>,
    /// The body runs once for each index of this shape.
    pub grid: Vec<Sym>,
    /// Whether an index outside its argument fails the run.
    pub checked: bool,
    /// Whether the outputs start as zeros.
    pub zeroed: bool,
    pub gradient: Option<Gradient>,
}

/// Given the operands, the results and the results' gradients in one list, adds a gradient, or none, for each operand.
type Rule = dyn Fn(&mut Builder, &[NodeId]) -> Result<Vec<Option<NodeId>>> + Send + Sync;

/// It is called only with the builder that the operator was added to, so it may hold that builder's nodes.
#[derive(Clone)]
pub struct Gradient(pub Arc<Rule>);

/// It has no bearing on what a finished graph computes.
impl PartialEq for Gradient {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Gradient {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Gradient")
    }
}

/// The dtype that a body sees in place of one that C lacks.
fn seen(dtype: DType) -> DType {
    match dtype {
        DType::Bool => DType::U8,
        _ if dtype.is_float() && dtype.size() < 4 => DType::F32,
        _ => dtype.computed(),
    }
}

impl Builder {
    /// The results of a custom operator.
    pub fn custom(&mut self, mut custom: Custom, operands: &[NodeId]) -> Result<Vec<NodeId>> {
        let body = custom.body.clone();
        let (name, (inputs, outputs)) = (&body.name, body.arguments.split_at(body.inputs));
        ensure!(operands.len() == inputs.len(), "{name} takes {} inputs, not {}", inputs.len(), operands.len());
        let given = custom.results.len();
        ensure!(given == outputs.len(), "{name} has {} outputs, but its shape rule gave {given}", outputs.len());
        custom.parameters.iter().try_for_each(|(parameter, _)| body.check_name(parameter))?;
        self.check_size(DType::U8, &custom.grid)?;
        for extent in custom.results.iter().flat_map(|(_, shape)| shape).chain(&custom.grid) {
            self.require(0, extent, &|b| format!("give {name} the extent {}", b.text(extent)))?;
        }
        let wanted: Vec<_> =
            custom.results.iter_mut().map(|(dtype, _)| std::mem::replace(dtype, seen(*dtype))).collect();
        for &argument in &body.added {
            let (output, dtype) = (&body.arguments[argument], custom.results[argument - inputs.len()].0);
            ensure!(dtype.size() >= 4, "add_to needs elements of 32 or 64 bits, but {output} of {name} is {dtype}");
        }
        let outer = [operands.iter().map(|&x| self.dtype(x)).collect(), wanted.clone(), wanted.clone()].concat();
        custom.gradient = custom.gradient.map(|gradient| gradient.taking(outer));

        // A bool is already a byte in memory.
        let widen = |&x: &NodeId| if self.dtype(x) == DType::Bool { Ok(x) } else { self.cast(x, seen(self.dtype(x))) };
        let operands = operands.iter().map(widen).collect::<Result<Vec<_>>>()?;
        self.set_origin(Some(Origin { operator: name.clone(), name: String::new() }));
        let (results, (dtype, shape)) = (custom.results.clone(), custom.results[0].clone());
        let mut nodes = vec![self.push(Kind::Custom(Arc::new(custom)), &operands, dtype, shape)?];
        for (number, (dtype, shape)) in results.into_iter().enumerate().skip(1) {
            nodes.push(self.push(Kind::Sibling(number), &nodes[..1], dtype, shape)?);
        }
        nodes.into_iter().zip(wanted).map(|(node, dtype)| self.cast(node, dtype)).collect()
    }

    /// The gradient, if any, of each operand of the custom node `y`. `found` has those of nodes, by number, so far.
    pub(crate) fn custom_gradients(
        &mut self,
        custom: &Custom,
        y: NodeId,
        found: &[Option<NodeId>],
    ) -> Result<Vec<Option<NodeId>>> {
        // A node's siblings were added straight after it.
        let (results, operands) = (y..y + custom.results.len(), self.node(y).inputs.clone());
        let gradient_of = |result: NodeId| found.get(result).copied().flatten();
        if results.clone().all(|result| gradient_of(result).is_none()) {
            return Ok(Vec::new());
        }
        let lacking = || Error(format!("the operator {} has no gradient, or none of this order", custom.body.name));
        let (Gradient(rule), mut nodes) = (custom.gradient.as_ref().ok_or_else(lacking)?, operands.clone());
        nodes.extend(results.clone());
        for result in results {
            let zero = self.scalar(Scalar::int(self.dtype(result), 0))?;
            nodes.push(self.broadcast(gradient_of(result).unwrap_or(zero), &self.shape(result))?);
        }
        let parts = rule(self, &nodes)?.into_iter().zip(operands);
        parts.map(|(part, x)| part.map(|part| self.cast(part, self.dtype(x))).transpose()).collect()
    }
}

impl Gradient {
    /// The same rule, with what it is given first cast to these dtypes.
    fn taking(self, dtypes: Vec<DType>) -> Self {
        Self(Arc::new(move |builder, nodes| {
            let cast = nodes.iter().zip(&dtypes).map(|(&node, &dtype)| builder.cast(node, dtype));
            let nodes = cast.collect::<Result<Vec<_>>>()?;
            (self.0)(builder, &nodes)
        }))
    }
}
