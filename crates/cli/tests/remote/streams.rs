//! The client and the server over streams in memory: sound, cut and damaged.

use crate::failure;
use crate::plans::*;
use std::io::{self, Cursor, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tensmith_plan::{Plan, Role, Target, Tensor};
use tensmith_remote::client::{self, Call, Link};
use tensmith_remote::protocol::{Broken, MAX_FRAME_BYTES, Open, VERSION};
use tensmith_remote::server::{Host, serve};
use tensmith_runtime::doctor::Finding;
use tensmith_runtime::{Device, DeviceInfo, DeviceSpec, Error, Executable, Listing, Progress, Result, Stats};

const GREETING_BYTES: usize = 32;
const MAX_BUFFER_BYTES: u64 = 1000;

/// A host, a device and an executable that gives back its inputs. With none, its device is lost.
#[derive(Clone)]
struct Echo(DeviceInfo, Vec<Tensor>);

fn echo() -> Echo {
    let target = Target { max_buffer_bytes: MAX_BUFFER_BYTES, ..Target::profile("opencl-1.2").unwrap() };
    Echo(DeviceInfo { id: "echo".into(), driver: "none".into(), target }, Vec::new())
}

impl Host for Echo {
    fn list(&self) -> Result<Listing> {
        Ok(Listing::default())
    }
    fn examine(&self) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }
    fn open(&self, _: Open) -> Result<Arc<dyn Device>> {
        Ok(Arc::new(self.clone()))
    }
}

impl Device for Echo {
    fn info(&self) -> &DeviceInfo {
        &self.0
    }
    fn load(&self, _: Plan, progress: Progress) -> Result<Box<dyn Executable>> {
        progress(1, 1);
        Ok(Box::new(self.clone()))
    }
}

impl Executable for Echo {
    fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()> {
        self.1 = inputs.to_vec();
        Ok(())
    }
    fn run(&mut self) -> Result<()> {
        if self.1.is_empty() { Err(Error::lost("no inputs", None)) } else { Ok(()) }
    }
    fn outputs(&mut self) -> Result<Vec<Tensor>> {
        Ok(self.1.clone())
    }
    fn time(&mut self, _: usize) -> Result<Vec<Duration>> {
        Ok(Vec::new())
    }
    fn profile(&mut self, _: usize) -> Result<Vec<Duration>> {
        Ok(Vec::new())
    }
    fn stats(&self) -> Stats {
        Stats::default()
    }
}

type Record = Arc<Mutex<Vec<u8>>>;

/// Reads from one place, writes to another, and keeps a copy of what it wrote.
struct Wire(Box<dyn Read + Send>, Box<dyn Write + Send>, Record);

impl Wire {
    fn over(socket: UnixStream, record: &Record) -> Self {
        Self(Box::new(socket.try_clone().unwrap()), Box::new(socket), record.clone())
    }

    fn playing(bytes: &[u8]) -> Self {
        Self(Box::new(Cursor::new(bytes.to_vec())), Box::new(io::sink()), Record::default())
    }
}

impl Read for Wire {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.2.lock().unwrap().extend(bytes);
        self.1.write_all(bytes).map(|()| bytes.len())
    }
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Link for Wire {
    fn explain(&mut self, broken: Broken, _: &Call) -> Error {
        Error::lost(format!("the server {broken}"), None)
    }
}

fn open(connect: impl Fn() -> Wire + Send + Sync + 'static) -> Result<Arc<dyn Device>> {
    let open = Open { spec: DeviceSpec::Auto, threads: None, cache: false };
    client::open(Box::new(move || Ok(Box::new(connect()))), open)
}

/// A device served by a thread, with all that the client sent and all that the server did.
fn served() -> (Arc<dyn Device>, [Record; 2]) {
    let records = [Record::default(), Record::default()];
    let [requests, replies] = records.clone();
    let connect = move || {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let wire = Wire::over(theirs, &replies);
        std::thread::spawn(move || serve(wire, &echo()));
        Wire::over(ours, &requests)
    };
    (open(connect).unwrap(), records)
}

/// The executable is handed back, so that the conversation ends with the outputs.
fn converse(device: &dyn Device) -> Result<Box<dyn Executable>> {
    let mut executable = load(device)?;
    executable.set_inputs(&[vector(&[1, 2, 3])])?;
    executable.run()?;
    executable.outputs().map(|_| executable)
}

fn recording() -> [Vec<u8>; 2] {
    let (device, records) = served();
    let _executable = converse(&*device).unwrap();
    records.map(|record| record.lock().unwrap().clone())
}

fn client_hears(replies: &[u8]) -> Result<()> {
    let replies = replies.to_vec();
    converse(&*open(move || Wire::playing(&replies))?).map(drop)
}

fn server_hears(requests: &[u8]) -> std::result::Result<(), Broken> {
    serve(Wire::playing(requests), &echo())
}

