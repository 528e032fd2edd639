"""Loading, running and pickling models, and the commands."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import tensmith as ts
from support import tuned_briefly

pytestmark = pytest.mark.quick

LAYER = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 18]>
layer (float[batch, 3] x, float[3, 2] w) => (float[batch, 2] y, float[batch, 2] same, float[2] bias)
    <float[2] constant = {1, -1}>
{
    product = MatMul(x, w)
    y = Relu(product)
    same = Identity(y)
    bias = Identity(constant)
}
""")
W = np.arange(6, dtype="f4").reshape(3, 2) - 2


def given(batch):
    return {"x": np.linspace(-1, 1, batch * 3, dtype="f4").reshape(batch, 3), "w": W}


def assert_runs(model, batch=4):
    inputs = given(batch)
    np.testing.assert_allclose(model.run(inputs)["y"], np.maximum(inputs["x"] @ W, 0), atol=1e-6)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("layer") / "layer.onnx"
    onnx.save(LAYER, path)
    return path


@pytest.fixture(scope="module")
def model(path, device):
    return ts.load(path, device=device)


def test_a_model_runs_at_any_size_and_describes_itself(model, device):
    for batch in (1, 7, 0, 7):
        assert_runs(model, batch)
    assert model.inputs == [ts.Port("x", np.dtype("f4"), ("batch", 3)), ts.Port("w", np.dtype("f4"), (3, 2))]
    assert [port.name for port in model.outputs] == list(model.run(given(1))) == ["y", "same", "bias"]
    assert model.device.startswith(device)


def test_each_output_is_the_callers_own(model):
    first = model.run(given(2))
    want = {name: value.copy() for name, value in first.items()}
    first["y"][...] = first["bias"][...] = 99
    assert np.array_equal(first["same"], want["same"])
    second = model.run(given(2))
    assert all(np.array_equal(second[name], want[name]) for name in want)
    assert (first["y"] == 99).all()


def test_an_input_may_have_any_strides_and_byte_order(model):
    x = given(4)["x"]
    want = model.run({"x": x, "w": W})["y"]
    for same in (np.asfortranarray(x), x.astype(">f4"), np.repeat(x, 2, axis=1)[:, ::2], x[::-1].copy()[::-1]):
        assert np.array_equal(model.run({"x": same, "w": W})["y"], want)


def test_threads_share_a_model(model):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda batch: assert_runs(model, batch), range(1, 40)))


def test_a_model_loads_from_bytes_or_a_message_and_pins_dimensions():
    assert_runs(ts.load(LAYER.SerializeToString(), "reference"))
    pinned = ts.load(LAYER, device="reference", dims={"batch": 4})
    assert pinned.inputs[0].shape == (4, 3)
    with pytest.raises(ts.InputError, match="5x3"):
        pinned.run(given(5))


BAD_LOADS = {
    "no_file": ({"model": "absent.onnx"}, ts.ModelError, "absent.onnx"),
    "not_a_model": ({"model": b"\xff" * 40}, ts.ModelError, "ONNX"),
    "a_number": ({"model": 3}, TypeError, "path"),
    "device": ({"device": "tpu"}, ValueError, "unknown device"),
    "absent_device": ({"device": "opencl:99"}, ts.DeviceError, "(?i)opencl"),
    "precision": ({"precision": "f8"}, ValueError, "f32 or f16"),
    "negative_threads": ({"threads": -1}, ValueError, "threads"),
    "dims": ({"dims": {"batch": "one"}}, TypeError, "dims"),
    "timeout": ({"timeout": float("nan")}, ValueError, "timeout"),
    "timeout_in_process": ({"timeout": 1, "isolate": False}, ValueError, "worker"),
    "misspelt": ({"devise": "cpu"}, TypeError, "devise"),
}


@pytest.mark.parametrize(("arguments", "kind", "words"), BAD_LOADS.values(), ids=BAD_LOADS)
def test_a_bad_load_is_an_error_of_ours_that_pickles(path, arguments, kind, words):
    with pytest.raises(kind, match=words) as caught:
        ts.load(**{"model": path, "device": "reference", **arguments})
    assert isinstance(caught.value, ts.Error)
    again = pickle.loads(pickle.dumps(caught.value))
    assert (type(again), str(again)) == (caught.type, str(caught.value))


