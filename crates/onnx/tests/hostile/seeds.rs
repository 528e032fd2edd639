//! Sound models to mutate. Between them they reach every family of operators, with fixed and with free extents.

use crate::support::proto::{AttributeProto, TensorFields, TensorProto};
use crate::support::{Model, fields, tensor, vector};
use tensmith_plan::DType::{self, F32, I64};
use tensmith_plan::{Scalar, Tensor};

fn counting(dtype: DType, shape: &[usize]) -> Tensor {
    Tensor::from_fn(dtype, shape, |i| Scalar::int(dtype, i as i128 % 3 + 1)).unwrap()
}

/// A free extent runs as this.
pub const FREE: usize = 4;

pub fn seeds() -> Vec<Model> {
    ["4", "n"].into_iter().flat_map(with_extent).collect()
}

fn with_extent(n: &str) -> Vec<Model> {
    let model = |opset, shape: &str| Model::new(opset).input("x", F32, &shape.replace('n', n));
    let image =
        |opset| model(opset, "1 2 n n").weight("w", counting(F32, &[2, 2, 2, 2])).weight("b", counting(F32, &[2]));
    let matrix = |opset| model(opset, "n 4").list("zero", &[0]).list("one", &[1]).list("last", &[-1]);
    vec![
        image(17).nodes("c = Conv x w b pads=[1,0,0,1] strides=[2,1] dilations=[1,2] group=1; y = Relu c"),
        image(17).node("y = ConvTranspose x w b strides=[2,2] output_padding=[1,0] dilations=[1,2] pads=[0,1,0,0]"),
        image(19).nodes(
            "p = MaxPool x kernel_shape=[2,2] auto_pad=SAME_UPPER; \
             y = AveragePool p kernel_shape=[3,2] strides=[2,2] pads=[1,1,1,0] ceil_mode=1 count_include_pad=0",
        ),
        image(21)
            .nodes("a = BatchNormalization x b b b b; c = GroupNormalization a b b num_groups=2; y = LRN c size=3"),
        image(19).weight("s", vector(&[1.0f32, 1.0, 1.5, 0.5])).node("y = Resize x - s mode=linear"),
        image(19).list("s", &[3, 5]).node("y = Resize x - - s axes=[2,3] nearest_mode=ceil"),
        image(13)
            .nodes("d = SpaceToDepth x blocksize=2; t = Transpose d perm=[0,1,3,2]; y = DepthToSpace t blocksize=2"),
        image(23).node("y,k,v = Attention x x x - x x is_causal=1 scale=0.5"),
        matrix(13)
            .weight("w", counting(F32, &[4, 4]))
            .nodes("g = Gemm x w transB=1; m = MatMul g w; y = Softmax m axis=1"),
        matrix(13).nodes(
            "s = Shape x; n = Gather s zero; d = Mul n one; t = Concat one d last axis=0; r = Reshape x t; \
             q = Squeeze r zero; u = Unsqueeze q last; y = Flatten u axis=1",
        ),
        matrix(18)
            .list("p", &[1, 2, 0, -1])
            .nodes("a = Pad x p mode=reflect; b = Pad a p; y = Slice b last zero one last"),
        matrix(18)
            .list("r", &[2, 1])
            .list("s", &[1, 3])
            .nodes("t = Tile x r; a,b = Split t s axis=1; y = Concat b a axis=1"),
        matrix(18)
            .nodes("s = Shape x end=1; r = Range zero s one; e = Expand r s; g = Gather x e; y = Trilu g one upper=0"),
        matrix(18).nodes("m = ReduceMean x one; d = Sub x m; l = ReduceL2 d zero; y = ArgMax l axis=1 keepdims=0"),
        matrix(18).weight("at", tensor(&[1, 2], &[1i64, -1])).nodes(
            "e = GatherElements x at axis=1; s = ScatterElements x at e axis=1 reduction=add; \
             g = GatherND s at; y = ScatterND s at g",
        ),
        matrix(21)
            .weight("s", counting(F32, &[4]))
            .weight("z", counting(DType::I8, &[4]))
            .nodes("q = QuantizeLinear x s z axis=1; d = DequantizeLinear q s z axis=1; y = LayerNormalization d s s"),
        matrix(13).nodes(
            "c = Cast x to=7; m = Mod c last; p = Pow m one; l = Less p zero; w = Where l c p; y = Clip w zero one",
        ),
        matrix(9).nodes(
            "s = Slice x starts=[1] ends=[3] axes=[0]; p = Pad s pads=[0,1,0,1] value=0.5; y = ReduceSum p axes=[0]",
        ),
        with_listed_value(matrix(13).nodes("s = Shape x; c = ConstantOfShape s; y = Cast c to=1")),
    ]
}

/// Gives the second node a tensor attribute whose element is listed rather than raw.
fn with_listed_value(mut model: Model) -> Model {
    let fields = TensorFields { raw_data: Vec::new(), int64_data: vec![7], ..fields(&counting(I64, &[1])) };
    let t = Some(Box::new(TensorProto { fields, raw_at: None }));
    model.graph.node[1].attribute.push(AttributeProto { name: "value".into(), t, ..AttributeProto::default() });
    model
}
