"""Timing two runtimes fairly on a machine whose speed drifts."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence

# Idle threads spin for a while, and would take cores from the next turn.
_SETTLE_SECONDS = 0.25
_WARM_UP_RUNS = 2


def median_ms_in_turns(calls: Sequence[Callable[[], object]], turns: int, runs: int) -> list[float]:
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(turns):
        for call, times in zip(calls, samples, strict=True):
            time.sleep(_SETTLE_SECONDS)
            for _ in range(_WARM_UP_RUNS):
                call()
            for _ in range(runs):
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
    return [1e3 * statistics.median(times) for times in samples]


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number of at least 1')
    return int(text)


def add_options(parser: argparse.ArgumentParser, turns: int, runs: int) -> None:
    parser.add_argument("--turns", type=count, default=turns, help=f"for each (default {turns})")
    parser.add_argument("--runs", type=count, default=runs, help=f"in each turn (default {runs})")