BAD_RUNS = {
    "missing": ({"x": W.T}, '"w" was not given'),
    "unknown": ({**given(1), "z": W}, 'no input "z"'),
    "dtype": ({**given(1), "w": W.astype("f8")}, "f64"),
    "complex": ({**given(1), "w": W.astype("c8")}, "'w'.*complex64"),
    "text": ({**given(1), "w": "six"}, "'w'.*numbers"),
    "ragged": ({**given(1), "w": [[1], [2, 3]]}, "inhomogeneous"),
    "list": ([W], "by name"),
}


@pytest.mark.parametrize(("inputs", "words"), BAD_RUNS.values(), ids=BAD_RUNS)
def test_a_bad_run_is_explained_and_the_next_works(model, inputs, words):
    with pytest.raises(ts.Error, match=words):
        model.run(inputs)
    assert_runs(model)


def test_bench_makes_up_what_is_not_given(model):
    found = model.bench({"w": W}, runs=4, profile=True)
    assert (found.runs, found.outputs["y"].shape, len(found.profile)) == (4, (1, 2), found.kernels)
    assert 0 < found.min_us <= found.median_us <= found.max_us


def test_a_model_writes_its_trace_and_its_timed_page(model, tmp_path):
    found = model.bench({"w": W}, runs=4, trace=tmp_path / "trace.json")
    assert min(found.upload_us, found.download_us) > 0
    assert found.profile[0].name in (tmp_path / "trace.json").read_text()

    report = model.inspect({"w": W}, html=tmp_path / "page.html")
    assert [launch["share_of_peak"] > 0 for launch in report["timing"]["launches"]] == [True] * found.kernels
    assert 'id="times"' in (tmp_path / "page.html").read_text()


def test_an_artifact_is_built_and_loaded(path, tmp_path):
    assert len(ts.build(path, tmp_path / "layer.tsm", targets=["cpu", "mali-g52"])) == 2
    assert_runs(ts.load(tmp_path / "layer.tsm", device="cpu"))


def test_inspect_writes_the_kernels(path, tmp_path):
    report = ts.inspect(path, target="sm_80", kernels=tmp_path)
    assert {f"{kernel['name']}.cu" for kernel in report["kernels"]} == {file.name for file in tmp_path.iterdir()}


def test_check_passes_a_sound_model_and_names_a_node_that_differs(path):
    assert ts.check(path, device="cpu")
    exp = '<ir_version: 9, opset_import: ["" : 18]> g (float[999] x) => (float[999] y) { y = Exp(x) }'
    found = ts.check(onnx.parser.parse_model(exp), device="cpu", tolerance=0)
    assert not found
    assert (found.culprit.operator, found.outputs[0].wrong > 0) == ("Exp", True)


# In a model this small, no schedule need beat the default.
@pytest.mark.filterwarnings("ignore:no schedule in")
def test_tuning_leaves_records_that_a_load_reads(path, tmp_path):
    options = {"device": "cpu", "records": tmp_path / "records.jsonl", "dims": {"batch": 4}}
    tuning = tuned_briefly(lambda budget: ts.tune(path, budget=budget, **options))
    assert tuning.records == str(options["records"])
    assert tuning.kernels
    assert tuning.before_us > 0
    assert_runs(ts.load(path, **options))


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_process_pool_runs_a_model_that_its_parent_has_run(script, path, device, method):
    source = """
        import multiprocessing, sys
        import numpy as np, tensmith as ts

        def total(model, scale):
            return float(model.run({"x": np.full((2, 3), scale, "f4"), "w": np.ones((3, 2), "f4")})["y"].sum())

        if __name__ == "__main__":
            path, device, method = sys.argv[1:]
            # CUDA's driver cannot be used in a forked child of a process that has loaded it.
            model = ts.load(path, device=device, isolate=True if device.startswith("cuda") else None)
            before = total(model, 1)
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(before, *pool.starmap(total, [(model, 2), (model, 3)]), total(model, 4))
    """
    assert script(source, path, device, method) == "12.0 24.0 36.0 48.0\n"


def test_an_unpickled_model_refuses_a_file_that_has_changed(path, tmp_path):
    copy = shutil.copy(path, tmp_path)
    saved = pickle.dumps(ts.load(copy, device="reference"))
    with open(copy, "ab") as file:
        file.write(b"\0")
    with pytest.raises(ts.ModelError, match="has changed"):
        pickle.loads(saved).run(given(1))
