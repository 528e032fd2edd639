"""The benchmark itself, and the comparison that every other test leans on."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import chart
from bench.arrays import CHUNK, TOLERANCE, Mismatch, check, check_direction, resize_slack
from bench.models.inputs import pictures
from bench.models.store import ROOT
from bench.peers import ort
from bench.workloads import RESIZES

WRONG = {
    "past_the_tolerance": ([1000, 1.0], [1000, 2.1], "f4"),
    "nan": ([1, np.nan], [1, 2], "f4"),
    "number_for_nan": ([1, 2], [1, np.nan], "f4"),
    "beside_an_infinity": ([np.inf, 5], [np.inf, 1], "f4"),
    "infinity_of_the_other_sign": ([np.inf], [-np.inf], "f4"),
    "in_the_last_chunk": ([0] * CHUNK + [1], [0] * CHUNK + [2], "f4"),
    "byte_that_wrapped": ([255], [0], "u1"),
    "last_bit_of_64": ([2**62 + 1], [2**62], "i8"),
    "truth": ([True], [False], "?"),
    "shape": ([[1]], [1], "f4"),
}


@pytest.mark.quick
@pytest.mark.parametrize(("got", "want", "dtype"), WRONG.values(), ids=WRONG)
def test_a_wrong_output_is_caught(got, want, dtype):
    with pytest.raises(Mismatch):
        check(np.array(got, dtype), np.array(want, dtype))


@pytest.mark.quick
def test_an_error_within_the_tolerance_is_measured():
    got, want = np.array([1000, 1.5, np.nan, -np.inf], "f4"), np.array([1000, 1, np.nan, -np.inf], "f4")
    assert check(got, want) == pytest.approx(5e-4)
    assert check(np.array([-1, 0], "i1"), np.array([0, -1], "i1"), slack=1) == 1
    assert {name: resize_slack(*shapes) for name, shapes in RESIZES.items()} == {"8x": 0, "odd": 1, "shrink": 1}


@pytest.mark.quick
@pytest.mark.parametrize("got", [[1, 0.11], [-1, 0], [1, np.nan], [[1, 0]]])
def test_an_output_in_another_direction_is_caught(got):
    with pytest.raises(Mismatch):
        check_direction(np.array(got, "f4"), np.array([1, 0], "f4"))


@pytest.mark.parametrize("network", ["resnet50", "mobilenet_v2"])
def test_a_seeded_network_tells_pictures_apart_by_far_more_than_the_tolerance(store, network):
    logits = ort.evaluate(store.network(network), {"pixels": pictures(2)})["logits"]
    assert abs(logits[0] - logits[1]).max() > 5 * TOLERANCE["f16"] * abs(logits).max()


def benchmark(tensmith, folder, *arguments):
    command = [sys.executable, "-m", "bench", "--binary", tensmith.path, "--json", folder / "results.json"]
    command += ["--rounds", "1", "--milliseconds", "1", *arguments]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | tensmith.environment, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done, json.loads((folder / "results.json").read_text())["results"]


def test_the_benchmark_prints_a_ratio_for_each_workload(tensmith, tmp_path):
    done, results = benchmark(tensmith, tmp_path, "--only", "resize:odd,matmul:1000x333x777")
    assert done.returncode == 0, done.stderr
    assert [result["workload"] for result in results] == ["resize:odd", "matmul:1000x333x777"]
    assert all(f"| {result['ratio']:.2f} |" in done.stdout for result in results)


def test_products_and_attention_come_in_any_size(tensmith, tmp_path):
    done, results = benchmark(tensmith, tmp_path, "--only", "matmul:5x6x7,causal:1x4x520x8")
    assert done.returncode == 0, done.stderr
    assert [result["workload"] for result in results] == ["matmul:5x6x7", "causal:1x4x520x8"]


def test_a_peer_on_the_cpu_may_be_a_copy_and_opencv_only_resizes(tensmith, tmp_path):
    _, (copied,) = benchmark(tensmith, tmp_path, "--only", "matmul:1000x333x777", "--peer", "copy")
    assert (copied["status"], copied["peer"][:6]) == ("ok", "a copy")
    _, (skipped,) = benchmark(tensmith, tmp_path, "--only", "matmul:1000x333x777", "--peer", "opencv")
    assert skipped["status"] == "skipped"


def test_a_failed_workload_fails_the_benchmark_but_does_not_stop_it(tensmith, tmp_path):
    (tmp_path / "minilm.onnx").write_text("not a model")
    done, results = benchmark(tensmith, tmp_path, "--only", "minilm:free,mobilenet_v2:1", "--models", tmp_path)
    assert done.returncode == 1
    assert [result["status"] for result in results] == ["failed", "ok"]


@pytest.mark.quick
def test_the_chart_has_a_bar_for_each_right_result_and_marks_a_loss():
    def result(workload, ours, status="ok"):
        device = {"id": "cuda:0", "name": "A<B", "is_gpu": True}
        times = {"median_us": ours, "peer_median_us": 1000, "ratio": ours / 1000}
        return {"workload": workload, "device": device, "status": status, "peer": "torch", **times}

    results = [result("half", 500), result("slow", 1100), result("bad", 1, "wrong")]
    svg = ElementTree.fromstring(chart.draw([{"precision": "f16", "threads": 2, "results": results}]))

    bars = [(bar.get("class"), float(bar.get("width")) / chart.PEER) for bar in svg.findall("{*}rect[@class]")]
    assert bars == [("win", 0.5), ("loss", 1.1)]
    assert {"cuda, f16: A<B, beside torch", "1.10 ms against 1.00 ms"} <= set(svg.itertext())
