//! `HOST:PORT`.

use serde::{Deserialize, Serialize};
use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, io, thread};

const LOOKUP_TIME: Duration = Duration::from_secs(10);
const MAX_HOST_BYTES: usize = 253;

/// A host's name or number, and a port. It holds no character that is unsafe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(String);

impl Address {
    pub fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        if let Ok(address) = self.0.parse() {
            return Ok(vec![address]);
        }
        // The system's resolver takes no deadline.
        let (name, (sender, receiver)) = (self.0.clone(), mpsc::channel());
        thread::Builder::new().spawn(move || sender.send(name.to_socket_addrs().map(Vec::from_iter)))?;
        receiver.recv_timeout(LOOKUP_TIME).unwrap_or_else(|_| Err(io::Error::other("its name took too long to find")))
    }

    /// For a server: a port alone is on loopback.
    pub fn to_listen_on(text: &str) -> Result<Self, &'static str> {
        text.strip_prefix(':')
            .unwrap_or(text)
            .parse::<u16>()
            .map_or(text.parse(), |port| Ok(SocketAddr::from(([127, 0, 0, 1], port)).into()))
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |host: &str| {
            (1..=MAX_HOST_BYTES).contains(&host.len())
                && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        };
        let named = text.split_once(':').is_some_and(|(host, port)| is_name(host) && port.parse::<u16>().is_ok());
        if named || text.parse::<SocketAddr>().is_ok() {
            return Ok(Self(text.into()));
        }
        Err("expected HOST:PORT, such as 192.168.1.20:9410, board.local:9410 or [::1]:9410")
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self(address.to_string())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}
