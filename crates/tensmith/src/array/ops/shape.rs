//! Operations that only move elements.

use super::axes::{Axes, axis};
use crate::array::operation::Operation;
use crate::array::term::{State, Type};
use crate::array::{Array, Operand, Size, size, trace};
use crate::{Error, ErrorKind, Result};
use tensmith_plan::Sym;

/// Many arrays are joined in runs of this length. The runs share a kernel, where one for all would take long to build.
const JOINED_AT_ONCE: usize = 16;

impl Array {
    /// The same elements in row-major order. One extent may be -1, and is then what the others leave.
    pub fn reshape(&self, shape: &[impl Clone + Into<Size>]) -> Result<Array> {
        let shape = size::sizes(shape);
        if shape == self.shape() {
            return Ok(self.clone());
        }
        let view = Operation::new("reshape", (), |b, x, ()| b.reshape(x[0], x.sizes)).sizes(shape).free();
        let view = view.apply(&[self])?;
        match self.state() {
            State::Ready(data) if !view.is_traced() && !self.is_borrowed() && self.0.spare.get().is_none() => {
                Ok(Array::from_resident(data.reshaped(&view.dims()?).map_err(Error::runtime)?, self.device()))
            }
            _ => Ok(view),
        }
    }

    /// All its elements as a vector.
    pub fn flatten(&self) -> Result<Array> {
        self.reshape(&[self.size()])
    }

    /// Repeats it to fill that shape.
    pub fn broadcast_to(&self, shape: &[impl Clone + Into<Size>]) -> Result<Array> {
        let shape = size::sizes(shape);
        if shape == self.shape() {
            return Ok(self.clone());
        }
        let fits = |(own, new): (&Size, &Size)| *own == 1 || own == new || own.is_symbolic() || new.is_symbolic();
        if self.ndim() > shape.len() || !self.shape().iter().rev().zip(shape.iter().rev()).all(fits) {
            let cause = format!("cannot broadcast {} to {}", size::text(self.shape()), size::text(&shape));
            return Err(Error::new(ErrorKind::Input, cause));
        }
        let operation = Operation::new("broadcast", (), |_, x, ()| Ok(x[0])).elementwise().free();
        operation.giving(Type::new(self.dtype(), shape)).apply(&[self])
    }

    /// Each of them, broadcast to the shape that they have in common.
    pub fn broadcast_arrays(arrays: &[Array]) -> Result<Vec<Array>> {
        let shape = Size::broadcast(arrays.iter().map(Array::shape))?;
        arrays.iter().map(|array| array.broadcast_to(&shape)).collect()
    }

    /// Axis `i` of the result is axis `order[i]` of this array.
    pub fn permute_dims(&self, order: impl Into<Axes>) -> Result<Array> {
        self.permuted(order.into().of(self.ndim())?)
    }

    pub(super) fn permuted(&self, order: Vec<usize>) -> Result<Array> {
        if order.iter().copied().eq(0..self.ndim()) {
            return Ok(self.clone());
        }
        Operation::new("permute_dims", order, |b, x, order| b.transpose(x[0], order)).free().apply(&[self])
    }

    /// Its last two axes the other way round.
    pub fn matrix_transpose(&self) -> Result<Array> {
        self.matrix_shape("matrix_transpose")?;
        self.moveaxis(-1, -2)
    }

    /// Puts each of the axes `from` at its place in `to`. The others keep their order.
    pub fn moveaxis(&self, from: impl Into<Axes>, to: impl Into<Axes>) -> Result<Array> {
        let (from, to) = (from.into().of(self.ndim())?, to.into().of(self.ndim())?);
        if from.len() != to.len() {
            let cause = format!("cannot move {} axes to {} places", from.len(), to.len());
            return Err(Error::new(ErrorKind::Input, cause));
        }
        let mut rest = (0..self.ndim()).filter(|axis| !from.contains(axis));
        let source = |place| to.iter().position(|&to| to == place).map(|i| from[i]).or_else(|| rest.next());
        self.permuted((0..self.ndim()).filter_map(source).collect())
    }

