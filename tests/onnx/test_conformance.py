"""The operator cases that the onnx package ships."""

import re
import subprocess
import sys
from pathlib import Path

SCORE = Path(__file__).parents[1] / "onnx_score.py"

# What may be refused, as docs/onnx.md lists it. So no case of the core tier may be.
LEFT = re.compile(
    r"refused test_(image_decoder|tfidfvectorizer|maxunpool_export_with_output_shape"
    r"|resize_downsample_scales_\w+_align_corners)"
)


def test_tensor_cases_pass_and_none_is_wrong():
    command = [sys.executable, SCORE, "--tier", "tensor", "--need", "96", "--failures"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    *failures, _ = result.stdout.splitlines()
    assert [line for line in failures if not LEFT.match(line)] == []
