//! Work on tensors that stay on the server's device. It is new in version 2.

use super::PlanId;
use serde::{Deserialize, Serialize};
use tensmith_plan::TensorType;
use tensmith_runtime::{Argument, Dispatch, Sources};

/// Stands for a tensor, on one connection. The client picks it, and so need not wait to use it.
pub(crate) type TensorId = u64;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Job {
    /// For a request that only frees.
    Nothing,
    /// Makes a tensor with memory of its own.
    Copy(Operand, TensorId),
    Zeros(TensorType, TensorId),
    Get(TensorId),
    Wait,
    Call {
        plan: PlanId,
        inputs: Vec<Operand>,
        outputs: Vec<TensorId>,
    },
    /// A program's id is one of the plans', and is unloaded in the same way.
    Build(Box<Sources>),
    Launch {
        program: PlanId,
        dispatch: Dispatch,
        arguments: Vec<Argument<Operand>>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Operand {
    /// Under this shape.
    Held(TensorId, Vec<usize>),
    /// The next of the request's own tensors.
    Sent,
}
