"""Times int8, few-bit and sparse kernels beside ONNX Runtime's and beside float32's.

The exit status is 1 if any result is wrong.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import ferry
from benchmarks import models, peer, timing

# Each in the form that ONNX Runtime recommends for its kind.
_FILES = ["resnet50.qdq", "mobilenet_v2.qdq", "minilm.dynamic"]
# A float operator between two roundings can move a value by a step, and later layers spread that.
_LEAST_COSINE = 0.999
# Channels and side.
_RESNET18_LAYERS = [(64, 56), (128, 28), (256, 14), (512, 7)]
# Depth and columns, for 128 tokens.
_BERT_LAYERS = [(768, 768), (768, 3072), (3072, 768)]

Array = NDArray[Any]
_random = np.random.default_rng(0)


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args

    def session(self, model: Any) -> ferry.Session:
        if self.args.target:
            model = ferry.compile(model, target=self.args.target)
        return ferry.Session(model, threads=self.args.threads, server="")

    def layer(self, x: Array, build: Callable[[ferry.Graph, Any], Any]) -> "Layer":
        graph = ferry.Graph()
        graph.output("y", build(graph, graph.input("x", x.shape, x.dtype)))
        return Layer(self.session(graph), {"x": x})

    def compare(self, name: str, ours: "Layer", floats: "Layer") -> float:
        """Prints the times on the device, taken in turns, and returns their ratio."""
        turns = [
            [
                each.session.bench(each.feeds, runs=self.args.runs).median_ms
                for each in (ours, floats)
            ]
            for _ in range(self.args.turns)
        ]
        our_ms, float_ms = (statistics.median(each) for each in zip(*turns, strict=True))
        print(
            f"{name:<44}{our_ms:8.3f} ms{float_ms:9.3f} in float32{float_ms / our_ms:7.2f}x",
            flush=True,
        )
        return float_ms / our_ms


class Layer:
    def __init__(self, session: ferry.Session, feeds: models.Feeds) -> None:
        self.session, self.feeds = session, feeds

    def checked(self, expected: Array) -> "Layer":
        (actual,) = self.session.run(None, self.feeds)
        if np.abs(actual - expected).max() > 1e-5 * np.abs(expected).max():
            raise SystemExit("error: a result differs from NumPy's")
        return self


def show_models(bench: Bench) -> None:
    args = bench.args
    speeds = []
    for name in args.files:
        model = next(m for m in models.TIMED + models.OTHERS if m.name == name.partition(".")[0])
        path = models.cached(name, "benchmarks.quantise")
        sessions = (
            bench.session(path),
            peer.session(path, args.threads),
            bench.session(model.path()),
        )
        calls = [partial(session.run, None, model.timed_feeds()) for session in sessions]
        ours = calls[0]()[0].ravel()
        theirs = peer.exact_session(path).run(None, model.timed_feeds())[0].ravel()
        cosine = float(ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs))
        our_ms, their_ms, float_ms = timing.median_ms_in_turns(calls, args.turns, args.runs)
        speeds.append(their_ms / our_ms)
        agreement = "equal" if np.array_equal(ours, theirs) else f"cosine {cosine:.5f}"
        print(
            f"{name:<24}{our_ms:7.2f} ms; {peer.NAME} {their_ms:.2f} "
            f"({speeds[-1]:.2f}x, {agreement}); float32 {float_ms:.2f} ({float_ms / our_ms:.2f}x)",
            flush=True,
        )
        if not cosine >= _LEAST_COSINE:
            raise SystemExit(f"error: {name} disagrees with {peer.NAME}")
    print(f"geometric mean against {peer.NAME}: {statistics.geometric_mean(speeds):.2f}x")


def dense(bench: Bench, rows: int, depth: int, columns: int) -> Layer:
    weights = _random.random((depth, columns), np.float32)
    x = _random.random((rows, depth), np.float32)
    return bench.layer(x, lambda g, x: ferry.ops.matmul(x, g.constant(weights)))


def compare_bitserial(bench: Bench, channels: int, side: int) -> float:
    x = _random.integers(0, 4, (1, side, side, channels), np.uint8)
    w = _random.integers(0, 2, (channels, channels, 3, 3), np.uint8)
    options: dict[str, Any] = {"padding": [1, 1, 1, 1], "layout": "NHWC"}
    padded = np.pad(x[0], [(1, 1), (1, 1), (0, 0)]).astype(np.float64)
    expected = sum(
        padded[i : i + side, j : j + side] @ (2.0 * w[:, :, i, j].T - 1)
        for i, j in np.ndindex(3, 3)
    )
    ours = bench.layer(
        x, lambda g, x: ferry.ops.bitserial_conv2d(x, g.constant(w), 2, 1, unipolar=1, **options)
    )
    # Winograd's method takes no window of this shape, which has the same nine taps.
    taps = w.astype(np.float32).reshape(channels, channels, 1, 9)
    options["padding"] = [0, 4, 0, 4]
    direct = bench.layer(
        x.astype(np.float32), lambda g, x: ferry.ops.conv2d(x, g.constant(taps), **options)
    )
    name = f"1-bit by 2-bit 3x3, {channels} at {side}x{side}"
    return bench.compare(name, ours.checked(np.asarray(expected)), direct)


def show_bits(bench: Bench) -> None:
    for channels, side in _RESNET18_LAYERS:
        compare_bitserial(bench, channels, side)
    x, w = _random.integers(0, 2**32, (2, 1024, 32), np.uint32)
    left, right = (2.0 * np.unpackbits(words.view(np.uint8), 1) - 1 for words in (x, w))
    ours = bench.layer(x, lambda g, x: ferry.ops.binary_dense(x, g.constant(w)))
    bench.compare(
        "binary_dense, 1024 cubed", ours.checked(left @ right.T), dense(bench, 1024, 1024, 1024)
    )


def compare_sparse(bench: Bench, depth: int, columns: int, height: int) -> None:
    kept = (_random.random((columns // height, depth)) < 0.1).repeat(height, 0)
    w = _random.standard_normal((columns, depth), np.float32) * kept
    x = _random.standard_normal((128, depth), np.float32)
    matrix = (
        scipy.sparse.bsr_array(w, blocksize=(height, 1))
        if height > 1
        else scipy.sparse.csr_array(w)
    )
    parts = (matrix.data, matrix.indices, matrix.indptr)
    expected = x.astype(np.float64) @ w.T
    floats = dense(bench, 128, depth, columns)
    name = f"128x{depth}x{columns}, 90% in {height}x1 blocks"
    given = bench.layer(x, lambda g, x: ferry.ops.sparse_dense(x, *map(g.constant, parts)))
    bench.compare(f"{name}, given", given.checked(expected), floats)
    found = bench.layer(x, lambda g, x: ferry.ops.dense(x, g.constant(w)))
    bench.compare(f"{name}, found", found.checked(expected), floats)


def show_sparse(bench: Bench) -> None:
    for height in (16, 1):
        for depth, columns in _BERT_LAYERS:
            compare_sparse(bench, depth, columns, height)


def compare_codes(bench: Bench, rows: int, side: int, bits: int) -> None:
    block = 32
    codes = _random.integers(0, 2**bits, (side, side // block, block), np.uint8)
    scales = _random.random((side, side // block), np.float32)
    packed = codes[..., ::2] | codes[..., 1::2] << 4 if bits == 4 else codes
    attributes: dict[str, Any] = {"K": side, "N": side, "bits": bits, "block_size": block}
    graph = helper.make_graph(
        [
            helper.make_node(
                "MatMulNBits", ["x", "b", "s"], ["y"], domain="com.microsoft", **attributes
            )
        ],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [rows, side])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(packed, "b"), numpy_helper.from_array(scales, "s")],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    x = _random.standard_normal((rows, side), np.float32)
    weights = (codes - np.float32(2 ** (bits - 1))) * scales[..., None]
    ours = Layer(bench.session(model), {"x": x}).checked(x @ weights.reshape(side, side).T)
    bench.compare(f"{rows}x{side}x{side}, {bits}-bit weights", ours, dense(bench, rows, side, side))


def show_codes(bench: Bench) -> None:
    # 12288 squared takes 90 MiB in 4 bits.
    for rows, side, bits in [(1, 12288, 4), (1, 12288, 8), (128, 2048, 4)]:
        compare_codes(bench, rows, side, bits)


_PARTS = {"models": show_models, "bits": show_bits, "sparse": show_sparse, "weights": show_codes}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quantised", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(_PARTS), default=list(_PARTS))
    parser.add_argument(
        "--files",
        nargs="+",
        default=_FILES,
        metavar="MODEL.FORM",
        help="a form is qdq, operators or dynamic",
    )
    parser.add_argument("--threads", type=timing.count, default=1)
    parser.add_argument("--target", help="in the place of this machine's own, such as x86-64-v3")
    timing.add_options(parser, turns=5, runs=7)
    args = parser.parse_args()
    for part in args.parts:
        _PARTS[part](Bench(args))


if __name__ == "__main__":
    main()
