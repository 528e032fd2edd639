//! Weights kept in files beside the model.

use super::proto::StringStringEntryProto;
use super::{Source, packed, unreadable};
use crate::error::{Error, Result, ensure};
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use tensmith_plan::{DType, Tensor};

/// What has been read from each file, by its real path.
#[derive(Default)]
pub struct Files(HashMap<PathBuf, Read>);

#[derive(Default)]
struct Read {
    /// By offset, length and dtype. Tied weights name the same bytes, and share one copy.
    tensors: HashMap<(u64, u64, DType), Tensor>,
    bytes: u64,
}

impl Files {
    pub fn load(
        &mut self,
        model: Option<&Path>,
        entries: &[StringStringEntryProto],
        dtype: DType,
        shape: &[usize],
    ) -> Result<Tensor> {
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
        let (offset, len) = (number("offset", 0)?, number("length", packed::byte_len(dtype, shape)? as u64)?);
        let (path, target) = locate(model, Path::new(location))?;
        let read = self.0.entry(target).or_default();
        if let Some(tensor) = read.tensors.get(&(offset, len, dtype)) {
            return Ok(tensor.reshaped(shape)?);
        }
        let mut source = Source::open(&path)?;
        let cut = offset.saturating_add(len) > source.len;
        if cut || offset == 0 {
            source.refuse_impostor("the model's weights", super::Impostor::of_download)?;
        }
        // Otherwise a small model could have one file copied into memory without end.
        let fits = cut || read.bytes + len <= source.len;
        ensure!(fits, "the tensors in {location:?} overlap: together they take more than its {} bytes", source.len);
        let tensor = source.read_tensor(offset, len, dtype, shape)?;
        read.bytes += len;
        read.tensors.insert((offset, len, dtype), tensor.clone());
        Ok(tensor)
    }
}

/// The file at `location` and where it really lies, which must be in the model's folder or below it.
fn locate(model: &Path, location: &Path) -> Result<(PathBuf, PathBuf)> {
    let downwards = location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(downwards, "the external data {location:?} is outside the model's folder");
    let real = |path: &Path| path.canonicalize().map_err(|error| unreadable(path, &error));
    let folder = model.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let path = folder.join(location);
    let target =
        real(&path).map_err(|error| error.with_help("the model keeps its weights there; put that file beside it"))?;
    let folder = real(folder)?;
    if !target.starts_with(&folder) && !is_blob_of_snapshot(&target, &folder) {
        let message = format!("the external data {location:?} is a link to {target:?}, outside the model's folder");
        return Err(Error::new(message).with_help("put the model and its data, not links to them, in one folder"));
    }
    Ok((path, target))
}

/// Whether `folder` is in a snapshot of a Hugging Face cache and `target` is one of that cache's blobs.
///
/// Each file under `CACHE/models--NAME/snapshots` is a link into `CACHE/models--NAME/blobs`, and from there perhaps
/// into `CACHE/blobs`, which repositories share.
fn is_blob_of_snapshot(target: &Path, folder: &Path) -> bool {
    let is_repository = |path: &&Path| path.file_name().is_some_and(|name| name.to_string_lossy().contains("--"));
    let repositories = folder.ancestors().filter(|path| path.ends_with("snapshots")).filter_map(Path::parent);
    let mut homes = repositories.filter(is_repository).flat_map(|repository| repository.ancestors().take(2));
    homes.any(|home| target.starts_with(home.join("blobs")))
}
