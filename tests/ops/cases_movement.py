"""Operators that move data."""

import itertools
import math

import numpy as np

from tests.ops.case import NUMBERS, Case, cases, from_layout, in_layout, to_layout


def data(draw, least=1, most=4):
    return draw.array(draw.shape(least, most), draw.dtype(NUMBERS))


@cases("reshape")
def reshape(draw):
    x = data(draw)
    shape = draw.pick([[-1], list(x.shape[::-1]), [1, x.shape[-1], -1]])
    return Case(lambda x: x.reshape(shape), [x], {"shape": shape})


@cases("batch_flatten")
def batch_flatten(draw):
    return Case(lambda x: x.reshape(len(x), -1), [data(draw)])


@cases("transpose")
def transpose(draw):
    x = data(draw)
    order = draw.rng.permutation(x.ndim).tolist()
    return Case(lambda x: x.transpose(order), [x], {"order": order})


@cases("slice")
def slice_(draw):
    x = data(draw)
    begin = [draw.between(0, size - 1) for size in x.shape]
    step = [draw.pick([1, 1, 2, 3, -1, -2]) for _ in x.shape]
    where = tuple(slice(b, None, s) for b, s in zip(begin, step, strict=True))
    attrs = {"begin": begin, "step": step, "shape": list(x[where].shape)}
    return Case(lambda x: x[where], [x], attrs)


def longer_or_shorter(draw, x, axis):
    shape = list(x.shape)
    shape[axis] = draw.between(1, 9)
    return draw.array(shape, x.dtype)


@cases("concat")
def concat(draw):
    x = data(draw)
    axis = draw.axis(x.ndim)
    inputs = [x] + [longer_or_shorter(draw, x, axis) for _ in range(draw.between(0, 3))]
    return Case(lambda *parts: np.concatenate(parts, axis), inputs, {"axis": axis})


@cases("fifo_buffer")
def fifo_buffer(draw):
    x = data(draw)
    axis = draw.axis(x.ndim)

    def oracle(x, buffer):
        return np.concatenate([buffer, x], axis).take(range(-buffer.shape[axis], 0), axis)

    return Case(oracle, [x, longer_or_shorter(draw, x, axis)], {"axis": axis})


