"""The package as a guest in a process: its import, its command, its threads and its signals."""

import inspect
import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

import tensmith as ts
from support import missing

UPSCALE = Path(__file__).parents[2] / "examples" / "upscale.onnx"


@pytest.mark.quick
def test_importing_loads_no_driver_and_starts_nothing(script):
    source = """
        import os, pathlib, numpy
        def threads():
            return len(os.listdir("/proc/self/task"))
        before = threads()
        import tensmith
        maps = pathlib.Path("/proc/self/maps").read_text().lower()
        print([name for name in ("libopencl", "pocl", "libcuda", "nvrtc") if name in maps], threads() - before)
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            print("no child")
    """
    assert script(source) == "[] 0\nno child\n"


@pytest.mark.parametrize("order", ["pyopencl h5py silx.io tensmith", "tensmith pyopencl h5py silx.io"])
def test_arrays_work_beside_other_users_of_opencl(script, opencl, order):
    source = """
        import importlib, sys
        for name in sys.argv[1].split():
            importlib.import_module(name)
        import numpy as np, pyopencl as cl, tensmith as ts

        context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
        for device in sys.argv[2], "cpu":
            a = ts.asarray(np.arange(3, dtype="f4"), device=device)
            print((ts.zeros_like(a) - 5).tolist())
    """
    assert script(source, order, opencl) == "[-5.0, -5.0, -5.0]\n" * 2


@pytest.mark.quick
def test_everything_public_has_a_docstring():
    bare = [
        f"{owner.__name__}.{name}"
        for owner in (ts, ts.nn, ts.random, ts.random.Generator, ts.Array, ts.Model, ts.Jitted)
        for name, value in vars(owner).items()
        if not name.startswith("_") and (callable(value) or inspect.isdatadescriptor(value)) and not value.__doc__
        if owner is ts or not inspect.ismodule(owner) or name in owner.__all__
    ]
    assert not bare


@pytest.mark.quick
def test_the_installed_command_has_workers_and_exit_statuses(opencl):
    command = Path(sysconfig.get_path("scripts"), "tensmith")
    if not command.exists() or not hasattr(ts._native, "command"):
        missing("the package was not installed by `pip install .`")

    def run(*words):
        return subprocess.run([command, *words], capture_output=True, text=True, timeout=120)

    assert run("--version").stdout.split() == ["tensmith", ts.__version__]
    done = run("bench", UPSCALE, "--device", opencl, "--json")
    assert json.loads(done.stdout)["kernels"] > 0, done.stderr
    assert [run("run", "absent.onnx").returncode, run("nonsense").returncode] == [1, 2]


# Each call would take many minutes, and the signal comes only if another thread can run meanwhile.
INTERRUPTED = """
    import os, signal, sys, threading, time
    import numpy as np, tensmith as ts

    path, device, work = sys.argv[1:]

    def interrupt():
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)

    x = ts.asarray(np.ones(1 << 17, "f4"), device=device)
    calls = {
        "evaluate": lambda: [ts.sum(ts.sin(x[:, None] * x), axis=1).numpy() for _ in range(10**6)],
        "bench": lambda: model.bench({"picture": np.zeros((1, 512, 512, 3), "u1")}, duration=1000),
    }
    model = ts.load(path, device=device) if work == "bench" else None
    threading.Thread(target=interrupt).start()
    try:
        calls[work]()
    except KeyboardInterrupt:
        print("interrupted", x[:2].tolist())
"""


@pytest.mark.parametrize("work", ["evaluate", "bench"])
def test_a_long_call_lets_threads_run_and_answers_ctrl_c(script, device, work):
    assert script(INTERRUPTED, UPSCALE, device, work) == "interrupted [1.0, 1.0]\n"


# An evaluation takes a tenth of a second, so it ends soon after the signal, while it is still being told to stop.
INTERRUPTED_LATE = """
    import os, signal, threading, time
    import numpy as np, tensmith as ts

    def evaluate(x):
        start = time.monotonic()
        ts.sum(ts.sin(x[:, None] * x), axis=1).numpy()
        return time.monotonic() - start

    x = ts.asarray(np.ones(512, "f4"), device="cpu")
    while min(evaluate(x), evaluate(x)) < 0.07:
        x = ts.asarray(np.ones(x.size * 5 // 4, "f4"), device="cpu")
    for _ in range(3):
        try:
            (timer := threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT])).start()
            while timer.is_alive():
                evaluate(x)
            print("lost")
        except KeyboardInterrupt:
            print("interrupted")
"""


def test_ctrl_c_is_not_lost_to_an_evaluation_that_ends_just_after_it(script):
    assert script(INTERRUPTED_LATE).split() == ["interrupted"] * 3


@pytest.mark.parametrize("raised", [KeyboardInterrupt, MemoryError])
def test_what_stops_the_reading_of_an_argument_is_not_called_a_wrong_type(raised):
    class Stopped:
        def item(self):
            raise raised

        __index__ = item

    x = ts.zeros(3, device="cpu")
    with pytest.raises(raised):
        ts.nn.pad(x, [(1, 1)], value=Stopped())
    with pytest.raises(raised):
        x[Stopped() :]
    with pytest.raises(TypeError, match="expected a number"):
        ts.nn.pad(x, [(1, 1)], value=x)
