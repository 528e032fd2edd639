//! The greeting and the frames, over any byte stream.

use super::{Broken, MAX_FRAME_BYTES, VERSION};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read, Write};
use tensmith_plan::sym::MAX_DEPTH;
use tensmith_plan::{MAX_TENSOR_BYTES, Tensor, TensorType, shape_text};
use tensmith_runtime::Error;

type Result<T, E = Error> = std::result::Result<T, E>;

pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");
const MAGIC: [u8; 8] = *b"tensmith";
const RELEASE_BYTES: usize = 20;
const LENGTH_BYTES: usize = size_of::<u32>();

/// Tensors are copied behind their frame while the whole stays within this, as a copy costs less than a write.
const GATHER_BYTES: usize = 64 << 10;

/// A message that is ready to send, with its tensors.
pub(crate) struct Frame<'a> {
    head: Vec<u8>,
    tensors: Cow<'a, [Tensor]>,
}

impl<'a> Frame<'a> {
    pub fn new(message: &impl Serialize, tensors: impl Into<Cow<'a, [Tensor]>>) -> Result<Self> {
        let tensors = tensors.into();
        let types: Vec<_> = tensors.iter().map(TensorType::of).collect();
        let mut head = postcard::to_extend(&(message, types), vec![0; LENGTH_BYTES]).map_err(|_| {
            Error::Limit(format!(
                "a message cannot be sent to another process: formulas may nest at most {MAX_DEPTH} deep, and paths \
                must be UTF-8"
            ))
        })?;
        let length = head.len() - LENGTH_BYTES;
        if length > MAX_FRAME_BYTES {
            return Err(Error::Limit(format!(
                "a message of {length} bytes cannot be sent to another process: the limit is {MAX_FRAME_BYTES}"
            )));
        }
        head[..LENGTH_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
        Ok(Self { head, tensors })
    }
}

pub(crate) struct Channel<S> {
    stream: BufReader<S>,
    /// The largest tensor to take in.
    pub max_tensor_bytes: u64,
}

impl<S: Read + Write> Channel<S> {
    pub fn new(stream: S) -> Self {
        Self { stream: BufReader::new(stream), max_tensor_bytes: MAX_TENSOR_BYTES }
    }

    pub fn stream(&mut self) -> &mut S {
        self.stream.get_mut()
    }

    /// Both ends write before they read, so both learn of a mismatch. This layout must never change.
    pub fn greet(&mut self) -> Result<(), Broken> {
        let release = format!("{RELEASE:RELEASE_BYTES$.RELEASE_BYTES$}");
        let sent = self.write(&[&MAGIC[..], &VERSION.to_le_bytes(), release.as_bytes()].concat());
        // What the other end said before it closed explains more than the failed write.
        if self.read_array()? != MAGIC {
            return Err(Broken::Stranger);
        }
        let (version, release) = (u32::from_le_bytes(self.read_array()?), self.read_array::<RELEASE_BYTES>()?);
        if version != VERSION {
            return Err(Broken::Version { version, release: release.trim_ascii_end().escape_ascii().to_string() });
        }
        Ok(sent?)
    }

    /// Tensors that the frame owns are freed one by one as they go, so that weights are not held at both ends.
    pub fn send(&mut self, Frame { head: mut pending, tensors }: Frame) -> Result<(), Broken> {
        let mut put = |tensor: &Tensor| {
            if pending.len() + tensor.bytes().len() <= GATHER_BYTES {
                pending.extend_from_slice(tensor.bytes());
                return Ok(());
            }
            self.stream().write_all(&std::mem::take(&mut pending))?;
            self.stream().write_all(tensor.bytes())
        };
        match tensors {
            Cow::Borrowed(tensors) => tensors.iter().try_for_each(put)?,
            Cow::Owned(tensors) => tensors.into_iter().try_for_each(|tensor| put(&tensor))?,
        }
        Ok(self.write(&pending)?)
    }

    /// Waits, and says whether the other end closed the stream between frames.
    pub fn is_finished(&mut self) -> Result<bool, Broken> {
        loop {
            match self.stream.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return Ok(outcome?.is_empty()),
            }
        }
    }

    /// The inner error is for tensors that could not be held. They are skipped, so the stream stays usable.
    pub fn receive<M: DeserializeOwned>(&mut self) -> Result<(M, Result<Vec<Tensor>>), Broken> {
        let length = u32::from_le_bytes(self.read_array()?) as usize;
        if length > MAX_FRAME_BYTES {
            return Err(Broken::Oversized(length));
        }
        // It grows as bytes arrive, so a false length costs no memory.
        let mut head = Vec::with_capacity(length.min(GATHER_BYTES));
        if self.stream.by_ref().take(length as u64).read_to_end(&mut head)? < length {
            return Err(Broken::Closed);
        }
        let malformed = |error: postcard::Error| Broken::Malformed(error.to_string());
        let ((message, types), rest) = postcard::take_from_bytes::<(M, Vec<TensorType>)>(&head).map_err(malformed)?;
        if !rest.is_empty() {
            return Err(Broken::Malformed(format!("{} bytes follow its end", rest.len())));
        }
        drop(head);
        Ok((message, self.receive_tensors(&types)?))
    }

    fn receive_tensors(&mut self, types: &[TensorType]) -> Result<Result<Vec<Tensor>>, Broken> {
        let mut tensors = Ok(Vec::new());
        for kind in types {
            let bytes = kind.byte_len().map_err(|error| Broken::Malformed(error.to_string()))? as u64;
            if let Ok(held) = &mut tensors {
                match self.allocate(kind, bytes) {
                    Ok(mut tensor) => {
                        tensor.fill_from(&mut self.stream)?;
                        held.push(tensor);
                        continue;
                    }
                    Err(error) => tensors = Err(error),
                }
            }
            if io::copy(&mut self.stream.by_ref().take(bytes), &mut io::sink())? < bytes {
                return Err(Broken::Closed);
            }
        }
        Ok(tensors)
    }

    fn allocate(&self, TensorType { dtype, shape }: &TensorType, bytes: u64) -> Result<Tensor> {
        let limit = self.max_tensor_bytes;
        if bytes > limit {
            return Err(Error::Limit(format!(
                "a {dtype} tensor of shape {} takes {bytes} bytes, but the device allocates at most {limit} at once",
                shape_text(shape)
            )));
        }
        Ok(Tensor::zeros(*dtype, shape)?)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream().write_all(bytes)?;
        self.stream().flush()
    }

    fn read_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.stream.read_exact(&mut bytes).map(|()| bytes)
    }
}
