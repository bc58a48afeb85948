"""Operators that the importer builds from formulas, against NumPy in a wider type."""

import numpy as np
import pytest

import ferry
from tests.onnx.models import assert_same, load, one_node, open_sizes, random, run

FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Sinh": np.sinh,
    "Tan": np.tan,
}
# In units in the last place, as docs/arithmetic.md promises.
MOST_ERROR = 12


def sweep(dtype):
    """Of both signs: every magnitude, the neighbours of 1, and an even spread up to overflow."""
    limits = np.finfo(dtype)
    near = np.geomspace(limits.eps, 1, 2000)
    magnitudes = np.geomspace(1e-30, float(limits.max) / 2, 4000)
    evenly = [np.linspace(0, end, 8000) for end in (3, np.log(limits.max) + 1)]
    x = np.concatenate([magnitudes, 1 - near, 1 + near, *evenly, [1, np.inf, np.nan]])
    return np.concatenate([x, -x]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_a_circular_or_hyperbolic_function_is_right_to_its_last_places(op, dtype):
    x = sweep(dtype)
    if op == "Tan":
        x = x[~(np.abs(x) > 2**24)]  # Beyond that, sin and cos promise no relative accuracy.
    (got,) = run(*one_node(op, 22, x))
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[op](x.astype(np.longdouble))
        rounded = exact.astype(dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    errors = np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
    assert errors.max() <= MOST_ERROR, f"at {x[finite][errors.argmax()]!r}"


def assert_transforms(session, x, inverse=0, onesided=0):
    signal = x.astype(np.float64) @ np.array([1, 1j])[: x.shape[-1]]
    want = np.fft.ifft(signal) if inverse else np.fft.fft(signal)
    want = want[:, : x.shape[1] // 2 + 1] if onesided else want
    (got,) = session.run(None, {"x0": x})
    assert got.shape == (*want.shape, 2)
    assert np.abs(got @ np.array([1, 1j]) - want).max() < 1e-5 * np.abs(want).max()


MODES = [(1, {"onesided": 1}), (2, {}), (2, {"inverse": 1})]


# One table; two steps; a prime; a prime factor that is too long for a table.
@pytest.mark.parametrize("length", [512, 4096, 1009, 2 * 521])
@pytest.mark.parametrize(("parts", "mode"), MODES)
def test_a_long_fourier_transform_is_accurate(length, parts, mode):
    x = random(3, length, parts)
    assert_transforms(load(one_node("DFT", 17, x, **mode)[0]), x, **mode)


@pytest.mark.parametrize(("parts", "mode"), MODES)
def test_one_module_transforms_any_length(parts, mode):
    model = open_sizes(one_node("DFT", 17, random(2, 1, parts), **mode)[0], x0={1: "length"})
    session = ferry.Session(ferry.compile(model.SerializeToString()))
    for length in (1, 2, 7, 8, 513, 16_001):
        assert_transforms(session, random(2, length, parts), **mode)


SELU_ALPHA, SELU_GAMMA = 1.6732632, 1.050701


@pytest.mark.parametrize(
    ("op", "x", "slopes"),
    [
        ("Softplus", [-200, 0, 200], [0, 0.5, 1]),
        ("Elu", [-200, 0, 200], [0, 1, 1]),
        ("Celu", [-200, 0, 200], [0, 1, 1]),
        ("Selu", [-200, 0, 200], [0, SELU_ALPHA * SELU_GAMMA, SELU_GAMMA]),
        ("Sign", [-200, 0, 200], [0, 0, 0]),
        ("ReduceL2", [0, 0, 0], [0, 0, 0]),
        ("ReduceL2", [3, 0, -4], [0.6, 0, -0.8]),
    ],
)
def test_a_gradient_is_right_at_zero_and_where_exp_overflows(op, x, slopes):
    model, feeds = one_node(op, 18, np.float32(x))
    gradient = ferry.grad(model.SerializeToString(), "x0")
    feeds["y0_grad"] = np.ones(gradient.outputs["y0"].shape, np.float32)
    assert_same(ferry.Session(gradient).run(["x0_grad"], feeds), [np.float32(slopes)])
