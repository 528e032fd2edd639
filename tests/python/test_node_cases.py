"""ONNX's own runner. A case fails here if its outcome is not the one in node_cases.txt."""

import re
import subprocess
import sys

import node_cases

ALL_CASES = 2228
# Other devices take up to a second to build each model.
SAMPLE = 80


def test_each_case_passes_or_is_listed_with_its_reason(device):
    options = ["--device", device, "--one-in", "1" if device == "cpu" else str(SAMPLE)]
    done = subprocess.run([sys.executable, node_cases.__file__, *options], capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    if device == "cpu" and node_cases.IS_LISTED_ONNX:
        passed = re.search(f"{ALL_CASES} node cases, (\\d+) passed", done.stdout)
        assert int(passed[1]) >= ALL_CASES - len(node_cases.listed())
        assert "9 light networks, 9 passed" in done.stdout
