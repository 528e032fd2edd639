//! The template for scatters: one launch copies the base, and the rest update the copy in place.
//!
//! No two work-items ever write one element, except atomically.

use super::emitter::working;
use super::{Argument, Emitter, map};
use crate::kernel::{Array, Operand, Register, Stmt, Value};
use crate::lower::is_atomic;
use crate::machine::Machine;
use tensmith_graph::{Graph, Kind, NodeId, Op, Reducer};
use tensmith_plan::{DType, Sym};

/// Sorted updates are first combined in blocks of this many, so that one busy row does not hold up a GPU.
const BLOCK: usize = 256;
/// With fewer columns, sharing out the rows among a CPU's threads costs more in branches than it saves.
const SHARED_WIDTH: usize = 32;

enum Stage {
    Copy,
    InOrder,
    Atomically(Reducer),
    Blocks(Reducer),
    Runs(Reducer),
}

fn plan(graph: &Graph, root: NodeId, machine: &Machine) -> Vec<Stage> {
    let (node, count) = (&graph[root], graph[graph[root].inputs[1]].elements());
    match node.kind {
        _ if count.is(0) => vec![Stage::Copy],
        Kind::Scatter { reducer: Some(reducer) } if !machine.is_cpu() => match is_atomic(reducer, node.dtype) {
            true => vec![Stage::Copy, Stage::Atomically(reducer)],
            false if count.is_at_most(BLOCK) => vec![Stage::Copy, Stage::Runs(reducer)],
            false => vec![Stage::Copy, Stage::Blocks(reducer), Stage::Runs(reducer)],
        },
        _ => vec![Stage::Copy, Stage::InOrder],
    }
}

pub fn stages(graph: &Graph, root: NodeId, machine: &Machine) -> usize {
    plan(graph, root, machine).len()
}

struct Scatter<'a> {
    positions: NodeId,
    updates: NodeId,
    dtype: DType,
    count: &'a Sym,
    row_shape: &'a [Sym],
    rows: Sym,
    width: Sym,
}

pub fn emit(e: &mut Emitter, stage: usize) -> Option<String> {
    let (graph, root) = (e.graph, e.group.root);
    let (node, updates) = (&graph[root], graph[root].inputs[2]);
    let (count, row_shape) = graph[updates].shape.split_first()?;
    let (rows, width) = (Sym::product(&node.shape[..node.shape.len() - row_shape.len()]), Sym::product(row_shape));
    let scatter = Scatter { positions: node.inputs[1], updates, dtype: node.dtype, count, row_shape, rows, width };
    let schedule = match plan(graph, root, e.machine)[stage] {
        Stage::Copy => return map::copy(e, node.inputs[0]).map(|schedule| format!("copying, {schedule}")),
        Stage::InOrder => scatter.in_order(e),
        Stage::Atomically(reducer) => scatter.atomically(e, reducer.op()),
        Stage::Blocks(reducer) => scatter.blocks(e, reducer),
        Stage::Runs(reducer) => scatter.runs(e, reducer.op()),
    };
    // An empty buffer is never touched.
    e.launch_only_if(node.elements() - 1);
    Some(schedule.into())
}

