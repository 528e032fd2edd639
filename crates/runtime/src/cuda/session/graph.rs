//! Puts a run's launches in a graph, one after another.
//!
//! It is built node by node. Capturing a stream would fail whenever another thread synchronised the device just then.

use super::{Bound, CudaSession, hopper};
use crate::Result;
use crate::cuda::context::{Object, create};
use crate::library::Handle;

/// A graph holds only the values of its arguments, so it serves whenever the calls are the same again.
pub(super) struct Graph {
    pub calls: Vec<Bound>,
    pub executable: Object,
}

impl CudaSession {
    pub(super) fn build_graph(&self, calls: Vec<Bound>) -> Result<Graph> {
        let (api, _current) = (self.context.api, self.context.enter()?);
        // SAFETY: the context is current, and the flags must be zero.
        let graph = unsafe { create!(&self.context, cuGraphCreate(0), cuGraphDestroy)? };
        let mut last = None;
        for call in &calls {
            let early = hopper::EarlyStarts::of(api).filter(|_| call.hopper.starts_early).zip(last);
            let (after, mut node) = (last.filter(|_| early.is_none()), Handle::NULL);
            let (after, count) = after.as_ref().map_or((std::ptr::null(), 0), |after| (std::ptr::from_ref(after), 1));
            // SAFETY: `Session::bind` promises live buffers and the right arguments, which the driver copies at once.
            // The earlier node is of this graph.
            self.with_launch(call, "cuGraphAddKernelNode", |launch| unsafe {
                (api.cuGraphAddKernelNode)(&mut node, graph.handle, after, count, launch)
            })?;
            if let Some((early, last)) = early {
                // SAFETY: both nodes are kernels of this graph, and the later one says that it waits by itself.
                api.check("cuGraphAddDependencies", unsafe { early.join(graph.handle, [last, node]) })?;
            }
            last = Some(node);
        }
        // SAFETY: the graph is alive, and what is made from it does not need it afterwards.
        let executable =
            unsafe { create!(&self.context, cuGraphInstantiateWithFlags(graph.handle, 0), cuGraphExecDestroy)? };
        Ok(Graph { calls, executable })
    }
}
