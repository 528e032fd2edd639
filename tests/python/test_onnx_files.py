"""What exporters' files hold besides operators, and the `onnx.backend` interface."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper, numpy_helper

import tensmith as ts
from tensmith import onnx_backend

pytestmark = pytest.mark.quick

X = np.array([[1, -2, 3], [-4, 5, -6]], "f4")


def parse(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\n{text}')


def run(model, **inputs):
    return ts.load(model, "reference").run(inputs)


def test_declared_types_of_results_are_not_trusted_and_an_input_may_be_unused(device):
    model = parse("g (float[?, 3] x, int64[n] unused) => (int32[7] y) <bool[1, 1, 1] t> { t = Neg(x) y = Relu(t) }")
    assert_array_equal(
        ts.load(model, device).run({"x": X, "unused": np.arange(5)})["y"], np.maximum(-X, 0), strict=True
    )


def test_an_input_with_no_declared_shape_takes_any_rank():
    model = ts.load(parse("g (float[] x) => (float[] y) { y = Softmax(x) }"), "cpu")
    for shape in [(4,), (2, 5), (3, 2), (8,)]:
        np.testing.assert_allclose(model.run({"x": np.ones(shape, "f4")})["y"], np.full(shape, 1 / shape[-1]), 1e-6)


def test_axes_that_are_an_input_are_followed_from_run_to_run():
    model = parse("g (float[2, 3] x, int64[1] axes) => (float[] y) { y = ReduceSum<keepdims = 0>(x, axes) }")
    loaded = ts.load(model, "cpu")
    for axis in [0, 1, 0]:
        assert_array_equal(loaded.run({"x": X, "axes": np.array([axis])})["y"], X.sum(axis))
    with pytest.raises(ts.ModelError, match="its axes cannot be worked out before the model runs"):
        ts.inspect(model, target="x86-64-v3")


def test_extents_that_decide_a_rank_or_a_count_are_followed_from_run_to_run():
    body = "y = Squeeze(x) rows = SplitToSequence(x) count = SequenceLength(rows)"
    model = parse(f"g (float[n, ?] x) => (float[] y, int64 count) {{ {body} }}")
    loaded = ts.load(model, "reference")
    for x in [X, X[:1], X[:, :1], X]:
        outputs = loaded.run({"x": x})
        assert_array_equal(outputs["y"], x.squeeze(), strict=True)
        assert outputs["count"] == len(x)
    with pytest.raises(ts.ModelError, match="pin the free dimensions"):
        ts.inspect(model, target="x86-64-v3")
    with pytest.raises(ts.InputError, match="2x3"):
        ts.load(model, "reference", dims={"n": 1}).run({"x": X})


BROADCAST = "g (float[n, 3] x, float[m, 3] w) => (float[] y) { y = Add(x, w) }"


def test_a_free_dimension_of_one_broadcasts_and_one_more_compile_serves_every_size(device, tmp_path):
    onnx.save(parse(BROADCAST), path := tmp_path / "m.onnx")
    model = ts.load(path, device)
    for n, m in [(2, 2), (2, 1), (5, 1), (4, 4), (3, 1)]:
        x, w = np.resize(X, (n, 3)), np.resize(X[::-1], (m, 3))
        assert_array_equal(model.run({"x": x, "w": w})["y"], x + w, strict=True)
        if m == 1:
            path.unlink(missing_ok=True)


def test_sizes_that_no_form_can_take_are_explained_and_the_model_still_runs():
    model = ts.load(parse(BROADCAST), "reference")
    for _ in range(2):
        with pytest.raises(ts.InputError, match=r"n=2, m=4: .* must broadcast n x 3 with m x 3"):
            model.run({"x": X, "w": np.ones((4, 3), "f4")})
        assert_array_equal(model.run({"x": X[:1], "w": X})["y"], X[:1] + X)


def test_a_size_may_choose_a_branch_of_another_rank_or_count_a_slice_from_the_end():
    model = parse("""g (float[n, 3] x) => (float[] y, float[] z) <int64[1] zero = {0}, int64[1] one = {1}> {
        n = Shape<end = 1>(x)
        is_one = Equal(n, one)
        y = If<then_branch = t () => (float[] a) { a = Squeeze(x, zero) },
               else_branch = e () => (float[] b) { b = Identity(x) }>(is_one)
        three = Shape<start = 1>(x)
        start = Sub(n, three)
        z = Slice(x, start, n)
    }""")
    loaded = ts.load(model, "reference")
    for n in [4, 1, 2, 4]:
        x = np.arange(3 * n, dtype="f4").reshape(n, 3)
        outputs = loaded.run({"x": x})
        assert_array_equal(outputs["y"], x.squeeze(), strict=True)
        assert_array_equal(outputs["z"], x[n - 3 :], strict=True)


def test_a_free_extent_may_be_resized_by_any_scale(device):
    body = 'y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , scale)'
    model = ts.load(parse(f"g (float[n] x) => (float[] y) <float[1] scale = {{1.3}}> {{ {body} }}"), device)
    # The product in floats is 13 for 10, but falls short of 117 for 90.
    for n, length in [(3, 3), (10, 13), (90, 116)]:
        y = model.run({"x": np.arange(n, dtype="f4")})["y"]
        assert len(y) == length
        assert_array_equal(y[:6], [0, 0, 1, 2, 3, 3][:length])


def test_a_split_into_a_sequence_may_have_a_size_for_each_row():
    body = "parts = SplitToSequence(x, sizes) y = SequenceLength(parts)"
    model = parse(f"g (float[2, 3] x, int64[n] sizes) => (int64 y) {{ {body} }}")
    assert run(model, x=X, sizes=np.array([1, 0, 1]))["y"] == 3


def test_suppression_among_no_boxes_keeps_none():
    body = "y = NonMaxSuppression(boxes, scores, most)"
    model = parse(f"g (float[1, 0, 4] boxes, float[1, 2, 0] scores) => (int64[] y) <int64 most = {{5}}> {{ {body} }}")
    outputs = run(model, boxes=np.zeros((1, 0, 4), "f4"), scores=np.zeros((1, 2, 0), "f4"))
    assert_array_equal(outputs["y"], np.zeros((0, 3), "i8"), strict=True)


def test_a_resize_may_take_scales_from_shapes_and_sizes_from_data():
    # Exporters wrote the first for a fixed size, before an opset had sizes.
    body = "shape = Shape(x) old = Cast<to = 1>(shape) scales = Div(new, old) y = Upsample(x, scales)"
    scaled = ts.load(parse(f"g (float[h, w] x) => (float[] y) <float[2] new = {{4, 6}}> {{ {body} }}", 9), "reference")
    body = "to = ReduceMax<axes = [0], keepdims = 0>(boxes) y = Resize(x, , , to)"
    sized = ts.load(parse(f"g (float[h, w] x, int64[n, 2] boxes) => (float[] y) {{ {body} }}", 13), "cpu")
    for x in [X, X[:1, :2]]:
        want = x.repeat(4 // x.shape[0], 0).repeat(6 // x.shape[1], 1)
        assert_array_equal(scaled.run({"x": x})["y"], want)
        assert_array_equal(sized.run({"x": x, "boxes": np.array([[4, 1], [2, 6]])})["y"], want)


def test_a_squeeze_with_no_axes_keeps_a_size_that_is_data_or_fails():
    model = parse("g (float[n] x) => (int64[] y) { found = NonZero(x) y = Squeeze(found) }")
    assert [run(model, x=x)["y"].tolist() for x in (X[0], 0 * X[0])] == [[0, 1, 2], []]
    with pytest.raises(ts.Error, match='Squeeze "y"'):
        run(model, x=X[0, :1])


def test_functions_nest_and_take_attributes_defaults_and_absent_inputs():
    model = parse("""
        g (float[2, 3] x) => (float[2, 3] a, float[2, 3] b) <float top = {2}> {
            a = local.Outer<slope = 0.5>(x, top)
            b = local.Outer(x)
        }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Outer <slope: float = 0.25> (x, most) => (y) { t = local.Inner<alpha: float = @slope>(x) y = Clip(t, , most) }
        <domain: "local", opset_import: ["" : 18]>
        Inner <alpha> (t) => (y) { y = LeakyRelu<alpha: float = @alpha>(t) }
    """)
    outputs = run(model, x=X)
    assert_array_equal(outputs["a"], np.minimum(np.maximum(X, X / 2), 2))
    assert_array_equal(outputs["b"], np.maximum(X, X / 4))


def test_a_function_that_calls_itself_is_refused():
    model = parse("""
        g (float[2] x) => (float[2] y) { y = local.F(x) }
        <domain: "local", opset_import: ["local" : 1]> F (x) => (y) { y = local.F(x) }
    """)
    with pytest.raises(ts.ModelError, match='the function "F" calls itself'):
        run(model)


def with_sparse_weights(indices, shape=(2, 3)):
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    parts = numpy_helper.from_array(np.array([10, 20], "f4"), "w"), numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, shape))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_weights_are_made_dense(indices):
    assert_array_equal(run(with_sparse_weights(indices), x=X)["y"] - X, [[0, 10, 0], [0, 0, 20]])


@pytest.mark.parametrize(
    ("indices", "shape", "cause"),
    [
        ([1, 6], (2, 3), "the index 6 is outside"),
        ([[0, 3], [1, 0]], (2, 3), "the index 3 is outside"),
        ([1], (2, 3), "2 values, but i64 indices of shape 1"),
        ([1, 2], (1 << 20, 1 << 12), "the limit of 4 GiB"),
    ],
)
def test_sparse_weights_that_do_not_fit_their_shape_are_refused(indices, shape, cause):
    with pytest.raises(ts.ModelError, match=cause):
        run(with_sparse_weights(indices, shape), x=X)


def test_an_external_weight_may_pass_two_gigabytes_and_lie_past_four(tmp_path):
    model = parse("g (int64[n] rows) => (float[n, 3] y) { y = Gather(w, rows) }")
    rows, offset = 180_000_000, (1 << 32) + 4096
    weight = model.graph.initializer.add(name="w", dims=[rows, 3], data_type=1, data_location=onnx.TensorProto.EXTERNAL)
    for key, value in {"location": "weights.bin", "offset": offset, "length": rows * 12}.items():
        weight.external_data.add(key=key, value=str(value))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    # The gaps take no room on disk.
    with open(tmp_path / "weights.bin", "wb") as file:
        for row, values in zip([0, rows - 1], X, strict=True):
            file.seek(offset + row * 12)
            file.write(values.tobytes())
    assert_array_equal(ts.load(tmp_path / "model.onnx", "cpu").run({"rows": np.array([0, -1])})["y"], X)


def test_inspect_shows_what_the_host_reads():
    def reads(body):
        model = parse(f"g (float[n] x) => (float[] y) {{ {body} }}")
        return [(read["node"], len(read["dims"])) for read in ts.inspect(model, target="sm_80")["host"]]

    assert reads("y = Relu(x)") == []
    assert reads("found = NonZero(x) y = Gather(x, found)") == [('NonZero "found"', 1)]


def test_the_backend_takes_inputs_by_place_or_name_and_gives_outputs_both_ways(device):
    model = parse("g (float[n, 3] x, float w) => (float[n, 3] y, float[n, 3] z) { y = Mul(x, w) z = Neg(y) }")
    prepared, two = onnx_backend.prepare(model, device), np.float32(2)
    assert prepared.model.device.startswith(device)
    assert_array_equal(prepared.run([X, two])[1], -2 * X)
    assert_array_equal(prepared.run({"w": two, "x": X[:1]})["y"], 2 * X[:1])
    with pytest.raises(ts.InputError, match=r"1 inputs were given, but the model takes \['x', 'w'\]"):
        prepared.run([X])


def test_the_backend_runs_one_node_in_the_opset_asked_for():
    node, cube = helper.make_node("Softmax", ["x"], ["y"]), np.zeros((1, 2, 2), "f4")
    shares = [onnx_backend.run_node(node, [cube], "reference", opset_version=opset)[0].max() for opset in (11, 13)]
    assert shares == [0.25, 0.5]


def test_the_backend_tells_what_it_supports(monkeypatch):
    assert onnx_backend.is_compatible(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }"))
    assert not onnx_backend.is_compatible(parse("g (float[2] x) => (float[2] y) { y = local.Unknown(x) }"))
    monkeypatch.setenv("TENSMITH_DEVICE", "cpu")
    assert [onnx_backend.supports_device(name) for name in ("CPU", "CUDA", "opencl:99")] == [True, False, False]
