//! A product on a CPU. Each task multiplies a block of A by panels of B, one register tile at a time.
//!
//! An operand that does not already lie as the inner loop wants it is first copied to scratch memory. That copy is
//! where a convolution's windows, padding, conversions and fused producers happen, so the inner loop is always the
//! same. Only a single row by quantised weights goes without, since it would use each copied value once.

use super::blocking::Blocking;
use super::product::{A, B, Product};
use super::{Sums, held};
use crate::kernel::{Array, Value, lane};
use crate::machine::Dot;
use crate::template::Emitter;
use crate::template::turn::Stage;
use tensmith_graph::{Kind, Op};
use tensmith_plan::{DType, Sym};

/// Floats in a cache line.
const LINE: usize = 16;
/// The height of the tiles that finish a block whose height is not known.
const TAIL_ROWS: usize = 2;
/// A window whose runs are no longer than this is copied an element at a time, with so many written out.
const SHORT_RUN: usize = 3;
const WRITTEN_OUT: usize = 32;
const SHALLOW: usize = 32;

struct Task<'p, 'a> {
    product: &'p Product<'a>,
    blocking: Blocking,
    /// The first row and column, and how many there are.
    start: [Sym; 2],
    size: [Sym; 2],
    /// The scratch copies of A and of B, where they are needed.
    copies: [Option<Array>; 2],
    /// Where B runs along the depth, and so is transposed as it is copied.
    stage: Option<Stage>,
    sums: Array,
    passes: Sym,
    /// Where B is quantised weights: the steps of depth that are likely to share their scales.
    group: Option<usize>,
}

/// One block of the depth.
struct Pass {
    number: Sym,
    start: Sym,
    length: Sym,
}

pub fn emit<'a>(e: &mut Emitter<'a>, mut product: Product<'a>, registers: usize, l2_bytes: usize) -> Option<String> {
    let constant = product.packing(e, B, [1, 1]);
    product.packed[B] = constant;
    let mut in_place = [A, B].map(|side| is_usable_in_place(e, &product, side));
    in_place[A] = e.switch("in_place", in_place[A], true);
    let copy_cycles = |side| if product.runs_along_depth(e, side) == (side == A) { 0.3 } else { 2.0 };
    let costs = [if in_place[A] { 0.15 } else { copy_cycles(A) }, if in_place[B] { 0.2 } else { copy_cycles(B) + 0.3 }];
    let registers = registers - product.dot.map_or(0, Dot::temporaries);
    let blocking = Blocking::choose(e, &product, registers, l2_bytes, costs)?;
    let Blocking { rows, columns, depth, .. } = blocking;
    let width = blocking.panel_width();
    product.packed[B] = product.packing(e, B, [width, 1]);

    let block = product.launch(e, [rows, columns], 1);
    // A shallow product is bound by its writes. A deeper one hides plain stores behind its arithmetic.
    if width.is_multiple_of(LINE) && e.machine.estimate(&product.depth) <= SHALLOW {
        e.stream_if_large();
    }
    let passes = product.depth.ceil_div(depth).greater(1);
    let dtype = held(e);
    let copies = [(A, rows), (B, width)].map(|(side, count)| (!in_place[side]).then(|| e.local(dtype, count * depth)));
    let sums = if passes.is(1) { (blocking.tile_rows + 1) * width } else { (rows + 1) * columns };
    let [.., likely_columns, likely_depth] = product.estimates(e);
    let is_plain = product.each == 1 && product.depth_extents().len() == 1 && dtype == DType::F32;
    let turns = is_plain && product.runs_along_depth(e, B) && likely_columns.min(likely_depth) >= blocking.lanes;
    let task = Task {
        product: &product,
        blocking,
        start: [&block[A] * rows, &block[B] * columns],
        size: [e.block_length(&product.free[A], rows, &block[A]), e.block_length(&product.free[B], columns, &block[B])],
        copies,
        stage: turns.then(|| Stage::new(e, dtype, [blocking.lanes; 2])),
        sums: e.local(dtype, sums),
        passes,
        group: group_of_weights(e, &product, depth),
    };
    e.repeat(&task.passes, None, |e, number| {
        let length = e.block_length(&product.depth, depth, &number);
        // An empty depth still needs its one pass, to store zeros.
        let length = if product.depth.as_const().is_none() { length.lesser(&product.depth) } else { length };
        task.pass(e, &Pass { start: &number * depth, number, length });
    });
    let how = |side: usize| match (in_place[side], &product.packed[side]) {
        (true, Some(_)) => "prepacked",
        (true, None) => "in place",
        _ => "copied",
    };
    Some(format!("{}x{width} tiles in {rows}x{columns}x{depth} blocks, A {}, B {}", blocking.tile_rows, how(A), how(B)))
}

