//! Custom operators from Rust. The Python tests go through the dialect and the devices.

use crate::assert_fails;
use tensmith::array::{CustomBody, Jit, Size, Spec, grad};
use tensmith::{Array, Custom, DType, Device, ErrorKind, Model, Options, Result, Tensors};

fn define(name: &str, outputs: &[&str], body: &str) -> Result<Custom> {
    // SAFETY: these bodies reach memory only through their arguments, whose indices are checked.
    unsafe { Custom::new(name, &["x"], outputs, CustomBody::at(body, "mine.rs", 40)) }
}

fn numbers(values: &[f32]) -> Array {
    Array::from_slice(&[values.len()], values, &Device::new("cpu").unwrap()).unwrap()
}

#[test]
fn a_gradient_reaches_the_input_through_a_later_output() {
    let body = "isize i = item(0); sign(i) = x(i) < 0 ? -1 : 1; cube(i) = x(i) * x(i) * x(i);";
    let cube = define("cube", &["sign", "cube"], body).unwrap();
    let cube = cube
        .shapes(|x| Ok(vec![(x[0].shape().to_vec(), DType::I8), (x[0].shape().to_vec(), x[0].dtype())]))
        .gradient(|x, _, gradients| Ok(vec![Some((((&x[0] * &x[0])? * 3)? * &gradients[1])?)]));
    let slope = grad(|x| {
        let outputs = cube.call(x)?;
        (&outputs[0] * &outputs[1])?.sum(.., false)
    });
    assert_eq!(slope(&[numbers(&[-2.0, 1.0, 3.0])]).unwrap()[0].to_vec::<f32>().unwrap(), [-12.0, 3.0, 27.0]);
}

#[test]
fn an_artifact_holds_it_for_every_size_and_still_checks_its_indices() -> Result<()> {
    let pick = define("pick", &["y"], "y(item(0)) = x(x(item(0)));")?;
    let (function, folder) = (Jit::new(|x: &[Array]| pick.call(&[(&x[0] - 1)?])), tempfile::tempdir().unwrap());
    let (path, any_length) = (folder.path().join("pick.tsm"), Spec::new(&[Size::named("n")?], DType::F32)?);
    function.trace_for(&[any_length], &Device::new("cpu")?)?.to_source(&["x"], &["y"])?.build(&[], &path)?;

    let mut model = Model::load(&path, &Options::new().device("cpu"))?;
    let mut run = |x: &[f32]| model.run(&Tensors::from([("x", numbers(x).to_tensor()?)]));
    assert_eq!(run(&[2.0, 3.0, 1.0])?["y"].as_slice::<f32>().unwrap(), [2.0, 0.0, 1.0]);
    assert_fails(run(&[2.0]), "mine.rs:40: the operator pick read outside its input x");
    Ok(())
}

#[test]
fn mistakes_name_the_users_own_file_and_line() {
    let run = |body| define("mine", &["y"], body)?.call(&[numbers(&[1.0, 2.0])])?[0].to_vec::<f32>();
    let cases = [
        ("\ny(0) = wrong(1);", ErrorKind::Compile, "mine.rs:41: in the operator mine, wrong is neither"),
        ("\n\ny(0) = oops;", ErrorKind::Compile, "line 42 of mine.rs:"),
        ("y(0) = 1;\ny(2) = 1;", ErrorKind::Input, "mine.rs:41: the operator mine wrote or read outside its output y"),
    ];
    for (body, kind, text) in cases {
        let error = run(body).unwrap_err();
        assert!(error.kind() == kind && error.cause().contains(text), "{error}");
    }
}

#[test]
fn a_shape_rule_may_refuse_in_its_own_words() {
    let picky = define("picky", &["y"], "").unwrap().shapes(|_| Err("it takes matrices".into()));
    assert_eq!(picky.call(&[numbers(&[1.0])]).unwrap_err().cause(), "picky: it takes matrices");
}
