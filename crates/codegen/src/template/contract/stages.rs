//! A GPU product's main loop. A group loads slices of both operands into a ring of stages in local memory, some steps
//! ahead of the one that it multiplies, with one barrier a step.

use super::product::{A, B, Product};
use crate::kernel::{Array, Signal, Stmt, Value, lane};
use crate::machine::PIECE_BYTES;
use crate::template::Emitter;
use std::cell::RefCell;
use tensmith_graph::Op;
use tensmith_plan::{DType, Sym};

/// Halves in a row of a swizzled stage, which is made of squares of this side.
pub const SWIZZLED_ROW: usize = 64;

#[derive(Clone, Copy)]
pub struct Tiling {
    /// The rows and columns of one group.
    pub tile: [usize; 2],
    /// The depth of one stage.
    pub depth: usize,
    pub stages: usize,
    pub items: usize,
    /// As staged.
    pub dtype: DType,
    /// Whether Hopper's tensor cores read the stages by themselves. Rows are then not padded: instead each piece's
    /// place in its row is XORed with the row's number.
    pub swizzled: bool,
}

/// Issues the loads of a later step. A step calls it once, where that suits it best.
pub type Refill<'r, 'a> = &'r dyn Fn(&mut Emitter<'a>);

/// One operand's stages.
pub struct Staged {
    pub side: usize,
    tiling: Tiling,
    pub array: Array,
    /// Whether pieces run along the depth in global memory.
    read_along_depth: bool,
    /// Whether they do in local memory.
    pub along_depth: bool,
}

impl Tiling {
    fn lanes(&self) -> usize {
        PIECE_BYTES / self.dtype.size()
    }

    /// The elements of one stage. Rows are padded by one piece, which spreads them over the banks.
    fn stage_len(&self, side: usize, along_depth: bool) -> usize {
        let (extent, padding) = (self.tile[side], if self.swizzled { 0 } else { self.lanes() });
        if along_depth { extent * (self.depth + padding) } else { self.depth * (extent + padding) }
    }

    /// Local memory for the stages, where each operand keeps that orientation.
    pub fn bytes(&self, along_depth: [bool; 2]) -> usize {
        self.bytes_of(A, along_depth[A]) + self.bytes_of(B, along_depth[B])
    }

    pub fn bytes_of(&self, side: usize, along_depth: bool) -> usize {
        (self.stages * self.stage_len(side, along_depth) * self.dtype.size()).next_multiple_of(64)
    }

    /// The most pieces of one operand that an item holds between loading and staging them.
    pub fn pieces_an_item(&self) -> usize {
        (self.tile[A].max(self.tile[B]) * self.depth / self.lanes()).div_ceil(self.items)
    }

    /// Relative time on the whole device. `traffic` weighs loading a row or column against multiplying an element.
    pub fn cost(&self, e: &Emitter, product: &Product, traffic: usize) -> usize {
        let ([batches, m, n, _], [rows, columns]) = (product.estimates(e), self.tile);
        let tiles = batches.saturating_mul(m.div_ceil(rows)).saturating_mul(n.div_ceil(columns));
        tiles.div_ceil(e.machine.units()).saturating_mul(rows * columns + traffic * (rows + columns))
    }

    pub fn fits(&self, e: &Emitter, bytes: usize) -> bool {
        e.machine.group_size(self.items) == self.items && bytes as u64 <= e.machine.target.local_bytes
    }

    /// Makes room for an operand. It keeps its orientation in local memory if `keep`, or else runs along its free axis.
    pub fn stage(&self, e: &mut Emitter, product: &Product, side: usize, keep: bool) -> Staged {
        let read_along_depth = product.runs_along_depth(e, side);
        let along_depth = keep && read_along_depth;
        let array = e.local(self.dtype, self.stages * self.stage_len(side, along_depth));
        Staged { side, tiling: *self, array, read_along_depth, along_depth }
    }

