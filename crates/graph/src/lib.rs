//! The graph IR that every front end builds, its operator library, its rewrites and its reference interpreter.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

mod builder;
pub mod custom;
mod error;
mod expression;
mod flow;
mod grad;
mod ir;
pub mod limits;
pub mod memory;
mod narrow;
mod op;
mod ops;
mod points;
pub mod reference;
mod simplify;
mod text;
pub mod threefry;
mod verify;

pub use builder::{Builder, Turn};
pub use error::Error;
pub use expression::{Axis, Expr, Fragment};
pub use flow::{Assignment, Schedule, Statement};
pub use ir::{Access, Graph, Kind, Node, NodeId, Origin};
pub use narrow::lower_narrow;
pub use op::{Op, Reducer};
pub use ops::{
    Activation, Attention, AttentionSteps, BlockFormat, Cell, Codes, Comparison, Coordinates, Crop, Dft, Forest, Fork,
    Formula, Gate, Interpolation, LinearAttention, Next, Outside, PadMode, Padding, Pooling, Recurrence, Resize,
    ResizeTo, RoiAlign, Rounding, Sampling, Scan, Scatter, Stride, Surround, Total, Transposed, Unique, Window, of,
};
pub use simplify::simplify;
