//! The limits on a model. Those on its file are checked before any of it is decoded.

pub use tensmith_graph::limits::*;

/// The most bytes in a model's own file, which is protobuf's limit too. External data does not count.
pub const MAX_MODEL_BYTES: u64 = 1 << 31;
/// The most bytes that sparse tensors may take in all, once they are dense.
pub(crate) const MAX_DENSIFIED_BYTES: u64 = 1 << 32;
/// The most nodes, with those of subgraphs and functions.
pub const MAX_MODEL_NODES: usize = 250_000;
/// The most protobuf messages: nodes, attributes, tensors, dimensions and so on. Two bytes of a file can make one.
pub const MAX_MESSAGES: usize = 1 << 20;
/// The most names, strings and packed lists.
pub const MAX_STRINGS: usize = 1 << 22;
/// The most protobuf messages inside one another.
pub(crate) const MAX_MESSAGE_DEPTH: usize = 64;
/// The most subgraphs inside one another, below the model's own graph.
pub const MAX_SUBGRAPH_DEPTH: usize = 16;
/// The most bytes in the name of a node, a value or a dimension.
pub const MAX_NAME_BYTES: usize = 1 << 16;
/// The most values in a list of extents, axes or the like.
pub const MAX_LIST: usize = 1 << 16;
/// The most tensors in a sequence.
pub(crate) const MAX_SEQUENCE: usize = 1 << 12;
/// The most nodes and values of subgraphs that are lowered, counting each time that a body is.
pub(crate) const MAX_SUBGRAPH_WORK: usize = 1 << 20;
/// The most calls of the model's own functions inside one another.
pub(crate) const MAX_FUNCTION_DEPTH: usize = 32;
/// The most bytes that copies of those functions may take, without their tensors' raw data.
pub(crate) const MAX_INLINED_BYTES: usize = 1 << 26;
