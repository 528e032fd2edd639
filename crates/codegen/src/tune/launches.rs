//! Emits a group's kernels by the schedules that were tuned or pinned for it, and by the defaults where there are none.

use super::keys::{dims_of, kernel_key, machine_for};
use super::{PINNED, Tuned};
use crate::assemble::describe;
use crate::fuse::Group;
use crate::kernel::one_if;
use crate::template::{self, Emitted};
use crate::{Error, Fused, Report, Schedule};
use std::collections::BTreeSet;
use tensmith_plan::Sym;

/// A staged group has its stages. Any other has a kernel for each tuned bucket and the default for all other sizes,
/// and at any size all but one of those have no groups. A schedule that does not apply adds a note.
pub fn launches(fused: &Fused, group: &Group, tuned: &Tuned, report: &mut Report) -> Result<Vec<Emitted>, Error> {
    if template::is_staged(&fused.graph, group) {
        return template::emit_stages(fused, group);
    }
    if let Some((_, pins)) = tuned.get(PINNED).and_then(|entries| entries.last())
        && let Some(emitted) = pinned(fused, group, pins)?
    {
        report.keys.insert(PINNED.into());
        return Ok(vec![emitted]);
    }
    let found = (!tuned.is_empty()).then(|| tuned.get_key_value(&kernel_key(fused, group))).flatten();
    report.keys.extend(found.map(|(key, _)| key.clone()));
    let (entries, notes) = (found.map(|(_, entries)| entries), &mut report.notes);
    let (dims, mut variants, mut elsewhere) = (dims_of(&fused.graph, group), Vec::new(), Sym::from(1));
    let mut seen = BTreeSet::new();
    for (bucket, schedule) in entries.into_iter().flatten().rev().filter(|(bucket, _)| seen.insert(bucket)) {
        let is_bucket = bucket.len() == dims.len() && bucket.iter().all(|top| top.is_power_of_two() && *top < 1 << 62);
        let emit = || template::emit(fused, group, &machine_for(fused, group, bucket), schedule);
        let Some(mut emitted) = is_bucket.then(emit).transpose()?.flatten() else {
            let note = misfit(schedule, &describe(fused, group)).0;
            notes.extend((!notes.contains(&note)).then_some(note));
            continue;
        };
        let within = |(&dim, &top): (&usize, &u64)| {
            one_if(Sym::dim(dim) - (top / 2 + 1) as i64) * one_if(Sym::from(top as i64) - Sym::dim(dim))
        };
        let inside = Sym::product(&dims.iter().zip(bucket).map(within).collect::<Vec<_>>());
        emitted.kernel.groups = &emitted.kernel.groups * &inside;
        emitted.is_tuned = true;
        elsewhere = elsewhere - inside;
        variants.push(emitted);
    }
    if !elsewhere.is(0) {
        let emitted = template::emit(fused, group, &fused.machine, &Schedule::new())?;
        let mut emitted = emitted.ok_or_else(|| misfit(&Schedule::new(), &describe(fused, group)))?;
        emitted.kernel.groups = &emitted.kernel.groups * elsewhere;
        variants.push(emitted);
    }
    Ok(variants)
}

/// The kernel with these values, if any of its schedules has them. The other knobs move as little as they must.
fn pinned(fused: &Fused, group: &Group, pins: &Schedule) -> Result<Option<Emitted>, Error> {
    let emit = |schedule: &Schedule| template::emit(fused, group, &fused.machine, schedule);
    if let Some(emitted) = emit(pins)? {
        return Ok(Some(emitted));
    }
    let mut space = template::space(fused, group, &fused.machine);
    space.retain(|schedule| pins.iter().all(|(name, value)| schedule.get(name) == Some(value)));
    if space.is_empty() {
        return Ok(None);
    }
    let usual = emit(&Schedule::new())?.map(|emitted| emitted.knobs).unwrap_or_default();
    let distance = |schedule: &&Schedule| -> f64 {
        let ratios =
            schedule.iter().filter_map(|(name, &value)| Some((value + 1) as f64 / (usual.get(name)? + 1) as f64));
        ratios.map(|ratio| ratio.ln().abs()).sum()
    };
    space.iter().min_by(|a, b| distance(a).total_cmp(&distance(b))).map_or(Ok(None), emit)
}

pub fn misfit(schedule: &Schedule, label: &str) -> Error {
    Error(format!("the schedule {schedule:?} does not apply to the kernel of {label}"))
}
