//! Attention with each work-item's own multiply-adds. Eight neighbouring items share some queries, and pass each
//! other their weights through local memory.

use super::super::Sums;
use super::super::fma::{LANES, multiply};
use super::super::product::{A, B};
use super::super::stages::Tiling;
use super::softmax::Running;
use super::{Multiplied, Products};
use crate::kernel::{Stmt, lane};
use crate::machine::Machine;
use crate::template::Emitter;
use crate::template::knobs::powers_for;
use std::cell::RefCell;
use tensmith_plan::{DType, Sym};

const TEAM: usize = 8;
/// The keys or columns that a team covers with one vector each.
const SPAN: usize = TEAM * LANES;
/// For an item's scores, its sums and the pieces that it has fetched.
const MAX_REGISTERS: usize = 192;

#[derive(Clone, Copy)]
pub struct Shape {
    /// Queries and keys.
    tile: [usize; 2],
    /// Of queries, for each item: 1, 2, 4 or 8.
    rows: usize,
}

pub const SMALLEST: Shape = Shape { tile: [16, 32], rows: 1 };
/// From the most work an item to the most items.
const DEFAULTS: [Shape; 5] = [
    Shape { tile: [128, 32], rows: 8 },
    Shape { tile: [64, 64], rows: 4 },
    Shape { tile: [64, 32], rows: 4 },
    Shape { tile: [32, 32], rows: 2 },
    Shape { tile: [16, 64], rows: 1 },
];

impl Shape {
    /// The tiling of the scores, and the values' columns.
    fn tiling(&self, [depth, columns]: [usize; 2]) -> (Tiling, usize) {
        let (items, depth) = (self.tile[A] / self.rows * TEAM, depth.next_multiple_of(LANES));
        let tiling = Tiling { tile: self.tile, depth, stages: 1, items, dtype: DType::F32, swizzled: false };
        (tiling, columns.next_multiple_of(SPAN))
    }

    pub fn fits(&self, machine: &Machine, sizes: [usize; 2]) -> bool {
        let (tiling, columns) = self.tiling(sizes);
        let [queries, keys, values] = Products::tilings(tiling, columns);
        let staged = queries.bytes_of(A, false) + keys.bytes_of(B, false) + values.bytes_of(B, false);
        let (weights, boards) = (self.tile[A] * (self.tile[B] + LANES), 2 * self.tile[A] * TEAM);
        let fetched = self.tile[B] * (tiling.depth + columns) / tiling.items;
        (staged + (weights + boards) * DType::F32.size()) as u64 <= machine.target.local_bytes
            && machine.group_size(tiling.items) == tiling.items
            && (32..=256).contains(&tiling.items)
            && fetched + self.rows * (self.tile[B] + columns) / TEAM <= MAX_REGISTERS
    }

    fn pick(e: &mut Emitter, products: &Products) -> Self {
        let [_, queries, keys, _] = products.scores.estimates(e);
        let suits = |shape: &Self| shape.rows == 1 || products.fills(e, shape.tile[A]);
        let usual = DEFAULTS.into_iter().find(|shape| shape.fits(e.machine, products.sizes) && suits(shape));
        let Self { tile, rows } = usual.unwrap_or(SMALLEST);
        Self {
            tile: [
                e.pick("tile_rows", powers_for(queries, 16, 128), tile[A]),
                e.pick("tile_keys", powers_for(keys, 32, 64), tile[B]),
            ],
            rows: e.pick("rows", [1, 2, 4, 8], rows),
        }
    }
}

pub fn emit(e: &mut Emitter, products: &mut Products) -> Option<String> {
    let shape = Shape::pick(e, products);
    e.settle(shape.fits(e.machine, products.sizes))?;
    let ((tiling, columns), Shape { tile, rows }) = (shape.tiling(products.sizes), shape);
    let operands = products.launch(e, tiling, columns, false);
    let (team, member) = e.item().0.divide(&TEAM.into());
    let (row, column) = (|i: usize| &team * rows + i, |block: usize| &member * LANES + block * SPAN + lane(LANES));
    let vectors = |count: usize| (0..count / SPAN).map(column).collect::<Vec<_>>();
    let sums = Sums::zeros(e, rows, columns / SPAN, LANES);
    let softmax = Running::new(e, rows, &products.values.depth, TEAM, false);
    let weights = e.local(DType::F32, tile[A] * (tile[B] + LANES));
    let weight = |i: usize, key: &Sym| row(i) * (tile[B] + LANES) + key;

    products.walk(e, &operands, |e, stage, first, refill| {
        refill(e);
        let (scores, width) = (Sums::zeros(e, rows, tile[B] / SPAN, LANES), rows.min(LANES));
        e.repeat(&tiling.depth.into(), Some(8), |e, k| {
            let at = [(0..rows).step_by(width).map(|i| row(i) + lane(width)).collect(), vectors(tile[B])];
            multiply(e, [&operands.queries, &operands.keys], stage, at, &k, &scores);
        });

        let block = RefCell::new(Vec::new());
        scores.each(e, |_, i, vector, products| {
            block.borrow_mut().push(Multiplied {
                row: i,
                at: [&operands.start + row(i), first + column(vector)],
                products,
            });
        });
        let mut block = products.scores(e, &block.into_inner(), tile, &(first + tile[B]));
        let factors = softmax.add(e, &mut block);
        sums.scale(e, |_, i| factors[i]);
        for (i, values) in block.iter().enumerate() {
            for (vector, four) in values.chunks(LANES).enumerate() {
                let four = e.pack(four.into());
                e.store(weights, &weight(i, &column(vector)), &[], four);
            }
        }
        e.push(Stmt::Barrier);

        e.repeat(&(tile[B] / LANES).into(), Some(2), |e, step| {
            let key = step * LANES;
            let fours: Vec<_> = (0..rows).map(|i| e.load(weights, &weight(i, &(&key + lane(LANES))), &[])).collect();
            for j in 0..LANES {
                let load = |x: &Sym| operands.values.load(e, stage, x, &(&key + j));
                let values: Vec<_> = vectors(columns).iter().map(load).collect();
                sums.add(e, |e, i| e.extract(fours[i], j), &values);
            }
        });
    });

    let normalise = softmax.finish(e, products.attention.zeros);
    sums.each(e, |e, i, vector, sum| {
        let result = normalise(e, i, sum);
        products.values.finish_in_tile(e, [&(&operands.start + row(i)), &column(vector)], [tile[A], columns], result);
    });
    Some(format!("{} queries by {} keys in local memory, {rows} queries an item", tile[A], tile[B]))
}
