//! Each limit refuses with its cause, and before much is allocated.

use crate::MIB;
use crate::allocator::measured;
use crate::support::{Model, tensor, vector};
use prost::encoding::bytes;
use std::fmt::Display;
use tensmith_graph::{reference, simplify};
use tensmith_onnx::limits::*;
use tensmith_onnx::{import, import_bytes};
use tensmith_plan::DType::{F32, U8};
use tensmith_plan::Tensor;

#[track_caller]
fn assert_fails<T, E: Display>(cause: &str, work: impl FnOnce() -> Result<T, E>) {
    let (error, peak) = measured(|| work().err().expect("it was accepted").to_string());
    assert!(error.contains(cause) && error.len() < 4000, "{error}");
    assert!(peak < 8 * MIB, "it took {peak} bytes");
}

#[track_caller]
fn assert_refused(model: Model, cause: &str) {
    let bytes = model.bytes();
    assert_fails(cause, || import_bytes(&bytes, &[]));
}

fn with_input(shape: &str) -> Model {
    Model::new(21).input("x", F32, shape)
}

/// `content` in fields of these numbers, the outermost first.
fn wrapped(tags: &[u32], content: Vec<u8>) -> Vec<u8> {
    tags.iter().rfold(content, |inner, &tag| {
        let mut outer = Vec::new();
        bytes::encode(tag, &inner, &mut outer);
        outer
    })
}

/// Repeats `step`, in which `@` is the last result and `#` the next, from `t0` to `y`.
fn repeated(model: Model, count: usize, step: &str) -> Model {
    let link = |model: Model, i| model.nodes(&step.replace('@', &format!("t{i}")).replace('#', &format!("t{}", i + 1)));
    (0..count).fold(model, link).node(&format!("y = Identity t{count}"))
}

#[test]
fn a_file_of_countless_empty_messages_is_refused_before_they_are_decoded() {
    let floods: [(&[u32], u32, usize, &str); 5] = [
        (&[7], 1, MAX_MODEL_NODES, "more nodes than the limit of 250000"),
        (&[7], 5, MAX_MESSAGES, "more protobuf messages than"),
        (&[7, 1], 5, MAX_MESSAGES, "more protobuf messages than"),
        (&[7, 11, 2, 1, 2], 1, MAX_MESSAGES, "more protobuf messages than"),
        (&[7, 1], 1, MAX_STRINGS, "more strings and lists than"),
    ];
    for (path, tag, limit, cause) in floods {
        let bytes = wrapped(path, wrapped(&[tag], Vec::new()).repeat(limit + 1));
        assert_fails(cause, || import_bytes(&bytes, &[]));
    }
    assert_refused(with_input("1").node(&format!("{} = Neg x", "n".repeat(MAX_NAME_BYTES + 1))), "bytes in one name");
}

#[test]
fn deep_nesting_is_refused() {
    let subgraphs = |depth| wrapped(&[&[7], &[1, 5, 6].repeat(depth)[..]].concat(), Vec::new());
    let sequences = wrapped(&[&[7, 11, 2], &[4, 1].repeat(2000)[..]].concat(), Vec::new());
    for (bytes, cause) in [
        (subgraphs(MAX_SUBGRAPH_DEPTH), "names no operator set"),
        (subgraphs(MAX_SUBGRAPH_DEPTH + 1), "more subgraphs inside one another than the limit of 16"),
        (sequences, "more protobuf messages inside one another than the limit of 64"),
        (vec![0x7b; 100_000], "a protobuf group"),
    ] {
        assert_fails(cause, || import_bytes(&bytes, &[]));
    }
}

#[test]
fn a_file_larger_than_protobuf_allows_is_not_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_MODEL_BYTES + 1).unwrap();
    assert_fails("the limit for an ONNX model is 2 GiB", || import(file.path(), &[]));
}

#[test]
fn a_weight_that_claims_more_than_it_holds_is_not_allocated() {
    for (dims, cause) in [
        (vec![1 << 28], "takes 1073741824 bytes, but 4 were given"),
        (vec![1 << 32, 1 << 32], "larger than the limit of 1 TiB"),
        (vec![i64::MAX, 0], "larger than the limit of 1 TiB"),
        (vec![-1], "has a negative extent"),
        (vec![1; MAX_RANK + 1], "has 17 axes"),
    ] {
        let mut model = Model::new(21).weight("w", vector(&[1.0f32])).node("y = Neg w");
        let fields = &mut model.graph.initializer[0].fields;
        fields.raw_data.truncate(if dims.contains(&0) { 0 } else { 4 });
        fields.dims = dims;
        assert_refused(model, cause);
    }
}

#[test]
fn a_shape_that_overflows_is_refused_whichever_operator_asks_for_it() {
    let huge = "larger than the limit of 1 TiB";
    assert_refused(with_input("4294967296 4294967296").node("y = Neg x"), huge);
    assert_refused(with_input(&"1 ".repeat(MAX_RANK + 1)).node("y = Neg x"), "has 17 axes, but the limit is 16");
    for node in ["y = ConstantOfShape a", "y = Expand x a", "y = Tile x a", "y = Resize x - - a", "y = Reshape x a"] {
        for extent in [1 << 20, 1 << 32, i64::MAX] {
            assert_refused(with_input("1 1").list("a", &[extent; 2]).node(node), huge);
        }
    }
    for count in [1 << 30, 1 << 62] {
        assert_refused(with_input("m n").list("a", &[count; 2]).node("y = Tile x a"), huge);
    }
    assert_refused(with_input("n").weight("a", vector(&[1e30f32])).node("y = Resize x - a"), huge);
    assert_refused(with_input("1").list("a", &[1 << 39; 2]).node("y = Pad x a mode=wrap"), huge);
    assert_refused(with_input("1").list("a", &[i64::MAX, -i64::MAX]).node("y = Pad x a"), "beyond the limit");
    assert_refused(with_input("1").list("a", &[1; 5000]).node("y = ConstantOfShape a"), "has 5000 axes");
    assert_refused(with_input("1").list("a", &[1; MAX_LIST + 1]).node("y = Expand x a"), "has 65537 values");
}

