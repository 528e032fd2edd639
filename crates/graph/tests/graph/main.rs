//! The operator library, the rewrites and the reference interpreter, against values worked out by hand.

mod expressions;
mod functions;
mod gradients;
mod maths;
mod ordered;
mod rules;
mod shapes;
mod simplify;
mod windows;

use tensmith_graph::{Builder, Error, Graph, NodeId, reference, simplify};
use tensmith_plan::{Element, Sym, Tensor};

type Built = Result<NodeId, Error>;

fn tensor<T: Element>(shape: &[usize], values: &[T]) -> Tensor {
    Tensor::from_slice(shape, values).unwrap()
}

fn vector<T: Element>(values: &[T]) -> Tensor {
    tensor(&[values.len()], values)
}

/// 1, 2, 3 and so on, as `f32`.
fn counting(shape: &[usize]) -> Tensor {
    tensor(shape, &(1..=shape.iter().product::<usize>()).map(|i| i as f32).collect::<Vec<_>>())
}

/// A graph of one input like `x`, in which the axes listed in `free` are free dimensions.
fn graph_of(x: &Tensor, free: &[usize], body: impl FnOnce(&mut Builder, NodeId) -> Built) -> Result<Graph, Error> {
    let mut builder = Builder::new();
    let extent =
        |(axis, &n): (usize, &usize)| if free.contains(&axis) { builder.dim(&format!("n{axis}")) } else { n.into() };
    let shape: Vec<Sym> = x.shape().iter().enumerate().map(extent).collect();
    let input = builder.input("x", x.dtype(), &shape)?;
    let result = body(&mut builder, input)?;
    builder.output("y", result);
    Ok(builder.finish())
}

/// The result for `x`, which must be the same with fixed and with free extents, simplified or not.
fn apply(x: &Tensor, free: &[usize], body: impl Fn(&mut Builder, NodeId) -> Built) -> Tensor {
    let graphs = [&[], free].map(|free| graph_of(x, free, &body).unwrap());
    let graphs = graphs.into_iter().flat_map(|graph| [graph.clone(), simplify(graph)]);
    let mut results: Vec<_> =
        graphs.map(|graph| reference::run(&graph, std::slice::from_ref(x)).unwrap().remove(0)).collect();
    results.dedup();
    assert_eq!(results.len(), 1, "{results:?}");
    results.remove(0)
}

fn refusal(x: &Tensor, body: impl FnOnce(&mut Builder, NodeId) -> Built) -> String {
    graph_of(x, &[], body).unwrap_err().to_string()
}

#[track_caller]
fn assert_close(got: &Tensor, shape: &[usize], want: &[f64]) {
    let values: Vec<_> = (0..got.len()).map(|i| got.get(i).as_f64()).collect();
    assert_eq!((got.shape(), values.len()), (shape, want.len()));
    let close = values.iter().zip(want).all(|(got, want)| got == want || (got - want).abs() <= 1e-5 * want.abs());
    assert!(close, "{values:?} is not {want:?}");
}
