//! A function with its extents made free, so that one set of kernels serves every size.

use super::Size;
use super::function::Function;
use super::operation::Key;
use std::hash::Hasher;
use tensmith_plan::Sym;

/// Which extents of a function are dimensions. Those of one value are one dimension, and zero and one are never free.
pub(super) struct Pattern {
    /// Equal keys mean functions that differ only in the values of their dimensions and offsets.
    pub key: Vec<u8>,
    /// The value of each dimension.
    pub extents: Vec<Size>,
    pub pinned: Vec<Size>,
    /// Whether every value that has axes is taken as one row, whose length is the only dimension.
    pub is_flat: bool,
}

impl Pattern {
    /// With `flatten`, an elementwise chain over one shape is the same for every rank.
    pub fn of(function: &Function, flatten: bool) -> Self {
        let mut key = Key(Vec::with_capacity(32 * function.items.len() + 32));
        if let Some(shape) = flatten.then(|| common_shape(function)).flatten() {
            key.write_u8(0);
            function.write_key(&mut key, |shape, key| key.write_u8(1 + u8::from(shape.is_empty())));
            return Self { key: key.0, extents: vec![Size::product(shape)], pinned: Vec::new(), is_flat: true };
        }
        let (mut extents, mut pinned) = (Vec::new(), Vec::new());
        for size in function.steps().flat_map(|step| &step.pinned).filter(|size| !size.is_symbolic()) {
            place_in(&mut pinned, size);
        }
        key.write_u8(1);
        function.write_key(&mut key, |shape, key| {
            key.write_u32(shape.len() as u32 + 1);
            for size in shape {
                match size.0.as_const() {
                    Some(fixed) if fixed <= 1 || pinned.contains(size) => key.write_i64(fixed),
                    _ => key.write_i64(i64::MIN + place_in(&mut extents, size) as i64),
                }
            }
        });
        Self { key: key.0, extents, pinned, is_flat: false }
    }

    /// A shape, with `dims` in the place of the extents.
    pub fn shape(&self, shape: &[Size], dims: &[Sym]) -> Vec<Sym> {
        if self.is_flat {
            return dims[..shape.len().min(1)].to_vec();
        }
        let dim = |size: &Size| self.extents.iter().position(|extent| extent == size);
        shape.iter().map(|size| dim(size).map_or(&size.0, |dim| &dims[dim]).clone()).collect()
    }
}

/// The shape of every value that has axes, if that is all that an elementwise function has.
fn common_shape(function: &Function) -> Option<&[Size]> {
    let mut shapes = function.types().map(|ty| &ty.shape[..]).filter(|shape| !shape.is_empty());
    let first = shapes.next()?;
    (shapes.all(|shape| shape == first) && function.steps().all(|step| step.is_elementwise)).then_some(first)
}

fn place_in(list: &mut Vec<Size>, size: &Size) -> usize {
    list.iter().position(|known| known == size).unwrap_or_else(|| {
        list.push(size.clone());
        list.len() - 1
    })
}
