"""Timing two runtimes fairly on a machine whose speed drifts."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence

# Idle threads spin for a while, and would take cores from the next turn.
SETTLE_SECONDS = 0.25
_WARM_UP_RUNS = 2
# A slower runtime makes fewer runs.
_LONGEST_TURN_MS = 3000


def turn_ms(call: Callable[[], object], runs: int) -> list[float]:
    times: list[float] = []
    while len(times) < _WARM_UP_RUNS + runs and sum(times) < _LONGEST_TURN_MS:
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    return times[_WARM_UP_RUNS:] or times[-1:]


def median_ms_in_turns(calls: Sequence[Callable[[], object]], turns: int, runs: int) -> list[float]:
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(turns):
        for call, times in zip(calls, samples, strict=True):
            time.sleep(SETTLE_SECONDS)
            times += turn_ms(call, runs)
    return [statistics.median(times) for times in samples]


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number of at least 1')
    return int(text)


def add_options(parser: argparse.ArgumentParser, turns: int, runs: int) -> None:
    parser.add_argument("--turns", type=count, default=turns, help=f"for each (default {turns})")
    parser.add_argument("--runs", type=count, default=runs, help=f"in each turn (default {runs})")
