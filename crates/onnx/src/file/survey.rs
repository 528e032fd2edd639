//! Walks a file's fields without keeping any, to refuse one that is past the limits before decoding allocates for it.

use crate::limits::{
    MAX_MESSAGE_DEPTH, MAX_MESSAGES, MAX_MODEL_NODES, MAX_NAME_BYTES, MAX_STRINGS, MAX_SUBGRAPH_DEPTH,
};
use prost::DecodeError;
use prost::bytes::Buf;
use prost::encoding::{WireType, decode_key, decode_varint};

/// What a field with a length holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    Tensor,
    Sparse,
    Value,
    Type,
    TensorType,
    /// The type of a sequence, a map or an optional.
    Container,
    Shape,
    Dimension,
    /// A message that holds none that matters.
    Leaf,
    Name,
    Bytes,
}

impl Part {
    /// The part at a field's number in `onnx.proto`. Every message that is decoded must be listed.
    fn field(self, tag: u32) -> Self {
        use Part::*;
        match (self, tag) {
            (Model, 7) | (Attribute, 6 | 11) => Graph,
            (Model, 25) => Function,
            (Graph, 1) | (Function, 7) => Node,
            (Node, 5) | (Function, 11) => Attribute,
            (Graph, 5) | (Attribute, 5) | (Sparse, 1 | 2) => Tensor,
            (Graph, 15) | (Attribute, 22) => Sparse,
            (Graph, 11 | 12) => Value,
            (Value, 2) | (Container, 1 | 2) => Type,
            (Type, 1) => TensorType,
            (Type, 4 | 5 | 9) => Container,
            (TensorType, 2) => Shape,
            (Shape, 1) => Dimension,
            (Model, 8) | (Function, 9) | (Tensor, 13) => Leaf,
            (Node, 1..=4 | 7 | 8) | (Function, 1 | 4 | 5 | 10 | 13) | (Attribute, 1 | 21) => Name,
            (Value, 1) | (Tensor, 8) | (Dimension, 2) => Name,
            _ => Bytes,
        }
    }
}

pub enum Refusal {
    Damaged(String),
    /// What there is too much of, and its limit.
    Limit(&'static str, usize),
}

impl From<DecodeError> for Refusal {
    fn from(error: DecodeError) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// Checks all of `bytes` as one message.
pub fn survey(bytes: &mut impl Buf, part: Part) -> Result<(), Refusal> {
    Counts::default().walk(bytes, part, 0)
}

#[derive(Default)]
struct Counts {
    messages: usize,
    nodes: usize,
    strings: usize,
    /// The messages, and the graphs among them, that are open.
    depth: usize,
    graphs: usize,
}

impl Counts {
    /// Walks a message, which ends where `end` bytes remain.
    fn walk(&mut self, bytes: &mut impl Buf, part: Part, end: usize) -> Result<(), Refusal> {
        self.enter(part)?;
        while bytes.remaining() > end {
            let (tag, wire_type) = decode_key(bytes)?;
            let (len, inner) = match wire_type {
                WireType::Varint => decode_varint(bytes).map(|_| (0, None))?,
                WireType::ThirtyTwoBit => (4, None),
                WireType::SixtyFourBit => (8, None),
                WireType::LengthDelimited => (decode_varint(bytes)?, Some(part.field(tag))),
                WireType::StartGroup | WireType::EndGroup => {
                    return Err(Refusal::Damaged("it has a protobuf group, which ONNX does not use".into()));
                }
            };
            let room = bytes.remaining().checked_sub(end);
            let Some(len) = usize::try_from(len).ok().filter(|&len| Some(len) <= room) else {
                return Err(Refusal::Damaged(format!("a field needs {len} bytes, but {} are left", room.unwrap_or(0))));
            };
            match inner {
                None => bytes.advance(len),
                Some(text @ (Part::Name | Part::Bytes)) => {
                    self.strings += 1;
                    within(self.strings, MAX_STRINGS, "strings and lists")?;
                    within(if text == Part::Name { len } else { 0 }, MAX_NAME_BYTES, "bytes in one name")?;
                    bytes.advance(len);
                }
                Some(message) => self.walk(bytes, message, bytes.remaining() - len)?,
            }
        }
        self.depth -= 1;
        self.graphs -= usize::from(part == Part::Graph);
        Ok(())
    }

    fn enter(&mut self, part: Part) -> Result<(), Refusal> {
        self.messages += 1;
        self.depth += 1;
        self.nodes += usize::from(part == Part::Node);
        self.graphs += usize::from(part == Part::Graph);
        within(self.nodes, MAX_MODEL_NODES, "nodes")?;
        within(self.messages, MAX_MESSAGES, "protobuf messages")?;
        within(self.graphs.saturating_sub(1), MAX_SUBGRAPH_DEPTH, "subgraphs inside one another")?;
        within(self.depth, MAX_MESSAGE_DEPTH, "protobuf messages inside one another")
    }
}

fn within(count: usize, limit: usize, what: &'static str) -> Result<(), Refusal> {
    if count <= limit { Ok(()) } else { Err(Refusal::Limit(what, limit)) }
}
