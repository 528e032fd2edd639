"""The page of `inspect --html`, as headless Chromium lays it out, and the trace of `bench --trace`."""

import json
import os
import shutil
from itertools import combinations, pairwise
from math import dist

import numpy as np
import onnx
import pytest

from bench.binary import Failed
from bench.models import operators
from bench.models.builder import Builder
from bench.models.store import ROOT
from deployed import UPSCALE
from support import missing, saved

QUIET = ["gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"]
BOXES = """return [...document.querySelectorAll("#graph svg g")].map(
    box => [box.querySelector("rect"), box].map(part => part.getBoundingClientRect().toJSON()))"""
CELLS = "return [...document.querySelectorAll(arguments[0])].map(row => [...row.cells].map(cell => cell.textContent))"
TEXTS = "return [...document.querySelectorAll(arguments[0])].map(element => element.textContent)"
PATHS = """return [...document.querySelectorAll("#graph path")].map(path => {
    const length = path.getTotalLength(), count = Math.ceil(length);
    const point = at => path.getPointAtLength(length * at / count).matrixTransform(path.getScreenCTM());
    return Array.from({length: count + 1}, (_, at) => [point(at).x, point(at).y]) })"""
LOOP = """<ir_version: 8, opset_import: ["" : 17]> loop (float[64, 64] x) => (float[64, 64] y) <int64 turns = {200}> {
    y = Loop (turns, "", x) <body = body (int64 turn, bool on, float[64, 64] a) => (bool next, float[64, 64] b) {
        next = Identity (on)
        b = MatMul (a, a) }> }"""
HOSTILE = """</title></svg></pre><script>document.title="ran"</script><img src=x onerror=alert(1)>"'&amp;"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if program is None or driver is None:
        missing("chromium and chromedriver were not found; scripts/test installs them")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "no-first-run", "window-size=1200,900", f"user-data-dir={tmp_path_factory.mktemp('profile')}"]
    # Chromium does not start as root with its sandbox.
    flags += [f"disable-{feature}" for feature in QUIET] + ["no-sandbox"] * (os.geteuid() == 0)
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def show(tensmith, browser, tmp_path):
    """Opens a model's page, and gives the report that goes with it."""

    def show(model, *flags):
        page = tmp_path / "page.html"
        report = tensmith.json("inspect", model, "--html", page, *flags)
        browser.get(page.as_uri())
        # A fetch, a script or a fault in the SVG would be logged.
        assert browser.get_log("browser") == []
        return report

    return show


def test_the_page_draws_each_launch_and_holds_each_source(show, browser, store, tmp_path):
    report = show(store.network("minilm"), "--target", "mali-g52", "--kernels", tmp_path / "kernels")
    launches = report["kernels"]

    boxes = browser.execute_script(BOXES)
    assert len(boxes) == len(report["inputs"]) + len(launches) + len(report["outputs"])
    for frame, with_text in boxes:
        assert with_text["width"] <= frame["width"] + 2
    for (a, _), (b, _) in combinations(boxes, 2):
        assert a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] or b["bottom"] < a["top"]
    assert len(browser.find_elements("css selector", "#graph path")) >= len(launches)
    assert len(browser.find_elements("css selector", "#memory rect")) == len(launches)
    sources = {path.read_text() for path in (tmp_path / "kernels").iterdir()}
    assert set(browser.execute_script(TEXTS, "#kernels pre")) == sources
    assert not browser.find_elements("id", "times")

    row = browser.find_element("id", "launch-7")
    assert not row.is_displayed()
    browser.find_element("css selector", '#graph a[href="#launch-7"] rect').click()
    assert row.is_displayed()


def test_with_a_device_the_slowest_launch_is_first_beside_the_peak(show, browser, store):
    report = show(store.network("minilm"), "--device", "cpu", "--dim", "sequence_length=64")
    times = [launch["median_us"] for launch in report["timing"]["launches"]]

    rows = browser.execute_script(CELLS, "#times tbody tr")
    assert [times[int(row[0].split()[0])] for row in rows] == sorted(times, reverse=True)
    slowest = report["timing"]["launches"][times.index(max(times))]
    assert float(rows[0][-1].partition("%")[0]) == pytest.approx(100 * slowest["share_of_peak"], abs=0.51)
    assert "batch_size = 1" in browser.find_element("id", "times").text


def test_names_from_the_model_stay_text(show, browser, tmp_path):
    graph = Builder("hostile")
    x = graph.input(HOSTILE + "\u202e\x1b", np.float32, [HOSTILE, 8])
    model = graph.model(graph.node("Relu", graph.node("Softmax", x), output=HOSTILE))
    for node in model.graph.node:
        node.name = HOSTILE + node.op_type

    show(saved(model, tmp_path), "--device", "cpu")

    assert not browser.find_elements("css selector", "script, img, [onerror]")
    names = [row[1] for row in browser.execute_script(CELLS, "#ports tbody tr")]
    assert names == [HOSTILE + r"\u{202e}\u{1b}", HOSTILE]
    for place in ("#times p", "#graph svg title", "#memory svg title", "#kernels td"):
        assert any(HOSTILE in text for text in browser.execute_script(TEXTS, place)), place


