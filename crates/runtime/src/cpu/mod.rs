//! The CPU: C kernels built by the system's compiler, and run on a pool of threads.

mod compiler;
mod memory;
mod pool;
mod session;

pub use compiler::cc_flags;
pub(crate) use compiler::examine;

use crate::cache::{Key, Store};
use crate::driver::Driver;
use crate::failure::Recipe;
use crate::fork::Process;
use crate::parallel::build_each;
use crate::watch::Watcher;
use crate::{DeviceInfo, Options, Progress, Result, Stats, host};
use compiler::Compiler;
use pool::SharedPool;
use session::{CpuSession, Function};
use std::sync::Mutex;
use tensmith_plan::{Backend, Plan, Target};

/// Each thread's scratch memory. A page takes no RAM until a kernel touches it.
const SCRATCH_BYTES: usize = 1 << 20;

pub(crate) struct Cpu {
    info: DeviceInfo,
    store: Store,
    /// Started by the first load. Plans on one device share its threads, and take turns.
    pool: Mutex<Option<SharedPool>>,
    process: Process,
}

impl Cpu {
    /// Needs no compiler yet, so that a machine without one can still be described.
    pub fn open(options: &Options) -> Result<Self> {
        let isa = host::isa()?;
        let target = Target {
            name: host::cpu_name(),
            backend: Backend::Cpu { isa },
            processor: isa.processor(host::l2_bytes()),
            units: options.threads.unwrap_or_else(host::cores) as u32,
            local_bytes: SCRATCH_BYTES as u64,
            max_buffer_bytes: host::memory_bytes(),
            has_f64: true,
            features: Default::default(),
        };
        let driver = Compiler::find().map_or_else(|_| "no C compiler".into(), |compiler| compiler.to_string());
        let info = DeviceInfo { id: "cpu".into(), driver, target };
        Ok(Self { info, store: Store::new(&options.cache)?, pool: Mutex::new(None), process: Process::current() })
    }

    pub fn list(found: &mut Vec<DeviceInfo>) -> Result<()> {
        found.push(Self::open(&Options::default())?.info);
        Compiler::find().map(drop)
    }

    fn pool(&self) -> Result<SharedPool> {
        let start = || SharedPool::new(self.info.target.units as usize);
        if !self.process.is_current() {
            return start();
        }
        let mut slot = host::lock(&self.pool);
        if let Some(pool) = &*slot {
            return Ok(pool.clone());
        }
        Ok(slot.insert(start()?).clone())
    }
}

fn flags(plan: &Plan) -> Vec<&'static str> {
    let Backend::Cpu { isa } = plan.target.backend else { unreachable!("the plan is valid for this device") };
    cc_flags(isa)
}

impl Driver for Cpu {
    type Session = CpuSession;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn memory_bytes(&self) -> u64 {
        self.info.target.max_buffer_bytes
    }

    /// They are passed in arrays.
    fn max_arguments(&self) -> (usize, usize) {
        (usize::MAX, usize::MAX)
    }

    fn recipe(&self, plan: &Plan) -> Result<Recipe> {
        Ok(Compiler::find()?.recipe(&flags(plan)))
    }

    fn build(&self, plan: &Plan, progress: Progress, watcher: &Watcher) -> Result<(CpuSession, Stats)> {
        let compiler = Compiler::find()?;
        let (identity, flags) = (compiler.identity(), flags(plan));
        let (functions, stats) = build_each(&plan.kernels, progress, watcher, |kernel| {
            self.store.load_or_build(
                &Key::new(&["cpu", std::env::consts::ARCH, &identity, &flags.join(" "), &kernel.source]),
                || compiler.compile(kernel, &flags, &self.store),
                |code| Function::load(kernel, code, &self.store),
            )
        })?;
        Ok((CpuSession::new(functions, self.pool()?, watcher.clone()), stats))
    }
}
