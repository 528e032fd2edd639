//! Joining tensors.

use crate::error::{Result, ensure};
use crate::{Builder, Kind, NodeId};
use tensmith_plan::Sym;

/// The most inputs of one node. A kernel has few arguments, and tests each input in turn.
const MAX_PARTS: usize = 8;

impl Builder {
    /// The parts end to end along an axis.
    pub fn concat(&mut self, parts: &[NodeId], axis: usize) -> Result<NodeId> {
        ensure!(!parts.is_empty(), "there is nothing to concatenate");
        let (first, dtype) = (parts[0], self.dtype(parts[0]));
        let mut shape = self.shape(first);
        for &part in parts {
            let to = &|b: &Self| format!("join {} and {} along axis {axis}", b.describe(first), b.describe(part));
            ensure!(self.dtype(part) == dtype, "cannot join {dtype} and {}", self.dtype(part));
            ensure!(self.rank(part) == shape.len() && axis < shape.len(), "cannot {}", to(self));
            for (other, extent) in self.shape(part).iter().enumerate().filter(|&(other, _)| other != axis) {
                shape[other] = self.unify(&shape[other], extent, to)?;
            }
        }
        let mut level = Vec::new();
        for &part in parts {
            shape[axis] = self.extent(part, axis)?;
            if !shape[axis].is(0) {
                level.push(self.view(part, shape.clone(), Sym::vars(&shape))?);
            }
        }
        while level.len() > 1 {
            level = level.chunks(MAX_PARTS).map(|group| self.join(group, axis)).collect::<Result<_>>()?;
        }
        Ok(level.pop().unwrap_or(first))
    }

    fn join(&mut self, parts: &[NodeId], axis: usize) -> Result<NodeId> {
        if let [only] = parts {
            return Ok(*only);
        }
        let mut shape = self.shape(parts[0]);
        shape[axis] = parts.iter().fold(Sym::default(), |total, &part| total + &self.shape(part)[axis]);
        self.push(Kind::Concat { axis }, parts, self.dtype(parts[0]), shape)
    }
}
