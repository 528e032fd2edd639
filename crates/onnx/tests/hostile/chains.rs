//! Long chains. Recursion over one overflows the small stack, and quadratic work on one never ends.

use crate::support::{Model, tensor, vector};
use tensmith_graph::{Graph, reference, simplify};
use tensmith_plan::Tensor;

const LENGTH: usize = 100_000;

/// Repeats `step`, in which `@` is the last result, from `x`. Gives the simplified graph and its result.
fn chain(model: Model, inputs: &[Tensor], step: &str) -> (Graph, Tensor) {
    let name = |i: usize| match i {
        0 => "x".into(),
        LENGTH => "y".into(),
        _ => format!("t{i}"),
    };
    // Last first, so that they have to be sorted too.
    let link = |model: Model, i| model.node(&format!("{} = {}", name(i + 1), step.replace('@', &name(i))));
    let model = (0..LENGTH).rev().fold(model, link);
    let work = || {
        let graph = simplify(model.import().unwrap());
        assert!(graph.to_string().lines().count() > graph.nodes.len());
        let result = reference::run(&graph, inputs).unwrap().remove(0);
        (graph, result)
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(1 << 18).spawn_scoped(scope, work).unwrap().join()
    })
    .unwrap()
}

#[test]
fn a_long_chain_of_arithmetic_runs() {
    let model = Model::new(13).input("x", tensmith_plan::DType::I64, "n").list("one", &[1]);
    assert_eq!(chain(model, &[vector(&[0i64, 5])], "Add @ one").1, vector(&[100_000i64, 100_005]));
}

#[test]
fn a_long_chain_of_views_runs() {
    let x = [tensor(&[2, 3], &[1, 2, 3, 4, 5, 6])];
    assert_eq!(chain(Model::new(13).input_like("x", &x[0]), &x, "Transpose @").1, x[0]);
}

#[test]
fn a_long_chain_of_constants_folds_to_one() {
    let (graph, result) = chain(Model::new(13).list("x", &[1, 2]), &[], "Add @ x");
    assert_eq!((graph.nodes.len(), result), (1, vector(&[100_001i64, 200_002])));
}
