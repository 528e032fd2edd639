//! A small plan over vectors of `i32`, for the CPU or OpenCL.

#[allow(dead_code)]
#[path = "../../../runtime/tests/devices/plans.rs"]
mod shared;

use shared::TABLE;
pub use shared::{assert_counts, increment, run, values, vector};
use tensmith_plan::{Backend, Plan};
use tensmith_runtime::{Device, Executable, Result};

/// `y[i] = TABLE[x[i]] + 1`, in two launches. The second starts with `mischief`, in which `a` is volatile.
pub fn lookup_with(device: &dyn Device, mischief: &str) -> Plan {
    let mut plan = shared::lookup_for(device.info().target.clone());
    let mut add = shared::kernel(plan.target.backend, "add", true, &format!("{mischief} c[i] = a[i] + 1;"));
    add.source = add.source.replace("int *a", "volatile int *a");
    if let Backend::Cpu { .. } = plan.target.backend {
        add.source.insert_str(0, "#include <stdio.h>\n");
    }
    plan.kernels[1] = add;
    plan
}

pub fn load_with(device: &dyn Device, mischief: &str) -> Result<Box<dyn Executable>> {
    device.load(lookup_with(device, mischief), &|_, _| {})
}

pub fn load(device: &dyn Device) -> Result<Box<dyn Executable>> {
    load_with(device, "")
}

pub fn assert_looks_up(executable: &mut dyn Executable, n: usize) {
    let x: Vec<_> = (0..n as i32).map(|i| (i * 7 + i / 5) % 4).collect();
    let expected: Vec<_> = x.iter().map(|&index| TABLE[index as usize] + 1).collect();
    assert!(run(executable, &x).unwrap() == expected, "wrong values for n = {n}");
}

pub fn assert_works(device: &dyn Device) {
    assert_looks_up(load(device).unwrap().as_mut(), 5);
}
