"""The script of a worker process. It imports only the native module, since NumPy would take far longer to start."""

import sys

if __name__ == "__main__":
    sys.path.insert(0, __file__.rpartition("/")[0])
    sys.exit(__import__("_native").serve())
