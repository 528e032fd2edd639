//! A softmax over rows that arrive a block at a time. Weights are relative to the greatest score so far, and when a
//! greater one comes, all that was summed is scaled down to match.

use crate::fuse::Zeros;
use crate::kernel::{Expr, Register, Stmt, Type, Value, lane};
use crate::template::Emitter;
use tensmith_graph::Op;
use tensmith_plan::{DType, Scalar, Sym};

/// The greatest score and the sum of weights, before the first key.
pub fn start(e: &mut Emitter, keys: &Sym) -> [Value; 2] {
    // With no keys at all, the empty sums must be divided by something.
    let total = e.index(&(Sym::from(1) - keys.lesser(1)));
    [e.constant(Scalar::lowest(DType::F32)), e.cast(total, DType::F32)]
}

/// What weights are relative to. While every key so far is masked, they must be zero and not NaN.
pub fn base(e: &mut Emitter, greatest: Value) -> Value {
    let (lowest, zero) = (e.constant(Scalar::lowest(DType::F32)), e.int(DType::F32, 0));
    let is_masked = e.op(Op::Equal, &[greatest, lowest]);
    e.op(Op::Select, &[is_masked, zero, greatest])
}

pub fn weight(e: &mut Emitter, score: Value, base: Value, is_coarse: bool) -> Value {
    let shifted = e.op(Op::Sub, &[score, base]);
    match is_coarse {
        true => e.emit(Type::scalar(DType::F32), Expr::Call("quick_exp", vec![shifted])),
        false => e.op(Op::Exp, &[shifted]),
    }
}

/// A result, from a weighted sum and the sum of all weights.
pub fn normalised(e: &mut Emitter, sum: Value, total: Value, zeros: Zeros) -> Value {
    let [zero, one] = [0, 1].map(|n| e.int(DType::F32, n));
    let reciprocal = e.op(Op::Div, &[one, total]);
    let result = e.op(Op::Mul, &[sum, reciprocal]);
    let choice = match zeros {
        Zeros::Never => return result,
        Zeros::WhenAllAreMasked => [e.op(Op::Equal, &[total, zero]), zero, result],
        Zeros::ForAnyNan => [e.op(Op::Less, &[zero, total]), result, zero],
    };
    e.op(Op::Select, &choice)
}

/// The softmax of a GPU's item, in registers.
pub struct Running {
    /// For each of this item's rows: the greatest score, and this item's part of the sum of weights.
    rows: Vec<[Register; 2]>,
    /// How many neighbouring items share the rows: a multiple of four.
    team: usize,
    /// Whether the weights will be rounded to halves.
    is_coarse: bool,
}

impl Running {
    pub fn new(e: &mut Emitter, rows: usize, keys: &Sym, team: usize, is_coarse: bool) -> Self {
        let start = start(e, keys);
        Self { rows: (0..rows).map(|_| start.map(|value| e.register(value))).collect(), team, is_coarse }
    }

    /// Turns each row's scores into weights, and gives the factor for its earlier sums.
    pub fn add(&self, e: &mut Emitter, scores: &mut [Vec<Value>]) -> Vec<Value> {
        let own: Vec<_> = scores.iter().map(|row| self.fold(e, Op::Max, row)).collect();
        let peaks = self.share(e, Op::Max, own);
        let mut factors = Vec::new();
        for ((&[peak, total], scores), newest) in self.rows.iter().zip(scores).zip(peaks) {
            let (old_peak, old_total) = (e.read(peak), e.read(total));
            let greatest = self.fold(e, Op::Max, &[old_peak, newest]);
            let base = base(e, greatest);
            scores.iter_mut().for_each(|score| *score = weight(e, *score, base, self.is_coarse));
            let (factor, sum) = (weight(e, old_peak, base, self.is_coarse), self.fold(e, Op::Add, scores));
            let scaled = e.op(Op::Mul, &[old_total, factor]);
            let sum = e.op(Op::Add, &[scaled, sum]);
            e.assign(peak, greatest);
            e.assign(total, sum);
            factors.push(factor);
        }
        factors
    }

    /// What makes results of a row's sums, once all keys have been added.
    pub fn finish(&self, e: &mut Emitter, zeros: Zeros) -> impl Fn(&mut Emitter, usize, Value) -> Value + use<> {
        let own = self.rows.iter().map(|&[_, total]| e.read(total)).collect();
        let totals = self.share(e, Op::Add, own);
        move |e, row, sum| normalised(e, sum, totals[row], zeros)
    }

    /// A maximum may lose a NaN, since that score's own weight is NaN in any case.
    fn fold(&self, e: &mut Emitter, op: Op, values: &[Value]) -> Value {
        match op {
            Op::Max if self.is_coarse => {
                e.fold_with(values, &|b, both| b.emit(Type::scalar(DType::F32), Expr::Call("fmaxf", both.into())))
            }
            _ => e.fold(op, values),
        }
    }

    /// Combines each row's values over the team. Unlike a [`Board`](crate::template::team::Board), it takes one
    /// barrier for all the rows, and reads in vectors.
    fn share(&self, e: &mut Emitter, op: Op, values: Vec<Value>) -> Vec<Value> {
        if e.machine.sm().is_some() {
            let exchange = |value| {
                (0..self.team.ilog2()).fold(value, |value, bit| {
                    let other = e.exchange(value, 1 << bit);
                    self.fold(e, op, &[value, other])
                })
            };
            return values.into_iter().map(exchange).collect();
        }
        let (item, items) = e.item();
        let board = e.local(DType::F32, values.len() * items);
        values.iter().enumerate().for_each(|(row, &value)| e.store(board, &(&item + row * items), &[], value));
        e.push(Stmt::Barrier);
        let combine = |row| {
            let first = &item / self.team * self.team + row * items + lane(4);
            let fours: Vec<_> = (0..self.team / 4).map(|i| e.load(board, &(&first + 4 * i), &[])).collect();
            let four = self.fold(e, op, &fours);
            let lanes: Vec<_> = (0..4).map(|lane| e.extract(four, lane)).collect();
            self.fold(e, op, &lanes)
        };
        (0..values.len()).map(combine).collect()
    }
}
