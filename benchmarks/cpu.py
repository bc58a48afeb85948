"""Times TensorFerry beside ONNX Runtime on this machine's CPU.

Both are timed from Python around `run`, in alternating turns, so that a machine whose speed drifts
treats them alike. A speed above 1 means that TensorFerry is faster. The share is of the ceiling:
one core's measured multiply-add rate, times the threads.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import ferry
from benchmarks import models, peer, timing

_ROW = "{:<17}{:>8}{:>16}{:>7}{:>17}{:>7}{:>8}"


def core_ceiling_gflops() -> float:
    source = Path(__file__).with_name("fma_peak.c")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "fma_peak")
        flags = ["-O2", "-march=native", "-ffp-contract=fast"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", program], check=True)
        return float(subprocess.check_output([program], text=True).split()[0])


def compare(model: models.Model, threads: int, ceiling: float, args: argparse.Namespace) -> float:
    """Prints one row, and returns TensorFerry's speed relative to its peer's."""
    ours = ferry.Session(model.path(), threads=threads, server=args.server)
    theirs = peer.session(model.path(), threads)
    feeds = model.timed_feeds()
    our_ms, their_ms = timing.median_ms_in_turns(
        [lambda: ours.run(None, feeds), lambda: theirs.run(None, feeds)], args.turns, args.runs
    )

    def cells(ms: float) -> tuple[str, str]:
        return f"{ms:.2f}", f"{model.gflop / (ms / 1e3) / (ceiling * threads):.0%}"

    speed = their_ms / our_ms
    row = _ROW.format(model.name, threads, *cells(our_ms), *cells(their_ms), f"{speed:.2f}")
    print(row, flush=True)
    return speed


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cpu", description=__doc__)
    models.add_model_option(parser, models.TIMED, also=models.OTHERS)
    parser.add_argument("--threads", nargs="+", type=timing.count, default=[1, 2], metavar="N")
    timing.add_options(parser, turns=5, runs=7)
    parser.add_argument("--server", metavar="HOST:PORT", help="an agent on this same machine")
    args = parser.parse_args()
    # Only --server may move the work: the peer and the ceiling are measured here.
    os.environ.pop("FERRY_SERVER", None)

    for model in args.models:
        model.path()
    ceiling = core_ceiling_gflops()
    print(f"Beside {peer.NAME}. The ceiling is {ceiling:.0f} GFLOP/s a core.")
    for threads in args.threads:
        titles = (
            "model",
            "threads",
            "TensorFerry ms",
            "share",
            "ONNX Runtime ms",
            "share",
            "speed",
        )
        print("\n" + _ROW.format(*titles))
        speeds = [compare(model, threads, ceiling, args) for model in args.models]
        mean = f"{statistics.geometric_mean(speeds):.2f}"
        print(_ROW.format("geometric mean", threads, "", "", "", "", mean))


if __name__ == "__main__":
    try:
        main()
    except ferry.Error as error:
        sys.exit(f"error: {error}")
