"""What ONNX's node cases leave out: the older form of each operator that changed, and operators that have no case."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import tensmith as ts
from bench.arrays import check
from expressions import Drawn, Free, floats, given, ints, scalar, weights

ML = "ai.onnx.ml"
IMAGE = given(Free(2), 4, 5, 6)
ROWS = given(Free(9), 3)
CHANNELS = [weights(4), weights(4), weights(4), weights(4, span=(1, 2))]
REGIONS = np.array([[0.5, 1, 4, 3.5], [0, 0, 5, 4]], "f4")


def node(operator, *inputs, outputs=1, **attributes):
    return operator, inputs, outputs, attributes


def model_of(nodes, opset):
    """One model that gives every output of every node, and inputs for it."""
    graph, inputs, random = onnx.GraphProto(name="nodes"), {}, np.random.default_rng(0)
    for place, (operator, operands, outputs, attributes) in enumerate(nodes):
        names = [f"in_{place}_{i}" for i in range(len(operands))]
        for name, operand in zip(names, operands, strict=True):
            value = operand.draw(random) if isinstance(operand, Drawn) else operand
            if isinstance(operand, Drawn) and operand.is_input:
                shape = [f"free_{extent}" if isinstance(extent, Free) else extent for extent in operand.shape]
                code, inputs[name] = helper.np_dtype_to_tensor_dtype(value.dtype), value
                graph.input.append(helper.make_tensor_value_info(name, code, shape))
            else:
                graph.initializer.append(numpy_helper.from_array(value, name))
        results = [f"{operator}_{place}_{i}" for i in range(outputs)]
        graph.node.append(helper.make_node(operator, names, results, **attributes))
        graph.output.extend(map(helper.make_empty_tensor_value_info, results))
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(ML, 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8), inputs


def assert_as_onnxruntime(nodes, opset, device):
    model, inputs = model_of(nodes, opset)
    want = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for (name, got), expected in zip(ts.load(model, device).run(inputs).items(), want, strict=True):
        try:
            check(got, expected)
        except AssertionError as mismatch:
            raise AssertionError(f"{name}: {mismatch}") from None


OLD_FORMS = {
    7: [
        node("BatchNormalization", IMAGE, *CHANNELS, spatial=1),
        node("BatchNormalization", IMAGE, *[weights(4, 5, 6, span=(1, 2))] * 4, spatial=0),
        node("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 1.5]),
        node("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 3.0], mode="linear"),
        node("Clip", IMAGE, min=-0.5),
        node("Pad", IMAGE, pads=[0, 0, 1, 2, 0, 0, 0, -1], value=7.0),
        node("Slice", IMAGE, starts=[1, -3], ends=[100, -1], axes=[1, 3]),
        node("Split", IMAGE, outputs=2, axis=3, split=[1, 5]),
        node("Split", IMAGE, outputs=3, axis=3),
        node("Squeeze", given(1, 3, 1), axes=[2]),
        node("ReduceMax", IMAGE, axes=[1, 3], keepdims=0),
        node("Dropout", IMAGE, ratio=0.9),
        node("Softmax", IMAGE),
        node("LogSoftmax", IMAGE, axis=2),
        node("Hardmax", IMAGE, axis=2),
        node("Affine", IMAGE, alpha=2.0, beta=-1.0),
        node("ImageScaler", IMAGE, scale=0.5, bias=[1.0, 2.0, 3.0, 4.0]),
        node("Crop", IMAGE, border=[2, 1, 0, 2]),
        node("Crop", IMAGE, border=[1, 2, 0, 0], scale=[2, 4]),
    ],
    9: [
        node("Upsample", IMAGE, floats(1, 1, 3, 2)),
        node("Scatter", given(3, 2), ints(2, 0).reshape(1, 2), given(1, 2)),
        node("OneHot", given(7, dtype="i8", span=(0, 6)), ints(4), floats(-1, 3)),
    ],
    10: [
        node("Resize", IMAGE, floats(1, 1, 0.5, 2.5)),
        node("Resize", IMAGE, floats(1, 1, 1.5, 0.5), mode="linear"),
        node("RoiAlign", IMAGE, REGIONS, ints(1, 0), output_height=2, output_width=3, sampling_ratio=2),
    ],
    11: [node("Resize", IMAGE, floats(), floats(1, 1, 2, 2), coordinate_transformation_mode="tf_half_pixel_for_nn")],
    17: [
        node("DFT", given(2, 6, 5, 2)),
        node("GridSample", IMAGE, given(Free(2), 3, 3, 2), mode="bicubic"),
        node("HammingWindow", scalar(9, "i8")),
    ],
    18: [node("GroupNormalization", given(2, 4, 3, 3), weights(2), weights(2), num_groups=2)],
}


@pytest.mark.parametrize("opset", OLD_FORMS)
def test_older_forms_keep_their_meaning(opset):
    assert_as_onnxruntime(OLD_FORMS[opset], opset, "reference")


def test_pads_that_are_data_may_add_or_crop_on_every_axis(device):
    modes = ["constant", "edge", "reflect", "wrap"]
    body = " ".join(f'{mode} = Pad<mode = "{mode}">(x, pads)' for mode in modes)
    text = f"g (float[n, 3, 4, 5] x, int64[8] pads) => ({', '.join(f'float[] {mode}' for mode in modes)}) {{ {body} }}"
    model = ts.load(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 19]> {text}'), device)
    for n, pads in [(2, [0, 0, 1, 3, 0, 0, 2, 9]), (1, [2, -1, 1, -2, 1, 2, -1, -1]), (0, [0, 1, 0, 0, 0, 0, 0, 0])]:
        x, pairs = np.arange(1, 60 * n + 1, dtype="f4").reshape(n, 3, 4, 5), np.reshape(pads, (2, 4)).T
        kept = x[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)]
        for mode, got in model.run({"x": x, "pads": ints(*pads)}).items():
            np.testing.assert_array_equal(got, np.pad(kept, pairs.clip(0), mode), mode, strict=True)


def trees(voters, targets, leaf_weights):
    """One tree of two forks, and one of one."""
    fork, leaf = ["BRANCH_LEQ", "BRANCH_GT"], "LEAF"
    return {
        "domain": ML,
        "nodes_treeids": [0, 0, 0, 0, 0, 1, 1, 1],
        "nodes_nodeids": [0, 1, 2, 3, 4, 0, 1, 2],
        "nodes_modes": [*fork, leaf, leaf, leaf, "BRANCH_LT", leaf, leaf],
        "nodes_featureids": [0, 1, 0, 0, 0, 2, 0, 0],
        "nodes_values": [0.3, -0.2, 0, 0, 0, 0.1, 0, 0],
        "nodes_truenodeids": [1, 3, 0, 0, 0, 1, 0, 0],
        "nodes_falsenodeids": [2, 4, 0, 0, 0, 2, 0, 0],
        f"{voters}_treeids": [0, 0, 0, 1, 1],
        f"{voters}_nodeids": [2, 3, 4, 1, 2],
        f"{voters}_ids": targets,
        f"{voters}_weights": leaf_weights,
    }


def test_operators_with_no_node_case_agree_with_onnxruntime(device):
    shares, logits = [0.1, 0.45, 0.3, 0.02, 0.35], [-1.0, 0.5, 2.0, 0.25, -0.75]
    two, three = {"classlabels_int64s": [0, 1], "outputs": 2}, {"classlabels_int64s": [7, 8, 9], "outputs": 2}
    linear = {"domain": ML, "coefficients": [0.5, -1, 2, 1, 0.25, -3], "intercepts": [0.5, -1.0]}
    counts = given(Free(9), 3, dtype="i8", span=(0, 4))
    nodes = [
        node("GlobalLpPool", IMAGE, p=3),
        node("MaxRoiPool", IMAGE, np.c_[floats(1, 0), REGIONS], pooled_shape=[2, 3]),
        node("Scaler", ROWS, domain=ML, offset=[1.0, 2, 3], scale=[0.5, 2, -1]),
        *(node("Normalizer", ROWS, domain=ML, norm=norm) for norm in ("MAX", "L1", "L2")),
        node("Imputer", counts, domain=ML, imputed_value_int64s=[7, 8, 9], replaced_value_int64=2),
        node("OneHotEncoder", counts, domain=ML, cats_int64s=[3, 1, 0]),
        node("FeatureVectorizer", ROWS, ROWS, domain=ML, inputdimensions=[3, 3]),
        node("LinearRegressor", ROWS, targets=2, **linear),
        node("LinearClassifier", ROWS, outputs=2, classlabels_ints=[4, 6], post_transform="SOFTMAX", **linear),
        node("TreeEnsembleRegressor", ROWS, n_targets=1, base_values=[3.0], **trees("target", [0] * 5, logits)),
        node("TreeEnsembleClassifier", ROWS, **three, **trees("class", [0, 1, 2, 1, 0], shares)),
        node("TreeEnsembleClassifier", ROWS, **two, **trees("class", [0] * 5, shares)),
        node("TreeEnsembleClassifier", ROWS, post_transform="LOGISTIC", **two, **trees("class", [0] * 5, logits)),
    ]
    assert_as_onnxruntime(nodes, 17, device)


def test_random_operators_follow_their_seeds_and_their_distributions(device):
    size, chances = 40_000, np.array([0.1, 0.6, 0.3], "f4")
    nodes = [
        node("RandomUniform", shape=[size], low=2.0, high=6.0, seed=1.0),
        node("RandomUniformLike", given(size), low=2.0, high=6.0, seed=1.0),
        node("RandomNormal", shape=[size], mean=3.0, scale=2.0),
        node("RandomNormalLike", given(size), mean=3.0, scale=2.0),
        node("Bernoulli", np.full(size, 0.2, "f4"), seed=2.0),
        node("Multinomial", np.log(chances)[None], sample_size=size),
        node("Dropout", np.ones(size, "f4"), scalar(0.75), scalar(True, "?"), outputs=2, seed=3),
    ]
    model, inputs = model_of(nodes, 17)
    uniform, same, normal, other, coins, classes, dropped, mask = ts.load(model, device).run(inputs).values()

    np.testing.assert_allclose(uniform, same, rtol=1e-6)
    assert abs(np.corrcoef(normal, other)[0, 1]) < 0.02
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 0.5, 1]), [2, 3, 4, 6], atol=0.04)
    np.testing.assert_allclose(np.quantile(normal, [0.1587, 0.5, 0.8413]), [1, 3, 5], atol=0.06)
    np.testing.assert_allclose([coins.mean(), mask.mean()], [0.2, 0.25], atol=0.01)
    np.testing.assert_allclose(np.bincount(classes[0]) / size, chances, atol=0.01)
    np.testing.assert_allclose(dropped, 4.0 * mask, rtol=1e-6)
