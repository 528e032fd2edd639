//! The client's way to a server.

use super::{Address, Secret, Service, Wire, handshake};
use crate::protocol::Broken;
use std::io;
use std::net::TcpStream;
use std::time::Duration;
use tensmith_runtime::Error;

/// For each of a host's addresses.
const CONNECT_TIME: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct DialError {
    /// A clause whose subject is the server.
    pub reason: String,
    /// Whether the server answered, so that trying again cannot help.
    pub is_final: bool,
    server: String,
    help: String,
}

impl From<DialError> for Error {
    fn from(DialError { reason, server, help, .. }: DialError) -> Self {
        Self::remote(format!("{server} {reason}"), help)
    }
}

pub fn dial(address: &Address, service: Service, secret: &Secret) -> Result<Wire, DialError> {
    let fail = |reason: String, is_final, help: String| {
        Err(DialError { reason, is_final, server: format!("the {service} at {address}"), help })
    };
    let command = if service == Service::Agent { "tensmith serve" } else { "tensmith tracker" };
    match connect(address).map_err(Broken::Io).and_then(|stream| handshake::as_client(stream, secret)) {
        Ok((wire, found)) if found == service as u8 => Ok(wire),
        Ok(_) => {
            let other = if service == Service::Agent { "a tracker" } else { "an agent" };
            let help =
                "an agent is named as remote://HOST:PORT/DEVICE, and a tracker as tracker://HOST:PORT/KEY/DEVICE";
            fail(format!("is in fact {other}"), true, help.into())
        }
        Err(Broken::Secret) => {
            let help = format!("this end's is from {}; give both ends the same one", secret.origin);
            fail("refused this end's secret: authentication failed".into(), true, help)
        }
        Err(broken @ Broken::Version { .. }) => fail(broken.to_string(), true, "update the older of the two".into()),
        Err(broken) => {
            let help =
                format!("check that `{command}` runs there, and that its --listen is not loopback if it is afar");
            fail(broken.to_string(), matches!(broken, Broken::Stranger), help)
        }
    }
}

fn connect(address: &Address) -> io::Result<TcpStream> {
    let mut last = io::Error::other("its name has no address");
    for address in address.resolve()? {
        match TcpStream::connect_timeout(&address, CONNECT_TIME) {
            Ok(stream) => return Ok(stream),
            Err(error) => last = error,
        }
    }
    Err(last)
}
