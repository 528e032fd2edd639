//! The operations, as methods of [`Array`](super::Array), a file a family.

pub(crate) mod axes;
mod create;
mod elementwise;
mod formulas;
mod operators;
mod shape;

pub use axes::Axes;
pub use elementwise::{Binary, Unary};
