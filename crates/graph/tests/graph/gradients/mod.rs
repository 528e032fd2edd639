//! Every gradient rule against finite differences, in `f64`, for first and second derivatives.

mod index_maps;
mod primitives;
mod special;

use crate::{Built, tensor};
use tensmith_graph::{Builder, Graph, NodeId, Op, Reducer, reference, simplify};
use tensmith_plan::{DType, Sym, Tensor};

const STEP: f64 = 1e-6;
const TOLERANCE: f64 = 1e-6;

type Body<'a> = &'a dyn Fn(&mut Builder, &[NodeId]) -> Built;

struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        self.0 >> 33
    }

    fn below(&mut self, end: usize) -> usize {
        self.next() as usize % end
    }

    fn tensor(&mut self, shape: &[usize], [low, high]: [f64; 2]) -> Tensor {
        let values = (0..shape.iter().product()).map(|_| low + (high - low) * self.next() as f64 / 2f64.powi(31));
        tensor(shape, &values.collect::<Vec<_>>())
    }
}

fn values(x: &Tensor) -> Vec<f64> {
    (0..x.len()).map(|i| x.get(i).as_f64()).collect()
}

fn random(shapes: &[&[usize]]) -> Vec<Tensor> {
    let mut random = Random(1);
    shapes.iter().map(|shape| random.tensor(shape, [-2.0, 2.0])).collect()
}

/// A builder with these inputs. An extent that is listed in `free` is a free dimension.
fn with_inputs(inputs: &[Tensor], free: &[usize]) -> (Builder, Vec<NodeId>) {
    let mut b = Builder::new();
    let input = |(i, x): (usize, &Tensor)| {
        let extent = |&n: &usize| if free.contains(&n) { b.dim(&format!("n{n}")) } else { n.into() };
        let shape: Vec<Sym> = x.shape().iter().map(extent).collect();
        b.input(&format!("x{i}"), x.dtype(), &shape).unwrap()
    };
    let ids = inputs.iter().enumerate().map(input).collect();
    (b, ids)
}

/// The sum of the elements, each with a weight of its own.
fn weighed(b: &mut Builder, y: NodeId, salt: usize) -> NodeId {
    let shape = b.shape(y);
    let places = b.iota(&shape, |i| Sym::flatten(i, &shape) * 5 + salt + 1).unwrap();
    let terms = b.compute(tensmith_graph::of(places).cast(b.dtype(y)).then(Op::Sin) * y).unwrap();
    b.reduce(Reducer::Sum, terms, &Vec::from_iter(0..shape.len()), false).unwrap()
}

fn gradients(b: &mut Builder, y: NodeId, wrt: &[NodeId]) -> Vec<NodeId> {
    let one = b.extent_value(&1.into(), b.dtype(y)).unwrap();
    b.gradients(&[(y, one)], wrt).unwrap()
}

/// The outputs are a scalar and then its gradients. For `order` 2, the scalar is made from the first gradients.
fn differentiated(inputs: &[Tensor], free: &[usize], order: usize, body: Body) -> Graph {
    let (mut b, ids) = with_inputs(inputs, free);
    let floats: Vec<_> = ids.iter().copied().filter(|&x| b.dtype(x) == DType::F64).collect();
    let y = body(&mut b, &ids).unwrap();
    // The sine gives even a linear operator a second derivative.
    let y = b.compute(tensmith_graph::of(y).cast(DType::F64).then(Op::Sin)).unwrap();
    let mut loss = weighed(&mut b, y, 0);
    let mut found = gradients(&mut b, loss, &floats);
    if order == 2 {
        let sums: Vec<_> = found.iter().enumerate().map(|(i, &g)| weighed(&mut b, g, i + 1)).collect();
        loss = sums.into_iter().reduce(|a, c| b.map(Op::Add, &[a, c]).unwrap()).unwrap();
        found = gradients(&mut b, loss, &floats);
    }
    std::iter::once(loss).chain(found).enumerate().for_each(|(i, y)| b.output(&format!("y{i}"), y));
    b.finish()
}

/// Compares both derivatives with central differences, along a random direction in each float input. It does so with
/// fixed extents, and with those in `free` left free.
#[track_caller]
fn check(name: &str, inputs: &[Tensor], free: &[usize], body: Body) {
    let mut random = Random(2);
    for (order, free) in
        [(1, &[][..]), (2, &[]), (1, free), (2, free)].into_iter().take(2 << usize::from(!free.is_empty()))
    {
        let graph = simplify(differentiated(inputs, free, order, body));
        let run = |graph: &Graph, inputs: &[Tensor]| {
            reference::run(graph, inputs).unwrap_or_else(|error| panic!("{name}, order {order}: {error}\n{graph}"))
        };
        let outputs = run(&graph, inputs);
        let mut scalar = graph.clone();
        scalar.outputs.truncate(1);
        scalar.signature.outputs.truncate(1);
        let scalar = simplify(scalar);
        let floats = (0..inputs.len()).filter(|&i| inputs[i].dtype() == DType::F64);
        for (i, gradient) in floats.zip(&outputs[1..]) {
            assert_eq!(gradient.shape(), inputs[i].shape(), "{name}");
            let direction = values(&random.tensor(inputs[i].shape(), [0.5, 1.5]));
            let at = |step: f64| {
                let moved: Vec<_> = values(&inputs[i]).iter().zip(&direction).map(|(x, d)| x + step * d).collect();
                let mut inputs = inputs.to_vec();
                inputs[i] = tensor(inputs[i].shape(), &moved);
                run(&scalar, &inputs)[0].get(0).as_f64()
            };
            let want = (at(STEP) - at(-STEP)) / (2.0 * STEP);
            let got: f64 = values(gradient).iter().zip(&direction).map(|(g, d)| g * d).sum();
            let close = (got - want).abs() <= TOLERANCE * want.abs().max(1.0);
            assert!(close, "{name}, order {order}, input {i}, free {free:?}: {got} is not {want}\n{graph}");
        }
    }
}

/// The graph of the gradients of the sum of `body`'s elements.
fn gradient_graph(inputs: &[Tensor], body: Body) -> Graph {
    let (mut b, ids) = with_inputs(inputs, &[]);
    let floats: Vec<_> = ids.iter().copied().filter(|&x| b.dtype(x).is_float()).collect();
    let y = body(&mut b, &ids).unwrap();
    for (i, g) in gradients(&mut b, y, &floats).into_iter().enumerate() {
        b.output(&format!("g{i}"), g);
    }
    b.finish()
}
