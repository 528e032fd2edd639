//! Shrinking with a filter that is stretched to cover every input element.

use super::tables::{cubic_far, cubic_near};
use super::{Interpolation, Resize, Stretch};
use crate::error::Result;
use crate::ops::{Formula, of};
use crate::{Builder, NodeId, Op, Reducer};
use tensmith_plan::{DType, Sym};

impl Builder {
    /// Resizes one axis of `x`, which is a wide float. `source` has each output's coordinate in the input.
    pub(super) fn filtered(&mut self, x: NodeId, stretch: &Stretch, source: NodeId, how: &Resize) -> Result<NodeId> {
        let Stretch { axis, from, to, .. } = stretch;
        let radius: i64 = if how.interpolation == Interpolation::Linear { 1 } else { 2 };
        let reach = match stretch.scale {
            Some(scale) => {
                Sym::from((radius as f64 / f64::from(scale.min(1.0))).ceil().min(f64::from(i32::MAX)) as i64)
            }
            None => (from * radius).ceil_div(to.greater(1)).greater(radius),
        };
        let table = [to.clone(), &reach * 2];
        let steps = self.iota(&table, |i| &i[1] + 1 - &reach)?;
        let source = self.place(source, table.to_vec(), [0])?;
        let at = self.compute(of(source).then(Op::Floor) + of(steps).cast(DType::F32))?;
        let scale = self.scale_of(stretch)?;
        let distance = self.compute((of(at) - source).then(Op::Abs) * of(scale).with(Op::Min, 1.0))?;
        let mut weight: Formula = match how.interpolation {
            Interpolation::Cubic { a } => {
                let (near, far) = (cubic_near(of(distance), a), cubic_far(of(distance), a));
                of(distance).below(1.0).select(near, of(distance).below(2.0).select(far, 0.0))
            }
            _ => (1.0 - of(distance)).with(Op::Max, 0.0),
        };
        if how.exclude_outside {
            let last = self.extent_value(&(from - 1), DType::F32)?;
            weight = of(at).clamp(0.0, last).equals(at).select(weight, 0.0);
        }
        let weights = self.compute(weight)?;
        let total = self.reduce(Reducer::Sum, weights, &[1], true)?;
        let weights = self.compute((of(weights) / total).cast(self.dtype(x)))?;
        let last = self.extent_value(&(from - 1), DType::I32)?;
        let positions = self.compute(of(at).cast(DType::I32).clamp(0.0, last))?;

        let (mut space, rank) = (self.shape(x), self.rank(x));
        space[*axis] = to.clone();
        space.push(table[1].clone());
        let mut index = Sym::vars(&space[..rank]);
        index[*axis] = Sym::var(rank + 1, from);
        let positions = self.place(positions, space.clone(), [*axis, rank])?;
        let values = self.look_up(x, &[positions], index, vec![from.clone()], false)?;
        let weights = self.place(weights, space, [*axis, rank])?;
        let terms = self.map(Op::Mul, &[values, weights])?;
        self.reduce(Reducer::Sum, terms, &[rank], false)
    }
}
