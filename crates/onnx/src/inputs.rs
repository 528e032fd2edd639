//! A model's inputs and their free dimensions.

use crate::error::{Error, Result, ensure};
use crate::file::dtype;
use crate::file::proto::{Dimension, ValueInfoProto};
use crate::limits::{MAX_FREE_DIMS, MAX_RANK};
use std::collections::HashSet;
use tensmith_graph::{Builder, NodeId};
use tensmith_plan::Sym;

/// Gives each free dimension a name, in place, and refuses a pin that names none of them.
pub fn name_dimensions(mut inputs: Vec<&mut ValueInfoProto>, pins: &[(String, usize)]) -> Result<()> {
    let mut taken: HashSet<_> =
        inputs.iter_mut().flat_map(|input| dimensions(input).iter()).map(|dim| dim.dim_param.clone()).collect();
    let mut known = Vec::new();
    for input in inputs {
        let prefix = input.name.clone();
        let rank = dimensions(input).len();
        ensure!(rank <= MAX_RANK, "input {prefix:?} has {rank} axes, but the limit is {MAX_RANK}");
        for (axis, dim) in dimensions(input).iter_mut().enumerate() {
            dim.dim_value = dim.dim_value.filter(|&extent| extent >= 0);
            if dim.dim_value.is_some() {
                continue;
            }
            // These all mean "any", so two of them need not be equal.
            if matches!(dim.dim_param.as_str(), "" | "?" | "-1" | "None") {
                dim.dim_param = format!("{prefix}_{axis}");
                while !taken.insert(dim.dim_param.clone()) {
                    dim.dim_param.push('_');
                }
            }
            if !known.contains(&dim.dim_param) {
                known.push(dim.dim_param.clone());
            }
            let few = known.len() <= MAX_FREE_DIMS + pins.len();
            ensure!(few, "the model has more free dimensions than the limit of {MAX_FREE_DIMS}");
        }
    }
    let Some((name, _)) = pins.iter().find(|(name, _)| !known.contains(name)) else { return Ok(()) };
    let names: Vec<_> = known.iter().map(|name| format!("{name:?}")).collect();
    let has =
        if names.is_empty() { "all its extents are fixed".into() } else { format!("it has {}", names.join(", ")) };
    Err(Error::new(format!("the model has no free dimension named {name:?}; {has}")))
}

pub fn dimensions(input: &mut ValueInfoProto) -> &mut [Dimension] {
    let shape = input.r#type.as_mut().and_then(|kind| kind.tensor_type.as_mut()?.shape.as_mut());
    shape.map_or(&mut [], |shape| &mut shape.dim)
}

/// Adds an input whose dimensions have been named.
pub fn declare(builder: &mut Builder, input: &ValueInfoProto, pins: &[(String, usize)]) -> Result<NodeId> {
    let kind = input.r#type.as_ref().and_then(|kind| kind.tensor_type.as_ref());
    let (code, shape) = kind
        .and_then(|kind| Some((kind.elem_type, kind.shape.as_ref()?)))
        .ok_or_else(|| Error::new("it has no shape"))?;
    let dtype = dtype::from_code(code)?;
    let extent = |dim: &Dimension| match (dim.dim_value, pins.iter().rfind(|(name, _)| *name == dim.dim_param)) {
        (Some(extent), _) => Sym::from(extent),
        (None, Some(&(_, extent))) => extent.into(),
        (None, None) => builder.dim(&dim.dim_param),
    };
    let shape: Vec<_> = shape.dim.iter().map(extent).collect();
    Ok(builder.input(&input.name, dtype, &shape)?)
}
