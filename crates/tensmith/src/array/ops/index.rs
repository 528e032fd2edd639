//! Reading and assigning by index.

use super::axes::axis;
use super::selection::{Index, Selection, check_mask, outside};
use crate::array::operation::Operation;
use crate::array::term::{State, Type};
use crate::array::{Array, Number, Operand, Size, size, trace};
use crate::{DType, Error, ErrorKind, Result};
use tensmith_graph::{Outside, Reducer, Scatter};
use tensmith_plan::Tensor;

/// So few elements of host memory are copied at once, which costs less than an evaluation.
const COPIED_AT_ONCE: u64 = 256;
/// More positions than this are checked on the device.
const CHECKED_ON_HOST: u64 = 1 << 14;

impl Array {
    /// The elements that an index picks, by NumPy's rules. They are a value of their own, and no view.
    ///
    /// A mask, and any array of positions, is evaluated by this call, unless it is being traced. With an index of
    /// a [`compute`](crate::array::compute), this is [`Array::at`].
    ///
    /// ```
    /// # use tensmith::{Array, Device};
    /// let a = Array::iota(12, &Device::new("cpu")?)?.reshape(&[3, 4])?;
    /// assert_eq!(a.get(&[(1..).into(), (-1).into()])?.to_vec::<i64>()?, [7, 11]);
    /// assert_eq!(a.get(&[a.greater(9)?.into()])?.to_vec::<i64>()?, [10, 11]);
    /// # Ok::<(), tensmith::Error>(())
    /// ```
    pub fn get(&self, index: &[Index]) -> Result<Array> {
        if index.iter().any(|entry| matches!(entry, Index::Array(position) if position.is_expression())) {
            return self.element(index);
        }
        let selection = Selection::new(self, index)?;
        let part = self.part(&selection)?;
        if selection.lists.is_empty() {
            return Ok(part);
        }
        let (order, first) = selection.order();
        part.permuted(order)?.gather(selection.positions()?.0, first)
    }

    /// Gives this array a new value, which has `value`, broadcast and converted, where the index points.
    ///
    /// Where positions repeat, the last wins. Clones, and results computed from it earlier, keep the old value, which
    /// this call may evaluate.
    pub fn set(&mut self, index: &[Index], value: impl Into<Operand>) -> Result<()> {
        let value = self.assignable(value.into())?;
        if let [Index::Array(mask)] = index
            && mask.dtype() == DType::Bool
            && value.ndim() + mask.ndim() <= self.ndim()
            && self.shape().starts_with(mask.shape())
        {
            // The value is the same for each element that is picked, so nobody needs to know how many are.
            check_mask(mask, self.shape())?;
            let value = value.broadcast_to(&self.shape()[mask.ndim()..])?;
            let ones = vec![Size::from(1); self.ndim() - mask.ndim()];
            *self = mask.reshape(&[mask.shape(), &ones].concat())?.select(value, &*self)?;
            return Ok(());
        }
        *self = self.updated(&Selection::new(self, index)?, value, false)?;
        Ok(())
    }

    /// As [`Array::set`], but adds `value`, once for each time that a position is named.
    pub fn add_at(&mut self, index: &[Index], value: impl Into<Operand>) -> Result<()> {
        *self = self.updated(&Selection::new(self, index)?, self.assignable(value.into())?, true)?;
        Ok(())
    }

    /// The elements at these positions of one axis, whose place the positions' axes take.
    pub fn take(&self, positions: &Array, along: isize) -> Result<Array> {
        let along = axis(along, self.ndim())?;
        positions.check_positions(&self.shape()[along], along)?;
        self.gather(vec![positions.clone()], along)
    }

    /// For each element of `positions`, the one at that position of an axis and at its own index on the others.
    pub fn take_along_axis(&self, positions: &Array, along: isize) -> Result<Array> {
        let along = axis(along, self.ndim())?;
        if positions.ndim() != self.ndim() {
            let [own, other] = [self.shape(), positions.shape()].map(size::text);
            let cause = format!("cannot index {own} with positions of shape {other}: they must have as many axes");
            return Err(Error::new(ErrorKind::Input, cause));
        }
        positions.check_positions(&self.shape()[along], along)?;
        let with = |shape: &[Size], extent: &Size| {
            [&shape[..along], std::slice::from_ref(extent), &shape[along + 1..]].concat()
        };
        let common = Size::broadcast([&with(self.shape(), &1.into())[..], positions.shape()])?;
        let inputs = vec![self.broadcast_to(&with(&common, &self.shape()[along]))?, positions.broadcast_to(&common)?];
        Operation::new("take_along_axis", along, |b, x, &axis| b.gather_elements(x[0], x[1], axis)).apply_to(inputs)
    }

    fn gather(&self, mut positions: Vec<Array>, first: usize) -> Result<Array> {
        positions.insert(0, self.clone());
        Operation::new("take", first, |b, x, &axis| b.gather_at(x[0], &x.nodes[1..], axis)).apply_to(positions)
    }

    fn assignable(&self, value: Operand) -> Result<Array> {
        value.into_array(self.dtype(), self.device())?.astype(self.dtype())
    }

    /// What the strides of a selection pick.
    fn part(&self, selection: &Selection) -> Result<Array> {
        if selection.is_whole(self) {
            return self.reshape(&selection.shape);
        }
        let ty = Type::new(self.dtype(), selection.shape.clone());
        if ty.elements() <= COPIED_AT_ONCE
            && trace::current() == 0
            && let State::Ready(data) = self.state()
            && let Some(tensor) = data.as_host()
        {
            return Ok(Array::from_resident(copy_part(tensor, selection)?.into(), self.device()));
        }
        let slice = Operation::new("slice", selection.steps(), |b, x, steps| {
            let (strides, shape) = Selection::lowered(x, steps);
            let part = b.strided(x[0], &strides)?;
            b.reshape(part, shape)
        });
        selection.describe(slice).free().giving(ty).apply(&[self])
    }

