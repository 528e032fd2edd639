//! An encrypted stream: records of a 16-bit length and a Noise message. An empty message is a heartbeat.

use super::SILENCE;
use crate::lock;
use crate::socket::{Patience, Socket};
use snow::StatelessTransportState;
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(super) const TAG_BYTES: usize = 16;
const LENGTH_BYTES: usize = 2;
const MAX_PLAIN_BYTES: usize = u16::MAX as usize - TAG_BYTES;

/// When to stop waiting.
#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub silence: Option<Duration>,
    pub until: Option<Instant>,
}

impl Patience for Limits {
    fn allow(&mut self, waited: Duration) -> io::Result<Option<Duration>> {
        let silence = self.silence.map(|limit| limit.saturating_sub(waited));
        let whole = self.until.map(|until| until.saturating_duration_since(Instant::now()));
        match silence.into_iter().chain(whole).min() {
            Some(Duration::ZERO) => Err(io::ErrorKind::TimedOut.into()),
            left => Ok(left),
        }
    }
}

pub(super) type Tcp = Socket<TcpStream, Limits>;

/// What other threads may do with a wire that one thread is using.
pub struct Line {
    stream: Arc<TcpStream>,
    cipher: StatelessTransportState,
    sender: Mutex<Sender>,
    /// Whether this end has answered, and no byte of the next request has come.
    is_idle: AtomicBool,
}

struct Sender {
    socket: Tcp,
    nonce: u64,
    record: Vec<u8>,
}

/// Every wait on it ends after [`SILENCE`], unless it [may idle](Wire::let_idle).
pub struct Wire {
    line: Arc<Line>,
    socket: BufReader<Tcp>,
    nonce: u64,
    sealed: Vec<u8>,
    /// The last record, and how much of it has been read.
    plain: Vec<u8>,
    taken: usize,
    may_idle: bool,
    spoke_last: bool,
}

impl Wire {
    pub(super) fn new(stream: Arc<TcpStream>, cipher: StatelessTransportState, nonces: (u64, u64)) -> io::Result<Self> {
        let socket = || Socket::new(stream.clone(), Limits { silence: Some(SILENCE), until: None });
        let sender = Mutex::new(Sender { socket: socket()?, nonce: nonces.0, record: Vec::new() });
        Ok(Self {
            socket: BufReader::new(socket()?),
            line: Arc::new(Line { stream, cipher, sender, is_idle: AtomicBool::new(false) }),
            nonce: nonces.1,
            sealed: Vec::new(),
            plain: Vec::new(),
            taken: 0,
            may_idle: false,
            spoke_last: false,
        })
    }

    pub fn line(&self) -> &Arc<Line> {
        &self.line
    }

    /// Lets the other end take as long as it likes to start a request. Once it has started, it must keep sending.
    pub fn let_idle(&mut self) {
        self.may_idle = true;
    }

    /// Bounds reading even while heartbeats come.
    pub fn read_until(&mut self, until: Option<Instant>) {
        self.socket.get_mut().patience.until = until;
    }

    /// Gives false if the other end closed the stream between records.
    fn next_record(&mut self) -> io::Result<bool> {
        let is_idle = self.may_idle && self.spoke_last;
        self.socket.get_mut().patience.silence = (!is_idle).then_some(SILENCE);
        let mut length = [0; LENGTH_BYTES];
        self.line.is_idle.store(is_idle, Relaxed);
        if self.socket.read(&mut length[..1])? == 0 {
            return Ok(false);
        }
        self.line.is_idle.store(false, Relaxed);
        (self.spoke_last, self.socket.get_mut().patience.silence) = (false, Some(SILENCE));
        self.socket.read_exact(&mut length[1..])?;
        self.sealed.resize(u16::from_le_bytes(length).into(), 0);
        self.socket.read_exact(&mut self.sealed)?;

        self.plain.resize(self.sealed.len(), 0);
        let opened = self.line.cipher.read_message(self.nonce, &self.sealed, &mut self.plain);
        self.plain.truncate(*opened.as_ref().unwrap_or(&0));
        (self.taken, self.nonce) = (0, self.nonce + 1);
        opened.map(|_| true).map_err(|_| io::ErrorKind::InvalidData.into())
    }
}

/// One read never goes past the end of a record, so a buffered reader that is dropped between frames loses nothing.
impl Read for Wire {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.plain.len() {
            if !self.next_record()? {
                return Ok(0);
            }
        }
        let count = (&self.plain[self.taken..]).read(bytes)?;
        self.taken += count;
        Ok(count)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let plain = &bytes[..bytes.len().min(MAX_PLAIN_BYTES)];
        self.spoke_last = true;
        self.line.send(plain).map(|()| plain.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Line {
    fn send(&self, plain: &[u8]) -> io::Result<()> {
        let Sender { socket, nonce, record } = &mut *lock(&self.sender);
        record.resize(LENGTH_BYTES + plain.len() + TAG_BYTES, 0);
        let length = self.cipher.write_message(*nonce, plain, &mut record[LENGTH_BYTES..]);
        let length = length.map_err(|error| io::Error::other(error.to_string()))? as u16;
        *nonce += 1;
        record[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        socket.write_all(record)
    }

    /// Sends a heartbeat, unless the peer is idle, when it reads nothing and they would pile up. They are due while a
    /// request comes in, as its sender may be waiting already, with megabytes still in a slow tunnel's buffers.
    pub fn beat(&self) -> io::Result<()> {
        if self.is_idle.load(Relaxed) { Ok(()) } else { self.send(&[]) }
    }

    /// Whether the other end has closed the stream, with nothing left to read. It does not wait.
    pub fn has_ended(&self) -> bool {
        match self.stream.peek(&mut [0]) {
            Ok(count) => count == 0,
            Err(error) => !matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted),
        }
    }

    /// Ends every wait on the wire, at both ends.
    pub fn hang_up(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }

    pub fn local_address(&self) -> io::Result<SocketAddr> {
        self.stream.local_addr()
    }
}
