//! One checksum over every byte of a file but its own. The body is hashed in pieces, so that all cores can share it.

use std::io::{self, Write};
use std::sync::Mutex;
use std::thread;

const PIECE_BYTES: usize = 1 << 20;
/// More threads than this would only wait for memory.
const MAX_THREADS: usize = 8;

type Hash = [u8; blake3::OUT_LEN];

pub(crate) fn of(fields: &[u8], body: &[u8]) -> Hash {
    let mut hashes = vec![Hash::default(); body.len().div_ceil(PIECE_BYTES)];
    let cores = if hashes.len() > 1 { thread::available_parallelism().map_or(1, usize::from) } else { 1 };
    let threads = cores.min(MAX_THREADS).min(hashes.len());
    let waiting = Mutex::new(body.chunks(PIECE_BYTES).zip(&mut hashes));
    let next = || waiting.lock().ok()?.next();
    let work = || std::iter::from_fn(next).for_each(|(piece, hash)| *hash = blake3::hash(piece).into());
    thread::scope(|scope| {
        for _ in 1..threads {
            // A thread that cannot start leaves its share to this one.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    combine(fields, &hashes)
}

fn combine(fields: &[u8], pieces: &[Hash]) -> Hash {
    blake3::Hasher::new().update(fields).update(pieces.as_flattened()).finalize().into()
}

/// The same for a body that is written to it.
#[derive(Default)]
pub(crate) struct Stream {
    finished: Vec<Hash>,
    piece: blake3::Hasher,
}

impl Stream {
    pub fn finish(mut self, fields: &[u8]) -> Hash {
        if self.piece.count() > 0 {
            self.finished.push(self.piece.finalize().into());
        }
        combine(fields, &self.finished)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(PIECE_BYTES - self.piece.count() as usize);
        if self.piece.update(&bytes[..taken]).count() == PIECE_BYTES as u64 {
            self.finished.push(std::mem::take(&mut self.piece).finalize().into());
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_and_a_whole_body_agree_around_the_ends_of_pieces() {
        let body: Vec<u8> = (0..3 * PIECE_BYTES).map(|at| (at % 251) as u8).collect();
        for len in [1, PIECE_BYTES - 1, PIECE_BYTES, PIECE_BYTES + 1, 3 * PIECE_BYTES] {
            let mut stream = Stream::default();
            body[..len].chunks(100_003).for_each(|chunk| stream.write_all(chunk).unwrap());
            assert_eq!(stream.finish(b"fields"), of(b"fields", &body[..len]), "{len}");
        }
    }
}
