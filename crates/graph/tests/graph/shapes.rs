use crate::{apply, assert_close, counting, graph_of, refusal, tensor, vector};
use tensmith_graph::{Builder, Kind, Op, PadMode, of, reference};
use tensmith_plan::{DType, Scalar, Sym};

#[test]
fn reshape_and_transpose_move_elements_in_row_major_order() {
    let result = apply(&counting(&[2, 3]), &[0, 1], |g, x| {
        let x = g.transpose(x, &[1, 0])?;
        g.reshape(x, &[-1, 1, 3])
    });
    assert_close(&result, &[2, 1, 3], &[1., 4., 2., 5., 3., 6.]);
}

#[test]
fn a_reshape_leaves_untouched_axes_as_plain_variables() {
    let graph =
        graph_of(&counting(&[2, 3, 8]), &[0, 1], |g, x| g.reshape(x, &[Sym::dim(0), (-1).into(), 2.into(), 4.into()]));
    let text = graph.unwrap().to_string();
    assert!(
        text.contains("%1 = view %0[i0, i1, 4*i2 + i3] : n0 x n1 x 2 x 4 f32") && !text.contains("require"),
        "{text}"
    );
}

#[test]
fn slices_clamp_their_bounds_and_run_backwards() {
    let slice = |start: i64, end: i64, step| apply(&counting(&[5]), &[0], |g, x| g.slice(x, 0, start, end, step));
    assert_close(&slice(1, i64::MAX, 2), &[2], &[2., 4.]);
    assert_close(&slice(-1, i64::MIN, -2), &[3], &[5., 3., 1.]);
    assert_close(&slice(-9, -3, 1), &[2], &[1., 2.]);
    assert_close(&slice(4, 2, 1), &[0], &[]);
}

#[test]
fn a_free_axis_that_is_empty_can_lose_an_end_or_be_reversed() {
    for (start, end, step) in [(1, i64::MAX, 1), (0, -1, 1), (-1, i64::MIN, -1)] {
        assert_close(&apply(&counting(&[0]), &[0], |g, x| g.slice(x, 0, start, end, step)), &[0], &[]);
    }
}

#[test]
fn the_last_element_of_a_free_axis_broadcasts() {
    let result = apply(&counting(&[3]), &[0], |g, x| {
        let last = g.slice(x, 0, -1, i64::MAX, 1)?;
        g.map(Op::Sub, &[last, x])
    });
    assert_close(&result, &[3], &[2., 1., 0.]);
}

#[test]
fn each_pad_mode_extends_the_edge_in_its_own_way() {
    let pad = |pads: [i64; 2], mode| apply(&counting(&[3]), &[0], |g, x| g.pad(x, &[pads], mode));
    assert_close(&pad([2, -1], PadMode::Constant(Scalar::int(DType::F32, 9))), &[4], &[9., 9., 1., 2.]);
    assert_close(&pad([2, 1], PadMode::Edge), &[6], &[1., 1., 1., 2., 3., 3.]);
    assert_close(&pad([3, 1], PadMode::Reflect), &[7], &[2., 3., 2., 1., 2., 3., 2.]);
    assert_close(&pad([2, 1], PadMode::Wrap), &[6], &[2., 3., 1., 2., 3., 1.]);
}

#[test]
fn many_parts_are_joined_eight_at_a_time() {
    let join = |g: &mut Builder, x| {
        let parts: Vec<_> = (0..70).map(|i| g.compute(of(x) * f64::from(i))).collect::<Result<_, _>>()?;
        g.concat(&parts, 1)
    };
    let want: Vec<_> = (1..=2).flat_map(|row| (0..70).map(move |i| f64::from(row * i))).collect();
    assert_close(&apply(&counting(&[2, 1]), &[0], join), &[2, 70], &want);
    assert!(graph_of(&counting(&[2, 1]), &[], join).unwrap().nodes.iter().all(|node| node.inputs.len() <= 8));
}

