//! Turns an access into offsets, a run of them at a time, so that no index expression is evaluated per multiply.

use crate::Access;
use crate::error::{Result, ensure};
use crate::points::{advance, count};
use tensmith_plan::sym::{Atom, Term};
use tensmith_plan::{Sym, TensorError};

/// The offset of an element outside its input. No slice is long enough to have it.
pub const OUTSIDE: usize = usize::MAX;

/// The leading (outer) variables stand still while the trailing (inner) ones run over their extents.
pub struct Reader<'a> {
    access: &'a Access,
    shape: &'a [usize],
    dims: &'a [i64],
    inner: &'a [usize],
    /// The value of every variable. The inner ones are zero between calls.
    point: Vec<i64>,
    /// Whether moving the outer variables only shifts the run, so that one table serves for all.
    shifts: bool,
    axes: Vec<Axis>,
    table: Vec<i64>,
    offsets: Vec<usize>,
}

/// The positions that a run visits on one axis of the input: one for each step, or just one if it stays put.
struct Axis {
    positions: Vec<i64>,
    least: i64,
    greatest: i64,
}

impl<'a> Reader<'a> {
    /// Reads an input of that `shape`, with `outer` outer variables.
    pub fn new(
        access: &'a Access,
        shape: &'a [usize],
        dims: &'a [i64],
        outer: usize,
        inner: &'a [usize],
    ) -> Result<Self> {
        let has =
            |sym: &Sym, inner: bool| sym.mentions(&|atom| matches!(atom, Atom::Var(id, _) if (*id >= outer) == inner));
        let mixes = |term: &Term| [true, false].into_iter().all(|inner| has(&term.clone().into(), inner));
        let steps = count(inner);
        let axis =
            |index| Ok(Axis { positions: zeros(if has(index, true) { steps } else { 1 })?, least: 0, greatest: 0 });
        let mut reader = Self {
            access,
            shape,
            dims,
            inner,
            point: vec![0; outer + inner.len()],
            shifts: !access.index.iter().flat_map(Sym::terms).any(mixes),
            axes: access.index.iter().map(axis).collect::<Result<_>>()?,
            table: zeros(steps)?,
            offsets: zeros(steps)?,
        };
        reader.tabulate();
        Ok(reader)
    }

    /// The memory that such a reader takes.
    pub fn bytes(access: &Access, outer: usize, inner: &[usize]) -> u128 {
        let moves = |index: &&Sym| (outer..outer + inner.len()).any(|var| index.uses(var));
        let tables = 2 + access.index.iter().filter(moves).count();
        count(inner) as u128 * (tables * size_of::<i64>()) as u128
    }

    fn tabulate(&mut self) {
        let outer = self.point.len() - self.inner.len();
        for (step, offset) in self.table.iter_mut().enumerate() {
            *offset = 0;
            for ((axis, index), &extent) in self.axes.iter_mut().zip(&self.access.index).zip(self.shape) {
                if let Some(position) = axis.positions.get_mut(step) {
                    *position = index.eval_at(self.dims, &self.point);
                }
                *offset = offset.wrapping_mul(extent as i64).wrapping_add(axis.position(step));
            }
            advance(&mut self.point[outer..], self.inner);
        }
        for axis in &mut self.axes {
            axis.least = axis.positions.iter().copied().min().unwrap_or(0);
            axis.greatest = axis.positions.iter().copied().max().unwrap_or(0);
        }
    }

    /// Finds the offsets of the run at these values of the outer variables.
    pub fn seek(&mut self, outer: &[i64]) -> Result<()> {
        if self.offsets.is_empty() {
            return Ok(());
        }
        self.point[..outer.len()].copy_from_slice(outer);
        if !self.shifts {
            self.tabulate();
        }
        let mut base = 0i64;
        let mut leaving = Vec::new();
        for (number, ((axis, index), &extent)) in self.axes.iter().zip(&self.access.index).zip(self.shape).enumerate() {
            let shift = index.eval_at(self.dims, &self.point) - axis.position(0);
            base = base.wrapping_mul(extent as i64).wrapping_add(shift);
            if axis.least + shift < 0 || axis.greatest + shift >= extent as i64 {
                ensure!(self.access.padded.contains(&number), "it reads outside axis {number}, of extent {extent}");
                leaving.push((axis, -shift..extent as i64 - shift));
            }
        }
        for (offset, step) in self.offsets.iter_mut().zip(&self.table) {
            *offset = base.wrapping_add(*step) as usize;
        }
        for (axis, inside) in leaving {
            for (step, offset) in self.offsets.iter_mut().enumerate() {
                if !inside.contains(&axis.position(step)) {
                    *offset = OUTSIDE;
                }
            }
        }
        Ok(())
    }

    /// One for each value of the inner variables, in row-major order.
    pub fn offsets(&self) -> &[usize] {
        &self.offsets
    }
}

impl Axis {
    fn position(&self, step: usize) -> i64 {
        self.positions[step.min(self.positions.len() - 1)]
    }
}

/// Fails, rather than aborts, where memory is short.
pub fn zeros<T: Clone + Default>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| TensorError::OutOfMemory(len.saturating_mul(size_of::<T>())))?;
    values.resize(len, T::default());
    Ok(values)
}
