"""Branches, loops, recurrent layers and sizes that are data, against onnxruntime. Each model is loaded once."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest

import tensmith as ts
from bench.models.builder import Builder
from bench.models.inputs import noise
from random_flows import random_flow
from support import assert_outputs_agree


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> model {text}')


def assert_agrees(model, runs, device, loaded=None):
    loaded = loaded or ts.load(model, device=device)
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    for values in runs:
        inputs = {port.name: np.asarray(value, port.dtype) for port, value in zip(loaded.inputs, values, strict=True)}
        want = dict(zip((port.name for port in peer.get_outputs()), peer.run(None, inputs), strict=True))
        assert_outputs_agree(loaded.run(inputs), want)


def digits(*shape, below=3):
    return np.random.default_rng(sum(shape)).integers(0, below, shape)


def detections(batch, classes, count, *settings):
    corners = noise((batch, count, 2)) * 2
    boxes = np.concatenate([corners, corners + noise((batch, count, 2), seed=1) * 3], axis=2)
    return boxes, noise((batch, classes, count), seed=2), *([setting] for setting in settings)


GROWING = """(float[n] x, int64 trips, float bound) => (float[?] all, float[?, ?] steps, float[n] last) {
    scaled = Tanh(x)
    yes = Constant<value = bool {1}>()
    all, last, steps = Loop<body = turn (int64 i, bool on, float[?] so_far, float[n] old)
        => (bool more, float[?] longer, float[n] new, float[n] step) {
        count = Cast<to = 1>(i)
        step = Mul(scaled, count)
        new = Add(old, step)
        longer = Concat<axis = 0>(so_far, new)
        size = ReduceL1<keepdims = 0>(new)
        more = Less(size, bound)
    }>(trips, yes, x, x)
}"""

CASES = {
    "branches_of_different_extents": (
        """(float[n, 3] x, float limit) => (float[?, 3] y, float[n, 3] same) {
            e = Exp(x)
            total = ReduceSum<keepdims = 0>(e)
            large = Greater(total, limit)
            chosen, same = If(large) <
                then_branch = first () => (float[?, 3] twice, float[n, 3] kept) {
                    twice = Concat<axis = 0>(e, x)
                    kept = Identity(x)
                },
                else_branch = second () => (float[?, 3] top, float[n, 3] soft) <int64[1] row = {2}> {
                    top = Gather(x, row)
                    soft = Softmax(e)
                }>
            y = Relu(chosen)
        }""",
        # Only the second branch needs three rows.
        [(noise((1, 3)), 0), (noise((4, 3)), 1e6), (noise((70, 3)), 0), (noise((3, 3)), 1e6)],
    ),
    "a_loop_that_grows_stacks_and_stops_early": (
        GROWING,
        [(noise((3,)), 4, 1e9), (noise((3,)), 1, 1e9), (noise((40,)), 2**62, 900), (noise((2,)), 300, 1e9)],
    ),
    "nested_loops_that_swap_what_they_carry": (
        """(float[n] a, float[n] b, int64 trips) => (float[n] p, float[n] q) {
            outer = Sigmoid(a)
            yes = Constant<value = bool {1}>()
            p, q = Loop<body = turn (int64 i, bool on, float[n] u, float[n] v) => (bool more, float[n] v2, float[n] w) {
                more = Identity(on)
                v2 = Identity(v)
                w = Loop<body = inner (int64 j, bool going, float[n] s) => (bool still, float[n] t) <int64 two = {2}> {
                    still = Identity(going)
                    rest = Mod(j, two)
                    odd = Cast<to = 9>(rest)
                    t = If(odd) <
                        then_branch = first () => (float[n] sum) { sum = Add(s, outer) },
                        else_branch = second () => (float[n] mixed) { mixed = Mean(s, v) }>
                }>(i, yes, u)
            }>(trips, yes, a, b)
        }""",
        [(noise((n,)), noise((n,), seed=1), trips) for n, trips in [(3, 5), (3, 0), (20, 1), (1, 8)]],
    ),
    "a_scan_along_a_later_axis_and_backwards": (
        """(float[2, t] x, float[t, 2] z, float[2] start) => (float[2] end, float[2, t] sums) {
            end, sums = Scan<num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [0, 1],
                scan_output_axes = [1], scan_output_directions = [1],
                body = turn (float[2] old, float[2] a, float[2] b) => (float[2] new, float[2] shown) {
                    product = Mul(old, b)
                    new = Add(product, a)
                    shown = Neg(new)
                }>(start, x, z)
        }""",
        [(noise((2, t)), noise((t, 2), seed=1), [1, 2]) for t in (1, 12, 3)],
    ),
    "a_sequence_that_a_loop_fills": (
        """(float[n] x) => (float[20, n] y) <int64 trips = {20}, bool yes = {1}> {
            empty = SequenceEmpty()
            full = Loop<body = turn (int64 i, bool on, seq(float[n]) old) => (bool more, seq(float[n]) new) {
                more = Identity(on)
                count = Cast<to = 1>(i)
                item = Add(x, count)
                new = SequenceInsert(old, item)
            }>(trips, yes, empty)
            y = ConcatFromSequence<axis = 0, new_axis = 1>(full)
        }""",
        [(noise((2,)),), (noise((5,)),)],
    ),
    "masks": (
        """(float[a, b] x) => (int64[2, ?] where, float[?] picked, float[a, ?] columns) <int64 zero = {0}> {
            where = NonZero(x)
            again = NonZero(x)
            rows = Transpose(again)
            picked = GatherND(x, rows)
            first = Gather(x, zero)
            mask = Cast<to = 9>(first)
            columns = Compress<axis = 1>(x, mask)
        }""",
        [(digits(3, 4),), (np.zeros((2, 2)),), (digits(70, 90),), (np.ones((1, 1)),)],
    ),
    "distinct_values_and_rows": (
        """(int64[a, b] x) => (int64[?] v, int64[?] f, int64[?] i, int64[?] c,
                int64[?, b] rows, int64[?] rf, int64[?] ri, int64[?] rc) {
            v, f, i, c = Unique<sorted = 0>(x)
            rows, rf, ri, rc = Unique<axis = 0>(x)
        }""",
        [(digits(9, 2),), (digits(1, 1),), (digits(200, 3, below=4),)],
    ),
    "suppression": (
        """(float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] overlap, float[1] least)
                => (int64[?, 3] kept) {
            kept = NonMaxSuppression(boxes, scores, most, overlap, least)
        }""",
        [
            detections(1, 1, 30, 100, 0.1, -9),
            detections(2, 3, 200, 12, 0.2, 0.5),
            detections(1, 2, 10, 5, 0.5, 99),
            detections(1, 2, 10, 0, 0.5, 0),
        ],
    ),
    "bounds_that_are_data": (
        """(float[n, 4] x, int64[1] from, int64[1] to, int64[1] k, int64[4] pads)
                => (float[?, 4] part, float[?, 4] back, float[n, ?] best, float[?, ?] padded, int64[?] counted)
                <int64[1] axis = {0}, int64[1] down = {-2}, int64 step = {-3}> {
            part = Slice(x, from, to)
            back = Slice(x, to, from, axis, down)
            best, places = TopK(x, k)
            padded = Pad(x, pads)
            high = Squeeze(k)
            low = Squeeze(from)
            counted = Range(high, low, step)
        }""",
        [
            (noise((9, 4)), [1], [-2], [2], [1, 0, 2, 3]),
            (noise((5, 4)), [-20], [2**40], [4], [-1, 2, 0, -3]),
            (noise((2, 4)), [2], [0], [1], [0, 0, 0, 0]),
        ],
    ),
    "shapes_that_are_data": (
        """(float[n, 6] x, int64[3] shape, int64[1] count)
                => (float[?, ?, ?] y, float[?, n, 6] wide, float[?] ones, float[?, 6] tiled)
                <int64[2] keep = {1, 1}, int64[1] once = {1}> {
            y = Reshape(x, shape)
            joined = Concat<axis = 0>(count, keep)
            wide = Expand(x, joined)
            ones = ConstantOfShape<value = float[1] {1}>(count)
            repeats = Concat<axis = 0>(count, once)
            tiled = Tile(x, repeats)
        }""",
        [(noise((4, 6)), [2, -1, 3], [2]), (noise((5, 6)), [0, 3, -1], [0]), (noise((1, 6)), [6, 1, 1], [7])],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_reference_agrees_with_onnxruntime(name):
    assert_agrees(parse(CASES[name][0]), CASES[name][1], "reference")


@pytest.mark.parametrize("name", CASES)
def test_a_device_agrees_with_onnxruntime_after_one_compile(name, device, tensmith, tmp_path):
    """An artifact holds no compiler, so all the sizes must be served by the same kernels."""
    model, runs = parse(CASES[name][0]), CASES[name][1]
    onnx.save(model, tmp_path / "model.onnx")
    tensmith.call("build", tmp_path / "model.onnx", "--device", device, "-o", tmp_path / "model.tsm")
    assert_agrees(model, runs + runs[:1], device, ts.load(tmp_path / "model.tsm", device=device))


def assert_random_flow_agrees(seed, device):
    lengths = [(3, 5), (1, 1), (8, 2), (0, 4), (6, 6)]
    assert_agrees(random_flow(seed), [(digits(n, below=7), digits(m, below=5)) for n, m in lengths], device)


@pytest.mark.parametrize("seeds", [range(start, start + 25) for start in range(0, 100, 25)], ids=str)
def test_random_nests_agree_with_onnxruntime(seeds):
    for seed in seeds:
        assert_random_flow_agrees(seed, "reference")


@pytest.mark.parametrize("seed", range(5))
def test_random_nests_share_buffers_safely(seed):
    assert_random_flow_agrees(seed, "cpu")


@pytest.mark.parametrize("trips", [3, 20], ids=["written out", "repeated"])
def test_each_turn_of_nested_loops_draws_its_own_random_numbers(trips):
    model = parse(f"""(int64 outer) => (float[?, ?, 4] y) <int64 trips = {{{trips}}}> {{
        y = Loop<body = turn (int64 i, bool on) => (bool more, float[?, 4] rows) {{
            more = Identity(on)
            rows = Loop<body = inner (int64 j, bool going) => (bool still, float[4] row) {{
                still = Identity(going)
                row = RandomUniform<shape = [4], seed = 1.0>()
            }}>(trips, "")
        }}>(outer, "")
    }}""")
    got, want = (ts.load(model, device=where).run({"outer": np.array(5)})["y"] for where in ("cpu", "reference"))
    assert got.tolist() == want.tolist()
    assert len(np.unique(got)) == 5 * trips * 4


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
VARIANTS = [
    ("RNN", {"activations": ["LeakyRelu"], "activation_alpha": [0.25]}),
    ("GRU", {}),
    ("GRU", {"linear_before_reset": 1, "clip": 0.5}),
    ("LSTM", {}),
    ("LSTM", {"input_forget": 1, "activations": ["HardSigmoid", "Softsign", "Tanh"]}),
]


def recurrent(operator, direction, attributes, hidden=5):
    """A layer with every optional input, over any length and batch, and some runs of it."""
    ways, width, g = 1 + (direction == "bidirectional"), GATES[operator] * hidden, Builder("layer")
    if "HardSigmoid" in attributes.get("activations", ()):
        attributes = attributes | {"activation_alpha": [0.2], "activation_beta": [0.5]}
    attributes = {name: value * ways if isinstance(value, list) else value for name, value in attributes.items()}
    states = ["h", "c"][: 1 + (operator == "LSTM")]
    inputs = [g.input("x", "f4", ["time", "batch", 3])]
    inputs += [noise((ways, *shape), seed=1) / 2 for shape in [(width, 3), (width, hidden), (2 * width,)]]
    inputs += [g.input("lengths", "i4", ["batch"]), *(g.input(name, "f4", [ways, "batch", hidden]) for name in states)]
    inputs += [noise((ways, 3 * hidden))] * (operator == "LSTM")
    g.node(operator, *inputs, output="y", direction=direction, hidden_size=hidden, **attributes)
    g.graph.node[0].output.extend(f"last_{name}" for name in states)
    runs = [
        (noise((time, len(lengths), 3)), lengths, *(noise((ways, len(lengths), hidden), seed=i) for i in range(2)))
        for time, lengths in [(6, [6, 2, 0, 5]), (1, [1]), (40, [40, 33])]
    ]
    return g.model(*g.graph.node[0].output), [run[: 2 + len(states)] for run in runs]


@pytest.mark.parametrize(("variant", "direction"), list(itertools.product(VARIANTS, ["forward", "reverse"])))
def test_each_recurrent_layer_agrees_with_onnxruntime(variant, direction):
    assert_agrees(*recurrent(variant[0], direction, variant[1]), "reference")


@pytest.mark.parametrize("operator", ["GRU", "LSTM"])
def test_a_recurrent_layer_runs_on_a_device_at_any_length(operator, device):
    assert_agrees(*recurrent(operator, "bidirectional", {}), device)


def test_a_loop_of_no_turns_gives_what_it_started_with(device):
    x = noise((3,))
    got = ts.load(parse(GROWING), device=device).run({"x": x, "trips": np.array(0), "bound": np.array(1, "f4")})
    assert (got["all"].tolist(), got["last"].tolist(), got["steps"].shape) == (x.tolist(), x.tolist(), (0, 3))


@pytest.mark.parametrize("where", ["reference", "cpu"])
def test_a_bad_size_is_explained_and_the_model_still_runs(where):
    text, runs = CASES["shapes_that_are_data"]
    model = ts.load(parse(text), device=where)
    for shape, count, words in [
        ([5, -1, 1], 1, "must reshape n x 6"),
        ([2, -1, 3], -4, "a size of -4"),
        ([2, -1, 3], 2**39, "needs|limit"),
    ]:
        with pytest.raises(ts.Error, match=words):
            model.run({"x": noise((4, 6)), "shape": np.array(shape), "count": np.array([count])})
    assert_agrees(parse(text), runs, where, model)


def test_slices_of_different_shapes_are_not_stacked():
    model = parse("""(int64 trips) => (int64[?, ?] y) <int64 zero = {0}, int64 one = {1}> {
        y = Loop<body = turn (int64 i, bool on) => (bool more, int64[?] counted) {
            more = Identity(on)
            counted = Range(zero, i, one)
        }>(trips, "")
    }""")
    with pytest.raises(ts.Error, match="must stack tensors of one shape"):
        ts.load(model, device="cpu").run({"trips": np.array(3)})


def test_the_timeout_stops_an_endless_loop(device):
    # The next run must fit too, and it starts a new worker. That takes a busy GPU several seconds.
    seconds, x = 4 if device in ("cpu", "opencl") else 20, np.zeros(1, "f4")
    endless = parse(GROWING.replace("Concat<axis = 0>(so_far, new)", "Neg(so_far)"))
    model = ts.load(endless, device=device, timeout=seconds)
    with pytest.raises(ts.Error, match=f"{seconds} ?s"):
        model.run({"x": x, "trips": np.array(2**62), "bound": np.array(1, "f4")})
    assert model.run({"x": x, "trips": np.array(2), "bound": np.array(1, "f4")})["steps"].shape == (2, 1)


def test_a_bad_index_is_blamed_on_its_own_node_though_the_kernel_is_shared(device):
    model = parse("""(float[4] x, int64[2] i, int64[2] j) => (float[2] a, float[2] b) {
        [first] a = Gather(x, i)
        [second] b = Gather(x, j)
    }""")
    loaded, good, bad = ts.load(model, device=device), np.array([0, 3]), np.array([0, 4])
    for name, i, j in [("first", bad, good), ("second", good, bad)]:
        with pytest.raises(ts.Error, match=f'"{name}" .* out of range'):
            loaded.run({"x": noise((4,)), "i": i, "j": j})