    fn updated(&self, selection: &Selection, value: Array, adds: bool) -> Result<Array> {
        // Assignments come in loops. So each turn is the same small job, and not part of a large one that is new.
        if trace::current() == 0 {
            self.evaluate()?;
        }
        let part = if !selection.lists.is_empty() {
            self.part(selection)?.scattered(selection, value, adds)?
        } else if adds {
            self.part(selection)?.add(value.fitted(&selection.shape)?)?
        } else {
            value.fitted(&selection.shape)?
        };
        if selection.is_whole(self) && part.device() == self.device() {
            return part.reshape(self.shape());
        }
        let assign = Operation::new("assign", selection.steps(), |b, x, steps| {
            let strides = Selection::lowered(x, steps).0;
            let part = b.reshape(x[1], &x.sizes[..steps.len()])?;
            b.assign_strided(x[0], &strides, part)
        });
        selection.describe(assign).giving(Type::new(self.dtype(), self.shape().to_vec())).apply(&[self, &part])
    }

    /// This part of an array, with `value` at the selection's positions.
    fn scattered(&self, selection: &Selection, value: Array, adds: bool) -> Result<Array> {
        let ((order, first), (positions, listed)) = (selection.order(), selection.positions()?);
        let back = (0..order.len()).filter_map(|axis| order.iter().position(|&from| from == axis)).collect();
        let base = self.permuted(order)?;
        let shape = [&base.shape()[..first], &listed, &base.shape()[first + positions.len()..]].concat();
        let scatter = Operation::new("scatter", (first, adds), |b, x, &(axis, adds)| {
            let how = if adds { Scatter::Combine(Reducer::Sum) } else { Scatter::Replace };
            b.scatter_at(x[0], &x.nodes[2..], x[1], axis, how, Outside::Fail)
        });
        scatter.apply_to([vec![base, value.fitted(&shape)?], positions].concat())?.permuted(back)
    }

    /// Broadcast to a shape, which as in NumPy may have fewer axes if the leading ones are of one.
    fn fitted(&self, shape: &[Size]) -> Result<Array> {
        let extra = self.shape().iter().take(self.ndim().saturating_sub(shape.len())).take_while(|&size| *size == 1);
        self.reshape(&self.shape()[extra.count()..])?.broadcast_to(shape).map_err(|error| error.context("assignment"))
    }

    /// Refuses positions outside an axis. Those that are traced are checked when their kernel runs.
    pub(crate) fn check_positions(&self, extent: &Size, axis: usize) -> Result<()> {
        if !self.dtype().inner().is_int() {
            return Err(Error::new(ErrorKind::Index, format!("positions must be integers, not {}", self.dtype())));
        }
        let Some(length) = extent.known().filter(|_| !self.is_traced() && self.ty().elements() > 0) else {
            return Ok(());
        };
        let bounds = match self.0.bounds.get() {
            Some(bounds) => *bounds,
            None => self.find_bounds()?,
        };
        if !self.is_borrowed() {
            _ = self.0.bounds.set(bounds);
        }
        let stray = bounds.into_iter().find(|position| !(-(length as i128)..length as i128).contains(position));
        stray.map_or(Ok(()), |position| Err(outside(position, extent, axis)))
    }

    fn find_bounds(&self) -> Result<[i128; 2]> {
        if self.ty().elements() <= CHECKED_ON_HOST {
            let tensor = self.to_tensor()?.0;
            let values = (0..tensor.len()).map(|i| tensor.get(i).as_int());
            return Ok([values.clone().min(), values.max()].map(Option::unwrap_or_default));
        }
        self.evaluate()?;
        let bounds = [self.min(.., false)?, self.max(.., false)?];
        crate::array::evaluate(&bounds)?;
        let whole = |bound: &Array| bound.item().map(|bound| if let Number::Int(bound) = bound { bound } else { 0 });
        Ok([whole(&bounds[0])?, whole(&bounds[1])?])
    }
}

impl Selection {
    /// An order of its part's axes in which those with positions are together, and where they then start.
    fn order(&self) -> (Vec<usize>, usize) {
        let mut order: Vec<_> = (0..self.shape.len()).collect();
        if !self.is_scattered {
            return (order, self.lists[0].0);
        }
        order.sort_by_key(|axis| !self.lists.iter().any(|(listed, _)| listed == axis));
        (order, 0)
    }

    /// Its positions, and the shape that they broadcast to.
    fn positions(&self) -> Result<(Vec<Array>, Vec<Size>)> {
        let shape = Size::broadcast(self.lists.iter().map(|(_, list)| list.shape()))
            .map_err(|error| Error::new(ErrorKind::Index, error).context("the positions do not fit each other"))?;
        Ok((self.lists.iter().map(|(_, list)| list.broadcast_to(&shape)).collect::<Result<_>>()?, shape))
    }
}

fn copy_part(tensor: &Tensor, selection: &Selection) -> Result<Tensor> {
    let element = |mut place: usize| {
        let (mut offset, mut row) = (0, 1);
        for (stride, extent) in selection.strides.iter().zip(tensor.shape()).rev() {
            let count = stride.count.constant() as usize;
            let rising = if stride.step > 0 { place % count } else { count - 1 - place % count };
            offset += row * (stride.low.constant() as usize + rising * stride.step.unsigned_abs() as usize);
            (place, row) = (place / count, row * extent);
        }
        tensor.get(offset)
    };
    Tensor::from_fn(tensor.dtype(), &size::numbers(&selection.shape)?, element).map_err(Error::tensor)
}
