//! A socket that waits in a way that suits short calls.

use crate::Leash;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long to keep asking before going to sleep. Waking a sleeping core costs more than a small call takes.
const SPIN: Duration = Duration::from_micros(100);

/// How often a sleeper looks at the other process. The socket does not show its end if a forked copy holds it open.
pub(crate) const CHECK_EVERY: Duration = Duration::from_millis(100);

/// Decides how long a socket waits.
pub(crate) trait Patience {
    /// How long to sleep before asking again, or an error to give up with. No byte has moved for `waited`.
    fn allow(&mut self, waited: Duration) -> io::Result<Option<Duration>>;
}

/// Waits for as long as it takes.
pub(crate) struct Forever;

impl Patience for Forever {
    fn allow(&mut self, _: Duration) -> io::Result<Option<Duration>> {
        Ok(None)
    }
}

pub(crate) struct Socket<S, P> {
    pub stream: Arc<S>,
    pub patience: P,
}

impl<S: AsFd, P: Patience> Socket<S, P> {
    pub fn new(stream: impl Into<Arc<S>>, patience: P) -> io::Result<Self> {
        let stream = stream.into();
        rustix::io::ioctl_fionbio(&stream, true)?;
        Ok(Self { stream, patience })
    }

    fn retry(&mut self, ready: PollFlags, mut attempt: impl FnMut(&S) -> io::Result<usize>) -> io::Result<usize> {
        let (start, mut refusal) = (Instant::now(), None);
        loop {
            match attempt(&self.stream) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            if let Some(error) = refusal {
                return Err(error);
            }
            if start.elapsed() < SPIN {
                // The other process, or one of its threads, may need this core.
                std::thread::yield_now();
                continue;
            }
            match self.patience.allow(start.elapsed()) {
                Ok(_) if Leash::any_pulled() => refusal = Some(io::ErrorKind::TimedOut.into()),
                Ok(time) if Leash::any_held() => {
                    _ = wait_for(&self.stream, ready, Some(time.unwrap_or(CHECK_EVERY).min(CHECK_EVERY)))?;
                }
                Ok(time) => _ = wait_for(&self.stream, ready, time)?,
                // Bytes may have come just before the end or the deadline, so there is one more attempt.
                Err(error) => refusal = Some(error),
            }
        }
    }
}

/// Sleeps until one of `events` or a hangup comes, the time passes or a signal interrupts. Gives what came.
pub(crate) fn wait_for(file: &impl AsFd, events: PollFlags, time: Option<Duration>) -> io::Result<PollFlags> {
    let time = time.and_then(|time| Timespec::try_from(time).ok());
    let mut files = [PollFd::new(file, events)];
    match poll(&mut files, time.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(files[0].revents()),
        Err(error) => Err(error.into()),
    }
}

impl<S: AsFd, P: Patience> Read for Socket<S, P>
where
    for<'a> &'a S: Read,
{
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.retry(PollFlags::IN, |mut stream| stream.read(bytes))
    }
}

impl<S: AsFd, P: Patience> Write for Socket<S, P>
where
    for<'a> &'a S: Write,
{
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(PollFlags::OUT, |mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
