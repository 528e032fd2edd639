//! Attention on a CPU. Lanes lie across queries, so the softmax never combines a vector's lanes, and keys and values
//! are multiplied as they lie. Only the queries and the results are transposed, once a task.

use super::super::Sums;
use super::super::blocking::most_rows;
use super::super::product::{A, B, Product};
use super::{MAX_HEAD, Products, softmax};
use crate::kernel::{Array, Value, lane};
use crate::machine::Machine;
use crate::template::Emitter;
use crate::template::turn::Stage;
use tensmith_graph::Op;
use tensmith_plan::{DType, Scalar, Sym};

/// Keys in a block. Every height of a register tile divides it.
const KEYS: usize = 96;
const MAX_VECTORS: usize = 4;

pub fn fits(machine: &Machine) -> bool {
    let (queries, head) = (MAX_VECTORS * machine.lanes(), MAX_HEAD + 8);
    let floats = queries * (2 * head + KEYS + 8) + 2 * KEYS * head + 1024;
    (floats * DType::F32.size()) as u64 <= machine.target.local_bytes
}

/// A block of keys or of values in scratch memory.
#[derive(Clone, Copy)]
struct Block {
    array: Array,
    /// From one key to the next, and from one element of a head to the next.
    strides: [usize; 2],
}

struct Task<'p, 'a> {
    of: &'p Products<'a>,
    registers: usize,
    /// The first query, how many there are, and the most that there can be.
    start: Sym,
    count: Sym,
    width: usize,
    keys: Block,
    values: Block,
    /// Each of these has a column for each query.
    queries: Array,
    weights: Array,
    sums: Array,
    state: Array,
}

/// The rows of the state: the greatest score, the sum of weights, and what the earlier sums are to be scaled by.
const PEAK: usize = 0;
const TOTAL: usize = 1;
const FACTOR: usize = 2;

pub fn emit<'a>(e: &mut Emitter<'a>, of: &mut Products<'a>, registers: usize) -> Option<String> {
    let (lanes, [depth, columns]) = (e.machine.lanes(), of.sizes);
    let most = (registers / 8).clamp(1, MAX_VECTORS).min(of.scores.estimates(e)[1].div_ceil(lanes));
    let vectors = e.pick("vectors", 1..=most, most);
    e.settle(true)?;

    let width = vectors * lanes;
    let start = of.launch_queries(e, [width, columns], 1);
    let [queries, weights, sums, state] = [depth, KEYS, columns + 8, 3].map(|rows| e.local(DType::F32, rows * width));
    let keys = Block::new(e, depth, of.scores.runs_along_depth(e, B));
    let values = Block::new(e, columns, !of.values.runs_along_depth(e, B));
    let count = e.block_length(&of.values.free[A], width, &(&start / width));
    let task = Task { of, registers, start, count, width, keys, values, queries, weights, sums, state };
    let stage = Stage::new(e, DType::F32, [lanes; 2]);
    task.begin(e, stage);
    e.repeat(&of.keys.visited.ceil_div(KEYS), None, |e, block| {
        let (first, length) = (&block * KEYS, e.block_length(&of.values.depth, KEYS, &block));
        keys.fill(e, [&length, &depth.into()], |e, key, i| of.scores.read(e, B, &(&first + key), i, &[]));
        values.fill(e, [&length, &columns.into()], |e, key, i| of.values.read(e, B, i, &(&first + key), &[]));
        task.at_its_width(e, &|e, vectors| task.score(e, &length, vectors));
        task.weigh(e, &first, &length);
        task.at_its_width(e, &|e, vectors| task.add_values(e, &length, vectors));
    });
    task.end(e, stage, &of.values);
    Some(format!("{width} queries a task, in blocks of {KEYS} keys"))
}

impl Block {
    /// It lies as its source does. Tiles may overhang it by a few elements, whose products are never used.
    fn new(e: &mut Emitter, head: usize, runs_along_head: bool) -> Self {
        let strides = if runs_along_head { [head, 1] } else { [1, KEYS] };
        Self { array: e.local(DType::F32, KEYS * (head + 8)), strides }
    }

