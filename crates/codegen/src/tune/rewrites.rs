//! The one choice that is made for a whole model and not for a kernel: the tiles of Winograd's method.

use super::keys::{hash, numbered_dims};
use super::{Site, Tuned};
use crate::lower::winograd;
use crate::machine::Machine;
use crate::{Precision, Schedule};
use tensmith_graph::Graph;
use tensmith_plan::Target;

/// The knob: the largest side of Winograd's tiles, or zero for none.
const WINOGRAD: &str = "winograd";

/// The choice of rewrites, if the model has any to choose: its site, its default and its space. A trial is the whole
/// model, compiled with that schedule. It changes the kernels, so it is to be tuned before them.
pub fn rewrites(graph: &Graph, target: &Target, precision: Precision) -> Option<(Site, Schedule, Vec<Schedule>)> {
    let machine = Machine::new(target, precision, &graph.signature);
    let (key, largest) = (rewrites_key(graph, &machine)?, winograd::largest_tile(&machine));
    let site = Site { key, label: "Winograd convolutions".into(), group: usize::MAX, ..Site::default() };
    let schedule = |side: usize| Schedule::from([(WINOGRAD.into(), side)]);
    Some((site, schedule(winograd::default_tile(&machine)), (0..=largest).step_by(2).map(schedule).collect()))
}

fn rewrites_key(graph: &Graph, machine: &Machine) -> Option<String> {
    let largest = winograd::largest_tile(machine);
    let affected = graph.nodes.iter().filter(|node| winograd::tile_for(graph, node, machine, largest).is_some());
    let spaces: Vec<_> = affected.map(|node| numbered_dims(graph).shape_text(&node.space())).collect();
    (!spaces.is_empty()).then(|| hash(&format!("{WINOGRAD}\n{}", spaces.join("\n"))))
}

pub fn winograd_tile(graph: &Graph, machine: &Machine, tuned: &Tuned) -> usize {
    let chosen = || tuned.get(&rewrites_key(graph, machine)?)?.last()?.1.get(WINOGRAD).copied();
    chosen().map_or(winograd::default_tile(machine), |side| side.min(winograd::largest_tile(machine)))
}
