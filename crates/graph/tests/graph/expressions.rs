//! What tensor expressions lower to. Their values are checked against NumPy, from Python.

use std::slice::from_ref;
use tensmith_graph::{Axis, Builder, Expr, Graph, Kind, Op, Reducer, simplify};
use tensmith_plan::sym::Binary;
use tensmith_plan::{DType, Scalar, Sym};

/// A tensor is the number of its input.
type E = Expr<usize>;

fn axes<const N: usize>(extents: [i64; N]) -> ([Axis; N], [E; N]) {
    let axes = extents.map(|extent| Axis::new(extent.into()));
    let indices = axes.each_ref().map(Expr::axis);
    (axes, indices)
}

fn op(op: Op, operands: &[&E]) -> E {
    Expr::map(op, operands.iter().copied().cloned().collect(), DType::F32).unwrap()
}

fn int(value: i64) -> E {
    Expr::extent(value.into())
}

fn float(value: f64) -> E {
    Expr::number(Scalar::float(DType::F32, value))
}

fn read(input: usize, index: &[&E]) -> E {
    Expr::read(input, DType::F32, index.iter().copied().cloned().collect()).unwrap()
}

fn lowered(shapes: &[&[i64]], axes: &[Axis], body: &E) -> Graph {
    let mut b = Builder::new();
    for (i, shape) in shapes.iter().enumerate() {
        b.input(&format!("x{i}"), DType::F32, shape).unwrap();
    }
    let y = b.expression(axes, body, &|&input| input).unwrap();
    b.output("y", y);
    let graph = simplify(b.finish());
    graph.verify().unwrap();
    graph
}

fn computed(graph: &Graph) -> Vec<&Kind> {
    graph
        .nodes
        .iter()
        .map(|node| &node.kind)
        .filter(|kind| !matches!(kind, Kind::Input(_) | Kind::Constant(_)))
        .collect()
}

#[test]
fn a_sum_of_products_is_the_built_in_matrix_product() {
    let ([rows, columns, depth], [i, j, k]) = axes([3, 5, 4]);
    let body = op(Op::Mul, &[&read(1, &[&k, &j]), &read(0, &[&i, &k])]).reduce(Reducer::Sum, &[depth]).unwrap();
    let graph = lowered(&[&[3, 4], &[4, 5]], &[rows, columns], &body);

    let mut b = Builder::new();
    let (p, q) = (b.input("x0", DType::F32, &[3, 4]).unwrap(), b.input("x1", DType::F32, &[4, 5]).unwrap());
    let y = b.matmul(p, q).unwrap();
    b.output("y", y);
    assert_eq!(graph.to_string(), b.finish().to_string());
}

#[test]
fn a_guarded_convolution_is_one_padded_contraction() {
    let ([outputs, stops, channels, taps], [o, x, c, t]) = axes([6, 9, 4, 3]);
    let at = op(Op::Sub, &[&op(Op::Add, &[&x, &t]), &int(1)]);
    let inside = op(Op::And, &[&op(Op::LessEqual, &[&int(0), &at]), &op(Op::Less, &[&at, &int(9)])]);
    let (value, weight) = (read(0, &[&c, &at]), read(1, &[&o, &c, &t]));
    let around_the_read = op(Op::Mul, &[&weight, &op(Op::Select, &[&inside, &value, &float(0.0)])]);
    let around_the_product = op(Op::Select, &[&inside, &op(Op::Mul, &[&value, &weight]), &float(0.0)]);
    for terms in [around_the_read, around_the_product] {
        let body =
            terms.reduce(Reducer::Sum, from_ref(&taps)).unwrap().reduce(Reducer::Sum, from_ref(&channels)).unwrap();
        let graph = lowered(&[&[4, 9], &[6, 4, 3]], &[outputs.clone(), stops.clone()], &body);
        assert!(
            matches!(computed(&graph)[..], [Kind::Contract { accesses, .. }] if accesses[0].padded == [1]),
            "{graph}"
        );
    }
}

#[test]
fn index_arithmetic_is_a_view() {
    let (all, [i, j]) = axes([12, 7]);
    let rest = op(Op::Sub, &[&i, &j]).divided(Binary::Rem, &int(5)).unwrap();
    let clamped = op(Op::Min, &[&op(Op::Max, &[&op(Op::Sub, &[&j, &int(2)]), &int(0)]), &int(2)]);
    let body = read(0, &[&i.divided(Binary::Div, &int(3)).unwrap(), &rest, &clamped]);
    let graph = lowered(&[&[4, 5, 3]], &all, &body);
    assert!(matches!(computed(&graph)[..], [Kind::View { access, .. }] if access.padded.is_empty()), "{graph}");
}

#[test]
fn a_part_is_computed_over_its_own_axes() {
    let (all, [i, j]) = axes([300, 400]);
    let body = op(Op::Mul, &[&op(Op::Exp, &[&read(0, &[&i])]), &op(Op::Sin, &[&read(1, &[&j])])]);
    let graph = lowered(&[&[300], &[400]], &all, &body);
    let shape = |op| graph.nodes.iter().find(|node| node.kind == Kind::Map(op)).map(|node| node.shape.clone());
    assert_eq!([shape(Op::Exp), shape(Op::Sin)], [300, 400].map(|extent| Some(vec![Sym::from(extent)])));
}

#[test]
fn an_enlargement_blends_each_row_of_the_source_once() {
    let (all, [y, x]) = axes([40, 60]);
    let taps = |i: &E, last: i64| {
        let place = op(Op::Mul, &[&op(Op::Cast, &[i]), &float(0.25)]);
        let low = Expr::map(Op::Cast, vec![place], DType::I64).unwrap();
        [op(Op::Min, &[&op(Op::Add, &[&low, &int(1)]), &int(last)]), low]
    };
    let ([top, bottom], [left, right]) = (taps(&y, 9), taps(&x, 14));
    let row = |y: &E| op(Op::Add, &[&read(0, &[y, &left]), &read(0, &[y, &right])]);
    let graph = lowered(&[&[10, 15]], &all, &op(Op::Add, &[&row(&top), &row(&bottom)]));
    let sums: Vec<_> =
        graph.nodes.iter().filter(|node| node.kind == Kind::Map(Op::Add)).map(|node| node.shape.clone()).collect();
    assert_eq!(sums, [[10, 60], [40, 60]].map(|shape| shape.map(Sym::from)), "{graph}");
    assert!(!graph.nodes.iter().any(|node| matches!(node.kind, Kind::Gather { checked: true, .. })), "{graph}");
}

#[test]
fn a_chain_of_choices_grows_in_proportion_and_nesting_has_a_limit() {
    let (all, [i]) = axes([8]);
    let mut total = read(0, &[&i]);
    let error = loop {
        let condition = op(Op::Less, &[&read(1, &[&i]), &float(0.5)]);
        match Expr::map(Op::Add, vec![total.clone(), float(1.0)], DType::F32)
            .and_then(|more| Expr::map(Op::Select, vec![condition, more, total.clone()], DType::F32))
        {
            Ok(next) => total = next,
            Err(error) => break error,
        }
    };
    assert!(error.to_string().contains("deeper than the limit of 512"), "{error}");
    assert!(lowered(&[&[8], &[8]], &all, &total).nodes.len() < 600);
}
