//! The file format: messages, tensors and external data.

pub mod dtype;
mod external;
mod impostor;
mod packed;
pub mod proto;
pub mod sparse;
mod stream;
mod survey;
mod tensor;

pub use impostor::Impostor;
pub use survey::Part;

use crate::error::{Error, Result, ensure};
use crate::limits::MAX_MODEL_BYTES;
use prost::Message;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use stream::Stream;
use survey::{Refusal, survey};

trait Seekable: Read + Seek {}
impl<T: Read + Seek> Seekable for T {}

/// Where a model's bytes come from. It stays open while the model is imported, since weights are read as needed.
pub struct Source<'a> {
    bytes: Box<dyn Seekable + 'a>,
    len: u64,
    path: Option<&'a Path>,
    external: external::Files,
    /// The bytes that its sparse tensors have come to.
    densified: u64,
}

impl<'a> Source<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        // Looked at before it is opened, because opening a pipe can wait for ever.
        let metadata = path.metadata().map_err(|error| unreadable(path, &error))?;
        ensure!(!metadata.is_dir(), "{path:?} is a folder, not a file");
        ensure!(metadata.is_file(), "{path:?} is a pipe, a socket or a device, not a regular file");
        let file = File::open(path).map_err(|error| unreadable(path, &error))?;
        Ok(Self::new(Box::new(file), metadata.len(), Some(path)))
    }

    pub fn memory(bytes: &'a [u8]) -> Self {
        Self::new(Box::new(Cursor::new(bytes)), bytes.len() as u64, None)
    }

    fn new(bytes: Box<dyn Seekable + 'a>, len: u64, path: Option<&'a Path>) -> Self {
        Self { bytes, len, path, external: Default::default(), densified: 0 }
    }

    /// The source as the subject of a sentence.
    fn name(&self) -> String {
        self.path.map_or("the data".into(), |path| format!("{path:?}"))
    }

    /// The whole source as one message. `what` is what it should be, such as "an ONNX model".
    pub fn decode<M: Message + Default>(&mut self, part: Part, what: &str) -> Result<M> {
        ensure!(self.len > 0, "{} is empty; expected {what}", self.name());
        self.refuse_impostor(what, if part == Part::Model { Impostor::of_model } else { Impostor::of_download })?;
        if part == Part::Model && self.len > MAX_MODEL_BYTES {
            let message = format!("{} has {} bytes, but the limit for {what} is 2 GiB", self.name(), self.len);
            return Err(Error::new(message).with_help("save the model with its weights as external data"));
        }
        self.stream(|bytes| survey(bytes, part))?.map_err(|refusal| match refusal {
            Refusal::Damaged(cause) => self.damaged(what, cause),
            Refusal::Limit(things, limit) => {
                Error::new(format!("{} has more {things} than the limit of {limit}", self.name()))
            }
        })?;
        self.stream(|bytes| M::decode(bytes))?.map_err(|error| self.damaged(what, error))
    }

    /// What `read` makes of the whole source.
    fn stream<T>(&mut self, read: impl FnOnce(&mut Stream<&mut dyn Seekable>) -> T) -> Result<T> {
        self.bytes.rewind().map_err(|error| self.failed(&error))?;
        let mut stream = Stream::new(&mut *self.bytes as &mut dyn Seekable, self.len as usize);
        let result = read(&mut stream);
        stream.finish().map_err(|error| self.failed(&error))?;
        Ok(result)
    }

    /// The error for a source that does not hold what it should.
    pub fn damaged(&self, what: &str, cause: impl std::fmt::Display) -> Error {
        Error::new(format!("{} is cut short, damaged or not {what} ({} bytes; {cause})", self.name(), self.len))
            .with_help("if it was downloaded or copied, compare its size with the original's")
    }

    /// Fails if `identify` knows the first bytes for something other than `what`.
    fn refuse_impostor(&mut self, what: &str, identify: fn(&[u8]) -> Option<Impostor>) -> Result<()> {
        let mut head = vec![0; self.len.min(256) as usize];
        self.read_at(0, &mut head)?;
        let Some(Impostor { found, help }) = identify(&head) else { return Ok(()) };
        Err(Error::new(format!("{} is {found}, not {what}", self.name())).with_help(help))
    }

    fn read_at(&mut self, offset: u64, into: &mut [u8]) -> Result<()> {
        let read = self.bytes.seek(SeekFrom::Start(offset)).and_then(|_| self.bytes.read_exact(into));
        read.map_err(|error| self.failed(&error))
    }

    fn failed(&self, error: &io::Error) -> Error {
        Error::new(format!("{} cannot be read: {error}", self.name()))
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::new(match error.kind() {
        io::ErrorKind::NotFound => format!("{path:?} does not exist"),
        _ => format!("{path:?} cannot be read: {error}"),
    })
}
