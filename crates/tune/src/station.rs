//! One physical device, and the processes that build for it.

use crate::lock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::thread;
use tensmith_plan::{Backend, Plan, Processor, Signature};
use tensmith_remote::Leash;
use tensmith_remote::client::needs_reload;
use tensmith_runtime::{Device, DeviceInfo, Error, Result};

const MAX_LANES: usize = 16;
/// Of a GPU's largest buffer, how much each lane is taken to need, for its context and its tensors.
const BYTES_A_LANE: u64 = 512 << 20;

type Open = Box<dyn Fn() -> Result<Arc<dyn Device>> + Send + Sync>;

/// Most drivers build on one thread, so several *lanes* open the same device. They build at once, and take turns to run.
pub struct Station {
    /// Holds whole models. Where it is apart from the lanes, no candidate's crash loses them.
    home: Arc<dyn Device>,
    open_lane: Open,
    lanes: Vec<OnceLock<Option<Arc<dyn Device>>>>,
    /// How many kernels one lane builds at once.
    pub(crate) width: usize,
    /// Written while anything runs. Builds read it if they use the processor that is being timed.
    turn: RwLock<()>,
    is_away: AtomicBool,
}

impl Station {
    /// A device that does one thing at a time, as an agent's does.
    pub fn single(device: Arc<dyn Device>) -> Self {
        let lane = device.clone();
        Self::new(device, 1, 1, Box::new(move || Ok(lane.clone())))
    }

    /// A device on this machine, which has `cores` to build on. Each call of `open_lane` opens it once more.
    pub fn local(
        home: Arc<dyn Device>,
        cores: usize,
        open_lane: impl Fn() -> Result<Arc<dyn Device>> + Send + Sync + 'static,
    ) -> Self {
        let target = &home.info().target;
        let (lanes, width) = match (target.backend, target.processor) {
            (Backend::Cpu { .. }, _) => (1, cores),
            (_, Processor::Cpu { .. }) => (cores, 1),
            // One core is left for the lane whose turn it is.
            _ => ((cores - 1).min((target.max_buffer_bytes / BYTES_A_LANE) as usize).max(2), 1),
        };
        Self::new(home, lanes.clamp(1, MAX_LANES), width, Box::new(open_lane))
    }

    fn new(home: Arc<dyn Device>, lanes: usize, width: usize, open_lane: Open) -> Self {
        let lanes = (0..lanes).map(|_| OnceLock::new()).collect();
        Self { home, open_lane, lanes, width, turn: RwLock::new(()), is_away: AtomicBool::new(false) }
    }

    pub fn info(&self) -> &DeviceInfo {
        self.home.info()
    }

    pub(crate) fn home(&self) -> &dyn Device {
        self.home.as_ref()
    }

    pub(crate) fn lanes(&self) -> usize {
        self.lanes.len()
    }

    /// Opens it on first use. A device that will not open again has one lane, which is its home.
    pub(crate) fn lane(&self, number: usize) -> Option<&dyn Device> {
        let opened = self.lanes[number].get_or_init(|| (self.open_lane)().ok());
        opened.as_deref().or((number == 0).then(|| self.home()))
    }

    /// For loading a plan.
    pub(crate) fn building<T>(&self, action: impl FnOnce() -> T) -> T {
        let _shared = self.is_host().then(|| self.turn.read().unwrap_or_else(PoisonError::into_inner));
        action()
    }

    /// Whether a plan's first run does most of its building, as with a CPU's OpenCL driver.
    pub(crate) fn builds_late(&self) -> bool {
        self.is_host() && self.info().target.backend == Backend::OpenCl
    }

    /// For a plan's first run.
    pub(crate) fn warming<T>(&self, action: impl FnOnce() -> T) -> T {
        if self.builds_late() { self.building(action) } else { self.timing(action) }
    }

    pub(crate) fn timing<T>(&self, action: impl FnOnce() -> T) -> T {
        let _alone = self.turn.write().unwrap_or_else(PoisonError::into_inner);
        action()
    }

    fn is_host(&self) -> bool {
        matches!(self.info().target.processor, Processor::Cpu { .. })
    }

    /// Whether its agent has gone, or its lease has ended.
    pub(crate) fn is_away(&self) -> bool {
        self.is_away.load(Ordering::Relaxed)
    }

    pub(crate) fn set_away(&self, is_away: bool) {
        self.is_away.store(is_away, Ordering::Relaxed);
    }
}

/// Whether the agent has gone, or the connection had ended before the call. No kernel is then to blame.
pub(crate) fn has_gone(error: &Error) -> bool {
    matches!(error, Error::Remote { .. }) || needs_reload(error)
}

/// Starts a new worker or takes a new lease, if the last has ended. It may queue for as long as the leashes allow.
pub(crate) fn connect(device: &dyn Device) -> Result<()> {
    let nothing = Plan {
        target: device.info().target.clone(),
        signature: Signature::default(),
        buffers: Vec::new(),
        kernels: Vec::new(),
        steps: Vec::new(),
        flow: Vec::new(),
        faults: Vec::new(),
        code: Vec::new(),
    };
    device.load(nothing, &|_, _| {}).map(drop)
}

/// Does `task` for each number below `count`, all at once and under this thread's leashes. Those that get no thread of
/// their own are done here.
pub(crate) fn at_once(count: usize, task: impl Fn(usize) + Sync) {
    let waiting = Mutex::new(0..count);
    let next = || lock(&waiting).next();
    thread::scope(|scope| {
        let one = || next().map(&task);
        let spawn = |_: &usize| thread::Builder::new().spawn_scoped(scope, Leash::handing_on(one)).is_ok();
        let spawned = (1..count).filter(spawn).count();
        (spawned..count).for_each(|_| _ = one());
    });
}
