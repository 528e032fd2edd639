//! Turns the schedule of a graph's stored nodes into the flow of a plan.

use tensmith_graph::NodeId;
use tensmith_plan::{BufferId, Flow, Requirement};

/// `starts` has the first step of each position in the schedule, and then the end. `needs` has, by position, the
/// requirements that could not be checked before the run.
pub fn place(
    flow: Vec<Flow>,
    starts: &[usize],
    needs: &[&[Requirement]],
    home: impl Fn(NodeId) -> BufferId,
) -> Vec<Flow> {
    let (mut placed, mut places) = (Vec::new(), Vec::new());
    for mut instruction in flow {
        places.push(placed.len());
        match &mut instruction {
            Flow::Run(run) => {
                let mut seen = std::collections::HashSet::new();
                let all = needs[run.clone()].iter().copied().flatten();
                placed.extend(all.filter(|need| seen.insert((&need.low, &need.high))).cloned().map(Flow::Require));
                *run = starts[run.start]..starts[run.end];
            }
            Flow::Read { buffer, .. } => *buffer = home(*buffer),
            Flow::Copy { from, to, .. } => (*from, *to) = (home(*from), home(*to)),
            Flow::Set(_) | Flow::Require(_) | Flow::Jump { .. } => {}
        }
        placed.push(instruction);
    }
    places.push(placed.len());
    for instruction in &mut placed {
        if let Flow::Jump { to, .. } = instruction {
            *to = places[*to];
        }
    }
    placed
}
