//! The CPU: C kernels built by the system's compiler, and run on a pool of threads.

mod compiler;
mod cross;
mod imports;
mod memory;
mod object;
mod pool;
mod session;
mod stream;

pub(crate) use compiler::examine;
pub use compiler::{cc_flags, has_c_compiler};
pub(crate) use object::build as build_object;

use crate::cache::{Key, Store};
use crate::driver::Driver;
use crate::failure::Recipe;
use crate::fork::Process;
use crate::parallel::build_each;
use crate::watch::Watcher;
use crate::{DeviceInfo, Error, Options, Progress, Result, Stats, host};
use compiler::Compiler;
use object::Object;
use pool::SharedPool;
use session::{CpuSession, Function};
use std::sync::{Arc, Mutex};
use stream::CpuStream;
use tensmith_plan::{Backend, Code, CodeKind, Plan, Target};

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
            features: tensmith_plan::Features { byte_dots: host::has_byte_dots(isa), ..Default::default() },
        };
        let driver = Compiler::find().map_or_else(|_| "no C compiler".into(), |compiler| compiler.to_string());
        let info = DeviceInfo { id: "cpu".into(), driver, target };
        Ok(Self { info, store: Store::new(&options.cache)?, pool: Mutex::new(None), process: Process::current() })
    }

    pub fn list(found: &mut Vec<DeviceInfo>) -> Result<()> {
        found.push(Self::open(&Options::default())?.info);
        Compiler::find().map(drop)
    }

    fn load_built(&self, plan: &Plan) -> Result<Vec<Function>> {
        let [Code { kind: CodeKind::Object(arch), bytes }] = &plan.code[..] else {
            return Err(Error::Plan("its built code is not one shared object".into()));
        };
        let object = Arc::new(Object::load(*arch, bytes.bytes(), &self.store)?);
        let incomplete = |error| Error::Plan(format!("its code is incomplete: {error}"));
        plan.kernels.iter().map(|kernel| Function::within(&object, &kernel.name).map_err(incomplete)).collect()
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

    fn stream(&self, _: &Watcher) -> Result<CpuStream> {
        Ok(CpuStream)
    }

    fn recipe(&self, plan: &Plan) -> Result<Recipe> {
        Ok(Compiler::find()?.recipe(&flags(plan)))
    }

    fn build(&self, plan: &Plan, progress: Progress, watcher: &Watcher) -> Result<(CpuSession, Stats)> {
        if !plan.code.is_empty() {
            return Ok((CpuSession::new(self.load_built(plan)?, self.pool()?, watcher.clone()), Stats::default()));
        }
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
