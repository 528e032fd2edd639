//! Where records are kept. Files are only ever added to, under a lock, so that tuners may share one.

use super::parse::parse;
use super::{Record, Records};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// About three million records.
const MAX_FILE_BYTES: u64 = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the tuning records {0:?}: {1}")]
    Read(PathBuf, io::Error),
    #[error("cannot write the tuning records {0:?}: {1}")]
    Write(PathBuf, io::Error),
    #[error("{0:?} is a folder, not a file of tuning records; in the cache's folder of records, name choices.jsonl")]
    Folder(PathBuf),
    #[error("{0:?} is not a file of tuning records; expected JSON lines from `tensmith tune`")]
    Foreign(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A file that the user named.
    File(PathBuf),
    /// The user's own folder. Its choices are read at each compile, so they are kept apart from the many trials.
    Store(PathBuf),
}

impl Place {
    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::Store(path)) = self;
        path
    }

    /// Of the choices, and of the trials if they are apart.
    fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::File(path) => vec![path.clone()],
            Self::Store(folder) => vec![folder.join("choices.jsonl"), folder.join("trials.jsonl")],
        }
    }

    /// Enough to compile with. A store that does not exist yet is empty.
    pub fn read_choices(&self) -> Result<Records, Error> {
        let path = &self.files()[0];
        if matches!(self, Self::Store(_)) && !path.exists() {
            return Ok(Records::default());
        }
        let mut records = read(path)?;
        records.list.retain(|record| record.event.is_choice());
        Ok(records)
    }

    pub fn read_all(&self) -> Result<Records, Error> {
        let mut all = Records::default();
        for path in self.files() {
            let Records { list, notes } = read(&path)?;
            all.list.extend(list);
            all.notes.extend(notes);
        }
        Ok(all)
    }

    /// Makes the files if need be, and reads them.
    pub fn open(&self) -> Result<(Journal, Records), Error> {
        if let Self::Store(folder) = self {
            let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
            made.map_err(|error| Error::Write(folder.clone(), error))?;
        }
        let open = |path: PathBuf| match File::options().read(true).append(true).create(true).open(&path) {
            Ok(file) => Ok((file, path)),
            Err(_) if path.is_dir() => Err(Error::Folder(path)),
            Err(error) => Err(Error::Write(path, error)),
        };
        let files = self.files().into_iter().map(open).collect::<Result<_, _>>()?;
        Ok((Journal(Mutex::new(files)), self.read_all()?))
    }
}

fn read(path: &Path) -> Result<Records, Error> {
    if path.is_dir() {
        return Err(Error::Folder(path.into()));
    }
    let bytes = || {
        // Opening a pipe would wait for its writer.
        let file = fs::metadata(path)?;
        if !file.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if file.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it has {} bytes, and the limit is {MAX_FILE_BYTES}", file.len())));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = bytes().map_err(|error| Error::Read(path.into(), error))?;
    parse(bytes, &format!("{path:?}")).ok_or_else(|| Error::Foreign(path.into()))
}

/// A place that is open for adding to. It has a file for choices, and then perhaps another for trials.
pub struct Journal(Mutex<Vec<(File, PathBuf)>>);

impl Journal {
    /// They are with the system when this returns, so a killed tuner loses none. Choices are on the disk too.
    pub fn append(&self, records: &[Record]) -> Result<(), Error> {
        let files = crate::lock(&self.0);
        let (choices, trials): (Vec<_>, Vec<_>) = records.iter().partition(|record| record.event.is_choice());
        for (records, (file, path), sync) in [(trials, &files[files.len() - 1], false), (choices, &files[0], true)] {
            if !records.is_empty() {
                append(file, &records, sync).map_err(|error| Error::Write(path.clone(), error))?;
            }
        }
        Ok(())
    }
}

fn append(mut file: &File, records: &[&Record], sync: bool) -> io::Result<()> {
    let mut lines = Vec::new();
    for record in records {
        serde_json::to_writer(&mut lines, record)?;
        lines.push(b'\n');
    }
    // Some file systems have no locks. One write to the end is then the best that can be done.
    let _ = file.lock();
    let mut write = || {
        let mut last = [b'\n'];
        if let Some(end) = file.metadata()?.len().checked_sub(1) {
            file.read_at(&mut last, end)?;
        }
        if last != [b'\n'] {
            lines.insert(0, b'\n');
        }
        file.write_all(&lines)
    };
    let written = write();
    let _ = file.unlock();
    written.and_then(|()| if sync { file.sync_data() } else { Ok(()) })
}
