//! Weights kept in files beside the model.

use super::proto::StringStringEntryProto;
use super::{Source, unreadable};
use crate::error::{Error, Result, ensure};
use std::path::{Component, Path, PathBuf};
use tensmith_plan::{DType, Tensor};

pub fn load(model: Option<&Path>, entries: &[StringStringEntryProto], dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let entry = |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
    let number = |key: &str, default: u64| match entry(key) {
        Some(text) => {
            text.parse().map_err(|_| Error::new(format!("the {key} of external data is {text:?}, not a number")))
        }
        None => Ok(default),
    };
    let location = entry("location").ok_or_else(|| Error::new("the data is external, but no file is named"))?;
    let model = model.ok_or_else(|| {
        Error::new(format!("the data is in the file {location:?}, which cannot be found from bytes in memory"))
            .with_help("load the model from its path")
    })?;
    let (offset, len) = (number("offset", 0)?, number("length", Tensor::byte_len(dtype, shape)? as u64)?);
    let path = locate(model, Path::new(location))?;
    let mut source = Source::open(&path)?;
    if offset.saturating_add(len) > source.len || offset == 0 {
        source.refuse_impostor("the model's weights")?;
    }
    source.read_tensor(offset, len, dtype, shape)
}

/// The file at `location`, which must be in the model's folder or below it.
///
/// Where the model is itself a link, the folder that it really lies in counts as well. A Hugging Face cache is laid out
/// so: every file of a snapshot links into one folder of blobs.
fn locate(model: &Path, location: &Path) -> Result<PathBuf> {
    let downwards = location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(downwards, "the external data {location:?} is outside the model's folder");
    let real = |path: &Path| path.canonicalize().map_err(|error| unreadable(path, &error));
    let folder = model.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let path = folder.join(location);
    let target =
        real(&path).map_err(|error| error.with_help("the model keeps its weights there; put that file beside it"))?;
    let inside =
        target.starts_with(real(folder)?) || real(model)?.parent().is_some_and(|home| target.starts_with(home));
    ensure!(inside, "the external data {location:?} is a link to {target:?}, outside the model's folder");
    Ok(path)
}
