//! Joins kernels, weights and buffers into a plan.

use crate::label::{images, label, node_names};
use crate::memory::{self, Lifetime};
use crate::print::{self, Source};
use crate::template::{Argument, Emitted};
use crate::{Error, Fused, KernelReport, Report, TensorReport};
use std::collections::HashMap;
use tensmith_graph::{Graph, Kind, NodeId};
use tensmith_plan::{Buffer, BufferId, Image, Launch, Plan, Role, Signature, Step, Sym};

pub fn empty_plan(fused: &Fused, signature: Signature) -> Plan {
    let (target, faults) = (fused.machine.target.clone(), crate::template::faults(&fused.graph));
    Plan { target, signature, buffers: Vec::new(), kernels: Vec::new(), steps: Vec::new(), faults, code: Vec::new() }
}

/// Each group has one or more launches, which are its variants for different sizes.
pub fn assemble(mut fused: Fused, launches: Vec<Vec<Emitted>>) -> Result<(Plan, Report), Error> {
    let mut report = Report { graph: fused.graph.to_string(), ..Report::default() };
    let mut plan = empty_plan(&fused, fused.graph.signature.clone());
    let mut last_use: HashMap<NodeId, usize> = HashMap::new();
    let mut last_steps = Vec::new();
    for (number, (group, variants)) in fused.groups.iter().zip(&launches).enumerate() {
        last_use.extend(group.reads.iter().chain([&group.root]).map(|&node| (node, number)));
        last_steps.push(last_steps.last().map_or(0, |last| last + 1) + variants.len() - 1);
    }
    let mut homes = place_tensors(&fused, &last_use, &mut plan.buffers);
    let mut known: HashMap<(Source, Vec<Image>), usize> = HashMap::new();
    for (number, variants) in launches.into_iter().enumerate() {
        let (Fused { graph, storage, .. }, group) = (&fused, &fused.groups[number]);
        for launch in variants {
            let mut buffers = Vec::new();
            for argument in launch.arguments {
                if !homes.contains_key(&argument) {
                    plan.buffers.push(buffer_for(&argument, graph)?);
                    homes.insert(argument.clone(), plan.buffers.len() - 1);
                }
                buffers.push(homes[&argument]);
            }
            for need in launch.requirements {
                if !plan.signature.requirements.contains(&need) {
                    plan.signature.requirements.push(need);
                }
            }

            let key = (print::print(&launch.kernel, plan.target.backend), images(&launch.kernel));
            let kernel = *known.entry(key).or_insert_with_key(|(source, _)| {
                plan.kernels.push(label(&fused, group, &launch.kernel, source, plan.kernels.len()));
                plan.kernels.len() - 1
            });
            let scalars = launch.kernel.dims.iter().map(|&dim| Sym::dim(dim)).collect();
            let (groups, nodes) = (launch.kernel.groups, node_names(graph, group));
            plan.steps.push(Step::Launch(Launch { kernel, buffers, scalars, groups, nodes }));

            let node = group.root;
            let (shape, order) = (graph[node].shape.clone(), storage.layouts.orders[node].clone());
            let (buffer, last_use) = (homes[&Argument::Tensor(node)], last_steps[last_use[&node]]);
            report.kernels.push(KernelReport {
                template: launch.template.into(),
                schedule: launch.schedule,
                is_tuned: launch.is_tuned,
                stored_because: group.stored_because.into(),
                result: TensorReport { node, dtype: storage.dtypes[node], shape, order, buffer, last_use },
            });
        }
        for &read in fused.groups[number].reads.iter().filter(|read| last_use[read] == number) {
            // The plan now holds all that is needed of these weights, so the model is in memory only once.
            if matches!(fused.graph[read].kind, Kind::Constant(_)) {
                fused.graph.nodes[read].kind = Kind::Iota(Sym::default());
            }
        }
    }
    Ok((plan, report))
}

/// Adds the buffers of inputs, outputs and intermediates, and says where each lives.
fn place_tensors(
    fused: &Fused,
    last_use: &HashMap<NodeId, usize>,
    buffers: &mut Vec<Buffer>,
) -> HashMap<Argument, BufferId> {
    let Fused { graph, groups, storage, machine } = fused;
    let bytes = |node: NodeId| graph[node].elements() * storage.dtypes[node].size();
    let mut homes = HashMap::new();
    for (i, port) in graph.signature.inputs.iter().enumerate() {
        buffers.push(Buffer { role: Role::Input(i), bytes: Sym::product(&port.shape) * port.dtype.size() });
    }
    for (id, node) in graph.nodes.iter().enumerate() {
        if let Kind::Input(i) = node.kind {
            homes.insert(Argument::Tensor(id), i);
        }
    }
    for (i, &output) in graph.outputs.iter().enumerate() {
        homes.insert(Argument::Tensor(output), buffers.len());
        buffers.push(Buffer { role: Role::Output(i), bytes: bytes(output) });
    }
    let inner: Vec<_> =
        groups.iter().map(|group| group.root).enumerate().filter(|(_, root)| !graph.outputs.contains(root)).collect();
    let lifetimes: Vec<_> =
        inner.iter().map(|&(step, root)| Lifetime { bytes: bytes(root), steps: step..=last_use[&root] }).collect();
    let (sizes, shared) = memory::share(&lifetimes, machine);
    homes.extend(inner.iter().zip(shared).map(|(&(_, root), home)| (Argument::Tensor(root), buffers.len() + home)));
    buffers.extend(sizes.into_iter().map(|bytes| Buffer { role: Role::Scratch, bytes }));
    homes
}

pub fn buffer_for(argument: &Argument, graph: &Graph) -> Result<Buffer, Error> {
    let tensor = match argument {
        Argument::Status => return Ok(Buffer { role: Role::Status, bytes: 4.into() }),
        Argument::Packed(packing) | Argument::Plane(packing) => packing.apply(graph)?,
        Argument::Tensor(node) => match &graph[*node].kind {
            Kind::Constant(tensor) => tensor.clone(),
            _ => return Err(Error(format!("internal error: a kernel reads %{node}, which is not stored"))),
        },
    };
    Ok(Buffer { bytes: tensor.bytes().len().into(), role: Role::Constant(tensor) })
}
