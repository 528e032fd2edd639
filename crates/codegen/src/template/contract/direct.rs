//! A product with no staging, for GPUs whose local memory is ordinary RAM. Each work-item loads 128-bit vectors
//! straight into a register tile, and the cache does the sharing.

use super::Sums;
use super::product::{A, B, Product};
use crate::kernel::{Value, lane};
use crate::template::Emitter;
use tensmith_plan::Sym;

/// An item's tile is this many rows, columns and steps of depth.
const SIDE: usize = 4;

pub fn emit(e: &mut Emitter, mut product: Product) -> String {
    let items = e.machine.group_size(64);
    let across = items.min(8);
    let tile = [items / across * SIDE, across * SIDE];
    product.packed = [A, B].map(|side| product.packing(e, side, [tile[side], SIDE]));
    let block = product.launch(e, tile, items);
    let (down, right) = e.item().0.divide(&across.into());
    let first = [&block[A] * tile[A] + down * SIDE, &block[B] * tile[B] + right * SIDE];

    let sums = Sums::zeros(e, SIDE, 1, SIDE);
    e.repeat(&product.depth.ceil_div(SIDE), None, |e, step| {
        let [a, b] = [A, B].map(|side| load_square(e, &product, side, &first[side], tile[side], &(&step * SIDE)));
        for (a, b) in a.into_iter().zip(b) {
            sums.add(e, |e, row| e.extract(a, row), &[b]);
        }
    });
    sums.each(e, |e, row, _, sum| {
        product.finish_in_tile(e, [&(&first[A] + row), &(&first[B] + lane(SIDE))], tile, sum)
    });
    format!("{SIDE}x{SIDE} an item, no staging")
}

/// For each step of depth, a vector along the free axis. It is loaded in whichever direction memory runs.
fn load_square(e: &mut Emitter, product: &Product, side: usize, x: &Sym, block: usize, k: &Sym) -> Vec<Value> {
    let along_depth = product.runs_along_depth(e, side);
    let line = |i: usize| {
        let (x, k) = if along_depth { (x + i, k + lane(SIDE)) } else { (x + lane(SIDE), k + i) };
        product.read(e, side, &x, &k, &product.edges(side, [&x, &k], [block, SIDE]))
    };
    let lines: Vec<Value> = (0..SIDE).map(line).collect();
    if !along_depth {
        return lines;
    }
    let transposed = |i| {
        let lanes = lines.iter().map(|&line| e.extract(line, i)).collect();
        e.pack(lanes)
    };
    (0..SIDE).map(transposed).collect()
}
