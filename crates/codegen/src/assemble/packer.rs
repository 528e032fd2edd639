//! Packs large weights on another thread, while the next kernels are generated.

use crate::Error;
use crate::pack::Packing;
use std::collections::VecDeque;
use std::thread::{self, JoinHandle};
use tensmith_graph::Graph;
use tensmith_plan::{Buffer, BufferId, Role, Tensor};

/// Less than this is packed sooner than a thread starts.
const WORTH_A_THREAD: usize = 1 << 18;
/// Each has its weights in memory twice for a while.
const MOST_AT_ONCE: usize = 2;

#[derive(Default)]
pub struct Packer(VecDeque<(BufferId, JoinHandle<Result<Tensor, Error>>)>);

impl Packer {
    /// Adds a buffer, which holds the packed weights after [`Packer::finish`].
    pub fn start(&mut self, packing: &Packing, graph: &Graph, buffers: &mut Vec<Buffer>) -> Result<(), Error> {
        let bytes = packing.elements() * packing.dtype.size();
        let (weights, mut running) = (packing.weights(graph)?, None);
        if bytes >= WORTH_A_THREAD {
            self.wait_until(MOST_AT_ONCE - 1, buffers)?;
            let (packing, weights) = (packing.clone(), weights.clone());
            running = thread::Builder::new().spawn(move || packing.pack(&weights)).ok();
        }
        let role = if running.is_some() { Role::Scratch } else { Role::Constant(packing.pack(weights)?) };
        self.0.extend(running.map(|running| (buffers.len(), running)));
        buffers.push(Buffer { bytes: bytes.into(), role });
        Ok(())
    }

    pub fn finish(mut self, buffers: &mut [Buffer]) -> Result<(), Error> {
        self.wait_until(0, buffers)
    }

    fn wait_until(&mut self, left: usize, buffers: &mut [Buffer]) -> Result<(), Error> {
        for (buffer, running) in self.0.drain(..self.0.len().saturating_sub(left)) {
            let packed = running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            buffers[buffer].role = Role::Constant(packed?);
        }
        Ok(())
    }
}
