"""The `tensmith` command. It lies outside the package, which imports NumPy and so would be far slower to start."""

import importlib.util
import os
import signal
import sys


def main() -> int:
    package = importlib.util.find_spec("tensmith")
    if package is None or package.origin is None:
        sys.exit("error: the tensmith package is not installed beside this command")
    folder = os.path.dirname(package.origin)
    sys.path.insert(0, folder)
    native = __import__("_native")
    native.start_workers_with(sys.executable, ["-S", "-P", os.path.join(folder, "_worker.py")])
    # Python's handler only sets a flag, which nothing would read.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return int(native.command(["tensmith", *sys.argv[1:]]))