    /// The same for both operands, with constant ones packed.
    pub fn stage_both(&self, e: &mut Emitter, product: &mut Product, keep: bool) -> [Staged; 2] {
        product.packed = [A, B].map(|side| product.packing(e, side, [self.tile[side], self.depth]));
        [A, B].map(|side| self.stage(e, product, side, keep))
    }

    /// Launches the groups, and gives the operands and this group's first row and column.
    pub fn launch(&self, e: &mut Emitter, product: &mut Product, keep: bool) -> ([Staged; 2], [Sym; 2]) {
        let at = product.launch(e, self.tile, self.items);
        (self.stage_both(e, product, keep), [A, B].map(|side| &at[side] * self.tile[side]))
    }

    /// A single stage is in use while its next contents are fetched, so they must wait in registers.
    pub fn copies_async(&self, e: &Emitter) -> bool {
        e.machine.sm() >= Some(80) && self.stages > 1
    }

    /// Runs `body` for each step of a product's depth, with its stage.
    pub fn run_product<'a>(
        &self,
        e: &mut Emitter<'a>,
        product: &Product,
        (operands, start): (&[Staged; 2], &[Sym; 2]),
        body: impl Fn(&mut Emitter<'a>, &Sym, Refill<'_, 'a>),
    ) {
        let is_async = self.copies_async(e);
        let fetch = |e: &mut Emitter, stage: &Sym, step: &Sym| {
            let k = &(step * self.depth);
            operands.iter().flat_map(|it| it.fetch(e, product, stage, [&start[it.side], k], is_async, &[])).collect()
        };
        self.run(e, &product.depth.ceil_div(self.depth), fetch, |e, stage, _, refill| body(e, stage, refill));
    }

    /// The loop itself. `fetch` and `body` take a stage and its step.
    pub fn run<'a>(
        &self,
        e: &mut Emitter<'a>,
        steps: &Sym,
        fetch: impl Fn(&mut Emitter<'a>, &Sym, &Sym) -> Vec<Held>,
        body: impl Fn(&mut Emitter<'a>, &Sym, &Sym, Refill<'_, 'a>),
    ) {
        let (is_async, ahead) = (self.copies_async(e), (self.stages - 1).max(1));
        let signal = |e: &mut Emitter, wanted: bool, signal| wanted.then(|| e.signal(signal));
        let fetch = |e: &mut Emitter<'a>, step: &Sym| {
            let held = fetch(e, &(step % self.stages), step);
            signal(e, is_async, Signal::CommitCopies);
            held
        };
        e.repeat(&ahead.into(), Some(1), |e, step| {
            let held = fetch(e, &step);
            Held::put(e, held);
        });
        e.repeat(steps, Some(1), |e, step| {
            signal(e, is_async, Signal::WaitCopies(ahead - 1));
            signal(e, self.swizzled, Signal::ShowToTensorCores);
            // Past this, the stage to multiply is whole, and the one to refill is no longer being read.
            e.push(Stmt::Barrier);
            let (stage, held) = (e.named(&(&step % self.stages), self.stages), RefCell::default());
            body(e, &stage, &step, &|e| drop(held.replace(fetch(e, &(&step + ahead)))));
            if self.stages == 1 {
                e.push(Stmt::Barrier);
            }
            Held::put(e, held.take());
        });
        signal(e, is_async, Signal::WaitCopies(0));
    }
}

/// A piece that waits in registers while the current stage is multiplied.
pub struct Held {
    array: Array,
    address: Sym,
    guards: Vec<Sym>,
    value: Value,
}

impl Held {
    pub fn put(e: &mut Emitter, held: Vec<Self>) {
        held.iter().for_each(|piece| e.store(piece.array, &piece.address, &piece.guards, piece.value));
    }
}

impl Staged {
    /// The rows or columns of a stage.
    pub fn extent(&self) -> usize {
        self.tiling.tile[self.side]
    }

