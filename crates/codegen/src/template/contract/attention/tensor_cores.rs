//! Attention on tensor cores. A block of scores comes out in the registers where the next multiply wants its first
//! operand, so the weights never leave them.

use super::super::mma::{self, SQUARE};
use super::super::product::{A, B};
use super::super::stages::{SWIZZLED_ROW, Tiling};
use super::super::wgmma::First;
use super::super::{Sums, results, wgmma};
use super::softmax::Running;
use super::{Multiplied, Products};
use crate::kernel::{Expr, Stmt, Type, Value, lane};
use crate::machine::WARP;
use crate::template::Emitter;
use crate::template::knobs::powers_for;
use std::cell::RefCell;
use tensmith_plan::{DType, Sym};

/// The registers of a multiprocessor, and those that an item needs beside its scores, weights and sums.
const REGISTERS: usize = 1 << 16;
const SPARE_REGISTERS: usize = 40;

#[derive(Clone, Copy)]
pub struct Shape {
    /// Queries and keys.
    tile: [usize; 2],
    /// Of sixteen queries, for each warp.
    squares: usize,
    stages: usize,
    wgmma: bool,
}

impl Shape {
    /// The largest that gives most multiprocessors a group.
    pub fn default(e: &Emitter, products: &Products) -> Option<Self> {
        let [_, _, keys, _] = products.scores.estimates(e);
        let hopper = e.machine.sm() == Some(90) && products.sizes.iter().all(|&size| size > SWIZZLED_ROW / 2);
        // Large heads leave room for one group in any case, so it may as well take more keys at a time.
        let most = if hopper && products.sizes[1] > SWIZZLED_ROW && keys >= 512 { 128 } else { 64 };
        let large = Self { tile: [128, most], squares: if hopper { 1 } else { 2 }, stages: 2, wgmma: hopper };
        let small = |rows, keys| Self { tile: [rows, keys], squares: 1, stages: 2, wgmma: false };
        let block = keys.next_power_of_two().clamp(32, 64);
        let shapes = [large, Self { wgmma: hopper, ..small(64, 64) }, small(32, block), small(16, 32)];
        let mut fitting = shapes.into_iter().filter(|shape| shape.fits(e, products));
        fitting.find(|shape| shape.tile[A] <= 32 || products.fills(e, shape.tile[A]))
    }

    fn pick(self, e: &mut Emitter, products: &Products) -> Self {
        let [_, queries, keys, _] = products.scores.estimates(e);
        let wgmma = e.switch("wgmma", e.machine.sm() == Some(90), self.wgmma);
        let least = if wgmma { [64, 64] } else { [16, 32] };
        let tile = [("tile_rows", A, queries, 256), ("tile_keys", B, keys, 128)].map(|(name, side, size, most)| {
            e.pick(name, powers_for(size, least[side], most), self.tile[side].max(least[side]))
        });
        let most = if wgmma { 1 } else { (tile[A] / SQUARE).min(2) };
        let squares = e.pick("squares", 1..=most, self.squares.min(most));
        let stages = e.pick("stages", 2..=if e.machine.sm() < Some(80) { 2 } else { 3 }, self.stages);
        Self { tile, squares, stages, wgmma }
    }

    /// The tiling of the scores, and the values' columns.
    fn tiling(&self, products: &Products) -> (Tiling, usize) {
        let [depth, columns] =
            products.sizes.map(|size| size.next_multiple_of(if self.wgmma { SWIZZLED_ROW } else { SQUARE }));
        let (items, Self { tile, stages, .. }) = (self.tile[A] / SQUARE / self.squares * WARP, *self);
        (Tiling { tile, depth, stages, items, dtype: DType::F16, swizzled: self.wgmma }, columns)
    }

    fn registers(&self, columns: usize) -> usize {
        self.squares * (self.tile[B] * 3 / 4 + columns / 2) + SPARE_REGISTERS
    }

    fn bytes(&self, e: &Emitter, products: &Products) -> usize {
        let (tiling, columns) = self.tiling(products);
        let operands = [(&products.scores, A), (&products.scores, B), (&products.values, B)];
        let staged = Products::tilings(tiling, columns).into_iter().zip(operands);
        let staged = staged.map(|(tiling, (of, side))| tiling.bytes_of(side, of.runs_along_depth(e, side)));
        staged.sum::<usize>().max(results::bytes(tiling.items, self.squares * SQUARE, columns))
    }

    fn fits(&self, e: &Emitter, products: &Products) -> bool {
        let (tiling, columns) = self.tiling(products);
        self.registers(columns) <= (REGISTERS / tiling.items).min(255) && tiling.fits(e, self.bytes(e, products))
    }
}

