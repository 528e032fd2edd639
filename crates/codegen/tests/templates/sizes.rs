//! Very large tensors and very long graphs.

use crate::setups;
use crate::suite::Suite;
use tensmith_codegen::{Precision, compile};
use tensmith_graph::{Op, Reducer, of};
use tensmith_plan::{DType, Scalar, Sym, Target, Tensor};

#[test]
fn a_tensor_past_two_to_the_31_is_indexed_correctly() {
    let shape = [Sym::from(32_771), Sym::from(65_600)];
    let (rows, columns) = (32_771_usize, 65_600);
    assert!(rows * columns > 1 << 31);
    let pattern = |row: usize, column: usize| (row * 7 + column) as u8;

    let mut write = Suite::default();
    write.case("pattern", |s| {
        let positions = s.iota(&shape, |i| &i[0] * 7 + &i[1])?;
        s.cast(positions, DType::U8)
    });
    let mut read = Suite::default();
    let x = read.data(DType::U8, &shape);
    read.case("the last column", |s| s.slice(x, 1, -1, i64::MAX, 1));
    read.case("row sums", |s| {
        let wide = s.cast(x, DType::I32)?;
        s.reduce(Reducer::Sum, wide, &[1], false)
    });
    let (write, read) = (write.finish(), read.finish());

    for setup in setups::all().iter().filter(|setup| setup.name.ends_with("as it is")) {
        let plan = |graph: &tensmith_graph::Graph| compile(graph.clone(), &setup.target, Precision::F32).unwrap().0;
        let written = setup.run(plan(&write), &[Vec::new()]);
        let found = setup.run(plan(&read), &written).remove(0);
        for row in (0..rows).step_by(997).chain(rows - 40..rows) {
            let want: Vec<u8> = (0..columns).map(|column| pattern(row, column)).collect();
            assert!(written[0][0].bytes()[row * columns..][..columns] == want, "{}, row {row}", setup.name);
            assert_eq!(found[0].get(row).as_int(), want[columns - 1].into(), "{}", setup.name);
            assert_eq!(found[1].get(row).as_int(), want.iter().map(|&x| i128::from(x)).sum(), "{}", setup.name);
        }
    }
}

#[test]
fn a_deep_product_on_a_cpu_loses_no_terms() {
    const DEPTH: usize = 1 << 20;
    let mut s = Suite::default();
    let (a, b) = (s.floats(&[2, DEPTH]), s.floats(&[DEPTH, 2]));
    s.case("product", |s| s.matmul(a, b));
    let graph = s.finish();
    let filled = |shape: [usize; 2], x| Tensor::from_fn(DType::F32, &shape, |_| Scalar::float(DType::F32, x)).unwrap();
    let inputs = [vec![filled([2, DEPTH], 0.1), filled([DEPTH, 2], 1.0)]];
    for setup in setups::all().iter().filter(|setup| setup.name == "cpu as it is") {
        let (plan, _) = compile(graph.clone(), &setup.target, Precision::F32).unwrap();
        let sum = setup.run(plan, &inputs)[0][0].get(0).as_f64();
        assert!((sum / (0.1 * DEPTH as f64) - 1.0).abs() < 1e-4, "{sum}");
    }
}

#[test]
fn long_chains_compile_to_kernels_of_bounded_size() {
    const LENGTH: usize = 6000;
    let mut s = Suite::default();
    let (start, positions) = (s.floats(&[8, 8]), s.data(DType::I64, &[8]));
    s.case("maps", |s| (0..LENGTH).try_fold(start, |x, _| s.compute(of(x).then(Op::Tanh) + of(x))));
    s.case("views", |s| (0..LENGTH).try_fold(start, |x, _| s.transpose(x, &[1, 0])));
    s.case("gathers", |s| (0..LENGTH / 4).try_fold(start, |x, _| s.gather(x, positions, 1)));
    s.case("stencils", |s| {
        (0..LENGTH / 20).try_fold(start, |x, _| {
            let turned = s.transpose(x, &[1, 0])?;
            let reversed = s.slice(x, 0, -1, i64::MIN, -1)?;
            s.compute(of(turned) + of(reversed))
        })
    });
    s.case("many operands after a product", |s| {
        let product = s.matmul(start, start)?;
        (0..300).try_fold(product, |x, _| {
            let (choice, other) = (s.data(DType::Bool, &[8, 8]), s.floats(&[8, 8]));
            s.map(Op::Select, &[choice, x, other])
        })
    });
    let (plan, _) = compile(s.finish(), &Target::profile("adreno-650").unwrap(), Precision::F32).unwrap();
    for tensmith_plan::Step::Launch(launch) in &plan.steps {
        assert!(launch.buffers.len() + launch.scalars.len() <= 128);
        assert!(plan.kernels[launch.kernel].source.lines().count() < 20_000);
    }
}
