//! Persistent threads that share out the groups of one launch after another.
//!
//! Each thread has a contiguous share of the groups, so that it meets the same data from launch to launch. It works
//! from the front of its own share, then from the back of the others'. A launch ends when its groups are done, not when
//! every worker has turned up, so one that is asleep or has no core delays nothing.

use super::SCRATCH_BYTES;
use super::memory::Region;
use crate::fork::Process;
use crate::{Error, Result, host};
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long a waiting thread keeps its core before it offers it to others. This covers the gap between two launches.
const SPIN: Duration = Duration::from_micros(100);
/// How long an idle worker stays awake. This covers a launch of one group, and waking takes tens of microseconds.
const AWAKE: Duration = Duration::from_millis(1);
/// A thread claims this fraction of what is left in a share: few atomics at first, and single groups at the end.
const CLAIM_DIVISOR: u32 = 4;
const STACK_BYTES: usize = 8 << 20;

/// Runs some groups, with scratch memory that is the calling thread's own. It must not panic.
type Job<'a> = &'a (dyn Fn(Range<u32>, *mut u8) + Sync);

/// Keeps a value off its neighbours' cache lines, which are fetched in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

/// The unclaimed groups of one thread: the start in the low half, and the end in the high half.
#[derive(Default)]
struct Share(AtomicU64);

impl Share {
    fn pack(groups: Range<u32>) -> u64 {
        u64::from(groups.start) | u64::from(groups.end) << 32
    }

    fn claim(&self, from_front: bool) -> Option<Range<u32>> {
        let mut packed = self.0.load(Relaxed);
        loop {
            let (start, end) = (packed as u32, (packed >> 32) as u32);
            let (claimed, left) = match (end - start).div_ceil(CLAIM_DIVISOR) {
                0 => return None,
                count if from_front => (start..start + count, start + count..end),
                count => (end - count..end, start..end - count),
            };
            match self.0.compare_exchange_weak(packed, Self::pack(left), AcqRel, Relaxed) {
                Ok(_) => return Some(claimed),
                Err(now) => packed = now,
            }
        }
    }
}

#[derive(Default)]
struct Signal {
    /// Counts launches. A change only tells workers to look at the shares.
    launches: AtomicU64,
    /// Points to a `Job`, which is alive while any group is unfinished.
    job: AtomicPtr<()>,
    closed: AtomicBool,
}

struct Shared {
    signal: Padded<Signal>,
    unfinished: Padded<AtomicU32>,
    /// One for each thread. The caller is thread 0.
    shares: Vec<Padded<Share>>,
    asleep: Vec<AtomicBool>,
    spin: Duration,
}

impl Shared {
    /// Runs groups until none is left to claim.
    fn work(&self, thread: usize, scratch: &Region) {
        for owner in (thread..self.shares.len()).chain(0..thread) {
            let mut finished = 0;
            while let Some(groups) = self.shares[owner].0.claim(owner == thread) {
                finished += groups.end - groups.start;
                // SAFETY: the job is read after the claim, which is ordered after the job was stored. The claimed groups
                // count as unfinished until below, so `Pool::run` has not returned, and this is their job and is alive.
                let job = unsafe { *self.signal.0.job.load(Relaxed).cast::<Job>() };
                job(groups, scratch.pointer());
            }
            if finished > 0 && self.unfinished.0.fetch_sub(finished, Release) == finished {
                return;
            }
        }
    }

    /// Spins, then yields, until `ready` or until `patience` runs out. Says whether it is ready.
    fn wait(&self, patience: Duration, ready: impl Fn() -> bool) -> bool {
        let mut start = None;
        loop {
            for _ in 0..64 {
                if ready() {
                    return true;
                }
                std::hint::spin_loop();
            }
            match start.get_or_insert_with(Instant::now).elapsed() {
                waited if waited >= patience => return false,
                waited if waited >= self.spin => thread::yield_now(),
                _ => {}
            }
        }
    }

    fn serve(&self, thread: usize, scratch: &Region) {
        let signal = &self.signal.0;
        let mut seen = 0;
        loop {
            while !self.wait(AWAKE, || signal.launches.load(Relaxed) != seen) {
                // Either this sees the new count, or `Pool::announce` sees the flag.
                self.asleep[thread].store(true, SeqCst);
                if signal.launches.load(SeqCst) == seen {
                    thread::park();
                }
                self.asleep[thread].store(false, Relaxed);
            }
            seen = signal.launches.load(Acquire);
            if signal.closed.load(Relaxed) {
                return;
            }
            self.work(thread, scratch);
        }
    }
}

pub(super) struct Pool {
    shared: Arc<Shared>,
    /// Threads 1 and up. They are never joined: an idle one touches nothing of the pool's user, and ends by itself.
    workers: Vec<Thread>,
    scratch: Region,
    process: Process,
}

