//! The graph IR that every front end builds, its operator library, its rewrites and its reference interpreter.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

mod ir;
mod op;

pub use ir::{Access, Graph, Kind, Node, NodeId, Origin};
pub use op::{Op, Reducer};
