//! Puts each piece of work just before the first statement that needs it.

use super::{Assignment, Statement};
use crate::{Graph, NodeId};
use std::ops::RangeInclusive;
use tensmith_plan::{Flow, Sym};

/// In its flow, a step is a position in `order` and a buffer is a node.
pub struct Schedule {
    /// The nodes to compute. One that two arms both need comes twice.
    pub order: Vec<NodeId>,
    /// Empty if the graph has no statements, and then `order` is simply run through.
    pub flow: Vec<Flow>,
    /// By node: the positions over which its value must be kept. The last may be just past the end.
    pub lives: Vec<Option<RangeInclusive<usize>>>,
}

/// An arm or a body that is open.
struct Block {
    is_loop: bool,
    /// Where the jump past it is.
    jump: usize,
    /// What was computed in it, which what follows cannot count on.
    computed: Vec<NodeId>,
    /// What a loop reads from before it, which must last through every turn.
    borrowed: Vec<NodeId>,
}

struct Scheduler<'a> {
    reads: &'a dyn Fn(NodeId) -> Option<&'a [NodeId]>,
    schedule: Schedule,
    blocks: Vec<Block>,
    /// By node: how many blocks were open when it was computed, if it is at hand.
    depths: Vec<Option<usize>>,
}

impl Schedule {
    /// `reads` gives what a node is computed from, or `None` for one that is always at hand. The first `outputs` of
    /// the graph's outputs are wanted at the end.
    pub fn new<'a>(graph: &Graph, outputs: usize, reads: &'a dyn Fn(NodeId) -> Option<&'a [NodeId]>) -> Self {
        let schedule = Self { order: Vec::new(), flow: Vec::new(), lives: vec![None; graph.nodes.len()] };
        let mut scheduler = Scheduler { reads, schedule, blocks: Vec::new(), depths: vec![None; graph.nodes.len()] };
        graph.flow.iter().for_each(|statement| scheduler.add(graph, statement));
        scheduler.compute(graph.outputs[..outputs].to_vec());
        if graph.flow.is_empty() {
            scheduler.schedule.flow.clear();
        }
        scheduler.schedule
    }
}

impl Scheduler<'_> {
    fn add(&mut self, graph: &Graph, statement: &Statement) {
        self.compute(statement.values());
        let flow = &mut self.schedule.flow;
        match statement {
            Statement::Keep(_) => {}
            Statement::Measure { value, dims } => {
                let node = graph[*value].origin.as_ref().map_or("a tensor".into(), ToString::to_string);
                flow.push(Flow::Read { buffer: *value, dims: dims.clone(), node });
            }
            Statement::Assign(assignments) => {
                flow.extend(assignments.iter().map(|&Assignment { variable, value, ref slot }| {
                    let bytes = graph[value].elements() * graph[value].dtype.size();
                    Flow::Copy { from: value, to: variable, offset: slot * &bytes, bytes }
                }));
            }
            Statement::Set(values) => flow.push(Flow::Set(values.clone())),
            Statement::Require(need) => flow.push(Flow::Require(need.clone())),
            Statement::If(condition) => self.open(condition.clone(), false),
            Statement::While(condition) => self.open(condition.clone(), true),
            Statement::Else => {
                // The first arm ends with a jump past the second, and the jump past the first lands after that.
                self.close(1);
                self.open(0.into(), false);
            }
            Statement::End => self.close(0),
        }
    }

    fn open(&mut self, unless: Sym, is_loop: bool) {
        self.blocks.push(Block { is_loop, jump: self.schedule.flow.len(), computed: Vec::new(), borrowed: Vec::new() });
        self.schedule.flow.push(Flow::Jump { unless, to: 0 });
    }

    fn close(&mut self, skipped: usize) {
        let Some(block) = self.blocks.pop() else { return };
        let flow = &mut self.schedule.flow;
        if block.is_loop {
            flow.push(Flow::Jump { unless: 0.into(), to: block.jump });
        }
        let end = flow.len() + skipped;
        if let Flow::Jump { to, .. } = &mut flow[block.jump] {
            *to = end;
        }
        block.computed.iter().for_each(|&node| self.depths[node] = None);
        block.borrowed.iter().for_each(|&node| self.extend_life(node));
    }

    /// Adds whatever of these, and of what they read, is not at hand.
    fn compute(&mut self, wanted: Vec<NodeId>) {
        let (mut missing, mut pending) = (Vec::new(), wanted.clone());
        while let Some(node) = pending.pop() {
            if let (None, Some(reads)) = (self.depths[node], (self.reads)(node)) {
                self.depths[node] = Some(self.blocks.len());
                missing.push(node);
                pending.extend(reads);
            }
        }
        missing.sort_unstable();
        let first = self.schedule.order.len();
        for &node in &missing {
            (self.reads)(node).unwrap_or_default().iter().for_each(|&read| self.touch(read));
            self.extend_life(node);
            self.schedule.order.push(node);
        }
        wanted.into_iter().for_each(|node| self.touch(node));
        if !missing.is_empty() {
            self.schedule.flow.push(Flow::Run(first..self.schedule.order.len()));
        }
        if let Some(block) = self.blocks.last_mut() {
            block.computed.extend(missing);
        }
    }

    /// Notes that a node is read at the next position.
    fn touch(&mut self, node: NodeId) {
        let Some(depth) = self.depths[node] else { return };
        self.extend_life(node);
        if let Some(outermost) = self.blocks[depth..].iter_mut().find(|block| block.is_loop) {
            outermost.borrowed.push(node);
        }
    }

    fn extend_life(&mut self, node: NodeId) {
        let (now, life) = (self.schedule.order.len(), &mut self.schedule.lives[node]);
        *life = Some(life.as_ref().map_or(now, |life| *life.start())..=now);
    }
}
