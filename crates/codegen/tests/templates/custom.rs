//! Custom operators beside the same computations in ordinary nodes.

use crate::setups;
use crate::suite::{Suite, first_difference, made_up};
use std::sync::Arc;
use tensmith_codegen::{Precision, compile};
use tensmith_graph::custom::dialect::FUNCTIONS;
use tensmith_graph::custom::{Body, Custom};
use tensmith_graph::{NodeId, Op, Reducer, Scatter, of, reference, simplify};
use tensmith_plan::DType::{self, *};
use tensmith_plan::{Scalar, Sym};

/// Its inputs are named a and b, and its outputs y and z.
fn call(s: &mut Suite, text: &str, inputs: &[NodeId], results: &[(DType, &[Sym])], checked: bool) -> Vec<NodeId> {
    let body = Body::new("mine", &["a", "b"][..inputs.len()], &["y", "z"][..results.len()], text, ("mine.c", 1));
    let custom = Custom {
        body: Arc::new(body.unwrap()),
        parameters: vec![("step".into(), Scalar::int(I64, -2)), ("HALF".into(), Scalar::float(F64, 0.5))],
        results: results.iter().map(|&(dtype, shape)| (dtype, shape.to_vec())).collect(),
        grid: s.shape(inputs[0]),
        checked,
        zeroed: true,
        gradient: None,
    };
    s.custom(custom, inputs).unwrap()
}

/// The outputs come in pairs: a custom operator's, and what it should equal.
fn pairs() -> Suite {
    let mut s = Suite::default();
    let (shape, bins) = ([s.dim("free"), 7.into()], [Sym::from(6)]);
    let (x, numbers, mut pairs) = (s.floats(&shape), s.data(I32, &shape), Vec::new());

    let turned = s.floats(&[&shape[1], &shape[0]]);
    let turned = s.transpose(turned, &[1, 0]).unwrap();
    let text = "
        // These names mean something to OpenCL or to C++: @name, größe ??/
        const isize local = item(0), new = item(-1);
        type(a) half = a(local, new) * HALF + step * flat(b, item_number());
        y(local, new) = clamp(half, -1, 1) + rank(a) + items(1);
        if (size(b) != extent(b, 0) * 7 || isnan(half) || isinf(half) || half > INFINITY) return;
        const bool positive = max(a(local, new), 0) > 0;
        z(local, new) = positive;";
    for checked in [true, false] {
        let results = call(&mut s, text, &[x, turned], &[(F16, &shape), (Bool, &shape)], checked);
        let want = s.compute(((of(x) * 0.5 - of(turned) * 2.0).clamp(-1.0, 1.0) + 9.0).cast(F16)).unwrap();
        pairs.extend([results[1], s.compute(of(x).above(0.0)).unwrap()]);
        pairs.extend(checked.then_some([results[0], want]).into_iter().flatten());
    }

    let text = "const i32 bin = abs(flat(a, item_number()));
        add_to(y(bin), 1);
        add_to(flat(z, bin), b(item(0), item(1)));";
    let (positions, ones) = (s.map(Op::Abs, &[numbers]).unwrap(), s.iota(&shape, |_| 1.into()).unwrap());
    let results = call(&mut s, text, &[numbers, x], &[(U32, &bins), (F32, &bins)], true);
    for (result, updates) in results.into_iter().zip([ones, x]) {
        let (zeros, dtype) = (s.iota(&bins, |_| 0.into()).unwrap(), s.dtype(result));
        let (zeros, updates) = (s.cast(zeros, dtype).unwrap(), s.cast(updates, dtype).unwrap());
        pairs.extend([result, s.scatter_rows(zeros, positions, updates, Scatter::Combine(Reducer::Sum)).unwrap()]);
    }

    let calls = (1..).zip(FUNCTIONS).flat_map(|(arity, names)| {
        names.iter().map(move |name| format!("total += {name}({});\n", ["v", "2", "0.5f"][..arity].join(", ")))
    });
    let text = format!(
        "real v = flat(a, item_number()), total = 0;\n{} flat(y, item_number()) = total;
        flat(z, item_number()) = pow(v, 2) + hypot(3, 4) + tanh(v);",
        String::from_iter(calls)
    );
    let results = call(&mut s, &text, &[x], &[(F32, &shape), (F32, &shape)], false);
    pairs.extend([results[1], s.compute(of(x) * x + 5.0 + of(x).then(Op::Tanh)).unwrap()]);

    pairs.into_iter().enumerate().for_each(|(number, node)| s.output(&number.to_string(), node));
    s
}

pub fn check(sizes: &[i64]) {
    let graph = pairs().finish();
    let inputs: Vec<_> = sizes.iter().map(|&size| made_up(&graph, &[size])).collect();
    let part = |first: usize| {
        let mut part = graph.clone();
        part.outputs = graph.outputs.iter().skip(first).step_by(2).copied().collect();
        part.signature.outputs = graph.signature.outputs.iter().skip(first).step_by(2).cloned().collect();
        part.pruned()
    };
    let expected: Vec<_> = inputs.iter().map(|inputs| reference::run(&part(1), inputs).unwrap()).collect();
    for setup in setups::all() {
        let (plan, _) = compile(simplify(part(0)), &setup.target, Precision::F32).unwrap();
        for (outputs, expected) in setup.run(plan, &inputs).iter().zip(&expected) {
            for (number, (got, want)) in outputs.iter().zip(expected).enumerate() {
                let allowed = if want.dtype() == F16 { 8e-3 } else { 1e-4 };
                assert_eq!(first_difference(got, want, |_| allowed), None, "{}, pair {number}", setup.name);
            }
        }
    }
}

#[test]
fn one_body_runs_on_every_back_end() {
    check(&[0, 1, 301]);
}