impl Pool {
    /// `threads` counts the caller.
    pub fn new(threads: usize, scratch_bytes: usize) -> Result<Self> {
        let shared = Arc::new(Shared {
            signal: Padded::default(),
            unfinished: Padded::default(),
            shares: (0..threads).map(|_| Padded::default()).collect(),
            asleep: (0..threads).map(|_| AtomicBool::new(false)).collect(),
            // With too few cores, the thread that is waited for may need the core of the one that waits.
            spin: if threads <= host::cores() { SPIN } else { Duration::ZERO },
        });
        let mut pool =
            Self { shared, workers: Vec::new(), scratch: Region::new(scratch_bytes)?, process: Process::current() };
        for index in 1..threads {
            let (shared, scratch) = (pool.shared.clone(), Region::new(scratch_bytes)?);
            let worker = thread::Builder::new()
                .name(format!("tensmith-{index}"))
                .stack_size(STACK_BYTES)
                .spawn(move || shared.serve(index, &scratch))
                .map_err(|error| Error::Limit(format!("thread {index} of {threads} could not be started: {error}")))?;
            pool.workers.push(worker.thread().clone());
        }
        Ok(pool)
    }

    /// Runs each of `0..groups` once, and returns when all are done.
    pub fn run(&mut self, groups: u32, job: Job) {
        let shared = &*self.shared;
        let threads = shared.shares.len().min(groups as usize);
        if threads <= 1 {
            return job(0..groups, self.scratch.pointer());
        }
        shared.signal.0.job.store((&raw const job).cast_mut().cast(), Relaxed);
        shared.unfinished.0.store(groups, Relaxed);
        let boundary = |thread: usize| (u64::from(groups) * thread as u64 / threads as u64) as u32;
        for (thread, Padded(share)) in shared.shares[..threads].iter().enumerate() {
            share.0.store(Share::pack(boundary(thread)..boundary(thread + 1)), Release);
        }
        self.announce(threads - 1);
        shared.work(0, &self.scratch);
        shared.wait(Duration::MAX, || shared.unfinished.0.load(Acquire) == 0);
    }

    /// Signals the workers that are awake, and wakes any of the first `needed` that are not.
    fn announce(&self, needed: usize) {
        self.shared.signal.0.launches.fetch_add(1, SeqCst);
        for (worker, asleep) in self.workers[..needed].iter().zip(&self.shared.asleep[1..]) {
            if asleep.load(SeqCst) && asleep.swap(false, Relaxed) {
                worker.unpark();
            }
        }
    }
}

/// A pool that plans take turns on.
#[derive(Clone)]
pub(super) struct SharedPool {
    pool: Arc<Mutex<Pool>>,
    threads: usize,
    process: Process,
}

impl SharedPool {
    pub fn new(threads: usize) -> Result<Self> {
        Ok(Self {
            pool: Arc::new(Mutex::new(Pool::new(threads, SCRATCH_BYTES)?)),
            threads,
            process: Process::current(),
        })
    }

    /// A forked child starts a pool of its own, as it has no workers and the lock may be held for ever.
    pub fn lock(&mut self) -> Result<MutexGuard<'_, Pool>> {
        if !self.process.is_current() {
            *self = Self::new(self.threads)?;
        }
        Ok(host::lock(&self.pool))
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.process.is_current() {
            self.shared.signal.0.closed.store(true, Relaxed);
            self.announce(self.workers.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;
    use std::sync::Barrier;

    #[test]
    fn every_group_runs_once_and_before_the_next_launch() {
        for threads in [1, 2, 3, 17] {
            let mut pool = Pool::new(threads, 64).unwrap();
            for launch in 0..3000 {
                let groups = [0, 1, 2, 3, 16, 17, 101, 1000][launch % 8];
                let counts: Vec<_> = (0..groups).map(|_| AtomicU32::new(0)).collect();
                pool.run(groups, &|groups, _| {
                    groups.for_each(|group| _ = counts[group as usize].fetch_add(1, Relaxed))
                });
                assert!(counts.iter().all(|count| count.load(Relaxed) == 1), "{threads} threads, launch {launch}");
            }
        }
    }

    #[test]
    fn sleeping_workers_wake_and_each_has_its_own_scratch() {
        let mut pool = Pool::new(4, 64).unwrap();
        for _ in 0..3 {
            while !pool.shared.asleep[1..].iter().all(|asleep| asleep.load(SeqCst)) {
                thread::sleep(AWAKE);
            }
            let (all_here, scratches) = (Barrier::new(4), Mutex::new(HashSet::new()));
            pool.run(4, &|_, scratch| {
                scratches.lock().unwrap().insert(scratch.addr());
                all_here.wait();
            });
            assert_eq!(scratches.into_inner().unwrap().len(), 4);
        }
    }

    #[test]
    fn a_launch_finishes_though_no_worker_ever_comes() {
        let mut pool = Pool::new(4, 64).unwrap();
        pool.shared.signal.0.closed.store(true, Relaxed);
        pool.announce(3);
        while Arc::strong_count(&pool.shared) > 1 {
            thread::yield_now();
        }
        let done = AtomicU32::new(0);
        pool.run(100, &|groups, _| _ = done.fetch_add(groups.len() as u32, Relaxed));
        assert_eq!(done.into_inner(), 100);
    }
}
