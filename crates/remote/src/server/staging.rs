//! A plan on its way in. Its parts are held in memory, so a store that is small, full or absent only costs uploads.

use crate::protocol::{Part, decode};
use tensmith_plan::{Outline, Tensor};
use tensmith_runtime::{Error, Key, Result, Store};

pub(super) struct Staged(Vec<(Part, Option<Tensor>)>);

impl Staged {
    pub fn new(parts: Vec<Part>, store: Option<&Store>) -> Self {
        let kept = |part: Part| {
            let bytes = store.and_then(|store| store.get(&key(&part)));
            let tensor = bytes.and_then(|bytes| Tensor::from_bytes(part.kind.dtype, &part.kind.shape, &bytes).ok());
            (part, tensor)
        };
        Self(parts.into_iter().map(kept).collect())
    }

    pub fn wanted(&self) -> Vec<usize> {
        (0..self.0.len()).filter(|&index| self.0[index].1.is_none()).collect()
    }

    /// Takes the next of the wanted parts. Each is stored at once, so an upload that is cut need not start over.
    pub fn add(&mut self, tensors: Vec<Tensor>, store: Option<&Store>) -> Result<()> {
        let mut gaps = self.0.iter_mut().filter(|(_, tensor)| tensor.is_none());
        for tensor in tensors {
            let gap = gaps.next().filter(|(part, _)| *part == Part::of(&tensor));
            let (part, slot) = gap.ok_or(Error::Plan("an uploaded part is not the one that was offered".into()))?;
            if let Some(store) = store {
                store.put(&key(part), tensor.bytes());
            }
            *slot = Some(tensor);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(Outline, Vec<Tensor>)> {
        let mut tensors = self.0.into_iter().filter_map(|(_, tensor)| tensor);
        let outline = tensors.next().ok_or(Error::Plan("it has no parts".into()))?;
        let unreadable = |why| Error::Plan(format!("it cannot be read, and may be from a later release ({why})"));
        Ok((decode(outline.bytes()).map_err(unreadable)?, tensors.collect()))
    }
}

/// A file's name is a hash of this, so no text of a client's reaches a path.
fn key(part: &Part) -> Key {
    Key::new(&["upload", &part.hash])
}
