use crate::sym::{Atom, MAX_DIM};
use crate::{DType, Sym, shape_text};
use serde::{Deserialize, Serialize};

/// What a model takes and gives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    /// The names of the free dimensions: `Sym::dim(i)` is `dims[i]`. Each is an extent of some input, or is given
    /// its value during a run by the plan's [flow](crate::Flow).
    pub dims: Vec<String>,
    /// Each extent of an input is a constant or one free dimension.
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub requirements: Vec<Requirement>,
    /// The likely value of each free dimension, if they are known. Schedules are chosen for these, and fit any.
    #[serde(skip)]
    pub typical: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<Sym>,
}

/// A condition on the free dimensions, checked before a run: `low <= high`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    pub low: Sym,
    pub high: Sym,
    /// What needs it, as a clause that can follow "because".
    pub reason: String,
}

/// Why some tensors do not fit a signature.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct BindError {
    pub message: String,
    pub help: Option<String>,
}

impl BindError {
    fn new(message: String) -> Self {
        Self { message, help: None }
    }
}

impl Signature {
    /// A shape with its free dimensions named, such as `1x3x224x224` or `batch x 384`.
    pub fn shape_text(&self, shape: &[Sym]) -> String {
        let extents: Vec<_> = shape.iter().map(|extent| extent.text(&self.dims)).collect();
        if shape.iter().all(|extent| extent.as_const().is_some()) { shape_text(&extents) } else { extents.join(" x ") }
    }

    /// The value of each free dimension, given the dtype and shape of each input in order.
    pub fn bind(&self, inputs: &[(DType, &[usize])]) -> Result<Vec<i64>, BindError> {
        let dims = self.bind_shapes(inputs)?;
        self.check_requirements(&dims)?;
        Ok(dims)
    }

    /// As [`Signature::bind`], whatever the requirements say.
    pub fn bind_shapes(&self, inputs: &[(DType, &[usize])]) -> Result<Vec<i64>, BindError> {
        if inputs.len() != self.inputs.len() {
            let (takes, given) = (self.inputs.len(), inputs.len());
            return Err(BindError::new(format!("the model takes {takes} inputs, but {given} were given")));
        }
        let mut bound: Vec<Option<(usize, &str)>> = vec![None; self.dims.len()];
        for (port, &(dtype, shape)) in self.inputs.iter().zip(inputs) {
            self.check_port(port, dtype, shape)?;
            for (extent, &size) in port.shape.iter().zip(shape) {
                let Some(dim) = extent.as_dim() else { continue };
                // An empty tensor can have any extent, and every proof about a size assumes this bound.
                if size as u64 > MAX_DIM as u64 {
                    let (dim, name) = (&self.dims[dim], &port.name);
                    let message = format!("dimension {dim:?} is {size} in input {name:?}, but the limit is {MAX_DIM}");
                    return Err(BindError::new(message));
                }
                let (first, source) = *bound[dim].get_or_insert((size, &port.name));
                if first != size {
                    return Err(BindError::new(format!(
                        "dimension {:?} is {first} in input {source:?} but {size} in input {:?}; they must be equal",
                        self.dims[dim], port.name
                    )));
                }
            }
        }
        Ok(bound.iter().map(|dim| dim.map_or(0, |(size, _)| size as i64)).collect())
    }

    fn check_port(&self, port: &Port, dtype: DType, shape: &[usize]) -> Result<(), BindError> {
        let name = &port.name;
        if !fits(&port.shape, shape) {
            let (given, takes) = (shape_text(shape), self.shape_text(&port.shape));
            let message = format!("input {name:?} has shape {given}, but the model takes {takes}");
            return Err(BindError { message, help: shape_help(&port.shape, shape).map(Into::into) });
        }
        if dtype != port.dtype {
            let message = format!("input {name:?} has dtype {dtype}, but the model takes {}", port.dtype);
            return Err(BindError { message, help: Some(format!("convert it to {} first", port.dtype)) });
        }
        Ok(())
    }

    /// Whether the model can run with these values of its free dimensions.
    pub fn check_requirements(&self, dims: &[i64]) -> Result<(), BindError> {
        self.requirements.iter().try_for_each(|need| self.check(need, dims))
    }

    /// The error gives the values of only those dimensions that the requirement speaks of.
    pub(crate) fn check(&self, Requirement { low, high, reason }: &Requirement, dims: &[i64]) -> Result<(), BindError> {
        if low.eval(dims) <= high.eval(dims) {
            return Ok(());
        }
        let is_named = |dim: usize| [low, high].iter().any(|side| side.mentions(&|atom| *atom == Atom::Dim(dim)));
        let named = self.dims.iter().zip(dims).enumerate().filter(|(dim, _)| is_named(*dim));
        let values: Vec<_> = named.map(|(_, (name, value))| format!("{name}={value}")).collect();
        let (values, low, high) = (values.join(", "), low.text(&self.dims), high.text(&self.dims));
        Err(BindError::new(format!("the model cannot run with {values}: it needs {low} <= {high}, because {reason}")))
    }
}

fn fits(takes: &[Sym], shape: &[usize]) -> bool {
    takes.len() == shape.len()
        && takes.iter().zip(shape).all(|(extent, &size)| extent.as_const().is_none_or(|fixed| fixed == size as i64))
}

fn shape_help(takes: &[Sym], shape: &[usize]) -> Option<&'static str> {
    match *shape {
        [n, h, w, c] if fits(takes, &[n, c, h, w]) => {
            Some("the file looks channels-last; transpose it to channels-first")
        }
        [n, c, h, w] if fits(takes, &[n, h, w, c]) => {
            Some("the file looks channels-first; transpose it to channels-last")
        }
        _ if fits(takes, &[&[1], shape].concat()) => Some("add a leading axis of size 1"),
        _ => None,
    }
}
