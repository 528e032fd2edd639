//! A product on Hopper. One crew of four warps fills a ring of stages while the others multiply them. Groups stay for
//! tile after tile, so the next tile's loads overlap the last one's consumers. Two groups may pair up, and share the
//! loads of one operand.

use super::mma::SQUARE;
use super::product::{A, B, Product};
use super::ring::{Ring, State};
use super::stages::{Held, SWIZZLED_ROW, Staged, Tiling};
use super::tile_copy::{self, TileCopy};
use super::wgmma::{self, CREW, CREW_ROWS, First};
use super::{Sums, results};
use crate::kernel::Signal;
use crate::machine::WARP;
use crate::template::Emitter;
use crate::template::knobs::{powers, powers_for};
use tensmith_plan::{DType, Sym};

/// The default tiles and stages.
const TILES: [[usize; 2]; 6] = [[128, 256], [128, 192], [128, 128], [128, 64], [64, 128], [64, 64]];
const STAGES: usize = 4;
/// Tiles run in bands of this many rows, so that those in flight together share more of their operands.
const BAND: usize = 8;
/// Room for the barriers, and for what the driver keeps for each group.
const RESERVED_BYTES: usize = 1024 + 256;
/// What each item of a group of three crews starts with.
const REGISTERS: usize = 168;

#[derive(Clone, Copy)]
pub struct Shape {
    tile: [usize; 2],
    stages: usize,
    /// The operand that a pair of groups shares.
    shared: Option<usize>,
}

impl Shape {
    /// The cheapest that fits, with its cost.
    pub fn default(e: &Emitter, product: &Product) -> Option<(Self, usize)> {
        let shapes = TILES.iter().map(|&tile| Self { tile, stages: STAGES, shared: None });
        let costs = shapes.filter(|shape| shape.fits(e, product)).map(|it| (it, it.tiling().cost(e, product, 96)));
        let (shape, cost) = costs.min_by_key(|(_, cost)| *cost)?;
        let (larger, [batches, m, n, _]) = (usize::from(shape.tile[B] >= shape.tile[A]), product.estimates(e));
        let tiles = [m.div_ceil(shape.tile[A]), n.div_ceil(shape.tile[B])];
        // A pair starts later, which one round of tiles does not repay.
        let is_busy = batches.saturating_mul(tiles[A]).saturating_mul(tiles[B]) > e.machine.units();
        let paired = Self { shared: Some(larger), ..shape };
        Some((if is_busy && tiles[1 - larger] % 2 == 0 && paired.fits(e, product) { paired } else { shape }, cost))
    }

    fn pick(self, e: &mut Emitter, product: &Product) -> Self {
        let [_, m, n, _] = product.estimates(e);
        let tile = [("tile_rows", A, m, 128), ("tile_columns", B, n, 256)]
            .map(|(name, side, size, most)| e.pick(name, powers_for(size, 64, most), self.tile[side]));
        let stages = e.pick("stages", [3, 4, 6, 8], self.stages);
        let can_pair = [A, B].into_iter().all(|side| tile_copy::is_possible(e, product, side));
        let shared = e.pick("shared", 0..=2 * usize::from(can_pair), self.shared.map_or(0, |side| side + 1));
        Self { tile, stages, shared: shared.checked_sub(1) }
    }

    /// Its items are those that load.
    fn tiling(&self) -> Tiling {
        let Self { tile, stages, .. } = *self;
        Tiling { tile, depth: SWIZZLED_ROW, stages, items: CREW, dtype: DType::F16, swizzled: true }
    }

    fn multipliers(&self) -> usize {
        self.tile[A] / CREW_ROWS * CREW
    }

