//! Stores what is compared with its own minimum or maximum, as in `argmax` and in the gradient of `max`.
//!
//! A compiler may fuse a multiply and an add in one place and not in another. A value that was computed in both could
//! then differ in its last bit, and no element would equal the extreme.

use super::Stored;
use super::consumers::Regions;
use crate::views::base;
use std::collections::BTreeSet;
use tensmith_graph::{Graph, Kind, NodeId, Op, Reducer};

/// What lies in the part of an element's arithmetic that is done where it is read.
#[derive(Clone, Copy, Default)]
struct Arithmetic {
    multiplies: bool,
    adds_a_product: bool,
}

pub fn store_compared(graph: &Graph, regions: &Regions, stored: &mut Stored) {
    let (mut compared, mut searched) = (BTreeSet::<NodeId>::new(), BTreeSet::new());
    for node in &graph.nodes {
        let sources = node.inputs.iter().map(|&input| base(graph, input));
        match node.kind {
            Kind::Map(Op::Equal | Op::Less | Op::LessEqual) => {
                let pair = [0, 1].map(|side| base(graph, node.inputs[side]));
                // A test for NaN or against a constant involves no extreme.
                if pair[0] != pair[1] && !pair.iter().any(|&side| matches!(graph[side].kind, Kind::Constant(_))) {
                    compared.extend(pair);
                }
            }
            Kind::Reduce { reducer: Reducer::Min | Reducer::Max, .. }
            | Kind::Scan { reducer: Reducer::Min | Reducer::Max, .. }
            | Kind::Scatter { reducer: Some(Reducer::Min | Reducer::Max) } => searched.extend(sources),
            _ => {}
        }
    }
    let mut found = vec![Arithmetic::default(); graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate() {
        if !node.dtype.is_float() || stored[id].is_some() || regions.of[id].is_some() {
            continue;
        }
        let any = |holds: fn(&Arithmetic) -> bool| node.inputs.iter().any(|&input| holds(&found[input]));
        let has_product = any(|input| input.multiplies);
        // A division by a power of two is a product too.
        let multiplies = has_product || matches!(node.kind, Kind::Map(Op::Mul | Op::Div));
        let adds = matches!(node.kind, Kind::Map(Op::Add | Op::Sub));
        let adds_a_product = (adds && has_product) || any(|input| input.adds_a_product);
        if adds_a_product && compared.contains(&id) && searched.contains(&id) {
            stored[id] = Some("it is compared with its own extreme, so it must be rounded just once");
        } else {
            found[id] = Arithmetic { multiplies, adds_a_product };
        }
    }
}
