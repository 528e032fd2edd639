//! Inverts an index map: for each element of an input, which points of a node's space read it?
//!
//! Each axis of the input gives one equation, `index = position`. Variables are replaced by new ones until each
//! equation's unknowns are the digits of its position. Those are *kept*, and the variables that no equation fixes are
//! *summed*. A slice keeps its own variables, a broadcast sums some, and a window keeps the position and sums the taps.

use crate::points::typical_size as size;
use tensmith_plan::Sym;
use tensmith_plan::sym::{Atom, Binary};

/// The most quotients and remainders that are taken apart in one index.
const MAX_DIVISIONS: usize = 8;
/// An inverse is given up if it visits this many times more points than the node and its input have together.
const MAX_WASTE: f64 = 32.0;

/// Holds where the index lies in `0..extent`.
#[derive(Clone, PartialEq)]
pub struct Bound {
    pub index: Sym,
    pub extent: Sym,
}

/// The points that read an element of the input, as the summed variables run over `extents` with the kept ones at
/// `position`. The new variables are the kept ones and then the summed ones.
pub struct Preimage {
    /// The extents of the kept variables.
    pub shape: Vec<Sym>,
    pub extents: Vec<Sym>,
    /// Each of the node's variables, in the new ones.
    pub point: Vec<Sym>,
    /// In the new variables. Where one fails, `point` means nothing.
    pub bounds: Vec<Bound>,
    /// Each kept variable, in the input's axes. Where one lies outside `shape`, nothing reads the element.
    pub position: Vec<Sym>,
    /// In the input's axes. Where one fails, nothing reads the element.
    pub reached: Vec<Bound>,
}

/// The inverse of reading an input of that shape at `index`, if it has a cheap one. Neither may be empty.
pub fn preimage(space: &[Sym], index: &[Sym], input: &[Sym]) -> Option<Preimage> {
    let mut solver = Solver {
        vars: space.iter().map(|extent| (extent.clone(), Role::Open)).collect(),
        point: Sym::vars(space),
        index: index.to_vec(),
        bounds: Vec::new(),
        reached: Vec::new(),
    };
    let mut axes: Vec<usize> = (0..input.len()).collect();
    axes.sort_by_key(|&axis| (0..space.len()).filter(|&var| index[axis].uses(var)).count());
    for axis in axes {
        solver.remove_divisions(axis)?;
        solver.solve(axis, &input[axis])?;
    }
    let found = solver.finish();
    (size(&found.shape) * size(&found.extents) <= MAX_WASTE * (size(space) + size(input))).then_some(found)
}

enum Role {
    Open,
    Replaced,
    /// Found from that axis of the input.
    Kept {
        axis: usize,
        position: Sym,
    },
}

/// An open variable in a sum.
#[derive(Clone)]
struct Digit {
    id: usize,
    extent: Sym,
    step: Sym,
}

struct Solver {
    /// The extent and role of each variable there has been.
    vars: Vec<(Sym, Role)>,
    point: Vec<Sym>,
    index: Vec<Sym>,
    bounds: Vec<Bound>,
    reached: Vec<Bound>,
}

impl Solver {
    fn add(&mut self, extent: Sym, role: Role) -> Sym {
        self.vars.push((extent.clone(), role));
        Sym::var(self.vars.len() - 1, extent)
    }

    fn replace(&mut self, id: usize, value: Sym) {
        let bounds = self.bounds.iter_mut().map(|bound| &mut bound.index);
        self.point.iter_mut().chain(&mut self.index).chain(bounds).for_each(|sym| *sym = sym.with(id, &value));
        self.bounds.push(Bound { index: value, extent: self.vars[id].0.clone() });
        self.vars[id].1 = Role::Replaced;
    }

    /// Replaces a variable so that its term has the value `total`, where the step divides that.
    fn replace_term(&mut self, digit: &Digit, total: Sym) {
        let (quotient, remainder) = total.divide(&digit.step);
        self.replace(digit.id, quotient);
        self.bounds.push(Bound { index: remainder, extent: 1.into() });
    }