/// B must be packed `f32` or words. A must be rows of the same that run straight along the depth.
fn is_usable_in_place(e: &Emitter, product: &Product, side: usize) -> bool {
    let (x, k) = (Sym::var(0, &product.free[side]), Sym::var(1, &product.depth));
    let location = product.locate(e, side, &x, &k).filter(|at| at.dtype != DType::F16);
    let whole_words = || (product.each == 4).then(|| product.locate_word(e, side, [&x, &k])).flatten();
    let Some(location) = location.or_else(whole_words) else { return false };
    let straight = location.guards.is_empty() && !(location.address - &k).uses(1);
    if side == A { straight } else { product.packed[B].is_some() }
}

/// Steps that divide each block of the depth, if B is computed from constants alone.
fn group_of_weights(e: &Emitter, product: &Product, block: usize) -> Option<usize> {
    let start = product.element_at(e, B, &Sym::vars(&product.axes.space)).node;
    let mut sources = std::collections::BTreeSet::from([start]);
    while let Some(node) = sources.pop_last() {
        match e.graph[node].kind {
            Kind::Map(_) | Kind::View { .. } if !e.is_loaded(node) => sources.extend(&e.graph[node].inputs),
            Kind::Constant(_) | Kind::Iota(_) if node != start => {}
            _ => return None,
        }
    }
    let divides = |&steps: &usize| block.is_multiple_of(steps) && product.depth.is_multiple_of(steps as i64);
    [32, 16, 8, 4].into_iter().find(divides).filter(|_| product.each == 1 && product.depth_extents().len() == 1)
}

