//! A plan apart from its weights and its built code, so that they can be streamed or mapped rather than serialized.

use crate::{BufferId, Code, CodeKind, Plan, Role, Tensor};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    /// The buffers that held constants are marked as scratch.
    plan: Plan,
    constants: Vec<BufferId>,
    code: Vec<CodeKind>,
}

impl Plan {
    /// Moves the constants out, in the order of their buffers, and after them the built code.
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
        let code = self.code.iter().map(|code| code.kind).collect();
        tensors.extend(self.code.drain(..).map(|code| code.bytes));
        (Outline { plan: self, constants, code }, tensors)
    }
}

impl Outline {
    /// The reverse of [`Plan::split`], or `None` if the tensors do not each have a place of their own.
    pub fn join(mut self, mut tensors: Vec<Tensor>) -> Option<Plan> {
        if tensors.len() != self.constants.len() + self.code.len() {
            return None;
        }
        let code = self.code.into_iter().zip(tensors.split_off(self.constants.len()));
        self.plan.code = code.map(|(kind, bytes)| Code { kind, bytes }).collect();
        for (id, tensor) in self.constants.into_iter().zip(tensors) {
            let buffer = self.plan.buffers.get_mut(id).filter(|buffer| matches!(buffer.role, Role::Scratch))?;
            buffer.role = Role::Constant(tensor);
        }
        Some(self.plan)
    }
}
