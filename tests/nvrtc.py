"""NVRTC through ctypes. It needs no GPU."""

import ctypes
import os
import sys
from pathlib import Path


def find():
    """The library's path, or None."""
    if path := os.environ.get("TENSMITH_NVRTC"):
        return Path(path)
    return next((path for folder in sys.path for path in Path(folder).glob("nvidia/*/lib/libnvrtc.so.*")), None)


class Nvrtc:
    def __init__(self, path):
        # NVRTC opens its builtins by name, and a Python package's folder is not on the loader's path.
        self.builtins = [ctypes.CDLL(str(file)) for file in path.parent.glob("libnvrtc-builtins.so.*")]
        self.library = ctypes.CDLL(str(path))

    def errors(self, file, architecture):
        """The log, if the file does not compile to machine code."""
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        status = self.library.nvrtcCreateProgram(
            ctypes.byref(program), file.read_bytes(), file.name.encode(), 0, None, None
        )
        assert status == 0, f"nvrtcCreateProgram returned {status}"
        try:
            options = (ctypes.c_char_p * 1)(f"--gpu-architecture={architecture}".encode())
            status = self.library.nvrtcCompileProgram(program, len(options), options)
            if status == 0:
                return None
            self.library.nvrtcGetProgramLogSize(program, ctypes.byref(size))
            log = ctypes.create_string_buffer(size.value)
            self.library.nvrtcGetProgramLog(program, log)
            return f"{file.name}: status {status}\n{log.value.decode(errors='replace')}"
        finally:
            self.library.nvrtcDestroyProgram(ctypes.byref(program))