pub fn emit(e: &mut Emitter, products: &mut Products, default: Shape) -> Option<String> {
    let shape = default.pick(e, products);
    e.settle(shape.fits(e, products))?;
    let ((tiling, columns), Shape { tile, squares, wgmma, .. }) = (shape.tiling(products), shape);
    let resident = e.machine.target.local_bytes as usize / shape.bytes(e, products);
    e.keep_resident((REGISTERS / tiling.items / shape.registers(columns)).min(resident).clamp(1, 4));
    let operands = products.launch(e, tiling, columns, true);
    let (warp, member) = e.item().0.divide(&WARP.into());
    let (corner, zero) = (warp * (squares * SQUARE), Sym::default());
    let sums = Sums::zeros(e, squares, columns / 8, 4);
    // An item has two rows of each square, eight apart, and two neighbouring keys in each eight.
    let softmax = Running::new(e, 2 * squares, &products.values.depth, 4, true);

    // Hopper's tensor cores multiply one part of a block while the items weigh another.
    let width = if wgmma { SWIZZLED_ROW } else { tile[B] };
    products.walk(e, &operands, |e, stage, first, refill| {
        let parts: Vec<_> = (0..tile[B] / width).map(|_| Sums::zeros(e, squares, width / 8, 4)).collect();
        for (part, scores) in parts.iter().enumerate() {
            if wgmma {
                wgmma::multiply(
                    e,
                    First::Staged(&operands.queries),
                    (&operands.keys, [part * width, 0]),
                    stage,
                    scores,
                );
                continue;
            }
            for k in (0..tiling.depth).step_by(SQUARE) {
                let queries = mma::load_squares(e, &operands.queries, &zero, &corner, k, squares);
                mma::multiply(e, &queries, &operands.keys, stage, &zero, k, scores);
            }
        }
        refill(e);

        for (part, scores) in parts.iter().enumerate() {
            if wgmma {
                // The later parts' scores may still be under way, and so may the last part's values.
                wgmma::wait(e, scores, parts.len() - 1 - part + usize::from(part > 0));
            }
            e.set_coarse(true);
            let first = first + part * width;
            let pairs = RefCell::new(Vec::new());
            scores.each(e, |e, square, block, four| {
                for half in 0..2 {
                    let query = &operands.start + &corner + square * SQUARE + half * 8 + &member / 4;
                    let (key, products) =
                        (&first + block * 8 + &member % 4 * 2 + lane(2), results::pair(e, four, half));
                    pairs.borrow_mut().push(Multiplied { row: 2 * square + half, at: [query, key], products });
                }
            });
            let mut rows = products.scores(e, &pairs.into_inner(), tile, &(&first + width));
            e.set_coarse(false);
            let factors = softmax.add(e, &mut rows);
            let keys = (0..width / SQUARE).map(|k| (0..squares).map(|i| weights(e, &rows[2 * i..], k)).collect());
            let keys: Vec<Vec<_>> = keys.collect();
            if part > 0 {
                wgmma::wait(e, &sums, 0);
            }
            sums.scale(e, |e, square| e.pack([0, 0, 1, 1].map(|half| factors[2 * square + half]).into()));
            if wgmma {
                wgmma::multiply(e, First::Held(&keys.concat()), (&operands.values, [0, part * width]), stage, &sums);
                continue;
            }
            for (k, weights) in keys.iter().enumerate() {
                mma::multiply(e, weights, &operands.values, stage, &zero, k * SQUARE, &sums);
            }
        }
        if wgmma {
            wgmma::wait(e, &sums, 0);
        }
    });

    let normalise = softmax.finish(e, products.attention.zeros);
    e.push(Stmt::Barrier);
    e.reuse_local_memory();
    let area = results::Area::new(e, tiling.items, squares * SQUARE, columns);
    area.finish(e, &products.values, &sums, [&operands.start + corner, zero], [tile[A], columns], normalise);
    let ([queries, keys], instruction) = (tile, if wgmma { "wgmma" } else { "mma" });
    Some(format!("{queries} queries by {keys} keys on tensor cores ({instruction}), {} stages", tiling.stages))
}

/// Square `k` of the weights of two rows, as a multiply's first operand.
fn weights(e: &mut Emitter, rows: &[Vec<Value>], k: usize) -> Value {
    let halves = |i: usize| {
        let pair = rows[i % 2][4 * k + i / 2 * 2..][..2].to_vec();
        e.emit(Type::scalar(DType::U32), Expr::Call("two_halves", pair))
    };
    let lanes = (0..4).map(halves).collect();
    e.pack(lanes)
}
