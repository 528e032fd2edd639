//! The one integer type for shapes and indices: a normalised sum of products that knows its range.
//!
//! Equal normal forms mean equal values, though not the reverse. Arithmetic saturates, so a size that overflows
//! stays huge and is refused by the size limits. Division rounds down, and gives zero for a divisor that is not positive.

mod divide;
mod range;
mod serial;
mod text;

use serde::{Deserialize, Serialize};
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

/// A free dimension lies in `0..=MAX_DIM`.
pub const MAX_DIM: i64 = 1 << 40;
/// The most levels of nesting that a serialized expression may have.
pub const MAX_DEPTH: usize = 256;

#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Sym {
    /// Sorted by their factors, which are distinct. No coefficient is zero.
    terms: Vec<Term>,
    constant: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Term {
    /// Sorted, and never empty.
    pub factors: Vec<Atom>,
    pub coefficient: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Atom {
    /// A free dimension of the model.
    Dim(usize),
    /// An index in `0..extent`: an axis of a graph node, or a loop variable of a kernel.
    Var(usize, Arc<Sym>),
    Binary(Binary, Arc<[Sym; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Binary {
    Div,
    Rem,
    Min,
    Max,
}

impl Sym {
    pub fn dim(id: usize) -> Self {
        Atom::Dim(id).into()
    }

    /// An index in `0..extent`.
    pub fn var(id: usize, extent: impl Into<Sym>) -> Self {
        let extent = extent.into();
        if extent.as_const().is_some_and(|n| n <= 1) { 0.into() } else { Atom::Var(id, Arc::new(extent)).into() }
    }

    /// One index for each extent, numbered from zero.
    pub fn vars(extents: &[Sym]) -> Vec<Sym> {
        extents.iter().enumerate().map(|(id, extent)| Self::var(id, extent)).collect()
    }

    pub fn product<'a>(factors: impl IntoIterator<Item = &'a Sym>) -> Self {
        factors.into_iter().fold(1.into(), |product, factor| product * factor)
    }

    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The term with no factors.
    pub fn constant(&self) -> i64 {
        self.constant
    }

    pub fn as_const(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn is(&self, value: i64) -> bool {
        self.as_const() == Some(value)
    }

    pub fn as_atom(&self) -> Option<&Atom> {
        match &self.terms[..] {
            [Term { factors, coefficient: 1 }] if factors.len() == 1 && self.constant == 0 => factors.first(),
            _ => None,
        }
    }

    pub fn as_dim(&self) -> Option<usize> {
        if let Some(Atom::Dim(id)) = self.as_atom() { Some(*id) } else { None }
    }

    pub fn as_var(&self) -> Option<usize> {
        if let Some(Atom::Var(id, _)) = self.as_atom() { Some(*id) } else { None }
    }

    /// Whether any dimension or variable in it passes the test. Variables' extents are not searched.
    pub fn mentions(&self, test: &impl Fn(&Atom) -> bool) -> bool {
        self.terms.iter().flat_map(|term| &term.factors).any(|atom| match atom {
            Atom::Binary(_, pair) => pair.iter().any(|side| side.mentions(test)),
            leaf => test(leaf),
        })
    }

    pub fn uses(&self, var: usize) -> bool {
        self.mentions(&|atom| matches!(atom, Atom::Var(id, _) if *id == var))
    }

    /// The value where it has no variables.
    pub fn eval(&self, dims: &[i64]) -> i64 {
        self.eval_at(dims, &[])
    }

    /// The value, with dimensions and variables looked up by number. One that is not given counts as zero.
    pub fn eval_at(&self, dims: &[i64], vars: &[i64]) -> i64 {
        let atom = |atom: &Atom| match atom {
            Atom::Dim(id) => dims.get(*id).copied().unwrap_or(0),
            Atom::Var(id, _) => vars.get(*id).copied().unwrap_or(0),
            Atom::Binary(op, pair) => op.eval(pair[0].eval_at(dims, vars), pair[1].eval_at(dims, vars)),
        };
        self.terms.iter().fold(self.constant, |sum, term| {
            sum.saturating_add(term.factors.iter().map(atom).fold(term.coefficient, i64::saturating_mul))
        })
    }

    /// Replaces, all at once, each dimension or variable for which `with` has an answer, and simplifies.
    pub fn replace(&self, with: &impl Fn(&Atom) -> Option<Sym>) -> Sym {
        let atom = |atom: &Atom| match atom {
            Atom::Binary(op, pair) => pair[0].replace(with).apply(*op, &pair[1].replace(with)),
            leaf => with(leaf).unwrap_or_else(|| leaf.clone().into()),
        };
        self.terms.iter().fold(self.constant.into(), |sum: Sym, term| {
            sum + term.factors.iter().map(atom).fold(Sym::from(term.coefficient), Mul::mul)
        })
    }

    /// Replaces variable `i` with `index[i]`.
    pub fn at(&self, index: &[Sym]) -> Sym {
        self.replace(&|atom| if let Atom::Var(id, _) = atom { index.get(*id).cloned() } else { None })
    }

    /// Replaces one variable.
    pub fn with(&self, var: usize, value: &Sym) -> Sym {
        self.replace(&|atom| matches!(atom, Atom::Var(id, _) if *id == var).then(|| value.clone()))
    }

    pub fn apply(&self, op: Binary, other: &Sym) -> Sym {
        match op {
            Binary::Div => self / other,
            Binary::Rem => self % other,
            Binary::Min => self.lesser(other),
            Binary::Max => self.greater(other),
        }
    }

    fn binary(op: Binary, left: Sym, right: Sym) -> Sym {
        Atom::Binary(op, Arc::new([left, right])).into()
    }

    fn normalised(mut terms: Vec<Term>, constant: i64) -> Sym {
        terms.sort_by(|a, b| a.factors.cmp(&b.factors));
        terms.dedup_by(|next, kept| {
            let same = next.factors == kept.factors;
            if same {
                kept.coefficient = kept.coefficient.saturating_add(next.coefficient);
            }
            same
        });
        terms.retain(|term| term.coefficient != 0);
        Sym { terms, constant }
    }

    fn plus(mut self, other: Sym) -> Sym {
        self.terms.extend(other.terms);
        Sym::normalised(self.terms, self.constant.saturating_add(other.constant))
    }

    fn scaled(mut self, by: i64) -> Sym {
        if by == 0 {
            return Sym::default();
        }
        self.terms.iter_mut().for_each(|term| term.coefficient = term.coefficient.saturating_mul(by));
        Sym { terms: self.terms, constant: self.constant.saturating_mul(by) }
    }

    fn times(self, other: Sym) -> Sym {
        match (self.as_const(), other.as_const()) {
            (_, Some(by)) => return self.scaled(by),
            (Some(by), _) => return other.scaled(by),
            _ => {}
        }
        let mut terms = Vec::new();
        for a in &self.terms {
            for b in &other.terms {
                let mut factors = [&a.factors[..], &b.factors[..]].concat();
                factors.sort();
                terms.push(Term { factors, coefficient: a.coefficient.saturating_mul(b.coefficient) });
            }
        }
        let (left, right) = (self.constant, other.constant);
        terms.extend(self.scaled(right).terms);
        terms.extend(other.scaled(left).terms);
        Sym::normalised(terms, left.saturating_mul(right))
    }
}

impl Binary {
    fn eval(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Div | Self::Rem if b <= 0 => 0,
            Self::Div => a.div_euclid(b),
            Self::Rem => a.rem_euclid(b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
        }
    }
}

impl From<i64> for Sym {
    fn from(constant: i64) -> Self {
        Self { terms: Vec::new(), constant }
    }
}

impl From<i32> for Sym {
    fn from(constant: i32) -> Self {
        i64::from(constant).into()
    }
}

impl From<usize> for Sym {
    fn from(constant: usize) -> Self {
        i64::try_from(constant).unwrap_or(i64::MAX).into()
    }
}

impl From<&Sym> for Sym {
    fn from(sym: &Sym) -> Self {
        sym.clone()
    }
}

impl From<Term> for Sym {
    fn from(term: Term) -> Self {
        if term.factors.is_empty() { term.coefficient.into() } else { Self::normalised(vec![term], 0) }
    }
}

impl From<Atom> for Sym {
    fn from(atom: Atom) -> Self {
        Term { factors: vec![atom], coefficient: 1 }.into()
    }
}

macro_rules! operator {
    ($trait:path, $method:ident, $body:expr) => {
        impl<T: Into<Sym>> $trait for Sym {
            type Output = Sym;
            fn $method(self, other: T) -> Sym {
                ($body)(self, other.into())
            }
        }
        impl<T: Into<Sym>> $trait for &Sym {
            type Output = Sym;
            fn $method(self, other: T) -> Sym {
                ($body)(self.clone(), other.into())
            }
        }
    };
}
operator!(Add<T>, add, Sym::plus);
operator!(Sub<T>, sub, |a: Sym, b: Sym| a.plus(b.scaled(-1)));
operator!(Mul<T>, mul, Sym::times);
operator!(std::ops::Div<T>, div, |a: Sym, b: Sym| a.divide(&b).0);
operator!(std::ops::Rem<T>, rem, |a: Sym, b: Sym| a.divide(&b).1);

impl Neg for Sym {
    type Output = Sym;
    fn neg(self) -> Sym {
        self.scaled(-1)
    }
}
