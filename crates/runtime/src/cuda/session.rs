//! One plan's stream, buffers and graphs.

mod graph;
mod hopper;

use super::Function;
use super::api::{self as cu, Address, Launch};
use super::context::{Context, Object, create};
use super::stream::CudaStream;
use crate::driver::{Call, Session};
use crate::library::{Handle, call};
use crate::watch::Watcher;
use crate::{Error, Result};
use graph::Graph;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{self, null_mut};
use std::sync::Arc;
use std::time::Duration;
use tensmith_plan::Hopper;

/// A model that sees a few shapes in turn builds a graph for each once.
const KEPT_GRAPHS: usize = 16;
/// The most runs that are timed with one wait, which bounds the events alive.
const TIMED_AT_ONCE: usize = 512;
/// More than the host takes to queue one launch and one event.
const HEAD_START_MICROS: usize = 20;

pub(crate) struct Memory {
    object: Object<Address>,
    pub(super) bytes: usize,
}

impl Memory {
    pub(super) fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        let (api, mut address, _current) = (context.api, 0, context.enter()?);
        // SAFETY: the context is current, and on success the allocation is ours.
        unsafe {
            call!(api, cuMemAlloc_v2(&mut address, bytes))?;
            Ok(Self { object: Object::new(context, address, api.cuMemFree_v2), bytes })
        }
    }

    /// Another library's, which is not freed here.
    pub(super) fn foreign(context: &Arc<Context>, address: Address, bytes: usize) -> Self {
        extern "C" fn leave(_: Address) -> i32 {
            0
        }
        // SAFETY: `leave` takes any address.
        Self { object: unsafe { Object::new(context, address, leave) }, bytes }
    }

    pub(super) fn address(&self) -> Address {
        self.object.handle
    }
}

#[derive(Clone, PartialEq)]
struct Bound {
    step: usize,
    /// A position in the session's functions.
    function: usize,
    label: Arc<str>,
    groups: u32,
    group_size: u32,
    shared_bytes: u32,
    /// Addresses, then scalars. The driver knows each one's width, and on a little-endian host a narrow scalar is the
    /// first bytes of a wide one.
    arguments: Vec<u64>,
    /// How many of them are addresses.
    buffers: usize,
    hopper: Hopper,
}

impl Bound {
    fn new(call: &Call<Memory>) -> Self {
        let addresses = call.buffers.iter().map(|memory| memory.address());
        Self {
            step: call.step,
            function: call.index,
            label: call.label.clone(),
            groups: call.groups,
            group_size: call.kernel.group_size,
            shared_bytes: call.kernel.local_bytes as u32,
            arguments: addresses.chain(call.scalars.iter().map(|&scalar| scalar as u64)).collect(),
            buffers: call.buffers.len(),
            hopper: call.kernel.hopper.clone(),
        }
    }
}

pub(crate) struct CudaSession {
    /// The most recently bound is last, and is what runs. Declared first, to be dropped before its functions.
    graphs: Vec<Graph>,
    /// Whether the last `bind` had no calls.
    idle: bool,
    functions: Vec<Function>,
    stream: Object,
    context: Arc<Context>,
    watcher: Watcher,
}

impl CudaSession {
    pub(super) fn new(context: Arc<Context>, functions: Vec<Function>, watcher: Watcher) -> Result<Self> {
        let _current = context.enter()?;
        // SAFETY: the context is current.
        let stream = unsafe { create!(&context, cuStreamCreate(cu::STREAM_NON_BLOCKING), cuStreamDestroy_v2)? };
        Ok(Self { graphs: Vec::new(), idle: true, functions, stream, context, watcher })
    }

    fn graph(&self) -> Option<&Graph> {
        self.graphs.last().filter(|_| !self.idle)
    }

    /// Queues work with the context current, and waits for all of it even if some could not be queued.
    fn submit(&self, queue: impl FnOnce() -> Result<()>) -> Result<()> {
        let _current = self.context.enter()?;
        let queued = queue();
        // SAFETY: the stream is alive.
        queued.and(unsafe { call!(self.context.api, cuStreamSynchronize(self.stream.handle)) })
    }

    fn launch(&self, call: &Bound) -> Result<()> {
        self.launch_on(self.stream.handle, call)
    }

