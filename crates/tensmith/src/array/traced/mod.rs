//! A function that has been recorded for arguments of some types.

mod export;
mod recording;
mod replay;

use super::{Array, Device, Spec, trace};
use crate::{Error, Result};
use recording::Recording;
use std::fmt;
use std::sync::Arc;
use tensmith_codegen::Schedule;

/// A function that has been run once, on stand-ins for its arguments, and recorded. [`Jit`](super::Jit) keeps these.
///
/// Its numbers and fixed extents are compiled in. The arrays that it uses besides its arguments are kept, with the
/// values that they had. Clones share the kernels.
#[derive(Clone)]
pub struct Traced {
    recording: Arc<Recording>,
    pub(super) schedule: Schedule,
}

impl Traced {
    /// Runs `function` on stand-ins of these types. They have no elements, so it cannot branch on them.
    pub fn new<E: From<Error>>(
        parameters: &[Spec],
        device: &Device,
        function: impl FnOnce(&[Array]) -> Result<Vec<Array>, E>,
    ) -> Result<Self, E> {
        let recording = Recording::new(parameters, device, function)?;
        Ok(Self { schedule: recording.function.schedule(), recording: Arc::new(recording) })
    }

    /// What it takes.
    pub fn parameters(&self) -> &[Spec] {
        &self.recording.parameters
    }

    /// What it gives.
    pub fn results(&self) -> &[Spec] {
        &self.recording.results
    }

    /// Where it runs.
    pub fn device(&self) -> &Device {
        &self.recording.device
    }

    /// Whether it may be kept and called later. It may not if it uses an array of a trace that it was made in.
    #[doc(hidden)]
    pub fn is_reusable(&self) -> bool {
        !self.recording.captured.iter().any(Array::is_traced)
    }

    /// Evaluates the arguments and runs it. Within another traced function, it becomes part of that one.
    pub fn call(&self, arguments: &[Array]) -> Result<Vec<Array>> {
        let results = self.pending(arguments)?;
        if trace::current() == 0 {
            super::evaluate(&results)?;
        }
        Ok(results)
    }
}

impl fmt::Debug for Traced {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Traced({:?} -> {:?} on {})", self.parameters(), self.results(), self.device())
    }
}