impl Scatter<'_> {
    fn position(&self, e: &mut Emitter, update: &Sym) -> Value {
        e.value(self.positions, std::slice::from_ref(update), &[])
    }

    fn update(&self, e: &mut Emitter, update: &Sym, column: &Sym) -> Value {
        e.value(self.updates, &[std::slice::from_ref(update), &column.unflatten(self.row_shape)].concat(), &[])
    }

    /// Runs the body with the address of the row at `position`, if there is such a row.
    fn if_inside(&self, e: &mut Emitter, position: Value, body: impl FnOnce(&mut Emitter, Sym)) {
        let rows = e.index(&self.rows);
        let bounds = [position, rows].map(|value| e.cast(value, DType::U64));
        let (inside, zero) = (e.op(Op::Less, &bounds), e.int(DType::I64, 0));
        // What is computed from the row may move out of the branch, so it must be in range there too.
        let row = e.op(Op::Select, &[inside, position, zero]);
        let row = e.as_index(row, &self.rows);
        e.open_if(inside);
        body(e, row);
        e.close();
    }

    /// Each task goes through all the updates, and applies those to its own share of the rows.
    fn in_order(&self, e: &mut Emitter) -> &'static str {
        let Kind::Scatter { reducer } = e.graph[e.group.root].kind else { unreachable!("the root is a scatter") };
        let tasks = if e.machine.estimate(&self.width) < SHARED_WIDTH { 1 } else { e.machine.units().min(16) };
        let (task, _) = e.launch(tasks.into(), 1);
        let (output, lanes) = (e.output(), e.machine.lanes());
        e.repeat(self.count, Some(1), |e, update| {
            let position = self.position(e, &update);
            self.if_inside(e, position, |e, row| {
                let owner = &row % tasks;
                e.when(&[&owner - &task, &task - &owner], |e| {
                    e.sweep(&self.width, lanes, |e, column| {
                        let (address, mut value) = (&row * &self.width + &column, self.update(e, &update, &column));
                        if let Some(reducer) = reducer {
                            let old = e.load(output, &address, &[]);
                            value = e.op(reducer.op(), &[old, value]);
                        }
                        e.store(output, &address, &[], value);
                    });
                });
            });
        });
        "updates in order"
    }

    fn atomically(&self, e: &mut Emitter, op: Op) -> &'static str {
        e.spread(&[self.count.clone(), self.width.clone()], 1, |e, at| {
            let (position, output) = (self.position(e, &at[0]), e.output());
            self.if_inside(e, position, |e, row| {
                let (value, address) = (self.update(e, &at[0], &at[1]), row * &self.width + &at[1]);
                let Some(place) = e.place(output, &address, &[]) else { unreachable!("one element has a place") };
                let [in_opencl, in_cuda] = match op {
                    Op::Min => ["atomic_min", "atomicMin"],
                    Op::Max => ["atomic_max", "atomicMax"],
                    _ => ["atomic_add", "atomicAdd"],
                };
                let function = if e.machine.sm().is_some() { in_cuda } else { in_opencl };
                e.push(Stmt::Call(function, vec![Operand::Place(place), Operand::Value(value)]));
            });
        });
        "atomic updates"
    }

    /// For each block, the total of the run of updates to one row that it starts with.
    fn block_totals(&self, e: &mut Emitter, written: bool) -> Array {
        let len = self.count.ceil_div(BLOCK) * &self.width;
        e.argument_for(Argument::Scratch { slot: 0, dtype: self.dtype, len }, written)
    }

    fn blocks(&self, e: &mut Emitter, reducer: Reducer) -> &'static str {
        e.spread(&[self.count.ceil_div(BLOCK), self.width.clone()], BLOCK, |e, at| {
            let total = e.register_of(reducer.identity(working(self.dtype)), 1);
            self.add_run(e, reducer.op(), total, &(&at[0] * BLOCK), &at[1]);
            let (totals, total) = (self.block_totals(e, true), e.read(total));
            e.store(totals, &(&at[0] * &self.width + &at[1]), &[], total);
        });
        "blocks of sorted updates"
    }

    /// The first update to each row gathers up the others.
    fn runs(&self, e: &mut Emitter, op: Op) -> &'static str {
        e.spread(&[self.count.clone(), self.width.clone()], 1, |e, at| {
            let (first, column) = (&at[0], &at[1]);
            let (position, previous) = (self.position(e, first), self.position(e, &(first - 1).greater(0)));
            let (same, no) = (e.op(Op::Equal, &[position, previous]), e.int(DType::Bool, 0));
            let is_later = e.condition(&[first - 1]).unwrap_or(no);
            let follows = e.op(Op::And, &[is_later, same]);
            let leads = e.op(Op::Not, &[follows]);
            e.open_if(leads);
            self.if_inside(e, position, |e, row| {
                let (output, address) = (e.output(), row * &self.width + column);
                let old = e.load(output, &address, &[]);
                let total = e.register(old);
                self.add_run(e, op, total, first, column);
                if !self.count.is_at_most(BLOCK) {
                    let (next, totals) = (first / BLOCK + 1, self.block_totals(e, false));
                    e.repeat(&(self.count.ceil_div(BLOCK) - &next), Some(1), |e, step| {
                        let block = e.named(&(&next + step), self.count.ceil_div(BLOCK));
                        self.leave_unless_sent(e, &(&block * BLOCK), position);
                        let value = e.load(totals, &(block * &self.width + column), &[]);
                        accumulate(e, op, total, value);
                    });
                }
                let total = e.read(total);
                e.store(output, &address, &[], total);
            });
            e.close();
        });
        "runs of sorted updates"
    }

    /// Takes in the updates from `first` on that go to its row, as far as the end of its block.
    fn add_run(&self, e: &mut Emitter, op: Op, total: Register, first: &Sym, column: &Sym) {
        let (position, end) = (self.position(e, first), ((first / BLOCK + 1) * BLOCK).lesser(self.count));
        e.repeat(&(end - first), Some(1), |e, step| {
            let update = e.named(&(first + step), self.count);
            self.leave_unless_sent(e, &update, position);
            let value = self.update(e, &update, column);
            accumulate(e, op, total, value);
        });
    }

    fn leave_unless_sent(&self, e: &mut Emitter, update: &Sym, position: Value) {
        let own = self.position(e, update);
        let same = e.op(Op::Equal, &[own, position]);
        let differs = e.op(Op::Not, &[same]);
        e.leave_when(differs);
    }
}

fn accumulate(e: &mut Emitter, op: Op, total: Register, value: Value) {
    let so_far = e.read(total);
    let next = e.op(op, &[so_far, value]);
    e.assign(total, next);
}
