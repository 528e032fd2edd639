//! Joins kernels, weights and buffers into a plan.

mod buffers;
mod flow;
mod label;
mod memory;
mod packer;
mod work;

pub use buffers::buffer_for;
pub use label::{describe, label, node_names};

use crate::fuse::Group;
use crate::print::{self, Source};
use crate::template::{Argument, Emitted};
use crate::tune::{self, Tuned};
use crate::{Error, Fused, KernelReport, Report, TensorReport, kernel};
use buffers::{Homes, life};
use packer::Packer;
use std::collections::{HashMap, HashSet};
use tensmith_graph::{Graph, Kind, NodeId, Schedule};
use tensmith_plan::{BufferId, Image, Launch, Plan, Requirement, Signature, Step, Sym};

/// A plan under way, and what it holds already, so that nothing is added twice.
struct Assembly {
    plan: Plan,
    homes: Homes,
    kernels: HashMap<(Source, Vec<Image>), usize>,
    required: HashSet<(Sym, Sym)>,
    packer: Packer,
}

/// What a group adds to the run. Its launches are its stages, or its variants for different sizes.
#[derive(Default)]
struct Launches {
    steps: Vec<(Step, KernelReport)>,
    /// The requirements that have to wait for the run to reach the group.
    late: Vec<Requirement>,
}

/// Kernels are emitted a group at a time, as holding every kernel's IR would take most of a large model's memory and
/// slow each allocation.
pub fn assemble(mut fused: Fused, tuned: &Tuned) -> Result<(Plan, Report), Error> {
    let mut report = Report { graph: fused.graph.to_string(), ..Report::default() };
    let (numbers, schedule) = schedule(&fused);
    let readers =
        fused.groups.iter().enumerate().flat_map(|(number, group)| group.reads.iter().map(move |&read| (read, number)));
    let last_reader: HashMap<NodeId, usize> = readers.collect();
    let (mut assembly, mut made) = (Assembly::new(&fused, &schedule), Vec::new());
    for (number, group) in fused.groups.iter().enumerate() {
        let emitted = tune::launches(&fused, group, tuned, &mut report)?;
        made.push(assembly.add(&fused, group, emitted)?);
        for &read in group.reads.iter().filter(|read| last_reader[read] == number) {
            // The plan now holds all that is needed of these weights, so the model is in memory only once.
            if matches!(fused.graph[read].kind, Kind::Constant(_)) {
                fused.graph.nodes[read].kind = Kind::Iota(Sym::default());
            }
        }
    }
    let Assembly { mut plan, homes, packer, .. } = assembly;
    packer.finish(&mut plan.buffers)?;

    let in_order: Vec<&Launches> = schedule.order.iter().map(|root| &made[numbers[root]]).collect();
    (plan.steps, report.kernels) = in_order.iter().flat_map(|group| group.steps.iter().cloned()).unzip();
    // The first step of each position in the schedule, and then the end.
    let mut starts = vec![0];
    in_order.iter().for_each(|group| starts.push(starts[starts.len() - 1] + group.steps.len()));
    for KernelReport { result, .. } in &mut report.kernels {
        result.last_use = starts[(*life(&schedule, result.node).end() + 1).min(starts.len() - 1)].saturating_sub(1);
    }
    let needs: Vec<_> = in_order.iter().map(|group| &group.late[..]).collect();
    plan.flow = flow::place(schedule.flow, &starts, &needs, |node| homes[&Argument::Tensor(node)]);
    Ok((plan, report))
}

pub fn empty_plan(fused: &Fused, signature: Signature) -> Plan {
    let (target, faults) = (fused.machine.target.clone(), crate::template::faults(fused));
    Plan {
        target,
        signature,
        buffers: Vec::new(),
        kernels: Vec::new(),
        steps: Vec::new(),
        flow: Vec::new(),
        faults,
        code: Vec::new(),
    }
}

/// The group of each stored node, and when each is launched.
fn schedule(Fused { graph, groups, .. }: &Fused) -> (HashMap<NodeId, usize>, Schedule) {
    let numbers: HashMap<_, _> = groups.iter().enumerate().map(|(number, group)| (group.root, number)).collect();
    let reads = |node| numbers.get(&node).map(|&number| &groups[number].reads[..]);
    let schedule = Schedule::new(graph, graph.signature.outputs.len(), &reads);
    (numbers, schedule)
}

impl Assembly {
    fn new(fused: &Fused, schedule: &Schedule) -> Self {
        let mut plan = empty_plan(fused, fused.graph.signature.clone());
        let homes = buffers::place_tensors(fused, schedule, &mut plan.buffers);
        let required = plan.signature.requirements.iter().map(|need| (need.low.clone(), need.high.clone())).collect();
        Self { plan, homes, kernels: HashMap::new(), required, packer: Packer::default() }
    }

    fn add(&mut self, fused: &Fused, group: &Group, emitted: Vec<Emitted>) -> Result<Launches, Error> {
        let (Fused { graph, storage, .. }, node, mut launches) = (fused, group.root, Launches::default());
        for Emitted { kernel, arguments, requirements, template, schedule, is_tuned, .. } in emitted {
            let buffers = arguments.into_iter().map(|argument| self.home(argument, graph)).collect::<Result<_, _>>()?;
            for need in requirements {
                if !self.plan.signature.gives(&need.low) {
                    launches.late.push(need);
                } else if self.required.insert((need.low.clone(), need.high.clone())) {
                    self.plan.signature.requirements.push(need);
                }
            }
            let (number, nodes) = (self.number(fused, group, &kernel), node_names(graph, group));
            let launch = Launch { kernel: number, buffers, scalars: kernel.dims, groups: kernel.groups, nodes };

            let (shape, order) = (graph[node].shape.clone(), storage.layouts.orders[node].clone());
            let buffer = self.homes[&Argument::Tensor(node)];
            let result = TensorReport { node, dtype: storage.dtypes[node], shape, order, buffer, last_use: 0 };
            let (template, stored_because) = (template.into(), group.stored_because.into());
            let work = Some(work::describe(fused, group, &self.homes));
            let account = KernelReport { template, schedule, is_tuned, stored_because, result, work };
            launches.steps.push((Step::Launch(launch), account));
        }
        Ok(launches)
    }

    /// The argument's buffer, which is added when it is first asked for.
    fn home(&mut self, argument: Argument, graph: &Graph) -> Result<BufferId, Error> {
        if let Some(&home) = self.homes.get(&argument) {
            return Ok(home);
        }
        let home = self.plan.buffers.len();
        match &argument {
            Argument::Packed(packing) => self.packer.start(packing, graph, &mut self.plan.buffers)?,
            _ => self.plan.buffers.push(buffer_for(&argument, graph)?),
        }
        self.homes.insert(argument, home);
        Ok(home)
    }

    /// The kernel's number in the plan. Those that print alike and take the same images share one.
    fn number(&mut self, fused: &Fused, group: &Group, kernel: &kernel::Kernel) -> usize {
        let (key, all) =
            ((print::print(kernel, self.plan.target.backend), label::images(kernel)), &mut self.plan.kernels);
        *self.kernels.entry(key).or_insert_with_key(|(source, _)| {
            all.push(label(fused, group, kernel, source, all.len()));
            all.len() - 1
        })
    }
}
