//! A stretch of network in front of one of the test's servers, which can be watched, cut and damaged.

use crate::eventually;
use crate::lab::{Lab, Server};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

#[derive(Clone, Default)]
pub struct Proxy(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    /// All that clients have sent.
    pub sent: Vec<u8>,
    /// The position in it at which to cut the connection, once.
    pub cut_at: Option<usize>,
    /// The position at which to flip a bit, once.
    pub flip_at: Option<usize>,
    /// The position at which to hold back what a client sends until the server has sent something, once.
    pub stall_at: Option<usize>,
    /// How many bytes the server has sent.
    answered: usize,
    streams: Vec<TcpStream>,
}

impl Proxy {
    /// An agent under `pi` that the tracker's clients reach through the proxy. Its address is the proxy's.
    pub fn member(lab: &Lab, tracker: &Server, flags: &str) -> (Self, Server) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut agent = lab.member(tracker, &format!("--advertise {address} {flags}"));
        let (proxy, behind) = (Self::default(), std::mem::replace(&mut agent.address, address.into()).to_string());
        let shared = proxy.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|client| shared.join(client, &behind)));
        (proxy, agent)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn cut(&self) {
        self.state().streams.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    fn join(&self, client: TcpStream, server: &str) {
        let Ok(server) = TcpStream::connect(server) else { return };
        for (from, to, is_upward) in [(&client, &server, true), (&server, &client, false)] {
            to.set_nodelay(true).unwrap();
            self.state().streams.push(from.try_clone().unwrap());
            let (proxy, from, to) = (self.clone(), from.try_clone().unwrap(), to.try_clone().unwrap());
            thread::spawn(move || proxy.pump(from, to, is_upward));
        }
    }

    fn pump(&self, mut from: TcpStream, mut to: TcpStream, is_upward: bool) {
        let mut buffer = [0; 1 << 14];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let mut state = self.state();
            let mut stalled = None;
            if is_upward {
                let start = state.sent.len();
                state.sent.extend(&buffer[..count]);
                if let Some(at) = state.flip_at.take_if(|at| *at < start + count) {
                    buffer[at - start] ^= 1;
                }
                if state.cut_at.take_if(|at| *at < start + count).is_some() {
                    drop(state);
                    return self.cut();
                }
                stalled = state.stall_at.take_if(|at| *at < start + count).map(|_| state.answered);
            } else {
                state.answered += count;
            }
            drop(state);
            if let Some(answered) = stalled {
                eventually("a word from the server", || (self.state().answered > answered).then_some(()));
            }
            if to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}
