"""Times TensorFerry beside other runtimes on this machine's CPU, in float32, with no tuning.

Each runs in a process of its own and is timed from Python, in turns. A result counts only if it
agrees with ONNX Runtime's. A speed above 1 means that TensorFerry is faster.
"""

import argparse
import contextlib
import multiprocessing
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from importlib import metadata
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks import models, runtimes, timing
from benchmarks.runtimes import OURS, PEERS

# The median of each runtime that took the model.
Row = dict[str, float]

_REFERENCE = "ONNX Runtime"
_COMPILE_SECONDS = 300
# A runtime that takes this many times as long as the fastest gets one turn.
_FAR_BEHIND = 3


def serve(name: str, model: models.Model, threads: int, parent: Connection) -> None:
    """Sends an output or an error, and then the times of as many runs as each message asks for."""
    try:
        opener = runtimes.tensorferry if name == OURS else PEERS[name].open
        run = opener(model.path(), model.timed_feeds(), threads)
        parent.send(run())
    except Exception as error:
        parent.send(f"{type(error).__name__}: {error}".splitlines()[0][:200])
        return
    while runs := parent.recv():
        parent.send(timing.turn_ms(run, runs))


@contextlib.contextmanager
def started(name: str, model: models.Model, threads: int) -> Iterator[tuple[Connection, Any]]:
    """The way to a runtime's process, and its first message."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(name, model, threads, theirs))
    process.start()
    theirs.close()
    try:
        try:
            first = ours.recv() if ours.poll(_COMPILE_SECONDS) else "it took too long to compile"
        except EOFError:
            first = "it crashed"
        yield ours, first
    finally:
        process.kill()
        process.join()


def measure(model: models.Model, threads: int, args: argparse.Namespace) -> Row:
    from benchmarks import peer

    expected = peer.session(model.path()).run(None, model.timed_feeds())[0]
    with contextlib.ExitStack() as stack:
        links = {}
        for name in [OURS, *args.peers]:
            link, first = stack.enter_context(started(name, model, threads))
            if not isinstance(first, str):
                if peer.relative_difference(first, expected) <= peer.TOLERANCE:
                    links[name] = link
                    continue
                first = "its output is wrong"
            if name in (OURS, _REFERENCE):
                sys.exit(f"error: {name} fails on {model.name}: {first}")
            print(f"{name} does not take {model.name}: {first}", file=sys.stderr)

        samples: dict[str, list[float]] = {name: [] for name in links}
        for _ in range(args.turns):
            fastest = min(min(times, default=float("inf")) for times in samples.values())
            for name, link in links.items():
                if samples[name] and min(samples[name]) > _FAR_BEHIND * fastest:
                    continue
                time.sleep(timing.SETTLE_SECONDS)
                link.send(args.runs)
                samples[name] += link.recv()
    return {name: statistics.median(times) for name, times in samples.items()}


def speeds(row: Row) -> tuple[float, float]:
    """Against ONNX Runtime, and against the fastest peer."""
    fastest = min(ms for name, ms in row.items() if name != OURS)
    return row[_REFERENCE] / row[OURS], fastest / row[OURS]


def print_cells(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_mean(title: str, rows: Sequence[Row], blanks: int) -> None:
    if rows:
        means = [statistics.geometric_mean(each) for each in zip(*map(speeds, rows), strict=True)]
        print_cells(f"**{title}**", *[""] * blanks, *(f"**{mean:.2f}**" for mean in means))


def draw(results: dict[int, dict[str, Row]], names: Sequence[str], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2.7 * len(results)), layout="constrained")
    plots = figure.subplots(len(results), squeeze=False, sharex=True)[:, 0]
    for axes, (threads, rows) in zip(plots, results.items(), strict=True):
        for place, name in enumerate(names):
            heights = [row[_REFERENCE] / row[name] if name in row else 0 for row in rows.values()]
            offset = (place - (len(names) - 1) / 2) * 0.84 / len(names)
            axes.bar([i + offset for i in range(len(rows))], heights, 0.84 / len(names), label=name)
        axes.axhline(1, color="black", linewidth=0.6)
        axes.set_ylabel(f"speed, {threads} thread{'s' * (threads > 1)}")
        axes.set_xticks(range(len(rows)), list(rows), rotation=20, ha="right")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *plots[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(names)
    )
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ferry"}):
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else {}
        )


def version_of(name: str) -> str | None:
    try:
        return metadata.version(PEERS[name].package)
    except metadata.PackageNotFoundError:
        print(f"{name} is not installed; see benchmarks/requirements-peers.txt", file=sys.stderr)
        return None


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    models.add_model_option(parser, models.TIMED + models.OTHERS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS), metavar="NAME")
    parser.add_argument("--threads", nargs="+", type=timing.count, default=[1, 2], metavar="N")
    timing.add_options(parser, turns=5, runs=7)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    args = parser.parse_args()
    versions = {name: version_of(name) for name in dict.fromkeys([_REFERENCE, *args.peers])}
    args.peers = [name for name, version in versions.items() if version]
    print(
        "Beside "
        + ", ".join(f"{name} {versions[name]}" for name in args.peers)
        + ". Times are in ms."
    )

    names = [OURS, *args.peers]
    results: dict[int, dict[str, Row]] = {}
    for threads in args.threads:
        print()
        print_cells(
            f"{threads} thread{'s' * (threads > 1)}", *names, "speed", "against the fastest"
        )
        print("|---" * (len(names) + 3) + "|")
        rows = results[threads] = {}
        for title, family in (("the six", models.TIMED), ("the others", models.OTHERS)):
            chosen = [model for model in args.models if model in family]
            for model in chosen:
                row = rows[model.name] = measure(model, threads, args)
                times = (f"{row[name]:.1f}" if name in row else "-" for name in names)
                print_cells(model.name, *times, *(f"{speed:.2f}" for speed in speeds(row)))
            print_mean(f"mean of {title}", [rows[model.name] for model in chosen], len(names))
    if args.chart:
        draw(results, names, args.chart)


if __name__ == "__main__":
    main()
