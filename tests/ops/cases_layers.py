"""Pools, norms and losses."""

import itertools
import math

import numpy as np
import scipy.special

from tests.ops.case import FLOATS, Case, along, cases, in_layout


def image(draw, sizes, dtypes=FLOATS):
    return draw.array([draw.between(1, 2), draw.pick([1, 3, 4, 8]), *sizes], draw.dtype(dtypes))


def windows_on_axis(size, taps, stride, before, after, dilation, ceil_mode):
    """For each window, the positions that it has in the input, and its count with the padding."""
    count = (size + before + after - (taps - 1) * dilation - 1) / stride + 1
    count = math.ceil(count) if ceil_mode else math.floor(count)
    starts = [i * stride - before for i in range(count)]
    if ceil_mode and starts[-1] >= size:
        starts.pop()
    spans = [range(start, start + taps * dilation, dilation) for start in starts]
    return [
        ([k for k in span if 0 <= k < size], sum(k < size + after for k in span)) for span in spans
    ]


def each_window(axes):
    """Each window's place in the result, its part of the input, and its count with padding."""
    for choice in itertools.product(*map(enumerate, axes)):
        place, windows = zip(*choice, strict=True)
        positions, counts = zip(*windows, strict=True)
        yield (..., *place), (..., *np.ix_(*positions)), math.prod(counts)


def pool(x, axes, largest, count_include_pad=False):
    y = np.empty([*x.shape[:2], *map(len, axes)], x.dtype)
    for place, part, count in each_window(axes):
        window = x[part].reshape(*x.shape[:2], -1)
        divisor = count if count_include_pad else window.shape[2]
        y[place] = window.max(2) if largest else window.sum(2) / divisor
    return y


def unpool(out_grad, x, axes, largest, count_include_pad):
    dx = np.zeros_like(x)
    for place, part, count in each_window(axes):
        window = x[part].reshape(*x.shape[:2], -1)
        if largest:
            shares = np.arange(window.shape[2]) == window.argmax(2)[..., None]
        else:
            shares = np.ones_like(window) / (count if count_include_pad else window.shape[2])
        dx[part] += (shares * out_grad[place][..., None]).reshape(x[part].shape)
    return dx


