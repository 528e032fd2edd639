//! Turns symbolic indices into integer instructions, as late as possible.
//!
//! In a kernel, a `Sym`'s variables are numbered by the value that holds them. One more variable, the lane, stands
//! for all lanes of a vector at once. A guard is a `Sym` that must not be negative.

use super::{Builder, Expr, Type, Value};
use tensmith_graph::Op;
use tensmith_plan::sym::{Atom, Binary, Term};
use tensmith_plan::{DType, Sym};

/// Variables above this differ from lane to lane. `LANE + n` is the lane's own number in a vector of `n`, and
/// `LANE + n + WIDTHS * (1 + v)` is held, for each lane, by the `n` values from `v` on.
const LANE: usize = usize::MAX / 2 + 1;
const WIDTHS: usize = 32;

/// The lane within a vector of this width.
pub fn lane(lanes: usize) -> Sym {
    Sym::var(LANE + lanes, lanes)
}

/// The width of the vector that these expressions speak of, or 1.
pub fn lanes_in<'a>(syms: impl IntoIterator<Item = &'a Sym>) -> usize {
    let lanes = std::cell::Cell::new(1);
    let varies = |atom: &Atom| matches!(atom, Atom::Var(id, _) if *id > LANE && lanes.replace(id % WIDTHS) > 0);
    syms.into_iter().any(|sym| sym.mentions(&varies));
    lanes.get()
}

/// The expression in one lane.
pub fn at_lane(sym: &Sym, lane: usize) -> Sym {
    sym.replace(&|atom| match atom {
        Atom::Var(id, extent) if *id > LANE => match (id - LANE) / WIDTHS {
            0 => Some(lane.into()),
            first => Some(Sym::var(first - 1 + lane, &**extent)),
        },
        _ => None,
    })
}

/// The guards that can fail, each freed from the lane where all lanes agree.
pub(super) fn open_guards(guards: &[Sym]) -> Vec<Sym> {
    let uniform = |guard: &Sym| Some(guard / lanes_in([guard])).filter(|coarse| lanes_in([coarse]) == 1);
    let open = guards.iter().filter(|guard| !guard.is_nonnegative());
    open.map(|guard| uniform(guard).unwrap_or_else(|| guard.clone())).collect()
}

