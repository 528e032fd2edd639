use crate::support::{Model, run, tensor, vector};
use tensmith_graph::reference;
use tensmith_onnx::{import_bytes, import_bytes_traced, operators};
use tensmith_plan::DType::{F32, I64};

fn attention_heads() -> Model {
    Model::new(11)
        .input("x", F32, "batch length 4")
        .weight("first", tensor(&[], &[0i64]))
        .weight("rest", vector(&[-1i64, 2, 2]))
        .node("shape = Shape x")
        .node("batch = Gather shape first")
        .node("listed = Unsqueeze batch axes=[0]")
        .node("target = Concat listed rest axis=0")
        .node("heads = Reshape x target")
        .node("y = Transpose heads perm=[0,2,1,3]")
}

#[test]
fn shape_arithmetic_leaves_no_nodes_behind() {
    let graph = attention_heads().import().unwrap();
    assert_eq!(graph.signature.shape_text(&graph.signature.outputs[0].shape), "batch x 2 x length x 2");
    assert_eq!((graph.nodes.len(), graph.signature.requirements.len()), (3, 0));
    assert_eq!(graph[1].origin.as_ref().unwrap().to_string(), r#"Reshape "heads""#);
}

#[test]
fn each_value_that_the_graph_needs_can_be_watched_by_name() {
    let model = Model::new(13).input("x", F32, "2").node("unused = Abs x").node("a = Neg x").node("y = Relu a");
    let (graph, traced) = import_bytes_traced(&model.bytes(), &[]).unwrap();
    let mut seen = Vec::new();
    reference::run_with(&graph, &[vector(&[1.0f32, -2.0])], |id, value| {
        let here = traced.iter().filter(|traced| traced.node == id);
        seen.extend(here.map(|traced| (&*traced.origin.operator, &*traced.tensor_name, value.clone())));
    })
    .unwrap();
    assert_eq!(seen, [("Neg", "a", vector(&[-1.0f32, 2.0])), ("Relu", "y", vector(&[0.0f32, 2.0]))]);
}

#[test]
fn a_pinned_dimension_is_fixed_and_an_unknown_one_is_refused() {
    let pinned = |name: &str| import_bytes(&attention_heads().bytes(), &[(name.into(), 3)]);
    let signature = pinned("batch").unwrap().signature;
    assert_eq!(signature.shape_text(&signature.inputs[0].shape), "3 x length x 4");
    let error = pinned("size").unwrap_err().to_string();
    assert_eq!(error, r#"the model has no free dimension named "size"; it has "batch", "length""#);
}

#[test]
fn dimensions_with_no_name_are_each_their_own() {
    let graph = Model::new(13).input("x", F32, "_ ? ? -1 x_0 0").node("y = Relu x").import().unwrap();
    assert_eq!(graph.signature.dims, ["x_0_", "x_1", "x_2", "x_3", "x_0"]);
}

#[test]
fn nodes_may_come_in_any_order_and_weights_may_be_listed_as_inputs() {
    let model = Model::new(13).input("x", F32, "1").input("w", F32, "1").weight("w", vector(&[5.0f32]));
    let model = model.node("y = Neg sum").node("sum = Add x w");
    assert_eq!(run(model.import(), &[vector(&[1.0f32])]), vector(&[-6.0f32]));
}

#[test]
fn cycles_and_undefined_or_repeated_names_are_refused() {
    let model = || Model::new(13).input("x", F32, "1");
    let cyclic = model().node("y = Neg a").node("a = Add x b").node("b = Neg a");
    assert_eq!(cyclic.refusal(), r#"the model has a cycle: Add "a" depends on its own result"#);
    assert_eq!(model().node("y = Neg z").refusal(), r#"Neg "y" reads "z", which the model does not define"#);
    assert!(model().node("y = Neg x").node("y = Abs x").refusal().contains(r#"defines "y" twice"#));
    assert!(model().node("z = Neg x").refusal().contains(r#"output "y": the model does not define it"#));
}

#[test]
fn everything_unsupported_is_in_one_error() {
    let model = Model::new(19).input("x", F32, "2").node("a = ZipMap x").node("b = ZipMap a").node("c = Cast b to=14");
    let model = model.node("d = Resize c mode=area").node("e = Relu d").node("y = Add e e broadcast=1");
    let want = [
        "the model cannot be imported:",
        r#"  ZipMap "a", "b": the operator is not supported"#,
        r#"  Cast "c": the dtype complex is not supported"#,
        r#"  Resize "d": mode "area" is not supported; expected one of nearest, linear, cubic"#,
        r#"  Add "y": the attribute "broadcast" is not supported"#,
    ];
    assert_eq!(model.refusal(), want.join("\n"));
}

#[test]
fn axes_that_are_an_input_s_value_are_waited_for() {
    let error =
        Model::new(13).input("x", F32, "1 4").input("axes", I64, "1").node("y = Squeeze x axes").import().unwrap_err();
    assert!(error.to_string().ends_with(r#"Squeeze "y": its axes cannot be worked out before the model runs"#));
    assert!(error.help().is_some() && error.waiting().unwrap().values.contains("axes"));
}

#[test]
fn softmax_flattens_before_opset_13() {
    let x = [tensor(&[1, 2, 2], &[0.0f32; 4])];
    let softmax = |opset| run(Model::new(opset).input("x", F32, "1 2 2").node("y = Softmax x").import(), &x);
    assert_eq!([softmax(11), softmax(13)], [0.25f32, 0.5].map(|share| tensor(&[1, 2, 2], &[share; 4])));
}

#[test]
fn an_empty_tensor_stands_for_an_absent_input() {
    let model = Model::new(11).input("x", F32, "2").weight("none", vector::<f32>(&[])).weight("size", vector(&[4i64]));
    let result = run(model.node("y = Resize x none none size").import(), &[vector(&[4.0f32, 9.0])]);
    assert_eq!(result, vector(&[4.0f32, 4.0, 9.0, 9.0]));
}

#[test]
fn depth_to_space_undoes_space_to_depth() {
    let x = [tensor(&[1, 2, 2, 2], &[1i64, 2, 3, 4, 5, 6, 7, 8])];
    let model = Model::new(13).input("x", I64, "1 2 h w");
    let deep = run(model.clone().node("y = SpaceToDepth x blocksize=2").import(), &x);
    assert_eq!(deep, tensor(&[1, 8, 1, 1], &[1i64, 5, 2, 6, 3, 7, 4, 8]));
    let both = model.node("deep = SpaceToDepth x blocksize=2").node("y = DepthToSpace deep blocksize=2");
    assert_eq!(run(both.import(), &x), x[0]);
}

#[test]
fn no_operator_is_listed_twice_or_panics_without_its_inputs() {
    let names = operators();
    assert!(names.is_sorted_by(|a, b| a < b));
    let need_none = ["Optional", "OptionalHasElement", "SequenceConstruct", "SequenceEmpty"];
    for name in names.into_iter().filter(|name| !need_none.contains(name)) {
        assert!(Model::new(21).node(&format!("y = {name}")).refusal().contains(name));
    }
}