    /// How many groups share a multiprocessor, and how many columns of results they pass on at a time.
    fn residence(&self, e: &Emitter) -> Option<(usize, usize)> {
        let staged = self.tiling().bytes([false; 2]) + RESERVED_BYTES;
        let has_registers = |groups: &usize| *groups == 1 || (self.tile[A] * self.tile[B] <= 128 * 64);
        [2, 1].into_iter().filter(has_registers).find_map(|groups| {
            let fits = |&width: &usize| {
                let bytes = staged + results::bytes(self.multipliers(), SQUARE, width);
                (groups * bytes) as u64 <= e.machine.target.local_bytes
            };
            Some((
                groups,
                powers(32, self.tile[B]).filter(|width| self.tile[B].is_multiple_of(*width)).filter(fits).last()?,
            ))
        })
    }

    fn fits(&self, e: &Emitter, product: &Product) -> bool {
        let by_engine = [A, B].map(|side| tile_copy::is_possible(e, product, side));
        // The loading crew has few registers for addresses.
        let can_load = [A, B].into_iter().all(|side| by_engine[side] || self.tile[side] <= 128);
        (can_load && (self.shared.is_none() || by_engine == [true; 2]))
            && e.machine.group_size(4 * CREW) == 4 * CREW
            && self.residence(e).is_some()
    }
}

/// A group's walk over its tiles.
struct Walk {
    shape: Shape,
    /// Of the products, and of the rows and columns of tiles. A pair's two tiles count as one.
    counts: [Sym; 3],
    /// This group's or pair's first tile, and how far it is to its next.
    first: Sym,
    stride: usize,
    rank: Sym,
    /// Of each tile.
    steps: Sym,
}

impl Walk {
    fn rounds(&self) -> Sym {
        let total = Sym::product(&self.counts);
        if total.is_at_most(self.stride) { 1.into() } else { (total - &self.first).ceil_div(self.stride) }
    }

    /// Runs the body for each tile, with its first row and column, and the steps that were taken before it.
    fn tiles<'a>(&self, e: &mut Emitter<'a>, of: &Product, body: impl Fn(&mut Emitter<'a>, &Product, [Sym; 2], Sym)) {
        let (total, [batches, down, across]) = (Sym::product(&self.counts), self.counts.clone());
        e.repeat(&self.rounds(), Some(1), |e, round| {
            let number = e.named(&(&self.first + &round * self.stride), &total);
            let band = powers(1, BAND).filter(|&band| down.is_multiple_of(band as i64)).last().unwrap_or(1);
            let at = e.coordinates(&number, &[batches, down / band, across, band.into()]);
            let mut corner = [&at[1] * band + &at[3], at[2].clone()];
            if let Some(side) = self.shape.shared {
                corner[1 - side] = &corner[1 - side] * 2 + &self.rank;
            }
            let mut product = of.clone();
            product.batch = at[0].clone();
            body(e, &product, [A, B].map(|side| &corner[side] * self.shape.tile[side]), round * &self.steps);
        });
    }

    /// The loading crew's work. One item drives the copy engine, and all load what that cannot.
    fn load(&self, e: &mut Emitter, ring: &Ring, product: &Product, operands: &[(Staged, Option<TileCopy>); 2]) {
        let by_items = operands.iter().any(|(_, copy)| copy.is_none());
        let narrowed = |e: &mut Emitter, to_one: bool, body: &dyn Fn(&mut Emitter)| match to_one {
            true => wgmma::in_one_item(e, self.shape.multipliers() / WARP, body),
            false => body(e),
        };
        let by_engine = || operands.iter().filter_map(|(staged, copy)| Some((staged, copy.as_ref()?)));
        let bytes: usize = by_engine().map(|(staged, _)| staged.extent() * SWIZZLED_ROW * DType::F16.size()).sum();
        narrowed(e, !by_items, &|e| {
            self.tiles(e, product, |e, product, corner, before| {
                e.repeat(&self.steps, Some(1), |e, step| {
                    let (stage, k) = (ring.wait(e, State::Free, &(&before + &step)), step * SWIZZLED_ROW);
                    narrowed(e, by_items, &|e| {
                        if bytes > 0 {
                            ring.call(e, "expect_bytes", State::Full, &stage, Some(bytes.into()));
                        }
                        let full = ring.barrier(e, State::Full, &stage);
                        for (staged, copy) in by_engine() {
                            copy.start(e, product, (staged, &stage), [&corner[staged.side], &k], full);
                        }
                    });
                    for (staged, _) in operands.iter().filter(|(_, copy)| copy.is_none()) {
                        let held = staged.fetch(e, product, &stage, [&corner[staged.side], &k], true, &[]);
                        Held::put(e, held);
                    }
                    if by_items {
                        ring.call(e, "expect_copies", State::Full, &stage, None);
                        ring.call(e, "arrive", State::Full, &stage, None);
                    }
                });
            });
            ring.drain(e, &(self.rounds() * &self.steps));
        });
    }
}

