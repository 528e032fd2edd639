//! Runs the templates that take several launches: sorts, scatters and custom operators. They always take their default
//! schedules, so the tuner passes them by.

use super::{Emitted, Emitter, Schedule, custom, emit_with, scatter, sort};
use crate::fuse::Group;
use crate::{Error, Fused};
use tensmith_graph::limits::MAX_SORTED;
use tensmith_graph::{Graph, Kind};
use tensmith_plan::Requirement;

pub fn is_staged(graph: &Graph, group: &Group) -> bool {
    match graph[group.root].kind {
        Kind::Sort | Kind::Scatter { .. } => !graph[group.root].elements().is(0),
        Kind::Custom(_) | Kind::Sibling(_) => true,
        _ => false,
    }
}

/// The launches of a staged group, in order. A sibling has none, since its input's write it.
pub fn emit_stages(fused: &Fused, group: &Group) -> Result<Vec<Emitted>, Error> {
    let (Fused { graph, machine, .. }, root) = (fused, group.root);
    let each = |template, count: usize, emit: &dyn Fn(&mut Emitter, usize) -> Option<String>| {
        let launch = |stage| {
            let emitted = emit_with(fused, group, machine, &Schedule::new(), |e| (template, emit(e, stage)))?;
            emitted.ok_or_else(|| Error(format!("internal error: stage {stage} of %{root} has no schedule")))
        };
        (0..count).map(launch).collect::<Result<Vec<_>, _>>()
    };
    let (mut stages, counted) = match &graph[root].kind {
        Kind::Sort => (each("sort", sort::stages(graph, root, machine), &sort::emit)?, graph[root].shape.last()),
        Kind::Scatter { .. } => {
            // A GPU sorts the updates, or numbers them with 32 bits.
            let updates = graph[graph[root].inputs[1]].shape.first().filter(|_| !machine.is_cpu());
            (each("scatter", scatter::stages(graph, root, machine), &scatter::emit)?, updates)
        }
        Kind::Custom(custom) => return each("custom", custom::stages(custom), &|e, i| custom::emit(e, custom, i)),
        _ => return Ok(Vec::new()),
    };
    if let Some(low) = counted.filter(|length| !length.is_at_most(MAX_SORTED)).cloned() {
        let reason = "that is the limit on the elements of a sort, and on the updates of a scatter on a GPU".into();
        stages[0].requirements.push(Requirement { low, high: MAX_SORTED.into(), reason });
    }
    Ok(stages)
}
