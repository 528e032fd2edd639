//! The transposes of index maps: that they are right, and that the usual ones need no scatter.

use super::{Body, Random, check, gradient_graph, random};
use tensmith_graph::{Access, Coordinates, Interpolation, Kind, PadMode, Padding, Pooling, Reducer, ResizeTo};
use tensmith_graph::{Transposed, Window};
use tensmith_plan::{DType, Scalar, Sym};

/// Checks a case whose gradient must be made of views, reductions and contractions.
#[track_caller]
fn check_inverted(name: &str, shapes: &[&[usize]], free: &[usize], body: Body) {
    let inputs = random(shapes);
    check(name, &inputs, free, body);
    let graph = gradient_graph(&inputs, body);
    assert!(!graph.nodes.iter().any(|node| matches!(node.kind, Kind::Scatter { .. })), "{name} scatters:\n{graph}");
}

fn window(stride: i64, dilation: i64, pads: [i64; 2]) -> Window {
    Window { strides: vec![stride; 2], dilations: vec![dilation; 2], padding: Padding::Explicit(vec![pads; 2]) }
}

#[test]
fn views_are_inverted() {
    let fill = Scalar::float(DType::F64, 0.5);
    let view = |name: &str, shape: &[i64], index: fn(&[Sym]) -> [Sym; 2]| {
        let shape: Vec<Sym> = shape.iter().copied().map(Sym::from).collect();
        check_inverted(name, &[&[7, 6]], &[], &|b, x| b.view(x[0], shape.clone(), index(&Sym::vars(&shape)).into()));
    };
    view("slice", &[3, 2], |i| [&i[0] * 2 + 1, &i[1] + 3]);
    view("reversal", &[3, 6], |i| [&i[0] * -3 + 6, -i[1].clone() + 5]);
    view("diagonal", &[6], |i| [&i[0] + 1, i[0].clone()]);
    view("one element", &[], |_| [3.into(), 4.into()]);
    view("repeat", &[20, 6], |i| [&i[0] / 3, i[1].clone()]);
    view("windows", &[3, 3, 6], |i| [&i[0] * 2 + &i[1], i[2].clone()]);
    view("skew", &[4, 3], |i| [&i[0] + &i[1], &i[0] - &i[1] + 2]);
    check_inverted("reshape", &[&[3, 4, 5]], &[3, 5], &|b, x| b.reshape(x[0], &[2, -1, 2]));
    check_inverted("broadcast", &[&[3, 1], &[2, 3, 4]], &[3, 4], &|b, x| b.broadcast(x[0], &b.shape(x[1])));
    check_inverted("tile", &[&[3, 4]], &[3], &|b, x| b.tile(x[0], &[2.into(), 3.into()]));
    check_inverted("pad", &[&[3, 4]], &[3, 4], &|b, x| b.pad(x[0], &[[2, 1], [-1, 3]], PadMode::Constant(fill)));
    check_inverted("wrap", &[&[3, 4]], &[3], &|b, x| b.pad(x[0], &[[4, 1], [0, 3]], PadMode::Wrap));
}

#[test]
fn clamped_positions_are_scattered() {
    for mode in [PadMode::Edge, PadMode::Reflect] {
        check(&format!("{mode:?}"), &random(&[&[3, 2, 4]]), &[3, 4], &|b, x| {
            b.pad(x[0], &[[2, 1], [0, 0], [0, 3]], mode)
        });
    }
    let to = ResizeTo::Sizes(vec![2.into(), 7.into(), 3.into()]);
    check("resize", &random(&[&[2, 4, 5]]), &[5], &|b, x| {
        b.resize(x[0], &to, Interpolation::Linear, Coordinates::HalfPixel)
    });
}

#[test]
fn matrix_products_are_inverted() {
    let shapes: [[&[usize]; 2]; 5] =
        [[&[3, 4], &[4, 5]], [&[2, 1, 3, 4], &[6, 4, 5]], [&[4], &[4, 5]], [&[3, 4], &[4]], [&[3, 1], &[1, 5]]];
    for shapes in shapes {
        check_inverted(&format!("{shapes:?}"), &shapes, &[3, 4], &|b, x| b.matmul(x[0], x[1]));
    }
    check_inverted("transposed", &[&[4, 3], &[5, 4]], &[4], &|b, x| b.matmul_transposed(x[0], x[1], [true, true]));
    check_inverted("square", &[&[3, 3]], &[3], &|b, x| b.matmul(x[0], x[0]));
    check_inverted("empty", &[&[3, 0], &[0, 2]], &[0], &|b, x| b.matmul(x[0], x[1]));
}