@cases("pad", "mirror_pad")
def pad(draw, name):
    x = data(draw, 1, 3)
    modes = ["constant", "constant", "edge", "wrap"] if name == "pad" else ["symmetric"]
    mode = draw.pick([*modes, "reflect"])
    crops = [(size - 1) // 2 if name == "pad" else 0 for size in x.shape]
    before, after = ([draw.between(-crop, 3) for crop in crops] for _ in range(2))

    def oracle(x, value=0):
        ends = list(zip(before, after, x.shape, strict=True))
        kept = x[tuple(slice(max(-b, 0), size - max(-a, 0)) for b, a, size in ends)]
        fill = {"constant_values": value} if mode == "constant" else {}
        return np.pad(kept, [(max(b, 0), max(a, 0)) for b, a, _ in ends], mode, **fill)

    value = [draw.array([], draw.pick([x.dtype, "int32"]), 0, 9)] * draw.flag()
    inputs = [x, *value] if mode == "constant" else [x]
    return Case(oracle, inputs, {"pads": before + after, "mode": mode})


@cases("dilate")
def dilate(draw):
    x = data(draw, 1, 3)
    strides, value = draw.several(x.ndim, 1, 3), draw.pick([0, 5])

    def oracle(x):
        y = np.full((np.array(x.shape) - 1) * strides + 1, value, x.dtype)
        y[tuple(slice(None, None, stride) for stride in strides)] = x
        return y

    return Case(oracle, [x], {"strides": strides, "value": value})


def phases(blocks):
    """The slices of a padded tensor that make up each part of the new batch."""
    return [
        (slice(None), *(slice(at, None, block) for at, block in zip(start, blocks, strict=True)))
        for start in itertools.product(*map(range, blocks))
    ]


@cases("space_to_batch_nd", "batch_to_space_nd")
def between_space_and_batch(draw, name):
    count = draw.between(1, 3)
    blocks, outer = draw.several(count, 1, 3), draw.several(count, 3, 4)
    before, after = draw.several(count, 0, 1), draw.several(count, 0, 1)
    batch, rest, dtype = draw.between(1, 2), draw.shape(0, 1), draw.dtype(NUMBERS)
    padded = [batch, *(np.array(outer) * blocks), *rest]
    ends = zip(before, after, padded[1:], strict=False)
    inner = (slice(None), *(slice(b, size - a) for b, a, size in ends))

    def to_batch(x):
        whole = np.full(padded, 2, x.dtype)
        whole[inner] = x
        return np.concatenate([whole[phase] for phase in phases(blocks)])

    def to_space(x):
        whole = np.empty(padded, x.dtype)
        for phase, part in zip(phases(blocks), np.split(x, math.prod(blocks)), strict=True):
            whole[phase] = part
        return whole[inner]

    if name == "space_to_batch_nd":
        x = draw.array(np.empty(padded)[inner].shape, dtype)
        return Case(to_batch, [x], {"block_shape": blocks, "padding": before + after, "value": 2})
    x = draw.array([batch * math.prod(blocks), *outer, *rest], dtype)
    return Case(to_space, [x], {"block_shape": blocks, "crops": before + after})


@cases("layout_transform")
def layout_transform(draw):
    letters = draw.pick(["NCHW", "OIHW", "NCW"])
    x = draw.array([draw.pick([1, 2, 3, 4, 8, 12]) for _ in letters], draw.dtype(NUMBERS))
    source, target = draw.layout(letters, x.shape), draw.layout(letters, x.shape)
    return Case(
        lambda x: to_layout(from_layout(x, letters, source), letters, target),
        [to_layout(x, letters, source)],
        {"src_layout": source, "dst_layout": target},
    )


@cases("gather", "gather_elements")
def gather(draw, name):
    x = data(draw, 1, 3)
    axis = draw.axis(x.ndim)
    shape = draw.shape(0, 2) if name == "gather" else longer_or_shorter(draw, x, axis).shape
    indices = draw.array(shape, draw.pick(["int32", "int64"]), -x.shape[axis], x.shape[axis] - 1)
    take = np.take if name == "gather" else np.take_along_axis
    return Case(lambda x, indices: take(x, indices, axis), [x, indices], {"axis": axis})


def cubic(distance):
    d, a = abs(distance), -0.75
    return ((a + 2) * d - (a + 3)) * d * d + 1 if d <= 1 else a * (((d - 5) * d + 8) * d - 4)


def resampling_matrix(size, scale, method, align_corners):
    count = int(size * scale)
    matrix = np.zeros((count, size))
    for row in range(count):
        if method == "nearest":
            factor = count / size if count in (size, 2 * size) else scale
            matrix[row, min(int(row / factor), size - 1)] = 1
            continue
        at = row * (size - 1) / max(count - 1, 1) if align_corners else (row + 0.5) / scale - 0.5
        if method == "bilinear":
            at = row if count == size else max(at, 0)
        reach = 1 if method == "bilinear" else 2
        for k in range(math.floor(at) + 1 - reach, math.floor(at) + 1 + reach):
            weight = 1 - abs(at - k) if method == "bilinear" else cubic(at - k)
            matrix[row, np.clip(k, 0, size - 1)] += weight
    return matrix


@cases("upsampling")
def upsampling(draw):
    method = draw.pick(["nearest", "bilinear", "bicubic"])
    x = draw.array([draw.between(1, 2), draw.pick([1, 3, 4]), *draw.several(2, 2, 9)], draw.dtype())
    scales = [draw.pick([0.5, 0.75, 1, 1.1, 1.5, 1.7, 2, 2.1, 3]) for _ in range(2)]
    align = method != "nearest" and draw.flag()
    down, across = (resampling_matrix(x.shape[2 + k], scales[k], method, align) for k in range(2))
    attrs = {"scale_h": scales[0], "scale_w": scales[1], "method": method, "align_corners": align}
    return in_layout(draw, Case(lambda x: down @ x @ across.T, [x], attrs))
