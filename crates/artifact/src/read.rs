use crate::description::{Description, Place, StoredVariant};
use crate::header::{ALIGNMENT, FIELD_BYTES, HEADER_BYTES, Header};
use crate::{Artifact, Error, Result, Variant, checksum};
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use tensmith_plan::{Bytes, Shared, Tensor};

impl Artifact {
    /// Maps a file and checks every byte of it. Its tensors stay in the file, which must not be written while any lives.
    /// It may be deleted, or have another renamed over it.
    pub fn open(path: &Path) -> Result<Self> {
        let map = || {
            // Opening a pipe could block for ever.
            if !fs::metadata(path)?.is_file() {
                return Err(std::io::Error::other("it is not a plain file"));
            }
            // SAFETY: the bytes do not change while they are mapped. No system can promise that of a file, so it is
            // asked of the user, as it is for a shared library. `tensmith build` itself replaces a file by renaming.
            unsafe { memmap2::Mmap::map(&File::open(path)?) }
        };
        let read = map().map_err(Error::new).and_then(|map| Self::parse(Arc::new(map)));
        read.map_err(|error| Error { cause: format!("cannot read {}: {error}", path.display()), ..error })
    }

    /// Copies a file's bytes, and checks every one.
    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        let mut copy = Bytes::zeroed(file.len()).map_err(Error::new)?;
        copy.copy_from_slice(file);
        Self::parse(Arc::new(copy))
    }

    /// Checks a file's bytes, and leaves its tensors in them. They must start at a multiple of 64.
    pub fn parse(whole: Shared) -> Result<Self> {
        let file = (*whole).as_ref();
        if !file.is_empty() && !file.as_ptr().addr().is_multiple_of(ALIGNMENT) {
            return Err(Error::new(format!(
                "its address is not a multiple of {ALIGNMENT}, so it cannot be used in place"
            )));
        }
        let description_bytes = Header::parse(file)?.description_bytes as usize;
        let (header, body) = file.split_at(HEADER_BYTES);
        let (fields, expected) = header.split_at(FIELD_BYTES);
        if checksum::of(fields, body) != expected {
            return Err(Error::damaged("its checksum does not match its contents"));
        }

        let Description { settings, targets, .. } = Description::parse(&body[..description_bytes])?;
        let start = HEADER_BYTES + description_bytes.next_multiple_of(ALIGNMENT);
        let tensor = |Place { dtype, shape, offset }| Tensor::within(&whole, start.checked_add(offset)?, dtype, &shape);
        let variant = |StoredVariant { outline, tensors, report }| {
            let plan = outline.join(tensors.into_iter().map(tensor).collect::<Option<_>>()?)?;
            Some(Variant { plan, report: tensor(report)? })
        };
        let variants = targets.into_iter().map(variant).collect::<Option<_>>();
        Self::new(settings, variants.ok_or_else(|| Error::damaged("a tensor is out of place"))?)
    }
}
