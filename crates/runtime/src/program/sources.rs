//! A program's text, joined so that a compiler's messages give the user's own files and lines.

use crate::validate::is_identifier;
use crate::{BuildError, Error, Result};
use serde::{Deserialize, Serialize};

const MAX_SOURCE_BYTES: usize = 16 << 20;
const DEFINES: &str = "defines";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sources {
    /// Each one's name and text. They are compiled end to end.
    pub files: Vec<(String, String)>,
    /// Each macro's name and body.
    pub defines: Vec<(String, String)>,
    /// For the compiler.
    pub options: Vec<String>,
    /// CUDA's kernel templates to instantiate, such as `scale<float>`.
    pub instances: Vec<String>,
}

/// A name that is only text between a `#line`'s quotes.
fn plain(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || "./-+ ".contains(c) { c } else { '_' }).collect()
}

impl Sources {
    fn macros(&self) -> String {
        self.defines.iter().map(|(name, body)| format!("#define {name} {body}\n")).collect()
    }

    pub(crate) fn joined(&self) -> Result<String> {
        let refuse = |cause: String| Err(Error::Usage(cause));
        for (name, body) in &self.defines {
            let head = name.strip_suffix(')').and_then(|name| name.split_once('(')).map_or(&name[..], |(head, _)| head);
            if !is_identifier(head) || name.contains(char::is_control) {
                return refuse(format!("{name:?} cannot be defined; expected a name such as N or SQUARE(x)"));
            }
            if body.contains(['\n', '\r', '\0']) || body.trim_end().ends_with('\\') {
                return refuse(format!("the definition of {name} is {body:?}; expected one whole line"));
            }
        }
        if let Some(text) = self.options.iter().chain(&self.instances).find(|text| text.contains(char::is_control)) {
            return refuse(format!("{text:?} has a control character in it"));
        }
        let mut joined = format!("#line 1 \"{DEFINES}\"\n{}", self.macros());
        for (name, text) in &self.files {
            if let Some(at) = text.find('\0') {
                return refuse(format!("line {} of {name} has a NUL in it", text[..at].split('\n').count()));
            }
            // The blank line ends a last line that has a backslash.
            joined += &format!("#line 1 \"{}\"\n{}\n\n", plain(name), text.trim_start_matches('\u{feff}'));
        }
        if joined.len() > MAX_SOURCE_BYTES {
            let cause = format!("the program has {} bytes of source; the limit is {MAX_SOURCE_BYTES}", joined.len());
            return Err(Error::Limit(cause));
        }
        Ok(joined)
    }

    /// The error for a compiler's refusal of the joined text.
    pub(crate) fn refusal(&self, compiler: &str, log: String) -> Error {
        let source = self.joined().unwrap_or_default();
        Error::Build(Box::new(BuildError::of_program(compiler.into(), &source, log)))
    }
}
