//! What a device offers. It deals in whole plans, so that it need not live in this process.

use crate::{Cache, Result, Watch};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;
use tensmith_plan::{Plan, Target, Tensor};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How many threads a CPU device uses, through OpenCL too. The default is one a core. GPUs ignore it.
    pub threads: Option<usize>,
    pub cache: Cache,
    pub watch: Option<Arc<dyn Watch>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    /// The name that opens it, such as `cpu` or `opencl:1`.
    pub id: String,
    /// The driver or compiler behind it, for people.
    pub driver: String,
    pub target: Target,
}

impl DeviceInfo {
    /// Such as `cuda:0 (NVIDIA H100)`.
    pub(crate) fn summary(&self) -> String {
        format!("{} ({})", self.id, self.target.name)
    }
}

/// Is told how many kernels are ready, and of how many. It may be called on any thread.
pub type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);

pub trait Device: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    /// Checks the plan, builds its kernels and uploads its constants, freeing each host copy on the way.
    fn load(&self, plan: Plan, progress: Progress) -> Result<Box<dyn Executable>>;
}

/// A plan on a device, with its buffers. It keeps the device open.
pub trait Executable: Send {
    /// Takes one tensor for each input of the signature, in order. It must succeed before anything runs, even for a
    /// plan with no inputs.
    fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()>;

    /// Runs every step and waits for the last.
    fn run(&mut self) -> Result<()>;

    /// The results of the last run, or the fault that a kernel reported since the inputs were set.
    fn outputs(&mut self) -> Result<Vec<Tensor>>;

    /// Sets the inputs, runs and gives the outputs. For a device in another process, that is one call and not three.
    fn evaluate(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.set_inputs(inputs)?;
        self.run()?;
        self.outputs()
    }

    /// The same, in the memory of an earlier call's results where it can. After a failure they hold nothing of use.
    fn outputs_into(&mut self, outputs: &mut Vec<Tensor>) -> Result<()> {
        self.outputs().map(|results| *outputs = results)
    }

    /// The time of each of `runs` whole runs, from the first launch to the end of the last. There is no warm-up.
    fn time(&mut self, runs: usize) -> Result<Vec<Duration>>;

    /// For each step of the plan, its median time over `runs` runs. A skipped launch takes zero.
    fn profile(&mut self, runs: usize) -> Result<Vec<Duration>>;

    fn stats(&self) -> Stats;
}

/// Where a plan's kernels came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    pub built: usize,
    pub cached: usize,
}