    pub fn depth(&self) -> usize {
        self.tiling.depth
    }

    pub fn load(&self, e: &mut Emitter, stage: &Sym, x: &Sym, k: &Sym) -> Value {
        let address = self.address(e, stage, x, k);
        e.load(self.array, &address, &[])
    }

    /// The local address of row or column `x` at depth `k`, both counted within the stage.
    pub fn address(&self, e: &mut Emitter, stage: &Sym, x: &Sym, k: &Sym) -> Sym {
        let (address, lanes) = (self.address_before_swizzle(stage, x, k), self.tiling.lanes());
        if !self.tiling.swizzled {
            return address;
        }
        let (row, piece) = if self.along_depth { (x, k % SWIZZLED_ROW / lanes) } else { (k, x % SWIZZLED_ROW / lanes) };
        let both = [e.index(&piece), e.index(&(row % lanes))];
        let moved = e.op(Op::Xor, &both);
        address + (e.as_index(moved, lanes) - piece) * lanes
    }

    pub fn address_before_swizzle(&self, stage: &Sym, x: &Sym, k: &Sym) -> Sym {
        let (tiling, lanes) = (&self.tiling, self.tiling.lanes());
        let within = match (tiling.swizzled, self.along_depth) {
            (false, true) => x * (tiling.depth + lanes) + k,
            (false, false) => k * (tiling.tile[self.side] + lanes) + x,
            (true, along_depth) => {
                let ((layer, k), (square, column)) = (k.divide(&SWIZZLED_ROW.into()), x.divide(&SWIZZLED_ROW.into()));
                let (row, column) = if along_depth { (x.clone(), k) } else { (square * SWIZZLED_ROW + k, column) };
                (layer * self.extent() + row) * SWIZZLED_ROW + column
            }
        };
        stage % tiling.stages * tiling.stage_len(self.side, self.along_depth) + within
    }

    /// Starts to load this item's pieces of a stage, from this row or column and depth. Past the operand's edges, or
    /// where a guard fails, they are zero.
    pub fn fetch(
        &self,
        e: &mut Emitter,
        product: &Product,
        stage: &Sym,
        from: [&Sym; 2],
        is_async: bool,
        guards: &[Sym],
    ) -> Vec<Held> {
        let Tiling { tile, depth, items, dtype, .. } = self.tiling;
        let (lanes, extent, item) = (self.tiling.lanes(), tile[self.side], e.item().0 % items);
        let (count, mut held) = (extent * depth / lanes, Vec::new());
        for round in 0..count.div_ceil(items) {
            let piece = &item + round * items;
            let mine = vec![Sym::from(count) - 1 - &piece];
            let (line, offset) = piece.divide(&(if self.read_along_depth { depth } else { extent } / lanes).into());
            let offset = offset * lanes + lane(lanes);
            let (x, k) = if self.read_along_depth { (line, offset) } else { (offset, line) };
            let address = self.address(e, stage, &x, &k);
            let (x, k) = (from[0] + x, from[1] + k);
            let guards = [&mine, guards, &product.edges(self.side, [&x, &k], [extent, depth])].concat();

            let source = product.locate(e, self.side, &x, &k).filter(|source| is_async && source.dtype == dtype);
            let copy = source.and_then(|source| {
                let (array, guards) = (source.array(e), [&guards[..], &source.guards].concat());
                let from = e.place(array, &source.address, &guards).filter(|from| from.lanes == lanes)?;
                Some(Stmt::CopyAsync { to: e.place(self.array, &address, &[])?, from, guard: e.condition(&guards) })
            });
            match copy {
                Some(copy) => e.when(&mine, |e| e.push(copy)),
                None => {
                    let value = product.read(e, self.side, &x, &k, &guards);
                    held.push(Held { array: self.array, address, guards: mine, value: e.cast(value, dtype) });
                }
            }
        }
        held
    }
}
