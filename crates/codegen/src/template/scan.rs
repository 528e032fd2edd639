//! The template for running totals. Long rows were cut beforehand, so rows alone fill the device.

use super::Emitter;
use super::grid::Grid;
use super::knobs::powers_for;
use super::team::{self, Board};
use crate::kernel::{Register, Stmt, Value, lanes_in};
use crate::order::{index_from, innermost};
use tensmith_graph::{Kind, Op};
use tensmith_plan::{Scalar, Sym};

/// The neighbouring elements that each member of a team takes at a time.
const RUN: usize = 4;

struct Scan {
    op: Op,
    identity: Scalar,
    axis: usize,
    length: Sym,
    reverse: bool,
    exclusive: bool,
}

pub fn emit(e: &mut Emitter) -> Option<String> {
    let (root, machine) = (e.group.root, e.machine);
    let node = &e.graph[root];
    let Kind::Scan { reducer, axis, reverse, exclusive } = node.kind else { unreachable!("%{root} is not a scan") };
    let (mut rows, order) = (node.shape.clone(), e.storage.layouts.reading_orders[root].clone());
    let along = innermost(&order, &rows) == Some(axis);
    let length = std::mem::replace(&mut rows[axis], 1.into());
    let weight = machine.estimate(&length).max(1);
    let scan = Scan { op: reducer.op(), identity: reducer.identity(node.dtype), axis, length, reverse, exclusive };
    if along && !machine.is_cpu() && weight > 2 * RUN {
        return scan.emit_teams(e, &rows, &order);
    }
    let lanes = if along { 1 } else { machine.lanes() };
    let grid = Grid { shape: &rows, order, transposed: None, lanes, weight, merges: false };
    let schedule = grid.emit(e, &|e, row| {
        let total = e.register_of(scan.identity, lanes_in(row));
        e.repeat(&scan.length, (!machine.is_cpu()).then_some(4), |e, step| {
            let (before, value) = (e.read(total), scan.load(e, row, &step, &[]));
            let after = scan.store(e, row, &step, &[], before, value);
            e.assign(total, after);
        });
    })?;
    Some(format!("a row at a time, {schedule}"))
}

impl Scan {
    fn index(&self, row: &[Sym], step: &Sym) -> Vec<Sym> {
        let mut index = row.to_vec();
        index[self.axis] = if self.reverse { &self.length - 1 - step } else { step.clone() };
        index
    }

    fn load(&self, e: &mut Emitter, row: &[Sym], step: &Sym, guards: &[Sym]) -> Value {
        e.value(e.graph[e.group.root].inputs[0], &self.index(row, step), guards)
    }

    /// Stores one result, and gives the total that includes `value`.
    fn store(&self, e: &mut Emitter, row: &[Sym], step: &Sym, guards: &[Sym], before: Value, value: Value) -> Value {
        let after = e.op(self.op, &[before, value]);
        e.store_output(&self.index(row, step), guards, if self.exclusive { before } else { after });
        after
    }

    fn emit_teams(&self, e: &mut Emitter, rows: &[Sym], order: &[usize]) -> Option<String> {
        let (machine, count, length) = (e.machine, Sym::product(rows), &self.length);
        // Two boards at most, each with a total for every item.
        let most = team::largest(machine, 16);
        let runs = machine.estimate(length).div_ceil(RUN);
        // A chunk of a long row of free length is known only by its bound.
        let runs = usize::try_from(length.range().1).ok().filter(|&bound| bound <= 1 << 12).map_or(runs, |n| n / RUN);
        let size = e.pick("team", powers_for(runs, 1, most), runs.next_power_of_two().min(most));
        let teams = machine.group_size(64).clamp(size, most) / size;
        e.settle(true)?;

        let (group, item) = e.launch(count.ceil_div(teams), teams * size);
        // A team past the last row repeats it, as all items must reach the barriers.
        let (number, member) = (group * teams + &item / size, item % size);
        let wanted = &count - 1 - &number;
        let number = e.named(&number.lesser(&count - 1), &count);
        let (row, carried) = (index_from(rows, &[(order, &number)]), e.register_of(self.identity, 1));
        e.repeat(&length.ceil_div(size * RUN), Some(1), |e, round| {
            let steps: Vec<Sym> = (0..RUN).map(|i| (&round * size + &member) * RUN + i).collect();
            // What lies past the row's end comes after all that is stored, so its value does not matter.
            let values: Vec<_> = steps.iter().map(|step| self.load(e, &row, step, &[length - 1 - step])).collect();
            let own = values[1..].iter().fold(values[0], |total, &value| e.op(self.op, &[total, value]));
            let mut before = self.share(e, own, size, carried);
            for (step, value) in steps.iter().zip(values) {
                before = self.store(e, &row, step, &[wanted.clone(), length - 1 - step], before, value);
            }
        });
        Some(format!("along rows, {size} items a row"))
    }

    /// Combines what was carried with the totals of the earlier members of the team. Adds the whole team's to the
    /// former.
    fn share(&self, e: &mut Emitter, own: Value, size: usize, carried: Register) -> Value {
        let dtype = self.identity.dtype();
        let held = team::passed_as(dtype);
        let (mut total, mut earlier) = (e.cast(own, held), e.constant(self.identity.cast(held)));
        let ((item, _), mut stride, mut uses_boards) = (e.item(), 1, false);
        while stride < size {
            if team::exchanges(e.machine, stride) {
                let other = e.exchange(total, stride);
                earlier = self.include_if(e, &item / stride % 2 - 1, other, earlier);
                total = e.op(self.op, &[total, other]);
                stride *= 2;
                continue;
            }
            let board = Board::post(e, total, stride, size);
            total = board.read(e, 0);
            let mut before = e.constant(self.identity.cast(held));
            for i in 1..board.peers {
                before = e.choose(&[&item / stride % board.peers - i], total, before);
                let other = board.read(e, i);
                total = e.op(self.op, &[total, other]);
            }
            earlier = e.op(self.op, &[before, earlier]);
            (stride, uses_boards) = (stride * board.peers, true);
        }
        if uses_boards {
            // The next round writes the boards again.
            e.push(Stmt::Barrier);
        }
        let (start, total, earlier) = (e.read(carried), e.cast(total, dtype), e.cast(earlier, dtype));
        let end = e.op(self.op, &[start, total]);
        e.assign(carried, end);
        e.op(self.op, &[start, earlier])
    }

    fn include_if(&self, e: &mut Emitter, guard: Sym, value: Value, total: Value) -> Value {
        let with = e.op(self.op, &[value, total]);
        e.choose(&[guard], with, total)
    }
}
