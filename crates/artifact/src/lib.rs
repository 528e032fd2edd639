//! The `.tsm` file: a model compiled for one or more targets. `docs/artifact.md` describes its bytes.
//!
//! An artifact is executable code. Its checksum guards against damage, not against its author.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

mod checksum;
mod choose;
mod description;
mod header;
mod mismatch;
mod read;
mod write;

pub use choose::Candidate;
pub use header::{ALIGNMENT, VERSION, has_magic};

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tensmith_plan::{Plan, Signature, Tensor};

#[derive(Clone, Debug)]
pub struct Artifact {
    pub settings: Settings,
    signature: Signature,
    /// There is at least one, and all have the same inputs and outputs.
    variants: Vec<Variant>,
}

/// What the model was built with, to say how to build it again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// `f32` or `f16`.
    pub precision: String,
    /// The dimensions that were pinned.
    pub dims: BTreeMap<String, usize>,
}

/// The model for one target.
#[derive(Clone, Debug)]
pub struct Variant {
    pub plan: Plan,
    /// The compiler's account of the plan, as bytes that only `inspect` reads.
    pub report: Tensor,
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    pub cause: String,
    pub help: Option<String>,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Artifact {
    pub fn new(settings: Settings, variants: Vec<Variant>) -> Result<Self> {
        let first = variants.first().ok_or_else(|| Error::new("it has no target"))?;
        if let Some(why) = variants.iter().find_map(|variant| tensmith_runtime::flaw(&variant.plan)) {
            return Err(Error::new(format!("its plan is not valid: {why}")));
        }
        let mut signature = first.plan.signature.clone();
        for Signature { dims, inputs, outputs, requirements, .. } in
            variants.iter().map(|variant| &variant.plan.signature)
        {
            if (dims, inputs, outputs) != (&signature.dims, &signature.inputs, &signature.outputs) {
                return Err(Error::new("its targets differ in their inputs or outputs"));
            }
            signature.requirements.retain(|need| requirements.contains(need));
        }
        Ok(Self { settings, signature, variants })
    }

    pub fn variants(&self) -> &[Variant] {
        &self.variants
    }

    /// With the requirements that all targets have. One may add its own, such as that its indices fit 32 bits.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }
}

impl Error {
    fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), help: None }
    }

    fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    fn damaged(how: impl std::fmt::Display) -> Self {
        Self::new(format!("the artifact is damaged: {how}")).with_help("copy it again, as binary, or build it again")
    }
}