    /// Adds axes of one, at these places of the result.
    pub fn expand_dims(&self, axes: impl Into<Axes>) -> Result<Array> {
        let (axes, mut shape) = (axes.into(), self.shape().to_vec());
        let mut axes = axes.of(self.ndim() + axes.count().unwrap_or(0))?;
        axes.sort_unstable();
        axes.into_iter().for_each(|axis| shape.insert(axis, 1.into()));
        self.reshape(&shape)
    }

    /// Removes these axes, each of which has one element.
    pub fn squeeze(&self, axes: impl Into<Axes>) -> Result<Array> {
        let axes = axes.into().of(self.ndim())?;
        Operation::new("squeeze", axes, |b, x, axes| b.squeeze(x[0], axes)).free().apply(&[self])
    }

    /// Reverses these axes.
    pub fn flip(&self, axes: impl Into<Axes>) -> Result<Array> {
        let flip = Operation::new("flip", axes.into().of(self.ndim())?, |b, x, axes| {
            let shape = b.shape(x[0]);
            let mut index = Sym::vars(&shape);
            axes.iter().for_each(|&axis| index[axis] = &shape[axis] - 1 - &index[axis]);
            b.view(x[0], shape, index)
        });
        flip.free().apply(&[self])
    }

    /// Moves the elements `shift` places along an axis. Those that leave one end enter at the other.
    pub fn roll(&self, shift: i64, along: isize) -> Result<Array> {
        let along = axis(along, self.ndim())?;
        let extent = &self.shape()[along];
        let roll = Operation::new("roll", along, |b, x, &axis| {
            let shape = b.shape(x[0]);
            let mut index = Sym::vars(&shape);
            index[axis] = (&index[axis] + &x.offsets[0]) % &shape[axis];
            b.view(x[0], shape, index)
        });
        roll.offsets(vec![(extent - Size::from(shift) % extent) % extent]).free().apply(&[self])
    }

    /// Repeats the whole array that many times along each of the last axes, adding axes if there are too few.
    pub fn tile(&self, repeats: &[impl Clone + Into<Size>]) -> Result<Array> {
        let rank = self.ndim().max(repeats.len());
        let filled = |sizes: &[Size]| [&vec![Size::from(1); rank - sizes.len()], sizes].concat();
        let tile = Operation::new("tile", (), |b, x, ()| b.tile(x[0], x.sizes)).sizes(filled(&size::sizes(repeats)));
        tile.free().apply(&[&self.reshape(&filled(self.shape()))?])
    }

    /// The arrays end to end along an axis, in the dtype that they promote to.
    pub fn concat(arrays: &[Array], along: isize) -> Result<Array> {
        let Some(first) = arrays.first() else {
            return Err(Error::new(ErrorKind::Input, "there are no arrays to join"));
        };
        let dtype = Operand::result_type(&arrays.iter().map(Operand::from).collect::<Vec<_>>())?;
        let parts: Vec<_> = arrays.iter().map(|array| array.astype(dtype)).collect::<Result<_>>()?;
        if parts.len() > 2 * JOINED_AT_ONCE && trace::current() == 0 {
            let join = |run| Self::concat(run, along).and_then(|joined| joined.evaluate().map(|()| joined));
            return Self::concat(&parts.chunks(JOINED_AT_ONCE).map(join).collect::<Result<Vec<_>>>()?, along);
        }
        Operation::new("concat", axis(along, first.ndim())?, |b, x, &axis| b.concat(x.nodes, axis)).apply_to(parts)
    }

    /// Arrays of one shape, side by side along a new axis.
    pub fn stack(arrays: &[Array], along: isize) -> Result<Array> {
        Self::concat(&arrays.iter().map(|array| array.expand_dims(along)).collect::<Result<Vec<_>>>()?, along)
    }
}
