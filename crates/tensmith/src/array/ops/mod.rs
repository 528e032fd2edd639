//! The operations, as methods of [`Array`](super::Array), a file a family.

pub(crate) mod axes;
mod create;
mod derived;
mod elementwise;
mod formulas;
mod index;
mod network;
mod operators;
mod order;
mod reduce;
mod selection;
mod shape;
mod spatial;
mod unique;

pub use axes::Axes;
pub use elementwise::{Binary, Unary};
pub use selection::Index;
pub use spatial::{Border, Coordinates, Interpolation, Pooling, Window};
pub use unique::Unique;
