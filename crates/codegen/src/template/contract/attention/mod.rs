//! Attention as one kernel. A group takes some queries, and walks along the keys and values a block at a time: it
//! multiplies out a block of scores, makes weights of them by a running softmax, and adds the weighted values to its
//! sums. On a GPU, the two products are staged and multiplied as any other.

mod fma;
mod reach;
mod softmax;
mod tensor_cores;
mod vectors;

use super::product::{A, B, Product};
use super::stages::{Held, Refill, Staged, Tiling};
use crate::fuse::Attention;
use crate::kernel::Value;
use crate::machine::Machine;
use crate::template::Emitter;
use reach::Keys;
use tensmith_graph::{Access, Op};
use tensmith_plan::{DType, Processor, Scalar, Sym};

/// Past this size of a head, the sums do not fit registers.
const MAX_HEAD: usize = 128;

/// Whether there is a template for heads of queries, and of values, of these sizes.
pub fn has_attention(machine: &Machine, sizes: [usize; 2]) -> bool {
    sizes.iter().all(|size| (1..=MAX_HEAD).contains(size))
        && match machine.target.processor {
            Processor::Cpu { .. } => vectors::fits(machine),
            Processor::Gpu { .. } => machine.has_teams() && fma::SMALLEST.fits(machine, sizes),
        }
}

struct Products<'a> {
    attention: &'a Attention,
    scores: Product<'a>,
    values: Product<'a>,
    /// Of a head of queries or keys, and of values.
    sizes: [usize; 2],
    /// This group's, once it is launched.
    keys: Keys,
}

pub fn emit<'a>(e: &mut Emitter<'a>, accesses: &'a [Access; 2], attention: &'a Attention) -> Option<String> {
    let values = Product::new(e, accesses);
    let scores = values.of_scores(e, attention);
    let sizes = [&scores.depth, &values.free[B]].map(|size| e.machine.estimate(size));
    let mut products = Products { attention, scores, values, sizes, keys: Keys::default() };
    if let Processor::Cpu { registers, .. } = e.machine.target.processor {
        return vectors::emit(e, &mut products, registers as usize);
    }
    let in_halves = [&products.scores, &products.values].iter().all(|of| e.machine.uses_tensor_cores(of.dtype));
    let schedule = match in_halves.then(|| tensor_cores::Shape::default(e, &products)).flatten() {
        Some(default) => tensor_cores::emit(e, &mut products, default),
        None => fma::emit(e, &mut products),
    }?;
    if products.values.takes_long(e) {
        e.start_evenly();
    }
    Some(schedule)
}

/// The three operands in local memory.
struct Operands {
    queries: Staged,
    keys: Staged,
    values: Staged,
    /// The group's first query.
    start: Sym,
    tiling: Tiling,
}

/// The products of one of an item's queries with some neighbouring keys.
struct Multiplied {
    row: usize,
    /// The query and the keys.
    at: [Sym; 2],
    products: Value,
}

impl Products<'_> {
    /// The tilings of the queries, of the keys and of the values. `tiling` is the scores'.
    fn tilings(tiling: Tiling, columns: usize) -> [Tiling; 3] {
        let values = Tiling { tile: [tiling.tile[A], columns], depth: tiling.tile[B], ..tiling };
        [Tiling { stages: 1, ..tiling }, tiling, values]
    }

    /// Whether groups of so many queries are mostly full, and enough for most multiprocessors to have one.
    fn fills(&self, e: &Emitter, rows: usize) -> bool {
        let [batches, queries, ..] = self.scores.estimates(e);
        rows / 2 < queries && batches.saturating_mul(queries.div_ceil(rows)) >= e.machine.units() * 7 / 10
    }

    /// Launches the groups, and starts to load the queries.
    fn launch(&mut self, e: &mut Emitter, tiling: Tiling, columns: usize, keep: bool) -> Operands {
        let start = self.launch_queries(e, [tiling.tile[A], columns], tiling.items);
        let [queries, keys, values] = Self::tilings(tiling, columns);
        let operands = Operands {
            queries: queries.stage(e, &self.scores, A, keep),
            keys: keys.stage(e, &self.scores, B, keep),
            values: values.stage(e, &self.values, B, keep),
            start,
            tiling,
        };
        let (zero, is_async) = (&Sym::default(), tiling.copies_async(e));
        let held = operands.queries.fetch(e, &self.scores, zero, [&operands.start, zero], is_async, &[]);
        Held::put(e, held);
        operands
    }

    /// Runs the body for each block of keys, with its stage and its first key.
    fn walk<'a>(
        &self,
        e: &mut Emitter<'a>,
        Operands { keys, values, tiling, .. }: &Operands,
        body: impl Fn(&mut Emitter<'a>, &Sym, &Sym, Refill<'_, 'a>),
    ) {
        let (block, zero, is_async) = (tiling.tile[B], &Sym::default(), tiling.copies_async(e));
        let steps = self.keys.visited.ceil_div(block);
        let fetch = |e: &mut Emitter, stage: &Sym, step: &Sym| {
            // Loads run ahead of the last block.
            let (first, exists) = (&(step * block), [self.values.depth.ceil_div(block) - 1 - step]);
            let mut held = keys.fetch(e, &self.scores, stage, [first, zero], is_async, &exists);
            held.extend(values.fetch(e, &self.values, stage, [zero, first], is_async, &[]));
            held
        };
        tiling.run(e, &steps, fetch, |e, stage, step, refill| body(e, stage, &(step * block), refill));
    }

    /// What the softmax takes for a query and a key, from their product.
    fn score(&self, e: &mut Emitter, at: [&Sym; 2], guards: &[Sym], is_clear: bool, product: Value) -> Value {
        let vars = self.scores.vars(at, &Sym::default());
        if is_clear {
            self.take_mask_as_zero(e, &vars, guards);
        }
        let index: Vec<_> = self.attention.index.iter().map(|i| i.at(&vars)).collect();
        e.set_anchor(self.attention.product, product);
        e.value(self.attention.scores, &index, guards)
    }

    /// Each row of an item's scores, in a block of keys that stops before `end`. Past the last key they are minus
    /// infinity.
    fn scores(&self, e: &mut Emitter, block: &[Multiplied], tile: [usize; 2], end: &Sym) -> Vec<Vec<Value>> {
        let registers: Vec<_> = block.iter().map(|it| e.register(it.products)).collect();
        self.by_mask(e, end, &|e, is_clear| {
            for (Multiplied { at, products, .. }, &register) in block.iter().zip(&registers) {
                let [row_edge, key_edge] = [A, B].map(|side| self.scores.edge(side, &at[side], tile[side]));
                let guards: Vec<_> = row_edge.iter().chain(&key_edge).cloned().collect();
                let mut scores = self.score(e, at.each_ref(), &guards, is_clear, *products);
                if let Some(inside) = e.condition(key_edge.as_slice()) {
                    let lowest = e.constant(Scalar::lowest(DType::F32));
                    scores = e.op(Op::Select, &[inside, scores, lowest]);
                }
                e.assign(register, scores);
            }
        });
        let mut rows = Vec::new();
        for (&Multiplied { row, .. }, register) in block.iter().zip(registers) {
            let scores = e.read(register);
            rows.resize(rows.len().max(row + 1), Vec::new());
            rows[row].extend((0..e.type_of(scores).lanes).map(|lane| e.extract(scores, lane)));
        }
        rows
    }
}
