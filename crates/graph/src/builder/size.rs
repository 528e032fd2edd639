//! The limits on one shape. An operator checks them before it multiplies extents together, which is what costs.

use super::Builder;
use crate::error::{Result, ensure};
use crate::limits::{MAX_EXTENT_PARTS, MAX_RANK, MAX_SHAPE_TERMS, MAX_TENSOR_BYTES};
use tensmith_plan::sym::{Atom, MAX_DIM};
use tensmith_plan::{DType, Sym};

impl Builder {
    pub(crate) fn check_size(&self, dtype: DType, shape: &[Sym]) -> Result<()> {
        ensure!(shape.len() <= MAX_RANK, "a tensor has {} axes, but the limit is {MAX_RANK}", shape.len());
        ensure!(
            shape.iter().all(|extent| atoms(extent) <= MAX_EXTENT_PARTS),
            "an extent is too long an expression of the free dimensions (the limit is {MAX_EXTENT_PARTS} parts); pin them"
        );
        check_terms(shape)?;
        let possible = shape.iter().all(|extent| extent.range().1 >= 0);
        ensure!(possible, "the shape {} has a negative extent", self.shape_text(shape));
        // An empty axis counts as one, so that strides cannot overflow either.
        let bytes = shape.iter().fold(dtype.size() as u64, |bytes, extent| bytes.saturating_mul(least_filled(extent)));
        ensure!(
            bytes <= MAX_TENSOR_BYTES && shape.iter().all(has_modest_numbers),
            "a {dtype} tensor of shape {} is larger than the limit of 1 TiB",
            self.shape_text(shape)
        );
        Ok(())
    }
}

/// Refuses factors whose product is too long to multiply out.
pub(crate) fn check_terms(factors: &[Sym]) -> Result<()> {
    let terms = |factor: &Sym| (factor.terms().len() + usize::from(factor.constant() != 0)).max(1);
    ensure!(
        factors.iter().map(terms).fold(1, usize::saturating_mul) <= MAX_SHAPE_TERMS,
        "a size is too long an expression of the free dimensions (the limit is {MAX_SHAPE_TERMS} terms); pin them"
    );
    Ok(())
}

/// Whether no coefficient is more than an extent can be. Arithmetic on larger ones would saturate.
pub(crate) fn has_modest_numbers(sym: &Sym) -> bool {
    let mut numbers = sym.terms().iter().map(|term| term.coefficient).chain([sym.constant()]);
    numbers.all(|number| number.unsigned_abs() <= MAX_DIM as u64)
}

/// A lower bound on an extent that is not zero.
fn least_filled(extent: &Sym) -> u64 {
    let step = extent.terms().iter().map(|term| term.coefficient.saturating_abs()).min();
    step.filter(|&step| extent.is_multiple_of(step)).unwrap_or(1).max(extent.range().0) as u64
}

/// How many dimensions, variables and operations it is written with.
pub(crate) fn atoms(sym: &Sym) -> usize {
    let size = |atom: &Atom| match atom {
        Atom::Binary(_, pair) => 1 + atoms(&pair[0]) + atoms(&pair[1]),
        _ => 1,
    };
    sym.terms().iter().flat_map(|term| &term.factors).map(size).sum()
}
