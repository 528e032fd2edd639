//! One plan's kernels, loaded into this process.

use super::compiler::in_private_folder;
use super::memory::Region;
use super::object::Object;
use super::pool::{Pool, SharedPool};
use super::stream::CpuStream;
use crate::cache::Store;
use crate::driver::{Call, Session, wall_times};
use crate::watch::Watcher;
use crate::{Error, Result};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, slice};
use tensmith_plan::{Kernel, Tensor};

type Entry = unsafe extern "C" fn(buffers: *const *mut c_void, scalars: *const i64, group: i64, local: *mut c_void);

pub(super) struct Function {
    entry: Entry,
    _object: Arc<Object>,
}

impl Function {
    /// Loads from a private copy, so that what runs is what was checked, whatever then happens to the cache.
    pub fn load(Kernel { name, source, .. }: &Kernel, code: &[u8], store: &Store) -> Result<Self> {
        let refused = |error: libloading::Error| Error::build("the dynamic linker", name, source, error.to_string());
        let (_, library) = in_private_folder(store, |folder| {
            let path = folder.join(format!("{name}.so"));
            fs::write(&path, code)?;
            // SAFETY: this is the compiler's output for a plan's kernel, which is trusted. Binding now turns a missing
            // symbol into an error here, rather than an abort in a run.
            match unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) } {
                Err(error) if !error.to_string().contains("symbol") => Err(std::io::Error::other(error)),
                loaded => Ok(loaded),
            }
        })?;
        library.and_then(|library| Self::within(&Arc::new(Object::new(library)), name)).map_err(refused)
    }

    pub fn within(object: &Arc<Object>, name: &str) -> std::result::Result<Self, libloading::Error> {
        // SAFETY: `Entry` is the prototype that a plan promises for a C kernel, and the library is kept beside it.
        let entry = *unsafe { object.library.get::<Entry>(name.as_bytes()) }?;
        Ok(Self { entry, _object: object.clone() })
    }
}

pub(crate) enum Memory {
    Owned(Region),
    /// Read where it lies.
    Constant(Tensor),
}

impl Memory {
    fn pointer(&self) -> *mut c_void {
        match self {
            Self::Owned(region) => region.pointer().cast(),
            Self::Constant(tensor) => tensor.bytes().as_ptr().cast_mut().cast(),
        }
    }
}

struct Bound {
    step: usize,
    entry: Entry,
    buffers: Vec<*mut c_void>,
    scalars: Vec<i64>,
    groups: u32,
}

// SAFETY: the pointers are to memory that belongs to no thread, and only kernels use them.
unsafe impl Send for Bound {}
// SAFETY: as above. The groups of one launch write apart from each other.
unsafe impl Sync for Bound {}

impl Bound {
    fn launch(&self, pool: &mut Pool, watcher: &Watcher) {
        watcher.running(self.step, self.step);
        pool.run(self.groups, &|groups, local| self.call(groups, local));
    }

    fn call(&self, groups: Range<u32>, local: *mut u8) {
        for group in groups {
            // SAFETY: `Session::bind` promises live buffers and the right arguments. `local` is this thread's own, and
            // the plan's kernels were checked against its size.
            unsafe { (self.entry)(self.buffers.as_ptr(), self.scalars.as_ptr(), group.into(), local.cast()) };
        }
    }
}

pub(crate) struct CpuSession {
    functions: Vec<Function>,
    calls: Vec<Bound>,
    pool: SharedPool,
    watcher: Watcher,
}

impl CpuSession {
    pub(super) fn new(functions: Vec<Function>, pool: SharedPool, watcher: Watcher) -> Self {
        Self { functions, calls: Vec::new(), pool, watcher }
    }
}

impl Session for CpuSession {
    type Memory = Memory;
    type Stream = CpuStream;

    fn check_process() -> Result<()> {
        Ok(())
    }

    fn allocate(&mut self, bytes: usize) -> Result<Memory> {
        Region::new(bytes).map(Memory::Owned)
    }

    fn constant(&mut self, tensor: Tensor) -> Result<Memory> {
        Ok(Memory::Constant(tensor))
    }

    fn write(&mut self, memory: &mut Memory, bytes: &[u8]) -> Result<()> {
        let Memory::Owned(region) = memory else { unreachable!("constants are never written") };
        // SAFETY: the region is borrowed alone, and no kernel is running, as the session is too.
        let all = unsafe { slice::from_raw_parts_mut(region.pointer(), region.len()) };
        all[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, memory: &Memory, bytes: &mut [u8]) -> Result<()> {
        let all = match memory {
            // SAFETY: the region is initialised, and no kernel is running, as the session is borrowed alone.
            Memory::Owned(region) => unsafe { slice::from_raw_parts(region.pointer(), region.len()) },
            Memory::Constant(tensor) => tensor.bytes(),
        };
        bytes.copy_from_slice(&all[..bytes.len()]);
        Ok(())
    }

    fn copy(&mut self, from: &Memory, to: &mut Memory, place: Range<usize>) -> Result<()> {
        let Memory::Owned(region) = to else { unreachable!("constants are never written") };
        // SAFETY: the region is borrowed alone, and no kernel is running, as the session is too.
        let all = unsafe { slice::from_raw_parts_mut(region.pointer(), region.len()) };
        self.read(from, &mut all[place])
    }

    unsafe fn bind(&mut self, calls: &[Call<Memory>]) -> Result<()> {
        let bind = |call: &Call<Memory>| Bound {
            step: call.step,
            entry: self.functions[call.index].entry,
            buffers: call.buffers.iter().map(|memory| memory.pointer()).collect(),
            scalars: call.scalars.clone(),
            groups: call.groups,
        };
        self.calls = calls.iter().map(bind).collect();
        Ok(())
    }

    unsafe fn queue(&mut self, _: &CpuStream, calls: &[Call<Memory>]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.bind(calls)? };
        let (mut pool, note) = (self.pool.lock()?, |label| self.watcher.0.iter().for_each(|it| it.note_queued(label)));
        for (bound, call) in self.calls.iter().zip(calls) {
            note(call.label);
            bound.launch(&mut pool, &self.watcher);
        }
        note("");
        Ok(())
    }

    fn run(&mut self) -> Result<()> {
        let mut pool = self.pool.lock()?;
        self.calls.iter().for_each(|call| call.launch(&mut pool, &self.watcher));
        Ok(())
    }

    fn run_stepwise(&mut self) -> Result<()> {
        self.run()
    }

    fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        wall_times(runs, || self.run())
    }

    fn profile(&mut self) -> Result<Vec<Duration>> {
        let mut pool = self.pool.lock()?;
        let time = |call: &Bound| {
            let start = Instant::now();
            call.launch(&mut pool, &self.watcher);
            start.elapsed()
        };
        Ok(self.calls.iter().map(time).collect())
    }
}
