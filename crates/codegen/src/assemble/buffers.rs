//! Gives each tensor, and each other argument of a kernel, its buffer in the plan.

use super::memory::{self, Lifetime};
use crate::template::Argument;
use crate::{Error, Fused};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use tensmith_graph::{Graph, Kind, NodeId, Schedule};
use tensmith_plan::{Buffer, BufferId, Role, Sym};

pub type Homes = HashMap<Argument, BufferId>;

/// From the position in the schedule that writes a node to the last that reads it.
pub fn life(schedule: &Schedule, node: NodeId) -> RangeInclusive<usize> {
    schedule.lives[node].clone().unwrap_or(0..=0)
}

/// A sibling is written along with its input, and may be read for as long as that is.
fn occupied(graph: &Graph, schedule: &Schedule, node: NodeId) -> RangeInclusive<usize> {
    let writer = if let Kind::Sibling(_) = graph[node].kind { graph[node].inputs[0] } else { node };
    let (own, writer) = (life(schedule, node), life(schedule, writer));
    *writer.start()..=*own.end().max(writer.end())
}

/// Adds the buffers of inputs, outputs and intermediates, and says where each lives.
pub fn place_tensors(fused: &Fused, schedule: &Schedule, buffers: &mut Vec<Buffer>) -> Homes {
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

/// The buffer of an argument that is neither a port nor an intermediate.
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
