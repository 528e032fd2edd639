"""Runs ONNX's node cases and light networks through its own runner, and compares the outcomes with node_cases.txt."""

import argparse
import contextlib
import functools
import multiprocessing
import os
import re
import sys
import tempfile
import unittest
import warnings
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import onnx

import tensmith as ts
from tensmith import onnx_backend

LIST = Path(__file__).with_suffix(".txt")
# The list is of this release's cases. Another may add some, or keep a name and change the case.
LISTED_ONNX = "1.24."
IS_LISTED_ONNX = onnx.__version__.startswith(LISTED_ONNX)
HEADER = f"""\
# The node cases of onnx {LISTED_ONNX}x that do not pass, and why. `node_cases.py --rewrite` updates this.
#   refused   An error, quoted.
#   random    The case expects the numbers of NumPy's generator, which ONNX does not specify.
#   rounding  The expected values hold NumPy's own rounding errors, and the case's tolerance leaves no room for others.
#             Ours are within two units in the last place of the largest of them, and on some devices they pass.
#   unjudged  The runner fails on its own expected values, or they are of what ONNX leaves undefined.
"""
RANDOM = re.compile("bernoulli|training_dropout")
# These cast floats that are out of range, which is undefined. They expect what ml_dtypes does: since 0.7, give zero.
OVERFLOWS = re.compile("cast(like)?_FLOAT(16)?_to_U?INT[24]")
IS_WRAPPING = re.match(r"0\.[0-6]\.", ml_dtypes.__version__)
KINDS = {"Node": "node cases", "Real": "light networks"}


class Backend(onnx_backend.TensmithBackend):
    isolate = False
    # Keeps the driver's context from being made anew for each case.
    latest = None

    @classmethod
    def prepare(cls, model, device="", **kwargs):
        # Many cases run at once, so none gains from a pool of its own.
        cls.latest = super().prepare(model, device, threads=1, isolate=cls.isolate, **kwargs)
        return cls.latest

    @classmethod
    def supports_device(cls, device):
        return device == "CPU"


@functools.cache
def cases():
    """The runner's tests, by kind and name. They run on TENSMITH_DEVICE."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test import BackendTest

        classes = BackendTest(Backend).test_cases
    return {
        (kind, method[5:-4]): getattr(tests(method), method)
        for kind in KINDS
        for tests in [classes[f"OnnxBackend{kind}ModelTest"]]
        for method in sorted(vars(tests))
        if re.fullmatch("test_.*_cpu", method)
    }


def outcome(case):
    """The word "passed", or else "refused", "random", "rounding", "unjudged", "wrong" or "broken", and the cause."""
    try:
        cases()[case]()
    except AssertionError as error:
        if RANDOM.search(case[1]) and "Not equal to tolerance" in str(error):
            return "random", ""
        if IS_WRAPPING and OVERFLOWS.match(case[1]):
            return "unjudged", f"it expects ml_dtypes {ml_dtypes.__version__}'s result for an undefined cast"
        return ("rounding", "") if is_rounding(case) else ("wrong", one_line(error))
    except (ts.ModelError, ts.InputError, ts.ArgumentTypeError) as error:
        cause = error.cause.removeprefix("the model cannot be imported:").strip().splitlines()[0]
        return "refused", re.sub(r' "[^"]*"(, "[^"]*")*( and \d+ more)?:', ":", cause, count=1)
    except (ts.Error, unittest.SkipTest) as error:
        return "broken", one_line(error)
    except TypeError as error:
        if "unsized object" not in str(error.__cause__):
            return "broken", one_line(error)
        return "unjudged", "it cannot compare a sequence that holds a scalar"
    return "passed", ""


def is_rounding(case):
    """Whether a case that failed is off by no more than two units in the last place of its largest values."""

    def compare(got, want, **_):
        error = np.abs(got.astype("f8") - want.astype("f8")).max(initial=0)
        assert want.dtype.kind == "f"
        assert error <= 2 * np.spacing(np.abs(want).max(initial=0))

    with mock.patch("numpy.testing.assert_allclose", compare), contextlib.suppress(AssertionError):
        cases()[case]()
        return True
    return False


def one_line(error):
    return " ".join(str(error).split())[:400]


def outcomes(chosen, jobs):
    """Yields each case with its outcome. A driver that crashes or breaks is given its cases again, in isolation."""
    left = dict.fromkeys(chosen)
    for Backend.isolate in (False, True):
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"))
        with pool, contextlib.nullcontext() if Backend.isolate else contextlib.suppress(BrokenProcessPool):
            for case, found in zip(list(left), pool.map(outcome, list(left)), strict=True):
                if found[0] != "broken" or Backend.isolate:
                    del left[case]
                    yield case, found


def listed():
    """The line of each case that is not expected to pass."""
    return {line.split()[0]: line for line in LIST.read_text().splitlines() if not line.startswith("#")}


def line(name, word, cause):
    return f"{name} {word}{cause and ': '}{cause}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--one-in", type=int, default=1, metavar="N", help="a fixed sample of about one case in N")
    parser.add_argument("--rewrite", action="store_true", help="put these outcomes in the list")
    args = parser.parse_args()
    os.environ["TENSMITH_DEVICE"] = args.device
    chosen = [c for c in cases() if re.search(args.pattern, c[1]) and zlib.crc32(c[1].encode()) % args.one_in == 0]
    if not chosen:
        parser.error("no case is chosen")

    lines, counts, surprises = listed(), {kind: Counter() for kind in KINDS}, 0
    with tempfile.TemporaryDirectory() as os.environ["ONNX_MODELS"]:
        # The networks go first, since they take longest.
        for (kind, name), (word, cause) in outcomes(sorted(chosen, key=lambda c: c[0] == "Node"), args.jobs):
            counts[kind][word] += 1
            expected = lines.pop(name, f"{name} passed").split()[1].rstrip(":")
            may_be_listed = kind == "Node" and word in ("refused", "random", "rounding", "unjudged")
            if may_be_listed:
                lines[name] = line(name, word, cause)
            is_fault = word != "passed" and not may_be_listed
            if is_fault or (word != expected and (word, expected) != ("passed", "rounding")):
                print(f"{line(name, word, cause)} (listed as {expected})", flush=True)
                surprises += is_fault or (IS_LISTED_ONNX and not args.rewrite)
    if args.rewrite:
        LIST.write_text(HEADER + "".join(f"{lines[name]}\n" for name in sorted(lines)))
    for kind, count in counts.items():
        words = "".join(f", {n} {word}" for word, n in count.most_common())
        print(f"onnx {onnx.__version__} on {args.device}: {count.total()} {KINDS[kind]}{words}")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
