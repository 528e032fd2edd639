//! A function that is traced once for each signature that it is called with.

use super::{Array, Device, Spec, Traced};
use crate::{Error, ErrorKind, Result};
use std::fmt;
use std::sync::Mutex;
use tensmith_remote::lock;

/// The signatures whose traces are kept.
const MAX_TRACES: usize = 64;

/// A function of arrays that is run once for each signature, recorded, and compiled as a whole.
///
/// ```
/// use tensmith::array::{Jit, Size, Spec};
/// use tensmith::{Array, DType, Device};
///
/// let cpu = Device::new("cpu")?;
/// let weights = Array::from_slice(&[2], &[10.0f32, 1.0], &cpu)?;
///
/// // With a named size, one trace and one compile serve any number of rows.
/// let rows = Spec::new(&[Size::named("rows")?, 2.into()], DType::F32)?;
/// let score = Jit::new(|x: &[Array]| Ok(vec![x[0].matmul(&weights)?.relu()?])).with_parameters(&[rows]);
///
/// let x = Array::from_slice(&[2, 2], &[1.0f32, 2.0, -3.0, 4.0], &cpu)?;
/// assert_eq!(score.call(&[x])?[0].to_vec::<f32>()?, [12.0, 0.0]);
/// # Ok::<(), tensmith::Error>(())
/// ```
pub struct Jit<F> {
    function: F,
    parameters: Option<Vec<Spec>>,
    /// With the last used last.
    traces: Mutex<Vec<Traced>>,
}

impl<F: Fn(&[Array]) -> Result<Vec<Array>>> Jit<F> {
    /// Its signature is the arguments' dtypes, shapes and device.
    pub fn new(function: F) -> Self {
        Self { function, parameters: None, traces: Mutex::default() }
    }

    /// It takes only arguments of these types, whose extents may be [named](super::Size::named).
    #[must_use]
    pub fn with_parameters(self, parameters: &[Spec]) -> Self {
        Self { parameters: Some(parameters.into()), ..Self::new(self.function) }
    }

    /// Runs it, as [`Traced::call`] does. There must be at least one argument.
    pub fn call(&self, arguments: &[Array]) -> Result<Vec<Array>> {
        self.trace(arguments)?.call(arguments)
    }

    /// The recording that a call with these arguments runs, to inspect, tune or export.
    pub fn trace(&self, arguments: &[Array]) -> Result<Traced> {
        let Some(device) = arguments.first().map(Array::device) else {
            return Err(Error::new(ErrorKind::Usage, "a jitted function needs an argument, to know its device"));
        };
        match &self.parameters {
            Some(parameters) => self.trace_for(parameters, device),
            None => self.trace_for(&arguments.iter().map(Spec::of).collect::<Vec<_>>(), device),
        }
    }

    /// The same, for arguments that need not exist.
    pub fn trace_for(&self, parameters: &[Spec], device: &Device) -> Result<Traced> {
        let mut traces = lock(&self.traces);
        if let Some(at) = traces.iter().rposition(|old| old.parameters() == parameters && old.device() == device) {
            let found = traces[at].clone();
            traces[at..].rotate_left(1);
            return Ok(found);
        }
        // The function may call this one again.
        drop(traces);
        let traced = Traced::new(parameters, device, &self.function)?;
        if traced.is_reusable() {
            let mut traces = lock(&self.traces);
            if traces.len() == MAX_TRACES {
                traces.remove(0);
            }
            traces.push(traced.clone());
        }
        Ok(traced)
    }
}

impl<F> fmt::Debug for Jit<F> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Jit").field("traces", &*lock(&self.traces)).finish_non_exhaustive()
    }
}
