//! Parts of one axis.

use crate::error::{Result, ensure};
use crate::{Builder, NodeId};
use tensmith_plan::Sym;
use tensmith_plan::sym::MAX_DIM;

impl Builder {
    /// Every `step`th element from `start` up to but not including `end`. A negative bound counts from the end, and one
    /// outside the axis is moved to its edge.
    pub fn slice(
        &mut self,
        x: NodeId,
        axis: usize,
        start: impl Into<Sym>,
        end: impl Into<Sym>,
        step: i64,
    ) -> Result<NodeId> {
        ensure!(step != 0, "the step of a slice must not be zero");
        let (extent, step) = (self.extent(x, axis)?, step.clamp(-MAX_DIM, MAX_DIM));
        let (first, last) = if step > 0 { (0, extent.clone()) } else { (-1, &extent - 1) };
        let (start, end): (Sym, Sym) = (start.into(), end.into());
        // Otherwise `x[:1]` and `x[-1:]` would have the extent min(1, n), which does not broadcast.
        let takes_one = if step > 0 { start.is(-1) || end.is(1) } else { start.is(-1) && end.is(-2) };
        if takes_one && extent.as_const().is_none() {
            self.require(1, &extent, &|builder| format!("take an end of axis {axis} of {}", builder.describe(x)))?;
        }
        let start = if step < 0 && start.is(-1) { last.clone() } else { self.slice_bound(start, &extent, 0, &last)? };
        let end = self.slice_bound(end, &extent, first, &last)?;
        let span = self.greater(&((end - &start) * step.signum()), &0.into());
        self.remap(x, axis, span.ceil_div(step.abs()), |i| i * step + start)
    }

    /// The bound as a position in `first..=last`.
    fn slice_bound(&mut self, bound: Sym, extent: &Sym, first: i64, last: &Sym) -> Result<Sym> {
        let to = &|_: &Self| "find the bounds of a slice".to_string();
        let free = extent.as_const().is_none();
        let position = match bound.as_const() {
            // Exporters write "to the edge" as the limit of a 32-bit or 64-bit integer.
            Some(far) if far.unsigned_abs() >= if free { i32::MAX as u64 } else { 2 * MAX_DIM as u64 } => {
                if far.unsigned_abs() < MAX_DIM as u64 {
                    self.require(extent, far.abs() - 1, to)?;
                }
                return Ok(if far > 0 { last.clone() } else { self.lesser(&first.into(), last) });
            }
            Some(..0) => extent + bound,
            Some(_) => bound,
            None if bound.range().1 <= 0 => {
                self.require(&bound, -1, to)?;
                extent + bound
            }
            None => {
                self.require(0, &bound, to)?;
                bound
            }
        };
        Ok(self.lesser(&self.greater(&position, &first.into()), last))
    }

    /// Cuts an axis into parts of these extents.
    pub fn split(&mut self, x: NodeId, axis: usize, extents: &[Sym]) -> Result<Vec<NodeId>> {
        let to = &|builder: &Self| format!("split axis {axis} of {} into {} parts", builder.describe(x), extents.len());
        let total = extents.iter().fold(Sym::default(), |total, extent| total + extent);
        self.unify(&total, &self.extent(x, axis)?, to)?;
        let mut start = Sym::default();
        let mut parts = Vec::new();
        for extent in extents {
            self.require(0, extent, to)?;
            parts.push(self.remap(x, axis, extent.clone(), |i| i + &start)?);
            start = start + extent;
        }
        Ok(parts)
    }
}
