//! Serialization that admits only normal forms, and only to a depth that the stack can bear.

use super::{MAX_DEPTH, Sym, Term};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use std::cell::Cell;

thread_local! {
    /// Derived code carries no state, so the depth is kept beside it.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// One level of nesting, for as long as it lives.
struct Level;

impl Level {
    fn enter() -> Result<Self, String> {
        if DEPTH.get() >= MAX_DEPTH {
            return Err(format!("a size formula is nested more than {MAX_DEPTH} deep"));
        }
        DEPTH.set(DEPTH.get() + 1);
        Ok(Self)
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

impl Serialize for Sym {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let _level = Level::enter().map_err(ser::Error::custom)?;
        (&self.terms, self.constant).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Sym {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let _level = Level::enter().map_err(de::Error::custom)?;
        let (terms, constant) = <(Vec<Term>, i64)>::deserialize(deserializer)?;
        let is_normal = |term: &Term| term.coefficient != 0 && !term.factors.is_empty() && term.factors.is_sorted();
        if !terms.iter().all(is_normal) || !terms.is_sorted_by(|a, b| a.factors < b.factors) {
            return Err(de::Error::custom("a size formula is not in normal form"));
        }
        Ok(Self { terms, constant })
    }
}
