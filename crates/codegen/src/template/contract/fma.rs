//! Multiplies staged operands with each work-item's own multiply-adds, in a register tile of 4x4 blocks.
//!
//! A small product has too few tiles to fill a GPU, so a group may be several slices that share out each stage's depth.

use super::product::{A, B, Product};
use super::stages::{Staged, Tiling};
use super::{Sums, held};
use crate::kernel::{Stmt, lane};
use crate::template::Emitter;
use crate::template::knobs::{powers, powers_for};
use tensmith_graph::Op;
use tensmith_plan::{DType, Sym};

pub const LANES: usize = 4;
/// The items that a multiprocessor has registers for, with up to four blocks each.
const MAX_ITEMS: usize = 512;
/// The defaults: a group's tile, and an item's blocks down and across.
const TILES: [([usize; 2], [usize; 2]); 7] = [
    ([128, 128], [2, 2]),
    ([128, 64], [2, 2]),
    ([64, 64], [1, 2]),
    ([64, 32], [1, 1]),
    ([32, 64], [1, 1]),
    ([32, 32], [1, 1]),
    ([16, 32], [1, 1]),
];

#[derive(Clone, Copy)]
pub struct Shape {
    tile: [usize; 2],
    blocks: [usize; 2],
    depth: usize,
    slices: usize,
    dtype: DType,
}

impl Shape {
    /// Small tiles in slices, if whole ones would leave the device short of items.
    fn sliced(e: &Emitter, product: &Product) -> Option<Self> {
        let ([batches, m, n, k], dtype) = (product.estimates(e), held(e));
        let results_a_unit = batches.saturating_mul(m).saturating_mul(n) / e.machine.units();
        let (tile, blocks, depth, slices) = match results_a_unit {
            _ if k < 96 => return None,
            results if results < 512 && k >= 256 => ([16, 32], [1, 1], 64, 8),
            ..1536 => ([16, 32], [1, 1], 32, 4),
            1536..4096 => ([32, 32], [2, 1], 32, if k >= 256 { 4 } else { 2 }),
            4096..5400 if k >= 256 => ([32, 32], [2, 1], 16, 2),
            _ => return None,
        };
        Some(Self { tile, blocks, depth, slices, dtype }).filter(|shape| shape.fits(e))
    }

    /// The cheapest of the defaults that fits the device.
    pub fn default(e: &Emitter, product: &Product) -> Option<Self> {
        let dtype = held(e);
        let shapes = TILES
            .iter()
            .flat_map(|&(tile, blocks)| [16, 8].map(|depth| Self { tile, blocks, depth, slices: 1, dtype }));
        let whole = || shapes.filter(|shape| shape.fits(e)).min_by_key(|shape| shape.tiling().cost(e, product, 24));
        Self::sliced(e, product).or_else(|| Some(whole()?.widened(e, product)))
    }

    /// Twice the sums an item need a quarter fewer loads. That pays in a deep product with tiles to spare, unless
    /// windows take the registers for their addresses. On NVIDIA's OpenCL it is slower.
    fn widened(self, e: &Emitter, product: &Product) -> Self {
        let [batches, m, n, k] = product.estimates(e);
        let tiles = batches.saturating_mul(m.div_ceil(self.tile[A])).saturating_mul(n.div_ceil(self.tile[B]));
        let is_large = self.tile == TILES[0].0 && tiles >= 4 * e.machine.units() && k >= 1024;
        let suits =
            is_large && e.machine.sm() >= Some(90) && product.depth_extents().len() == 1 && self.dtype == DType::F32;
        Some(Self { blocks: [2, 4], ..self }).filter(|wide| suits && wide.fits(e)).unwrap_or(self)
    }

    fn pick(self, e: &mut Emitter, product: &Product) -> Self {
        let [_, m, n, k] = product.estimates(e);
        Self {
            tile: [
                e.pick("tile_rows", powers_for(m, 16, 128), self.tile[A]),
                e.pick("tile_columns", powers_for(n, 32, 256), self.tile[B]),
            ],
            blocks: [e.pick("blocks_down", [1, 2], self.blocks[A]), e.pick("blocks_across", [1, 2, 4], self.blocks[B])],
            depth: e.pick("depth", powers_for(k, 8, 64), self.depth),
            slices: e.pick("slices", powers(1, 8), self.slices),
            ..self
        }
    }

