"""Runs a command, and prints its wall time in seconds and its peak resident memory in bytes.

Linux starts a process's peak at its parent's, so this must be a small process of its own: run it with `python -S`.
"""

import os
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
    print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    sys.exit(os.waitstatus_to_exitcode(status))
