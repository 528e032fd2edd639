//! Checks the positions that gathers are given. A kernel reports a bad one by writing its fault's number to the status.

use super::{Argument, Emitter};
use crate::Fused;
use crate::kernel::Value;
use crate::template::custom;
use tensmith_graph::{Graph, Kind, Node, NodeId, Op};
use tensmith_plan::{DType, Sym};

/// The gathers that check their positions.
pub fn faulting(graph: &Graph) -> Vec<NodeId> {
    (0..graph.nodes.len()).filter(|&id| matches!(graph[id].kind, Kind::Gather { checked: true, .. })).collect()
}

/// The message for each number that kernels may write to the status buffer.
pub fn faults(Fused { graph, faulting, .. }: &Fused) -> Vec<String> {
    let message = |node: &Node| {
        let whose = match &node.origin {
            None => "a gather".into(),
            Some(origin) if origin.name.is_empty() => origin.operator.escape_debug().to_string(),
            Some(origin) => format!("node {:?} ({})", origin.name, origin.operator.escape_debug()),
        };
        let extents: Vec<_> = node.space()[node.shape.len()..].iter().map(|n| n.text(&graph.signature.dims)).collect();
        format!("{whose} was given an index that is out of range for an axis of {} elements", extents.join(" or "))
    };
    faulting.iter().map(|&id| message(&graph[id])).chain(custom::faults(&graph.nodes)).collect()
}

impl Emitter<'_> {
    /// It is counted from a parameter, so that a model's repeated layers share their kernels.
    fn fault_number(&mut self, gather: NodeId) -> Value {
        let (faulting, group, builder) = (self.faulting, self.group, &mut self.builder);
        let number = |node: NodeId| faulting.binary_search(&node).ok().map(|place| place + 1);
        let first = group.nodes.iter().find_map(|&node| number(node)).unwrap_or(0);
        let base = self.first_fault.get_or_insert_with(|| builder.parameter(first.into(), faulting.len() + 1));
        builder.index(&(&*base + (number(gather).unwrap_or(first) - first)))
    }

    /// Counts a negative position from the end. One that is still outside is reported, and becomes zero.
    pub(super) fn check_position(&mut self, gather: NodeId, position: Value, extent: &Sym, guards: &[Sym]) -> Value {
        let (position, extent, zero) = (self.cast(position, DType::I64), self.index(extent), self.int(DType::I64, 0));
        let extent = self.cast(extent, DType::I64);
        let (negative, from_end) = (self.op(Op::Less, &[position, zero]), self.op(Op::Add, &[position, extent]));
        let position = self.op(Op::Select, &[negative, from_end, position]);
        let unsigned = [position, extent].map(|value| self.cast(value, DType::U64));
        let inside = self.op(Op::Less, &unsigned);

        let outside = self.op(Op::Not, &[inside]);
        let (status, number) = (self.argument(Argument::Status), self.fault_number(gather));
        self.open_if(outside);
        self.store(status, &Sym::default(), guards, number);
        self.close();
        self.op(Op::Select, &[inside, position, zero])
    }
}
