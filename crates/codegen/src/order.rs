//! Lists of axes or variables, outermost first, and the parts of a shape or an index that they stand for.

use tensmith_plan::Sym;

/// The items at these positions.
pub fn pick<T: Clone>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&position| items[position].clone()).collect()
}

/// Writes each value to its position.
pub fn put(items: &mut [Sym], positions: &[usize], values: Vec<Sym>) {
    positions.iter().zip(values).for_each(|(&position, value)| items[position] = value);
}

/// An index into `shape`, from a row-major offset along each list of axes. It is zero along any other.
pub fn index_from(shape: &[Sym], offsets: &[(&[usize], &Sym)]) -> Vec<Sym> {
    let mut index = vec![Sym::default(); shape.len()];
    offsets.iter().for_each(|(axes, offset)| put(&mut index, axes, offset.unflatten(&pick(shape, axes))));
    index
}

/// The last of these axes whose extent is not one.
pub fn innermost(order: &[usize], shape: &[Sym]) -> Option<usize> {
    order.iter().copied().rfind(|&axis| !shape[axis].is(1))
}
