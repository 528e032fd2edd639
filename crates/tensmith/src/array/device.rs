//! Where arrays live.

use super::cache::Cache;
use super::size;
use super::term::Type;
use crate::device::Choice;
use crate::isolation::Opened;
use crate::{DType, DeviceInfo, Error, ErrorKind, Options, Result};
use std::fmt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use tensmith_plan::{Backend, MAX_RANK, MAX_TENSOR_BYTES, Target, Tensor};
use tensmith_remote::lock;
use tensmith_runtime::Resident;

const ALWAYS_COMPILE: &str = "TENSMITH_ALWAYS_COMPILE";

/// The devices that [`Device::shared`] has opened, under each name that they were asked for by.
static SHARED: Mutex<Vec<(Option<String>, Device)>> = Mutex::new(Vec::new());
/// The process that opened them.
static OPENER: AtomicU32 = AtomicU32::new(0);

/// An open device, with the kernels that its arrays have needed. Clones are the same device, and are equal.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Inner>);

pub(super) struct Inner {
    /// The reference interpreter is no device.
    pub opened: Option<Opened>,
    pub options: Options,
    info: DeviceInfo,
    /// Whether small evaluations may be interpreted.
    pub interprets: bool,
    pub cache: Cache,
    pub counters: Counters,
}

#[derive(Default)]
pub(super) struct Counters {
    pub evaluations: AtomicU64,
    pub interpreted: AtomicU64,
    pub launches: AtomicU64,
    pub compiles: AtomicU64,
}

/// What a [`Device`] has done for its arrays since it was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Times that pending operations were run.
    pub evaluations: u64,
    /// Those of them that were interpreted.
    pub interpreted: u64,
    /// Kernel launches.
    pub launches: u64,
    /// Times that kernels were generated, and then built or found in the disk cache.
    pub compiles: u64,
}

impl Device {
    /// The process's shared device of that name, which is as for [`Options::device`].
    pub fn new(name: &str) -> Result<Self> {
        Self::shared(&Options::new().device(name))
    }

    /// The process's shared device that the options name. Their other settings count only if it is not open yet.
    ///
    /// Two names of one local device, such as `cuda` and `cuda:0`, give the same one.
    pub fn shared(options: &Options) -> Result<Self> {
        if OPENER.swap(std::process::id(), Relaxed) != std::process::id() {
            // A forked child can neither use its parent's devices nor close them.
            std::mem::forget(std::mem::take(&mut *lock(&SHARED)));
        }
        let name = options.device.clone().or_else(|| std::env::var(crate::device::DEVICE_VARIABLE).ok());
        if let Some((_, device)) = lock(&SHARED).iter().find(|(known, _)| *known == name) {
            return Ok(device.clone());
        }
        // Opening may take long, so the list is not held meanwhile.
        let (new, is_local) = (Self::open(options)?, !matches!(Choice::of(options)?, Choice::Remote(_)));
        let id = Some(new.info().id.clone()).filter(|_| is_local);
        let mut shared = lock(&SHARED);
        let known = shared.iter().find(|(known, _)| *known == name || (is_local && *known == id));
        let device = known.map_or(new, |(_, device)| device.clone());
        shared.push((name, device.clone()));
        shared.extend(is_local.then(|| (id, device.clone())));
        Ok(device)
    }

    /// Opens a device for the caller alone. Its arrays do not mix with those of any other handle.
    pub fn open(options: &Options) -> Result<Self> {
        let opened = Choice::of(options)?.open_to_run(options)?;
        let info = opened.as_ref().map(|opened| opened.device.info());
        let is_told = std::env::var_os(ALWAYS_COMPILE).is_some_and(|value| !value.is_empty() && value != "0");
        let is_cpu = info.is_some_and(|info| matches!(info.target.backend, Backend::Cpu { .. }));
        let is_here = opened.as_ref().is_some_and(|opened| !opened.in_worker);
        Ok(Self(Arc::new(Inner {
            info: info.cloned().map_or_else(DeviceInfo::reference, DeviceInfo::new),
            interprets: is_cpu && is_here && !is_told && !options.always_compile,
            opened,
            options: options.for_new_model(),
            cache: Cache::default(),
            counters: Counters::default(),
        })))
    }

    /// Which device it is.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// Whether it computes in `f64`.
    pub fn has_f64(&self) -> bool {
        self.target().is_none_or(|target| target.has_f64)
    }

    /// Waits until the work that has been started on it is done. Pending operations stay pending.
    pub fn synchronize(&self) -> Result<()> {
        self.opened().map_or(Ok(()), |opened| opened.device.wait().map_err(Error::runtime))
    }

    /// What it has done so far.
    pub fn counts(&self) -> Counts {
        let Counters { evaluations, interpreted, launches, compiles } = &self.0.counters;
        Counts {
            evaluations: evaluations.load(Relaxed),
            interpreted: interpreted.load(Relaxed),
            launches: launches.load(Relaxed),
            compiles: compiles.load(Relaxed),
        }
    }

    /// Unloads its kernels and frees their scratch memory. Arrays keep their values.
    pub fn clear_cache(&self) {
        self.0.cache.clear();
    }

    pub(crate) fn opened(&self) -> Option<&Opened> {
        self.0.opened.as_ref()
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.options
    }

    pub(crate) fn target(&self) -> Option<&Target> {
        self.opened().map(|opened| &opened.device.info().target)
    }

    /// Fails if no array of this type can be on it.
    pub(super) fn check_holds(&self, ty: &Type) -> Result<()> {
        if ty.dtype == DType::F64 && !self.has_f64() {
            return Err(Error::new(ErrorKind::Type, format!("{self} has no f64")).with_help("use f32"));
        } else if ty.shape.len() > MAX_RANK {
            let cause = format!("an array has {} axes, but the limit is {MAX_RANK}", ty.shape.len());
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        let mut bytes = ty.dtype.size() as u64;
        for extent in ty.shape.iter().filter_map(|size| size.0.as_const()) {
            if extent < 0 {
                let cause = format!("the shape {} has a negative extent", size::text(&ty.shape));
                return Err(Error::new(ErrorKind::Input, cause));
            }
            bytes = bytes.saturating_mul(extent.max(1) as u64);
        }
        if bytes > MAX_TENSOR_BYTES {
            return Err(Error::new(ErrorKind::Limit, format!("an array of {ty} is larger than the limit of 1 TiB")));
        }
        Ok(())
    }

    pub(crate) fn upload(&self, tensor: &Tensor) -> Result<Resident> {
        match self.opened() {
            Some(opened) if !tensor.is_empty() => opened.device.upload(tensor).map_err(Error::runtime),
            _ => Ok(tensor.clone().into()),
        }
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.info().id)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().id).finish()
    }
}
