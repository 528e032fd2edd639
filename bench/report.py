"""The results as Markdown and as JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field

from bench.binary import Device
from bench.measure import Result, Settings
from bench.startup import Cost, Startup

TIMES = ["Workload", "Tensmith µs", "Peer µs", "Ratio", "Kernels", "Error", "Status"]
COSTS = ["Process", "Seconds", "Peak MiB"]

# The whole of a note goes to stderr and to the JSON.
NOTE_LENGTH = 240


def number(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---" if title in ("Workload", "Process", "Status") else "--:" for title in header]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def time_row(result: Result) -> list[str]:
    times = [number(result.median_us, ",.1f"), number(result.peer_median_us, ",.1f"), number(result.ratio, ".2f")]
    return [result.workload, *times, number(result.kernels, "d"), number(result.error, ".1g"), result.status]


def cost_rows(startup: Startup) -> Iterator[list[str]]:
    peer, bare = startup.peer, startup.peer_import
    costs = {
        "Tensmith, empty cache": startup.cold,
        "Tensmith, from the cache": startup.cached,
        "Tensmith, from an artifact": startup.artifact,
        "Python with onnxruntime": peer,
        "the same, less the bare import": Cost(peer.seconds - bare.seconds, peer.peak_mib - bare.peak_mib),
    }
    for label, cost in costs.items():
        yield [f"{startup.workload}, {label}", f"{cost.seconds:.2f}", f"{cost.peak_mib:.0f}"]


@dataclass
class Report:
    settings: Settings
    devices: Sequence[Device]
    results: list[Result] = field(default_factory=list)
    startups: list[Startup] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(result.status not in ("wrong", "failed") for result in self.results)

    def markdown(self) -> str:
        legend = (
            "Times are medians. The ratio is Tensmith's time over the peer's, so above 1 is a loss. The error is the"
            " largest difference from onnxruntime's output, or NumPy's for arrays: for floats,"
            " as a share of its largest value. For a quantised model it is one less the cosine similarity."
        )
        return "\n\n".join([legend, *(block for device in self.devices for block in self.section(device))])

    def section(self, device: Device) -> Iterator[str]:
        threads = "" if device.is_gpu else f", {self.settings.threads} threads"
        tuned = f", tuned for {self.settings.tune} each" if self.settings.tune else ""
        yield f"## {device.id}: {device.name}, {self.settings.precision}{threads}{tuned}"
        results = [result for result in self.results if result.device == device]
        if peers := sorted({result.peer for result in results if result.peer}):
            yield f"Peer: {'; '.join(peers)}."
        if results:
            yield table(TIMES, map(time_row, results))
        if notes := [f"- {r.workload}: {' '.join(r.note.split())[:NOTE_LENGTH]}" for r in results if r.note]:
            yield "\n".join(notes)
        if startups := [startup for startup in self.startups if startup.device == device]:
            yield table(COSTS, (row for startup in startups for row in cost_rows(startup)))

    def json(self) -> str:
        report = {
            "precision": self.settings.precision,
            "threads": self.settings.threads,
            "tune": self.settings.tune,
            "results": [asdict(result) | {"ratio": result.ratio} for result in self.results],
            "startup": [asdict(startup) for startup in self.startups],
        }
        return json.dumps(report, indent=2) + "\n"
