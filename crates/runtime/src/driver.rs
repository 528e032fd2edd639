//! What each back end supplies to the one executor.

use crate::failure::Recipe;
use crate::program::Kernels;
use crate::resident::Stream;
use crate::watch::Watcher;
use crate::{DeviceInfo, Error, Progress, Prototype, Result, Sources, Stats};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tensmith_plan::{Image, Kernel, Plan, Tensor};

pub(crate) type StreamOf<D> = <<D as Driver>::Session as Session>::Stream;
pub(crate) type Built<D> = (Box<dyn Kernels<StreamOf<D>>>, Vec<Prototype>);

/// An open device.
pub(crate) trait Driver: Send + Sync + 'static {
    type Session: Session;

    fn info(&self) -> &DeviceInfo;

    /// All the memory that the device has.
    fn memory_bytes(&self) -> u64;

    /// How many arguments a kernel may take, and how many bytes of them.
    fn max_arguments(&self) -> (usize, usize);

    /// A new stream for resident tensors.
    fn stream(&self, watcher: &Watcher) -> Result<<Self::Session as Session>::Stream>;

    /// Builds the kernels of a valid plan.
    fn build(&self, plan: &Plan, progress: Progress, watcher: &Watcher) -> Result<(Self::Session, Stats)>;

    /// Builds a user's own source.
    fn build_program(&self, _sources: &Sources) -> Result<Built<Self>> {
        Err(Error::no_programs(self.info()))
    }

    /// How to repeat the build of one of the plan's kernels by hand.
    fn recipe(&self, plan: &Plan) -> Result<Recipe>;
}

/// One plan's kernels on a device. Each method but `queue` returns only when the device has finished, even on failure.
pub(crate) trait Session: Send + 'static {
    type Memory: Send + Sync;
    type Stream: Stream<Memory = Self::Memory>;

    /// Fails in a forked child that cannot use the driver. Nothing else may be called there, but all may be dropped.
    fn check_process() -> Result<()>;

    /// `bytes` is not zero. The contents are unspecified.
    fn allocate(&mut self, bytes: usize) -> Result<Self::Memory>;

    /// The same, for memory that the host writes or reads at every run.
    fn allocate_port(&mut self, bytes: usize) -> Result<Self::Memory> {
        self.allocate(bytes)
    }

    /// Memory that holds a non-empty tensor, and that nothing will write.
    fn constant(&mut self, tensor: Tensor) -> Result<Self::Memory> {
        let mut memory = self.allocate(tensor.bytes().len())?;
        self.write(&mut memory, tensor.bytes())?;
        Ok(memory)
    }

    /// A constant that kernels read as this 2D image, whose rows it fills. The host cannot read it back.
    fn picture(&mut self, _texels: Tensor, _image: &Image) -> Result<Self::Memory> {
        Err(Error::Plan("it has images, which only OpenCL devices have".into()))
    }

    /// Fills the start of `memory`. `bytes` is not empty, and panics if it does not fit.
    fn write(&mut self, memory: &mut Self::Memory, bytes: &[u8]) -> Result<()>;

    /// The reverse of `write`.
    fn read(&mut self, memory: &Self::Memory, bytes: &mut [u8]) -> Result<()>;

    /// Fills a part of `to` from the start of `from`. `place` is not empty, and panics if it does not fit either.
    fn copy(&mut self, from: &Self::Memory, to: &mut Self::Memory, place: Range<usize>) -> Result<()>;

    /// Sets what a run launches.
    ///
    /// # Safety
    /// The arguments must be those that the kernels were compiled for. Once any of this memory is dropped, or if this
    /// fails, nothing may run until the next `bind`.
    unsafe fn bind(&mut self, calls: &[Call<Self::Memory>]) -> Result<()>;

    /// Queues the calls on a stream of the same device. Nothing else may run until the next `bind`.
    ///
    /// # Safety
    /// The arguments must be those that the kernels were compiled for. They and this session must last until the stream
    /// has run them.
    unsafe fn queue(&mut self, stream: &Self::Stream, calls: &[Call<Self::Memory>]) -> Result<()>;

    fn run(&mut self) -> Result<()>;

    /// Runs calls that are not worth recording. Nothing else may run until the next `bind`.
    ///
    /// # Safety
    /// The arguments must be those that the kernels were compiled for.
    unsafe fn run_once(&mut self, calls: &[Call<Self::Memory>]) -> Result<()> {
        // SAFETY: the caller's promise, and the memory is borrowed until the run ends.
        unsafe { self.bind(calls) }.and_then(|()| self.run())
    }

    /// Runs, and waits for each launch before the next, so that a crash or a hang is of one known step.
    fn run_stepwise(&mut self) -> Result<()>;

    /// The time of each of `runs` runs.
    fn time(&mut self, runs: usize) -> Result<Vec<Duration>>;

    /// Runs once, and gives the time of each call.
    fn profile(&mut self) -> Result<Vec<Duration>>;
}

/// A launch with its free dimensions filled in.
pub(crate) struct Call<'a, Memory> {
    /// Positions in the plan's steps and kernels.
    pub step: usize,
    pub index: usize,
    pub kernel: &'a Kernel,
    /// Names the kernel and its nodes, for messages.
    pub label: &'a Arc<str>,
    pub buffers: Vec<&'a Memory>,
    /// Each fits in 32 bits unless the kernel is wide.
    pub scalars: Vec<i64>,
    /// From 1 to `i32::MAX`.
    pub groups: u32,
}

/// Times runs by the host's clock.
pub fn wall_times(runs: usize, mut run: impl FnMut() -> Result<()>) -> Result<Vec<Duration>> {
    (0..runs)
        .map(|_| {
            let start = Instant::now();
            run().map(|()| start.elapsed())
        })
        .collect()
}