#[test]
fn convolutions_are_inverted() {
    let same = Window { strides: vec![2, 3], padding: Padding::SameUpper, ..Window::default() };
    let cases = [
        (3, 1, window(1, 1, [1, 1])),
        (3, 1, window(2, 1, [1, 0])),
        (1, 1, window(2, 1, [0, 0])),
        (2, 2, window(3, 1, [2, 1])),
        (3, 2, window(1, 2, [1, 2])),
        (3, 4, window(2, 1, [1, 1])),
        (3, 1, window(2, 2, [2, 0])),
        (3, 1, window(2, 3, [2, 2])),
        (3, 1, same),
    ];
    for (taps, groups, window) in cases {
        let shapes = [&[2, 4, 7, 6][..], &[4, 4 / groups, taps, taps]];
        let name = format!("{taps} taps, {groups} groups, {window:?}");
        check_inverted(&name, &shapes, &[7], &|b, x| b.conv(x[0], x[1], None, &window, groups as i64));
    }
    check_inverted("transposed", &[&[1, 2, 5, 4], &[2, 3, 3, 3]], &[5], &|b, x| {
        b.conv_transpose(x[0], x[1], None, &window(2, 1, [1, 0]), 1, &Transposed::default())
    });
}

#[test]
fn a_strided_convolutions_gradient_is_one_matrix_product_with_few_taps() {
    let inputs = random(&[&[2, 5, 8, 8], &[7, 5, 3, 3]]);
    let graph = gradient_graph(&inputs, &|b, x| b.conv(x[0], x[1], None, &window(2, 1, [1, 1]), 1));
    let mut depths = Vec::new();
    for node in &graph.nodes {
        let Kind::Contract { extents, accesses } = &node.kind else { continue };
        assert!(!(0..node.shape.len()).any(|axis| accesses.iter().all(|access| access.uses(axis))), "{graph}");
        depths.push(Sym::product(extents));
    }
    assert_eq!(depths, [7 * 2 * 2, 2 * 4 * 4].map(Sym::from));
}

#[test]
fn pooling_is_inverted() {
    for pooling in [Pooling::Max, Pooling::Sum, Pooling::Average, Pooling::AverageWithPadding] {
        for (taps, window, ceil) in
            [(2, window(2, 1, [0, 0]), false), (3, window(2, 1, [1, 1]), true), (2, window(1, 2, [1, 0]), false)]
        {
            let name = format!("{pooling:?} {window:?}");
            check_inverted(&name, &[&[1, 2, 7, 6]], &[7], &|b, x| b.pool(pooling, x[0], &[taps; 2], &window, ceil));
        }
    }
}

/// Sums over random padded index maps, with steps of either sign, quotients, remainders and clamps.
#[test]
fn random_index_maps_match_finite_differences() {
    for seed in 0..300 {
        let mut random = Random(seed);
        let space: Vec<Sym> = (0..1 + random.below(4)).map(|_| (1 + random.below(4)).into()).collect();
        let input: Vec<usize> = (0..1 + random.below(3)).map(|_| 1 + random.below(6)).collect();
        let vars = Sym::vars(&space);
        let index = |_| {
            let start = Sym::from(random.below(4) as i64 - 1);
            let sum =
                vars.iter().fold(start, |sum, var| sum + var * [0, 0, 0, 0, 1, 1, 1, -1, 2, 3, -2][random.below(11)]);
            match random.below(10) {
                0 => sum / (2 + random.below(2)),
                1 => sum % (2 + random.below(2)),
                2 => &sum / 2 + &sum % 2 * 3,
                3 => sum.lesser(2),
                _ => sum,
            }
        };
        let access = Access { index: input.iter().map(index).collect(), padded: (0..input.len()).collect() };
        let (shape, extents) = space.split_at(random.below(space.len() + 1));
        let kind = Kind::Reduce { reducer: Reducer::Sum, extents: extents.to_vec(), access };
        let inputs = [random.tensor(&input, [-0.5, 0.5])];
        check(&format!("seed {seed}"), &inputs, &[], &|b, x| b.push(kind.clone(), x, DType::F64, shape.to_vec()));
    }
}
