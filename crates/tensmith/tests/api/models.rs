use crate::{assert_fails, onnx};
use std::time::Duration;
use tensmith::DType::*;
use tensmith::{BenchOptions, ErrorKind, Extent, Isolation, Model, Options, Source, Tensor, Tensors};

fn reference() -> Options {
    Options::new().device("reference")
}

fn sum(options: &Options) -> Source {
    let model = onnx::model(&[("a", F32, "n"), ("b", F32, "n")], &[("Add", &["a", "b"], "sum")]);
    Source::from_bytes(&model, options).unwrap()
}

fn floats(values: &[f32]) -> Tensor {
    Tensor::from_slice(&[values.len()], values).unwrap()
}

#[test]
fn inputs_go_by_name_and_a_free_dimension_takes_any_size() {
    let model = onnx::model(&[("a", F32, "n"), ("b", F32, "n")], &[("Sub", &["a", "b"], "y")]);
    let mut model = Source::from_bytes(&model, &reference()).unwrap().compile().unwrap();
    assert_eq!(model.inputs()[0].shape[..], [Extent::Free("n".into())]);
    for size in [3, 0, 1] {
        let inputs = Tensors::from([("b", floats(&vec![2.0; size])), ("a", floats(&vec![7.0; size]))]);
        assert_eq!(model.run(&inputs).unwrap()["y"], floats(&vec![5.0; size]));
    }
}

#[test]
fn a_pinned_dimension_takes_only_its_size() {
    let source = sum(&reference().dim("n", 2));
    assert_eq!(source.outputs()[0].shape[..], [Extent::Fixed(2)]);
    let inputs = Tensors::from([("a", floats(&[1.0])), ("b", floats(&[1.0]))]);
    assert_fails(source.check(&inputs), "has shape 1, but the model takes 2");
}

#[test]
fn a_model_still_runs_after_wrong_inputs() {
    let mut model = sum(&reference()).compile().unwrap();
    let (one, two) = (floats(&[1.0]), floats(&[1.0, 2.0]));
    for (inputs, expected) in [
        (Tensors::from([("a", one.clone())]), "input \"b\" was not given"),
        (Tensors::from([("c", one.clone())]), "no input \"c\"; its inputs are \"a\", \"b\""),
        (Tensors::from([("a", one.clone()), ("b", two)]), "must be equal"),
    ] {
        let error = model.run(&inputs).unwrap_err();
        assert!(error.kind() == ErrorKind::Input && error.cause().contains(expected), "{error:?}");
    }
    assert_eq!(model.run(&Tensors::from([("a", one.clone()), ("b", one)])).unwrap()["sum"], floats(&[2.0]));
}

#[test]
fn made_up_inputs_are_seeded_valid_and_sized_by_those_given() {
    let inputs = [("given", F32, "n"), ("x", F32, "n m"), ("ids", I64, "n"), ("pixels", U8, "n 20")];
    let source = Source::from_bytes(&onnx::identities(&inputs), &reference()).unwrap();
    let given = Tensors::from([("given", floats(&[9.0; 200]))]);
    let made = source.make_up_inputs(&given).unwrap();
    assert_eq!(made, source.make_up_inputs(&given).unwrap());
    assert_eq!((&made["given"], made["x"].shape()), (&given["given"], &[200, 1][..]));
    assert!(made["x"].as_slice::<f32>().unwrap().iter().all(|value| (0.0..1.0).contains(value)));
    let ids = made["ids"].as_slice::<i64>().unwrap();
    assert_eq!((ids.iter().min(), ids.iter().max()), (Some(&0), Some(&1)));
    assert!(made["pixels"].bytes().contains(&0) && made["pixels"].bytes().contains(&255));
}

#[test]
fn a_benchmark_counts_its_runs_and_keeps_their_result() {
    let mut model = sum(&reference()).compile().unwrap();
    let inputs = Tensors::from([("a", floats(&[1.0])), ("b", floats(&[2.0]))]);
    let brief = BenchOptions::new().duration(Duration::ZERO);
    let benchmark = model.bench(&inputs, &brief.clone().runs(4)).unwrap();
    assert_eq!((benchmark.runs, &benchmark.outputs["sum"]), (4, &floats(&[3.0])));
    assert!(benchmark.min <= benchmark.median && benchmark.median <= benchmark.max);
    assert!(model.bench(&inputs, &brief).unwrap().runs >= 3);
    assert_fails(model.bench(&inputs, &brief.runs(0)), "expected 1 to");
}

#[test]
fn failures_have_their_kind() {
    let kind = |device: &str| Model::load("absent.onnx", &Options::new().device(device)).unwrap_err().kind();
    assert_eq!((kind("tpu"), kind("reference")), (ErrorKind::Usage, ErrorKind::Model));
    assert_eq!(sum(&Options::new().device("cuda:99")).compile().unwrap_err().kind(), ErrorKind::Device);
}

#[test]
fn a_worker_that_is_named_but_absent_is_an_error_only_where_one_is_needed() {
    let options = Options::new().device("cpu").worker("/no/such/worker");
    assert_fails(
        sum(&options.clone().isolation(Isolation::All)).compile(),
        "\"/no/such/worker\", but there is no such",
    );
    assert_fails(sum(&options.clone().timeout(Duration::from_secs(9))).compile(), "no such program");
    assert!(sum(&options.isolation(Isolation::OpenCl)).inspect(None).is_ok());
}

#[test]
fn models_and_errors_can_cross_threads() {
    let mut model = sum(&reference()).compile().unwrap();
    let result = std::thread::spawn(move || model.run(&Tensors::new())).join().unwrap();
    assert_fails(result, "was not given");
}
