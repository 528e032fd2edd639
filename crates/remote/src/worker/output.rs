//! Keeps the end of what a worker prints. A thread reads it as it comes, so a talkative driver never blocks.

use crate::lock;
use crate::socket::wait_for;
use rustix::event::PollFlags;
use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

const KEPT_BYTES: usize = 8 << 10;
/// As much as a pipe holds, so that one read empties it.
const READ_BYTES: usize = 64 << 10;

pub(super) struct Output {
    pipe: PipeReader,
    tail: Mutex<Tail>,
    /// Whether to pass it all on to stderr.
    echo: bool,
    /// Whether to pass it on to stdout instead, since a user's kernel prints.
    is_shown: AtomicBool,
}

#[derive(Default)]
struct Tail {
    bytes: VecDeque<u8>,
    /// How many bytes have come in all.
    total: u64,
}

impl Output {
    /// The thread ends when the last writer is closed.
    pub fn capture() -> io::Result<(Arc<Self>, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let echo = std::env::var_os("TENSMITH_LOG").is_some_and(|value| !value.is_empty() && value != "0");
        let output = Arc::new(Self { pipe, tail: Mutex::default(), echo, is_shown: false.into() });
        let reader = output.clone();
        std::thread::Builder::new()
            .name("tensmith-output".into())
            .spawn(move || while wait_for(&reader.pipe, PollFlags::IN, None).is_ok() && reader.read() {})?;
        Ok((output, writer))
    }

    /// Takes in what is waiting, and says whether more can come.
    fn read(&self) -> bool {
        let (mut tail, mut buffer) = (lock(&self.tail), vec![0; READ_BYTES]);
        let bytes = match (&self.pipe).read(&mut buffer) {
            Ok(count) => &buffer[..count],
            Err(error) => return matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted),
        };
        // A closed stream is no reason to stop reading.
        if self.is_shown.load(Relaxed) {
            let _ = io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
        } else if self.echo {
            let _ = io::stderr().write_all(bytes);
        }
        tail.total += bytes.len() as u64;
        tail.bytes.extend(bytes);
        let excess = tail.bytes.len().saturating_sub(KEPT_BYTES);
        tail.bytes.drain(..excess);
        !bytes.is_empty()
    }

    /// Makes sure that what the worker has printed so far is shown, even if this process exits next.
    pub fn flush(&self) {
        if self.echo || self.is_shown.load(Relaxed) {
            self.read();
        }
    }

    /// Passes on to stdout all that comes after this.
    pub fn show(&self) {
        self.read();
        self.is_shown.store(true, Relaxed);
    }

    /// A position to give to [`Output::since`].
    pub fn position(&self) -> u64 {
        lock(&self.tail).total
    }

    /// What is kept of all that was printed after `position`.
    pub fn since(&self, position: u64) -> String {
        self.read();
        let mut tail = lock(&self.tail);
        let count = (tail.total - position).min(tail.bytes.len() as u64) as usize;
        let bytes = tail.bytes.make_contiguous();
        String::from_utf8_lossy(&bytes[bytes.len() - count..]).into()
    }
}
