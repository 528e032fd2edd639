//! Transposes a block on a CPU. Values are computed in vectors along one axis, pass through a stage in scratch memory,
//! and leave it in squares that are turned in registers.

use super::Emitter;
use crate::kernel::{Array, Value, lane};
use tensmith_plan::{DType, Sym};

pub type Read<'f, 'a> = &'f dyn Fn(&mut Emitter<'a>, [&Sym; 2]) -> Value;
pub type Write<'f, 'a> = &'f dyn Fn(&mut Emitter<'a>, [&Sym; 2], Value);

#[derive(Clone, Copy)]
pub struct Stage {
    array: Array,
    /// Its rows and columns, in whole vectors.
    size: [usize; 2],
    pitch: usize,
}

impl Stage {
    pub fn new(e: &mut Emitter, dtype: DType, size: [usize; 2]) -> Self {
        let lanes = e.machine.lanes();
        let size = size.map(|extent| extent.next_multiple_of(lanes));
        // An odd number of vectors, so that a column's lines do not all fall into one set of the cache.
        let pitch = ((size[1] / lanes) | 1) * lanes;
        Self { array: e.local(dtype, size[0] * pitch), size, pitch }
    }

    /// Moves every element of a block, which is read in vectors along its rows and written in vectors down its columns.
    pub fn turn<'a>(&self, e: &mut Emitter<'a>, block: [&Sym; 2], read: Read<'_, 'a>, write: Write<'_, 'a>) {
        e.repeat(&block[0].ceil_div(self.size[0]), Some(1), |e, down| {
            e.repeat(&block[1].ceil_div(self.size[1]), Some(1), |e, across| {
                let part = [(0, &down), (1, &across)].map(|(i, at)| e.block_length(block[i], self.size[i], at));
                let (top, left) = (&down * self.size[0], &across * self.size[1]);
                self.fill(e, &part, &|e, [i, j]| read(e, [&(&top + i), &(&left + j)]));
                self.drain(e, &part, &|e, [i, j], value| write(e, [&(&top + i), &(&left + j)], value));
            });
        });
    }

    /// The first half of a turn, for a block that fits the stage.
    pub fn fill<'a>(&self, e: &mut Emitter<'a>, [rows, columns]: &[Sym; 2], read: Read<'_, 'a>) {
        e.repeat(rows, Some(1), |e, i| {
            e.sweep(columns, e.machine.lanes(), |e, j| {
                let value = read(e, [&i, &j]);
                e.store(self.array, &(&i * self.pitch + j), &[], value);
            });
        });
    }

    /// The second half.
    pub fn drain<'a>(&self, e: &mut Emitter<'a>, [rows, columns]: &[Sym; 2], write: Write<'_, 'a>) {
        let lanes = e.machine.lanes();
        e.repeat(&columns.ceil_div(lanes), Some(1), |e, across| {
            let width = e.block_length(columns, lanes, &across);
            // A free extent may turn out to be a few columns, which are quicker to move an element at a time.
            let (squares, rest) = if columns.as_const().is_some() || columns.is_multiple_of(lanes as i64) {
                rows.divide(&lanes.into())
            } else {
                let squares = rows / lanes * (&width - lanes / 4).greater(0).lesser(1);
                let squares = e.named(&squares, self.size[0] / lanes + 1);
                (squares.clone(), rows - squares * lanes)
            };
            e.repeat(&squares, Some(1), |e, down| {
                let (top, left) = (down * lanes, &across * lanes);
                let at = |i: usize| (&top + i) * self.pitch + &left + lane(lanes);
                let square = (0..lanes).map(|i| e.load(self.array, &at(i), &[])).collect();
                // The turned square goes back to the stage, so that `write` is emitted once and not for each column.
                for (j, column) in e.transposed(square).into_iter().enumerate() {
                    e.store(self.array, &at(j), &[], column);
                }
            });
            e.repeat(&width, Some(1), |e, j| {
                let column = &across * lanes + &j;
                e.repeat(&squares, None, |e, down| {
                    let value =
                        e.load(self.array, &((&down * lanes + &j) * self.pitch + &across * lanes + lane(lanes)), &[]);
                    write(e, [&(down * lanes + lane(lanes)), &column], value);
                });
                e.repeat(&rest, Some(1), |e, i| {
                    let row = &squares * lanes + i;
                    let value = e.load(self.array, &(&row * self.pitch + &column), &[]);
                    write(e, [&row, &column], value);
                });
            });
        });
    }
}
