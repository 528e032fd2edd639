//! The namespace's functions, as a table. `python/tensmith` gives each its signature, defaults and docstring.

use super::convert::{Give, Intact, Operands, Take, as_array, exactly};
use super::{Object, table};
use crate::blocking::brief;
use crate::error::Result;
use pyo3::prelude::*;
use tensmith::array::{Axes, Binary, Number, Operand, Size, Unary};
use tensmith::{Array, DType, Device};

type Shape = Vec<Size>;

// Each of these gives an array.
table!(ops {
    unary(function: usize, x: Intact) => Unary::ALL[function].apply(&x.0)?;
    binary(function: usize, x: Operands) => match exactly(x.0)? {
        [a @ (Operand::Number(_) | Operand::Size(_)), b @ (Operand::Number(_) | Operand::Size(_))] => {
            Binary::ALL[function].apply(as_array(a, &super::device::default()?)?, b)?
        }
        [a, b] => Binary::ALL[function].apply(a, b)?,
    };
    select(x: Operands) => {
        let [condition, yes, no] = exactly(x.0)?;
        let condition = Operands(vec![condition, yes.clone(), no.clone()]).first()?;
        condition.select(yes, no)?
    };
    clip(x: Operands, has_min: bool) => {
        let mut bounds = x.0.clone().into_iter().skip(1);
        x.first()?.clip(has_min.then(|| bounds.next()).flatten(), bounds.next())?
    };
    astype(x: Intact, dtype: DType) => x.0.astype(dtype)?;
    to_device(x: Intact, device: Device) => x.0.to_device(&device)?;
    copy(x: Intact) => if x.0.is_foreign() { x.0.duplicate()? } else { x.0 };

    full(shape: Shape, value: Operand, dtype: DType, device: Device) => Array::full(&shape, value, dtype, &device)?;
    iota(length: Size, device: Device) => Array::iota(length, &device)?;
    arange(start: Number, stop: Number, step: Number, dtype: Option<DType>, device: Device) =>
        Array::arange(start, stop, step, dtype, &device)?;
    linspace(start: f64, stop: f64, count: usize, endpoint: bool, dtype: DType, device: Device) =>
        Array::linspace(start, stop, count, endpoint, dtype, &device)?;
    eye(rows: Size, columns: Size, k: i64, dtype: DType, device: Device) => Array::eye(rows, columns, k, dtype, &device)?;
    tril(x: Array, k: i64) => x.tril(k)?;
    triu(x: Array, k: i64) => x.triu(k)?;

    reshape(x: Array, shape: Shape) => x.reshape(&shape)?;
    broadcast_to(x: Array, shape: Shape) => x.broadcast_to(&shape)?;
    permute_dims(x: Array, axes: Axes) => x.permute_dims(axes)?;
    matrix_transpose(x: Array) => x.matrix_transpose()?;
    moveaxis(x: Array, from: Axes, to: Axes) => x.moveaxis(from, to)?;
    expand_dims(x: Array, axes: Axes) => x.expand_dims(axes)?;
    squeeze(x: Array, axes: Axes) => x.squeeze(axes)?;
    flip(x: Array, axes: Axes) => x.flip(axes)?;
    roll(x: Array, shift: i64, axis: isize) => x.roll(shift, axis)?;
    tile(x: Array, repeats: Shape) => x.tile(&repeats)?;
    concat(arrays: Operands, axis: isize) => Array::concat(&arrays.arrays()?, axis)?;
    stack(arrays: Operands, axis: isize) => Array::stack(&arrays.arrays()?, axis)?;
    repeat(x: Array, count: Size, axis: isize) => x.repeat(count, axis)?;
    repeat_each(x: Operands, axis: isize) => x.exactly().and_then(|[x, counts]| Ok(x.repeat_each(&counts, axis)?))?;
    take(x: Operands, axis: isize) => x.exactly().and_then(|[x, at]| Ok(x.take(&at, axis)?))?;
    take_along_axis(x: Operands, axis: isize) => x.exactly().and_then(|[x, at]| Ok(x.take_along_axis(&at, axis)?))?;

    sum(x: Array, axes: Axes, keepdims: bool) => x.sum(axes, keepdims)?;
    prod(x: Array, axes: Axes, keepdims: bool) => x.prod(axes, keepdims)?;
    min(x: Array, axes: Axes, keepdims: bool) => x.min(axes, keepdims)?;
    max(x: Array, axes: Axes, keepdims: bool) => x.max(axes, keepdims)?;
    all(x: Array, axes: Axes, keepdims: bool) => x.all(axes, keepdims)?;
    any(x: Array, axes: Axes, keepdims: bool) => x.any(axes, keepdims)?;
    mean(x: Array, axes: Axes, keepdims: bool) => x.mean(axes, keepdims)?;
    logsumexp(x: Array, axes: Axes, keepdims: bool) => x.logsumexp(axes, keepdims)?;
    count_nonzero(x: Array, axes: Axes, keepdims: bool) => x.count_nonzero(axes, keepdims)?;
    var(x: Array, axes: Axes, keepdims: bool, correction: f64) => x.var(axes, correction, keepdims)?;
    deviation(x: Array, axes: Axes, keepdims: bool, correction: f64) => x.std(axes, correction, keepdims)?;
    vector_norm(x: Array, axes: Axes, keepdims: bool, order: f64) => x.vector_norm(order, axes, keepdims)?;
    argmin(x: Array, axis: Option<isize>, keepdims: bool) => x.argmin(axis, keepdims)?;
    argmax(x: Array, axis: Option<isize>, keepdims: bool) => x.argmax(axis, keepdims)?;
    cumulative_sum(x: Array, axis: isize, initial: bool) => x.cumulative_sum(axis, initial)?;
    cumulative_prod(x: Array, axis: isize, initial: bool) => x.cumulative_prod(axis, initial)?;
    diff(x: Array, times: usize, axis: isize) => x.diff(times, axis)?;

    sort(x: Array, axis: isize, descending: bool) => x.sort(axis, descending)?;
    argsort(x: Array, axis: isize, descending: bool) => x.argsort(axis, descending)?;
    searchsorted(x: Operands, right: bool) => {
        let [_, values] = exactly(x.0.clone())?;
        x.first()?.searchsorted(values, right)?
    };
    isin(x: Operands) => x.exactly().and_then(|[x, members]| Ok(x.isin(&members)?))?;

    matmul(x: Operands) => x.exactly().and_then(|[a, b]| Ok(a.matmul(&b)?))?;
    tensordot(x: Operands, own: Axes, others: Axes) => x.exactly().and_then(|[a, b]| Ok(a.tensordot(&b, own, others)?))?;
    vecdot(x: Operands, axis: isize) => x.exactly().and_then(|[a, b]| Ok(a.vecdot(&b, axis)?))?;
    number(value: Number, device: Device) => Array::number(value, &device)?;
});

