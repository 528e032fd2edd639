use crate::support::{Model, tensor, vector};
use tensmith_graph::{reference, simplify};
use tensmith_plan::DType::{F32, I64};
use tensmith_plan::Tensor;

/// The result or the error of an operator on data, indices and updates. Free extents and rewrites must not change it.
fn scatter(operator: &str, attributes: &str, operands: [Tensor; 3]) -> Result<Tensor, String> {
    let mut results = Vec::new();
    for free in [false, true] {
        let mut model = Model::new(29);
        for (name, value) in ["x", "at", "new"].into_iter().zip(&operands) {
            let mut shape: Vec<_> = value.shape().iter().map(usize::to_string).collect();
            if free && shape.len() > usize::from(operator == "ScatterND" && name == "at") {
                shape[0] = "_".into();
            }
            model = model.input(name, value.dtype(), &shape.join(" "));
        }
        let graph = model.node(format!("y = {operator} x at new {attributes}").trim()).import().unwrap();
        for graph in [graph.clone(), simplify(graph)] {
            results.push(
                reference::run(&graph, &operands).map(|mut outputs| outputs.remove(0)).map_err(|e| e.to_string()),
            );
        }
    }
    results.dedup();
    assert_eq!(results.len(), 1, "{results:?}");
    results.remove(0)
}

#[test]
fn elements_go_to_their_positions_and_may_cover_only_part_of_the_other_axes() {
    let operands = [tensor(&[2, 3], &[1, 2, 3, 4, 5, 6]), tensor(&[1, 2], &[-1, 0]), tensor(&[1, 2], &[70, 80])];
    assert_eq!(scatter("ScatterElements", "", operands.clone()), Ok(tensor(&[2, 3], &[1, 80, 3, 70, 5, 6])));
    assert_eq!(scatter("ScatterElements", "axis=1", operands), Ok(tensor(&[2, 3], &[80, 2, 70, 4, 5, 6])));
}

#[test]
fn each_reduction_combines_repeats_and_leaves_the_rest_bit_for_bit() {
    let (x, new) = (vector(&[2.0f32, -0.0, 5.0]), vector(&[3.0f32, f32::INFINITY, -2.0]));
    let wanted = [
        ("none", [-2.0, -0.0, f32::INFINITY]),
        ("add", [3.0, -0.0, f32::INFINITY]),
        ("mul", [-12.0, -0.0, f32::INFINITY]),
        ("min", [-2.0, -0.0, 5.0]),
        ("max", [3.0, -0.0, f32::INFINITY]),
        ("mean", [1.0, -0.0, f32::INFINITY]),
    ];
    for (reduction, want) in wanted {
        for (operator, shape) in [("ScatterElements", &[3][..]), ("ScatterND", &[3, 1])] {
            let operands = [x.clone(), tensor(shape, &[0i64, 2, -3]), new.clone()];
            assert_eq!(
                scatter(operator, &format!("reduction={reduction}"), operands),
                Ok(vector(&want)),
                "{reduction}"
            );
        }
    }
}

#[test]
fn a_mean_rounds_integers_down_and_survives_a_sum_that_overflows() {
    let mean = |x, new| scatter("ScatterElements", "reduction=mean", [x, vector(&[0, 1]), new]).unwrap();
    assert_eq!(mean(vector(&[127i8, -4]), vector(&[126i8, 1])), vector(&[126i8, -2]));
    assert_eq!(mean(vector(&[i64::MAX, i64::MIN]), vector(&[i64::MAX, -1])), vector(&[i64::MAX, i64::MIN / 2 - 1]));
    assert_eq!(mean(vector(&[f32::MAX, 1.0]), vector(&[f32::MAX, 2.0])), vector(&[f32::MAX, 1.5]));
}

#[test]
fn bools_add_as_or_and_multiply_as_and() {
    let operands = || {
        [vector(&[false, true]), vector(&[[0; 256], [1; 256]].concat()), vector(&[[true; 256], [false; 256]].concat())]
    };
    assert_eq!(scatter("ScatterElements", "reduction=add", operands()), Ok(vector(&[true, true])));
    assert_eq!(scatter("ScatterElements", "reduction=mul", operands()), Ok(vector(&[false, false])));
}

#[test]
fn a_tuple_addresses_an_element_a_slice_or_the_whole() {
    let into = |at: Tensor, new: Tensor| scatter("ScatterND", "", [tensor(&[2, 2], &[1, 2, 3, 4]), at, new]).unwrap();
    assert_eq!(into(tensor(&[2, 2], &[1i64, 0, 0, -1]), vector(&[8, 9])), tensor(&[2, 2], &[1, 9, 8, 4]));
    assert_eq!(into(vector(&[1i64]), vector(&[8, 9])), tensor(&[2, 2], &[1, 2, 8, 9]));
    assert_eq!(into(tensor::<i64>(&[1, 0], &[]), tensor(&[1, 2, 2], &[5, 6, 7, 8])), tensor(&[2, 2], &[5, 6, 7, 8]));
    assert_eq!(into(tensor::<i64>(&[0, 2], &[]), vector::<i32>(&[])), tensor(&[2, 2], &[1, 2, 3, 4]));
}

#[test]
fn an_index_out_of_range_fails_the_run_even_where_its_offset_would_fit() {
    let x = tensor(&[2, 3], &[0; 6]);
    for index in [3, -4, i64::MAX, i64::MIN] {
        let want = format!("index {index} is out of range for an axis of extent 3");
        let at = tensor(&[1, 2], &[0, index]);
        let error = scatter("ScatterElements", "axis=1", [x.clone(), at.clone(), tensor(&[1, 2], &[1, 1])]);
        assert_eq!(error, Err(format!(r#"ScatterElements "y" failed: {want}"#)));
        let error = scatter("ScatterND", "reduction=add", [x.clone(), at, vector(&[1])]);
        assert_eq!(error, Err(format!(r#"ScatterND "y" failed: {want}"#)));
    }
}

#[test]
fn large_scatters_run_and_one_with_no_destination_is_refused() {
    let model = |n: &str, count: &str| {
        Model::new(18)
            .input("x", F32, n)
            .input("at", I64, count)
            .input("new", F32, count)
            .node("y = ScatterElements x at new")
    };
    assert!(model("0", "2").refusal().contains("cannot scatter 2 into 0"));
    let positions: Vec<i64> = (0..70_000).rev().collect();
    let values: Vec<f32> = positions.iter().map(|&position| position as f32).collect();
    let inputs = [vector(&values), vector(&positions), vector(&values)];
    let outputs = reference::run(&model("n", "n").import().unwrap(), &inputs).unwrap();
    assert_eq!(outputs[0], vector(&values.into_iter().rev().collect::<Vec<_>>()));
}
