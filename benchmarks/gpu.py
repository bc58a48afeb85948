"""Checks the models against ONNX Runtime on every GPU of this machine, and times them there.

On CUDA devices PyTorch's eager float32 is timed too; a speed above 1 means that TensorFerry is
faster. It uses only the `ferry` command, so any Python will do. The exit status is 1 if a model
fails or differs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import models, peer, programs, timing

_ROW = "{:<17}{:>11}{:>16}{:>12}{:>7}  {}"


def pytorch_ms(device: dict[str, Any], args: argparse.Namespace) -> dict[str, float]:
    """By model. In a process of its own, which leaves the GPU idle afterwards."""
    if device["kind"] != "cuda":
        return {}
    command = [sys.executable, "-m", "benchmarks.torch_peer"]
    command += ["--device", device["id"].split("/")[1], "--models", *(m.name for m in args.models)]
    result = subprocess.run(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[1])
    if result.returncode != 0:
        print("PyTorch could not be timed on this device.")
        return {}
    return json.loads(result.stdout)


def check(model: models.Model, device: str, runs: int, theirs: float | None) -> bool:
    """Prints one row, and returns whether the model passes."""
    feeds: dict[str, Any] = model.timed_feeds()
    (expected,) = peer.session(model.path()).run(None, feeds)
    with tempfile.TemporaryDirectory() as folder:
        inputs, output = Path(folder, "inputs.npz"), Path(folder, "output.npy")
        np.savez(inputs, **feeds)
        common = (model.path(), "--device", device, "--input", inputs)
        try:
            programs.ferry("run", *common, "--output", output)
            report = programs.ferry("bench", *common, "--runs", str(runs), "--json")
        except subprocess.CalledProcessError as error:
            print(f"{model.name}: FAILED\n{error.stderr.rstrip()}", flush=True)
            return False
        difference = peer.relative_difference(np.load(output), expected)
    ours = json.loads(report)["results"][0]["median_ms"]
    beside = ("", "") if theirs is None else (f"{theirs:.2f}", f"{theirs / ours:.2f}")
    verdict = "ok" if difference <= peer.TOLERANCE else "DIFFERS"
    print(_ROW.format(model.name, f"{difference:.1e}", f"{ours:.2f}", *beside, verdict), flush=True)
    return verdict == "ok"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    models.add_model_option(parser, models.TIMED)
    parser.add_argument("--runs", type=timing.count, default=50)
    parser.add_argument("--software", action="store_true", help="use software drivers too")
    args = parser.parse_args()
    # The peers run here.
    os.environ.pop("FERRY_SERVER", None)

    devices = [
        device
        for device in programs.devices()
        if device["kind"] != "cpu" and (args.software or not device["software"])
    ]
    if not devices:
        sys.exit("error: there is no GPU; see `ferry devices`, or pass --software")
    passed = []
    for device in devices:
        print(f"\n{device['id']}: {device['name']}, with {device['driver']}")
        if device["software"]:
            print("This is a software driver: its times say nothing of any GPU.")
        theirs = pytorch_ms(device, args)
        print(_ROW.format("model", "difference", "TensorFerry ms", "PyTorch ms", "speed", "result"))
        passed += [check(m, device["id"], args.runs, theirs.get(m.name)) for m in args.models]
    print(f"\n{sum(passed)} of {len(passed)} pass")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
