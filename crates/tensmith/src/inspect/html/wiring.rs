//! Which box of the diagram reads which, found by following what each buffer holds through a run.

use crate::inspect::Inspection;
use std::collections::HashMap;
use tensmith_plan::Flow;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Input(usize),
    Launch(usize),
    /// A node that branches or loops have assigned to. After a loop it stands a second time, so no edge runs up.
    Assigned(usize),
    Output(usize),
}

/// Each part, and the earlier ones that it reads.
type Parts = Vec<(Part, Vec<usize>)>;

enum Held {
    Part(usize),
    /// Of these parts, and not read since.
    Copies(Vec<usize>),
}

#[derive(Default)]
struct Wiring {
    parts: Parts,
    buffers: HashMap<usize, Held>,
}

pub fn parts(inspection: &Inspection) -> Parts {
    let (mut wiring, buffers) = (Wiring::default(), inspection.memory.buffers.iter().enumerate());
    let ports: HashMap<_, _> =
        buffers.filter_map(|(id, buffer)| Some(((buffer.role.as_str(), buffer.name.as_ref()?), id))).collect();
    for (number, port) in inspection.inputs.iter().enumerate() {
        wiring.add(Part::Input(number), Vec::new(), ports.get(&("input", &port.name)).copied());
    }
    let straight = [Flow::Run(0..inspection.kernels.len())];
    for instruction in if inspection.flow.is_empty() { &straight } else { &inspection.flow[..] } {
        match instruction {
            Flow::Run(steps) => {
                steps.clone().take(inspection.kernels.len()).for_each(|at| wiring.launch(inspection, at))
            }
            Flow::Copy { from, to, .. } => wiring.copy(*from, *to),
            _ => {}
        }
    }
    for (number, port) in inspection.outputs.iter().enumerate() {
        let read = ports.get(&("output", &port.name)).map(|&buffer| wiring.held(buffer));
        wiring.add(Part::Output(number), read.unwrap_or_default(), None);
    }
    wiring.parts
}

impl Wiring {
    fn add(&mut self, part: Part, read: Vec<usize>, buffer: Option<usize>) {
        self.buffers.extend(buffer.map(|buffer| (buffer, Held::Part(self.parts.len()))));
        self.parts.push((part, read));
    }

    fn held(&self, buffer: usize) -> Vec<usize> {
        match self.buffers.get(&buffer) {
            Some(Held::Part(part)) => vec![*part],
            Some(Held::Copies(parts)) => parts.clone(),
            None => Vec::new(),
        }
    }

    /// Either branch may have made the copy that is read, so they add up.
    fn copy(&mut self, from: usize, to: usize) {
        let mut parts = self.held(from);
        if let Some(Held::Copies(before)) = self.buffers.get(&to) {
            parts.extend(before);
        }
        parts.sort_unstable();
        parts.dedup();
        self.buffers.insert(to, Held::Copies(parts));
    }

    fn launch(&mut self, inspection: &Inspection, number: usize) {
        let Some(report) = inspection.reports.get(number).filter(|_| number < inspection.kernels.len()) else { return };
        let mut read = Vec::new();
        for operand in report.work.iter().flat_map(|work| &work.reads) {
            let Some(buffer) = operand.buffer else { continue };
            if let Some(Held::Copies(parts)) = self.buffers.get(&buffer) {
                self.add(Part::Assigned(operand.node), parts.clone(), Some(buffer));
            }
            read.extend(self.held(buffer));
        }
        // An earlier stage of the same result.
        if number > 0 && inspection.reports[number - 1].result.node == report.result.node {
            read.extend(self.held(report.result.buffer));
        }
        self.add(Part::Launch(number), read, Some(report.result.buffer));
    }
}
