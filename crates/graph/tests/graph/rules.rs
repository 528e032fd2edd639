use crate::{counting, graph_of};
use tensmith_graph::{Access, Builder, Graph, Kind, Op, Origin, Reducer, reference};
use tensmith_plan::{DType, Scalar, Sym};

fn negation() -> Graph {
    graph_of(&counting(&[4]), &[], |g, x| g.map(Op::Neg, &[x])).unwrap()
}

fn view(index: Sym) -> Kind {
    Kind::View { access: Access::inside(vec![index]), fill: Scalar::int(DType::F32, 0) }
}

#[test]
fn the_verifier_names_the_broken_rule() {
    let broken = |change: &dyn Fn(&mut tensmith_graph::Node)| {
        let mut graph = negation();
        change(&mut graph.nodes[1]);
        graph.verify().unwrap_err().to_string()
    };
    assert!(broken(&|node| node.inputs = vec![1]).contains("does not follow its inputs"));
    assert!(broken(&|node| node.kind = Kind::Map(Op::Add)).contains("takes 2"));
    assert!(broken(&|node| node.kind = Kind::Map(Op::Not)).contains("takes bools or integers, not f32"));
    assert!(broken(&|node| node.shape = vec![5.into()]).contains("another shape"));
    assert!(broken(&|node| node.kind = view(Sym::var(1, 4))).contains("unknown dimension or variable"));
}

#[test]
fn the_reference_catches_a_read_outside_an_unpadded_axis() {
    let mut graph = negation();
    graph.nodes[1].kind = view(Sym::var(0, 4) + 1);
    assert!(reference::run(&graph, &[counting(&[4])]).unwrap_err().to_string().contains("reads outside axis 0"));
}

#[test]
fn the_reference_follows_an_index_that_mixes_kept_and_reduced_axes() {
    let mut graph = negation();
    let access = Access { index: vec![Sym::var(0, 4) * Sym::var(1, 3)], padded: vec![0] };
    graph.nodes[1].kind = Kind::Reduce { reducer: Reducer::Sum, extents: vec![3.into()], access };
    crate::assert_close(&reference::run(&graph, &[counting(&[4])]).unwrap()[0], &[4], &[3., 6., 4., 5.]);
}

#[test]
fn an_unused_input_keeps_its_place_in_the_signature() {
    let mut builder = Builder::new();
    builder.input("unused", DType::F32, &[1]).unwrap();
    let x = builder.input("x", DType::F32, &[2]).unwrap();
    builder.output("y", x);
    let graph = builder.finish();
    assert_eq!((graph.nodes.len(), &graph[0].kind), (1, &Kind::Input(1)));
    assert_eq!(reference::run(&graph, &[counting(&[1]), counting(&[2])]).unwrap(), [counting(&[2])]);
}

#[test]
fn no_name_can_break_a_line_of_the_text() {
    let mut builder = Builder::new();
    let n = builder.dim("n\n");
    let x = builder.input("x\n", DType::F32, &[n]).unwrap();
    builder.set_origin(Some(Origin { operator: "Add\n".into(), name: "a\"\n".into() }));
    let y = builder.map(Op::Add, &[x, x]).unwrap();
    builder.output("y\n", y);
    let want =
        [r#"%0 = input "x\n" : n\n f32"#, r#"%1 = map Add %0 %0 : n\n f32  // Add\n "a\"\n""#, r#"output "y\n" = %1"#];
    assert_eq!(builder.finish().to_string().lines().collect::<Vec<_>>(), want);
}