    fn is_open(&self, sym: &Sym) -> bool {
        sym.mentions(&|atom| matches!(atom, Atom::Var(id, _) if matches!(self.vars[*id].1, Role::Open)))
    }

    /// The sum as open variables times steps that hold no variable, and a rest that holds no open one.
    fn digits(&self, sum: &Sym) -> Option<(Vec<Digit>, Sym)> {
        let (mut digits, mut rest) = (Vec::new(), sum.clone());
        for (id, (extent, role)) in self.vars.iter().enumerate() {
            if matches!(role, Role::Open) && sum.uses(id) {
                let step = sum.with(id, &1.into()) - sum.with(id, &0.into());
                rest = rest - Sym::var(id, extent) * &step;
                digits.push(Digit { id, extent: extent.clone(), step });
            }
        }
        (!self.is_open(&rest) && !digits.iter().any(|digit| has_vars(&digit.step))).then_some((digits, rest))
    }

    /// The dividend and divisor of an innermost division of open variables.
    fn division(&self, sum: &Sym) -> Option<[Sym; 2]> {
        sum.terms().iter().flat_map(|term| &term.factors).find_map(|atom| match atom {
            Atom::Binary(Binary::Div | Binary::Rem, pair) if self.is_open(&pair[0]) => {
                self.division(&pair[0]).or_else(|| Some((**pair).clone()))
            }
            _ => None,
        })
    }

    /// Makes a variable of each quotient and of each remainder.
    fn remove_divisions(&mut self, axis: usize) -> Option<()> {
        for _ in 0..MAX_DIVISIONS {
            let Some([dividend, divisor]) = self.division(&self.index[axis]) else { break };
            let (digits, rest) = self.digits(&dividend)?;
            if has_vars(&rest) || has_vars(&divisor) {
                return None;
            }
            let (mut low, mut high) = (rest.clone(), rest);
            for digit in &digits {
                let reach = &digit.step * (&digit.extent - 1);
                let end = if sign(&digit.step)? > 0 { &mut high } else { &mut low };
                *end = &*end + reach;
            }
            let (first, (whole, left)) = (low / &divisor, (&high + 1).divide(&divisor));
            let end = if left.is(0) { whole } else { high / &divisor + 1 };
            let quotient = self.add((end - &first).greater(0), Role::Open) + first;
            let total = quotient * &divisor + self.add(divisor, Role::Open);
            let unit = longest(digits.iter().filter(|digit| digit.step.is(1) || digit.step.is(-1)))?;
            self.replace(unit.id, (total - dividend.with(unit.id, &0.into())) * &unit.step);
        }
        Some(())
    }

    fn solve(&mut self, axis: usize, extent: &Sym) -> Option<()> {
        for digit in self.digits(&self.index[axis])?.0 {
            if sign(&digit.step)? < 0 {
                let reversed = &digit.extent - 1 - self.add(digit.extent.clone(), Role::Open);
                self.replace(digit.id, reversed);
            }
        }
        let (digits, rest) = self.digits(&self.index[axis])?;
        let Some(digits) = by_significance(digits.clone()) else { return self.overlap(axis, extent, digits, rest) };
        let known = |atom: &Atom| match atom {
            Atom::Var(id, _) => match &self.vars[*id].1 {
                Role::Kept { position, .. } => Some(position.clone()),
                _ => None,
            },
            _ => None,
        };
        let mut left = Sym::var(axis, extent) - rest.replace(&known);
        for digit in digits {
            let position;
            (position, left) = left.divide(&digit.step);
            self.vars[digit.id].1 = Role::Kept { axis, position };
        }
        self.reached.push(Bound { index: left, extent: 1.into() });
        Some(())
    }