#[test]
fn a_stream_cut_anywhere_is_reported_as_closed() {
    let [requests, replies] = recording();
    client_hears(&replies).unwrap();
    for cut in 0..replies.len() {
        assert_eq!(client_hears(&replies[..cut]).unwrap_err().to_string(), "the server closed the connection");
    }
    let outcomes: Vec<_> = (0..=requests.len()).map(|cut| server_hears(&requests[..cut])).collect();
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Ok(()) | Err(Broken::Closed))));
    // A client may leave after its greeting, or after any of its five requests.
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 6);
}

#[test]
fn no_flipped_bit_makes_either_end_panic() {
    fn damaged(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        (0..bytes.len() * 8).map(|bit| {
            let mut bytes = bytes.to_vec();
            bytes[bit / 8] ^= 1 << (bit % 8);
            bytes
        })
    }
    let [requests, replies] = recording();
    assert!(damaged(&requests).filter(|bytes| matches!(server_hears(bytes), Err(Broken::Malformed(_)))).count() > 0);
    assert!(damaged(&replies).filter(|bytes| client_hears(bytes).is_err()).count() > 0);
}

#[test]
fn a_version_mismatch_names_both_versions_at_both_ends() {
    let greeting = [&b"tensmith"[..], &77u16.to_le_bytes(), &70u16.to_le_bytes(), b"9.8.7               "].concat();
    let ours = format!("version {VERSION} (Tensmith {})", env!("CARGO_PKG_VERSION"));
    let text = failure(client_hears(&greeting), &["version 77", "Tensmith 9.8.7", &ours]).to_string();
    assert_eq!(format!("the server {}", server_hears(&greeting).unwrap_err()), text);
}

#[test]
fn a_later_release_is_understood_if_it_still_speaks_this_version() {
    let [mut requests, _] = recording();
    requests[8..10].copy_from_slice(&77u16.to_le_bytes());
    server_hears(&requests).unwrap();
}

#[test]
fn a_server_of_version_1_is_sent_only_what_it_knows() {
    let requests = Record::default();
    let record = requests.clone();
    let connect = move || {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        std::thread::spawn(move || serve(Wire::over(theirs, &Record::default()), &echo()));
        let mut greeting = [0; GREETING_BYTES];
        ours.read_exact(&mut greeting).unwrap();
        greeting[8] = 1;
        Wire(Box::new(Cursor::new(greeting).chain(ours.try_clone().unwrap())), Box::new(ours), record.clone())
    };
    let device = open(connect).unwrap();
    let outputs = load(&*device).unwrap().call(&[device.upload(&vector(&[1, 2])).unwrap()]).unwrap();
    assert_eq!(values(&outputs[0]), [1, 2]);
    device.wait().unwrap();
    failure(device.build(&Default::default()), &["version 1", "update"]);
    assert!(!requests.lock().unwrap().windows(4).any(|word| word == b"Work"));
}

#[test]
fn garbage_and_oversized_frames_are_refused() {
    let [requests, _] = recording();
    let greeted = |rest: &[u8]| [&requests[..GREETING_BYTES], rest].concat();
    assert!(matches!(server_hears(b"GET / HTTP/1.1\r\n"), Err(Broken::Stranger)));
    assert!(matches!(server_hears(&greeted(&[2, 0, 0, 0, 99, 99])), Err(Broken::Malformed(_))));
    let oversized = greeted(&(MAX_FRAME_BYTES as u32 + 1).to_le_bytes());
    assert!(matches!(server_hears(&oversized), Err(Broken::Oversized(_))));
    failure(client_hears(&oversized), &[&MAX_FRAME_BYTES.to_string()]);
}

#[test]
fn what_is_too_large_is_refused_and_the_connection_goes_on() {
    let (device, _) = served();
    let mut executable = converse(&*device).unwrap();
    let large = vector(&[0; 251]);
    failure(executable.set_inputs(&[large.clone(), vector(&[1])]), &["1004 bytes", "at most 1000"]);
    assert_eq!(executable.outputs().unwrap(), []);

    let mut plan = lookup_with(&*device, "");
    plan.buffers[1].role = Role::Constant(large);
    failure(device.load(plan, &|_, _| {}), &["1004 bytes"]);
    failure(load_with(&*device, &" ".repeat(MAX_FRAME_BYTES)), &["cannot be sent", "limit"]);
    assert_eq!(run(executable.as_mut(), &[5; 250]).unwrap(), [5; 250]);
}

#[test]
fn a_device_that_the_server_lost_gets_a_new_server() {
    let (device, _) = served();
    let mut executable = load(&*device).unwrap();
    assert!(!client::needs_reload(&failure(executable.run(), &["no inputs"])));
    assert!(client::needs_reload(&failure(executable.run(), &["lost", "no inputs"])));
    converse(&*device).unwrap();
}
