//! What can be proved about a value's range.

use super::{Atom, Binary, MAX_DIM, Sym, Term};

/// How many times a proof may replace an index by its largest value.
const PROOF_STEPS: usize = 8;

impl Sym {
    /// Inclusive bounds.
    pub fn range(&self) -> (i64, i64) {
        self.terms.iter().map(Term::range).fold((self.constant, self.constant), |sum, term| {
            // A saturated bound stands for infinity, which adding must not bring back.
            let low = if sum.0.min(term.0) == i64::MIN { i64::MIN } else { sum.0.saturating_add(term.0) };
            let high = if sum.1.max(term.1) == i64::MAX { i64::MAX } else { sum.1.saturating_add(term.1) };
            (low, high)
        })
    }

    /// True only if it is certain.
    pub fn is_nonnegative(&self) -> bool {
        let mut bound = std::borrow::Cow::Borrowed(self);
        for _ in 0..PROOF_STEPS {
            if bound.range().0 >= 0 {
                return true;
            }
            let Some(lower) = bound.lowered() else { break };
            bound = std::borrow::Cow::Owned(lower);
        }
        false
    }

    /// True only if it is certain.
    pub fn is_at_most(&self, other: impl Into<Sym>) -> bool {
        (other.into() - self).is_nonnegative()
    }

    /// Whether it is certainly an index into `extent`.
    pub fn is_within(&self, extent: &Sym) -> bool {
        self.is_nonnegative() && (extent - 1 - self).is_nonnegative()
    }

    pub fn lesser(&self, other: impl Into<Sym>) -> Sym {
        self.extreme(Binary::Min, other.into())
    }

    pub fn greater(&self, other: impl Into<Sym>) -> Sym {
        self.extreme(Binary::Max, other.into())
    }

    fn extreme(&self, op: Binary, other: Sym) -> Sym {
        // Ranges come first because subtracting a sentinel such as `i64::MIN` saturates.
        let below = |a: &Sym, b: &Sym| a.range().1 <= b.range().0 || a.is_at_most(b);
        let (low, high) = match (below(self, &other), below(&other, self)) {
            (true, _) => (self.clone(), other),
            (_, true) => (other, self.clone()),
            _ if *self < other => return Sym::binary(op, self.clone(), other),
            _ => return Sym::binary(op, other, self.clone()),
        };
        if op == Binary::Min { low } else { high }
    }

    /// A sum that is no greater, with one subtracted factor replaced by a symbolic bound. Intervals alone cannot show
    /// that an index is below a free dimension.
    fn lowered(&self) -> Option<Sym> {
        self.terms.iter().filter(|term| term.coefficient < 0).find_map(|term| {
            let (position, ceiling) =
                term.factors.iter().enumerate().find_map(|(i, atom)| Some((i, atom.ceiling()?)))?;
            let mut rest = term.clone();
            rest.factors.remove(position);
            let others_nonnegative = rest.factors.iter().all(|atom| atom.range().0 >= 0);
            others_nonnegative.then(|| self - term.clone() + Sym::from(rest) * ceiling)
        })
    }
}

impl Term {
    fn range(&self) -> (i64, i64) {
        self.factors.iter().map(Atom::range).fold((self.coefficient, self.coefficient), |(a, b), (c, d)| {
            let corners = [a.saturating_mul(c), a.saturating_mul(d), b.saturating_mul(c), b.saturating_mul(d)];
            let (low, high) = corners.iter().fold((i64::MAX, i64::MIN), |(low, high), &x| (low.min(x), high.max(x)));
            (low, high)
        })
    }
}

impl Atom {
    fn range(&self) -> (i64, i64) {
        let (op, pair) = match self {
            Atom::Dim(_) => return (0, MAX_DIM),
            Atom::Var(_, extent) => return (0, extent.range().1.saturating_sub(1).max(0)),
            Atom::Binary(op, pair) => (op, pair),
        };
        let (a, b) = (pair[0].range(), pair[1].range());
        match op {
            Binary::Div if b.0 == b.1 && b.0 > 0 => {
                let keep_infinite = |x: i64| if x == i64::MAX || x == i64::MIN { x } else { x.div_euclid(b.0) };
                (keep_infinite(a.0), keep_infinite(a.1))
            }
            Binary::Div => (a.0.min(0), a.1.max(0)),
            Binary::Rem => (0, b.1.saturating_sub(1).max(0).min(if a.0 >= 0 { a.1 } else { i64::MAX })),
            Binary::Min => (a.0.min(b.0), a.1.min(b.1)),
            Binary::Max => (a.0.max(b.0), a.1.max(b.1)),
        }
    }

    /// A symbolic upper bound. It holds wherever extents and divisors are positive, as they are while any element is
    /// being computed.
    fn ceiling(&self) -> Option<Sym> {
        match self {
            Atom::Var(_, extent) => Some(&**extent - 1),
            Atom::Binary(Binary::Rem, pair) => Some(&pair[1] - 1),
            Atom::Binary(Binary::Min, pair) => pair.iter().find(|side| side.as_const().is_none()).cloned(),
            _ => None,
        }
    }
}
