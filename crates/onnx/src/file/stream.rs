//! Lets prost decode from a file without holding it in memory.

use prost::bytes::Buf;
use std::io::{self, BufRead, BufReader, Read, Seek};

/// The bytes of a reader, in order. What the decoder steps over is never read.
pub struct Stream<R> {
    reader: BufReader<R>,
    remaining: usize,
    /// A `Buf` cannot fail, so after an error this one gives zeros, and the error waits here.
    error: Option<io::Error>,
}

impl<R: Read + Seek> Stream<R> {
    /// The next `len` bytes.
    pub fn new(reader: R, len: usize) -> Self {
        let mut stream = Self { reader: BufReader::new(reader), remaining: len, error: None };
        stream.advance(0);
        stream
    }

    pub fn finish(self) -> io::Result<()> {
        self.error.map_or(Ok(()), Err)
    }

    fn skip(&mut self, count: usize) -> io::Result<()> {
        self.reader.seek_relative(count as i64)?;
        if self.remaining > 0 && self.reader.fill_buf()?.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }
}

impl<R: Read + Seek> Buf for Stream<R> {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        let bytes = if self.error.is_some() { &[0; 64] } else { self.reader.buffer() };
        &bytes[..bytes.len().min(self.remaining)]
    }

    fn advance(&mut self, count: usize) {
        self.remaining -= count;
        if self.error.is_none() {
            self.error = self.skip(count).err();
        }
    }
}
