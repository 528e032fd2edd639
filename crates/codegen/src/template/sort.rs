//! A merge sort. One launch orders short runs by counting, and each further launch merges neighbouring runs.
//!
//! All merges are one kernel, which takes the length of its runs as an argument. Where the length of a row is free
//! there are launches enough for the longest, and those that are not needed have no groups. The last that has writes
//! the result.

use super::{Argument, Emitter};
use crate::kernel::{Array, Register, Value};
use crate::machine::Machine;
use tensmith_graph::limits::MAX_SORTED;
use tensmith_graph::{Graph, NodeId, Op};
use tensmith_plan::{DType, Scalar, Sym};

/// The results that a merge makes for each search of where to begin, on a CPU and on a GPU.
const SPANS: (usize, usize) = (1 << 12, 8);

/// The length of the first runs. Counting takes that many steps an element, but they need no branch.
fn first_run(graph: &Graph, root: NodeId, machine: &Machine) -> usize {
    match (machine.is_cpu(), graph[graph[root].inputs[0]].dtype) {
        (true, DType::U32) => 4 * machine.lanes(),
        (true, _) => 8,
        (false, _) => 128,
    }
}

pub fn stages(graph: &Graph, root: NodeId, machine: &Machine) -> usize {
    let longest = graph[root].shape.last().map_or(1, |length| length.range().1.clamp(1, MAX_SORTED)) as usize;
    1 + longest.div_ceil(first_run(graph, root, machine)).next_power_of_two().ilog2() as usize
}

struct Sort<'a> {
    keys: NodeId,
    outer: &'a [Sym],
    length: &'a Sym,
    stage: usize,
}

pub fn emit(e: &mut Emitter, stage: usize) -> Option<String> {
    let (node, run) = (&e.graph[e.group.root], first_run(e.graph, e.group.root, e.machine));
    let (length, outer) = node.shape.split_last()?;
    let sort = Sort { keys: node.inputs[0], outer, length, stage };
    if stage == 0 {
        sort.count(e, run);
        Some(format!("runs of {run}"))
    } else {
        sort.merge(e, run << (stage - 1));
        Some(format!("merging runs of {}", run << (stage - 1)))
    }
}

