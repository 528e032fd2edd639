//! The devices that arrays are on. Python knows each by its name.

use super::Object;
use super::convert::Take;
use crate::blocking::long;
use crate::error::{Failure, Result};
use crate::options::{self, Options};
use pyo3::prelude::*;
use pyo3::types::PyString;
use std::sync::Mutex;
use tensmith::Device;
use tensmith_remote::lock;

/// By each name that it was asked for by, and by its own. It is locked only with the GIL, so no fork finds it locked.
static OPEN: Mutex<Vec<(String, Device)>> = Mutex::new(Vec::new());

fn default_name() -> String {
    std::env::var("TENSMITH_DEVICE").ok().filter(|name| !name.is_empty()).unwrap_or_else(|| "auto".into())
}

/// For code that has released the GIL.
pub fn default() -> tensmith::Result<Device> {
    Device::shared(&options::defaults().device(default_name()))
}

fn known(name: &str) -> Option<Device> {
    lock(&OPEN).iter().find(|(known, _)| known == name).map(|(_, device)| device.clone())
}

fn open(py: Python, name: &str, options: tensmith::Options) -> Result<Device> {
    let options = options.device(name);
    let device = long(py, move || Ok(Device::shared(&options)?))?;
    lock(&OPEN).extend([(name.into(), device.clone()), (device.to_string(), device.clone())]);
    Ok(device)
}

pub fn named(py: Python, name: &str) -> Result<Device> {
    known(name).map_or_else(|| open(py, name, options::defaults()), Ok)
}

/// A name, a `DeviceInfo`, or `None` for the default.
impl Take for Device {
    fn from_python(value: &Object) -> Result<Self> {
        if value.is_none() {
            return named(value.py(), &default_name());
        }
        let name = if value.is_instance_of::<PyString>() { Ok(value.clone()) } else { value.getattr("id") };
        let name = name.and_then(|name| name.extract::<String>());
        named(value.py(), &name.map_err(|_| Failure::wrong_type("a device's name", value))?)
    }
}

/// The device's own name, which is one for all the names that lead to it.
#[pyfunction]
fn device_name(device: &Object) -> Result<String> {
    Ok(Device::from_python(device)?.to_string())
}

#[pyfunction]
fn open_device(py: Python, name: &str, options: &Options) -> Result<String> {
    let before: Vec<_> = lock(&OPEN).iter().map(|(_, device)| device.clone()).collect();
    match open(py, name, options.0.clone())? {
        device if before.contains(&device) => Err(Failure::usage(format!(
            "{device} is open already, so its options cannot be set; do so before its first array"
        ))),
        device => Ok(device.to_string()),
    }
}

/// What a forked child has inherited is its parent's to close.
#[pyfunction]
fn forget_devices() {
    std::mem::forget(std::mem::take(&mut *lock(&OPEN)));
}

#[pyfunction]
fn has_float64(device: &Object) -> Result<bool> {
    Ok(Device::from_python(device)?.has_f64())
}

#[pyfunction]
fn counts(device: &Object) -> Result<(u64, u64, u64, u64)> {
    let counts = Device::from_python(device)?.counts();
    Ok((counts.evaluations, counts.interpreted, counts.launches, counts.compiles))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(device_name, module)?)?;
    module.add_function(wrap_pyfunction!(open_device, module)?)?;
    module.add_function(wrap_pyfunction!(forget_devices, module)?)?;
    module.add_function(wrap_pyfunction!(has_float64, module)?)?;
    module.add_function(wrap_pyfunction!(counts, module)?)
}
