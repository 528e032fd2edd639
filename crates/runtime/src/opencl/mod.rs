//! OpenCL 1.2, on GPUs and on CPUs.

mod api;
mod discover;
mod event;
mod program;
mod session;

use crate::cache::Store;
use crate::driver::Driver;
use crate::{DeviceInfo, Error, Options, Progress, Result, Stats, host};
use api::{Api, Object, create};
use discover::Found;
use session::OpenClSession;
use std::ptr::null;
use std::sync::Arc;
use tensmith_plan::Plan;

/// Which device to open.
pub(crate) enum Pick {
    Index(usize),
    Gpu,
    /// A GPU if there is one.
    Any,
}

struct Context {
    api: &'static Api,
    found: Found,
    object: Object,
}

pub(crate) struct OpenCl {
    context: Arc<Context>,
    store: Store,
}

impl OpenCl {
    pub fn open(pick: Pick, options: &Options) -> Result<Self> {
        let (api, devices) = (Api::get()?, discover::devices()?);
        // Of two GPUs, the one with more units is taken, which puts a card before integrated graphics.
        let gpu = devices.iter().rev().filter(|found| found.is_gpu).max_by_key(|found| found.info.target.units);
        let (found, wanted) = match pick {
            Pick::Index(index) => (devices.get(index), format!("device opencl:{index}")),
            Pick::Gpu => (gpu, "OpenCL GPU".into()),
            Pick::Any => (gpu.or(devices.first()), "OpenCL device".into()),
        };
        let found = found.ok_or_else(|| Error::no_device(&wanted, devices.iter().map(|found| &found.info)))?;
        let found = found.limited_to(api, options.threads.unwrap_or_else(host::cores))?;

        let properties = [api::CONTEXT_PLATFORM, found.platform.0 as isize, 0];
        // SAFETY: the properties end in zero, and the device is of that platform.
        let object = unsafe {
            create!(api, clCreateContext(properties.as_ptr(), 1, &found.device, null(), null()), clReleaseContext)?
        };
        Ok(Self { context: Arc::new(Context { api, found, object }), store: Store::new(&options.cache) })
    }

    pub fn list(found: &mut Vec<DeviceInfo>) -> Result<()> {
        found.extend(discover::devices()?.iter().map(|device| device.info.clone()));
        Ok(())
    }
}

impl Driver for OpenCl {
    type Session = OpenClSession;

    fn info(&self) -> &DeviceInfo {
        &self.context.found.info
    }

    fn memory_bytes(&self) -> u64 {
        self.context.found.memory_bytes
    }

    fn build(&self, plan: &Plan, progress: Progress) -> Result<(OpenClSession, Stats)> {
        let total = plan.kernels.len();
        progress(0, total);
        let (kernels, stats) = program::build(&self.context, plan, &self.store)?;
        progress(total, total);
        Ok((OpenClSession::new(self.context.clone(), kernels)?, stats))
    }
}
