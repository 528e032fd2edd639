//! A little shared memory, where a worker keeps what it is doing. It outlasts the worker.

use memmap2::{MmapOptions, MmapRaw};
use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use tensmith_runtime::{Activity, Watch};

/// After the activity's word comes the label of a queued kernel, which ends at a NUL. An older peer has only the word,
/// but the page that holds it is mapped whole.
const LABEL_BYTES: usize = 1016;
const BYTES: usize = size_of::<AtomicU64>() + LABEL_BYTES;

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

    fn label(&self) -> &[AtomicU8] {
        // SAFETY: the mapping holds these bytes and lives as long as `self`. Both processes reach them only as atomics.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().add(size_of::<AtomicU64>()).cast(), LABEL_BYTES) }
    }

    /// Names the kernel that was running, among those that were queued.
    pub fn queued(&self) -> Option<String> {
        let bytes: Vec<_> = self.label().iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0).collect();
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into())
    }

    pub fn activity(&self) -> Activity {
        Activity::from_bits(self.word().load(Relaxed))
    }
}

impl Watch for Board {
    fn note(&self, activity: Activity) {
        self.word().store(activity.to_bits(), Relaxed);
    }

    fn note_queued(&self, label: &str) {
        self.label().iter().zip(label.bytes().chain([0])).for_each(|(slot, byte)| slot.store(byte, Relaxed));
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
