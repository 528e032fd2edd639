//! Builds a plan's kernels for a device that is elsewhere, and may have no compiler.

use crate::cache::Store;
use crate::cuda::nvrtc;
use crate::{Cache, Progress, Result, cpu};
use tensmith_plan::{Arch, Backend, Code, CodeKind, DType, Plan, Tensor};

/// Fills [`Plan::code`] for the plan's own target, with this machine's compilers. It needs no device.
///
/// OpenCL's drivers are their own compilers, so such a plan comes back as it was.
pub fn prebuild(mut plan: Plan, cache: &Cache, progress: Progress) -> Result<Plan> {
    let store = Store::new(cache)?;
    let built = match plan.target.backend {
        Backend::OpenCl => Ok(Vec::new()),
        Backend::Cpu { isa } => cpu::build_object(&plan.kernels, isa, &store, progress)
            .map(|object| vec![(CodeKind::Object(Arch::of(isa)), object)]),
        Backend::Cuda { sm } => nvrtc::build_all(&plan.kernels, sm, &store, progress),
    };
    plan.code.clear();
    for (kind, bytes) in built.map_err(|error| error.with_nodes(&plan))? {
        plan.code.push(Code { kind, bytes: Tensor::from_bytes(DType::U8, &[bytes.len()], &bytes)? });
    }
    Ok(plan)
}
