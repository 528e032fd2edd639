//! One case for each operation and each kind of node. A new one without a case does not compile.

use super::{Body, Random, check, random, with_inputs};
use crate::{tensor, vector};
use tensmith_graph::{Builder, Kind, NodeId, Op, Reducer, Scan, Window, of};
use tensmith_plan::{DType, Tensor};

const REDUCERS: [Reducer; 4] = [Reducer::Sum, Reducer::Product, Reducer::Min, Reducer::Max];

/// Lists each operation with the range of its operands, or `None` if it takes no floats.
macro_rules! domains {
    ($($($op:ident)|+ => $domain:expr,)+) => {{
        let domain = |op| match op { $($(Op::$op)|+ => $domain,)+ Op::Threefry(_) => None };
        [$($(Op::$op,)+)+].map(|op| (op, domain(op)))
    }};
}

#[test]
fn each_operation_matches_finite_differences() {
    let cases = domains! {
        Neg | Abs | Floor | Ceil | Round | Exp | Expm1 | Erf | Sin | Cos | Atan | Sinh | Cosh | Tanh => Some([-2.0, 2.0]),
        Asinh | Add | Sub | Mul | Min | Max | Atan2 | Hypot | Equal | Less | LessEqual | Select => Some([-2.0, 2.0]),
        Sqrt | Log | Log1p | Log2 | Log10 | Div | Rem | Pow => Some([0.4, 2.5]),
        Tan | Asin | Acos | Atanh => Some([-0.9, 0.9]),
        Acosh => Some([1.2, 3.0]),
        Not | And | Or | Xor | ShiftLeft | ShiftRight => None,
        // Differences cannot see through these, which `special` checks against exact values.
        Cast | Bitcast | Detach => None,
    };
    let mut random = Random(3);
    for (op, domain) in cases {
        let Some(domain) = domain else {
            let (mut b, x) = with_inputs(&vec![vector(&[1.0]); op.arity()], &[]);
            let is_special = matches!(op, Op::Cast | Op::Bitcast | Op::Detach);
            assert!(is_special || b.map(op, &x).is_err(), "{op:?} takes floats, so it needs a domain");
            continue;
        };
        let mut inputs: Vec<_> = (0..op.arity()).map(|_| random.tensor(&[8], domain)).collect();
        if op == Op::Select {
            inputs[0] =
                Tensor::from_fn(DType::Bool, &[8], |i| tensmith_plan::Scalar::int(DType::Bool, i as i128 % 2)).unwrap();
        }
        check(&format!("{op:?}"), &inputs, &[], &|b, x| b.map(op, x));
    }
}

/// Checks a case, which must build a node of the kind that it is listed for.
fn case(is_kind: fn(&Kind) -> bool, inputs: &[Tensor], free: &[usize], body: Body) {
    let (mut b, ids) = with_inputs(inputs, &[]);
    let y = body(&mut b, &ids).unwrap();
    b.output("y", y);
    let graph = b.finish();
    let node = graph.nodes.iter().find(|node| is_kind(&node.kind)).expect("the case builds its kind of node");
    check(&format!("{:?}", node.kind), inputs, free, body);
}

macro_rules! kinds {
    ($($kind:pat => $cases:expr,)+) => {{
        let _all_are_listed = |kind: &Kind| match kind { $($kind => (),)+ };
        $($cases(&|inputs: &[Tensor], free: &[usize], body: Body| case(|kind| matches!(kind, $kind), inputs, free, body));)+
    }};
}

type Case<'a> = &'a dyn Fn(&[Tensor], &[usize], Body);

