//! Conditions on extents: proved now, refused now, or checked before each run.

use super::{Builder, atoms};
use crate::error::{Result, ensure};
use crate::limits::MAX_REQUIREMENTS;
use tensmith_plan::sym::{Atom, Binary};
use tensmith_plan::{Requirement, Sym};

/// What a condition is needed for, as words that can follow "cannot" or "must". It is seldom called.
pub(crate) type Purpose<'a> = &'a dyn Fn(&Builder) -> String;

impl Builder {
    /// Whether `low <= high` in every run that the requirements so far allow.
    pub(crate) fn proves(&self, low: &Sym, high: &Sym) -> bool {
        let slack = high - low;
        // A requirement that shares no dimension with it says nothing of it.
        let related = |known: &&Sym| known.mentions(&|dim| slack.mentions(&|other| other == dim));
        let implied = || self.slacks.iter().filter(related).any(|known| known.is_at_most(&slack));
        slack.is_nonnegative() || (slack.range().1 >= 0 && implied())
    }

    pub(crate) fn lesser(&self, a: &Sym, b: &Sym) -> Sym {
        self.ordered(a, b).map_or_else(|| a.lesser(b), |(low, _)| low.clone())
    }

    pub(crate) fn greater(&self, a: &Sym, b: &Sym) -> Sym {
        self.ordered(a, b).map_or_else(|| a.greater(b), |(_, high)| high.clone())
    }

    fn ordered<'a>(&self, a: &'a Sym, b: &'a Sym) -> Option<(&'a Sym, &'a Sym)> {
        [(a, b), (b, a)].into_iter().find(|(low, high)| self.proves(low, high))
    }

    /// Needs `low <= high`.
    pub(crate) fn require(&mut self, low: impl Into<Sym>, high: impl Into<Sym>, to: Purpose) -> Result<()> {
        let (low, high) = (low.into(), high.into());
        if self.proves(&low, &high) {
            return Ok(());
        }
        // Taken apart, `seq <= min(seq, 512)` reads `seq <= 512`.
        if let Some(Atom::Binary(Binary::Min, sides)) = high.as_atom() {
            return sides.iter().try_for_each(|side| self.require(&low, side, to));
        }
        if let Some(Atom::Binary(Binary::Max, sides)) = low.as_atom() {
            return sides.iter().try_for_each(|side| self.require(side, &high, to));
        }
        let (low_text, high_text) = (self.text(&low), self.text(&high));
        ensure!(!self.proves(&(&high + 1), &low), "cannot {}: that needs {low_text} <= {high_text}", to(self));
        ensure!(
            self.slacks.len() < MAX_REQUIREMENTS,
            "the free dimensions must meet more conditions than the limit of {MAX_REQUIREMENTS}; pin some"
        );
        self.slacks.push(&high - &low);
        let who = self.origin.as_ref().map_or("it".into(), ToString::to_string);
        let reason = format!("{who} must {}", to(self));
        self.add_requirement(Requirement { low, high, reason })
    }

    /// Needs two extents to be equal, and answers with the simpler.
    pub(crate) fn unify(&mut self, a: &Sym, b: &Sym, to: Purpose) -> Result<Sym> {
        if a == b {
            return Ok(a.clone());
        }
        let differ = self.proves(&(a + 1), b) || self.proves(&(b + 1), a);
        ensure!(!differ, "cannot {}: {} and {} must be equal", to(self), self.text(a), self.text(b));
        self.require(a, b, to)?;
        self.require(b, a, to)?;
        Ok(if (atoms(a), a) <= (atoms(b), b) { a.clone() } else { b.clone() })
    }

    pub(crate) fn text(&self, sym: &Sym) -> String {
        sym.text(&self.graph.signature.dims)
    }
}
