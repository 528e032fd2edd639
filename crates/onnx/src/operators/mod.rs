//! The operator table, a file a family. To support an operator, add a row.

mod attention;
mod cast;
mod constant;
mod control;
mod elementwise;
mod found;
mod index;
mod linear;
mod microsoft;
mod ml;
mod norm;
mod quantize;
mod random;
mod recurrent;
mod reduce;
mod resize;
mod sequence;
mod shape;
mod signal;
mod training;
mod upgrade;
mod window;

use crate::call::Call;
use crate::error::{Error, Result, ensure};
use crate::file::proto::NodeProto;
use crate::nested::Nested;
use crate::scope::Value;
use std::collections::HashMap;
use std::sync::LazyLock;
use tensmith_graph::NodeId;

/// Adds a node's work to the graph, and answers with its first output.
type Lower = fn(&mut Call) -> Result<NodeId>;

/// The same for one that has subgraphs, or values other than tensors. It answers with all its outputs.
type LowerNested = fn(&mut Nested) -> Result<Vec<Value>>;

#[derive(Clone, Copy)]
pub enum Lowering {
    Tensors(Lower),
    Nested(LowerNested),
}

/// The input count of an operator that takes any number.
const MANY: usize = usize::MAX;
/// The domain of onnxruntime's own operators.
const MICROSOFT: &str = "com.microsoft";

pub struct Operator {
    /// Empty for the standard operators.
    pub domain: &'static str,
    pub name: &'static str,
    /// The first opset that has the operator, for the manual. It plays no part in finding a row.
    pub since: i64,
    /// The first opset that the row is no longer right for.
    pub before: i64,
    /// What of its specification is left out, in a sentence or two for the manual.
    pub limits: &'static str,
    /// Whether the host reads a size or a condition of its from the device, which does the rest.
    pub on_host: bool,
    most_inputs: usize,
    /// Those that are understood, with spaces between. Any other is refused, since it might change the result.
    attributes: &'static str,
    /// Refuses what the node alone shows to be unsupported. It runs even where an earlier node has failed.
    supports: fn(&NodeProto) -> Result<()>,
    pub lower: Lowering,
}

const fn row(name: &'static str, most_inputs: usize, attributes: &'static str, lower: Lower) -> Operator {
    operator(name, most_inputs, attributes, Lowering::Tensors(lower))
}

const fn nested(name: &'static str, most_inputs: usize, attributes: &'static str, lower: LowerNested) -> Operator {
    operator(name, most_inputs, attributes, Lowering::Nested(lower))
}

const fn operator(name: &'static str, most_inputs: usize, attributes: &'static str, lower: Lowering) -> Operator {
    Operator {
        domain: "",
        name,
        since: 1,
        before: i64::MAX,
        limits: "",
        on_host: false,
        most_inputs,
        attributes,
        supports: |_| Ok(()),
        lower,
    }
}

impl Operator {
    const fn of(self, domain: &'static str) -> Self {
        Self { domain, ..self }
    }

    const fn since(self, since: i64) -> Self {
        Self { since, ..self }
    }

    const fn before(self, before: i64) -> Self {
        Self { before, ..self }
    }

    const fn limits(self, limits: &'static str) -> Self {
        Self { limits, ..self }
    }

    const fn on_host(self) -> Self {
        Self { on_host: true, ..self }
    }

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

/// Each family's heading in the manual, and its rows.
pub const FAMILIES: &[(&str, &[Operator])] = &[
    ("Attention", attention::TABLE),
    ("Casts", cast::TABLE),
    ("Constants and shapes", constant::TABLE),
    ("Control flow", control::TABLE),
    ("Convolution and pooling", window::TABLE),
    ("Element by element", elementwise::TABLE),
    ("Indexing", index::TABLE),
    ("Losses and optimisers", training::TABLE),
    ("Machine learning", ml::TABLE),
    ("Matrices", linear::TABLE),
    ("Normalisation", norm::TABLE),
    ("Quantisation", quantize::TABLE),
    ("Quantised products", quantize::products::TABLE),
    ("onnxruntime: attention", microsoft::attention::TABLE),
    ("onnxruntime: fused activations and products", microsoft::TABLE),
    ("onnxruntime: language models", microsoft::grouped::TABLE),
    ("onnxruntime: normalisation", microsoft::norm::TABLE),
    ("onnxruntime: quantised operators", quantize::qlinear::TABLE),
    ("onnxruntime: weights in blocks", quantize::blocks::TABLE),
    ("Random numbers", random::TABLE),
    ("Rearranging", shape::TABLE),
    ("Recurrent layers", recurrent::TABLE),
    ("Reductions", reduce::TABLE),
    ("Resampling", resize::TABLE),
    ("Selection and search", found::TABLE),
    ("Signals", signal::TABLE),
    ("Older forms", upgrade::TABLE),
    ("Sequences and optionals", sequence::TABLE),
];

pub fn all() -> impl Iterator<Item = &'static Operator> {
    FAMILIES.iter().flat_map(|(_, rows)| *rows)
}

/// The error for an operator that has no row.
pub fn unsupported(name: &str) -> Error {
    let error = Error::new("the operator is not supported");
    match name {
        "ZipMap" => error.with_help("export the classifier with the option zipmap=False, which gives a plain tensor"),
        "ImageDecoder" => error.with_help("cut the model after it, and give the pixels as an input"),
        _ => error,
    }
}

/// `domain` is empty for the standard operators.
pub fn find(domain: &str, name: &str, opset: i64) -> Option<&'static Operator> {
    static ROWS: LazyLock<HashMap<&str, Vec<&Operator>>> = LazyLock::new(|| {
        let mut rows = HashMap::<_, Vec<_>>::new();
        all().for_each(|operator| rows.entry(operator.name).or_default().push(operator));
        rows
    });
    let rows = ROWS.get(name)?.iter().copied();
    rows.filter(|operator| operator.domain == domain && opset < operator.before).min_by_key(|operator| operator.before)
}

/// The row for what a standard operator means today.
pub fn newest(name: &str) -> Option<&'static Operator> {
    find("", name, i64::MAX - 1)
}

impl Call<'_> {
    /// What a standard operator gives for these inputs and this node's attributes.
    fn standard(&mut self, name: &str, inputs: &[Option<NodeId>]) -> Result<NodeId> {
        let Some(Lowering::Tensors(lower)) = newest(name).map(|operator| operator.lower) else {
            return Err(unsupported(name));
        };
        let own = std::mem::replace(&mut self.inputs, inputs.to_vec());
        let result = lower(self);
        self.inputs = own;
        result
    }
}
