//! Operators that give as many results as they find.

use super::{Scan, Scatter, of};
use crate::error::Result;
use crate::{Builder, NodeId, Op, Reducer, Turn};
use tensmith_plan::{DType, Sym};

/// The distinct slices of a tensor along an axis. All but `values` are `I64` vectors.
pub struct Unique {
    pub values: NodeId,
    /// Where each first occurs.
    pub firsts: NodeId,
    /// Which of them each slice is.
    pub inverse: NodeId,
    pub counts: NodeId,
}

impl Builder {
    /// The positions at which a vector is not zero, in order, as `I64`.
    fn nonzero_positions(&mut self, mask: NodeId) -> Result<NodeId> {
        let (positions, count) = self.compact(mask)?;
        let count = self.measure_one(count)?;
        self.remap(positions, 0, count, Sym::clone)
    }

    /// The index of each element that is not zero, in row-major order, as `rank x count`.
    pub fn nonzero(&mut self, x: NodeId) -> Result<NodeId> {
        let (shape, flat) = (self.shape(x), self.flat(x)?);
        let positions = self.nonzero_positions(flat)?;
        let positions = self.unsqueeze(positions, &[0])?;
        let mut rows = vec![self.slice(positions, 0, 0, 0, 1)?];
        for (axis, extent) in shape.iter().enumerate() {
            let stride = self.extent_value(&Sym::product(&shape[axis + 1..]), DType::I64)?;
            let (extent, steps) = (self.extent_value(extent, DType::I64)?, of(positions) / stride);
            rows.push(self.compute(if axis == 0 { steps } else { steps.with(Op::Rem, extent) })?);
        }
        self.concat(&rows, 0)
    }

    /// The slices along an axis that a vector picks, which may be shorter. With no axis, `x` is flattened first.
    pub fn compress(&mut self, x: NodeId, mask: NodeId, axis: Option<usize>) -> Result<NodeId> {
        let (x, positions) = (if axis.is_some() { x } else { self.flat(x)? }, self.nonzero_positions(mask)?);
        self.gather(x, positions, axis.unwrap_or(0))
    }

    /// They come in ascending order if `sorted`, and otherwise as they first occur. With no axis, `x` is flattened first.
    pub fn unique(&mut self, x: NodeId, axis: Option<usize>, sorted: bool) -> Result<Unique> {
        let (x, axis) = (if axis.is_some() { x } else { self.flat(x)? }, axis.unwrap_or(0));
        let (length, mut others) = (self.extent(x, axis)?, self.shape(x));
        others.remove(axis);
        let mut axes = Vec::from_iter(0..self.rank(x));
        axes[axis..].rotate_left(1);
        let columns = self.transpose(x, &axes)?;
        let columns = self.reshape(columns, &[Sym::product(&others), length.clone()])?;

        let order = self.order_of_columns(columns)?;
        let in_order = self.gather(columns, order, 1)?;
        let previous = self.remap(in_order, 1, length.clone(), |i| (i - 1).greater(0))?;
        let differs = self.compute(of(in_order).equals(previous).then(Op::Not).cast(DType::I32))?;
        let differs = self.reduce(Reducer::Max, differs, &[0], false)?;
        let places = self.positions(&length)?;
        let is_new = self.compute(of(differs).above(0.0).with(Op::Or, of(places).equals(0.0)))?;

        let starts = self.nonzero_positions(is_new)?;
        let count = self.extent(starts, 0)?;
        let end = self.extent_vector(&[length])?;
        let ends = self.concat(&[starts, end], 0)?;
        let ends = self.remap(ends, 0, count, |i| i + 1)?;
        let mut counts = self.compute(of(ends) - starts)?;
        // The sort is stable, so each run starts with its first occurrence.
        let mut firsts = self.gather(order, starts, 0)?;
        let ones = self.cast(is_new, DType::I64)?;
        let runs = self.scan(Reducer::Sum, ones, 0, Scan::default())?;
        let runs = self.compute(of(runs) - 1.0)?;
        let mut inverse = self.scatter_elements([places, order, runs], 0, Scatter::Replace)?;
        if !sorted {
            let by_first = self.arg_sort(firsts, 0, false)?;
            let ranks = self.arg_sort(by_first, 0, false)?;
            (firsts, counts) = (self.gather(firsts, by_first, 0)?, self.gather(counts, by_first, 0)?);
            inverse = self.gather(ranks, inverse, 0)?;
        }
        Ok(Unique { values: self.gather(x, firsts, axis)?, firsts, inverse, counts })
    }

    /// The order that sorts the columns of a matrix as words are sorted: stably by each row, from the last to the first.
    fn order_of_columns(&mut self, matrix: NodeId) -> Result<NodeId> {
        let (rows, length) = (self.extent(matrix, 0)?, self.extent(matrix, 1)?);
        if rows.is(1) {
            let row = self.row(matrix, &0.into())?;
            return self.arg_sort(row, 0, false);
        }
        let unsorted = self.positions(&length)?;
        let pass = |builder: &mut Self, turn: &Sym, order: &[NodeId]| -> Result<Turn> {
            let row = builder.row(matrix, &(&rows - 1 - turn))?;
            let keys = builder.gather(row, order[0], 0)?;
            let moves = builder.arg_sort(keys, 0, false)?;
            Ok(Turn { more: None, carried: vec![builder.gather(order[0], moves, 0)?], stacked: Vec::new() })
        };
        Ok(Self::repeat(self, (Some(&rows), &1.into()), &[unsorted], pass)?[0])
    }

    fn flat(&mut self, x: NodeId) -> Result<NodeId> {
        self.reshape(x, &[Sym::product(&self.shape(x))])
    }
}
