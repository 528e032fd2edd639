//! A server's listening socket. Only peers that hold the secret get past it.

use super::{Address, Secret, Service, Wire, handshake};
use crate::lock;
use crate::protocol::Broken;
use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};
use tensmith_runtime::{Error, Result};

/// Peers that have not yet authenticated. One more displaces the oldest, so idle sockets cannot lock clients out.
const MAX_STRANGERS: usize = 128;
/// So that strangers cannot fill a disk through the log.
const REFUSALS_LOGGED: (u32, Duration) = (30, Duration::from_secs(60));
/// Enough to decode the deepest plan. Only the pages that are touched take memory.
const STACK_BYTES: usize = 8 << 20;

pub struct Gate {
    listener: TcpListener,
    pub address: SocketAddr,
    secret: Secret,
    service: Service,
    strangers: Mutex<VecDeque<Arc<TcpStream>>>,
    /// How many have been logged, and since when.
    refusals: Mutex<(u32, Instant)>,
}

impl Gate {
    pub fn bind(address: &Address, service: Service, secret: Secret) -> Result<Self> {
        let bind = || -> io::Result<_> {
            let listener = TcpListener::bind(&*address.resolve()?)?;
            Ok((listener.local_addr()?, listener))
        };
        let (address, listener) = bind().map_err(|error| {
            let help = "give --listen an address of this machine with a free port; port 0 picks one";
            Error::remote(format!("cannot listen on {address}: {error}"), help)
        })?;
        let refusals = Mutex::new((0, Instant::now()));
        Ok(Self { listener, address, secret, service, strangers: Mutex::default(), refusals })
    }

    /// Says on stdout that it is ready, then gives each peer that authenticates a thread.
    pub fn serve(&self, handle: impl Fn(Wire, SocketAddr) + Sync) -> ! {
        let _ = writeln!(io::stdout(), "{} listening on {}", self.service, self.address);
        thread::scope(|scope| {
            loop {
                let Ok((stream, peer)) = self.listener.accept() else {
                    // Most likely descriptors have run out, and some will come free.
                    thread::sleep(Duration::from_millis(50));
                    continue;
                };
                let (stream, handle) = (Arc::new(stream), &handle);
                self.enter(&stream);
                let own = stream.clone();
                let admit = move || {
                    let outcome = handshake::as_server(own.clone(), &self.secret, self.service);
                    self.leave(own);
                    match outcome {
                        Ok(wire) => handle(wire, peer),
                        Err(Broken::Closed) => {}
                        Err(broken) => self.refuse(peer, &broken),
                    }
                };
                if let Err(error) = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, admit) {
                    self.leave(stream);
                    self.refuse(peer, &format_args!("could not be given a thread ({error})"));
                }
            }
        })
    }

    fn enter(&self, stream: &Arc<TcpStream>) {
        let mut strangers = lock(&self.strangers);
        if strangers.len() >= MAX_STRANGERS
            && let Some(oldest) = strangers.pop_front()
        {
            let _ = oldest.shutdown(Shutdown::Both);
        }
        strangers.push_back(stream.clone());
    }

    fn leave(&self, stream: Arc<TcpStream>) {
        lock(&self.strangers).retain(|other| !Arc::ptr_eq(other, &stream));
    }

    fn refuse(&self, peer: SocketAddr, reason: &dyn Display) {
        let (limit, period) = REFUSALS_LOGGED;
        let (count, since) = &mut *lock(&self.refusals);
        if since.elapsed() > period {
            (*count, *since) = (0, Instant::now());
        }
        *count = count.saturating_add(1);
        if *count <= limit {
            let more = if *count == limit { "; no more refusals are logged this minute" } else { "" };
            log(format_args!("refused {peer}, which {reason}{more}"));
        }
    }
}

/// One line on stderr. A peer's text may be in it, so control characters are escaped.
pub fn log(message: impl Display) {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    let line: String = message.to_string().chars().map(escape).collect();
    let _ = io::stderr().write_all((line + "\n").as_bytes());
}
