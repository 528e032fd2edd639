"""Times Tensmith beside onnxruntime and torch, and checks its outputs. The tests share its models."""

import os

# onnxruntime reads this as it loads, and otherwise reports usage over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
