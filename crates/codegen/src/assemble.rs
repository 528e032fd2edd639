//! Joins kernels, weights and buffers into a plan.

use crate::fuse::Group;
use crate::label::{images, label, node_names};
use crate::memory::{self, Lifetime};
use crate::packer::Packer;
use crate::print::{self, Source};
use crate::template::{Argument, Emitted};
use crate::{Error, Fused, KernelReport, Report, TensorReport};
use std::collections::{HashMap, HashSet};
use tensmith_graph::{Graph, Kind, NodeId, Schedule};
use tensmith_plan::{Buffer, BufferId, Image, Launch, Plan, Role, Signature, Step, Sym};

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

/// Each group has one or more launches, which are its stages or its variants for different sizes. They are emitted
/// a group at a time, as holding every kernel's IR would take most of a large model's memory and slow each allocation.
pub fn assemble(
    mut fused: Fused,
    mut emit: impl FnMut(&Fused, &Group) -> Result<Vec<Emitted>, Error>,
) -> Result<(Plan, Report), Error> {
    let mut report = Report { graph: fused.graph.to_string(), ..Report::default() };
    let mut plan = empty_plan(&fused, fused.graph.signature.clone());
    let (numbers, schedule) = schedule(&fused);
    let readers =
        fused.groups.iter().enumerate().flat_map(|(number, group)| group.reads.iter().map(move |&read| (read, number)));
    let last_reader: HashMap<NodeId, usize> = readers.collect();
    let mut homes = place_tensors(&fused, &schedule, &mut plan.buffers);
    // By group: its launches, and the requirements that have to wait for the run to reach it.
    let (mut made, mut late) = (vec![Vec::new(); fused.groups.len()], vec![Vec::new(); fused.groups.len()]);
    let mut required: HashSet<_> =
        plan.signature.requirements.iter().map(|need| (need.low.clone(), need.high.clone())).collect();
    let mut known: HashMap<(Source, Vec<Image>), usize> = HashMap::new();
    let mut packer = Packer::default();
    for number in 0..fused.groups.len() {
        let (Fused { graph, storage, .. }, group) = (&fused, &fused.groups[number]);
        for launch in emit(&fused, group)? {
            let mut buffers = Vec::new();
            for argument in launch.arguments {
                if !homes.contains_key(&argument) {
                    match &argument {
                        Argument::Packed(packing) => packer.start(packing, graph, &mut plan.buffers)?,
                        _ => plan.buffers.push(buffer_for(&argument, graph)?),
                    }
                    homes.insert(argument.clone(), plan.buffers.len() - 1);
                }
                buffers.push(homes[&argument]);
            }
            for need in launch.requirements {
                if !plan.signature.gives(&need.low) {
                    late[number].push(need);
                } else if required.insert((need.low.clone(), need.high.clone())) {
                    plan.signature.requirements.push(need);
                }
            }

            let key = (print::print(&launch.kernel, plan.target.backend), images(&launch.kernel));
            let kernel = *known.entry(key).or_insert_with_key(|(source, _)| {
                plan.kernels.push(label(&fused, group, &launch.kernel, source, plan.kernels.len()));
                plan.kernels.len() - 1
            });
            let scalars = launch.kernel.dims.clone();
            let (groups, nodes) = (launch.kernel.groups, node_names(graph, group));
            let step = Step::Launch(Launch { kernel, buffers, scalars, groups, nodes });

            let node = group.root;
            let (shape, order) = (graph[node].shape.clone(), storage.layouts.orders[node].clone());
            let buffer = homes[&Argument::Tensor(node)];
            let account = KernelReport {
                template: launch.template.into(),
                schedule: launch.schedule,
                is_tuned: launch.is_tuned,
                stored_because: group.stored_because.into(),
                result: TensorReport { node, dtype: storage.dtypes[node], shape, order, buffer, last_use: 0 },
            };
            made[number].push((step, account));
        }
        for &read in fused.groups[number].reads.iter().filter(|read| last_reader[read] == number) {
            // The plan now holds all that is needed of these weights, so the model is in memory only once.
            if matches!(fused.graph[read].kind, Kind::Constant(_)) {
                fused.graph.nodes[read].kind = Kind::Iota(Sym::default());
            }
        }
    }
    packer.finish(&mut plan.buffers)?;
    (plan.steps, report.kernels) = schedule.order.iter().flat_map(|root| made[numbers[root]].iter().cloned()).unzip();
    // The first step of each position in the schedule, and then the end.
    let mut starts = vec![0];
    schedule.order.iter().for_each(|root| starts.push(starts[starts.len() - 1] + made[numbers[root]].len()));
    for KernelReport { result, .. } in &mut report.kernels {
        result.last_use = starts[(*life(&schedule, result.node).end() + 1).min(starts.len() - 1)].saturating_sub(1);
    }
    let needs: Vec<_> = schedule.order.iter().map(|root| &late[numbers[root]][..]).collect();
    plan.flow = crate::flow::place(schedule.flow, &starts, &needs, |node| homes[&Argument::Tensor(node)]);
    Ok((plan, report))
}

