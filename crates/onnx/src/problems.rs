//! Collects everything that stops a model from being imported, to report it all at once.

use crate::error::{Error, Result};
use std::collections::HashMap;

/// The most names listed for one cause.
const SHOWN_NAMES: usize = 10;
/// The most causes listed.
const SHOWN_CAUSES: usize = 100;
/// The most characters shown of one cause, which may quote a long list from the model.
const SHOWN_CHARACTERS: usize = 600;

#[derive(Default)]
pub struct Problems {
    /// In the order met.
    groups: Vec<Group>,
    /// The place in `groups` of each kind and cause.
    places: HashMap<(String, String), usize>,
}

/// Things of one kind that fail for one cause.
struct Group {
    kind: String,
    names: Vec<String>,
    cause: Error,
}

impl Problems {
    /// `kind` is an operator, or a word such as "input".
    pub fn add(&mut self, kind: &str, name: &str, cause: Error) {
        let place = *self.places.entry((kind.into(), cause.to_string())).or_insert(self.groups.len());
        if place == self.groups.len() {
            self.groups.push(Group { kind: kind.into(), names: Vec::new(), cause });
        }
        self.groups[place].names.push(name.into());
    }

    /// One error with a line for each cause, if there are any.
    pub fn into_result(self) -> Result<()> {
        if self.groups.is_empty() {
            return Ok(());
        }
        let mut lines: Vec<_> = self.groups.iter().take(SHOWN_CAUSES).map(Group::line).collect();
        let hidden = self.groups.len() - lines.len();
        lines.extend((hidden > 0).then(|| format!("and {hidden} more causes")));
        let error = Error::new(format!("the model cannot be imported:\n  {}", lines.join("\n  ")));
        let mut helps: Vec<_> = self.groups.iter().filter_map(|group| group.cause.help()).collect();
        helps.sort();
        helps.dedup();
        Err(if helps.is_empty() { error } else { error.with_help(helps.join("; ")) })
    }
}

impl Group {
    fn line(&self) -> String {
        let names: Vec<_> = self.names.iter().take(SHOWN_NAMES).map(|name| format!("{name:?}")).collect();
        let hidden = self.names.len() - names.len();
        let more = if hidden > 0 { format!(" and {hidden} more") } else { String::new() };
        format!("{} {}{more}: {}", self.kind.escape_debug(), names.join(", "), shortened(self.cause.to_string()))
    }
}

/// Without its middle, if it is long. The end says what was expected.
fn shortened(text: String) -> String {
    let mut starts = text.char_indices().map(|(start, _)| start);
    match (starts.nth(SHOWN_CHARACTERS / 2), starts.nth_back(SHOWN_CHARACTERS / 2)) {
        (Some(head), Some(tail)) => format!("{} ... {}", &text[..head], &text[tail..]),
        _ => text,
    }
}
