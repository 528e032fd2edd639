use crate::{Built, counting, graph_of, vector};
use tensmith_graph::{Builder, Coordinates, Graph, Interpolation, Kind, NodeId, Op, ResizeTo, of, reference, simplify};
use tensmith_plan::{DType, Tensor};

/// The simplified graph, once it is seen to give the same bits.
fn simplified(x: &Tensor, free: &[usize], body: impl FnOnce(&mut Builder, NodeId) -> Built) -> Graph {
    let before = graph_of(x, free, body).unwrap();
    let after = simplify(before.clone());
    let [want, got] = [&before, &after].map(|graph| reference::run(graph, std::slice::from_ref(x)).unwrap());
    assert_eq!(got, want);
    after
}

/// The first word of each node's text, or the operation of a map.
fn outline(graph: &Graph) -> String {
    let text = graph.to_string();
    let nodes = text.lines().filter(|line| line.starts_with('%'));
    nodes.filter_map(|line| line.split(' ').skip(2).find(|&word| word != "map")).collect::<Vec<_>>().join(" ")
}

#[test]
fn exact_identities_are_applied() {
    let graph = simplified(&counting(&[3]), &[0], |g, x| {
        g.compute((1.0 * of(x) / 1.0 - 0.0).with(Op::Pow, 1.0).with(Op::Pow, of(x).cast(DType::F32)).with(Op::Pow, 2.0))
    });
    assert_eq!(outline(&graph), "input Pow Mul");
}

#[test]
fn adding_zero_to_a_float_is_kept_for_its_sign() {
    assert_eq!(
        outline(&simplified(&vector(&[-0.0f32]), &[0], |g, x| g.compute(of(x) + 0.0))),
        "input constant view Add"
    );
}

#[test]
fn equal_nodes_and_small_constants_are_shared() {
    let graph = simplified(&counting(&[3]), &[], |g, x| g.compute((of(x) + 2.0) * (of(x) + 2.0)));
    assert_eq!(outline(&graph), "input constant view Add Mul");
}

#[test]
fn batch_norm_folds_to_a_product_and_a_sum() {
    let graph = simplified(&counting(&[2, 3, 4]), &[0], |g, x| {
        let vector = g.constant(counting(&[3]))?;
        g.batch_norm(x, [vector; 4], 1e-5)
    });
    assert_eq!(outline(&graph), "input constant constant view view Mul Add");
}

#[test]
fn arithmetic_on_broadcast_values_stays_a_broadcast() {
    let graph = simplified(&counting(&[5, 5]), &[], |g, x| {
        let three = g.compute(3.0.into())?;
        let threes = g.broadcast(three, &[5, 5])?;
        g.compute(of(x) + (of(threes) * 2.0).then(Op::Sqrt))
    });
    assert_eq!((outline(&graph).as_str(), graph[1].shape.len()), ("input constant view Add", 0));
}

#[test]
fn large_weights_are_not_copied_and_their_views_stay_apart() {
    let weights = counting(&[300, 300]);
    let graph = simplified(&counting(&[1, 150]), &[], |g, x| {
        let weights = g.constant(weights.clone())?;
        let weights = g.transpose(weights, &[1, 0])?;
        let weights = g.reshape(weights, &[150, 600])?;
        g.matmul(x, weights)
    });
    assert_eq!(outline(&graph), "input constant view view contract");
    assert!(matches!(&graph[1].kind, Kind::Constant(kept) if kept.bytes().as_ptr() == weights.bytes().as_ptr()));
}

#[test]
fn a_large_result_of_small_constants_is_not_stored() {
    let graph = simplified(&counting(&[]), &[], |g, _| {
        let (column, row) = (g.constant(counting(&[300, 1]))?, g.constant(counting(&[300]))?);
        g.map(Op::Add, &[column, row])
    });
    assert_eq!(outline(&graph), "constant constant view view Add");
}

#[test]
fn the_tables_of_a_fixed_resize_fold() {
    let graph = simplified(&Tensor::zeros(DType::U8, &[5, 3]).unwrap(), &[], |g, x| {
        g.resize(x, &ResizeTo::Scales(vec![8.0, 1.0]), Interpolation::Linear, Coordinates::Asymmetric)
    });
    assert_eq!(
        outline(&graph),
        "input constant constant constant view gather Cast view gather Cast view Sub Mul Add Cast"
    );
}

#[test]
fn a_constant_index_out_of_range_is_left_to_fail_the_run() {
    let graph = graph_of(&counting(&[]), &[], |g, _| {
        let (table, positions) = (g.constant(counting(&[3]))?, g.constant(vector(&[0i64, 7]))?);
        g.gather(table, positions, 0)
    });
    let error = reference::run(&simplify(graph.unwrap()), &[counting(&[])]).unwrap_err();
    assert!(error.to_string().contains("index 7 is out of range"));
}
