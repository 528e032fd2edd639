//! A CPU's transposition. Values are computed in vectors along one axis, pass through a stage in scratch memory, and
//! leave it in squares that are turned in registers.

use super::Emitter;
use super::knobs::powers_for;
use crate::kernel::{Array, Value, lane};
use crate::views::{pick, scatter};
use tensmith_plan::{DType, Sym};

/// A task's extent along the result's innermost axis and along the inputs'. Memory is quick only in runs this long.
const TILE: [usize; 2] = [128, 256];
const FEWEST_ELEMENTS: usize = 1 << 12;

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

    fn fill<'a>(&self, e: &mut Emitter<'a>, [rows, columns]: &[Sym; 2], read: Read<'_, 'a>) {
        e.repeat(rows, Some(1), |e, i| {
            e.sweep(columns, e.machine.lanes(), |e, j| {
                let value = read(e, [&i, &j]);
                e.store(self.array, &(&i * self.pitch + j), &[], value);
            });
        });
    }

    fn drain<'a>(&self, e: &mut Emitter<'a>, [rows, columns]: &[Sym; 2], write: Write<'_, 'a>) {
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

/// Whether a map whose result and inputs have these innermost axes fills squares.
pub fn suits(e: &Emitter, axes: [usize; 2]) -> bool {
    let (root, lanes) = (e.group.root, e.machine.lanes());
    let is_long = |&axis: &usize| e.machine.estimate(&e.graph[root].shape[axis]) >= lanes;
    e.machine.is_cpu() && axes[0] != axes[1] && e.storage.dtypes[root].size() == 4 && axes.iter().all(is_long)
}

pub fn emit(e: &mut Emitter, axes @ [written, read]: [usize; 2]) -> Option<String> {
    let (root, lanes) = (e.group.root, e.machine.lanes());
    let shape = &e.graph[root].shape;
    let likely = axes.map(|axis| e.machine.estimate(&shape[axis]));
    let room = e.machine.target.local_bytes as usize / 8;
    let most = (e.machine.estimate(&e.graph[root].elements()) / (4 * e.machine.units())).max(FEWEST_ELEMENTS).min(room);
    let mut tile = [0, 1].map(|i| TILE[i].min(likely[i].next_power_of_two()));
    while tile[0] * tile[1] > most.max(lanes * lanes) {
        tile[usize::from(tile[1] > tile[0])] /= 2;
    }
    let tile = [("rows", 0), ("columns", 1)].map(|(name, i)| e.pick(name, powers_for(likely[i], 32, 256), tile[i]));
    e.settle(tile[0] * tile[1] <= room.max(lanes * lanes))?;

    let outer: Vec<_> = e.storage.layouts.orders[root].iter().copied().filter(|axis| !axes.contains(axis)).collect();
    let counts = [Sym::product(&pick(shape, &outer)), shape[written].ceil_div(tile[0]), shape[read].ceil_div(tile[1])];
    let (task, _) = e.launch(Sym::product(&counts), 1);
    let block = e.coordinates(&task, &counts);
    let size = [0, 1].map(|i| e.block_length(&shape[axes[i]], tile[i], &block[i + 1]));
    let index = |[i, j]: [&Sym; 2]| {
        let mut index = vec![Sym::default(); shape.len()];
        scatter(&mut index, &outer, block[0].unflatten(&pick(shape, &outer)));
        (index[written], index[read]) = (&block[1] * tile[0] + i, &block[2] * tile[1] + j);
        index
    };
    let stage = Stage::new(e, e.storage.dtypes[root], tile);
    stage.fill(e, &size, &|e, at| e.value(root, &index(at), &[]));
    e.stream_if_large();
    stage.drain(e, &size, &|e, at, value| {
        let (output, address) = (e.output(), e.address(root, &index(at)));
        e.store(output, &address, &[], value);
    });
    Some(format!("transposing, tasks of {}x{}", tile[0], tile[1]))
}
