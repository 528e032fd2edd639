//! OpenCL 1.2, on GPUs and on CPUs.

mod api;
mod blame;
mod discover;
mod event;
mod examine;
mod flight;
mod handwritten;
mod image;
mod kernel;
mod launches;
mod memory;
pub(crate) mod pocl;
mod program;
mod queue;
mod recording;
mod search;
mod session;
mod stream;
mod trial;
mod vendor;

pub(crate) use examine::examine;

use crate::cache::Store;
use crate::driver::{Built, Driver};
use crate::failure::Recipe;
use crate::watch::Watcher;
use crate::{DeviceInfo, Error, Options, Progress, Result, Sources, Stats, host};
use api::{Api, Object, create};
use discover::Found;
use session::OpenClSession;
use std::ptr::null;
use std::sync::Arc;
use stream::OpenClStream;
use tensmith_plan::Plan;
use trial::Trial;

/// An Adreno crashes with more, whatever it says of their size.
const MAX_ARGUMENTS: usize = 128;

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

impl Context {
    fn new(api: &'static Api, found: Found) -> Result<Self> {
        let properties = [api::CONTEXT_PLATFORM, found.platform.0 as isize, 0];
        // SAFETY: the properties end in zero, and the device is of that platform.
        let object = unsafe {
            create!(api, clCreateContext(properties.as_ptr(), 1, &found.device, null(), null()), clReleaseContext)?
        };
        let mut context = Self { api, found, object };
        if context.found.info.target.features.image_side > 0 && !image::has_formats(&context) {
            context.found = context.found.without_images();
        }
        Ok(context)
    }
}

pub(crate) struct OpenCl {
    context: Arc<Context>,
    store: Store,
    /// As each session starts it.
    trial: Trial,
    is_watched: bool,
}

impl OpenCl {
    pub fn open(pick: Pick, options: &Options) -> Result<Self> {
        let (api, devices) = (Api::get()?, discover::devices()?);
        // Of two GPUs, the one with more units is taken, which puts a card before integrated graphics.
        let usable = || devices.iter().filter(|found| !found.is_too_old);
        let gpu = usable().rev().filter(|found| found.is_gpu).max_by_key(|found| found.info.target.units);
        let (found, wanted) = match pick {
            Pick::Index(index) => (devices.get(index), format!("device opencl:{index}")),
            Pick::Gpu => (gpu, "OpenCL GPU".into()),
            Pick::Any => (gpu.or(usable().next()).or(devices.first()), "OpenCL device".into()),
        };
        let found = found.ok_or_else(|| Error::no_device(&wanted, devices.iter().map(|found| &found.info)))?;
        if found.is_too_old {
            let cause = format!("{} is older than OpenCL 1.2", found.info.summary());
            return Err(Error::unavailable(cause, search::INSTALL_HELP));
        }
        let found = found.limited_to(api, options.threads.unwrap_or_else(host::cores))?;
        let trial = Trial::from_environment(found.is_gpu)?;
        Ok(Self {
            context: Arc::new(Context::new(api, found)?),
            store: Store::new(&options.cache)?,
            trial,
            is_watched: options.watch.is_some(),
        })
    }

    /// Whether the driver has what it needs to build.
    fn check_tools(&self) -> Result<()> {
        if let Some(problem) = self.context.found.is_pocl.then(pocl::cache_problem).flatten() {
            return Err(Error::unavailable(problem, pocl::CACHE_HELP));
        }
        // A watched device is in a worker, which outlives an abort. There PoCL may try, as its cache may hold the kernels.
        if self.context.found.is_pocl && !self.context.found.is_gpu && !self.is_watched && pocl::linker().is_none() {
            return Err(Error::unavailable("there is no `ld`, so PoCL would abort this process", pocl::LINKER_HELP));
        }
        Ok(())
    }

    pub fn list(found: &mut Vec<DeviceInfo>) -> Result<()> {
        let api = Api::get()?;
        for device in discover::devices()? {
            // A device that is busy or broken is still listed. Opening it says what is wrong.
            let opened = Context::new(api, device.clone());
            found.push(opened.map_or_else(|_| device.without_images().info, |context| context.found.info));
        }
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

    fn max_arguments(&self) -> (usize, usize) {
        (MAX_ARGUMENTS, self.context.found.max_argument_bytes)
    }

    fn stream(&self, watcher: &Watcher) -> Result<OpenClStream> {
        Ok(OpenClStream::new(self.context.clone(), watcher))
    }

    fn build_program(&self, sources: &Sources) -> Result<Built<Self>> {
        self.check_tools()?;
        handwritten::build(&self.context, sources).map(|(kernels, prototypes)| (Box::new(kernels) as _, prototypes))
    }

    fn recipe(&self, _: &Plan) -> Result<Recipe> {
        let arguments = [Api::library()?.display().to_string(), self.info().id.trim_start_matches("opencl:").into()];
        let options = program::options(&self.context).to_string_lossy().split(' ').map(Into::into).collect();
        Ok(Recipe::python(include_str!("build.py"), &arguments, options))
    }

    fn build(&self, plan: &Plan, progress: Progress, watcher: &Watcher) -> Result<(OpenClSession, Stats)> {
        self.check_tools()?;
        let total = plan.kernels.len();
        progress(0, total);
        let (kernels, stats) = program::build(&self.context, plan, &self.store)?;
        progress(total, total);
        Ok((OpenClSession::new(self.context.clone(), kernels, self.trial, watcher)?, stats))
    }
}
