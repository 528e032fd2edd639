//! Builds kernels on all cores.

use crate::cache::Origin;
use crate::watch::Watcher;
use crate::{Progress, Result, Stats, host};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;
use tensmith_plan::Kernel;

/// NVRTC recurses deeply on the thread that calls it.
const STACK_BYTES: usize = 16 << 20;

/// Gives the results in the kernels' order. After a failure no more builds start.
pub(crate) fn build_each<T: Send>(
    kernels: &[Kernel],
    progress: Progress,
    watcher: &Watcher,
    build: impl Fn(&Kernel) -> Result<(T, Origin)> + Sync,
) -> Result<(Vec<T>, Stats)> {
    // Longest first, so that the cores finish together.
    let mut order: Vec<_> = (0..kernels.len()).collect();
    order.sort_by_key(|&index| Reverse(kernels[index].source.len()));
    let waiting = Mutex::new(order.into_iter());
    let finished = Mutex::new(Vec::with_capacity(kernels.len()));

    let building = Mutex::new(BTreeSet::new());
    let mark = |index: usize, begun: bool| {
        let mut building = host::lock(&building);
        _ = if begun { building.insert(index) } else { building.remove(&index) };
        if let (Some(&first), Some(&last)) = (building.first(), building.last()) {
            watcher.building(first, last);
        }
    };

    let next = || host::lock(&waiting).next();
    let work = || {
        while let Some(index) = next() {
            mark(index, true);
            let result = build(&kernels[index]);
            mark(index, false);
            if result.is_err() {
                *host::lock(&waiting) = Default::default();
            }
            let mut finished = host::lock(&finished);
            finished.push((index, result));
            progress(finished.len(), kernels.len());
        }
    };
    progress(0, kernels.len());
    thread::scope(|scope| {
        let spawn = |_: &usize| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).is_ok();
        if (0..host::cores().min(kernels.len())).filter(spawn).count() == 0 {
            work();
        }
    });

    let mut finished = std::mem::take(&mut *host::lock(&finished));
    finished.sort_by_key(|(index, _)| *index);
    let (built, origins): (Vec<_>, Vec<_>) = finished.into_iter().map(|(_, result)| result).collect::<Result<_>>()?;
    let cached = origins.iter().filter(|&&origin| origin == Origin::Cached).count();
    Ok((built, Stats { built: kernels.len() - cached, cached }))
}
