"""Puts many cases of an operator into one graph, and compares what it gives with their oracles.

For a longer search, set FERRY_OP_SEED to many numbers in turn: each gives other cases.
"""

import os
import zlib

import numpy as np

import ferry
from tests.ops import cases_contraction, cases_elementwise, cases_layers, cases_movement  # noqa: F401
from tests.ops.case import GENERATORS, Draw

NAMES = sorted(GENERATORS)
# The software drivers compile slowly.
CASES_ON = {"cpu": 8, "vulkan": 4, "opencl": 3}
# Of the largest element of a result, or of 1.
TOLERANCES = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}


def draws(name, count, purpose, only=None):
    first = int(os.environ.get("FERRY_OP_SEED", "0"))
    return [Draw([first, zlib.crc32(f"{name} {purpose}".encode()), k], only) for k in range(count)]


def apply(name, inputs, attrs):
    """The operator's results. Winograd's two operators are only defined together."""
    if name == "conv2d_winograd":
        inputs = [inputs[0], ferry.ops.winograd_weight_transform(inputs[1], attrs["tile_size"])]
    results = getattr(ferry.ops, name)(*inputs, **attrs)
    return results if isinstance(results, tuple) else (results,)


def add_case(graph, feeds, label, name, case, draw, constants=True):
    """Some sizes are symbols, and some inputs constants. Returns the names of the outputs."""
    symbolic = draw.between(0, 2) == 0
    values = []
    for k, x in enumerate(case.inputs):
        if constants and draw.between(0, 3) == 0:
            values.append(graph.constant(x))
            continue
        port = f"{label}_x{k}"
        shape = [
            f"{port}_{axis}" if symbolic and size != 1 and draw.flag() else size
            for axis, size in enumerate(x.shape)
        ]
        values.append(graph.input(port, shape, x.dtype))
        feeds[port] = x
    results = {f"{label}_y{k}": y for k, y in enumerate(apply(name, values, case.attrs))}
    for port, y in results.items():
        graph.output(port, y)
    return list(results)


def run(graph, feeds, device):
    """On a CPU it runs a module, which cannot fall back on compiling for the exact sizes."""
    session = ferry.Session(ferry.compile(graph) if device == "cpu" else graph, device)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def describe(case):
    return f"{[f'{x.dtype}{list(x.shape)}' for x in case.inputs]} {case.attrs}"


def assert_close(got, want, dtype, note, slack=1):
    assert (got.dtype, got.shape) == (np.dtype(dtype), want.shape), note
    if got.dtype.kind != "f":
        np.testing.assert_array_equal(got, want.astype(dtype), note)
        return
    largest = np.abs(want[np.isfinite(want)].astype(np.float64)).max(initial=1)
    with np.errstate(over="ignore"):
        want = np.where(np.isinf(want.astype(dtype)), want.astype(dtype), want)
    np.testing.assert_allclose(
        got, want, rtol=0, atol=slack * TOLERANCES[got.dtype.name] * largest, err_msg=note
    )


def assert_right(case, results, expected=None):
    expected = case.expected() if expected is None else expected
    dtypes = case.dtypes or [case.inputs[0].dtype]
    for got, want, dtype in zip(results, expected, dtypes, strict=True):
        assert_close(got, want, dtype, describe(case), case.slack)


def results_of(name, device, chosen):
    """Each case that these draws give, with its results on the device."""
    graph, feeds = ferry.Graph(), {}
    cases = [GENERATORS[name](draw) for draw in chosen]
    ports = [add_case(graph, feeds, f"c{k}", name, cases[k], draw) for k, draw in enumerate(chosen)]
    outputs = run(graph, feeds, device)
    return [
        (case, [outputs[port] for port in each]) for case, each in zip(cases, ports, strict=True)
    ]
