//! What the compiler decided, for `inspect`. The runtime does not need it.
//!
//! Artifacts store it by field name, so a new field needs a `#[serde(default)]`.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use tensmith_plan::{BufferId, DType, Sym};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The text form of the graph that was fused.
    pub graph: String,
    /// One for each step of the plan.
    pub kernels: Vec<KernelReport>,
    /// One for each tuned schedule that does not apply.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Those of the tuned keys that are of this model's kernels.
    #[serde(skip)]
    pub keys: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelReport {
    /// "map", "reduce", "transform", "contraction", "attention", "scan", "sort", "scatter" or "custom".
    pub template: String,
    /// The schedule in a few words, such as "6x64 tiles, packed panels".
    pub schedule: String,
    /// Whether the schedule came from tuning records.
    #[serde(default)]
    pub is_tuned: bool,
    /// Why the result goes to memory rather than into the next kernel.
    pub stored_because: String,
    pub result: TensorReport,
    /// An older artifact lacks it.
    #[serde(default)]
    pub work: Option<WorkReport>,
}

/// What the stages of one result do between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkReport {
    /// The tensors in memory that they read.
    pub reads: Vec<OperandReport>,
    /// The extents of each product and reduction that they compute, over both the result and the summed axes.
    pub sums: Vec<SumReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OperandReport {
    /// Its number in the graph's text.
    pub node: usize,
    /// As stored.
    pub dtype: DType,
    pub shape: Vec<Sym>,
    /// A packed constant has none of its own.
    pub buffer: Option<BufferId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SumReport {
    pub extents: Vec<Sym>,
    /// Whether each term takes a multiply as well.
    pub is_product: bool,
}

/// The tensor that a launch writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TensorReport {
    /// Its number in the graph's text.
    pub node: usize,
    /// As stored.
    pub dtype: DType,
    pub shape: Vec<Sym>,
    /// Its axes as they lie in memory, outermost first.
    pub order: Vec<usize>,
    pub buffer: BufferId,
    /// The last step that reads it, or its own if none does.
    pub last_use: usize,
}