impl Builder<'_> {
    /// An integer or a vector of them, promised to lie in `0..extent`, as an index.
    pub fn as_index(&mut self, value: Value, extent: impl Into<Sym>) -> Sym {
        let (dtype, lanes) = (self.kernel.index_dtype(), self.type_of(value).lanes);
        if lanes > 1 {
            let in_lane = |lane| {
                let element = self.extract(value, lane);
                self.cast(element, dtype)
            };
            let values: Vec<_> = (0..lanes).map(in_lane).collect();
            let id = LANE + lanes + WIDTHS * (1 + self.renumber(&values).0);
            self.spread.insert(id, value);
            return Sym::var(id, extent);
        }
        let value = self.cast(value, dtype);
        match self.as_constant(value) {
            Some(constant) => (constant.as_int() as i64).into(),
            None => Sym::var(value.0, extent),
        }
    }

    /// Computes an index, promised to lie in `0..extent`, and hides its form from later simplification.
    pub fn named(&mut self, sym: &Sym, extent: impl Into<Sym>) -> Sym {
        let value = self.index(sym);
        self.likely[value.0] = self.machine.estimate_at(sym, &self.likely) as i64;
        self.as_index(value, extent)
    }

    /// The index in `shape` that has this row-major offset, which must lie inside.
    pub fn coordinates(&mut self, offset: &Sym, shape: &[Sym]) -> Vec<Sym> {
        offset.unflatten(shape).iter().zip(shape).map(|(i, extent)| self.named(i, extent)).collect()
    }

    /// The value of an index: a vector if it mentions the lane.
    pub fn index(&mut self, sym: &Sym) -> Value {
        let lanes = lanes_in([sym]);
        if lanes > 1 {
            let values = (0..lanes).map(|lane| self.index(&at_lane(sym, lane))).collect();
            return self.pack(values);
        }
        let terms = sym.terms().iter().map(|term| self.term(term)).collect();
        let constant = self.int(self.kernel.index_dtype(), sym.constant());
        // The constant goes last, where it becomes an address's immediate offset.
        match self.fold_outermost_first(Op::Add, terms) {
            Some(sum) if sym.constant() == 0 => sum,
            Some(sum) => self.plain(Op::Add, &[sum, constant]),
            None => constant,
        }
    }

    fn term(&mut self, term: &Term) -> Value {
        let mut factors: Vec<_> = term.factors.iter().map(|atom| self.atom(atom)).collect();
        let coefficient = self.int(self.kernel.index_dtype(), term.coefficient);
        if term.coefficient != 1 {
            factors.push(coefficient);
        }
        self.fold_outermost_first(Op::Mul, factors).unwrap_or(coefficient)
    }

    /// In this order, the part that does not change in a loop is computed outside it.
    fn fold_outermost_first(&mut self, op: Op, mut values: Vec<Value>) -> Option<Value> {
        values.sort_by_key(|&value| self.depth_of(value));
        values.into_iter().reduce(|a, b| self.plain(op, &[a, b]))
    }

    fn atom(&mut self, atom: &Atom) -> Value {
        match atom {
            Atom::Var(id, _) => Value(*id),
            Atom::Dim(dim) => {
                let dims = &mut self.kernel.dims;
                let position = dims.iter().position(|known| known.as_dim() == Some(*dim)).unwrap_or_else(|| {
                    dims.push(Sym::dim(*dim));
                    dims.len() - 1
                });
                self.emit(Type::scalar(self.kernel.index_dtype()), Expr::Argument(position))
            }
            Atom::Binary(op @ (Binary::Min | Binary::Max), pair) => {
                let sides = [self.index(&pair[0]), self.index(&pair[1])];
                self.op(if *op == Binary::Min { Op::Min } else { Op::Max }, &sides)
            }
            Atom::Binary(op, pair) => self.division(*op == Binary::Div, &pair[0], &pair[1]),
        }
    }

    fn division(&mut self, quotient: bool, x: &Sym, divisor: &Sym) -> Value {
        // A division may have moved out of a loop that never runs, so an empty extent must not trap.
        let (value, by) = (self.index(x), self.index(&divisor.greater(1)));
        if x.is_nonnegative() {
            return self.unsigned(if quotient { Op::Div } else { Op::Rem }, value, by);
        }
        // For negative x, floor(x / d) is !(!x / d).
        let zero = self.int(self.kernel.index_dtype(), 0);
        let negative = self.op(Op::Less, &[value, zero]);
        let flip_if_negative = |b: &mut Self, value| {
            let flipped = b.plain(Op::Not, &[value]);
            b.op(Op::Select, &[negative, flipped, value])
        };
        let magnitude = flip_if_negative(self, value);
        let divided = self.unsigned(Op::Div, magnitude, by);
        let floor = flip_if_negative(self, divided);
        if quotient {
            return floor;
        }
        let whole = self.plain(Op::Mul, &[floor, by]);
        self.plain(Op::Sub, &[value, whole])
    }

    /// Whether all guards hold: a vector if lanes may differ, and `None` if they always hold.
    pub fn condition(&mut self, guards: &[Sym]) -> Option<Value> {
        let guards = open_guards(guards);
        if guards.iter().any(|guard| guard.range().1 < 0) {
            return Some(self.int(DType::Bool, 0));
        }
        let lanes = lanes_in(&guards);
        let in_lane = |lane| {
            let test = |guard: &Sym| {
                let guard = at_lane(guard, lane);
                let sides = [self.index(&-Sym::from(guard.constant())), self.index(&(&guard - guard.constant()))];
                self.op(Op::LessEqual, &sides)
            };
            let tests = guards.iter().map(test).collect();
            self.fold_outermost_first(Op::And, tests)
        };
        let values = (0..lanes).map(in_lane).collect::<Option<_>>()?;
        Some(self.pack(values))
    }
}