    /// Solves an index that reaches a position in several ways, as a window does.
    fn overlap(&mut self, axis: usize, extent: &Sym, mut digits: Vec<Digit>, rest: Sym) -> Option<()> {
        if digits.iter().any(|digit| digit.step.range().0 < 1) {
            return None;
        }
        let (position, stop) = (Sym::var(axis, extent), longest(digits.iter())?);
        digits.retain(|digit| digit.id != stop.id);
        let others = self.index[axis].with(stop.id, &0.into());
        let Some(stride) = stop.step.as_const().filter(|&stride| stride > 1 && !has_vars(&rest)) else {
            let total = self.add(extent.clone(), Role::Kept { axis, position }) - others;
            self.replace_term(&stop, total);
            return Some(());
        };
        // Positions with the same remainder by the stride meet the same taps. With the quotient and the remainder as
        // two variables, the stop depends on one and the tap on the other, so a convolution stays a matrix product.
        let span = digits.iter().fold(Sym::default(), |span, digit| span + &digit.step * (&digit.extent - 1));
        let (first, last) = ((-(span + &rest)).ceil_div(stride), (-rest + stride - 1) / stride);
        let block = self.add(extent.ceil_div(stride), Role::Kept { axis, position: &position / stride });
        let phase = self.add(stride.into(), Role::Kept { axis, position: position % stride });
        let shift = self.add((last - &first + 1).greater(0), Role::Open) + first;
        let tap = longest(digits.iter())?;
        self.replace(stop.id, block + &shift);
        self.replace_term(&tap, phase - shift * stride - others.with(tap.id, &0.into()));
        Some(())
    }

    fn finish(mut self) -> Preimage {
        let (mut kept, mut summed) = (Vec::new(), Vec::new());
        for (id, (extent, role)) in self.vars.iter().enumerate() {
            match role {
                Role::Kept { position, .. } if extent.is(1) => {
                    self.reached.push(Bound { index: position.clone(), extent: 1.into() });
                }
                Role::Kept { axis, position } => kept.push((*axis, id, position.clone())),
                Role::Open if !extent.is(1) => summed.push(id),
                Role::Open | Role::Replaced => {}
            }
        }
        kept.sort_by_key(|&(axis, id, _)| (axis, id));
        let order: Vec<usize> = kept.iter().map(|&(_, id, _)| id).chain(summed).collect();
        let mut shape: Vec<Sym> = order.iter().map(|&id| self.vars[id].0.clone()).collect();
        let mut renamed = vec![Sym::default(); self.vars.len()];
        order.iter().zip(Sym::vars(&shape)).for_each(|(&id, var)| renamed[id] = var);
        let bounds = self.bounds.into_iter().map(|bound| Bound { index: bound.index.at(&renamed), ..bound });
        let can_fail = |bound: &Bound| !bound.index.is_within(&bound.extent);
        Preimage {
            extents: shape.split_off(kept.len()),
            shape,
            point: self.point.iter().map(|value| value.at(&renamed)).collect(),
            bounds: bounds.filter(can_fail).collect(),
            position: kept.into_iter().map(|(.., position)| position).collect(),
            reached: self.reached.into_iter().filter(can_fail).collect(),
        }
    }
}

fn has_vars(sym: &Sym) -> bool {
    sym.mentions(&|atom| matches!(atom, Atom::Var(..)))
}

fn sign(step: &Sym) -> Option<i64> {
    [1, -1].into_iter().find(|&sign| (step * sign).is_nonnegative())
}

/// The first of those with the greatest extent.
fn longest<'a>(digits: impl DoubleEndedIterator<Item = &'a Digit>) -> Option<Digit> {
    digits.rev().max_by_key(|digit| size(std::slice::from_ref(&digit.extent)) as u64).cloned()
}

/// The digits from the most significant down, if each one's step is more than all those after it can add up to.
fn by_significance(mut digits: Vec<Digit>) -> Option<Vec<Digit>> {
    let (mut sorted, mut span) = (Vec::new(), Sym::default());
    while !digits.is_empty() {
        let least = |digit: &Digit| digits.iter().all(|other| size_of_step(digit) <= size_of_step(other));
        let digit = digits.remove(digits.iter().position(least)?);
        if !(&span + 1).is_at_most(&digit.step) {
            return None;
        }
        span = span + &digit.step * (&digit.extent - 1);
        sorted.insert(0, digit);
    }
    Some(sorted)
}

fn size_of_step(digit: &Digit) -> f64 {
    size(std::slice::from_ref(&digit.step))
}