    fn launch_on(&self, stream: Handle, call: &Bound) -> Result<()> {
        let api = self.context.api;
        self.with_launch(call, "cuLaunchKernel", |launch| {
            let &Launch { function, grid: [groups, ..], block: [items, ..], shared_bytes, arguments, extra } = launch;
            // SAFETY: `Session::bind` promises live buffers and the right arguments, which the driver copies at once.
            unsafe {
                match hopper::EarlyStarts::of(api).filter(|_| call.hopper.starts_early) {
                    Some(early) => early.launch(launch, stream),
                    None => (api.cuLaunchKernel)(
                        function,
                        groups,
                        1,
                        1,
                        items,
                        1,
                        1,
                        shared_bytes,
                        stream,
                        arguments,
                        extra,
                    ),
                }
            }
        })
    }

    /// Gives the call, in the driver's form, to one of its functions, and explains the status.
    fn with_launch(&self, call: &Bound, what: &str, send: impl FnOnce(&Launch) -> i32) -> Result<()> {
        let &Bound { function, groups, group_size, shared_bytes, .. } = call;
        let Function { name, handle, .. } = &self.functions[function];
        let (api, (addresses, scalars)) = (self.context.api, call.arguments.split_at(call.buffers));
        let encode = |map: &tensmith_plan::TileMap| {
            let scalars: Vec<_> = scalars.iter().map(|&scalar| scalar as i64).collect();
            hopper::encode(api, map, addresses[map.argument], &scalars).map_err(|error| error.within(&call.label))
        };
        let maps = call.hopper.tile_maps.iter().map(encode).collect::<Result<Vec<_>>>()?;
        let mut pointers: Vec<*mut c_void> = call.arguments.iter().map(|value| ptr::from_ref(value) as _).collect();
        pointers.extend(maps.iter().map(|map| ptr::from_ref(map) as *mut c_void));
        let (grid, block, arguments) = ([groups, 1, 1], [group_size, 1, 1], pointers.as_mut_ptr());
        let status = send(&Launch { function: *handle, grid, block, shared_bytes, arguments, extra: null_mut() });
        api.check(what, status).map_err(|error| match status {
            cu::ERROR_LAUNCH_OUT_OF_RESOURCES => {
                Error::refused(name, format!("with {group_size} threads in a block, {error}"), None)
            }
            _ => error.within(&call.label),
        })
    }

    fn replay(&self, graph: &Graph) -> Result<()> {
        // SAFETY: `Session::bind` promises that the graph's buffers are alive.
        unsafe { call!(self.context.api, cuGraphLaunch(graph.executable.handle, self.stream.handle)) }
    }

    /// The device's time for each of `count` pieces of work. The stream is held back while they are queued, so that
    /// even a short one never waits for the host.
    fn intervals(&self, count: usize, queue: impl Fn(usize) -> Result<()>) -> Result<Vec<Duration>> {
        extern "C" fn pause(micros: *mut c_void) {
            std::thread::sleep(Duration::from_micros(micros.addr() as u64));
        }
        let (api, stream, _current) = (self.context.api, self.stream.handle, self.context.enter()?);
        // SAFETY: the context is current.
        let new_event = |_| unsafe { create!(&self.context, cuEventCreate(cu::EVENT_DEFAULT), cuEventDestroy_v2) };
        let events = (0..=count).map(new_event).collect::<Result<Vec<_>>>()?;
        // SAFETY: the event and the stream are alive, and of one context.
        let record = |event: &Object| unsafe { call!(api, cuEventRecord(event.handle, stream)) };
        self.submit(|| {
            let micros = ptr::without_provenance_mut(HEAD_START_MICROS * events.len());
            // SAFETY: `pause` calls no CUDA function, and its argument is a number.
            unsafe { call!(api, cuLaunchHostFunc(stream, pause, micros))? };
            record(&events[0])?;
            (0..count).try_for_each(|index| queue(index).and_then(|()| record(&events[index + 1])))
        })?;
        let between = |pair: &[Object]| {
            let mut milliseconds = 0.0;
            // SAFETY: both events are complete.
            unsafe { call!(api, cuEventElapsedTime(&mut milliseconds, pair[0].handle, pair[1].handle))? };
            Ok(Duration::from_nanos((f64::from(milliseconds) * 1e6) as u64))
        };
        events.windows(2).map(between).collect()
    }
}