#[test]
fn each_kind_of_node_matches_finite_differences() {
    kinds! {
        Kind::Input(_) | Kind::Variable(_) => |case: Case| case(&random(&[&[3]]), &[3], &|_, x| Ok(x[0])),
        Kind::Constant(_) | Kind::Map(_) => |case: Case| case(&random(&[&[3]]), &[3], &|b, x| b.compute(of(x[0]) * 3.0)),
        Kind::Iota(_) => |case: Case| case(&random(&[&[3, 4]]), &[3], &|b, x| {
            let diagonal = b.extent_value(&1.into(), DType::I64)?;
            b.triangle(x[0], diagonal, true)
        }),
        Kind::View { .. } => |case: Case| case(&random(&[&[2, 3, 4]]), &[3], &|b, x| b.transpose(x[0], &[2, 0, 1])),
        Kind::Concat { .. } => |case: Case| {
            case(&random(&[&[2, 3], &[2, 4]]), &[3, 4], &|b, x| b.concat(&[x[0], x[1], x[0]], 1))
        },
        Kind::Gather { .. } => gathers,
        Kind::Reduce { .. } => reductions,
        Kind::Contract { .. } => |case: Case| {
            case(&random(&[&[2, 3, 5, 4], &[6, 3, 2, 2]]), &[5], &|b, x| b.conv(x[0], x[1], None, &Window::default(), 1))
        },
        Kind::Scan { .. } => scans,
        Kind::Sort => |case: Case| case(&random(&[&[3, 5]]), &[5], &|b, x| Ok(b.sort(x[0], 1, true)?.0)),
        Kind::Scatter { .. } => scatters,
        // The rule is the user's, and the reference cannot run the body. examples/custom_pool.py checks one on devices.
        Kind::Custom(_) | Kind::Sibling(_) => |_: Case| (),
    }
}

fn gathers(case: Case) {
    let with = |shape: &[usize], positions: Tensor| vec![random(&[shape]).remove(0), positions];
    for axis in 0..3 {
        let inputs = with(&[3, 4, 5], tensor(&[2, 2], &[2i64, -1, 0, 2]));
        case(&inputs, &[3, 4, 2], &|b, x| b.gather(x[0], x[1], axis));
    }
    case(&with(&[3, 4], tensor(&[2, 3], &[1i32, 1, -4, 3, 0, 3])), &[4], &|b, x| b.gather_elements(x[0], x[1], 1));
    case(&with(&[3, 4, 5], tensor(&[3, 2], &[0i64, 1, 2, -1, 0, 1])), &[5], &|b, x| b.gather_nd(x[0], x[1], 0));
}

/// Rows with none, one, two and three zeros.
fn with_zeros() -> Tensor {
    let rows = [
        [1.5, -0.5, 2.0, 0.7],
        [1.5, 0.0, -2.0, 0.7],
        [0.0, 1.2, 0.0, -0.8],
        [0.0, 0.0, 0.9, 0.0],
        [0.6, 0.0, 0.0, 1.1],
    ];
    tensor(&[5, 4], rows.as_flattened())
}

fn reductions(case: Case) {
    for reducer in REDUCERS {
        for axes in [&[1][..], &[0, 2], &[0, 1, 2]] {
            case(&[Random(4).tensor(&[2, 3, 4], [-1.4, 1.4])], &[3, 4], &|b, x| b.reduce(reducer, x[0], axes, false));
        }
    }
    case(&[with_zeros()], &[4], &|b, x| b.reduce(Reducer::Product, x[0], &[1], true));
}

fn scans(case: Case) {
    for (reverse, exclusive) in [(false, false), (false, true), (true, false), (true, true)] {
        let scan = |b: &mut Builder, reducer, x: NodeId, axis| {
            let y = b.scan(reducer, x, axis, Scan { reverse, exclusive })?;
            // An exclusive minimum or maximum starts at an infinity.
            b.compute(of(y).clamp(-100.0, 100.0))
        };
        for (axis, reducer) in REDUCERS.into_iter().enumerate() {
            case(&random(&[&[3, 4]]), &[4], &|b, x| scan(b, reducer, x[0], axis % 2));
        }
        case(&[with_zeros()], &[], &|b, x| scan(b, Reducer::Product, x[0], 1));
    }
}

fn scatters(case: Case) {
    let scatter =
        |b: &mut Builder, reducer, x: &[NodeId]| b.push(Kind::Scatter { reducer }, x, DType::F64, b.shape(x[0]));
    let positions = vector(&[2i64, 0, 2, -1, 3]);
    for reducer in REDUCERS.map(Some).into_iter().chain([None]) {
        let floats = random(&[&[3, 4], &[5, 4]]);
        case(&[floats[0].clone(), positions.clone(), floats[1].clone()], &[3, 5], &|b, x| scatter(b, reducer, x));
    }
    let base = tensor(&[3, 4], &[1.0, 0.0, 0.5, 2.0, 0.0, 1.0, 1.0, 1.0, 0.0, 0.0, 1.5, -1.0]);
    case(&[base, positions, with_zeros()], &[], &|b, x| scatter(b, Some(Reducer::Product), x));
}