#[test]
fn gathers_count_negative_positions_from_the_end() {
    let with_table = |gather: fn(&mut Builder, usize, usize) -> crate::Built| {
        apply(&tensor(&[1, 2], &[-1i64, 0]), &[0], |g, x| {
            let table = g.constant(counting(&[2, 3]))?;
            gather(g, table, x)
        })
    };
    assert_close(&with_table(|g, table, x| g.gather(table, x, 1)), &[2, 1, 2], &[3., 1., 6., 4.]);
    assert_close(&with_table(|g, table, x| g.gather_elements(table, x, 0)), &[1, 2], &[4., 2.]);
    assert_close(&with_table(|g, table, x| g.gather_nd(table, x, 0)), &[1], &[4.]);
}

#[test]
fn a_position_out_of_range_fails_the_run() {
    let x = vector(&[3i64]);
    let graph = graph_of(&x, &[], |g, x| {
        let table = g.constant(counting(&[3]))?;
        g.gather(table, x, 0)
    });
    let error = reference::run(&graph.unwrap(), &[x]).unwrap_err().to_string();
    assert!(error.ends_with("index 3 is out of range for an axis of extent 3"), "{error}");
}

#[test]
fn arithmetic_on_a_shape_is_followed_symbolically() {
    let graph = graph_of(&counting(&[4, 6]), &[0], |g, x| {
        let shape = g.extent_vector(&g.shape(x))?;
        let scaled = (of(shape).cast(DType::F32) * 1.5).then(Op::Floor).cast(DType::I64);
        let chosen = g.compute(of(shape).equals(-1.0).select(1.0, scaled))?;
        assert_eq!(g.known_integers(chosen), Some(vec![Sym::dim(0) * 3 / 2, 9.into()]));
        assert_eq!(g.known_integers(x), None);
        g.slice(chosen, 0, 1, 2, 1)
    });
    assert_eq!(graph.unwrap().nodes.last().unwrap().kind, Kind::Constant(vector(&[9i64])));
}

#[test]
fn what_cannot_be_proved_is_required_once() {
    let graph = graph_of(&counting(&[3]), &[0], |g, x| {
        let table = g.constant(counting(&[4]))?;
        let head = g.slice(table, 0, 0, Sym::dim(0), 1)?;
        g.compute(of(head) + x + head)
    });
    let graph = graph.unwrap();
    assert_eq!((graph.signature.requirements.len(), &graph.signature.outputs[0].shape), (1, &vec![Sym::dim(0)]));
    assert_close(&reference::run(&graph, &[counting(&[2])]).unwrap()[0], &[2], &[3., 6.]);
    let error = reference::run(&graph, &[counting(&[5])]).unwrap_err().to_string();
    assert!(error.starts_with("the model cannot run with n0=5: it needs n0 <= 4, because"), "{error}");
}

#[test]
fn shapes_that_do_not_fit_are_named() {
    let x = counting(&[2, 3]);
    assert_eq!(refusal(&x, |g, x| g.matmul(x, x)), "cannot multiply 2x3 by 2x3: 3 and 2 must be equal");
    assert_eq!(refusal(&x, |g, x| g.reshape(x, &[4, -1])), "cannot reshape 2x3 to 4x-1: 6 and 4 must be equal");
    assert_eq!(refusal(&x, |g, x| g.broadcast(x, &[2, 4])), "cannot broadcast 2x3 to 2x4: 3 and 4 must be equal");
    assert!(refusal(&x, |g, x| g.transpose(x, &[1, 1])).contains("not an order of the axes"));
}

#[test]
fn tensors_past_the_limits_are_refused() {
    let x = counting(&[1]);
    assert!(refusal(&x, |g, x| g.reshape(x, &[1; 17])).contains("the limit is 16"));
    assert!(refusal(&x, |g, x| g.broadcast(x, &[i64::MAX, 0, i64::MAX])).contains("limit of 1 TiB"));
}
