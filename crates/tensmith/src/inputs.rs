//! Matching named tensors to a signature, and making up those that are missing.

use crate::error::quoted;
use crate::{DType, Error, ErrorKind, Port, Result, Shape, Tensor, Tensors};
use fastrand::Rng;
use tensmith_graph::memory;
use tensmith_plan::{BindError, Scalar, Signature, Sym, Target, Tensor as HostTensor};

/// Inputs up to this size are made up without asking the device.
const SMALL_BYTES: usize = 128 << 20;

pub(crate) fn in_order(signature: &Signature, given: &Tensors) -> Result<Vec<HostTensor>> {
    check_names(signature, given)?;
    let find = |port: &tensmith_plan::Port| {
        given.get(&port.name).map(|tensor| tensor.0.clone()).ok_or_else(|| {
            let (name, shape, dtype) = (&port.name, signature.shape_text(&port.shape), port.dtype);
            Error::new(ErrorKind::Input, format!("input {name:?} was not given; the model takes {shape} {dtype} there"))
                .with_help(format!("the model's inputs are {}", names(signature)))
        })
    };
    signature.inputs.iter().map(find).collect()
}

/// The value of each free dimension.
pub(crate) fn bind(signature: &Signature, inputs: &[HostTensor]) -> Result<Vec<i64>, BindError> {
    signature.bind(&inputs.iter().map(|tensor| (tensor.dtype(), tensor.shape())).collect::<Vec<_>>())
}

/// The requirement that the inputs fail, if that is all that is wrong with them.
pub(crate) fn unmet(signature: &Signature, given: &Tensors) -> Option<BindError> {
    if signature.requirements.is_empty() || given.iter().count() != signature.inputs.len() {
        return None;
    }
    let tensors = signature.inputs.iter().map(|port| given.get(&port.name).map(|t| (t.0.dtype(), t.shape())));
    let dims = signature.bind_shapes(&tensors.collect::<Option<Vec<_>>>()?).ok()?;
    signature.check_requirements(&dims).err()
}

pub(crate) fn outputs_for(signature: &Signature, given: &Tensors) -> Result<Vec<Port>> {
    let dims = bind(signature, &in_order(signature, given)?).map_err(Error::bind)?;
    let describe = |port: &tensmith_plan::Port| {
        if !port.shape.iter().all(|extent| signature.gives(extent)) {
            let given = |size: &Sym| if signature.gives(size) { size.eval(&dims).into() } else { size.clone() };
            let shape = Shape::new(&Vec::from_iter(port.shape.iter().map(given)), &signature.dims);
            return Ok(Port { name: port.name.clone(), dtype: DType::new(port.dtype), shape });
        }
        let shape = evaluate(&port.shape, &dims);
        HostTensor::byte_len(port.dtype, &shape)
            .map_err(|error| Error::tensor(error).context(format_args!("output {:?}", port.name)))?;
        Ok(Port { name: port.name.clone(), dtype: DType::new(port.dtype), shape: Shape::fixed(&shape) })
    };
    signature.outputs.iter().map(describe).collect()
}

/// The value of each free dimension that a given input has.
pub(crate) fn given_sizes(signature: &Signature, given: &Tensors) -> Vec<Option<i64>> {
    let mut known = vec![None; signature.dims.len()];
    for port in &signature.inputs {
        let sizes = given.get(&port.name).map_or(&[][..], Tensor::shape);
        for (extent, &size) in port.shape.iter().zip(sizes) {
            if let Some(dim) = extent.as_dim() {
                known[dim].get_or_insert(size as i64);
            }
        }
    }
    known
}

/// A free dimension that is not `known` is 1. `target` is asked for only where an input is large enough that the device
/// might refuse it.
pub(crate) fn make_up(
    signature: &Signature,
    given: &Tensors,
    known: &[Option<i64>],
    target: impl FnOnce() -> Result<Option<Target>>,
) -> Result<Tensors> {
    check_names(signature, given)?;
    let dims: Vec<i64> = known.iter().map(|size| size.unwrap_or(1)).collect();
    if known.contains(&None) {
        let help = "a free dimension that no input gives is 1; pin it to another size (--dim NAME=N)";
        signature.check_requirements(&dims).map_err(|error| Error::bind(error).with_help(help))?;
    }
    let missing = signature.inputs.iter().filter(|port| given.get(&port.name).is_none());
    let sizes = missing
        .filter_map(|port| Some((HostTensor::byte_len(port.dtype, &evaluate(&port.shape, &dims)).ok()?, &port.name)));
    if let Some((bytes, name)) = sizes.clone().max().filter(|(bytes, _)| *bytes > SMALL_BYTES)
        && let Some(Target { name: device, max_buffer_bytes: limit, .. }) = target()?
        && bytes as u64 > limit
    {
        let cause = format!("input {name:?} needs {bytes} bytes, but the largest buffer on {device} is {limit} bytes");
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    let total = sizes.map(|(bytes, _)| bytes as u64).fold(0, u64::saturating_add);
    memory::check_room(total, || "making up the inputs".into()).map_err(|error| Error::new(ErrorKind::Limit, error))?;
    let tensor = |(seed, port): (u64, &tensmith_plan::Port)| {
        let tensor = match given.get(&port.name) {
            Some(tensor) => tensor.clone(),
            None => random(port.dtype, &evaluate(&port.shape, &dims), seed)
                .map_err(|error| error.context(format_args!("cannot make up input {:?}", port.name)))?,
        };
        Ok((port.name.clone(), tensor))
    };
    (0..).zip(&signature.inputs).map(tensor).collect()
}

fn random(dtype: tensmith_plan::DType, shape: &[usize], seed: u64) -> Result<Tensor> {
    let mut rng = Rng::with_seed(seed);
    let element = |_| match dtype {
        tensmith_plan::DType::U8 | tensmith_plan::DType::I8 => Scalar::from_bits(dtype, rng.u64(..)),
        _ if dtype.is_float() => Scalar::float(dtype, rng.f32().into()),
        _ => Scalar::from_bits(dtype, rng.bool().into()),
    };
    HostTensor::from_fn(dtype, shape, element).map(Tensor).map_err(Error::tensor)
}

fn evaluate(shape: &[Sym], dims: &[i64]) -> Vec<usize> {
    shape.iter().map(|extent| usize::try_from(extent.eval(dims).max(0)).unwrap_or(usize::MAX)).collect()
}

fn check_names(signature: &Signature, given: &Tensors) -> Result<()> {
    let Some(name) = given.names().find(|name| signature.inputs.iter().all(|port| port.name != *name)) else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Input, format!("the model has no input {name:?}; its inputs are {}", names(signature))))
}

fn names(signature: &Signature) -> String {
    quoted(signature.inputs.iter().map(|port| &port.name))
}
