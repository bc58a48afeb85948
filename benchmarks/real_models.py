"""Checks and times trained models that people deploy, through an agent, beside ONNX Runtime.

Each model is compiled once by `ferry compile`, with its sizes left open, and that module runs two
sizes of input. The runtimes are timed in alternating turns with equal threads. `speed` compares the
time on the agent's device with ONNX Runtime's `run` in this process, and is above 1 where
TensorFerry is faster. The last figure adds the trip to the agent and back. The exit status is 1 if
a model fails, or if an output differs by more than 1e-3 of its largest value. Slowness is only
noted.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import models, peer, programs, published, timing

COMPILE_SECONDS = 60
LEAST_SPEED = 0.8

_ROW = "{:<17}{:<16}{:>10}{:>11}{:>16}{:>17}{:>7}{:>15}  {}"
_TITLES = ("difference", "compile s", "TensorFerry ms", "ONNX Runtime ms", "speed", "with the trip")


def _turn(ours: Any, theirs: Any, feeds: models.Feeds, runs: int) -> list[float]:
    """Milliseconds on the device, with the trip, and in ONNX Runtime."""
    calls = [lambda: ours.run(None, feeds), lambda: theirs.run(None, feeds)]
    return [ours.bench(feeds, runs=runs).median_ms, *timing.median_ms_in_turns(calls, 1, runs)]


def check(model: published.Model, server: str, folder: Path, args: argparse.Namespace) -> bool:
    """Prints a row for each size, and returns whether the model agrees at all of them."""
    # Imported here, so that --fetch works before TensorFerry is built.
    import ferry
    from benchmarks import agreement

    source, module = model.path(), folder / f"{model.name}.ferry"
    seconds, _ = agreement.measure_compile(source, module, "cpu")
    ours = ferry.Session(module, "cpu", server, args.threads)
    theirs = peer.session(source, args.threads)

    def row(size: str, feeds: models.Feeds) -> bool:
        pairs = zip(ours.run(None, feeds), theirs.run(None, feeds), strict=True)
        difference = max(peer.relative_difference(*pair) for pair in pairs)
        turns = [_turn(ours, theirs, feeds, args.runs) for _ in range(args.turns)]
        our_ms, remote_ms, their_ms = map(statistics.median, zip(*turns, strict=True))
        speed = their_ms / our_ms
        faults = {
            "DIFFERS": difference > peer.TOLERANCE,
            "slow": speed < LEAST_SPEED,
            "slow to compile": seconds > COMPILE_SECONDS,
        }
        verdict = ", ".join(name for name, found in faults.items() if found) or "ok"
        figures = [f"{difference:.1e}", f"{seconds:.1f}"]
        figures += [f"{figure:.2f}" for figure in (our_ms, their_ms, speed, their_ms / remote_ms)]
        print(_ROW.format(model.name, size, *figures, verdict), flush=True)
        return not faults["DIFFERS"]

    agreements = [row(model.label.format(*size), model.feeds(*size)) for size in model.sizes]
    return all(agreements)


def _report_failure(model: published.Model, why: str) -> None:
    print(f"{model.name:<17}FAILED: {why.rstrip()}", flush=True)


def fetch(chosen: Sequence[published.Model]) -> list[published.Model]:
    """Fills the cache, and returns the models that are in it."""
    ready = []
    for model in chosen:
        try:
            model.path()
            ready.append(model)
        except subprocess.CalledProcessError:
            _report_failure(model, "cannot make it; is benchmarks/requirements.txt installed?")
    return ready


def compare(chosen: Sequence[published.Model], args: argparse.Namespace) -> int:
    """Prints the table, and returns how many models agree."""
    print(f"Against {peer.NAME}. Threads: {args.threads}.\n")
    print(_ROW.format("model", "size", *_TITLES, "result"), flush=True)
    passed = 0
    for model in chosen:
        # An agent for each, so that a model which brings one down takes no other model with it.
        with (
            tempfile.TemporaryDirectory() as folder,
            programs.loopback_agent(Path(folder, "blobs")) as server,
        ):
            try:
                passed += check(model, server, Path(folder), args)
            except subprocess.CalledProcessError as error:
                _report_failure(model, f"ferry compile: {error.stderr or error.returncode}")
            except Exception as error:  # ONNX Runtime's errors have no narrower base.
                _report_failure(model, f"{type(error).__name__}: {error}")
    return passed


def main() -> int:
    by_name = {model.name: model for model in published.MODELS}
    names = ", ".join(by_name)
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {names} (default all)")
    parser.add_argument("--fetch", action="store_true", help="only fetch or export; print paths")
    parser.add_argument("--threads", type=timing.count, default=1, help="for each (default 1)")
    timing.add_options(parser, turns=3, runs=3)
    args = parser.parse_args()
    for name in args.names:
        if name not in by_name:
            parser.error(f'no model is called "{name}"; there are {names}')

    chosen = [by_name[name] for name in args.names or by_name]
    ready = fetch(chosen)
    if args.fetch:
        for model in ready:
            print(model.path())
        return 0 if ready == chosen else 1
    passed = compare(ready, args)
    print(f"\n{passed} of {len(chosen)} agree")
    return 0 if passed == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
