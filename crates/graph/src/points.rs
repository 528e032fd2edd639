//! Walking over the indices of a shape whose extents are known.

use tensmith_plan::Sym;
use tensmith_plan::sym::Atom;

/// The extents, if all are constants.
pub fn fixed(shape: &[Sym]) -> Option<Vec<usize>> {
    shape.iter().map(|extent| usize::try_from(extent.as_const()?).ok()).collect()
}

/// The number of elements. It saturates.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
}

/// About how many elements there are, with each free dimension at a likely value. It only serves to compare sizes.
pub fn typical_size(shape: &[Sym]) -> f64 {
    let typical = |atom: &Atom| matches!(atom, Atom::Dim(_)).then(|| 128.into());
    shape.iter().map(|extent| extent.replace(&typical).eval(&[]).max(1) as f64).product()
}

pub fn has_dims(sym: &Sym) -> bool {
    sym.mentions(&|atom| matches!(atom, Atom::Dim(_)))
}

/// Moves to the next index in row-major order, or from the last back to the first.
pub fn advance(point: &mut [i64], shape: &[usize]) {
    for (position, &extent) in point.iter_mut().zip(shape).rev() {
        *position += 1;
        if *position < extent as i64 {
            return;
        }
        *position = 0;
    }
}

/// The row-major offset of an index, if it lies inside.
pub fn offset(index: impl IntoIterator<Item = i64>, shape: &[usize]) -> Option<usize> {
    index.into_iter().zip(shape).try_fold(0, |offset, (position, &extent)| {
        (0..extent as i64).contains(&position).then(|| offset * extent + position as usize)
    })
}

/// A position that may count from the end, as one that does not, if it lies inside.
pub fn wrapped(position: i128, extent: usize) -> Option<i64> {
    let position = if position < 0 { position + extent as i128 } else { position };
    (0..extent as i128).contains(&position).then_some(position as i64)
}
