//! Loads scattered lanes with a CPU's gather instruction, which takes one base and a vector of 32-bit offsets.

use super::{Array, Builder, Expr, Global, Place, Type, Value, at_lane, lanes_in};
use tensmith_graph::Op;
use tensmith_plan::sym::{Atom, Binary, Term};
use tensmith_plan::{DType, Sym};

/// The terms of a sum that differ from lane to lane, and the rest.
fn split_by_lane(sym: &Sym) -> (Sym, Sym) {
    let terms = sym.terms().iter().map(|term| Sym::from(term.clone()));
    let varying = terms.filter(|term| lanes_in([term]) > 1).fold(Sym::default(), |sum, term| sum + term);
    let shared = sym - &varying;
    (varying, shared)
}

impl Builder<'_> {
    /// All lanes in one instruction, on a CPU that has it and where they lie within 1 GiB of a place.
    pub(super) fn gather(&mut self, array: Array, address: &Sym) -> Option<Value> {
        let Array::Global(global) = array else { return None };
        let (Global { dtype, len, .. }, lanes) = (self.kernel.globals[global].clone(), lanes_in([address]));
        let (size, (varying, shared)) = (dtype.size(), split_by_lane(address));
        let ((low, high), limit) = ((&varying * size).range(), i64::from(i32::MAX / 2));
        let has_word = size == 4 || (size < 4 && Sym::from(4).is_at_most(&len * size));
        if !self.machine.is_cpu() || lanes < 8 || !has_word || low < -limit || high > limit {
            return None;
        }
        let (offsets, ty) = (self.index_words(&(varying * size), &Sym::default()), Type { dtype: DType::I32, lanes });
        let place = Place { array, offset: self.index(&shared), lanes: 1, aligned: true };
        let last = self.index(&((len - shared) * size - 4).lesser(limit));
        let last = self.cast(last, DType::I32);
        let words = self.emit(ty, Expr::Gather(place, [offsets, last]));
        Some(match dtype {
            DType::F32 => self.bitcast(words, dtype),
            DType::F16 => {
                let halves = self.cast(words, DType::U16);
                self.bitcast(halves, dtype)
            }
            _ => self.cast(words, dtype),
        })
    }

    /// The low 32 bits of the sum of an index's two parts, worked out in whole vectors where it can be.
    fn index_words(&mut self, varying: &Sym, shared: &Sym) -> Value {
        let mut sum = Vec::new();
        for term in varying.terms() {
            let mut factors: Vec<_> = term.factors.iter().map(|atom| self.atom_words(atom)).collect();
            factors.extend((term.coefficient != 1).then(|| self.int(DType::I32, (term.coefficient as i32).into())));
            sum.extend(factors.into_iter().reduce(|a, b| self.op(Op::Mul, &[a, b])));
        }
        let shared = self.index(shared);
        let shared = self.cast(shared, DType::I32);
        sum.into_iter().fold(shared, |a, b| self.op(Op::Add, &[a, b]))
    }

    fn atom_words(&mut self, atom: &Atom) -> Value {
        let fits = |sym: &Sym| sym.is_nonnegative() && sym.range().1 <= i64::from(i32::MAX);
        match atom {
            Atom::Var(id, _) if self.spread.get(id).is_some_and(|&all| self.type_of(all).dtype == DType::I32) => {
                self.spread[id]
            }
            Atom::Binary(op @ (Binary::Div | Binary::Rem), pair)
                if fits(&pair[0]) && fits(&pair[1]) && pair[1].constant() > 0 && pair[1].as_const().is_some() =>
            {
                let [value, by] = [0, 1]
                    .map(|i| split_by_lane(&pair[i]))
                    .map(|(varying, shared)| self.index_words(&varying, &shared));
                let quotient = self.unsigned(Op::Div, value, by);
                let whole = self.op(Op::Mul, &[quotient, by]);
                if *op == Binary::Div { quotient } else { self.op(Op::Sub, &[value, whole]) }
            }
            _ => {
                let sym = Sym::from(Term { coefficient: 1, factors: vec![atom.clone()] });
                let in_lane = |lane| {
                    let value = self.index(&at_lane(&sym, lane));
                    self.cast(value, DType::I32)
                };
                let lanes = (0..lanes_in([&sym])).map(in_lane).collect();
                self.pack(lanes)
            }
        }
    }
}
