//! What a group reads and computes, for `inspect` to draw and to hold beside a device's peak.

use super::buffers::Homes;
use crate::fuse::Group;
use crate::template::Argument;
use crate::{Fused, OperandReport, SumReport, WorkReport};
use tensmith_graph::{Kind, NodeId, Op};

pub fn describe(Fused { graph, storage, .. }: &Fused, group: &Group, homes: &Homes) -> WorkReport {
    let operand = |&node: &NodeId| OperandReport {
        node,
        dtype: storage.dtypes[node],
        shape: graph[node].shape.clone(),
        buffer: homes.get(&Argument::Tensor(node)).copied(),
    };
    let sum = |&node: &NodeId| {
        let is_product = match graph[node].kind {
            Kind::Contract { .. } => true,
            // As a demoted contraction is.
            Kind::Reduce { .. } => graph[node].inputs.iter().any(|&terms| graph[terms].kind == Kind::Map(Op::Mul)),
            _ => return None,
        };
        Some(SumReport { extents: graph[node].space(), is_product })
    };
    WorkReport { reads: group.reads.iter().map(operand).collect(), sums: group.nodes.iter().filter_map(sum).collect() }
}