pub fn emit(e: &mut Emitter, product: &mut Product, default: Shape) -> Option<String> {
    let shape = default.pick(e, product);
    e.settle(shape.fits(e, product))?;
    let (Shape { tile, stages, shared }, multipliers) = (shape, shape.multipliers());
    let ((resident, width), together) = (shape.residence(e)?, 1 + usize::from(shared.is_some()));
    let span = [A, B].map(|side| tile[side] * if shared == Some(1 - side) { 2 } else { 1 });
    let counts = [product.batches.clone(), product.free[A].ceil_div(span[A]), product.free[B].ceil_div(span[B])];
    let stride = resident * (e.machine.units() / together).max(1);
    let (group, _) = e.launch(Sym::product(&counts).lesser(stride) * together, multipliers + CREW);
    e.keep_resident(resident);
    let ((first, rank), steps) = (group.divide(&together.into()), product.depth.ceil_div(SWIZZLED_ROW));
    let walk = Walk { shape, counts, first, stride, rank, steps };

    let operands = shape.tiling().stage_both(e, product, true).map(|staged| {
        let copy = TileCopy::new(e, product, staged.side, (shared == Some(staged.side)).then(|| walk.rank.clone()));
        (staged, copy)
    });
    let area = results::Area::new(e, multipliers, SQUARE, width);
    let by_engine = operands.iter().filter(|(_, copy)| copy.is_some()).count();
    let ring = Ring::new(e, stages, usize::from(by_engine < 2) * CREW + by_engine.min(1), multipliers, together);

    // The widest sums need registers that the loaders can spare.
    let loaders_keep = (tile == [128, 256]).then_some(if by_engine < 2 { 72 } else { 40 });
    let warp = wgmma::warp(e);
    e.when(&[&warp - multipliers / WARP], |e| {
        loaders_keep.into_iter().for_each(|count| e.signal(Signal::ShedRegisters(count)));
        walk.load(e, &ring, product, &operands);
        e.signal(Signal::Exit);
    });
    loaders_keep.into_iter().for_each(|count| e.signal(Signal::TakeRegisters((3 * REGISTERS - count) / 2)));
    walk.tiles(e, product, |e, product, [row, column], before| {
        let sums = Sums::zeros(e, 1, tile[B] / 8, 4);
        let release_before =
            |e: &mut Emitter, step: &Sym| e.when(&[step - 1], |e| ring.release_before(e, &(&before + step)));
        e.repeat(&walk.steps, Some(1), |e, step| {
            let stage = ring.wait(e, State::Full, &(&before + &step));
            if by_engine < 2 {
                e.signal(Signal::ShowToTensorCores);
            }
            wgmma::multiply(e, First::Staged(&operands[A].0), (&operands[B].0, [0; 2]), &stage, &sums);
            e.signal(Signal::WaitMultiplies(1));
            release_before(e, &step);
        });
        wgmma::wait(e, &sums, 0);
        release_before(e, &walk.steps);
        let rows = e.named(&warp, multipliers / WARP) * SQUARE;
        area.finish(e, product, &sums, [row + rows, column], span, |_, _, sum| sum);
    });
    let pairs = if shared.is_some() { ", in pairs" } else { "" };
    Some(format!("{}x{}x{SWIZZLED_ROW} tiles on tensor cores (wgmma), {stages} stages{pairs}", tile[A], tile[B]))
}
