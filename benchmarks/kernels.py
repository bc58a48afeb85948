"""Measures products against the ceiling, the cost of symbolic sizes, and whether profiles add up.

All of it runs in this process, on one thread unless it says otherwise.
"""

import argparse
import statistics
from functools import partial

import numpy as np
import onnx
import onnxruntime

import ferry
from benchmarks import cpu, models, peer, timing

# An odd size beside the usual one.
_IMAGE_SIZES = [(224, 224), (193, 257)]


def product(rows: int, depth: int, columns: int) -> tuple[ferry.Session, models.Feeds]:
    random = np.random.default_rng(0)
    graph = ferry.Graph()
    weights = graph.constant(random.random((depth, columns), np.float32))
    graph.output("y", ferry.ops.matmul(graph.input("x", [rows, depth]), weights))
    feeds: models.Feeds = {"x": random.random((rows, depth), np.float32)}
    return ferry.Session(graph, threads=1, server=""), feeds


def show_products(args: argparse.Namespace) -> None:
    session, feeds = product(1024, 1024, 1024)
    rates = [
        (
            2 * 1024**3 / session.bench(feeds, runs=args.runs).median_ms / 1e6,
            cpu.core_ceiling_gflops(),
        )
        for _ in range(args.turns)
    ]
    rate, ceiling = (statistics.median(each) for each in zip(*rates, strict=True))
    print(f"1024 cubed: {rate:.0f} GFLOP/s, {rate / ceiling:.0%} of the ceiling of {ceiling:.0f}")

    session, feeds = product(1, 8192, 8192)
    profile = session.profile(feeds)
    stream = profile.ceiling["bandwidths"][-1]["gb_per_s"]
    print(
        f"a vector by 256 MiB of weights: {profile.kernels[0].gb_per_s:.0f} GB/s; "
        f"a kernel that only reads and writes memory moves {stream:.0f}"
    )


def with_any_image(model: models.Model) -> bytes:
    proto = onnx.load(model.path())
    for axis, name in ((0, "batch"), (2, "height"), (3, "width")):
        proto.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    return proto.SerializeToString()


def show_symbolic(model: models.Model, args: argparse.Namespace) -> None:
    if model.takes_text:
        source = model.path().read_bytes()
        cases = [({"batch": 1, "sequence": n}, models.text_feeds([n])) for n in (128, 77)]
    else:
        source = with_any_image(model)
        random = np.random.default_rng(0)
        cases = [
            (
                {"batch": 1, "height": h, "width": w},
                {"input": random.random((1, 3, h, w), np.float32)},
            )
            for h, w in _IMAGE_SIZES
        ]
    symbolic = ferry.Session(source, threads=1, server="")
    theirs = onnxruntime.InferenceSession(source, peer.options(threads=1))
    for dims, feeds in cases:
        exact = ferry.Session(source, threads=1, server="", dims=dims)
        calls = [partial(session.run, None, feeds) for session in (exact, symbolic, theirs)]
        *ours, expected = (call()[0] for call in calls)
        if max(peer.relative_difference(each, expected) for each in ours) > peer.TOLERANCE:
            raise SystemExit(f"error: {model.name} disagrees with {peer.NAME} at {dims}")
        exact_ms, symbolic_ms, their_ms = timing.median_ms_in_turns(calls, args.turns, args.runs)
        print(
            f"{model.name} at {'x'.join(map(str, dims.values()))}: {exact_ms:.1f} ms, a speed of "
            f"{their_ms / exact_ms:.2f}; with symbols, {symbolic_ms / exact_ms:.3f} of that time",
            flush=True,
        )


def show_profile_sums(model: models.Model) -> None:
    sums = []
    for threads in (1, 2):
        profile = ferry.Session(model.path(), threads=threads, server="").profile(
            model.timed_feeds()
        )
        sums.append(sum(kernel.ms for kernel in profile.kernels) / profile.total_ms)
    print(
        f"{model.name}: kernels add up to {sums[0]:.3f} of a run, and on two threads {sums[1]:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernels", description=__doc__)
    models.add_model_option(parser, models.TIMED)
    timing.add_options(parser, turns=5, runs=7)
    args = parser.parse_args()
    show_products(args)
    for model in args.models:
        # Its position embeddings fix the size of its images.
        if model.name != "vit_small":
            show_symbolic(model, args)
    for model in args.models:
        show_profile_sums(model)


if __name__ == "__main__":
    main()
