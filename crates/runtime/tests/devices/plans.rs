//! Small plans over vectors of `i32`, in each back end's language. The worker's tests use them too.

use std::cell::Cell;
use std::sync::Arc;
use tensmith_plan::*;
use tensmith_runtime::{Device, Executable, Resident, Result};

pub const TABLE: [i32; 4] = [10, 20, 30, 40];

/// Runs `body` for each `i` below `n`, a group an element, with buffers `a`, `b`, `c` and `status`.
pub fn kernel(backend: Backend, name: &str, wide: bool, body: &str) -> Kernel {
    let wide = wide || matches!(backend, Backend::Cpu { .. });
    let int = if wide { "long" } else { "int" };
    let head = match backend {
        Backend::Cpu { .. } => format!(
            "#include <stdint.h>\n\
             void {name}(void *const *buffers, const int64_t *scalars, int64_t i, void *local) {{\n\
             int *a = buffers[0], *b = buffers[1], *c = buffers[2], *status = buffers[3];\n\
             int64_t n = scalars[0], k = scalars[1];"
        ),
        Backend::OpenCl => format!(
            "kernel void {name}(global int *a, global int *b, global int *c, global int *status, {int} n, {int} k) {{\n\
             {int} i = get_global_id(0);"
        ),
        Backend::Cuda { .. } => format!(
            "extern \"C\" __global__ void {name}(int *a, int *b, int *c, int *status, {int} n, {int} k) {{\n\
             {int} i = blockIdx.x;"
        ),
    };
    let source = format!("{head}\nif (i < n) {{ {body} }}\n}}\n");
    Kernel {
        name: name.into(),
        source,
        group_size: 1,
        local_bytes: 0,
        wide,
        images: Vec::new(),
        hopper: Default::default(),
    }
}

pub fn launch(kernel: usize, [a, b, c]: [BufferId; 3], k: impl Into<Sym>, node: &str) -> Step {
    let (buffers, scalars) = (vec![a, b, c, 4], vec![Sym::dim(0), k.into()]);
    Step::Launch(Launch { kernel, buffers, scalars, groups: Sym::dim(0), nodes: vec![node.into()] })
}

/// `y[i] = TABLE[x[i]] - n`, in two launches. The buffers are `x`, the table, scratch, `y` and the status.
pub fn lookup(device: &Arc<dyn Device>) -> Plan {
    lookup_for(device.info().target.clone())
}

pub fn lookup_for(target: Target) -> Plan {
    let n = Sym::dim(0);
    let port = |name: &str| vec![Port { name: name.into(), dtype: DType::I32, shape: vec![n.clone()] }];
    let gather = "if (a[i] < 0 || a[i] >= k) *status = 1; else c[i] = b[a[i]];";
    Plan {
        signature: Signature { dims: vec!["n".into()], inputs: port("x"), outputs: port("y"), ..Signature::default() },
        buffers: vec![
            Buffer { role: Role::Input(0), bytes: &n * 4 },
            Buffer { role: Role::Constant(vector(&TABLE)), bytes: 16.into() },
            Buffer { role: Role::Scratch, bytes: &n * 4 },
            Buffer { role: Role::Output(0), bytes: &n * 4 },
            Buffer { role: Role::Status, bytes: 4.into() },
        ],
        kernels: vec![
            kernel(target.backend, "gather", true, gather),
            kernel(target.backend, "add", false, "c[i] = a[i] + k;"),
        ],
        steps: vec![launch(0, [0, 1, 2], 4, "Gather lookup"), launch(1, [2, 1, 3], -n, "Add shift")],
        flow: Vec::new(),
        faults: vec!["an index is out of range".into()],
        code: Vec::new(),
        target,
    }
}

/// The lookup, and then launches that each add their own position to what the one before gave.
pub fn chain(device: &Arc<dyn Device>, launches: usize) -> Plan {
    let mut plan = lookup(device);
    // Scratch and the output take turns, so that the last launch writes the output.
    let result = |step: usize| [3, 2][(launches - 1 - step) % 2];
    plan.steps = vec![launch(0, [0, 1, result(0)], 4, "Gather lookup")];
    plan.steps.extend((1..launches).map(|step| launch(1, [result(step - 1), 1, result(step)], step as i64, "Add")));
    plan
}

/// The input differs from one call to the next, so that a run which does nothing is seen.
pub fn assert_chains(executable: &mut dyn Executable, launches: usize, n: usize) {
    thread_local!(static TURN: Cell<usize> = const { Cell::new(0) });
    let index = TURN.replace(TURN.get() + 1) % TABLE.len();
    let sum = TABLE[index] + (0..launches as i32).sum::<i32>();
    assert_eq!(run(executable, &vec![index as i32; n]).unwrap(), vec![sum; n]);
}

/// `y[i] = x[i] + 1`, in one launch that starts with `mischief`. It has no faults, so its calls need not be waited for.
pub fn increment(device: &dyn Device, mischief: &str) -> Plan {
    let mut plan = lookup_for(device.info().target.clone());
    plan.kernels = vec![kernel(plan.target.backend, "add", false, &format!("{mischief} c[i] = a[i] + k;"))];
    plan.steps = vec![launch(0, [0, 1, 3], 1, "Add one")];
    (plan.buffers[2].bytes, plan.buffers[4], plan.faults) = (0.into(), plan.buffers[1].clone(), Vec::new());
    plan
}

/// Feeds `increment` its own results, at two lengths in turn.
pub fn assert_counts(device: &dyn Device, executable: &mut dyn Executable, calls: i32) {
    let starts = [&[5, -3][..], &[7; 40]];
    let mut tensors = starts.map(|start| vec![device.upload(&vector(start)).unwrap()]);
    for _ in 0..calls {
        tensors.iter_mut().for_each(|tensor| *tensor = executable.call(tensor).unwrap());
    }
    for (tensor, start) in tensors.iter().zip(starts) {
        assert_eq!(values(&tensor[0]), start.iter().map(|value| value + calls).collect::<Vec<_>>());
    }
}

pub fn values(tensor: &Resident) -> Vec<i32> {
    tensor.download().unwrap().as_slice().unwrap().to_vec()
}

pub fn vector(values: &[i32]) -> Tensor {
    Tensor::from_slice(&[values.len()], values).unwrap()
}

pub fn run(executable: &mut dyn Executable, x: &[i32]) -> Result<Vec<i32>> {
    executable.set_inputs(&[vector(x)])?;
    executable.run()?;
    let outputs = executable.outputs()?;
    assert_eq!(outputs[0].shape(), [x.len()]);
    Ok(outputs[0].as_slice().unwrap().to_vec())
}

pub fn assert_looks_up(executable: &mut dyn Executable, n: usize) {
    let x: Vec<_> = (0..n as i32).map(|i| (i * 7 + n as i32) % 4).collect();
    let expected: Vec<_> = x.iter().map(|&index| TABLE[index as usize] - n as i32).collect();
    assert!(run(executable, &x).unwrap() == expected, "wrong values for n = {n}");
}
