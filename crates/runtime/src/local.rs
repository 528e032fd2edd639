//! A driver in this process, as a device.

use crate::driver::{Driver, Session, StreamOf};
use crate::executor::Executor;
use crate::layout::Limits;
use crate::program::LocalProgram;
use crate::resident::{Heap, Stream};
use crate::validate::validate;
use crate::watch::Watcher;
use crate::{
    Activity, Cache, Device, DeviceInfo, Error, Executable, Keeper, Options, Program, Progress, Resident, Result,
    Sources, Stats,
};
use std::sync::{Arc, OnceLock};
use tensmith_plan::{DType, Plan, Tensor};

pub(crate) struct Local<D: Driver> {
    /// Made on first use.
    heap: OnceLock<Arc<Heap<StreamOf<D>>>>,
    driver: D,
    cache: Cache,
    watcher: Watcher,
}

impl<D: Driver> Local<D> {
    pub fn device(driver: D, options: &Options) -> Arc<dyn Device> {
        Arc::new(Self {
            heap: OnceLock::new(),
            driver,
            cache: options.cache.clone(),
            watcher: Watcher(options.watch.clone()),
        })
    }

    fn heap(&self) -> Result<&Arc<Heap<StreamOf<D>>>> {
        D::Session::check_process()?;
        if let Some(heap) = self.heap.get() {
            return Ok(heap);
        }
        let heap = Heap::new(self.driver.stream(&self.watcher)?, &self.info().target, self.driver.memory_bytes());
        Ok(self.heap.get_or_init(|| heap))
    }

    /// A crash from here on is the build's, and no queued kernel's.
    fn heap_before_build(&self) -> Result<&Arc<Heap<StreamOf<D>>>> {
        self.heap().inspect(|heap| {
            if self.watcher.is_set() {
                heap.settle();
            }
        })
    }

    fn build_plan(&self, plan: &Plan, progress: Progress) -> Result<(D::Session, Stats)> {
        if let Some(last) = plan.kernels.len().checked_sub(1) {
            self.watcher.building(0, last);
        }
        self.driver.build(plan, progress, &self.watcher).map_err(|error| {
            let mut error = error.with_nodes(plan);
            if let Error::Build(failure) = &mut error
                && let Ok(recipe) = self.driver.recipe(plan)
            {
                failure.record(self.info(), &recipe, &self.cache);
            }
            error
        })
    }
}

impl<D: Driver> Device for Local<D> {
    fn info(&self) -> &DeviceInfo {
        self.driver.info()
    }

    fn load(&self, plan: Plan, progress: Progress) -> Result<Box<dyn Executable>> {
        let heap = self.heap_before_build()?;
        let target = &self.info().target;
        let limits = Limits::new(target, self.driver.memory_bytes());
        validate(&plan, target, self.driver.max_arguments()).map_err(|error| error.with_nodes(&plan))?;
        limits.check_fixed_sizes(&plan)?;
        let loaded = self.build_plan(&plan, progress).and_then(|(session, stats)| {
            self.watcher.note(Activity::Copying);
            Executor::new(plan, session, heap.clone(), stats, limits, self.watcher.clone())
        });
        self.watcher.note(Activity::Idle);
        Ok(Box::new(loaded?))
    }

    #[cfg(feature = "arrays")]
    fn upload(&self, tensor: &Tensor) -> Result<Resident> {
        let tensor = tensor.clone().into();
        if StreamOf::<D>::IS_HOST { Ok(tensor) } else { self.duplicate(&tensor) }
    }

    #[cfg(feature = "arrays")]
    fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Resident> {
        self.heap()?.zeros(dtype, shape)
    }

    #[cfg(feature = "arrays")]
    fn duplicate(&self, tensor: &Resident) -> Result<Resident> {
        self.heap()?.duplicate(tensor)
    }

    #[cfg(feature = "arrays")]
    fn build(&self, sources: &Sources) -> Result<Box<dyn Program>> {
        let heap = self.heap_before_build()?.clone();
        let (kernels, prototypes) = self.driver.build_program(sources)?;
        Ok(Box::new(LocalProgram { kernels, prototypes, heap }))
    }

    #[cfg(feature = "arrays")]
    fn wait(&self) -> Result<()> {
        self.heap()?.wait()
    }

    #[cfg(feature = "arrays")]
    fn stream(&self) -> Option<u64> {
        self.heap().ok()?.stream.handle()
    }

    #[cfg(feature = "arrays")]
    unsafe fn borrow(&self, address: u64, dtype: DType, shape: &[usize], keeper: Keeper) -> Result<Resident> {
        self.heap()?.borrow(address, dtype, shape, keeper)
    }
}
