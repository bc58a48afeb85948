import re
import subprocess
import sys
from pathlib import Path


def test_damaged_models_and_modules_cause_no_crash_and_no_hang(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")
    command = [sys.executable, "-m", "tests.fuzz.damage", "300"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) refused", result.stdout)[1]) > 200
