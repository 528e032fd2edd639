//! A GPU product's main loop. A group loads slices of both operands into a ring of stages in local memory, some steps
//! ahead of the one that it multiplies, with one barrier a step.

use super::product::{A, B, Product};
use crate::kernel::{Array, Signal, Stmt, Value, lane};
use crate::template::Emitter;
use tensmith_graph::Op;
use tensmith_plan::{DType, Sym};

/// Operands move in pieces of this size. Rows in local memory are padded by one, which spreads them over the banks.
const PIECE_BYTES: usize = 16;
/// Halves in a row of a swizzled stage, and that stage's depth.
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

/// One operand's stages.
pub struct Staged {
    pub side: usize,
    tiling: Tiling,
    pub array: Array,
    /// The group's first row or column.
    pub start: Sym,
    /// Whether pieces run along the depth in global memory.
    read_along_depth: bool,
    /// Whether they do in local memory.
    pub along_depth: bool,
}

impl Tiling {
    fn lanes(&self) -> usize {
        PIECE_BYTES / self.dtype.size()
    }

    /// The elements of one stage.
    fn stage_len(&self, side: usize, along_depth: bool) -> usize {
        let (extent, padding) = (self.tile[side], if self.swizzled { 0 } else { self.lanes() });
        if along_depth { extent * (self.depth + padding) } else { self.depth * (extent + padding) }
    }

    /// Local memory for the stages, where each operand keeps that orientation.
    pub fn bytes(&self, along_depth: [bool; 2]) -> usize {
        let bytes = |side: usize| {
            (self.stages * self.stage_len(side, along_depth[side]) * self.dtype.size()).next_multiple_of(64)
        };
        bytes(A) + bytes(B)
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

    /// Launches the groups. Each operand keeps its orientation in local memory if `keep`, or else runs along its free axis.
    pub fn launch(&self, e: &mut Emitter, product: &mut Product, keep: bool) -> [Staged; 2] {
        product.packed = [A, B].map(|side| product.packing(e, side, [self.tile[side], self.depth]));
        let at = product.launch(e, self.tile, self.items);
        [A, B].map(|side| {
            let read_along_depth = product.runs_along_depth(e, side);
            let along_depth = keep && read_along_depth;
            let array = e.local(self.dtype, self.stages * self.stage_len(side, along_depth));
            Staged { side, tiling: *self, array, start: &at[side] * self.tile[side], read_along_depth, along_depth }
        })
    }

    /// Calls `multiply` for each of the `parts` of each step's stage, once it is loaded.
    pub fn run<'a>(
        &self,
        e: &mut Emitter<'a>,
        product: &Product,
        operands: &[Staged; 2],
        parts: usize,
        multiply: impl Fn(&mut Emitter<'a>, &Sym, usize),
    ) {
        let has_async = e.machine.sm().is_some_and(|sm| sm >= 80);
        let fetch = |e: &mut Emitter, step: &Sym| {
            let held: Vec<_> = operands.iter().flat_map(|operand| operand.fetch(e, product, step, has_async)).collect();
            if has_async {
                e.push(Stmt::Signal(Signal::CommitCopies));
            }
            held
        };
        let put = |e: &mut Emitter, held: Vec<Held>| {
            held.iter().for_each(|piece| e.store(piece.array, &piece.address, &piece.guards, piece.value));
        };
        // Hopper may still be reading the last step's stage, so one more is out of use.
        let (steps, ahead) = (product.depth.ceil_div(self.depth), self.stages - 1 - usize::from(self.swizzled));
        let signal = |e: &mut Emitter, wanted: bool, signal| wanted.then(|| e.push(Stmt::Signal(signal)));
        e.repeat(&ahead.into(), Some(1), |e, step| {
            let held = fetch(e, &step);
            put(e, held);
        });
        e.repeat(&steps, Some(1), |e, step| {
            signal(e, has_async, Signal::WaitCopies(ahead - 1));
            signal(e, self.swizzled, Signal::ShowToTensorCores);
            // Past this, the stage to multiply is whole, and the one to refill is no longer being read.
            e.push(Stmt::Barrier);
            // On tensor cores, the first part runs while the loads are being issued.
            let (stage, early) = (e.named(&(&step % self.stages), self.stages), usize::from(self.dtype == DType::F16));
            (0..early).for_each(|part| multiply(e, &stage, part));
            let held = fetch(e, &(&step + ahead));
            (early..parts).for_each(|part| multiply(e, &stage, part));
            put(e, held);
            signal(e, self.swizzled, Signal::WaitMultiplies(1));
        });
        signal(e, self.swizzled, Signal::WaitMultiplies(0));
        signal(e, has_async, Signal::WaitCopies(0));
    }
}

/// A piece that waits in registers while the current stage is multiplied.
struct Held {
    array: Array,
    address: Sym,
    guards: Vec<Sym>,
    value: Value,
}

impl Staged {
    /// The local address of row or column `x` at depth `k`, both counted within the stage.
    pub fn address(&self, e: &mut Emitter, stage: &Sym, x: &Sym, k: &Sym) -> Sym {
        let (address, lanes) = (self.address_before_swizzle(stage, x, k), self.tiling.lanes());
        if !self.tiling.swizzled {
            return address;
        }
        let (row, piece) = if self.along_depth { (x, k / lanes) } else { (k, x % SWIZZLED_ROW / lanes) };
        let both = [e.index(&piece), e.index(&(row % lanes))];
        let moved = e.op(Op::Xor, &both);
        address + (e.as_index(moved, lanes) - piece) * lanes
    }

    pub fn address_before_swizzle(&self, stage: &Sym, x: &Sym, k: &Sym) -> Sym {
        let (tiling, lanes) = (&self.tiling, self.tiling.lanes());
        let within = match (tiling.swizzled, self.along_depth) {
            (false, true) => x * (tiling.depth + lanes) + k,
            (false, false) => k * (tiling.tile[self.side] + lanes) + x,
            (true, true) => x * SWIZZLED_ROW + k,
            (true, false) => (x / SWIZZLED_ROW * tiling.depth + k) * SWIZZLED_ROW + x % SWIZZLED_ROW,
        };
        stage * tiling.stage_len(self.side, self.along_depth) + within
    }

    /// Starts to load this item's pieces of a step. Past the operand's edges they are zero.
    fn fetch(&self, e: &mut Emitter, product: &Product, step: &Sym, has_async: bool) -> Vec<Held> {
        let Tiling { tile, depth, stages, items, dtype, .. } = self.tiling;
        let (lanes, extent, item) = (self.tiling.lanes(), tile[self.side], e.item().0);
        let (count, mut held) = (extent * depth / lanes, Vec::new());
        for round in 0..count.div_ceil(items) {
            let piece = &item + round * items;
            let mine = vec![Sym::from(count) - 1 - &piece];
            let (line, offset) = piece.divide(&(if self.read_along_depth { depth } else { extent } / lanes).into());
            let offset = offset * lanes + lane(lanes);
            let (x, k) = if self.read_along_depth { (line, offset) } else { (offset, line) };
            let address = self.address(e, &(step % stages), &x, &k);
            let (x, k) = (&self.start + x, step * depth + k);
            let guards = [mine.clone(), product.edges(self.side, [&x, &k], [extent, depth])].concat();

            let source = product.locate(e, self.side, &x, &k).filter(|source| has_async && source.dtype == dtype);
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
