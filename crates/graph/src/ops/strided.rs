//! Reading and replacing evenly spaced parts of every axis, as NumPy's slices do.

use crate::error::{Result, ensure};
use crate::{Access, Builder, NodeId, of};
use tensmith_plan::{DType, Scalar, Sym};

/// Evenly spaced positions on one axis.
#[derive(Clone, Debug)]
pub struct Stride {
    /// The least of them, which a negative step reaches last.
    pub low: Sym,
    pub step: i64,
    pub count: Sym,
}

impl Stride {
    /// Turns a place among the positions in rising order into its place in their own order, and back.
    fn turned(&self, place: &Sym) -> Sym {
        if self.step > 0 { place.clone() } else { &self.count - 1 - place }
    }
}

impl Builder {
    /// The elements at these positions of each axis.
    pub fn strided(&mut self, x: NodeId, strides: &[Stride]) -> Result<NodeId> {
        let shape = self.strided_shape(x, strides)?;
        let position = |(i, stride): (&Sym, &Stride)| &stride.low + stride.turned(i) * stride.step.abs();
        let index = Sym::vars(&shape).iter().zip(strides).map(position).collect();
        self.view(x, shape, index)
    }

    /// A copy of `x` that has `values`, broadcast, where [`Builder::strided`] would read.
    pub fn assign_strided(&mut self, x: NodeId, strides: &[Stride], values: NodeId) -> Result<NodeId> {
        let (shape, part) = (self.shape(x), self.strided_shape(x, strides)?);
        let values = self.broadcast(values, &part)?;
        if part.iter().any(|count| count.is(0)) {
            return Ok(x);
        }
        let mut access = Access::inside(Vec::new());
        for (axis, (i, stride)) in Sym::vars(&shape).iter().zip(strides).enumerate() {
            let (steps, rest) = (i - &stride.low).divide(&stride.step.abs().into());
            // A place between two positions is sent outside.
            let place = stride.turned(&(steps + rest.lesser(1) * (&shape[axis] + &stride.count)));
            access.padded.extend((!place.is_within(&stride.count)).then_some(axis));
            access.index.push(place);
        }
        let inside = self.filled(DType::Bool, &part, 1.0)?;
        let inside = self.padded_view(inside, shape.clone(), access.clone(), Scalar::int(DType::Bool, 0))?;
        let spread = self.padded_view(values, shape, access, Scalar::int(self.dtype(x), 0))?;
        self.compute(of(inside).select(spread, x))
    }

    fn strided_shape(&mut self, x: NodeId, strides: &[Stride]) -> Result<Vec<Sym>> {
        let shape = self.shape(x);
        ensure!(strides.len() == shape.len(), "cannot index {} axes of {}", strides.len(), self.describe(x));
        for (axis, (Stride { low, step, count }, extent)) in strides.iter().zip(&shape).enumerate() {
            ensure!(*step != 0, "the step of a slice must not be zero");
            let to = &|b: &Self| format!("index axis {axis} of {} at {}", b.describe(x), b.text(low));
            self.require(0, low, to)?;
            self.require(low + (count - 1) * step.abs() + 1, extent, to)?;
        }
        Ok(strides.iter().map(|stride| stride.count.clone()).collect())
    }
}
