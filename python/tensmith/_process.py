"""Tells the native half about the interpreter that it lives in."""

import os
import sys
import threading

from . import _native


def prepare() -> None:
    # With no interpreter to start, as in a frozen program, a worker is the `tensmith` command on PATH.
    if sys.executable and not getattr(sys, "frozen", False):
        script = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_worker.py")
        _native.start_workers_with(sys.executable, ["-S", "-P", script])
    _native.set_main_thread(threading.main_thread().ident or 0)
    os.register_at_fork(after_in_child=_after_fork)


def _after_fork() -> None:
    _native.set_main_thread(threading.get_ident())
    _native.forget_devices()
