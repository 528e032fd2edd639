//! Gradients and tensor expressions from Rust. The Python tests go through more of both.

use tensmith::array::{Jit, axis, compute, differentiate, grad, value_and_grad};
use tensmith::{Array, Device, Error, ErrorKind, Result};

fn vector(values: &[f32]) -> Array {
    Array::from_slice(&[values.len()], values, &Device::new("cpu").unwrap()).unwrap()
}

fn cubes(x: &[Array]) -> Result<Array> {
    (x[0].square()? * &x[0])?.sum(.., false)
}

#[test]
fn grad_and_jit_compose_in_both_orders() -> Result<()> {
    let x = [vector(&[1.0, -2.0])];
    let inside = Jit::new(|x: &[Array]| grad(cubes)(x));
    let jitted = Jit::new(|x: &[Array]| Ok(vec![cubes(x)?]));
    let (value, outside) = value_and_grad(|x| Ok(jitted.call(x)?.remove(0)))(&x)?;
    assert_eq!(value.to_vec::<f32>()?, [-7.0]);
    assert_eq!([inside.call(&x)?[0].to_vec::<f32>()?, outside[0].to_vec()?], [[3.0, 12.0]; 2]);
    Ok(())
}

#[test]
fn captured_and_stopped_arrays_are_constants() -> Result<()> {
    let x = vector(&[1.0, -2.0]);
    let found = differentiate(std::slice::from_ref(&x), |own| {
        let terms = ((&own[0] * &x)? * own[0].stop_gradient()?)?;
        Ok::<_, Error>((terms.sum(.., false)?, vec![terms]))
    })?;
    assert_eq!(found.gradients[0].to_vec::<f32>()?, [1.0, 4.0]);
    assert_eq!(found.auxiliary[0].to_vec::<f32>()?, [1.0, -8.0]);
    Ok(())
}

#[test]
fn a_guarded_window_differentiates() -> Result<()> {
    let smooth = |x: &[Array]| {
        let tap = axis(3)?;
        let sums = compute([4], |[i]| {
            let at = ((i + &tap)? - 1)?;
            let inside = (at.greater_equal(0)? & at.less(4)?)?;
            (inside.select(x[0].at([&at])?, 0.0)? * x[1].at([&tap])?)?.sum_over(&[&tap])
        })?;
        sums.sum(.., false)
    };
    let (value, found) = value_and_grad(smooth)(&[vector(&[1.0, 2.0, 3.0, 4.0]), vector(&[100.0, 10.0, 1.0])])?;
    assert_eq!(value.to_vec::<f32>()?, [709.0]);
    assert_eq!(found[0].to_vec::<f32>()?, [110.0, 111.0, 111.0, 11.0]);
    assert_eq!(found[1].to_vec::<f32>()?, [6.0, 10.0, 9.0]);
    Ok(())
}

#[test]
fn misuse_is_refused_at_the_call() {
    let x = [vector(&[1.0, 2.0])];
    assert_eq!(grad(|x| x[0].exp())(&x).unwrap_err().kind(), ErrorKind::Input);
    assert_eq!(grad(cubes)(&[]).unwrap_err().kind(), ErrorKind::Usage);
    let error = compute([2], |[i]| x[0].at([(i + 1)?])).unwrap_err();
    assert!(error.cause().contains("index 2 is out of range for axis 0"), "{error}");
}
