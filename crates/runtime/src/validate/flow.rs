//! The checks on a plan's flow.

use super::Check;
use tensmith_plan::{Flow, Plan, Role, Sym};

pub(super) fn check(plan: &Plan) -> Check {
    let role = |id: &usize| plan.buffers.get(*id).map(|buffer| &buffer.role);
    let is_source = |id: &usize| matches!(role(id), Some(Role::Input(_) | Role::Output(_) | Role::Scratch));
    // The inputs' buffers were sized by their dimensions, so those must not change.
    let is_settable = |&dim: &usize| dim < plan.signature.dims.len() && !plan.signature.gives(&Sym::dim(dim));
    let is_sound = |instruction: &Flow| match instruction {
        Flow::Run(steps) => plan.steps.get(steps.clone()).is_some(),
        Flow::Read { buffer, dims, .. } => is_source(buffer) && dims.iter().all(is_settable),
        Flow::Copy { from, to, .. } => is_source(from) && from != to && matches!(role(to), Some(Role::Scratch)),
        Flow::Set(values) => values.iter().all(|(dim, _)| is_settable(dim)),
        Flow::Require(_) => true,
        Flow::Jump { to, .. } => *to <= plan.flow.len(),
    };
    match plan.flow.iter().position(|instruction| !is_sound(instruction)) {
        Some(at) => {
            Err(format!("instruction {at} of its flow names a step, a buffer, a dimension or a place that it may not"))
        }
        None => Ok(()),
    }
}
