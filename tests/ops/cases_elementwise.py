"""Elementwise operators, fills and reductions."""

import numpy as np
import scipy.special

from tests.ops.case import FLOATS, INTEGERS, NUMBERS, Case, along, cases

ANY = [*NUMBERS, "bool"]


def exactly(function):
    """Applies a function of Python's integers, and wraps its results."""

    def oracle(a, b):
        if a.dtype.kind == "f":
            return {divide: np.divide, remainder: np.fmod}[function](a, b)
        exact = np.frompyfunc(lambda x, y: function(int(x), int(y)) % 2**64, 2, 1)
        return np.asarray(exact(a.astype(object), b.astype(object))).astype(np.uint64)

    return oracle


def divide(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def remainder(a, b):
    return 0 if b == 0 else a - divide(a, b) * b


# The types, the oracle, and any bounds of the input.
UNARY = {
    "abs": (NUMBERS, np.abs),
    "negative": (NUMBERS, np.negative),
    "relu": (NUMBERS, lambda x: np.maximum(x, 0)),
    "copy": (ANY, np.copy),
    "stop_gradient": (ANY, np.copy),
    "logical_not": (["bool"], np.logical_not),
    "ceil": (FLOATS, np.ceil),
    "floor": (FLOATS, np.floor),
    "trunc": (FLOATS, np.trunc, -9, 9),
    "round": (FLOATS, np.rint, -9, 9),
    "exp": (FLOATS, np.exp),
    "log": (FLOATS, np.log, 0.1, 9),
    "sqrt": (FLOATS, np.sqrt, 0.1, 9),
    "sin": (FLOATS, np.sin),
    "cos": (FLOATS, np.cos),
    "tanh": (FLOATS, np.tanh),
    "erf": (FLOATS, scipy.special.erf),
    "sigmoid": (FLOATS, scipy.special.expit),
    "zeros_like": (ANY, np.zeros_like),
    "ones_like": (ANY, np.ones_like),
}

# The types, the oracle, and any bounds of each input.
BINARY = {
    "add": (NUMBERS, np.add),
    "subtract": (NUMBERS, np.subtract),
    "multiply": (NUMBERS, np.multiply),
    "divide": (NUMBERS, exactly(divide), (), (-4, 4)),
    "mod": (NUMBERS, exactly(remainder), (-100, 100), (-4, 4)),
    "power": (NUMBERS, np.power, (1, 4), (0, 3)),
    "maximum": (NUMBERS, np.maximum),
    "minimum": (NUMBERS, np.minimum),
    "left_shift": (INTEGERS, exactly(lambda a, b: a << b), (), (0, 70)),
    "right_shift": (INTEGERS, exactly(lambda a, b: a >> b), (), (0, 70)),
    "logical_and": (["bool"], np.logical_and),
    "logical_or": (["bool"], np.logical_or),
}

COMPARISONS = ["equal", "less", "less_equal", "greater", "greater_equal"]


@cases(*UNARY)
def unary(draw, name):
    dtypes, oracle, *bounds = UNARY[name]
    return Case(oracle, [draw.array(draw.shape(), draw.dtype(dtypes), *bounds)])


def broadcasting(draw, count):
    shape = draw.shape()
    shapes = [shape] + [draw.narrowed(shape) for _ in range(count - 1)]
    return [shapes[i] for i in draw.rng.permutation(count)]


@cases(*BINARY)
def binary(draw, name):
    dtypes, oracle, *bounds = BINARY[name]
    dtype = draw.dtype(dtypes)
    operands = zip(broadcasting(draw, 2), bounds or [(), ()], strict=True)
    a, b = (draw.array(shape, dtype, *bound) for shape, bound in operands)
    if name in ("divide", "mod") and b.dtype.kind == "f":
        b += np.sign(b)
    return Case(oracle, [a, b])


@cases(*COMPARISONS)
def comparison(draw, name):
    dtype = draw.dtype(NUMBERS)
    inputs = [draw.array(shape, "int8", 0, 3).astype(dtype) for shape in broadcasting(draw, 2)]
    return Case(getattr(np, name), inputs, dtypes=["bool"])


@cases("add_n")
def add_n(draw):
    dtype = draw.dtype(NUMBERS)
    inputs = [draw.array(shape, dtype) for shape in broadcasting(draw, draw.between(1, 9))]
    return Case(lambda *terms: sum(terms), inputs)


@cases("where")
def where(draw):
    dtype = draw.dtype(ANY)
    operands = zip(broadcasting(draw, 3), ["bool", dtype, dtype], strict=True)
    return Case(np.where, [draw.array(*each) for each in operands], dtypes=[dtype])


@cases("cast")
def cast(draw):
    x, dtype = draw.array(draw.shape(), draw.dtype(ANY), 0, 100), draw.dtype(ANY)
    return Case(np.copy, [x], {"dtype": dtype}, [dtype])


@cases("clip")
def clip(draw):
    x = draw.array(draw.shape(), draw.dtype(NUMBERS), -9, 9)
    attrs = draw.pick([{"min": 1, "max": 6}, {"min": 2}, {"max": 3}, {"min": -1000, "max": 1000}])
    return Case(lambda x: np.clip(x, attrs.get("min"), attrs.get("max")), [x], attrs)


@cases("leaky_relu", "hard_sigmoid", "gelu")
def activation(draw, name):
    x = draw.array(draw.shape(), draw.dtype(), -5, 5)
    if name == "leaky_relu":
        return Case(lambda x: np.where(x < 0, 0.3 * x, x), [x], {"alpha": 0.3})
    if name == "hard_sigmoid":
        return Case(lambda x: np.clip(0.25 * x + 0.4, 0, 1), [x], {"alpha": 0.25, "beta": 0.4})
    if draw.flag():
        return Case(lambda x: x * scipy.special.ndtr(x), [x])
    scale = np.sqrt(2 / np.pi)
    return Case(lambda x: x / 2 * (1 + np.tanh(scale * (x + 0.044715 * x**3))), [x], {"tanh": 1})


@cases("prelu", "bias_add")
def with_vector(draw, name):
    x = draw.array(draw.shape(1), draw.dtype(NUMBERS))
    axis = draw.axis(x.ndim)

    def oracle(x, vector):
        vector = along(vector, axis, x.ndim)
        return x + vector if name == "bias_add" else np.where(x < 0, x * vector, x)

    return Case(oracle, [x, draw.array(x.shape[axis], x.dtype)], {"axis": axis})


@cases("full", "zeros", "ones")
def full(draw, name):
    attrs = {"shape": [*draw.shape(), draw.between(0, 3)], "dtype": draw.dtype(ANY)}
    value = {"full": 7, "zeros": 0, "ones": 1}[name]
    if name == "full":
        attrs["value"] = value
    return Case(lambda: np.full(attrs["shape"], value), [], attrs, [attrs["dtype"]])


@cases("full_like")
def full_like(draw):
    x = draw.array(draw.shape(), draw.dtype(NUMBERS))
    return Case(lambda x: np.full_like(x, 3), [x], {"value": 3})


@cases("broadcast_to")
def broadcast_to(draw):
    shape = draw.shape()
    x = draw.array(draw.narrowed(shape), draw.dtype(ANY))
    return Case(lambda x: np.broadcast_to(x, shape), [x], {"shape": shape})


@cases("iota", "sizes")
def counting(draw, name):
    count = draw.size()
    attrs = {"count": count} if name == "iota" else {"values": list(range(count))}
    return Case(lambda: np.arange(count), [], attrs, ["int64"])


@cases("reduce_sum", "reduce_prod", "reduce_max", "reduce_min", "reduce_mean")
def reduction(draw, name):
    shape = draw.shape(1, 3)
    if name == "reduce_prod":
        x = draw.array(shape, draw.dtype(), 0.9, 1.1)
        x.flat[: draw.between(0, 2)] = 0
    else:
        x = draw.array(shape, draw.dtype(FLOATS if name == "reduce_mean" else NUMBERS))
    axes = draw.axes(x.ndim)
    function = getattr(np, name.removeprefix("reduce_"))
    return Case(lambda x: function(x, tuple(axes), keepdims=True), [x], {"axes": axes})


def with_ties(draw):
    return draw.array(draw.shape(1), "int8", 0, 4).astype(draw.dtype(NUMBERS))


@cases("max_mask", "min_mask")
def extreme_mask(draw, name):
    x = with_ties(draw)
    axes, extreme = draw.axes(x.ndim), getattr(np, name[:3])
    return Case(lambda x: x == extreme(x, tuple(axes), keepdims=True), [x], {"axes": axes})


@cases("arg_max", "arg_min")
def arg_extreme(draw, name):
    x = with_ties(draw)
    axis, find = draw.axis(x.ndim), getattr(np, name.replace("_", ""))
    return Case(lambda x: find(x, axis, keepdims=True), [x], {"axis": axis}, ["int64"])


def _scale_and_zero(draw, shape, dtype):
    # With a power of two, float32 divides as exactly as the oracle does.
    scale = np.float32(2) ** draw.array(draw.narrowed(shape), "int8", -6, 1).astype(np.float32)
    return [np.asarray(scale), draw.array(draw.narrowed(shape), dtype)]


@cases("quantize")
def quantize(draw):
    dtype = draw.pick(["int8", "uint8", "int16", "uint16"])
    info = np.iinfo(dtype)
    x = draw.array(draw.shape(), "int16", -500, 500).astype(np.float32) / np.float32(8)
    return Case(
        lambda x, scale, zero: np.clip(np.rint(x / scale) + zero, info.min, info.max),
        [np.asarray(x), *_scale_and_zero(draw, x.shape, dtype)],
        dtypes=[dtype],
    )


@cases("dequantize")
def dequantize(draw):
    x = draw.array(draw.shape(), draw.pick(["int8", "uint8", "int16"]))
    return Case(
        lambda x, scale, zero: (x.astype(np.int64) - zero) * scale,
        [x, *_scale_and_zero(draw, x.shape, x.dtype)],
        dtypes=["float32"],
    )