    /// A slice's items down and across.
    fn grid(&self) -> [usize; 2] {
        [A, B].map(|side| self.tile[side] / self.blocks[side] / LANES)
    }

    fn most_items(&self) -> usize {
        MAX_ITEMS * 4 / (self.blocks[A] * self.blocks[B]).max(4)
    }

    fn tiling(&self) -> Tiling {
        let items = self.grid()[A] * self.grid()[B] * self.slices;
        Tiling { tile: self.tile, depth: self.depth, stages: 2, items, dtype: self.dtype, swizzled: false }
    }

    fn fits(&self, e: &Emitter) -> bool {
        let (tiling, [down, across]) = (self.tiling(), self.grid());
        let partial_sums = (self.slices - 1) * self.tile[A] * self.tile[B] * self.dtype.size();
        (down >= 4 && across >= 8 && self.depth >= 4 * self.slices && tiling.items <= self.most_items())
            && tiling.pieces_an_item() <= 8
            && tiling.fits(e, tiling.bytes([false; 2]) + partial_sums)
    }
}

/// Adds depth `k` of a stage to the sums. `at` has the item's vectors of rows, and of columns.
pub fn multiply(e: &mut Emitter, operands: [&Staged; 2], stage: &Sym, at: [Vec<Sym>; 2], k: &Sym, sums: &Sums) {
    let [a, b] = [A, B].map(|side| at[side].iter().map(|x| operands[side].load(e, stage, x, k)).collect::<Vec<_>>());
    let width = sums.0.len() / a.len();
    sums.add(e, |e, row| e.extract(a[row / width], row % width), &b);
}

pub fn emit(e: &mut Emitter, product: &mut Product, default: Shape) -> Option<String> {
    let shape = default.pick(e, product);
    e.settle(shape.fits(e))?;
    let (tiling, Shape { tile, blocks, depth, slices, dtype }) = (shape.tiling(), shape);
    let (operands, start) = tiling.launch(e, product, false);
    e.keep_resident(shape.most_items() / tiling.items);

    // Each warp covers four rows of eight items, so that its reads of local memory are one transaction each.
    let (across, members) = (shape.grid()[B], tiling.items / slices);
    let (slice, item) = e.item().0.divide(&members.into());
    let position = [&item / 8 % 4 + &item / (4 * across) * 4, &item % 8 + &item / 32 % (across / 8) * 8];
    let first = |side: usize, block: usize| &position[side] * LANES + block * (tile[side] / blocks[side]);
    let sums = Sums::zeros(e, blocks[A] * LANES, blocks[B], LANES);
    tiling.run_product(e, product, (&operands, &start), |e, stage, refill| {
        refill(e);
        e.repeat(&(depth / slices).into(), Some(depth / slices), |e, k| {
            let at = [A, B].map(|side| (0..blocks[side]).map(|block| first(side, block) + lane(LANES)).collect());
            multiply(e, operands.each_ref(), stage, at, &(&slice * (depth / slices) + k), &sums);
        });
    });

    // The first slice adds up the others' sums.
    let partial = (slices > 1).then(|| e.local(dtype, (slices - 1) * tile[A] * tile[B]));
    let address = |slice: &Sym, row: usize, block: usize| {
        (slice - 1) * (tile[A] * tile[B]) + (&item + (row * blocks[B] + block) * members) * LANES + lane(LANES)
    };
    if let Some(partial) = partial {
        e.when(&[&slice - 1], |e| {
            sums.each(e, |e, row, block, sum| e.store(partial, &address(&slice, row, block), &[], sum))
        });
        e.push(Stmt::Barrier);
    }
    e.when(&[-slice.clone()], |e| {
        sums.each(e, |e, row, block, mut sum| {
            for (other, partial) in (1..slices).zip(partial.into_iter().cycle()) {
                let part = e.load(partial, &address(&other.into(), row, block), &[]);
                sum = e.op(Op::Add, &[sum, part]);
            }
            let m: Sym = &start[A] + first(A, row / LANES) + row % LANES;
            let n = &start[B] + first(B, block) + lane(LANES);
            product.finish_in_tile(e, [&m, &n], tile, sum);
        });
    });
    let ([rows, columns], [down, across]) = (tile, blocks.map(|count| count * LANES));
    let slices = if slices > 1 { format!(", {slices} slices") } else { String::new() };
    Some(format!("{rows}x{columns}x{depth} tiles in local memory, {down}x{across} an item{slices}"))
}
