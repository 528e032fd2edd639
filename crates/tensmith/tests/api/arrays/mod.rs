//! Lazy arrays.

mod errors;
mod evaluation;
mod indexing;
mod jit;
mod values;

use tensmith::{Array, DType, Device, Options};

/// A handle that no other test shares, so that its counts are this test's.
fn own(name: &str) -> Device {
    Device::open(&Options::new().device(name).always_compile().no_records()).unwrap()
}

fn reference() -> Device {
    own("reference")
}

/// A missing driver is reported, and is a failure under CI.
pub fn opencl() -> Option<Device> {
    let opened = Device::open(&Options::new().device("opencl").no_records());
    let report = |error: &tensmith::Error| {
        assert!(std::env::var_os("CI").is_none(), "{error}");
        eprintln!("not run on OpenCL: {error}");
    };
    opened.inspect_err(report).ok()
}

/// The `f32` numbers from zero up, already on the device.
fn counting(shape: &[usize], device: &Device) -> Array {
    let values: Vec<_> = (0..shape.iter().product()).map(|i: usize| i as f32).collect();
    Array::from_slice(shape, &values, device).unwrap()
}

fn vector<T: tensmith::Element>(values: &[T], device: &Device) -> Array {
    Array::from_slice(&[values.len()], values, device).unwrap()
}

/// Evaluates the array as it is, and converts it on the host.
fn numbers(array: &Array) -> Vec<f64> {
    let on_host = Array::from_tensor(&array.to_tensor().unwrap(), &reference()).unwrap();
    on_host.astype(DType::F64).unwrap().to_vec().unwrap()
}

#[track_caller]
fn assert_close(array: &Array, expected: &[f64], what: &str) {
    let found = numbers(array);
    let is_close =
        |(&a, &b): (&f64, &f64)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= 1e-5 * b.abs().max(1.0);
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(agree, "{what} on {}: found {found:?}, expected {expected:?}", array.device());
}
