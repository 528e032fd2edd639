"""Runs ONNX's node cases and light networks through its own runner, and compares the outcomes with node_cases.txt.

python tests/python/node_cases.py [--device DEVICE] [--jobs N] [--rewrite] [PATTERN]
"""

import argparse
import functools
import os
import re
import sys
import tempfile
import unittest
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx

import tensmith as ts
from tensmith import onnx_backend

LIST = Path(__file__).with_suffix(".txt")
# The list is of this release's cases. Another may add some, or keep a name and change the case.
LISTED_ONNX = "1.24."
IS_LISTED_ONNX = onnx.__version__.startswith(LISTED_ONNX)
HEADER = f"""\
# The node cases of onnx {LISTED_ONNX}x that do not pass, and why. `python tests/python/node_cases.py --rewrite` updates it.
# "refused" is an error, quoted. "random" expects the numbers of NumPy's generator, which ONNX does not specify.
"""
RANDOM = re.compile("bernoulli|training_dropout")


class Backend(onnx_backend.TensmithBackend):
    @classmethod
    def prepare(cls, model, device="", **kwargs):
        # Many cases run at once, and none is large enough to gain from a pool of its own.
        return super().prepare(model, device, threads=1, **kwargs)

    @classmethod
    def supports_device(cls, device):
        return device == "CPU"


@functools.cache
def cases(kind):
    """The runner's tests by name, for the kind "Node" or "Real". They run on TENSMITH_DEVICE."""
    tests = _runner().test_cases[f"OnnxBackend{kind}ModelTest"]
    return {name[5:-4]: tests(name) for name in sorted(vars(tests)) if re.fullmatch("test_.*_cpu", name)}


@functools.cache
def _runner():
    # Making the cases takes ten seconds, so nothing does until one is run.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test import BackendTest

        return BackendTest(Backend)


def outcome(name, kind="Node"):
    """The word "passed", or else "refused", "random", "unjudged", "wrong" or "broken" with the cause."""
    test = cases(kind)[name]
    try:
        getattr(test, f"test_{name}_cpu")()
    except AssertionError as error:
        return ("random", "") if RANDOM.search(name) else ("wrong", " ".join(str(error).split())[:400])
    except (ts.ModelError, ts.InputError, ts.ArgumentTypeError) as error:
        cause = error.cause.removeprefix("the model cannot be imported:").strip().splitlines()[0]
        return "refused", re.sub(r' "[^"]*"(, "[^"]*")*( and \d+ more)?:', ":", cause, count=1)
    except (ts.Error, unittest.SkipTest) as error:
        return "broken", " ".join(str(error).split())[:400]
    except TypeError as error:
        if "unsized object" not in str(error.__cause__):
            raise
        return "unjudged", "the runner cannot compare a sequence that holds a scalar"
    return "passed", ""


def outcomes(names, jobs):
    cases("Node")
    with ThreadPoolExecutor(jobs) as pool:
        return dict(zip(names, pool.map(outcome, names), strict=True))


def listed():
    """The word for each case that is not expected to pass."""
    lines = [line.split() for line in LIST.read_text().splitlines() if not line.startswith("#")]
    return {name: word.rstrip(":") for name, word, *_ in lines}


def surprises(found):
    """A line for each outcome that is not the listed one. With another onnx, only for those that are never right."""
    expected = listed()
    return [
        f"{name}: {word}{cause and ': '}{cause} (expected: {expected.get(name, 'passed')})"
        for name, (word, cause) in found.items()
        if word in ("wrong", "broken") or (IS_LISTED_ONNX and word != expected.get(name, "passed"))
    ]


def rewrite(found):
    kept = {line.split()[0]: line for line in LIST.read_text().splitlines() if not line.startswith("#")}
    for name, (word, cause) in found.items():
        kept.pop(name, None)
        if word in ("refused", "random", "unjudged"):
            kept[name] = f"{name} {word}{cause and ': '}{cause}"
    LIST.write_text(HEADER + "".join(f"{kept[name]}\n" for name in sorted(kept)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--rewrite", action="store_true", help="put these outcomes in the list")
    args = parser.parse_args()
    os.environ["TENSMITH_DEVICE"] = args.device
    found = outcomes([name for name in cases("Node") if re.search(args.pattern, name)], args.jobs)
    with tempfile.TemporaryDirectory() as os.environ["ONNX_MODELS"]:
        networks = {name: outcome(name, "Real") for name in cases("Real") if re.search(args.pattern, name)}
    if args.rewrite:
        rewrite(found)
    lines = surprises(found) + [f"{name}: {word}: {why}" for name, (word, why) in networks.items() if word != "passed"]
    print(*lines, sep="\n")
    for title, results in (("node cases", found), ("light networks", networks)):
        counts = Counter(word for word, _ in results.values())
        print(f"onnx {onnx.__version__} on {args.device}, {len(results)} {title}:", dict(counts.most_common()))
    return 1 if lines else 0


if __name__ == "__main__":
    sys.exit(main())
