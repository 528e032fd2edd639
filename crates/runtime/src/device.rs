//! What a device offers. It deals in whole plans, so that it need not live in this process.

use crate::{Cache, Error, Keeper, Program, Resident, Result, Sources, Watch, through_host};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;
use tensmith_plan::{DType, Plan, Target, Tensor};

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

    /// Puts a tensor on the device. The CPU shares its memory, and any other device has its own copy on return.
    fn upload(&self, tensor: &Tensor) -> Result<Resident> {
        Ok(tensor.clone().into())
    }

    /// A tensor of zeros.
    fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Resident> {
        self.upload(&Tensor::zeros(dtype, shape)?)
    }

    /// A tensor on the device with the same elements, whose memory nothing else has.
    fn duplicate(&self, tensor: &Resident) -> Result<Resident> {
        tensor.copy_on_host()
    }

    /// Builds a user's own OpenCL C or CUDA C.
    fn build(&self, _sources: &Sources) -> Result<Box<dyn Program>> {
        Err(Error::no_programs(self.info()))
    }

    /// Waits for all that has been queued, and gives the first failure among it.
    fn wait(&self) -> Result<()> {
        Ok(())
    }

    /// The `CUstream` that resident tensors are used on, if this is a CUDA device of this process.
    fn stream(&self) -> Option<u64> {
        None
    }

    /// Another library's tensor at `address` in the primary context, for a device that has a [`Device::stream`]. It is
    /// copied only if it is not aligned to 64. `keeper` is dropped once the device has done with it.
    ///
    /// # Safety
    /// It must be dense and row-major, stay allocated while `keeper` lives, and be ready for work on that stream.
    unsafe fn borrow(&self, _address: u64, _dtype: DType, _shape: &[usize], _keeper: Keeper) -> Result<Resident> {
        Err(Error::Usage(format!("{} cannot use the CUDA memory of this process", self.info().id)))
    }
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

    /// Runs on tensors that are on this device or the host, and gives new ones on the device. It may return once the
    /// work is queued, but a fault such as an index out of range is this call's error. The inputs must be set again
    /// before any other kind of run.
    fn call(&mut self, inputs: &[Resident]) -> Result<Vec<Resident>> {
        through_host(inputs, |inputs| self.evaluate(inputs))
    }

    /// Whether the inputs' elements can neither fail a `call` nor change its outputs' shapes.
    fn is_steady(&self) -> bool {
        false
    }

    /// As `outputs`, in the memory of an earlier call's results where it can. After a failure they hold nothing of use.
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
