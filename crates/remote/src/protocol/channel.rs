//! Frames, over any byte stream.

use super::{Broken, MAX_FRAME_BYTES, decode, encode, greeting};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read, Write};
use tensmith_plan::{MAX_TENSOR_BYTES, Tensor, TensorType, shape_text};
use tensmith_runtime::Error;

type Result<T, E = Error> = std::result::Result<T, E>;

const LENGTH_BYTES: usize = size_of::<u32>();

/// Tensors are copied behind their frame while the whole stays within this, as a copy costs less than a write.
const GATHER_BYTES: usize = 64 << 10;
/// How much of a tensor is written between two reports of progress.
const REPORT_BYTES: usize = 1 << 20;

/// A message that is ready to send, with its tensors.
pub(crate) struct Frame<'a> {
    head: Vec<u8>,
    tensors: Cow<'a, [Tensor]>,
}

impl<'a> Frame<'a> {
    pub fn new(message: &impl Serialize, tensors: impl Into<Cow<'a, [Tensor]>>) -> Result<Self> {
        let tensors = tensors.into();
        let types: Vec<_> = tensors.iter().map(TensorType::of).collect();
        let mut head = vec![0; LENGTH_BYTES];
        encode(&(message, types), &mut head)?;
        let length = head.len() - LENGTH_BYTES;
        if length > MAX_FRAME_BYTES {
            return Err(Error::Limit(format!(
                "a message of {length} bytes cannot be sent to another process: the limit is {MAX_FRAME_BYTES}"
            )));
        }
        head[..LENGTH_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
        Ok(Self { head, tensors })
    }

    pub fn byte_len(&self) -> usize {
        self.head.len() + self.tensors.iter().map(|tensor| tensor.bytes().len()).sum::<usize>()
    }
}

pub struct Channel<S> {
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

    /// Gives the version to speak.
    pub(crate) fn greet(&mut self) -> Result<u16, Broken> {
        let sent = self.write(&greeting::ours());
        // What the other end said before it closed explains more than the failed write.
        let theirs = greeting::read(&mut self.stream)?;
        Ok(sent.map(|()| greeting::agreed(&theirs))?)
    }

    /// Tensors that the frame owns are freed one by one as they go, so that weights are not held at both ends.
    /// `sent` is told the size of each run of their elements.
    pub(crate) fn send(
        &mut self,
        Frame { head: mut pending, tensors }: Frame,
        sent: &dyn Fn(usize),
    ) -> Result<(), Broken> {
        let mut put = |tensor: &Tensor| {
            if pending.len() + tensor.bytes().len() <= GATHER_BYTES {
                pending.extend_from_slice(tensor.bytes());
                sent(tensor.bytes().len());
                return Ok(());
            }
            self.stream().write_all(&std::mem::take(&mut pending))?;
            tensor
                .bytes()
                .chunks(REPORT_BYTES)
                .try_for_each(|run| self.stream().write_all(run).map(|()| sent(run.len())))
        };
        match tensors {
            Cow::Borrowed(tensors) => tensors.iter().try_for_each(put)?,
            Cow::Owned(tensors) => tensors.into_iter().try_for_each(|tensor| put(&tensor))?,
        }
        Ok(self.write(&pending)?)
    }

    /// Sends a message that has no tensors.
    pub fn say(&mut self, message: &impl Serialize) -> Result<(), Broken> {
        let frame = Frame::new(message, Vec::new()).map_err(|error| Broken::Io(io::Error::other(error)))?;
        self.send(frame, &|_| {})
    }

    /// Receives a message that has no tensors.
    pub fn hear<M: DeserializeOwned + Send>(&mut self) -> Result<M, Broken> {
        match self.receive_head()? {
            (message, types) if types.is_empty() => Ok(message),
            _ => Err(Broken::Malformed("it has tensors".into())),
        }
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
    pub(crate) fn receive<M: DeserializeOwned + Send>(&mut self) -> Result<(M, Result<Vec<Tensor>>), Broken> {
        let (message, types) = self.receive_head()?;
        Ok((message, self.receive_tensors(&types)?))
    }

    fn receive_head<M: DeserializeOwned + Send>(&mut self) -> Result<(M, Vec<TensorType>), Broken> {
        let length = u32::from_le_bytes(self.read_array()?) as usize;
        if length > MAX_FRAME_BYTES {
            return Err(Broken::Oversized(length));
        }
        // It grows as bytes arrive, so a false length costs no memory.
        let mut head = Vec::with_capacity(length.min(GATHER_BYTES));
        if self.stream.by_ref().take(length as u64).read_to_end(&mut head)? < length {
            return Err(Broken::Closed);
        }
        decode(&head).map_err(Broken::Malformed)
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
