//! What a condition says about the axes, and proofs from that that a position lies inside a tensor.

use super::{Expr, axes_in, extents, numbered};
use crate::Op;
use crate::builder::atoms;
use crate::points::{advance, count, fixed, has_dims};
use tensmith_plan::sym::{Atom, Binary};
use tensmith_plan::{DType, Sym};

/// The most variables and operations in all that one condition says.
const MAX_PARTS: usize = 128;
/// How many minima, maxima and quotients a proof may take apart.
const MAX_CASES: usize = 6;
/// The most points that are tried one by one, where no proof is found.
const MAX_POINTS: usize = 1 << 16;

#[derive(Clone, Default)]
pub struct Facts {
    /// None of these is negative.
    pub slacks: Vec<Sym>,
    /// Whether that is all that there is to the condition.
    pub complete: bool,
}

impl Facts {
    fn exactly(slacks: Vec<Sym>) -> Self {
        Self { slacks, complete: true }.limited()
    }

    pub fn and(&self, other: &Self) -> Self {
        Self { slacks: [&self.slacks[..], &other.slacks].concat(), complete: self.complete && other.complete }
    }

    fn or(&self, other: &Self) -> Self {
        let least = |facts: &Self| facts.slacks.iter().cloned().reduce(|a, b| a.lesser(b));
        let slacks = least(self).zip(least(other)).map(|(a, b)| a.greater(b));
        Self { slacks: slacks.into_iter().collect(), complete: self.complete && other.complete }.limited()
    }

    fn limited(self) -> Self {
        if self.slacks.iter().map(atoms).sum::<usize>() <= MAX_PARTS { self } else { Self::default() }
    }
}

/// What follows from an operation's being false, and from its being true.
pub fn of<S>(op: Op, dtype: DType, operands: &[Expr<S>]) -> [Facts; 2] {
    let (first, last) = (&operands[0], &operands[operands.len() - 1]);
    let (a, b) = (&first.0.facts, &last.0.facts);
    let rise = first.as_index().zip(last.as_index()).map(|(a, b)| b - a).filter(crate::builder::has_modest_numbers);
    let one = |slack: Sym| Facts::exactly(vec![slack]);
    match (op, rise) {
        _ if dtype != DType::Bool => Default::default(),
        (Op::Less, Some(rise)) => [one(-rise.clone()), one(rise - 1)],
        (Op::LessEqual, Some(rise)) => [one(-rise.clone() - 1), one(rise)],
        (Op::Equal, Some(rise)) => {
            [one((&rise - 1).greater(-rise.clone() - 1)), Facts::exactly(vec![-rise.clone(), rise])]
        }
        (Op::Not, _) => [a[1].clone(), a[0].clone()],
        (Op::And, _) => [a[0].or(&b[0]), a[1].and(&b[1]).limited()],
        (Op::Or, _) => [a[0].and(&b[0]).limited(), a[1].or(&b[1])],
        _ => Default::default(),
    }
}

/// Whether `goal` is certainly not negative where none of `known` is.
pub fn implies(known: &[Sym], goal: &Sym) -> bool {
    // A point of an axis is being computed, so that axis is not empty.
    let filled = extents(&axes_in([goal])).into_iter().filter(has_dims).map(|extent| extent - 1);
    follows(&known.iter().cloned().chain(filled).collect::<Vec<_>>(), goal, MAX_CASES)
}

fn follows(known: &[Sym], goal: &Sym, cases: usize) -> bool {
    if goal.is_nonnegative() || known.iter().any(|slack| slack.is_at_most(goal)) {
        return true;
    }
    let split = goal.terms().iter().find_map(|term| match &term.factors[..] {
        [Atom::Binary(op, pair)] if *op != Binary::Rem => Some((*op, pair, term.coefficient, goal - term.clone())),
        _ => None,
    });
    let Some((op, pair, times, rest)) = split.filter(|_| cases > 0) else { return false };
    let holds = |goal: Sym| follows(known, &goal, cases - 1);
    let mut sides = pair.iter().map(|side| side * times + &rest);
    match (op, pair[1].as_const()) {
        (Binary::Div, Some(divisor)) if times == 1 => holds(rest * divisor + &pair[0]),
        (Binary::Div, Some(divisor)) if times == -1 => holds((rest + 1) * divisor - 1 - &pair[0]),
        (Binary::Div, _) => false,
        _ if (op == Binary::Min) == (times > 0) => sides.all(holds),
        _ => sides.any(holds),
    }
}

/// Tries every point where none of `known` is negative, and gives the first value of `index` outside `0..extent`.
/// There is no answer if the points are too many or depend on a free dimension.
pub fn stray(known: &[Sym], index: &Sym, extent: &Sym) -> Option<Option<i64>> {
    let all = || known.iter().chain([index]);
    let (axes, extent) = (axes_in(all()), extent.as_const()?);
    let shape = fixed(&extents(&axes)).filter(|shape| count(shape) <= MAX_POINTS && !all().any(has_dims))?;
    let (known, index): (Vec<_>, _) =
        (known.iter().map(|slack| numbered(slack, &axes)).collect(), numbered(index, &axes));
    let mut point = vec![0; shape.len()];
    for _ in 0..count(&shape) {
        let position = index.eval_at(&[], &point);
        if !(0..extent).contains(&position) && known.iter().all(|slack| slack.eval_at(&[], &point) >= 0) {
            return Some(Some(position));
        }
        advance(&mut point, &shape);
    }
    Some(None)
}

/// The least and the greatest value of an index that is a sum of multiples of its axes.
pub fn extremes(index: &Sym) -> Option<[Sym; 2]> {
    let mut ends = [index.clone(), index.clone()];
    for axis in axes_in([index]) {
        let start = index.with(axis.id, &0.into());
        let step = index.with(axis.id, &1.into()) - &start;
        let rises = step.is_nonnegative();
        if !axes_in([&step]).is_empty() || start + &step * axis.var() != *index || !(rises || step.is_at_most(0)) {
            return None;
        }
        let (near, far) = (usize::from(!rises), usize::from(rises));
        (ends[near], ends[far]) = (ends[near].with(axis.id, &0.into()), ends[far].with(axis.id, &(axis.extent - 1)));
    }
    Some(ends)
}
