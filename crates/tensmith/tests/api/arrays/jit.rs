//! Traced functions.

use super::errors::refused;
use super::{assert_close, counting, own, reference, vector};
use std::cell::{Cell, RefCell};
use tensmith::array::{Jit, Number, Random, Size, Spec};
use tensmith::{Array, DType, ErrorKind, Model, Options, Result, Tensors};

fn rows() -> Spec {
    Spec::new(&[Size::named("rows").unwrap(), 2.into()], DType::F32).unwrap()
}

#[test]
fn a_function_is_traced_and_compiled_once_for_each_signature() -> Result<()> {
    let (cpu, traces) = (own("cpu"), Cell::new(0));
    let step = Jit::new(|x: &[Array]| {
        traces.set(traces.get() + 1);
        Ok(vec![(&x[0] * (1.0 - &x[1])?)?])
    });
    for (length, rate) in [(3, 0.5), (3, 3.0), (4, 0.25), (3, -1.0)] {
        let result = &step.call(&[counting(&[length], &cpu), Array::number(rate, &cpu)?])?[0];
        assert!(result.is_evaluated() && result.dtype() == DType::F32);
        assert_close(result, &(0..length).map(|i| i as f64 * (1.0 - rate)).collect::<Vec<_>>(), "a step");
    }
    assert_eq!((traces.get(), cpu.counts().compiles, cpu.counts().launches), (2, 2, 4));
    Ok(())
}

#[test]
fn the_square_of_a_number_keeps_its_precision_and_takes_the_dtype_beside_it() -> Result<()> {
    let cpu = own("cpu");
    let scale = Jit::new(|x: &[Array]| Ok(vec![(&x[0] * x[1].pow(2.0)?)?]));
    let scaled = |dtype, by: Number| -> Result<Array> {
        Ok(scale.call(&[Array::ones(&[1], dtype, &cpu)?, Array::number(by, &cpu)?])?.remove(0))
    };
    assert_eq!(scaled(DType::F64, 0.1.into())?.to_vec::<f64>()?, [0.1 * 0.1]);
    assert_eq!(scaled(DType::F64, (-4097).into())?.to_vec::<f64>()?, [16_785_409.0]);
    assert_eq!(scaled(DType::F16, 0.5.into())?.dtype(), DType::F16);
    assert_eq!(scaled(DType::F16, 3.into())?.dtype(), DType::F16);
    Ok(())
}

/// The steps between rows, and the mean row times the weights.
fn summarise(x: &Array, weights: &Array) -> Result<Vec<Array>> {
    let steps = (x.get(&[(1..).into()])? - x.get(&[(..-1).into()])?)?.flatten()?;
    Ok(vec![steps, (x.sum(0, false)? / &x.shape()[0])?.matmul(weights)?])
}

#[test]
fn a_named_size_serves_every_extent_and_is_exported_as_a_free_dimension() -> Result<()> {
    let cpu = own("cpu");
    let weights = vector(&[10.0f32, 1.0], &cpu);
    let function = Jit::new(|x: &[Array]| summarise(&x[0], &weights)).with_parameters(&[rows()]);
    for count in [4, 9, 300] {
        let results = function.call(&[counting(&[count, 2], &cpu)])?;
        assert_close(&results[0], &vec![2.0; 2 * (count - 1)], "steps");
        assert_close(&results[1], &[(11 * count - 10) as f64], "the weighted mean");
    }
    assert_eq!(cpu.counts().compiles, 1);
    refused(function.call(&[counting(&[3, 3], &cpu)]), ErrorKind::Input, "takes rows x 2 f32");

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("summary.tsm");
    function.trace_for(&[rows()], &cpu)?.to_source(&["x"], &["steps"])?.build(&[], &path)?;
    let mut model = Model::load(&path, &Options::new().device("cpu"))?;
    let outputs = model.run(&Tensors::from([("x", counting(&[5, 2], &cpu).to_tensor()?)]))?;
    assert_eq!(outputs["steps"].as_slice::<f32>().unwrap(), [2.0; 8]);
    assert_eq!(outputs["output1"].as_slice::<f32>().unwrap(), [45.0]);
    Ok(())
}

#[test]
fn nested_functions_become_one_and_may_capture_each_others_arrays() -> Result<()> {
    let cpu = own("cpu");
    let offset = (counting(&[2], &cpu) + 100)?;
    let shift = Jit::new(|x: &[Array]| Ok(vec![(&x[0] + &offset)?])).with_parameters(&[rows()]);
    let outer = Jit::new(|x: &[Array]| {
        let scale = Jit::new(|y: &[Array]| Ok(vec![(&y[0] * &x[0])?]));
        scale.call(&shift.call(&shift.call(x)?)?)
    });
    offset.evaluate()?;
    let before = cpu.counts().launches;
    assert_close(&outer.call(&[counting(&[2, 2], &cpu)])?[0], &[0.0, 203.0, 404.0, 615.0], "nested");
    assert_eq!(cpu.counts().launches - before, 1);
    Ok(())
}

#[test]
fn what_a_recording_cannot_hold_is_refused() -> Result<()> {
    let x = [counting(&[3, 2], &reference())];
    let call = |function: &dyn Fn(&Array) -> Result<Array>| {
        Jit::new(|x: &[Array]| Ok(vec![function(&x[0])?])).with_parameters(&[rows()]).call(&x)
    };
    let usage = ErrorKind::Usage;
    refused(call(&|x| x.sum(.., false)?.item().map(|_| x.clone())), usage, "has no value");
    refused(call(&|x| x.get(&[x.greater(0)?.into()])), usage, "a shape cannot depend");
    refused(call(&|x| x.dims().map(|_| x.clone())), usage, "the size rows is not known");
    refused(call(&|x| Array::iota(Size::named("other")?, x.device())), usage, "no argument has it");
    refused(call(&|x| x.get(&[3.into()])), ErrorKind::Input, "cannot index axis 0 of 3x2 at 3");
    refused(call(&|x| x.take(&x.astype(DType::I32)?, 0)), ErrorKind::Input, "out of range");

    let random = RefCell::new(Random::new(0, x[0].device())?);
    refused(call(&|x| random.borrow_mut().normal(x.shape(), DType::F32)), usage, "the same numbers at every call");
    let escaped = RefCell::new(None);
    call(&|x| Ok(escaped.borrow_mut().insert(x.clone()).clone()))?;
    refused(escaped.take().unwrap().exp()?.to_tensor(), usage, "has no value");
    Ok(())
}
