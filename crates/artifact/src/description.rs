//! The JSON after the header. It is stored by field name, so that later releases can add to it.

use crate::{Error, Result, Settings};
use serde::{Deserialize, Serialize};
use tensmith_plan::{DType, Outline};

#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    /// The release of Tensmith that wrote it.
    pub release: String,
    pub settings: Settings,
    pub targets: Vec<StoredVariant>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredVariant {
    pub outline: Outline,
    /// What `Plan::split` took out.
    pub tensors: Vec<Place>,
    pub report: Place,
}

/// Where a tensor lies. Tensors with the same bytes have the same offset.
#[derive(Serialize, Deserialize)]
pub(crate) struct Place {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// From the first aligned byte after the description.
    pub offset: usize,
}

impl Description {
    /// A field that this release does not know could change what a plan means, so it is refused and never skipped.
    pub fn parse(json: &[u8]) -> Result<Self> {
        let mut reader = serde_json::Deserializer::from_slice(json);
        // Only size formulas nest without bound, and they keep to a limit of their own.
        reader.disable_recursion_limit();
        let mut unknown = None;
        let parsed = serde_ignored::deserialize(&mut reader, |path| _ = unknown.get_or_insert(path.to_string()));
        let why = match (parsed, unknown) {
            (Ok(description), None) => return Ok(description),
            (_, Some(field)) => format!("unknown field {field}"),
            (Err(error), None) => error.to_string(),
        };

        #[derive(Deserialize)]
        struct Author {
            release: String,
        }
        let author = serde_json::from_slice(json).map_or("an unknown release".into(), |Author { release }| release);
        let (author, this) = (author.escape_debug(), env!("CARGO_PKG_VERSION"));
        Err(Error::new(format!("Tensmith {author} wrote it, and this is {this}, which cannot read it ({why})"))
            .with_help("upgrade Tensmith here, or build it with this release"))
    }
}
