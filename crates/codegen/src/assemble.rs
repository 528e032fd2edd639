//! Joins kernels, weights and buffers into a plan.

use crate::fuse::Group;
use crate::machine::Machine;
use crate::memory::{self, Lifetime};
use crate::print::{self, Source};
use crate::storage::Storage;
use crate::template::{Argument, Emitted};
use crate::views::base;
use crate::{Error, KernelReport, Report, TensorReport};
use std::collections::HashMap;
use tensmith_graph::{Graph, Kind, NodeId, Origin};
use tensmith_plan::{Buffer, BufferId, Kernel, Launch, Plan, Role, Step, Sym, shape_text};

/// The most operators that a kernel's name mentions.
const NAME_PARTS: usize = 4;

pub fn assemble(
    mut graph: Graph,
    groups: &[Group],
    mut launches: Vec<Emitted>,
    storage: &Storage,
    machine: &Machine,
) -> Result<(Plan, Report), Error> {
    let mut report = Report { graph: graph.to_string(), kernels: Vec::new() };
    let mut plan = Plan {
        target: machine.target.clone(),
        signature: graph.signature.clone(),
        buffers: Vec::new(),
        kernels: Vec::new(),
        steps: Vec::new(),
        faults: crate::template::faults(&graph),
        code: Vec::new(),
    };
    let mut last_use: HashMap<NodeId, usize> = HashMap::new();
    for (step, group) in groups.iter().enumerate() {
        last_use.extend(group.reads.iter().chain([&group.root]).map(|&node| (node, step)));
    }
    let mut homes = place_tensors(&graph, groups, &last_use, storage, machine, &mut plan.buffers);
    let mut known: HashMap<Source, usize> = HashMap::new();
    for (step, (group, launch)) in groups.iter().zip(launches.drain(..)).enumerate() {
        let mut buffers = Vec::new();
        for argument in launch.arguments {
            if !homes.contains_key(&argument) {
                plan.buffers.push(buffer_for(&argument, &graph)?);
                homes.insert(argument.clone(), plan.buffers.len() - 1);
            }
            buffers.push(homes[&argument]);
        }
        for &read in group.reads.iter().filter(|read| last_use[read] == step) {
            // The plan now holds all that is needed of these weights, so the model is in memory only once.
            if matches!(graph[read].kind, Kind::Constant(_)) {
                graph.nodes[read].kind = Kind::Iota(Sym::default());
            }
        }
        for need in launch.requirements {
            if !plan.signature.requirements.contains(&need) {
                plan.signature.requirements.push(need);
            }
        }

        let origins = origins(&graph, group);
        let kernel = *known.entry(print::print(&launch.kernel, machine.target.backend)).or_insert_with_key(|source| {
            let root = &graph[group.root];
            let result = format!("{} {}", shape_text(&root.shape), storage.dtypes[group.root]);
            let (name, source) = label(source, &origins, &result, plan.kernels.len());
            let (group_size, local_bytes) = (launch.kernel.group_size as u32, launch.kernel.local_bytes() as u64);
            let wide = launch.kernel.wide;
            plan.kernels.push(Kernel { name, source, group_size, local_bytes, wide, images: Vec::new() });
            plan.kernels.len() - 1
        });
        let nodes =
            origins.iter().map(|origin| format!("{} {}", origin.operator, origin.name).trim_end().into()).collect();
        let scalars = launch.kernel.dims.iter().map(|&dim| Sym::dim(dim)).collect();
        plan.steps.push(Step::Launch(Launch { kernel, buffers, scalars, groups: launch.kernel.groups, nodes }));

        let node = group.root;
        let (shape, order) = (graph[node].shape.clone(), storage.layouts.orders[node].clone());
        let (buffer, last_use) = (homes[&Argument::Tensor(node)], last_use[&node]);
        let result = TensorReport { node, dtype: storage.dtypes[node], shape, order, buffer, last_use };
        let (template, schedule, stored_because) =
            (launch.template.into(), launch.schedule, group.stored_because.into());
        report.kernels.push(KernelReport { template, schedule, is_tuned: false, stored_because, result });
    }
    Ok((plan, report))
}

/// Adds the buffers of inputs, outputs and intermediates, and says where each lives.
fn place_tensors(
    graph: &Graph,
    groups: &[Group],
    last_use: &HashMap<NodeId, usize>,
    storage: &Storage,
    machine: &Machine,
    buffers: &mut Vec<Buffer>,
) -> HashMap<Argument, BufferId> {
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

fn buffer_for(argument: &Argument, graph: &Graph) -> Result<Buffer, Error> {
    let tensor = match argument {
        Argument::Status => return Ok(Buffer { role: Role::Status, bytes: 4.into() }),
        Argument::Packed(packing) => packing.apply(graph)?,
        Argument::Tensor(node) => match &graph[*node].kind {
            Kind::Constant(tensor) => tensor.clone(),
            _ => return Err(Error(format!("internal error: a kernel reads %{node}, which is not stored"))),
        },
    };
    Ok(Buffer { bytes: tensor.bytes().len().into(), role: Role::Constant(tensor) })
}

/// The model's nodes behind a kernel, each once.
fn origins(graph: &Graph, group: &Group) -> Vec<std::sync::Arc<Origin>> {
    let mut origins = Vec::new();
    // Equal broadcasts of one literal were merged, so their origin may be any of their users.
    let is_own = |node: &&NodeId| {
        **node == group.root || !matches!(graph[base(graph, **node)].kind, Kind::Constant(_) | Kind::Iota(_))
    };
    for origin in group.nodes.iter().filter(is_own).filter_map(|&node| graph[node].origin.clone()) {
        if !origins.contains(&origin) {
            origins.push(origin);
        }
    }
    origins
}

/// A kernel's name and its whole source. Of the model's text, only the letters and digits of operators get in.
fn label(source: &Source, origins: &[std::sync::Arc<Origin>], result: &str, number: usize) -> (String, String) {
    let letters = |origin: &Origin| origin.operator.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    let operators: Vec<String> = origins.iter().map(|origin| letters(origin)).collect();
    let mut parts: Vec<String> = Vec::new();
    for part in operators.iter().map(|operator| operator.to_lowercase()) {
        if part.starts_with(char::is_alphabetic) && !parts.contains(&part) && parts.len() < NAME_PARTS {
            parts.push(part);
        }
    }
    let name = format!("{}_{number}", if parts.is_empty() { "compute".into() } else { parts.join("_") });
    let comment = if operators.is_empty() { result.into() } else { format!("{}: {result}", operators.join(", ")) };
    let text = format!("{}\n// {comment}\n{}", source.prelude, source.function.replace(print::NAME, &name));
    (name, text)
}
