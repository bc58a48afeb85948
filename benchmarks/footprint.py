"""Measures what compiling costs, and a module's load time and memory beside ONNX Runtime's.

Each figure is the median over fresh processes, with one thread. Loading is from the file, which the
system has cached, to a session. Memory is the growth of the peak resident size, from after the
runtime is imported until it has run three times; what the import takes is given apart.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import models, runtimes, timing

_ROW = "{:<20}{:>11}{:>10}{:>17}{:>12}{:>17}"


def peak_mb() -> float:
    fields = Path("/proc/self/status").read_text().split()
    return int(fields[fields.index("VmHWM:") + 1]) * 1024 / 1e6


def load_and_run(ours: bool, path: Path, model: models.Model) -> tuple[float, ...]:
    """The milliseconds of loading, and the megabytes of the session and of the import."""
    feeds = model.timed_feeds()
    before = peak_mb()
    __import__("ferry" if ours else "benchmarks.peer")
    imported = peak_mb()
    start = time.perf_counter()
    run = (runtimes.tensorferry if ours else runtimes.onnx_runtime)(path, feeds, 1)
    loaded = time.perf_counter()
    for _ in range(3):
        run()
    return 1e3 * (loaded - start), peak_mb() - imported, imported - before


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.footprint", description=__doc__)
    models.add_model_option(parser, models.TIMED)
    parser.add_argument("--turns", type=timing.count, default=3, help="(default 3)")
    args = parser.parse_args()

    print(
        _ROW.format(
            "model", "compile s", "load ms", "ONNX Runtime ms", "memory MB", "ONNX Runtime MB"
        )
    )
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with fresh, tempfile.TemporaryDirectory() as folder:
        for model in args.models:
            source, module = model.path(), Path(folder, "m.ferry")
            start = time.perf_counter()
            command = ["ferry", "compile", str(source), "-o", str(module)]
            environment = {**os.environ, "FERRY_CACHE_DIR": folder}
            subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
            compiled = time.perf_counter() - start
            turns = [
                fresh.submit(load_and_run, True, module, model).result()
                + fresh.submit(load_and_run, False, source, model).result()
                for _ in range(args.turns)
            ]
            ms, mb, base, their_ms, their_mb, their_base = (
                f"{statistics.median(each):.0f}" for each in zip(*turns, strict=True)
            )
            print(
                _ROW.format(model.name, f"{compiled:.1f}", ms, their_ms, mb, their_mb), flush=True
            )
    print(f"Importing takes {base} MB more for TensorFerry, and {their_base} for ONNX Runtime.")


if __name__ == "__main__":
    main()
