//! One word of shared memory, where a worker keeps what it is doing. It outlasts the worker.

use memmap2::{MmapOptions, MmapRaw};
use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tensmith_runtime::{Activity, Watch};

const BYTES: usize = size_of::<AtomicU64>();

#[derive(Debug)]
pub(super) struct Board(MmapRaw);

impl Board {
    /// Makes a board, and sends it ahead of all else on the socket. Letting the worker inherit it would take a `fork`,
    /// which is slow in a process that holds a large model.
    pub fn share(socket: &UnixStream) -> io::Result<Self> {
        let file = anonymous_file()?;
        file.set_len(BYTES as u64)?;
        let (files, mut space) = ([file.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
        Self::map(&file)
    }

    pub fn receive(socket: &UnixStream) -> io::Result<Self> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        retry_on_intr(|| recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty()))?;
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        Self::map(&file.ok_or_else(|| io::Error::other("no shared memory came with the socket"))?.into())
    }

    fn map(file: &File) -> io::Result<Self> {
        MmapOptions::new().len(BYTES).map_raw(file).map(Self)
    }

    fn word(&self) -> &AtomicU64 {
        // SAFETY: the mapping starts on a page, holds the word and lives as long as `self`. Both processes reach it
        // only through this atomic.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast()) }
    }

    pub fn activity(&self) -> Activity {
        Activity::from_bits(self.word().load(Relaxed))
    }
}

impl Watch for Board {
    fn note(&self, activity: Activity) {
        self.word().store(activity.to_bits(), Relaxed);
    }
}

/// In memory where the system can, as a phone may have no temporary folder.
fn anonymous_file() -> io::Result<File> {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    if let Ok(file) = rustix::fs::memfd_create(c"tensmith-board", rustix::fs::MemfdFlags::CLOEXEC) {
        return Ok(file.into());
    }
    tempfile::tempfile()
}
