//! One plan's queues, and the choice of how each run is made.

use super::kernel::KernelObject;
use super::launches::{Launches, Mode};
use super::memory::Memory;
use super::queue::Queue;
use super::recording::{Recorder, Recording};
use super::stream::OpenClStream;
use super::trial::Trial;
use super::{Context, api as cl};
use crate::Result;
use crate::driver::{Call, Session, wall_times};
use crate::watch::Watcher;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tensmith_plan::{Image, Tensor};

/// With fewer launches than this, replay has little to save.
const MIN_REPLAYED: usize = 8;

pub(crate) struct OpenClSession {
    /// Of the launches as they are bound now, on `queue`. Empty until a replay is wanted.
    recordings: Vec<Recording>,
    /// It is given up at the driver's first refusal or failure.
    recorder: Option<Recorder>,
    trial: Trial,
    /// Whether plain launches have run as they are bound now. They explain a refusal, and sizes that change at every
    /// run are not worth recording.
    warm: bool,
    launches: Launches,
    /// Both queues are empty between calls, so their order with each other is never in question.
    queue: Queue,
    /// Made on first use, as profiling slows some drivers.
    profiling_queue: Option<Queue>,
    context: Arc<Context>,
}

impl OpenClSession {
    pub(super) fn new(
        context: Arc<Context>,
        kernels: Vec<KernelObject>,
        trial: Trial,
        watcher: &Watcher,
    ) -> Result<Self> {
        Ok(Self {
            recordings: Vec::new(),
            recorder: Recorder::find(&context).filter(|_| trial != Trial::Decided { replay: false }),
            trial,
            warm: false,
            launches: Launches::new(context.clone(), kernels, watcher),
            queue: Queue::new(&context, 0)?,
            profiling_queue: None,
            context,
        })
    }

    fn take_profiling_queue(&mut self) -> Result<Queue> {
        self.profiling_queue.take().map_or_else(|| Queue::new(&self.context, cl::QUEUE_PROFILING_ENABLE), Ok)
    }

    /// What a queue does after a command of its has failed is up to the driver, so a failure gets a new one.
    fn recover<T>(&mut self, result: Result<T>) -> Result<T> {
        if result.is_err() {
            self.forget_recordings();
            if let Ok(queue) = Queue::new(&self.context, 0) {
                self.queue = queue;
            }
        }
        result
    }

    fn forget_recordings(&mut self) {
        self.recordings.clear();
        self.warm = false;
    }

    fn launch(&mut self, mode: Mode) -> Result<()> {
        self.recover(self.launches.execute(&self.queue, mode))?;
        self.warm = true;
        Ok(())
    }

    fn may_replay(&self) -> bool {
        self.recorder.is_some() && self.launches.count() >= MIN_REPLAYED
    }

    fn replay(&mut self, recorder: Recorder) -> Result<()> {
        if self.recordings.is_empty() {
            match self.launches.record(&recorder, &self.queue) {
                Ok(recordings) => self.recordings = recordings,
                Err(_) => return self.launch(Mode::Checked),
            }
        }
        // Kernels never write inputs, so a run may start again from its first launch.
        match self.recover(self.launches.replay(&recorder, &self.queue, &self.recordings)) {
            Ok(true) => {
                self.recorder = Some(recorder);
                Ok(())
            }
            Ok(false) => {
                self.forget_recordings();
                self.launch(Mode::Checked)
            }
            // A recording has one event for all its kernels. If the fault comes again, this names the kernel.
            Err(error) => self.launch(Mode::Stepwise).and(Err(error)),
        }
    }
}

impl Session for OpenClSession {
    type Memory = Memory;
    type Stream = OpenClStream;

    fn check_process() -> Result<()> {
        cl::DRIVER.check()
    }

    fn allocate(&mut self, bytes: usize) -> Result<Memory> {
        // They would hold on to the memory that this replaces.
        self.forget_recordings();
        Memory::buffer(&self.context, bytes, false)
    }

    fn allocate_port(&mut self, bytes: usize) -> Result<Memory> {
        self.forget_recordings();
        Memory::buffer(&self.context, bytes, self.context.found.shares_memory)
    }

    fn picture(&mut self, tensor: Tensor, image: &Image) -> Result<Memory> {
        Memory::picture(&self.context, tensor.bytes(), image)
    }

    fn write(&mut self, memory: &mut Memory, bytes: &[u8]) -> Result<()> {
        self.recover(memory.write(&self.queue, bytes))
    }

    fn read(&mut self, memory: &Memory, bytes: &mut [u8]) -> Result<()> {
        self.recover(memory.read(&self.queue, bytes))
    }

    fn copy(&mut self, from: &Memory, to: &mut Memory, place: Range<usize>) -> Result<()> {
        self.recover(to.copy_from(&self.queue, from, place))
    }

    unsafe fn bind(&mut self, calls: &[Call<Memory>]) -> Result<()> {
        self.forget_recordings();
        self.trial.resized();
        // SAFETY: the caller's promise.
        unsafe { self.launches.bind(calls) }
    }

    unsafe fn queue(&mut self, stream: &OpenClStream, calls: &[Call<Memory>]) -> Result<()> {
        self.forget_recordings();
        // SAFETY: the caller's promise.
        unsafe { self.launches.bind(calls) }.and_then(|()| self.launches.queue(stream))
    }

    fn run(&mut self) -> Result<()> {
        if !(self.warm && self.may_replay()) {
            return self.launch(Mode::Checked);
        }
        let start = Instant::now();
        match self.recorder.take_if(|_| self.trial.wants_replay()) {
            Some(recorder) => self.replay(recorder)?,
            None => self.launch(Mode::Checked)?,
        }
        self.trial.note(start.elapsed());
        Ok(())
    }

    fn run_stepwise(&mut self) -> Result<()> {
        self.launch(Mode::Stepwise)
    }

    fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        let habits = self.context.found.habits;
        // Runs that may be replayed are timed as they are made, and so all by one clock.
        if self.context.found.is_cpu() || !habits.can_profile || self.may_replay() {
            return wall_times(runs, || self.run());
        }
        let (queue, mode) =
            (self.take_profiling_queue()?, if habits.has_watchdog { Mode::Checked } else { Mode::Timed });
        let time = |_| match &self.launches.execute(&queue, mode)?[..] {
            [] => Ok(Duration::ZERO),
            events => events[0].until_end_of(&events[events.len() - 1]),
        };
        let times = self.recover((0..runs).map(time).collect())?;
        self.profiling_queue = Some(queue);
        Ok(times)
    }

    fn profile(&mut self) -> Result<Vec<Duration>> {
        if !self.context.found.habits.can_profile {
            return self.recover(self.launches.clock_each(&self.queue));
        }
        let queue = self.take_profiling_queue()?;
        let events = self.recover(self.launches.execute(&queue, Mode::Checked))?;
        self.profiling_queue = Some(queue);
        events.iter().map(|event| event.until_end_of(event)).collect()
    }
}
