//! What a node of the file says by itself: who it is, and its attributes, each checked as it is read.

use crate::error::{Error, Result, ensure};
use crate::file::dtype;
use crate::file::proto::{AttributeProto, AttributeType, GraphProto, NodeProto};
use crate::limits::MAX_LIST;
use tensmith_graph::Origin;
use tensmith_plan::DType;

/// The standard operators' domain has two spellings, and this is the empty one.
pub fn standard_domain(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

impl NodeProto {
    /// A node with no name goes by its first output's.
    pub fn origin(&self) -> Origin {
        let name = std::iter::once(&self.name).chain(&self.output).find(|name| !name.is_empty());
        let operator = if standard_domain(&self.domain).is_empty() {
            self.op_type.clone()
        } else {
            format!("{}.{}", self.domain, self.op_type)
        };
        Origin { operator, name: name.cloned().unwrap_or_default() }
    }

    fn typed(&self, name: &str, kind: AttributeType) -> Result<Option<&AttributeProto>> {
        let found = self.attribute.iter().find(|attribute| attribute.name == name);
        let fits = found.is_none_or(|attribute| [0, kind as i32].contains(&attribute.r#type));
        ensure!(fits, "the attribute {name} must be of type {}", format!("{kind:?}").to_uppercase());
        Ok(found)
    }

    pub fn optional_int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.typed(name, AttributeType::Int)?.map(|attribute| attribute.i))
    }

    pub fn required_int(&self, name: &str) -> Result<i64> {
        self.optional_int(name)?.ok_or_else(|| missing(name))
    }

    pub fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    /// An integer attribute that is off unless given.
    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.int(name, 0)? != 0)
    }

    /// Refuses these attributes where they are on. onnxruntime saves them even when they are off.
    pub fn refuse_flags(&self, names: &[&str]) -> Result<()> {
        for name in names {
            ensure!(!self.flag(name)?, "{name} is not supported");
        }
        Ok(())
    }

    /// An attribute that names a dtype. Zero means that none is chosen.
    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.optional_int(name)?.filter(|&code| code != 0).map(dtype::from_code).transpose()
    }

    pub fn optional_float(&self, name: &str) -> Result<Option<f64>> {
        Ok(self.typed(name, AttributeType::Float)?.map(|attribute| attribute.f.into()))
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f64> {
        Ok(self.optional_float(name)?.unwrap_or(default.into()))
    }

    pub fn ints(&self, name: &str) -> Result<Option<&[i64]>> {
        let values = self.many_ints(name)?;
        let len = values.map_or(0, <[i64]>::len);
        ensure!(len <= MAX_LIST, "its {name} has {len} values, but the limit is {MAX_LIST}");
        Ok(values)
    }

    /// A list of any length, which is data rather than extents or axes.
    pub fn many_ints(&self, name: &str) -> Result<Option<&[i64]>> {
        Ok(self.typed(name, AttributeType::Ints)?.map(|attribute| &attribute.ints[..]))
    }

    pub fn strings(&self, name: &str) -> Result<Option<&[Vec<u8>]>> {
        Ok(self.typed(name, AttributeType::Strings)?.map(|attribute| &attribute.strings[..]))
    }

    pub fn text(&self, name: &str) -> Result<String> {
        let given = self.typed(name, AttributeType::String)?.ok_or_else(|| missing(name))?;
        Ok(String::from_utf8_lossy(&given.s).into())
    }

    /// What an integer attribute stands for, by its place among the options.
    pub fn numbered<T: Clone>(&self, name: &str, default: i64, options: &[T]) -> Result<T> {
        let given = self.int(name, default)?;
        let found = usize::try_from(given).ok().and_then(|place| options.get(place).cloned());
        found.ok_or_else(|| Error::new(format!("{name} must be from 0 to {}, not {given}", options.len() - 1)))
    }

    /// A list that is empty unless given.
    pub fn ints_or_none(&self, name: &str) -> Result<Vec<i64>> {
        Ok(self.ints(name)?.unwrap_or_default().to_vec())
    }

    pub fn floats(&self, name: &str) -> Result<Option<&[f32]>> {
        Ok(self.typed(name, AttributeType::Floats)?.map(|attribute| &attribute.floats[..]))
    }

    /// What a string attribute's word stands for. The first option is the default.
    pub fn choice<T: Clone>(&self, name: &str, options: &[(&str, T)]) -> Result<T> {
        let given = self.typed(name, AttributeType::String)?.map(|attribute| String::from_utf8_lossy(&attribute.s));
        let given = given.as_deref().filter(|word| !word.is_empty()).unwrap_or(options[0].0);
        options.iter().find(|(word, _)| *word == given).map(|(_, value)| value.clone()).ok_or_else(|| {
            let words: Vec<_> = options.iter().map(|(word, _)| *word).collect();
            Error::new(format!("{name} {given:?} is not supported; expected one of {}", words.join(", ")))
        })
    }

    pub fn graph(&self, name: &str) -> Result<&GraphProto> {
        let found = self.attribute.iter().find(|attribute| attribute.name == name);
        found.and_then(|attribute| attribute.g.as_deref()).ok_or_else(|| Error::new(format!("it has no graph {name}")))
    }

    /// Whether any output from that place on has a name.
    pub fn wants_output_from(&self, first: usize) -> bool {
        self.output.iter().skip(first).any(|name| !name.is_empty())
    }
}

/// The error for an attribute that must be given.
pub fn missing(name: &str) -> Error {
    Error::new(format!("the attribute {name} is missing"))
}
