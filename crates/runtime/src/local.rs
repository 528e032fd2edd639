//! A driver in this process, as a device.

use crate::driver::{Driver, Session};
use crate::executor::Executor;
use crate::layout::Limits;
use crate::validate::validate;
use crate::watch::Watcher;
use crate::{Activity, Cache, Device, DeviceInfo, Error, Executable, Options, Progress, Result, Stats};
use std::sync::Arc;
use tensmith_plan::Plan;

pub(crate) struct Local<D> {
    driver: D,
    cache: Cache,
    watcher: Watcher,
}

impl<D: Driver> Local<D> {
    pub fn device(driver: D, options: &Options) -> Arc<dyn Device> {
        Arc::new(Self { driver, cache: options.cache.clone(), watcher: Watcher(options.watch.clone()) })
    }

    fn build(&self, plan: &Plan, progress: Progress) -> Result<(D::Session, Stats)> {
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
        D::Session::check_process()?;
        let target = &self.info().target;
        let limits = Limits::new(target, self.driver.memory_bytes());
        validate(&plan, target, self.driver.max_arguments()).map_err(|error| error.with_nodes(&plan))?;
        limits.check_fixed_sizes(&plan)?;
        let loaded = self.build(&plan, progress).and_then(|(session, stats)| {
            self.watcher.note(Activity::Copying);
            Executor::new(plan, session, stats, limits, self.watcher.clone())
        });
        self.watcher.note(Activity::Idle);
        Ok(Box::new(loaded?))
    }
}
