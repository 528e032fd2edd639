//! A plan apart from its weights, so that they can be streamed or mapped rather than serialized.

use crate::{BufferId, Plan, Role, Tensor};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    /// The buffers that held constants are marked as scratch.
    plan: Plan,
    constants: Vec<BufferId>,
}

impl Plan {
    /// Moves the constants out, in the order of their buffers.
    pub fn split(mut self) -> (Outline, Vec<Tensor>) {
        let (mut constants, mut tensors) = (Vec::new(), Vec::new());
        for (id, buffer) in self.buffers.iter_mut().enumerate() {
            match std::mem::replace(&mut buffer.role, Role::Scratch) {
                Role::Constant(tensor) => {
                    constants.push(id);
                    tensors.push(tensor);
                }
                role => buffer.role = role,
            }
        }
        (Outline { plan: self, constants }, tensors)
    }
}

impl Outline {
    /// The reverse of [`Plan::split`], or `None` if the tensors do not each have a place of their own.
    pub fn join(mut self, tensors: Vec<Tensor>) -> Option<Plan> {
        if tensors.len() != self.constants.len() {
            return None;
        }
        for (id, tensor) in self.constants.into_iter().zip(tensors) {
            let buffer = self.plan.buffers.get_mut(id).filter(|buffer| matches!(buffer.role, Role::Scratch))?;
            buffer.role = Role::Constant(tensor);
        }
        Some(self.plan)
    }
}