// Each of these gives a tuple of arrays.
table!(many {
    meshgrid(vectors: Operands, cartesian: bool) => Array::meshgrid(&vectors.arrays()?, cartesian)?;
    broadcast_arrays(arrays: Operands) => Array::broadcast_arrays(&arrays.arrays()?)?;
    unstack(x: Array, axis: isize) => x.unstack(axis)?;
    nonzero(x: Array) => x.nonzero()?;
    top_k(x: Array, k: Size, axis: isize, largest: bool) => Vec::from(<[Array; 2]>::from(x.top_k(k, axis, largest)?));
    unique(x: Array, indices: bool, inverse: bool, counts: bool) => {
        let found = x.unique()?;
        let parts = [indices.then(|| found.indices()), inverse.then(|| found.inverse()), counts.then(|| found.counts())];
        [found.values()].into_iter().chain(parts.into_iter().flatten()).collect::<tensmith::Result<Vec<_>>>()?
    };
});

table!(facts {
    result_type(operands: Operands) => Operand::result_type(&operands.0)?;
    promote(a: DType, b: DType) => a.promote(b)?;
    broadcast_shapes(shapes: Vec<Shape>) => Size::broadcast(shapes.iter().map(Vec::as_slice))?;
    dtype(dtype: DType) => dtype;
});

/// Puts a host tensor on a device.
#[pyfunction]
fn upload<'py>(host: &Bound<'py, crate::host::Host>, device: &Object) -> Result<Object<'py>> {
    let (py, tensor, device) = (host.py(), &host.get().tensor, Device::from_python(device)?);
    brief(py, || Ok(Array::from_tensor(tensor, &device)?))?.give(py)
}

/// Computes the arrays together, and waits for their devices.
#[pyfunction]
fn evaluate(arrays: &Object) -> Result<()> {
    let (py, arrays) = (arrays.py(), Intact::list(arrays)?);
    brief(py, || {
        tensmith::array::evaluate(&arrays)?;
        let mut devices: Vec<_> = arrays.iter().map(Array::device).collect();
        devices.dedup();
        Ok(devices.into_iter().try_for_each(Device::synchronize)?)
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("UNARY", Unary::ALL.iter().map(|function| function.name()).collect::<Vec<_>>())?;
    module.add("BINARY", Binary::ALL.iter().map(|function| function.name()).collect::<Vec<_>>())?;
    module.add_function(wrap_pyfunction!(upload, module)?)?;
    module.add_function(wrap_pyfunction!(evaluate, module)?)?;
    ops(module)?;
    many(module)?;
    facts(module)
}
