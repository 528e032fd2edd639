//! Runs a graph that has statements.

use super::{evaluate, name, space};
use crate::error::Result;
use crate::memory::check_room;
use crate::points::count;
use crate::{Error, Graph, Kind, NodeId, Schedule};
use std::collections::HashMap;
use std::ops::Range;
use tensmith_plan::{Tensor, Walker};

struct Interpreter<'a> {
    graph: &'a Graph,
    inputs: &'a [Tensor],
    order: &'a [NodeId],
    /// By position in the order: the nodes that nothing needs afterwards.
    expiring: Vec<Vec<NodeId>>,
    values: Vec<Option<Tensor>>,
    variables: HashMap<NodeId, Vec<u8>>,
    observe: &'a mut dyn FnMut(NodeId, &Tensor),
}

pub fn run(
    graph: &Graph,
    inputs: &[Tensor],
    mut dims: Vec<i64>,
    observe: &mut dyn FnMut(NodeId, &Tensor),
) -> Result<Vec<Tensor>> {
    let Schedule { order, flow, lives } = Schedule::new(graph, graph.outputs.len(), &|id| Some(&graph[id].inputs));
    let mut expiring = vec![Vec::new(); order.len() + 1];
    lives.iter().enumerate().for_each(|(id, life)| life.iter().for_each(|life| expiring[*life.end()].push(id)));
    let (values, variables) = (vec![None; graph.nodes.len()], HashMap::new());
    let mut interpreter = Interpreter { graph, inputs, order: &order, expiring, values, variables, observe };
    interpreter.walk(&flow, &graph.signature, &mut dims)?;
    Ok(graph.outputs.iter().map(|&output| interpreter.value(output).clone()).collect())
}

impl Interpreter<'_> {
    fn value(&self, id: NodeId) -> &Tensor {
        self.values[id].as_ref().expect("a value is kept until its last use")
    }

    fn compute(&self, id: NodeId, dims: &[i64]) -> Result<Tensor> {
        let node = &self.graph[id];
        let shape = &space(node, dims)[..node.shape.len()];
        let bytes = count(shape).saturating_mul(node.dtype.size());
        room_for(bytes)?;
        match node.kind {
            Kind::Input(number) => Ok(self.inputs[number].clone()),
            Kind::Variable(_) => {
                let mut tensor = Tensor::zeros(node.dtype, shape)?;
                let held = self.variables.get(&id).map_or(&[][..], Vec::as_slice).get(..bytes);
                tensor.bytes_mut().copy_from_slice(held.ok_or_else(|| Error("it was not given a whole value".into()))?);
                Ok(tensor)
            }
            _ => evaluate(node, &Vec::from_iter(node.inputs.iter().map(|&input| self.value(input).clone())), dims),
        }
    }
}

/// Asked before each tensor is made, as no peak can be worked out beforehand.
fn room_for(bytes: usize) -> Result<()> {
    check_room(bytes as u64, || "the reference".into())
}

impl Walker for Interpreter<'_> {
    type Error = Error;

    fn run(&mut self, steps: Range<usize>, dims: &[i64]) -> Result<()> {
        for step in steps {
            let id = self.order[step];
            let result =
                self.compute(id, dims).map_err(|error| Error(format!("{} failed: {error}", name(self.graph, id))))?;
            (self.observe)(id, &result);
            self.values[id] = Some(result);
            self.expiring[step].iter().for_each(|&expired| self.values[expired] = None);
        }
        Ok(())
    }

    fn read(&mut self, id: NodeId, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(self.value(id).bytes());
        Ok(())
    }

    fn copy(&mut self, from: NodeId, to: NodeId, place: Range<usize>) -> Result<()> {
        let value = self.value(from).clone();
        let held = self.variables.entry(to).or_default();
        if place.end > held.capacity() {
            room_for(place.end.saturating_mul(2))?;
        }
        held.resize(place.start, 0);
        held.extend_from_slice(value.bytes());
        Ok(())
    }
}
