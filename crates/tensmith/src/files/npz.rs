//! A zip archive of .npy files, stored or deflated.

use super::{Archive, Outcome, npy};
use std::io::{Read, Seek, Write};
use tensmith_plan::Tensor;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// Deflate cannot expand its input by more than this.
pub(super) const MAX_DEFLATE_RATIO: u64 = 1032;

pub(super) struct Reader<R> {
    zip: ZipArchive<R>,
    names: Vec<String>,
    length: u64,
}

impl<R: Read + Seek> Reader<R> {
    pub(super) fn new(file: R, length: u64) -> Outcome<Self> {
        let zip = ZipArchive::new(file).map_err(|error| format!("it is cut short, or not a .npz file: {error}"))?;
        let names = zip.file_names().map(|name| name.map(|name| name.strip_suffix(".npy").unwrap_or(&name).into()));
        Ok(Self { names: names.collect::<Result<_, _>>()?, zip, length })
    }
}

impl<R: Read + Seek> Archive for Reader<R> {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn read(&mut self, position: usize) -> Outcome<Tensor> {
        let mut entry = self.zip.by_index(position)?;
        let ratio = if entry.compression() == CompressionMethod::Stored { 1 } else { MAX_DEFLATE_RATIO };
        let (claimed, held) = (entry.size(), entry.compressed_size().min(self.length));
        if claimed > held.saturating_mul(ratio) {
            return Err(format!("an entry claims {claimed} bytes, more than its {held} in the file can hold").into());
        }
        let tensor = npy::read(&mut entry, claimed)?;
        // The checksum is tested only on reaching the end.
        if entry.read(&mut [0])? != 0 {
            return Err("an entry is longer than the archive says".into());
        }
        Ok(tensor)
    }
}

pub(super) fn write(file: impl Write + Seek, tensors: &[(&str, &Tensor)]) -> Outcome<()> {
    let mut zip = ZipWriter::new(file);
    // As NumPy does: no compression, and 64-bit sizes.
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in tensors {
        zip.start_file(format!("{name}.npy"), options)?;
        npy::write(&mut zip, tensor)?;
    }
    zip.finish()?;
    Ok(())
}
