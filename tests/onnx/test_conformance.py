"""The operator cases that the onnx package ships."""

import subprocess
import sys
from pathlib import Path

SCORE = Path(__file__).parents[1] / "onnx_score.py"


def test_core_cases_pass_and_none_is_wrong():
    command = [sys.executable, SCORE, "--tier", "core", "--need", "98", "--failures"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
