//! The order of a plan's steps, where data decides it or decides a size.
//!
//! A flow is a flat list with jumps, so nothing that reads one recurses. Its only registers are dimensions: those that
//! no input gives start each run at zero, and are read from the device or set from one another.

use crate::sym::{Atom, MAX_DIM};
use crate::{BindError, BufferId, Requirement, Signature, Sym};
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flow {
    /// Launches these steps. Each buffer that they use first grows to its size now, and keeps what it holds.
    Run(Range<usize>),
    /// Gives each dimension one of the `i64`s at the start of the buffer. `node` is who asked, for messages.
    Read {
        buffer: BufferId,
        dims: Vec<usize>,
        node: String,
    },
    /// Copies the start of one buffer into another at `offset`. That grows as it must, and keeps what lies before.
    Copy {
        from: BufferId,
        to: BufferId,
        offset: Sym,
        bytes: Sym,
    },
    /// Sets these dimensions, all at once.
    Set(Vec<(usize, Sym)>),
    Require(Requirement),
    /// Goes on at that position, which may be the end, unless the value is positive.
    Jump {
        unless: Sym,
        to: usize,
    },
}

/// What holds the buffers and does the steps of a flow: a device, or the reference interpreter.
pub trait Walker {
    type Error: From<BindError>;

    fn run(&mut self, steps: Range<usize>, dims: &[i64]) -> Result<(), Self::Error>;

    fn read(&mut self, buffer: BufferId, bytes: &mut [u8]) -> Result<(), Self::Error>;

    /// `place` is not empty.
    fn copy(&mut self, from: BufferId, to: BufferId, place: Range<usize>) -> Result<(), Self::Error>;

    /// Follows a flow to its end. `dims` starts as [`Signature::bind`] gives it.
    fn walk(&mut self, flow: &[Flow], signature: &Signature, dims: &mut [i64]) -> Result<(), Self::Error> {
        let mut next = 0;
        while let Some(instruction) = flow.get(next) {
            next += 1;
            match instruction {
                Flow::Run(steps) => self.run(steps.clone(), dims)?,
                Flow::Read { buffer, dims: targets, node } => {
                    let mut values = vec![[0; size_of::<i64>()]; targets.len()];
                    self.read(*buffer, values.as_flattened_mut())?;
                    for (&dim, bytes) in targets.iter().zip(values) {
                        dims[dim] = size(i64::from_le_bytes(bytes), node)?;
                    }
                }
                Flow::Copy { from, to, offset, bytes } => {
                    let [offset, bytes] = [offset, bytes].map(|value| value.eval(dims).max(0) as usize);
                    if bytes > 0 {
                        self.copy(*from, *to, offset..offset.saturating_add(bytes))?;
                    }
                }
                Flow::Set(values) => {
                    let results: Vec<_> = values.iter().map(|(_, value)| value.eval(dims)).collect();
                    for (&(dim, _), result) in values.iter().zip(results) {
                        dims[dim] = size(result, &signature.dims[dim])?;
                    }
                }
                Flow::Require(need) => signature.check(need, dims)?,
                Flow::Jump { unless, .. } if unless.eval(dims) > 0 => {}
                Flow::Jump { to, .. } => next = *to,
            }
        }
        Ok(())
    }
}

/// Every proof about a dimension assumes this range.
fn size(value: i64, whose: &str) -> Result<i64, BindError> {
    if (0..=MAX_DIM).contains(&value) {
        return Ok(value);
    }
    let message = format!("these inputs give {whose} a size of {value}; expected 0 to {MAX_DIM}");
    Err(BindError { message, help: None })
}

impl Signature {
    /// Whether a size is known from the shapes of the inputs alone, and so before a run.
    pub fn gives(&self, size: &Sym) -> bool {
        let is_given = |dim| self.inputs.iter().flat_map(|port| &port.shape).any(|extent| extent.as_dim() == Some(dim));
        !size.mentions(&|atom| matches!(atom, Atom::Dim(dim) if !is_given(*dim)))
    }
}