@cases("max_pool", "avg_pool", "max_pool_grad", "avg_pool_grad")
def window_pool(draw, name):
    count, largest = draw.pick([1, 2, 2, 3]), name.startswith("max")
    taps, strides = draw.several(count, 1, 4), draw.several(count, 1, 3)
    dilation = [draw.pick([1, 1, 2]) for _ in taps]
    before, after = ([draw.between(0, t // 2) for t in taps] for _ in range(2))
    sizes = [(t - 1) * d + draw.between(1, 4) for t, d in zip(taps, dilation, strict=True)]
    ceil_mode, with_padding = draw.flag(), draw.flag()
    attrs = {"pool_size": taps, "strides": strides, "padding": before + after, "dilation": dilation}
    attrs |= {"ceil_mode": ceil_mode, "count_include_pad": with_padding}
    facts = zip(sizes, taps, strides, before, after, dilation, strict=True)
    axes = [windows_on_axis(*each, ceil_mode) for each in facts]

    x = image(draw, sizes, [*FLOATS, "int8"] if name == "max_pool" else FLOATS)
    if not name.endswith("grad"):
        return in_layout(draw, Case(lambda x: pool(x, axes, largest, with_padding), [x], attrs))
    # Ties, unless differences are to be taken.
    inputs = [draw.array([*x.shape[:2], *map(len, axes)], x.dtype), x if draw.only else x.round()]
    case = Case(lambda dy, x: unpool(dy, x, axes, largest, with_padding), inputs, attrs)
    return in_layout(draw, case, laid_out=2)


@cases("adaptive_max_pool", "adaptive_avg_pool", "global_max_pool", "global_avg_pool")
def sized_pool(draw, name):
    x = image(draw, draw.several(draw.pick([1, 2, 2, 3]), 1, 9))
    is_global = name.startswith("global")
    output = draw.several(x.ndim - 2, 1, 1 if is_global else 5)
    axes = [
        [(range(i * size // count, -(-(i + 1) * size // count)), 0) for i in range(count)]
        for size, count in zip(x.shape[2:], output, strict=True)
    ]
    attrs = {} if is_global else {"output_size": output}
    return in_layout(draw, Case(lambda x: pool(x, axes, "max" in name), [x], attrs))


@cases("softmax", "log_softmax")
def softmax(draw, name):
    x = draw.array(draw.shape(1), draw.dtype()) + draw.pick([0, 500])
    axis = draw.axis(x.ndim)
    return Case(lambda x: getattr(scipy.special, name)(x, axis), [x], {"axis": axis})


@cases("lrn")
def lrn(draw):
    x = draw.array(draw.shape(2), draw.dtype())
    size, axis = draw.between(1, 6), draw.axis(x.ndim)

    def oracle(x):
        rows = np.moveaxis(x, axis, 0)
        sums = [
            (rows[max(c - (size - 1) // 2, 0) : c + size // 2 + 1] ** 2).sum(0)
            for c in range(len(rows))
        ]
        return np.moveaxis(rows / (2 + 0.5 / size * np.array(sums)) ** 0.6, 0, axis)

    return Case(oracle, [x], {"size": size, "axis": axis, "alpha": 0.5, "beta": 0.6, "bias": 2})


def standardised(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


@cases("layer_norm", "rms_norm", "l2_normalize")
def norm_over_axes(draw, name):
    x = draw.array(draw.shape(1), draw.dtype())
    axes, eps = tuple(draw.axes(x.ndim)), draw.pick([0.01, 0.5])
    lined_up = [size if {a, a - x.ndim} & set(axes) else 1 for a, size in enumerate(x.shape)]

    def oracle(x, gamma=None, beta=None):
        if name == "l2_normalize":
            return x / np.sqrt(np.maximum((x**2).sum(axes, keepdims=True), eps))
        if name == "rms_norm":
            return x / np.sqrt((x**2).mean(axes, keepdims=True) + eps) * gamma.reshape(lined_up)
        return standardised(x, axes, eps) * gamma.reshape(lined_up) + beta.reshape(lined_up)

    count = {"layer_norm": 2, "rms_norm": 1, "l2_normalize": 0}[name]
    parameters = [draw.array([x.shape[a] for a in axes], x.dtype) for _ in range(count)]
    return Case(oracle, [x, *parameters], {"axes": list(axes), "eps": eps})


@cases("group_norm", "instance_norm", "scale_shift")
def per_channel(draw, name):
    x = image(draw, draw.several(draw.between(1, 3), 2, 5))
    channels = x.shape[1]
    groups = draw.pick([g for g in (1, 2, 3, 4) if channels % g == 0])
    attrs = {"group_norm": {"groups": groups, "eps": 0.01}, "instance_norm": {"eps": 0.01}}

    def oracle(x, gamma, beta):
        if name != "scale_shift":
            parts = x.reshape(len(x), groups if name == "group_norm" else channels, -1)
            x = standardised(parts, 2, 0.01).reshape(x.shape)
        return x * along(gamma, 1, x.ndim) + along(beta, 1, x.ndim)

    inputs = [x, draw.array(channels, x.dtype), draw.array(channels, x.dtype)]
    return in_layout(draw, Case(oracle, inputs, attrs.get(name, {})))


@cases("nll_loss")
def nll_loss(draw):
    x = draw.array(draw.shape(1), draw.dtype())
    axis = min(1, x.ndim - 1)
    classes, reduction = x.shape[axis], draw.pick(["mean", "sum", "none"])
    ignored = draw.pick([-100, classes + 3] + [1] * (classes > 1))
    target = draw.array(np.delete(x.shape, axis), draw.pick(["int32", "int64"]), 0, classes - 1)
    target[draw.rng.random(target.shape) < 0.2] = ignored
    target.flat[0] = 0

    def oracle(x, target, weight):
        losses, total = np.zeros(target.shape), 0
        for place, chosen in np.ndenumerate(target):
            if chosen != ignored:
                losses[place] = -weight[chosen] * x[(*place[:axis], chosen, *place[axis:])]
                total += weight[chosen]
        return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / total}[reduction]

    inputs = [x, target, draw.array(classes, x.dtype, 0.5, 2)]
    return Case(oracle, inputs, {"reduction": reduction, "ignore_index": ignored})


@cases("cross_entropy", "cross_entropy_with_logits")
def cross_entropy(draw, name):
    shape, dtype = draw.shape(2, 2), draw.dtype()
    logarithm = np.log if name == "cross_entropy" else np.copy
    inputs = [draw.array(shape, dtype, 0.1, 1) for _ in range(2)]
    return Case(lambda x, target: -(target * logarithm(x)).sum() / len(x), inputs)
