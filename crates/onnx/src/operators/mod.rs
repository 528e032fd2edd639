//! The operator table, a file a family. To support an operator, add a row.

mod attention;
mod constant;
mod elementwise;
mod index;
mod linear;
mod norm;
mod reduce;
mod resize;
mod shape;
mod window;

use crate::call::Call;
use crate::error::{Result, ensure};
use crate::file::proto::NodeProto;
use tensmith_graph::NodeId;

/// Adds a node's work to the graph, and answers with its first output.
type Lower = fn(&mut Call) -> Result<NodeId>;

/// The input count of an operator that takes any number.
const MANY: usize = usize::MAX;

pub struct Operator {
    pub name: &'static str,
    most_inputs: usize,
    /// Those that are understood, with spaces between. Any other is refused, since it might change the result.
    attributes: &'static str,
    /// Refuses what the node alone shows to be unsupported. It runs even where an earlier node has failed.
    supports: fn(&NodeProto) -> Result<()>,
    pub lower: Lower,
}

const fn row(name: &'static str, most_inputs: usize, attributes: &'static str, lower: Lower) -> Operator {
    Operator { name, most_inputs, attributes, supports: |_| Ok(()), lower }
}

impl Operator {
    const fn provided(self, supports: fn(&NodeProto) -> Result<()>) -> Self {
        Self { supports, ..self }
    }

    /// Checks all that can be checked without the node's inputs.
    pub fn check(&self, node: &NodeProto) -> Result<()> {
        let given = node.input.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        ensure!(given <= self.most_inputs, "it has {given} inputs, but at most {} are supported", self.most_inputs);
        for attribute in &node.attribute {
            // This one was a hint for reusing memory, in the earliest opsets.
            let mut known = self.attributes.split(' ').chain(["consumed_inputs"]);
            ensure!(known.any(|name| name == attribute.name), "the attribute {:?} is not supported", attribute.name);
        }
        (self.supports)(node)
    }
}

pub fn all() -> impl Iterator<Item = &'static Operator> {
    [
        attention::TABLE,
        constant::TABLE,
        elementwise::TABLE,
        index::TABLE,
        linear::TABLE,
        norm::TABLE,
        reduce::TABLE,
        resize::TABLE,
        shape::TABLE,
        window::TABLE,
    ]
    .into_iter()
    .flatten()
}

pub fn find(name: &str) -> Option<&'static Operator> {
    all().find(|operator| operator.name == name)
}
