//! The `reference` device: the graph as it was imported, with no rewrite, run by the plain interpreter.

use std::time::{Duration, Instant};
use tensmith_graph::{Graph, reference};
use tensmith_plan::Tensor;
use tensmith_runtime::{Error, Executable, Result, Stats};

pub(crate) struct Interpreter {
    graph: Graph,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

impl Interpreter {
    pub(crate) fn new(graph: Graph) -> Self {
        Self { graph, inputs: Vec::new(), outputs: Vec::new() }
    }
}

impl Executable for Interpreter {
    fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()> {
        crate::inputs::bind(&self.graph.signature, inputs)?;
        self.inputs = inputs.to_vec();
        Ok(())
    }

    fn run(&mut self) -> Result<()> {
        self.outputs = reference::run(&self.graph, &self.inputs).map_err(|error| Error::Fault(error.to_string()))?;
        Ok(())
    }

    fn outputs(&mut self) -> Result<Vec<Tensor>> {
        Ok(self.outputs.clone())
    }

    fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        let once = |_| {
            let start = Instant::now();
            self.run().map(|()| start.elapsed())
        };
        (0..runs).map(once).collect()
    }

    /// It launches no kernels.
    fn profile(&mut self, _runs: usize) -> Result<Vec<Duration>> {
        Ok(Vec::new())
    }

    fn stats(&self) -> Stats {
        Stats::default()
    }
}