#[test]
fn a_range_that_is_endless_or_too_long_is_refused() {
    let range =
        |[a, b, c]: [Tensor; 3]| Model::new(21).weight("a", a).weight("b", b).weight("c", c).node("y = Range a b c");
    let integers = |bounds: [i64; 3]| range(bounds.map(|n| tensor(&[], &[n])));
    let floats = |bounds: [f32; 3]| range(bounds.map(|n| tensor(&[], &[n])));
    assert_refused(integers([0, 1 << 50, 1]), "larger than the limit of 1 TiB");
    assert_refused(integers([i64::MIN, i64::MAX, 1 << 62]), "longer than a 64-bit integer counts");
    assert_refused(integers([0, 5, 0]), "must not be zero");
    assert_refused(floats([0.0, 1.0, 1e-30]), "larger than the limit of 1 TiB");
    assert_refused(floats([0.0, f32::NAN, 1.0]), "has no length");
    assert_eq!(crate::support::run(integers([2, 9, i64::MAX]).import(), &[]), vector(&[2i64]));
}

#[test]
fn chains_that_blow_up_a_symbolic_shape_are_refused() {
    let start =
        |shape| Model::new(21).input("t0", U8, shape).input("other", U8, "m").list("zero", &[0]).list("flat", &[-1]);
    for (step, cause) in [
        ("# = Concat @ @ axis=0", "larger than the limit of 1 TiB"),
        ("#s = Shape @; # = Tile @ #s", "too long an expression"),
        (
            "#c = Concat @ other axis=0; #u = Unsqueeze #c flat; #p = Mul #u #c; # = Reshape #p flat",
            "too long an expression",
        ),
        (
            "#a,#b = Split @ num_outputs=2; #c = Concat #a #a other axis=0; #s = Shape #c; # = Slice @ zero #s",
            "too long",
        ),
    ] {
        assert_refused(repeated(start("n"), 200, step), cause);
    }
    let squares = Model::new(21).input("x", U8, "n").list("one", &[1]).node("t0 = Shape x");
    let mut squares = repeated(squares, 200, "#a = Add @ one; # = Mul #a @");
    squares.graph.node.last_mut().unwrap().op_type = "ConstantOfShape".into();
    assert_refused(squares, "a value is too long an expression of the free dimensions (the limit is 64 parts)");
    assert_refused(with_input(&"_ ".repeat(16)).list("a", &[1; 32]).node("y = Pad x a"), "the limit is 256 terms");
}

#[test]
fn free_dimensions_and_the_conditions_on_them_are_counted() {
    let sum_of = |count: usize| {
        let names: Vec<_> = (0..count).map(|i| format!("x{i}")).collect();
        let model = names.iter().fold(Model::new(21), |model, name| model.input(name, F32, "_"));
        model.node(&format!("y = Sum {}", names.join(" ")))
    };
    assert_refused(sum_of(MAX_FREE_DIMS + 1), "more free dimensions than the limit of 1024");
    assert_refused(sum_of(MAX_REQUIREMENTS / 2 + 2), "more conditions than the limit of 1024");
}

#[test]
fn a_graph_stops_growing_at_the_limit_on_nodes() {
    let model = with_input("").node(&format!("y = Sum{}", " x".repeat(MAX_NODES + 1)));
    assert!(model.refusal().ends_with("the graph needs more nodes than the limit of 1048576"));
}

#[test]
fn folding_does_not_make_a_small_model_large() {
    let doubled = repeated(Model::new(21).list("t0", &[1, 2]), 30, "# = Concat @ @ axis=0");
    let summed = Model::new(21).list("a", &[4096, 4000]).nodes("t = ConstantOfShape a; y = ReduceSum t");
    for model in [doubled, summed] {
        let peak = measured(|| simplify(model.import().unwrap())).1;
        assert!(peak < 16 * MIB, "it took {peak} bytes");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_reference_refuses_what_the_machine_has_no_room_for() {
    let cause = r#"to compute Sum "y", with a f32 tensor of shape 400000x400000, the reference needs 1"#;
    let model = with_input("n").nodes("s = Shape x; p = Concat s s axis=0; t = Expand x p; u = Abs t; y = Sum t u");
    let (graph, x) = (model.import().unwrap(), [Tensor::zeros(F32, &[400_000]).unwrap()]);
    assert_fails(cause, || reference::run(&graph, &x));
    // The tensors are tiny, but the window's table of offsets is not.
    let nodes = "y = MaxPool x kernel_shape=[400000,400000] pads=[200000,200000,200000,200000]";
    let graph = with_input("1 1 1 1").node(nodes).import().unwrap();
    assert_fails("of memory, but this machine has", || reference::run(&graph, &[tensor(&[1; 4], &[0.0f32])]));
}