impl Sort<'_> {
    /// The keys and their positions as that stage leaves them.
    fn entries(&self, e: &mut Emitter, stage: usize) -> [Array; 2] {
        let (len, written) = (e.graph[self.keys].elements(), stage == self.stage);
        [(0, e.graph[self.keys].dtype), (1, DType::I32)].map(|(slot, dtype)| {
            e.argument_for(Argument::Scratch { slot: slot + 2 * (stage % 2), dtype, len: len.clone() }, written)
        })
    }

    /// Stores a key and its position for the next merge, or if the runs now made are whole rows, the result.
    fn store(&self, e: &mut Emitter, run: &Sym, address: &Sym, entry: [Value; 2]) {
        e.when(&[run - self.length], |e| {
            let output = e.output();
            e.store(output, address, &[], entry[1]);
        });
        e.when(&[self.length - 1 - run], |e| {
            for (array, value) in self.entries(e, self.stage).into_iter().zip(entry) {
                e.store(array, address, &[], value);
            }
        });
    }

    /// An element's place in its run is the number of those there that go before it.
    fn count(&self, e: &mut Emitter, run: usize) {
        let length = self.length;
        let place = |e: &mut Emitter, row: &Sym, start: &Sym, size: &Sym, own: Sym| {
            let index = |position: Sym| [&row.unflatten(self.outer)[..], &[position]].concat();
            let (key, number) = (e.value(self.keys, &index(start + &own), &[]), e.index(&own));
            let number = e.cast(number, DType::I32);
            let lanes = e.type_of(number).lanes;
            let rank = e.register_of(Scalar::int(DType::I32, 0), lanes);
            e.repeat(size, Some(4), |e, other| {
                let (rival, other) = (e.value(self.keys, &index(start + &other), &[]), e.index(&other));
                let other = e.cast(other, DType::I32);
                let (earlier, tied) = (e.op(Op::Less, &[other, number]), e.op(Op::Equal, &[rival, key]));
                let (wins_tie, less) = (e.op(Op::And, &[earlier, tied]), e.op(Op::Less, &[rival, key]));
                let before = e.op(Op::Or, &[less, wins_tie]);
                let terms = [e.read(rank), e.cast(before, DType::I32)];
                let sum = e.op(Op::Add, &terms);
                e.assign(rank, sum);
            });
            let (rank, start_number) = (e.read(rank), e.index(start));
            let (rank, start_number) = (e.as_index(rank, run), e.cast(start_number, DType::I32));
            let position = e.op(Op::Add, &[start_number, number]);
            self.store(e, &run.into(), &(row * length + start + rank), [key, position]);
        };
        let rows = Sym::product(self.outer);
        if e.machine.is_cpu() {
            let lanes = if e.graph[self.keys].dtype == DType::U32 { e.machine.lanes() } else { 1 };
            e.spread(&[rows, length.ceil_div(run)], run * run / lanes, |e, at| {
                let size = e.block_length(length, run, &at[1]);
                e.sweep(&size, lanes, |e, own| place(e, &at[0], &(&at[1] * run), &size, own));
            });
        } else {
            e.spread(&[rows, length.clone()], run, |e, at| {
                let (block, own) = at[1].divide(&run.into());
                let size = e.block_length(length, run, &block);
                place(e, &at[0], &(block * run), &size, own);
            });
        }
    }

    fn merge(&self, e: &mut Emitter, run: usize) {
        let (length, span) = (self.length, if e.machine.is_cpu() { SPANS.0 } else { SPANS.1 });
        let (half, from) = (e.parameter(run.into(), MAX_SORTED), self.entries(e, self.stage - 1));
        let whole = e.parameter((2 * run).into(), MAX_SORTED + 1);
        let weight = 4 * span.min(e.machine.estimate(length));
        e.spread(&[Sym::product(self.outer), length.ceil_div(span)], weight, |e, at| {
            let row = &at[0] * length;
            if !e.machine.is_cpu() {
                return self.merge_piece(e, from, &row, [&half, &whole], &(&at[1] * span), &span.into());
            }
            let size = e.named(&whole.lesser(span), span + 1);
            let pieces = e.block_length(length, span, &at[1]).ceil_div(&size);
            e.repeat(&pieces, Some(1), |e, piece| {
                self.merge_piece(e, from, &row, [&half, &whole], &(&at[1] * span + piece * &size), &size);
            });
        });
        e.launch_only_if(length - 1 - run);
    }

    /// Makes up to `size` results from `first` on, all of which come from one pair of runs.
    fn merge_piece(&self, e: &mut Emitter, from: [Array; 2], row: &Sym, runs: [&Sym; 2], first: &Sym, size: &Sym) {
        let (length, [keys, positions], [half, whole]) = (self.length, from, runs);
        // Every index here lies from the start of the row to its end, inclusive.
        let bound = length + 1;
        let first = e.named(first, &bound);
        let start = e.named(&(&first - &first % whole), &bound);
        let [middle, end] = [half, whole].map(|run| e.named(&(&start + run).lesser(length), &bound));
        // The results before `first` took the left run up to some place, and the right run up to `across` less that.
        let across = &first + &middle;
        let [low, high] = [(&across - &end).greater(&start), first.lesser(&middle)].map(|limit| e.cursor(&limit));
        e.repeat(&32.into(), Some(1), |e, _| {
            let [least, most] = [low, high].map(|cursor| e.position(cursor, &bound));
            e.leave_if(&[&least - &most]);
            let probe = e.named(&(&least + (&most - &least) / 2), &bound);
            let pair = [probe.clone(), &across - 1 - &probe].map(|i| e.load(keys, &(row + i), &[]));
            let left_first = e.op(Op::LessEqual, &pair);
            e.advance(low, left_first, [&(&probe + 1), &least]);
            e.advance(high, left_first, [&most, &probe]);
        });
        let taken = e.position(low, &bound);
        let right = e.cursor(&(across - taken));
        e.repeat(&size.lesser(&end - &first), None, |e, step| {
            let [i, j] = [low, right].map(|cursor| e.position(cursor, &bound));
            let pair = [&i, &j].map(|i| e.load(keys, &(row + i.lesser(length - 1)), &[]));
            let (in_order, [no, yes]) = (e.op(Op::LessEqual, &pair), [0, 1].map(|truth| e.int(DType::Bool, truth)));
            let has_left = e.condition(&[&middle - 1 - &i]).unwrap_or(yes);
            let lacks_right = e.condition(&[&j - &end]).unwrap_or(no);
            let may_go = e.op(Op::Or, &[in_order, lacks_right]);
            let take_left = e.op(Op::And, &[has_left, may_go]);
            let (key, sides) = (e.op(Op::Select, &[take_left, pair[0], pair[1]]), [&i, &j].map(|i| e.index(i)));
            let source = e.op(Op::Select, &[take_left, sides[0], sides[1]]);
            let source = e.as_index(source, &bound);
            let position = e.load(positions, &(row + source), &[]);
            self.store(e, whole, &(row + &first + step), [key, position]);
            e.advance(low, take_left, [&(&i + 1), &i]);
            e.advance(right, take_left, [&j, &(&j + 1)]);
        });
    }
}

impl Emitter<'_> {
    /// A register that holds an index.
    fn cursor(&mut self, start: &Sym) -> Register {
        let start = self.index(start);
        self.register(start)
    }

    /// What a cursor holds now, promised to be below `bound`.
    fn position(&mut self, cursor: Register, bound: &Sym) -> Sym {
        let value = self.read(cursor);
        self.as_index(value, bound)
    }

    /// Moves a cursor to the first place if the condition holds, and else to the second.
    fn advance(&mut self, cursor: Register, condition: Value, places: [&Sym; 2]) {
        let [yes, no] = places.map(|place| self.index(place));
        let next = self.op(Op::Select, &[condition, yes, no]);
        self.assign(cursor, next);
    }
}
