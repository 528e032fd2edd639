//! Hand-written kernels. `tensmith._program` reads their files, and sorts their arguments.

use crate::array::convert::Take;
use crate::array::{Object, PyArray};
use crate::blocking::{Pace, long};
use crate::error::{Failure, Result};
use crate::host::Host;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::sync::MutexGuard;
use tensmith::array::Number;
use tensmith::program::{self, Argument, Edge, Grid, Program, Sampler};
use tensmith::{Array, Device};

enum Given {
    /// With whether it is a normalized image.
    Array(Py<PyArray>, bool),
    Plain(Argument<'static>),
}

/// An array, a number, `None`, or a pair of a kind and its content.
impl Take for Given {
    fn from_python(value: &Object) -> Result<Self> {
        if let Ok(array) = value.cast::<PyArray>() {
            return Ok(Self::Array(array.clone().unbind(), false));
        } else if !value.is_instance_of::<PyTuple>() {
            return Ok(Self::Plain(Option::<Number>::from_python(value)?.map_or_else(Argument::null, Into::into)));
        }
        let (kind, content): (String, Object) = value.extract()?;
        Ok(Self::Plain(match &kind[..] {
            "normalized" => return Ok(Self::Array(content.cast_into().map_err(PyErr::from)?.unbind(), true)),
            "local" => Argument::local(content.extract()?),
            "sampler" => sampler(content.extract()?)?.into(),
            "vector" => Argument::vector(Vec::<Number>::from_python(&content)?),
            "typed" => Argument::typed(content.cast::<Host>().map_err(PyErr::from)?.get().tensor.clone()),
            _ => Argument::bytes(&content.extract::<Vec<u8>>()?),
        }))
    }
}

fn sampler((normalized, linear, edge): (bool, bool, String)) -> Result<Sampler> {
    let edge = match &edge[..] {
        "nearest" => Edge::Nearest,
        "zero" => Edge::Zero,
        "repeat" => Edge::Repeat,
        "mirror" => Edge::Mirror,
        _ => return Err(Failure::usage(format!("the edge is {edge:?}; expected nearest, zero, repeat or mirror"))),
    };
    Ok(Sampler::default().normalized(normalized).linear(linear).edge(edge))
}

#[pyclass(frozen, module = "tensmith._native")]
struct Kernel {
    kernel: program::Kernel,
    pace: Pace,
}

#[pymethods]
impl Kernel {
    fn describe(&self) -> (&str, Vec<&str>, usize, Option<[usize; 3]>, u64) {
        let it = &self.kernel;
        (it.name(), it.parameters(), it.max_group_size(), it.required_group_size(), it.max_local_bytes())
    }

    /// Whether that parameter takes an array, and whether it may write it.
    fn access(&self, position: usize) -> (bool, bool) {
        (self.kernel.takes_array(position), self.kernel.writes(position))
    }

    fn launch(
        &self,
        arguments: &Object,
        global_size: Vec<usize>,
        local_size: Option<Vec<usize>>,
        wait: bool,
    ) -> Result<()> {
        let (kernel, given) = (self.kernel.clone(), Vec::<Given>::from_python(arguments)?);
        let grid = local_size.iter().fold(Grid::new(&global_size), |grid, local| grid.group(local));
        let items = global_size.into_iter().fold(1, usize::saturating_mul);
        self.pace.run(arguments.py(), items, move || launch(&kernel, &grid, given, wait))
    }
}

fn launch(kernel: &program::Kernel, grid: &Grid, given: Vec<Given>, wait: bool) -> Result<()> {
    let (mut uses, mut arguments) = (Vec::new(), Vec::new());
    for (position, given) in given.into_iter().enumerate() {
        arguments.push(match given {
            Given::Plain(argument) => argument,
            Given::Array(array, is_normalized) => {
                uses.push((array, position, is_normalized));
                Argument::null()
            }
        });
    }
    // Every launch takes its locks in the order of their addresses, so no two wait for each other.
    uses.sort_by_key(|(array, ..)| array.as_ptr());
    let distinct: Vec<_> = uses.chunk_by(|a, b| a.0.is(&b.0)).collect();
    let mut held = Vec::new();
    for uses in &distinct {
        let (array, is_written) = (uses[0].0.get(), uses.iter().any(|&(_, position, _)| kernel.writes(position)));
        held.push(if is_written { Held::Written(array.hold()) } else { Held::Read(array.array()) });
    }
    for (uses, held) in distinct.iter().zip(&mut held) {
        let mut first = Some(match held {
            Held::Read(array) => Argument::from(&*array),
            Held::Written(array) => Argument::from(&mut **array),
        });
        for &(_, position, is_normalized) in *uses {
            let argument = first.take().unwrap_or_else(|| Argument::same_as(uses[0].1));
            arguments[position] = if is_normalized { argument.normalized() } else { argument };
        }
    }
    // SAFETY: the duty passes to whoever wrote the kernel, as with any native code that Python is given to run.
    Ok(unsafe { if wait { kernel.launch(grid, arguments) } else { kernel.enqueue(grid, arguments) } }?)
}

enum Held<'a> {
    Read(Array),
    /// A clone would share the memory, which would then be copied before it was written.
    Written(MutexGuard<'a, Array>),
}

/// The device's own name, and the kernels.
#[pyfunction]
fn build_program(
    device: &Object,
    files: Vec<(String, String)>,
    defines: Vec<(String, String)>,
    options: Vec<String>,
    instances: Vec<String>,
) -> Result<(String, Vec<Kernel>)> {
    let (py, device) = (device.py(), Device::from_python(device)?);
    let builder = files.into_iter().fold(Program::builder(), |builder, (name, text)| builder.source(name, text));
    let builder = defines.into_iter().fold(builder, |builder, (name, body)| builder.define(name, body));
    let builder = options.into_iter().fold(builder, program::Builder::option);
    let builder = instances.into_iter().fold(builder, program::Builder::instance);
    let program = long(py, move || Ok(builder.build(&device)?))?;
    let kernels = program.kernels().into_iter().map(|kernel| Kernel { kernel, pace: Pace::default() });
    Ok((program.device().to_string(), kernels.collect()))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Kernel>()?;
    module.add_function(wrap_pyfunction!(build_program, module)?)
}
