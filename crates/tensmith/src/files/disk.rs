//! Opening and replacing files, and saying which one a failure is about.

use crate::{Error, ErrorKind, Result};
use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use tensmith_onnx::Impostor;

/// A failure that does not yet name its file. It may be an [`Error`], to carry a kind and help.
pub(crate) type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

pub(crate) fn reading<T>(path: &Path, work: impl FnOnce() -> Outcome<T>) -> Result<T> {
    work().map_err(|cause| explain(cause).context(format_args!("cannot read {}", path.display())))
}

pub(crate) fn writing<T>(path: &Path, work: impl FnOnce() -> Outcome<T>) -> Result<T> {
    work().map_err(|cause| explain(cause).context(format_args!("cannot write {}", path.display())))
}

fn explain(cause: Box<dyn std::error::Error>) -> Error {
    cause.downcast().map_or_else(|cause| Error::new(ErrorKind::File, cause), |error| *error)
}

/// The file and its length. Only a plain file has a length to check a header against, and a pipe could block for ever.
pub(crate) fn open(path: &Path) -> Outcome<(BufReader<File>, u64)> {
    let metadata = fs::metadata(path)?;
    check_plain(&metadata)?;
    if metadata.len() == 0 {
        return Err("the file is empty".into());
    }
    Ok((BufReader::new(File::open(path)?), metadata.len()))
}

/// `head` is the start of a file, and `what` is what the file should be.
pub(crate) fn refuse_impostor(head: &[u8], what: &str) -> Outcome<()> {
    let Some(Impostor { found, help }) = Impostor::of_download(head) else { return Ok(()) };
    Err(Error::new(ErrorKind::File, format!("it is {found}, not {what}")).with_help(help).into())
}

fn check_plain(metadata: &fs::Metadata) -> Outcome<()> {
    match metadata {
        _ if metadata.is_file() => Ok(()),
        _ if metadata.is_dir() => Err("it is a folder, not a file".into()),
        _ => Err("it is a pipe or a device, not a plain file".into()),
    }
}

/// Writes a new file beside `path` and renames it there, so that a failure leaves what was there before.
pub(crate) fn replace(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Outcome<()>) -> Outcome<()> {
    let (temporary, destination) = stage(path)?;
    let mut file = BufWriter::new(temporary.as_file());
    fill(&mut file)?;
    file.flush()?;
    drop(file);
    temporary.persist(destination).map_err(|failure| failure.error)?;
    Ok(())
}

pub(crate) fn write_text(path: &Path, text: &str) -> Result<()> {
    writing(path, || replace(path, |file| Ok(file.write_all(text.as_bytes())?)))
}

/// An empty file that can be renamed over `path`, and `path` with its links followed.
pub(crate) fn stage(path: &Path) -> Outcome<(tempfile::NamedTempFile, PathBuf)> {
    let destination = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let existing = fs::metadata(&destination).ok();
    existing.as_ref().map(check_plain).transpose()?;
    let folder = destination.parent().filter(|folder| folder.is_dir()).ok_or("its folder does not exist")?;

    // Opened here because a temporary file would otherwise be private to its owner.
    let create = |path: &Path| File::options().write(true).create_new(true).open(path);
    let temporary = tempfile::Builder::new().prefix(".tensmith").make_in(folder, create)?;
    if let Some(existing) = existing {
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    Ok((temporary, destination))
}