def edges(browser):
    """Pairs of boxes' first lines. An edge may come down a line that it shares."""
    boxes = [frame for frame, _ in browser.execute_script(BOXES)]
    names = browser.execute_script(TEXTS, "#graph svg g text:first-of-type")
    paths = browser.execute_script(PATHS)

    def at(point, side):
        near = (abs(box["x"] + box["width"] / 2 - point[0]) < 3 and abs(box[side] - point[1]) < 3 for box in boxes)
        return [name.rstrip("_0123456789") for name, is_near in zip(names, near, strict=True) if is_near]

    def origin(point):
        trunks = (path for path in paths if not at(path[-1], "top") and min(dist(it, point) for it in path) < 3)
        return (at(point, "bottom") or at(next(trunks)[0], "bottom"))[0]

    return {(origin(path[0]), end) for path in paths for end in at(path[-1], "top")}


def test_edges_join_each_launch_to_what_it_reads(show, browser, tmp_path):
    graph = Builder("residual")
    x, w = graph.input("x", np.float32, [64, 64]), graph.input("w", np.float32, [64, 64])
    y = graph.node("Softmax", graph.node("MatMul", x, w))
    show(
        saved(graph.model(graph.node("Gemm", y, np.eye(64, dtype="f4"), x, output="y"), y), tmp_path), "--target=sm_80"
    )
    middle = [("matmul", "softmax"), ("softmax", "gemm"), ("softmax", "Softmax_1_output")]
    assert edges(browser) == {("x", "matmul"), ("w", "matmul"), ("x", "gemm"), ("gemm", "y"), *middle}


def test_a_loop_joins_its_input_to_its_output_and_has_no_estimate(show, browser, tmp_path):
    path = tmp_path / "loop.onnx"
    onnx.save(onnx.parser.parse_model(LOOP), path)
    report = show(path, "--device", "cpu")

    assert {("x", "%"), ("%", "matmul"), ("matmul", "%")} <= edges(browser)
    timed = zip(report["kernels"], report["timing"]["launches"], strict=True)
    assert [times["operations"] for launch, times in timed if launch["template"] == "contraction"] == [None]


def test_an_artifact_that_does_not_describe_its_work_says_so(show, browser):
    report = show(ROOT / "crates/artifact/tests/version-1.tsm", "--device", "cpu")
    assert {launch["share_of_peak"] for launch in report["timing"]["launches"]} == {None}
    assert "Build it again" in browser.find_element("id", "graph").text
    assert browser.title.startswith("version-1.tsm for ")


@pytest.mark.parametrize("m", [96, 1])
def test_a_product_is_counted_and_held_beside_the_nearer_peak(tensmith, device, tmp_path, m):
    k, n = 64, 80
    model = saved(operators.matmul(m, k, n, np.float32), tmp_path)
    timing = tensmith.json("inspect", model, "--device", device, "--html", tmp_path / "page.html")["timing"]

    (launch,), peak = timing["launches"], timing["peak"]
    assert (launch["operations"], launch["bytes"]) == (2 * m * k * n, 4 * (m * k + k * n + m * n))
    least = max(launch["operations"] / peak["operations_per_second"], launch["bytes"] / peak["bytes_per_second"])
    assert launch["share_of_peak"] == pytest.approx(least * 1e6 / launch["median_us"])


def test_an_artifact_is_timed_without_a_compiler_but_has_no_peak(tensmith, tmp_path, monkeypatch):
    tensmith.call("build", UPSCALE, "--target", "cpu", "-o", tmp_path / "upscale.tsm")
    monkeypatch.setenv("TENSMITH_CC", "absent")
    timing = tensmith.json("inspect", tmp_path / "upscale.tsm", "--device", "cpu", "--html", tmp_path / "a.html")[
        "timing"
    ]
    assert timing["peak"] is None
    assert all(launch["bytes"] > 0 and launch["share_of_peak"] is None for launch in timing["launches"])


@pytest.mark.parametrize(("command", "flag"), [("inspect", "--html"), ("bench", "--trace")])
def test_a_file_that_cannot_be_written_is_named(tensmith, tmp_path, command, flag):
    with pytest.raises(Failed, match=r"cannot write .*absent/file: its folder does not exist"):
        tensmith.call(command, UPSCALE, flag, tmp_path / "absent/file")


@pytest.mark.quick
def test_the_trace_is_one_run_with_its_transfers_apart(tensmith, device, tmp_path):
    trace = tmp_path / "trace.json"
    report = tensmith.json("bench", UPSCALE, "--device", device, "--dim", "height=64", "--runs", 9, "--trace", trace)

    events = json.loads(trace.read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    slices = [event for event in events if event["ph"] == "X"]
    expected = [
        ("transfers", "upload", report["upload_us"]),
        *(("kernels", launch["name"], launch["median_us"]) for launch in report["profile"]),
        ("transfers", "download", report["download_us"]),
    ]
    assert [
        (tracks[event["tid"]], event["name"], pytest.approx(event["dur"], abs=0.01)) for event in slices
    ] == expected
    assert all(event["dur"] > 0 for event in slices)
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(slices))
