//! A product with no staging, as phone GPUs want it. Each work-item loads blocks of four channels straight into a
//! register tile, from buffers or images, and the caches do the sharing.
//!
//! Each axis of the depth has its own loop, so a convolution's inner loop holds no division.

use super::Sums;
use super::product::{A, B, Product};
use crate::kernel::{Expr, TEXEL, Type, Value, lane};
use crate::machine::floor_power_of_two;
use crate::template::Emitter;
use crate::template::emitter::Images;
use crate::template::knobs::{powers, powers_for};
use tensmith_graph::Op;
use tensmith_plan::{DType, Sym};

/// The most blocks of four sums that an item holds, and the most that it does by default.
const MAX_BLOCKS: usize = 16;
const DEFAULT_BLOCKS: usize = 8;
/// The work-items that hide one unit's latency.
const ITEMS_A_UNIT: usize = 512;

struct Item<'p, 'a> {
    product: &'p Product<'a>,
    /// Past the last row, an item repeats it, which costs less than a guard on every load.
    rows: Vec<Sym>,
    /// The first column of each block.
    columns: Vec<Sym>,
    tile: [usize; 2],
    sums: Sums,
    in_halves: bool,
}

pub fn emit<'a>(e: &mut Emitter<'a>, mut product: Product<'a>) -> Option<String> {
    let ([batches, m, n, _], machine) = (product.estimates(e), e.machine);
    let (blocks, mut extents) = (n.div_ceil(TEXEL), product.depth_extents());
    let channels = extents.pop().unwrap_or(1.into());
    let spare = batches.saturating_mul(m).saturating_mul(blocks) / (machine.units() * ITEMS_A_UNIT);
    let share = floor_power_of_two(spare.clamp(2, DEFAULT_BLOCKS));
    let rows = e.pick("rows", powers_for(m, 1, 8), share.min(4).min(floor_power_of_two(m)));
    let vectors =
        e.pick("blocks", powers_for(blocks, 1, 4), (share / rows).clamp(1, floor_power_of_two(blocks).min(4)));
    let items = e.pick("items", powers(32, machine.group_size(256)), machine.group_size(64));
    let [down, across] = [m.div_ceil(rows), blocks.div_ceil(vectors)].map(usize::next_power_of_two);
    let fewest = (items / down).max(1);
    let across =
        e.pick("across", powers(fewest.max(2), across.min(items).min(32)), across.min(items).min(8).max(fewest));
    let has_halves = machine.target.features.half_arithmetic && machine.multiplied_as(product.dtype) == DType::F16;
    let in_halves = e.switch("halves", has_halves, true);
    let most = (machine.estimate(&channels) / TEXEL).clamp(1, 4);
    let unroll = e.pick("unroll", powers(1, most), if in_halves { most.min(2) } else { 1 });
    e.choose_images(product.can_pack(e, B) && product.each == 1);
    e.settle(rows * vectors <= MAX_BLOCKS)?;

    let tile = [items / across * rows, across * vectors * TEXEL];
    product.pack_weights(e, tile[B], e.images >= Images::Weights && product.each == 1);
    let block = product.launch(e, tile, items);
    let (down, right) = e.item().0.divide(&across.into());
    let first = &block[A] * tile[A] + down * rows;
    let row = |i| {
        let row = &first + i;
        let inside = if product.edge(A, &row, tile[A]).is_some() { row.lesser(&product.free[A] - 1) } else { row };
        e.named(&inside, &product.free[A])
    };
    // Neighbouring items take neighbouring blocks, so that their loads and stores join up.
    let column = |vector: usize| &block[B] * tile[B] + (&right + vector * across) * TEXEL;
    let item = Item {
        product: &product,
        rows: (0..rows).map(row).collect(),
        columns: (0..vectors).map(column).collect(),
        tile,
        sums: Sums::zeros(e, rows, vectors, TEXEL),
        in_halves,
    };
    e.nest(&extents, &[], 1, None, &|e, taps| {
        let (mut start, mut rest) = (Sym::flatten(taps, &extents) * &channels, channels.clone());
        for (quads, lanes) in [(unroll, TEXEL), (1, TEXEL), (1, 1)] {
            let (count, left) = rest.divide(&(quads * lanes).into());
            let written_out = if lanes == 1 { TEXEL } else { 1 };
            e.nest(std::slice::from_ref(&count), &[], written_out, None, &|e, step| {
                item.multiply(e, &(&start + &step[0] * (quads * lanes)), quads, lanes);
            });
            (start, rest) = (start + count * (quads * lanes), left);
        }
    });
    item.sums.each(e, |e, row, vector, sum| {
        product.finish_in_tile(e, [&(&first + row), &(&item.columns[vector] + lane(TEXEL))], tile, sum);
    });
    let halves = if in_halves { ", half arithmetic" } else { "" };
    Some(format!("{rows}x{} an item, groups of {}x{across}, no staging{halves}", vectors * TEXEL, items / across))
}

impl<'a> Item<'_, 'a> {
    /// Adds `count` runs of `lanes` steps of the depth, from `start`.
    fn multiply(&self, e: &mut Emitter<'a>, start: &Sym, count: usize, lanes: usize) {
        let mut halves = vec![None; self.rows.len() * self.columns.len()];
        for k in (0..count).map(|run| start + run * lanes) {
            let a: Vec<_> =
                self.rows.iter().map(|row| self.product.read(e, A, row, &(&k + lane(lanes)), &[])).collect();
            let b: Vec<_> = self.columns.iter().map(|column| self.load_block(e, column, &k, lanes)).collect();
            if self.in_halves && lanes == TEXEL {
                for (place, so_far) in halves.iter_mut().enumerate() {
                    let operands = [&a[place / b.len()]].into_iter().chain(&b[place % b.len()]);
                    let as_halves = |&value| {
                        let value = e.cast(value, DType::F16);
                        e.splat(value, lanes)
                    };
                    let operands = operands.map(as_halves).chain(*so_far).collect();
                    *so_far = Some(e.emit(Type { dtype: DType::F16, lanes }, Expr::HalfProducts(operands)));
                }
                continue;
            }
            for step in 0..lanes {
                let vectors: Vec<_> = b.iter().map(|block| block[step]).collect();
                self.sums.add(e, |e, row| e.extract(a[row], step), &vectors);
            }
        }
        // Halves sum one short run of the depth, and no more, so rounding does not grow with the depth.
        for (&sum, run) in self.sums.0.iter().flatten().zip(halves) {
            let Some(run) = run else { return };
            let both = [e.read(sum), e.cast(run, DType::F32)];
            let next = e.op(Op::Add, &both);
            e.assign(sum, next);
        }
    }

    /// For each step of depth, four columns of B. They are loaded in whichever direction memory runs.
    fn load_block(&self, e: &mut Emitter<'a>, column: &Sym, k: &Sym, steps: usize) -> Vec<Value> {
        let read = |e: &mut Emitter<'a>, x: Sym, k: Sym| {
            let edge = self.product.edge(B, &x, self.tile[B]).filter(|_| self.product.packed[B].is_none());
            self.product.read(e, B, &x, &k, edge.as_slice())
        };
        if !self.product.runs_along_depth(e, B) {
            return (0..steps).map(|step| read(e, column + lane(TEXEL), k + step)).collect();
        }
        let lines: Vec<_> = (0..TEXEL).map(|i| read(e, column + i, k + lane(steps))).collect();
        let transposed = |step| {
            let lanes = lines.iter().map(|&line| e.extract(line, step)).collect();
            e.pack(lanes)
        };
        (0..steps).map(transposed).collect()
    }
}
