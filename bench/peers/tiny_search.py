"""Fills tinygrad's cache with its own BEAM=2 search, so that `JITBEAM=2 bench/run --peer tinygrad` starts at once.

On OpenCL that search builds one candidate at a time, for minutes a kernel. Here each kernel has a process.
"""

import argparse
import hashlib
import multiprocessing
import os
import tempfile
from pathlib import Path
from typing import Any

from bench.models.store import Store
from bench.peers.tiny import Tinygrad
from bench.workloads import WORKLOADS, Files


def search_unclaimed(files: Files, claims: Path) -> None:
    """Runs the model, and searches for each kernel that no other process has come to yet."""
    os.environ.update(JITBEAM="2", PARALLEL="0")
    peer = Tinygrad(files)
    from tinygrad.codegen.opt import heuristic, search

    original = search.beam_search

    def shared(scheduler: Any, *arguments: Any) -> Any:
        try:
            (claims / hashlib.sha256(scheduler.ast.key).hexdigest()).mkdir()
        except FileExistsError:
            return heuristic.hand_coded_optimizations(scheduler)
        found = original(scheduler, *arguments)
        print("searched", scheduler.colored_shape(), flush=True)
        return found

    search.beam_search = shared
    peer.time(0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.tiny_search", description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    files = WORKLOADS[options.workload].files(Store.from_environment())
    with tempfile.TemporaryDirectory() as claims, multiprocessing.get_context("fork").Pool(options.processes) as pool:
        pool.starmap(search_unclaimed, [(files, Path(claims))] * options.processes, chunksize=1)


if __name__ == "__main__":
    main()
