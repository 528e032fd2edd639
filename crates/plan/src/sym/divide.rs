//! Division and remainder, and moving between flat offsets and indices.

use super::{Atom, Binary, Sym, Term};

impl Sym {
    /// Quotient rounded up.
    pub fn ceil_div(&self, divisor: impl Into<Sym>) -> Sym {
        let divisor = divisor.into();
        (self + &divisor - 1) / divisor
    }

    /// True only if it is certain.
    pub fn is_multiple_of(&self, divisor: i64) -> bool {
        self.constant % divisor == 0 && self.terms.iter().all(|term| term.coefficient % divisor == 0)
    }

    /// The row-major offset of `index` in `shape`.
    pub fn flatten(index: &[Sym], shape: &[Sym]) -> Sym {
        index.iter().zip(shape).fold(Sym::default(), |offset, (i, extent)| offset * extent + i).recombined()
    }

    /// The index that has this row-major offset in `shape`. An offset past the end overflows the outermost axis that
    /// is longer than one.
    pub fn unflatten(&self, shape: &[Sym]) -> Vec<Sym> {
        let mut index = vec![Sym::default(); shape.len()];
        let Some(outermost) = shape.iter().position(|extent| !extent.is(1)) else { return index };
        let mut rest = self.clone();
        for axis in (outermost + 1..shape.len()).rev() {
            (rest, index[axis]) = rest.divide(&shape[axis]);
        }
        index[outermost] = rest;
        index
    }

    /// The quotient and the remainder.
    pub fn divide(&self, divisor: &Sym) -> (Sym, Sym) {
        if divisor.range().1 <= 0 {
            return Default::default();
        }
        if self == divisor {
            return (1.into(), 0.into());
        }
        let (whole, rest) = self.split(divisor);
        let (quotient, remainder) = rest.divide_rest(divisor);
        (whole + quotient, remainder)
    }

    /// `self` as `divisor * whole + rest`, by moving out the terms that visibly hold the divisor.
    fn split(&self, divisor: &Sym) -> (Sym, Sym) {
        let (factors, coefficient) = match (&divisor.terms[..], divisor.constant) {
            ([], constant) => (&[][..], constant),
            ([term], 0) if term.coefficient > 0 => (&term.factors[..], term.coefficient),
            _ => return self.split_by_sum(divisor),
        };
        let (mut whole, mut rest) = (Sym::default(), Sym::from(self.constant));
        if factors.is_empty() {
            (whole.constant, rest.constant) =
                (self.constant.div_euclid(coefficient), self.constant.rem_euclid(coefficient));
        }
        for term in &self.terms {
            match term.over(factors, coefficient) {
                Some(quotient) => whole = whole + quotient,
                None => rest.terms.push(term.clone()),
            }
        }
        (whole, rest)
    }

    /// Long division by a sum such as `height + 2`, taking only the steps that shorten the rest.
    fn split_by_sum(&self, divisor: &Sym) -> (Sym, Sym) {
        let (mut whole, mut rest) = (Sym::default(), self.clone());
        let Some(lead) = divisor.terms.iter().max_by_key(|term| term.factors.len()) else { return (whole, rest) };
        let length = |sum: &Sym| sum.terms.len() + usize::from(sum.constant != 0);
        while let Some((step, shorter)) = rest.terms.iter().find_map(|term| {
            let step = Sym::from(term.over(&lead.factors, lead.coefficient)?);
            let shorter = &rest - &step * divisor;
            (length(&shorter) < length(&rest)).then_some((step, shorter))
        }) {
            (whole, rest) = (whole + step, shorter);
        }
        (whole, rest)
    }

    fn divide_rest(self, divisor: &Sym) -> (Sym, Sym) {
        if self.is(0) || self.is_within(divisor) {
            return (0.into(), self);
        }
        if let Some(divisor) = divisor.as_const() {
            let (low, high) = self.range();
            if low.div_euclid(divisor) == high.div_euclid(divisor) {
                let quotient = low.div_euclid(divisor);
                return (quotient.into(), self - quotient.saturating_mul(divisor));
            }
        }
        // With 0 <= fine < g, (g * coarse + fine) / (g * d) is coarse / d. This frees a vector's lane from a division.
        let content = divisor.terms.iter().fold(divisor.constant, |g, term| gcd(g, term.coefficient));
        let mut steps: Vec<i64> = self.terms.iter().map(|term| gcd(content, term.coefficient)).collect();
        steps.sort_unstable_by(|a, b| b.cmp(a));
        steps.dedup();
        for step in steps.into_iter().filter(|&step| step > 1).map(Sym::from) {
            let (coarse, fine) = self.split(&step);
            if fine.is_within(&step) {
                let (quotient, remainder) = coarse.divide(&divisor.split(&step).0);
                return (quotient, remainder * step + fine);
            }
        }
        let plain = |op| Sym::binary(op, self.clone(), divisor.clone());
        match self.as_atom() {
            Some(Atom::Binary(Binary::Div, inner)) if inner[1].is_nonnegative() && divisor.is_nonnegative() => {
                (&inner[0] / (&inner[1] * divisor), plain(Binary::Rem))
            }
            Some(Atom::Binary(Binary::Rem, inner)) if inner[1].split(divisor).1.is(0) => {
                (plain(Binary::Div), &inner[0] % divisor)
            }
            _ => (plain(Binary::Div), plain(Binary::Rem)),
        }
    }

    /// Undoes an `unflatten`: `x % d` becomes `x - d * (x / d)` wherever that lets divisions cancel.
    fn recombined(self) -> Sym {
        let mut best = self;
        loop {
            let remainders: Vec<_> =
                best.terms.iter().filter_map(|term| Some(term.expanded()? - term.clone())).collect();
            let together = remainders.iter().fold(Sym::default(), |sum, change| sum + change);
            let changes = std::iter::once(together).chain(remainders);
            match changes.map(|change| &best + change).find(|tried| tried.divisions() < best.divisions()) {
                Some(better) => best = better,
                None => return best,
            }
        }
    }

    fn divisions(&self) -> usize {
        let count = |atom: &Atom| match atom {
            Atom::Binary(_, pair) if Sym::from(atom.clone()).mentions(&|leaf| matches!(leaf, Atom::Var(..))) => {
                1 + pair[0].divisions()
            }
            _ => 0,
        };
        self.terms.iter().flat_map(|term| &term.factors).map(count).sum()
    }
}

impl Term {
    /// The exact quotient by `coefficient` times `factors`.
    fn over(&self, factors: &[Atom], coefficient: i64) -> Option<Term> {
        if self.coefficient.checked_rem(coefficient)? != 0 {
            return None;
        }
        let mut left = self.factors.clone();
        for factor in factors {
            left.remove(left.iter().position(|atom| atom == factor)?);
        }
        Some(Term { factors: left, coefficient: self.coefficient / coefficient })
    }

    /// The same value with its first remainder written as a quotient.
    fn expanded(&self) -> Option<Sym> {
        self.factors.iter().find_map(|atom| {
            let Atom::Binary(Binary::Rem, pair) = atom else { return None };
            let [x, d] = &**pair;
            Some(Sym::from(self.over(std::slice::from_ref(atom), 1)?) * (x - x / d * d))
        })
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.saturating_abs() } else { gcd(b, a.wrapping_rem(b)) }
}