    fn address(&self, key: &Sym, i: &Sym) -> Sym {
        key * self.strides[0] + i * self.strides[1]
    }

    fn fill<'a>(&self, e: &mut Emitter<'a>, size: [&Sym; 2], read: impl Fn(&mut Emitter<'a>, &Sym, &Sym) -> Value) {
        let inner = usize::from(self.strides[1] == 1);
        e.repeat(size[1 - inner], Some(1), |e, outer| {
            e.sweep(size[inner], e.machine.lanes(), |e, along| {
                let [key, i] = if inner == 1 { [&outer, &along] } else { [&along, &outer] };
                let value = read(e, key, i);
                e.store(self.array, &self.address(key, i), &[], value);
            });
        });
    }
}

impl<'a> Task<'_, 'a> {
    fn at(&self, e: &Emitter, row: impl Into<Sym>, vector: impl Into<Sym>) -> Sym {
        row.into() * self.width + vector.into() * e.machine.lanes() + lane(e.machine.lanes())
    }

    fn begin(&self, e: &mut Emitter<'a>, stage: Stage) {
        let (zero, [depth, columns]) = (e.int(DType::F32, 0), self.of.sizes);
        let [lowest, total] = softmax::start(e, &self.of.values.depth);
        let mut set = |array: Array, first: usize, rows: usize, value: Value| {
            e.sweep(&(rows * self.width).into(), e.machine.lanes(), |e, i| {
                e.store(array, &(i + first * self.width), &[], value)
            });
        };
        set(self.state, PEAK, 1, lowest);
        set(self.state, TOTAL, 2, total);
        set(self.sums, 0, columns + 8, zero);
        // Lanes with no query are multiplied too, and leftovers there could be subnormals, which are slow.
        set(self.queries, 0, if self.count.is(self.width as i64) { 0 } else { depth }, zero);
        stage.turn(
            e,
            [&self.count, &depth.into()],
            &|e, [query, i]| {
                let query = e.named(&(&self.start + query), &self.of.values.free[A]);
                self.of.scores.read(e, A, &query, i, &[])
            },
            &|e, [query, i], value| e.store(self.queries, &(i * self.width + query), &[], value),
        );
    }

    /// Runs the body with the task's vectors, or with one if that holds all its queries, as when a token is generated.
    fn at_its_width(&self, e: &mut Emitter<'a>, body: &dyn Fn(&mut Emitter<'a>, usize)) {
        let (lanes, all) = (e.machine.lanes(), &self.of.values.free[A]);
        if all.as_const().is_some() || self.width == lanes {
            return body(e, self.width / lanes);
        }
        e.when(&[Sym::from(lanes) - &self.count], |e| body(e, 1));
        e.when(&[&self.count - lanes - 1], |e| body(e, self.width / lanes));
    }

    /// Covers `rows` with register tiles, each the sum over `steps` of a scalar for each row times a row of `matrix`.
    fn multiply(
        &self,
        e: &mut Emitter<'a>,
        [rows, steps]: [&Sym; 2],
        (matrix, vectors): (Array, usize),
        scalar: impl Fn(&mut Emitter<'a>, &Sym, &Sym) -> Value,
        keep: impl Fn(&mut Emitter<'a>, Sym, usize, Value),
    ) {
        let (most, likely) = (most_rows(self.registers, vectors), rows.as_const().map_or(KEYS, |rows| rows as usize));
        let heights = [8, 6, 4, 2].into_iter().filter(|&height| height <= most.max(2) && (height > 2 || most < 4));
        let height = heights.min_by_key(|&height| likely.div_ceil(height) * (4 * height + 1)).unwrap_or(2);
        e.repeat(&rows.ceil_div(height), Some(1), |e, tile| {
            let sums = Sums::zeros(e, height, vectors, e.machine.lanes());
            e.repeat(steps, Some(2), |e, step| {
                let row: Vec<_> = (0..vectors).map(|vector| self.at(e, &step, vector)).collect();
                let row: Vec<_> = row.iter().map(|at| e.load(matrix, at, &[])).collect();
                sums.add(e, |e, i| scalar(e, &(&tile * height + i), &step), &row);
            });
            sums.each(e, |e, i, vector, sum| keep(e, &tile * height + i, vector, sum));
        });
    }

    fn score(&self, e: &mut Emitter<'a>, length: &Sym, vectors: usize) {
        self.multiply(
            e,
            [length, &self.of.sizes[0].into()],
            (self.queries, vectors),
            |e, key, i| e.load(self.keys.array, &self.keys.address(key, i), &[]),
            |e, key, vector, sum| {
                let at = self.at(e, key, vector);
                e.store(self.weights, &at, &[], sum);
            },
        );
    }

    /// Turns a block's products into scores, and those into weights.
    fn weigh(&self, e: &mut Emitter<'a>, first: &Sym, length: &Sym) {
        let (lanes, all) = (e.machine.lanes(), &self.of.values.free[A]);
        e.repeat(&self.count.ceil_div(lanes), Some(1), |e, vector| {
            let mut query = &self.start + &vector * lanes + lane(lanes);
            if !all.is_multiple_of(lanes as i64) {
                let inside = e.index(&query.lesser(all - 1));
                query = e.as_index(inside, all);
            }
            let state = [PEAK, TOTAL, FACTOR].map(|row| self.at(e, row, &vector));
            let [old_peak, old_total] = [PEAK, TOTAL].map(|row| e.load(self.state, &state[row], &[]));
            let peak = e.register(old_peak);
            self.of.by_mask(e, &(first + length), &|e, is_clear| {
                e.repeat(length, Some(1), |e, key| {
                    let at = self.at(e, &key, &vector);
                    let products = e.load(self.weights, &at, &[]);
                    let score = self.of.score(e, [&query, &(first + key)], &[], is_clear, products);
                    e.store(self.weights, &at, &[], score);
                    // This loses a NaN, whose own weight is NaN in any case.
                    let so_far = e.read(peak);
                    let is_greater = e.op(Op::Less, &[so_far, score]);
                    let greater = e.op(Op::Select, &[is_greater, score, so_far]);
                    e.assign(peak, greater);
                });
            });
            let peak = e.read(peak);
            let base = softmax::base(e, peak);
            let factor = softmax::weight(e, old_peak, base, false);
            let scaled = e.op(Op::Mul, &[old_total, factor]);
            let sum = e.register_of(Scalar::int(DType::F32, 0), lanes);
            e.repeat(length, Some(1), |e, key| {
                let at = self.at(e, key, &vector);
                let score = e.load(self.weights, &at, &[]);
                let both = [softmax::weight(e, score, base, false), e.read(sum)];
                e.store(self.weights, &at, &[], both[0]);
                let next = e.op(Op::Add, &both);
                e.assign(sum, next);
            });
            let sum = e.read(sum);
            let total = e.op(Op::Add, &[scaled, sum]);
            state.iter().zip([peak, total, factor]).for_each(|(at, value)| e.store(self.state, at, &[], value));
        });
    }

    fn add_values(&self, e: &mut Emitter<'a>, length: &Sym, vectors: usize) {
        self.multiply(
            e,
            [&self.of.sizes[1].into(), length],
            (self.weights, vectors),
            |e, i, key| e.load(self.values.array, &self.values.address(key, i), &[]),
            |e, i, vector, sum| {
                let [at, factor] = [self.at(e, i, vector), self.at(e, FACTOR, vector)];
                let earlier = [e.load(self.sums, &at, &[]), e.load(self.state, &factor, &[])];
                let scaled = e.op(Op::Mul, &earlier);
                let total = e.op(Op::Add, &[scaled, sum]);
                e.store(self.sums, &at, &[], total);
            },
        );
    }

    fn end(&self, e: &mut Emitter<'a>, stage: Stage, result: &Product) {
        stage.turn(
            e,
            [&self.of.sizes[1].into(), &self.count],
            &|e, [i, query]| {
                let total = e.load(self.state, &(query + TOTAL * self.width), &[]);
                let sum = e.load(self.sums, &(i * self.width + query), &[]);
                softmax::normalised(e, sum, total, self.of.attention.zeros)
            },
            &|e, [i, query], value| {
                let query = e.named(&(&self.start + query), &result.free[A]);
                result.finish(e, [&query, i], &[], value);
            },
        );
    }
}
