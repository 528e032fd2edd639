//! The limits on a graph. With them, the time and memory that building one takes stay in proportion to its nodes.

pub use tensmith_plan::{MAX_RANK, MAX_TENSOR_BYTES};

/// The most nodes that may be added. One operator takes from one to a few dozen.
pub const MAX_NODES: usize = 1 << 20;
/// The most free dimensions.
pub const MAX_FREE_DIMS: usize = 1024;
/// The most conditions on the free dimensions that are left to be checked before each run.
pub const MAX_REQUIREMENTS: usize = 1024;
/// The most dimensions and operations in one extent. Without a limit, a few nodes can double one again and again.
pub(crate) const MAX_EXTENT_PARTS: usize = 256;
/// The most terms in the product of a shape's extents, multiplied out.
pub(crate) const MAX_SHAPE_TERMS: usize = 256;
/// The most dimensions and operations in a value that is computed from shapes and then used as an extent.
pub(crate) const MAX_VALUE_PARTS: usize = 64;
/// The most elements along an axis that is sorted or searched.
pub const MAX_SORTED: i64 = 1 << 30;
/// The most sizes, conditions and counts of turns that depend on data.
pub(crate) const MAX_FLOW_DIMS: usize = 1 << 13;
/// The most elements in one tensor whose values are used as sizes.
pub const MAX_MEASURED: usize = 64;
/// The most statements. A branch or a loop takes about eight.
pub(crate) const MAX_STATEMENTS: usize = 1 << 15;
/// How deep the operations of a tensor expression may nest. Lowering recurses once for each.
pub(crate) const MAX_EXPRESSION_DEPTH: usize = 512;
