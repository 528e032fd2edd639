//! The worker's own side.

use super::board::Board;
use crate::protocol::{Broken, Open};
use crate::server::{self, Host};
use crate::socket::{CHECK_EVERY, Forever, Socket, wait_for};
use rustix::event::PollFlags;
use rustix::process::{Resource, Rlimit, Signal, getppid, getrlimit, kill_current_process_group, setrlimit};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;
use tensmith_runtime::doctor::{self, Finding};
use tensmith_runtime::{Device, Listing, Options, Result};

/// What makes a program a worker. The flag keeps a user's own `worker` subcommand from being taken for ours.
pub const ARGS: [&str; 2] = ["worker", "--for-tensmith"];

/// The whole of a worker's `main`. Its standard input must be the socket that its parent made.
pub fn serve() -> ExitCode {
    let (socket, board) = match start() {
        Ok(parts) => parts,
        Err(error) => return complain(&format!("a worker is started by Tensmith itself, not by hand ({error})"), 2),
    };
    match server::serve(socket, &Drivers(Arc::new(board))) {
        Ok(()) | Err(Broken::Closed) => end_group(),
        Err(broken) => complain(&format!("the worker's parent {broken}"), 1),
    }
}

fn complain(text: &str, status: u8) -> ExitCode {
    let _ = writeln!(io::stderr(), "error: {text}");
    status.into()
}

fn start() -> io::Result<(Socket<UnixStream, Forever>, Board)> {
    // The copy is closed on `exec`, so a compiler neither reads the socket nor holds it open.
    let stream = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let board = Board::receive(&stream)?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    watch_parent(stream.try_clone()?)?;
    prepare_for_drivers()?;
    Ok((Socket::new(stream, Forever)?, board))
}

/// Ends the worker when its parent goes, whatever the other threads are stuck in. `PR_SET_PDEATHSIG` would not do: it
/// fires when the spawning thread ends, and spares grandchildren.
fn watch_parent(socket: UnixStream) -> io::Result<()> {
    let parent = getppid();
    let watch = move || {
        // The hangup is at once, but does not come while a forked copy of the parent holds the socket.
        let hung_up = || wait_for(&socket, PollFlags::empty(), Some(CHECK_EVERY)).is_ok_and(|came| !came.is_empty());
        while !hung_up() && getppid() == parent {}
        end_group()
    };
    std::thread::Builder::new().name("watchdog".into()).spawn(watch).map(drop)
}

/// Takes compilers and linkers along, and runs no driver's exit handlers, which may hang.
fn end_group() -> ! {
    let _ = kill_current_process_group(Signal::KILL);
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(1) }
}

fn prepare_for_drivers() -> io::Result<()> {
    // Linux ignores a limit of 0 where cores are piped to a collector, but takes 1 to mean no core of either kind.
    let maximum = getrlimit(Resource::Core).maximum;
    setrlimit(Resource::Core, Rlimit { current: Some(maximum.unwrap_or(1).min(1)), maximum })?;

    unsafe extern "C" {
        #[cfg_attr(target_vendor = "apple", link_name = "__stdoutp")]
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `stdout` is the C library's stream, which no driver has used yet, and `SIG_DFL` is no code of ours.
    unsafe {
        // What a driver prints just before it aborts must not stay in a buffer.
        libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0);
        // A parent that ignores this signal passes that on, and then no compiler can be waited for.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
    Ok(())
}

/// The devices of this process.
struct Drivers(Arc<Board>);

impl Host for Drivers {
    fn list(&self) -> Result<Listing> {
        Ok(tensmith_runtime::list())
    }

    fn examine(&self) -> Result<Vec<Finding>> {
        Ok(doctor::examine())
    }

    fn open(&self, open: Open) -> Result<Arc<dyn Device>> {
        tensmith_runtime::open(open.spec, &Options { watch: Some(self.0.clone()), ..open.options() })
    }
}
