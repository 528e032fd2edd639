"""Times Tensmith beside its peers, checks its outputs, and prints a Markdown table of the ratios."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from bench import chart, lazy, startup
from bench.binary import RELEASE_BUILD, Binary, Device, Failed, NoSuchDevice
from bench.measure import PeerName, Result, Settings, Trial
from bench.models.store import Store, write_atomically
from bench.report import Report, time_row
from bench.startup import Startup
from bench.workloads import WORKLOADS, of_any_size

# The workload whose whole process each one measures.
STARTUPS = {"startup:minilm": "minilm:free", "startup:resnet50": "resnet50:1"}
NAMES = [*WORKLOADS, *STARTUPS, *lazy.NAMES]


def belongs(name: str, prefix: str) -> bool:
    return f"{name}:".startswith(f"{prefix}:")


def selection(text: str) -> list[str]:
    prefixes = text.split(",")
    names = list(dict.fromkeys([*NAMES, *(sized.name for prefix in prefixes for sized in of_any_size(prefix))]))
    for prefix in prefixes:
        if not any(belongs(name, prefix) for name in names):
            raise argparse.ArgumentTypeError(f"no workload is called {prefix!r}; they are {', '.join(NAMES)}")
    return [name for name in names if any(belongs(name, prefix) for prefix in prefixes)]


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def parse() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__, epilog=f"Workloads: {', '.join(NAMES)}")
    add = parser.add_argument
    add("--device", action="append", help="cpu (the default), opencl[:N] or cuda[:N]; may be repeated")
    add("--precision", choices=["f32", "f16"], default="f32", help="f16 on a GPU adds the :half workloads")
    add("--only", type=selection, metavar="NAME,...", help="workloads or families, such as resize:8x,matmul:5x6x7")
    add("--threads", type=count, default=cores, help="for both sides on a CPU (default: %(default)s)")
    add("--rounds", type=count, help="turns that each side takes (default: 3, or 2 on a GPU)")
    add("--milliseconds", type=count, help="of timing in a turn (default: 500, or 100 on a GPU)")
    add("--peer", choices=get_args(PeerName), default="auto", help="auto takes torch on an NVIDIA GPU")
    add("--tune", metavar="TIME", help="tune each workload for so long first, such as 60s")
    add("--torch-compile", action="store_true", help="time torch.compile, which is slow to start, rather than eager")
    add("--json", type=Path, metavar="FILE", help="also write the results here, as each arrives")
    add("--chart", type=Path, metavar="FILE", help="also draw the ratios as SVG; bench.chart joins several runs")
    add("--binary", type=Path, default=RELEASE_BUILD, help="the tensmith command (default: the release build)")
    add("--models", type=Path, metavar="DIR", help="take published models from here, as TENSMITH_MODELS does")
    return parser.parse_args()


def measurements(settings: Settings, devices: Sequence[Device], only: list[str] | None) -> Iterator[Result | Startup]:
    for name in only or NAMES:
        if workload := WORKLOADS.get(name) or next((sized for sized in of_any_size(name) if sized.name == name), None):
            trial = Trial(workload, settings)
            for device in devices:
                # onnxruntime has no f16 matrix product on most CPUs to compare these with.
                if trial.workload.half_of is None or (settings.precision == "f16" and device.is_gpu):
                    yield trial.on(device)
            continue
        if name in lazy.NAMES:
            # A GPU's peers are not installed with the rest, so there these have to be asked for.
            yield from (lazy.measure(name, device, settings) for device in devices if only or not device.is_gpu)
            continue
        # The peer here runs on the CPU, so on a GPU these have to be asked for.
        for device in (device for device in devices if only or not device.is_gpu):
            try:
                yield startup.measure(STARTUPS[name], device, settings)
            # As with the timed workloads, no failure may stop those that follow.
            except Exception as error:
                yield Result(name, device, "failed", str(error))


def main() -> int:
    options = parse()
    binary = Binary(options.binary.resolve())
    try:
        devices = [binary.device(name) for name in dict.fromkeys(options.device or ["cpu"])]
    except (Failed, NoSuchDevice, OSError, subprocess.TimeoutExpired) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    settings = Settings(
        binary=binary,
        store=Store(options.models.resolve()) if options.models else Store.from_environment(),
        precision=options.precision,
        threads=options.threads,
        rounds=options.rounds,
        seconds=options.milliseconds and options.milliseconds / 1000,
        peer=options.peer,
        torch_compile=options.torch_compile,
        tune=options.tune,
    )
    report = Report(settings, devices)
    for measured in measurements(settings, devices, options.only):
        if isinstance(measured, Startup):
            report.startups.append(measured)
        else:
            report.results.append(measured)
            print(measured.device.id, *filter(None, time_row(measured)), measured.note, file=sys.stderr)
        if options.json:
            write_atomically(options.json, lambda path: path.write_text(report.json()))
    if not report.results and not report.startups:
        print("error: nothing was run; the :half workloads need a GPU and --precision f16", file=sys.stderr)
        return 1
    if options.chart:
        chart.write(options.chart, [json.loads(report.json())])
    print(report.markdown())
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