impl Session for CudaSession {
    type Memory = Memory;
    type Stream = CudaStream;

    fn check_process() -> Result<()> {
        cu::DRIVER.check()
    }

    fn allocate(&mut self, bytes: usize) -> Result<Memory> {
        Memory::new(&self.context, bytes)
    }

    fn write(&mut self, memory: &mut Memory, bytes: &[u8]) -> Result<()> {
        assert!(bytes.len() <= memory.bytes);
        let (api, stream) = (self.context.api, self.stream.handle);
        // SAFETY: both sides hold this many bytes, and `submit` waits for the copy.
        self.submit(|| unsafe {
            call!(api, cuMemcpyHtoDAsync_v2(memory.object.handle, bytes.as_ptr(), bytes.len(), stream))
        })
    }

    fn read(&mut self, memory: &Memory, bytes: &mut [u8]) -> Result<()> {
        assert!(bytes.len() <= memory.bytes);
        let (api, stream) = (self.context.api, self.stream.handle);
        // SAFETY: both sides hold this many bytes, and `submit` waits for the copy.
        self.submit(|| unsafe {
            call!(api, cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), memory.object.handle, bytes.len(), stream))
        })
    }

    fn copy(&mut self, from: &Memory, to: &mut Memory, place: Range<usize>) -> Result<()> {
        assert!(place.len() <= from.bytes && place.end <= to.bytes);
        let (api, stream, start) = (self.context.api, self.stream.handle, to.address() + place.start as Address);
        // SAFETY: both sides hold these bytes, and `submit` waits for the copy.
        self.submit(|| unsafe { call!(api, cuMemcpyDtoDAsync_v2(start, from.address(), place.len(), stream)) })
    }

    unsafe fn bind(&mut self, calls: &[Call<Memory>]) -> Result<()> {
        let calls: Vec<_> = calls.iter().map(Bound::new).collect();
        self.idle = calls.is_empty();
        if self.idle {
            return Ok(());
        }
        let graph = match self.graphs.iter().position(|graph| graph.calls == calls) {
            Some(known) => self.graphs.remove(known),
            None => self.build_graph(calls)?,
        };
        if self.graphs.len() == KEPT_GRAPHS {
            self.graphs.remove(0);
        }
        self.graphs.push(graph);
        Ok(())
    }

    /// The addresses differ from call to call, so a graph would cost more to update than it saves.
    unsafe fn queue(&mut self, stream: &CudaStream, calls: &[Call<Memory>]) -> Result<()> {
        let _current = self.context.enter()?;
        calls.iter().try_for_each(|call| stream.launch(call.label, |handle| self.launch_on(handle, &Bound::new(call))))
    }

    fn run(&mut self) -> Result<()> {
        self.graph().map_or(Ok(()), |graph| self.submit(|| self.replay(graph)))
    }

    unsafe fn run_once(&mut self, calls: &[Call<Memory>]) -> Result<()> {
        self.submit(|| calls.iter().try_for_each(|call| self.launch(&Bound::new(call))))
    }

    fn run_stepwise(&mut self) -> Result<()> {
        self.graph().into_iter().flat_map(|graph| &graph.calls).try_for_each(|call| {
            self.watcher.running(call.step, call.step);
            let mut launched = Ok(());
            let finished = self.submit(|| {
                launched = self.launch(call);
                Ok(())
            });
            // A launch's own error names its kernel already.
            launched.and(finished.map_err(|error| error.within(&call.label)))
        })
    }

    fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        let Some(graph) = self.graph() else { return Ok(vec![Duration::ZERO; runs]) };
        let mut times = Vec::new();
        while times.len() < runs {
            times.extend(self.intervals(TIMED_AT_ONCE.min(runs - times.len()), |_| self.replay(graph))?);
        }
        Ok(times)
    }

    fn profile(&mut self) -> Result<Vec<Duration>> {
        let calls = self.graph().map_or(&[][..], |graph| &graph.calls);
        self.intervals(calls.len(), |index| self.launch(&calls[index]))
    }
}
