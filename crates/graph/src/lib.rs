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
mod strided;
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
    Activation, Attention, Coordinates, Formula, Interpolation, Outside, PadMode, Padding, Pooling, ResizeTo, Rounding,
    Scan, Scatter, Transposed, Window, of,
};
pub use ops::{
    AttentionSteps, Comparison, Crop, Dft, Forest, Fork, LinearAttention, Next, Resize, RoiAlign, Sampling, Surround,
    Total,
};
pub use ops::{BlockFormat, Codes};
pub use ops::{Cell, Gate, Recurrence, Unique};
pub use simplify::simplify;
pub use strided::Stride;
