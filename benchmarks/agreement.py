"""Checks that models run through an agent agree with ONNX Runtime, and what they cost to compile.

Each model is compiled once by `ferry compile`, and that module runs all of the model's inputs: for
text, several batch sizes and lengths, with padding. The exit status is 1 if a model fails, differs
by more than 1e-3 of its largest output, or passes a limit on compile time or memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ferry
from benchmarks import models, peer, programs

COMPILE_SECONDS = 15

_ROW = "{:<18}{:>7}{:>12}{:>11}{:>9}{:>10}  {}"

# Linux counts a parent's memory in its child's peak, so a small process does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def memory_limit_mb(model: Path) -> float:
    return 4 * model.stat().st_size / 1e6 + 500


def measure_compile(source: Path, module: Path, device: str) -> tuple[float, float]:
    """Compiles with an empty cache, and returns the seconds and the peak megabytes."""
    command = [programs.find("ferry"), "compile", str(source), "-o", str(module)]
    command += ["--target", "host" if device == "cpu" else device]
    environment = {**os.environ, "FERRY_CACHE_DIR": str(module.with_suffix(".cache"))}
    seconds, kibibytes = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _MEASURE, *command],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    ).stdout.split()
    return float(seconds), int(kibibytes) * 1024 / 1e6


def check(model: models.Model, server: str, device: str, folder: Path) -> bool:
    """Prints one row, and returns whether the model passes."""
    source, module = model.path(), folder / f"{model.name}.ferry"
    seconds, megabytes = measure_compile(source, module, device)
    ours, theirs = ferry.Session(module, device, server), peer.session(source)
    inputs = model.checked_feeds()
    difference = max(
        peer.relative_difference(actual, expected)
        for feeds in inputs
        for actual, expected in zip(ours.run(None, feeds), theirs.run(None, feeds), strict=True)
    )
    limit = memory_limit_mb(source)
    faults = {
        "DIFFERS": difference > peer.TOLERANCE,
        "SLOW TO COMPILE": seconds > COMPILE_SECONDS,
        "TOO MUCH MEMORY": megabytes > limit,
    }
    verdict = ", ".join(name for name, found in faults.items() if found) or "ok"
    figures = (f"{difference:.1e}", f"{seconds:.1f}", f"{megabytes:.0f}", f"{limit:.0f}")
    print(_ROW.format(model.name, len(inputs), *figures, verdict), flush=True)
    return not any(faults.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.agreement", description=__doc__)
    models.add_model_option(parser, models.TIMED + models.TRAINED)
    parser.add_argument("--device", choices=["cpu", "vulkan", "opencl", "cuda"], default="cpu")
    args = parser.parse_args()

    for model in args.models:
        model.path()
    print(f"Against {peer.NAME}. Limits: a difference of {peer.TOLERANCE}, {COMPILE_SECONDS} s.\n")
    print(
        _ROW.format("model", "inputs", "difference", "compile s", "peak MB", "limit MB", "result")
    )
    passed = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        programs.loopback_agent(Path(folder, "blobs")) as server,
    ):
        for model in args.models:
            try:
                passed += check(model, server, args.device, Path(folder))
            except subprocess.CalledProcessError as error:
                print(f"{model.name}: ferry compile FAILED\n{error.stderr.rstrip()}", flush=True)
            except ferry.Error as error:
                print(f"{model.name}: the run FAILED\nerror: {error}", flush=True)
    print(f"\n{passed} of {len(args.models)} pass")
    return 0 if passed == len(args.models) else 1


if __name__ == "__main__":
    sys.exit(main())