/// The group of each stored node, and when each is launched.
fn schedule(Fused { graph, groups, .. }: &Fused) -> (HashMap<NodeId, usize>, Schedule) {
    let numbers: HashMap<_, _> = groups.iter().enumerate().map(|(number, group)| (group.root, number)).collect();
    let reads = |node| numbers.get(&node).map(|&number| &groups[number].reads[..]);
    let schedule = Schedule::new(graph, graph.signature.outputs.len(), &reads);
    (numbers, schedule)
}

fn life(schedule: &Schedule, node: NodeId) -> std::ops::RangeInclusive<usize> {
    schedule.lives[node].clone().unwrap_or(0..=0)
}

/// A sibling is written along with its input, and may be read for as long as that is.
fn occupied(graph: &Graph, schedule: &Schedule, node: NodeId) -> std::ops::RangeInclusive<usize> {
    let writer = if let Kind::Sibling(_) = graph[node].kind { graph[node].inputs[0] } else { node };
    let (own, writer) = (life(schedule, node), life(schedule, writer));
    *writer.start()..=*own.end().max(writer.end())
}

/// Adds the buffers of inputs, outputs and intermediates, and says where each lives.
fn place_tensors(fused: &Fused, schedule: &Schedule, buffers: &mut Vec<Buffer>) -> HashMap<Argument, BufferId> {
    let Fused { graph, groups, storage, machine, .. } = fused;
    let bytes = |node: NodeId| graph[node].elements() * storage.dtypes[node].size();
    let mut homes = HashMap::new();
    for (i, port) in graph.signature.inputs.iter().enumerate() {
        buffers.push(Buffer { role: Role::Input(i), bytes: Sym::product(&port.shape) * port.dtype.size() });
    }
    for (id, node) in graph.nodes.iter().enumerate() {
        if let Kind::Input(i) = node.kind {
            homes.insert(Argument::Tensor(id), i);
        } else if let Kind::Variable(_) = node.kind {
            homes.insert(Argument::Tensor(id), buffers.len());
            buffers.push(Buffer { role: Role::Scratch, bytes: bytes(id) });
        }
    }
    for (i, &output) in graph.outputs[..graph.signature.outputs.len()].iter().enumerate() {
        homes.insert(Argument::Tensor(output), buffers.len());
        buffers.push(Buffer { role: Role::Output(i), bytes: bytes(output) });
    }
    let inner: Vec<_> =
        groups.iter().map(|group| group.root).filter(|&root| !homes.contains_key(&Argument::Tensor(root))).collect();
    let lifetimes: Vec<_> =
        inner.iter().map(|&root| Lifetime { bytes: bytes(root), steps: occupied(graph, schedule, root) }).collect();
    let (sizes, shared) = memory::share(&lifetimes, machine);
    homes.extend(inner.iter().zip(shared).map(|(&root, home)| (Argument::Tensor(root), buffers.len() + home)));
    buffers.extend(sizes.into_iter().map(|bytes| Buffer { role: Role::Scratch, bytes }));
    homes
}

pub fn buffer_for(argument: &Argument, graph: &Graph) -> Result<Buffer, Error> {
    let tensor = match argument {
        Argument::Scratch { dtype, len, .. } => return Ok(Buffer { role: Role::Scratch, bytes: len * dtype.size() }),
        Argument::Status => return Ok(Buffer { role: Role::Status, bytes: 4.into() }),
        Argument::Packed(packing) | Argument::Plane(packing) => packing.apply(graph)?,
        Argument::Tensor(node) => match &graph[*node].kind {
            Kind::Constant(tensor) => tensor.clone(),
            _ => return Err(Error(format!("internal error: a kernel reads %{node}, which is not stored"))),
        },
    };
    Ok(Buffer { bytes: tensor.bytes().len().into(), role: Role::Constant(tensor) })
}
