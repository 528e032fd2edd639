//! A small plan over vectors of `i32`, for the CPU or OpenCL.

use tensmith_plan::*;
use tensmith_runtime::{Device, Executable, Result};

const TABLE: [i32; 4] = [10, 20, 30, 40];

/// Runs `body` for each `i` below `n`, with buffers `a`, `b`, `c` and `status`.
fn kernel(backend: Backend, name: &str, body: &str) -> Kernel {
    let head = match backend {
        Backend::Cpu { .. } => format!(
            "#include <stdint.h>\n#include <stdio.h>\n\
             void {name}(void *const *buffers, const int64_t *scalars, int64_t i, void *local) {{\n\
             volatile int *a = buffers[0], *b = buffers[1], *c = buffers[2], *status = buffers[3];\n\
             int64_t n = scalars[0];"
        ),
        _ => format!(
            "kernel void {name}(volatile global int *a, global int *b, global int *c, global int *status, long n) {{\n\
             long i = get_global_id(0);"
        ),
    };
    let source = format!("{head}\nif (i < n) {{ {body} }}\n}}\n");
    Kernel { name: name.into(), source, group_size: 1, local_bytes: 0, wide: true, images: vec![] }
}

/// `y[i] = TABLE[x[i]] + 1`, in two launches. The second starts with `mischief`.
pub fn lookup_with(device: &dyn Device, mischief: &str) -> Plan {
    let (target, n) = (device.info().target.clone(), Sym::dim(0));
    let port = |name: &str| vec![Port { name: name.into(), dtype: DType::I32, shape: vec![n.clone()] }];
    let launch = |kernel, [a, b, c]: [BufferId; 3], node: &str| {
        let (buffers, scalars) = (vec![a, b, c, 4], vec![n.clone()]);
        Step::Launch(Launch { kernel, buffers, scalars, groups: n.clone(), nodes: vec![node.into()] })
    };
    Plan {
        signature: Signature { dims: vec!["n".into()], inputs: port("x"), outputs: port("y"), requirements: vec![] },
        buffers: vec![
            Buffer { role: Role::Input(0), bytes: &n * 4 },
            Buffer { role: Role::Constant(vector(&TABLE)), bytes: 16.into() },
            Buffer { role: Role::Scratch, bytes: &n * 4 },
            Buffer { role: Role::Output(0), bytes: &n * 4 },
            Buffer { role: Role::Status, bytes: 4.into() },
        ],
        kernels: vec![
            kernel(target.backend, "gather", "if (a[i] < 0 || a[i] >= 4) *status = 1; else c[i] = b[a[i]];"),
            kernel(target.backend, "add", &format!("{mischief} c[i] = a[i] + 1;")),
        ],
        steps: vec![launch(0, [0, 1, 2], "Gather lookup"), launch(1, [2, 1, 3], "Add shift")],
        faults: vec!["an index is out of range".into()],
        code: Vec::new(),
        target,
    }
}

pub fn load_with(device: &dyn Device, mischief: &str) -> Result<Box<dyn Executable>> {
    device.load(lookup_with(device, mischief), &|_, _| {})
}

pub fn load(device: &dyn Device) -> Result<Box<dyn Executable>> {
    load_with(device, "")
}

pub fn vector(values: &[i32]) -> Tensor {
    Tensor::from_slice(&[values.len()], values).unwrap()
}

pub fn run(executable: &mut dyn Executable, x: &[i32]) -> Result<Vec<i32>> {
    executable.set_inputs(&[vector(x)])?;
    executable.run()?;
    Ok(executable.outputs()?[0].as_slice().unwrap().to_vec())
}

pub fn assert_looks_up(executable: &mut dyn Executable, n: usize) {
    let x: Vec<_> = (0..n as i32).map(|i| (i * 7 + i / 5) % 4).collect();
    let expected: Vec<_> = x.iter().map(|&index| TABLE[index as usize] + 1).collect();
    assert!(run(executable, &x).unwrap() == expected, "wrong values for n = {n}");
}

pub fn assert_works(device: &dyn Device) {
    assert_looks_up(load(device).unwrap().as_mut(), 5);
}