impl<'a> Task<'_, 'a> {
    fn pass(&self, e: &mut Emitter<'a>, pass: &Pass) {
        let (height, width) = (self.blocking.tile_rows, self.blocking.panel_width());
        if let Some(copy) = self.copies[A] {
            self.copy_rows(e, copy, pass);
        }
        let panels = self.size[B].ceil_div(width);
        e.repeat(&panels, None, |e, panel| {
            let columns = match self.product.free[B].is_multiple_of(width as i64) {
                true => width.into(),
                false => e.block_length(&self.size[B], width, &panel),
            };
            // Each is negative unless the panel is whole and of quantised weights, and for the second has one row.
            let grouped = if self.group.is_some() { &columns - width } else { (-1).into() };
            let may_be_one = self.product.free[A].as_const().is_none_or(|rows| rows == 1);
            let direct = if may_be_one { grouped.lesser(Sym::from(1) - &self.size[A]) } else { (-1).into() };
            let copied = [Sym::from(-1) - &direct];
            if let Some(copy) = self.copies[B] {
                e.when(&[grouped.clone(), copied[0].clone()], |e| {
                    self.dequantize(e, pass, &panel, &|e, k, vectors| {
                        for (vector, &value) in vectors.iter().enumerate() {
                            e.store(copy, &(k * width + self.column(vector)), &[], value);
                        }
                    });
                });
                e.when(&[Sym::from(-1) - &grouped], |e| self.copy_panel(e, copy, pass, &panel, &columns));
            }
            e.repeat(&self.size[A].ceil_div(height), None, |e, tile| {
                let tail = self.product.free[A].clone() % height;
                let rows = if tail.is(0) { height.into() } else { e.block_length(&self.size[A], height, &tile) };
                let at = Tile { pass, panel: &panel, number: &tile, rows: &rows };
                e.when(std::slice::from_ref(&direct), |e| self.multiply_directly(e, &at));
                e.when(&[&rows - height, copied[0].clone()], |e| self.multiply(e, &at, &Sym::default(), height));
                e.when(&[Sym::from(height) - 1 - &rows, copied[0].clone()], |e| match tail.as_const() {
                    Some(tail) => self.multiply(e, &at, &Sym::default(), tail as usize),
                    None => e.repeat(&rows.ceil_div(TAIL_ROWS), None, |e, i| {
                        self.multiply(e, &at, &(i * TAIL_ROWS), TAIL_ROWS)
                    }),
                });
                e.when(&[&pass.number + 1 - &self.passes], |e| self.finish(e, &at, &columns));
            });
        });
    }

    fn copy_rows(&self, e: &mut Emitter<'a>, copy: Array, pass: &Pass) {
        let (runs, run) = match self.blocking.run {
            Some(run) => (&pass.length / run, run.into()),
            None => (1.into(), pass.length.clone()),
        };
        e.repeat(&self.size[A], None, |e, row| {
            let m = e.named(&(&self.start[A] + &row), &self.product.free[A]);
            let extents = self.product.depth_extents();
            // A first layer's runs are a pixel's few channels, and loops over those would cost more than the product.
            if self.passes.is(1) && self.blocking.run.is_some_and(|run| run <= SHORT_RUN) {
                return e.nest(&extents, &[], WRITTEN_OUT, None, &|e, at| {
                    let k = Sym::flatten(at, &extents);
                    let value = self.product.read(e, A, &m, &k, &[]);
                    e.store(copy, &(&row * self.blocking.depth + k), &[], value);
                });
            }
            e.repeat(&runs, None, |e, i| {
                e.sweep(&run, self.blocking.lanes, |e, j| {
                    let k = &i * &run + j;
                    let value = self.product.read(e, A, &m, &(&pass.start + &k), &[]);
                    e.store(copy, &(&row * self.blocking.depth + k), &[], value);
                });
            });
        });
    }

    fn copy_panel(&self, e: &mut Emitter<'a>, copy: Array, pass: &Pass, panel: &Sym, columns: &Sym) {
        let (width, lanes) = (self.blocking.panel_width(), self.blocking.lanes);
        let columns = if self.product.packed[B].is_some() { width.into() } else { columns.clone() };
        let dtype = held(e);
        let zero = e.int(dtype, 0);
        let first = &self.start[B] + panel * width;
        let read =
            |e: &mut Emitter<'a>, [j, k]: [&Sym; 2]| self.product.read(e, B, &(&first + j), &(&pass.start + k), &[]);
        let write = |e: &mut Emitter<'a>, [j, k]: [&Sym; 2], value| e.store(copy, &(k * width + j), &[], value);
        e.repeat(&pass.length, None, |e, k| {
            // Unused columns are multiplied too, and leftovers there could be subnormals, which are slow.
            e.when(&[Sym::from(width) - 1 - &columns], |e| {
                e.sweep(&width.into(), lanes, |e, j| e.store(copy, &(&k * width + j), &[], zero));
            });
            if self.stage.is_none() {
                e.sweep(&columns, lanes, |e, j| {
                    let value = read(e, [&j, &k]);
                    write(e, [&j, &k], value);
                });
            }
        });
        self.stage.inspect(|stage| stage.turn(e, [&columns, &pass.length], &read, &write));
    }

    fn column(&self, vector: usize) -> Sym {
        lane(self.blocking.lanes) + vector * self.blocking.lanes
    }

    /// Visits each step of a whole panel of quantised weights, with its vectors. Scales move out of the loop over a
    /// group, and two steps that lie in the same bytes share their load.
    fn dequantize(
        &self,
        e: &mut Emitter<'a>,
        pass: &Pass,
        panel: &Sym,
        visit: &dyn Fn(&mut Emitter<'a>, &Sym, &[Value]),
    ) {
        let Some(group) = self.group else { return };
        let first = &self.start[B] + panel * self.blocking.panel_width();
        e.nest(&[&pass.length / group, (group / 2).into(), 2.into()], &[], 2, None, &|e, steps| {
            let k = &steps[0] * group + &steps[1] * 2 + &steps[2];
            let read = |vector| self.product.read(e, B, &(&first + self.column(vector)), &(&pass.start + &k), &[]);
            let vectors: Vec<_> = (0..self.blocking.vectors).map(read).collect();
            visit(e, &k, &vectors);
        });
    }

    /// The task's only row, by weights as they are dequantised.
    fn multiply_directly(&self, e: &mut Emitter<'a>, at: &Tile) {
        let sums = Sums::zeros(e, 1, self.blocking.vectors, self.blocking.lanes);
        let row = Sym::default();
        self.dequantize(e, at.pass, at.panel, &|e, k, b| sums.add(e, |e, _| self.load_a(e, at.pass, &row, k), b));
        self.keep(e, at, &row, &sums);
    }

    fn load_a(&self, e: &mut Emitter<'a>, pass: &Pass, row: &Sym, k: &Sym) -> Value {
        match self.copies[A] {
            Some(copy) => e.load(copy, &(row * self.blocking.depth + k), &[]),
            None => self.product.read(e, A, &(&self.start[A] + row), &(&pass.start + k), &[]),
        }
    }

    /// Where a sum lies in scratch memory. With one pass, all tiles take turns in one place.
    fn sum_address(&self, at: &Tile, row: &Sym, column: &Sym) -> Sym {
        let Blocking { rows, tile_rows, .. } = self.blocking;
        let first = if self.passes.is(1) { Sym::default() } else { at.panel * (rows + 1) + at.number * tile_rows };
        (first + row) * self.blocking.panel_width() + column
    }

    /// The inner loop: `height` rows of a tile, from `first`.
    fn multiply(&self, e: &mut Emitter<'a>, at: &Tile, first: &Sym, height: usize) {
        let Blocking { tile_rows, vectors, lanes, .. } = self.blocking;
        let (product, width) = (self.product, self.blocking.panel_width());
        let column = |vector| self.column(vector);
        let sums = Sums::zeros(e, height, vectors, lanes);
        let overhangs = height == TAIL_ROWS && product.free[A].as_const().is_none();
        let row =
            |i: usize| at.number * tile_rows + if overhangs { (first + i).lesser(at.rows - 1) } else { first + i };
        let rows: Vec<Sym> = (0..height).map(row).collect();
        // Unrolled, gcc 12 spills the sums of a dot product, which is written in assembly.
        e.repeat(&at.pass.length, Some(if product.dot.is_some() { 1 } else { 2 }), |e, k| {
            let in_depth = &at.pass.start + &k;
            let load_b = |vector| match self.copies[B] {
                Some(copy) => e.load(copy, &(&k * width + column(vector)), &[]),
                None => product.read(e, B, &(&self.start[B] + at.panel * width + column(vector)), &in_depth, &[]),
            };
            let b: Vec<_> = (0..vectors).map(load_b).collect();
            self.prefetch(e, at, &k);
            sums.add_by(e, product.dot, |e, i| self.load_a(e, at.pass, &rows[i], &k), &b);
        });
        self.keep(e, at, first, &sums);
    }

    /// Moves the sums of a tile's rows, from `first`, to scratch memory.
    fn keep(&self, e: &mut Emitter<'a>, at: &Tile, first: &Sym, sums: &Sums) {
        let address = |row: usize, vector| self.sum_address(at, &(first + row), &self.column(vector));
        // Earlier passes are added last, so that a deep product's rounding grows with their number and not the depth.
        e.when(&[&at.pass.number - 1], |e| {
            sums.each(e, |e, row, vector, sum| {
                let so_far = e.load(self.sums, &address(row, vector), &[]);
                let total = e.op(Op::Add, &[so_far, sum]);
                e.assign(sums.0[row][vector], total);
            });
        });
        sums.each(e, |e, row, vector, sum| e.store(self.sums, &address(row, vector), &[], sum));
    }

    /// While a panel's first tiles run, they fetch the next panel of the weights, one cache line a step.
    fn prefetch(&self, e: &mut Emitter<'a>, at: &Tile, k: &Sym) {
        let Some(packing) = self.product.packed[B].as_ref().filter(|_| self.copies[B].is_none()) else { return };
        let (width, panels) = (packing.width, self.size[B].ceil_div(packing.width));
        let (wrapped, next) = (at.panel + 1).divide(&panels);
        let (column, depth) = (&self.start[B] + next * width, &at.pass.start + wrapped * self.blocking.depth);
        let Some(location) = self.product.locate(e, B, &column, &depth) else { return };
        let step = LINE.min(width);
        let ahead = (at.number.lesser(width.div_ceil(step) - 1) * &at.pass.length + k) * step;
        let array = location.array(e);
        e.prefetch(array, &(location.address + ahead));
    }

    fn finish(&self, e: &mut Emitter<'a>, at: &Tile, columns: &Sym) {
        e.repeat(at.rows, Some(1), |e, row| {
            let m = &self.start[A] + at.number * self.blocking.tile_rows + &row;
            let m = e.named(&m, &self.product.free[A]);
            e.sweep(columns, self.blocking.lanes, |e, column| {
                let sum = e.load(self.sums, &self.sum_address(at, &row, &column), &[]);
                let n = &self.start[B] + at.panel * self.blocking.panel_width() + column;
                self.product.finish(e, [&m, &n], &[], sum);
            });
        });
    }
}

/// A register tile's place in its task.
struct Tile<'t> {
    pass: &'t Pass,
    panel: &'t Sym,
    number: &'t Sym,
    rows: &'t Sym,
}
