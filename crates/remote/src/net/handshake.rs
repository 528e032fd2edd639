//! Proves that both ends hold the secret, and agrees on keys. Noise does the cryptography.

use super::wire::{Limits, TAG_BYTES, Tcp};
use super::{SILENCE, Secret, Wire};
use crate::protocol::{Broken, greeting};
use rustix::net::sockopt;
use std::fmt;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

const PATTERN: &str = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";
/// All that is held for a peer that has not authenticated.
const MAX_MESSAGE_BYTES: usize = 128;

/// What a server is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Agent = 1,
    Tracker = 2,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Agent => "agent",
            Self::Tracker => "tracker",
        })
    }
}

/// Also gives the number of the server's [`Service`].
pub(super) fn as_client(stream: TcpStream, secret: &Secret) -> Result<(Wire, u8), Broken> {
    let (mut socket, theirs) = greet(Arc::new(stream))?;
    let prologue = [greeting::ours(), theirs].concat();
    let mut noise = builder(secret, &prologue).and_then(snow::Builder::build_initiator).map_err(internal)?;
    send(&mut socket, |out| noise.write_message(&[], out))?;
    let mut payload = [0; MAX_MESSAGE_BYTES];
    noise.read_message(&receive(&mut socket)?, &mut payload).map_err(|_| Broken::Secret)?;
    let cipher = noise.into_stateless_transport_mode().map_err(internal)?;
    send(&mut socket, |out| cipher.write_message(0, &[], out))?;
    Ok((Wire::new(socket.stream, cipher, (1, 0))?, payload[0]))
}

pub(super) fn as_server(stream: Arc<TcpStream>, secret: &Secret, service: Service) -> Result<Wire, Broken> {
    let (mut socket, theirs) = greet(stream)?;
    let prologue = [theirs, greeting::ours()].concat();
    let mut noise = builder(secret, &prologue).and_then(snow::Builder::build_responder).map_err(internal)?;
    let mut payload = [0; MAX_MESSAGE_BYTES];
    if noise.read_message(&receive(&mut socket)?, &mut payload).is_err() {
        // An empty message tells the client that it was heard and refused, and gives it nothing to test guesses on.
        let _ = send(&mut socket, |_| Ok(0));
        return Err(Broken::Secret);
    }
    send(&mut socket, |out| noise.write_message(&[service as u8], out))?;
    let cipher = noise.into_stateless_transport_mode().map_err(internal)?;
    // The first message could have been a recording. Only its true sender can make this one.
    cipher.read_message(0, &receive(&mut socket)?, &mut payload).map_err(|_| Broken::Forged)?;
    Ok(Wire::new(socket.stream, cipher, (0, 1))?)
}

/// The whole handshake has one deadline, so bytes that trickle in gain no time.
fn greet(stream: Arc<TcpStream>) -> Result<(Tcp, Vec<u8>), Broken> {
    stream.set_nodelay(true)?;
    // A machine that loses power or its cable sends nothing, and is found out by these probes. They are only a help.
    let _ = probe_when_idle(&stream);
    let mut socket = Tcp::new(stream, Limits { silence: None, until: Some(Instant::now() + SILENCE) })?;
    let sent = socket.write_all(&greeting::ours());
    let theirs = greeting::read(&mut socket)?;
    sent?;
    Ok((socket, theirs))
}

fn probe_when_idle(stream: &TcpStream) -> rustix::io::Result<()> {
    const BETWEEN: Duration = Duration::from_secs(5);
    const PROBES: u32 = 4;
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, SILENCE)?;
    sockopt::set_tcp_keepintvl(stream, BETWEEN)?;
    sockopt::set_tcp_keepcnt(stream, PROBES)?;
    // No probes are sent while a heartbeat is unacknowledged, so that needs the same limit.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    sockopt::set_tcp_user_timeout(stream, (SILENCE + BETWEEN * PROBES).as_millis() as u32)?;
    Ok(())
}

/// The prologue is both greetings, so that neither can be altered to force an older version.
fn builder<'a>(secret: &'a Secret, prologue: &'a [u8]) -> Result<snow::Builder<'a>, snow::Error> {
    snow::Builder::new(PATTERN.parse()?).psk(0, &secret.key)?.prologue(prologue)
}

fn send(socket: &mut Tcp, make: impl FnOnce(&mut [u8]) -> Result<usize, snow::Error>) -> Result<(), Broken> {
    let mut message = [0; MAX_MESSAGE_BYTES + TAG_BYTES];
    let length = make(&mut message).map_err(internal)?;
    Ok(socket.write_all(&[&(length as u16).to_le_bytes(), &message[..length]].concat())?)
}

fn receive(socket: &mut Tcp) -> Result<Vec<u8>, Broken> {
    let mut length = [0; 2];
    socket.read_exact(&mut length)?;
    let length = u16::from_le_bytes(length).into();
    if length > MAX_MESSAGE_BYTES {
        let cause = format!("its handshake has {length} bytes, and the limit is {MAX_MESSAGE_BYTES}");
        return Err(Broken::Malformed(cause));
    }
    let mut message = vec![0; length];
    socket.read_exact(&mut message)?;
    Ok(message)
}

fn internal(error: snow::Error) -> Broken {
    Broken::Io(io::Error::other(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::SecretSource;
    use std::net::TcpListener;

    /// The client is written from docs/protocol.md, and shares nothing with the code above.
    #[test]
    fn a_client_of_version_1_is_still_admitted() {
        const SECRET: &str = "0123456789abcdef-pinned-fedcba9876543210";
        let secret = Secret::find(&SecretSource::Text(SECRET.into())).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let server = std::thread::spawn(move || {
            let mut wire = as_server(Arc::new(listener.accept().unwrap().0), &secret, Service::Tracker).unwrap();
            let mut heard = [0; 5];
            wire.read_exact(&mut heard).map(|()| heard).unwrap()
        });

        let (ours, mut theirs) = (*b"tensmith\x01\0\x01\x000.1.0               ", [0; 32]);
        stream.write_all(&ours).and_then(|()| stream.read_exact(&mut theirs)).unwrap();
        assert_eq!((&theirs[..8], &theirs[10..12]), (&b"tensmith"[..], &[1, 0][..]));
        let (key, prologue) =
            (blake3::derive_key("tensmith shared secret 1", SECRET.as_bytes()), [ours, theirs].concat());
        let noise = snow::Builder::new("Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s".parse().unwrap());
        let mut noise = noise.psk(0, &key).unwrap().prologue(&prologue).unwrap().build_initiator().unwrap();
        let send = |message: &[u8]| (&stream).write_all(&[&[message.len() as u8, 0], message].concat()).unwrap();
        let (mut buffer, mut answer) = ([0; 128], [0; 2 + 49]);
        let length = noise.write_message(&[], &mut buffer).unwrap();
        send(&buffer[..length]);
        (&stream).read_exact(&mut answer).unwrap();
        assert_eq!((answer[0], noise.read_message(&answer[2..], &mut buffer).unwrap(), buffer[0]), (49, 1, 2));
        let mut noise = noise.into_transport_mode().unwrap();
        for payload in [&b""[..], b"hello"] {
            let length = noise.write_message(payload, &mut buffer).unwrap();
            send(&buffer[..length]);
        }
        assert_eq!(&server.join().unwrap(), b"hello");
    }
}
