"""Draws results of `bench/run --json` as one SVG bar chart: each bar is Tensmith's time over the peer's."""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from bench.models.store import write_atomically

WIDTH, ROW, LABELS, PEER = 760, 20, 240, 250
# A longer bar is cut short, and its figure still says all.
LONGEST = 1.15
STYLE = (
    "text{font:12px system-ui,sans-serif;fill:#1c2128}.title{font-weight:600}.faint{fill:#566070}"
    ".win{fill:#2f6fce}.loss{fill:#d1822b}line{stroke:#1c2128;stroke-dasharray:3 2}"
)


def time_text(micros: float) -> str:
    value, unit = (micros, "µs") if micros < 1000 else (micros / 1000, "ms")
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def groups(reports: Sequence[Any]) -> Iterator[tuple[str, list[Any]]]:
    """A title and its results, for each device and peer. One that was wrong or has no peer is not drawn."""
    found: dict[str, list[Any]] = {}
    for report in reports:
        for result in report["results"]:
            if result["status"] == "ok" and result["ratio"]:
                device = result["device"]
                threads = "" if device["is_gpu"] else f", {report['threads']} threads"
                peer = result["peer"].partition(" on ")[0].partition(" in ")[0]
                title = (
                    f"{device['id'].partition(':')[0]}, {report['precision']}: {device['name']}{threads}, beside {peer}"
                )
                found.setdefault(title, []).append(result)
    yield from found.items()


def bar(result: Any, y: int) -> str:
    ratio = result["ratio"]
    times = f"{time_text(result['median_us'])} against {time_text(result['peer_median_us'])}"
    figures = LABELS + PEER * LONGEST + 10
    return (
        f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{escape(result["workload"])}</text>'
        f'<rect class="{"win" if ratio <= 1 else "loss"}" x="{LABELS}" y="{y + 3}"'
        f' width="{PEER * min(ratio, LONGEST):.1f}" height="{ROW - 6}"/>'
        f'<line x1="{LABELS + PEER}" x2="{LABELS + PEER}" y1="{y}" y2="{y + ROW}"/>'
        f'<text x="{figures:.0f}" y="{y + 14}" class="title">{ratio:.2f}</text>'
        f'<text x="{figures + 44:.0f}" y="{y + 14}" class="faint">{times}</text>'
    )


def draw(reports: Sequence[Any]) -> str:
    legend = "Tensmith's time over the peer's. The dashed line is the peer, and shorter is faster."
    parts, y = [f'<text x="12" y="20" class="faint">{legend}</text>'], 28
    for title, results in groups(reports):
        parts.append(f'<text x="12" y="{y + 20}" class="title">{escape(title)}</text>')
        y += ROW + 6
        for result in results:
            parts.append(bar(result, y))
            y += ROW
    size = f'width="{WIDTH}" height="{y + 12}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {y + 12}" role="img">'
    paper = f'<title>{legend}</title><style>{STYLE}</style><rect {size} rx="6" fill="#fff"/>'
    return "\n".join([head, paper, *parts, "</svg>\n"])


def write(path: Path, reports: Sequence[Any]) -> None:
    write_atomically(path, lambda draft: draft.write_text(draw(reports), encoding="utf-8"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="FILE.json")
    parser.add_argument("--only", metavar="NAME,...", help="the workloads to draw, by their whole names")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.svg")
    options = parser.parse_args()
    try:
        reports = [json.loads(path.read_text()) for path in options.results]
        for report in reports if options.only else []:
            report["results"] = [it for it in report["results"] if it["workload"] in options.only.split(",")]
        write(options.output, reports)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.exit(1, f"error: {error!r}; expected files that `bench/run --json` wrote\n")


if __name__ == "__main__":
    main()
