"""Products and convolutions: dense, sparse and of few bits."""

import itertools

import numpy as np
import scipy.ndimage
import scipy.sparse

from tests.ops.case import FLOATS, Case, cases, from_layout, in_layout, to_layout


def wide(x):
    return x if x.dtype.kind == "f" else x.astype(np.int64)


def operand_types(draw):
    """The types of two operands and of their product, and the attribute that asks for that."""
    dtype = draw.dtype([*FLOATS, "int8", "uint8", "int32"])
    if "8" in dtype:
        other, result = draw.pick(["int8", "uint8"]), draw.pick([None, "int32", "int16", "float32"])
        return dtype, other, result or "int32", {"out_dtype": result} if result else {}
    if dtype == "float16" and draw.flag():
        return dtype, dtype, "float32", {"out_dtype": "float32"}
    return dtype, dtype, dtype, {}


@cases("matmul")
def matmul(draw):
    batch, (m, k, n), dtype = draw.shape(0, 2), draw.shape(3, 3), draw.dtype()
    inputs = [draw.array([*batch, m, k], dtype), draw.array([*draw.narrowed(batch), k, n], dtype)]
    return Case(np.matmul, inputs)


@cases("dense")
def dense(draw):
    a, b, result, attrs = operand_types(draw)
    k, n = draw.pick([1, 5, 16, 67]), draw.pick([1, 3, 16, 35])
    inputs = [draw.array([*draw.shape(0, 2), k], a), draw.array([n, k], b)]
    inputs += [draw.array([n], result, -9, 9)] * draw.flag()
    return Case(lambda x, w, bias=0: wide(x) @ wide(w).T + bias, inputs, attrs, [result])


@cases("batch_matmul")
def batch_matmul(draw):
    a, b, result, attrs = operand_types(draw)
    (m, k, n), batches = draw.shape(3, 3), draw.pick([(3, 3), (1, 2), (2, 1)])
    inputs = [draw.array([batches[0], m, k], a), draw.array([batches[1], n, k], b)]
    return Case(lambda x, y: wide(x) @ wide(y).swapaxes(1, 2), inputs, attrs, [result])


def random_window(draw, count=2):
    """The spatial sizes, the taps, and the attributes of a window that fits."""
    taps, dilation = draw.several(count, 1, 3), [draw.pick([1, 1, 2]) for _ in range(count)]
    sizes = [(t - 1) * d + draw.between(1, 6) for t, d in zip(taps, dilation, strict=True)]
    strides = [draw.pick([1, 1, 2, 3]) for _ in range(count)]
    padding = draw.several(2 * count, 0, 2)
    return sizes, taps, {"strides": strides, "padding": padding, "dilation": dilation}


def tap_slices(padded, taps, strides, dilation):
    """For each tap, where it falls in a padded [N, C, spatial...] over all the windows."""
    for tap in itertools.product(*map(range, taps)):
        axes = zip(padded[2:], taps, tap, strides, dilation, strict=True)
        yield tap, (..., *(slice(k * d, size - (t - 1 - k) * d, s) for size, t, k, s, d in axes))


def convolve(x, w, strides, padding, dilation, groups=1):
    count = x.ndim - 2
    x = np.pad(wide(x), [(0, 0), (0, 0), *zip(padding[:count], padding[count:], strict=True)])
    grouped = x.reshape(len(x), groups, -1, *x.shape[2:])
    w = wide(w).reshape(groups, -1, *w.shape[1:])
    y = sum(
        np.einsum("ngi...,goi->ngo...", grouped[where], w[(..., *tap)])
        for tap, where in tap_slices(x.shape, w.shape[3:], strides, dilation)
    )
    return y.reshape(len(x), -1, *y.shape[3:])


def random_channels(draw):
    """The groups, and the input and output channels of each: plain, grouped or depthwise."""
    plain = (1, draw.pick([1, 3, 8]), draw.pick([1, 5, 16]))
    return draw.pick([plain, plain, (2, 4, 3), (draw.pick([3, 8]), 1, draw.between(1, 3))])


@cases("conv")
def conv(draw):
    sizes, taps, attrs = random_window(draw, draw.between(1, 3))
    (groups, inputs, outputs), dtype = random_channels(draw), draw.dtype()
    attrs["groups"] = groups
    x = draw.array([draw.between(1, 2), groups * inputs, *sizes], dtype)
    w = draw.array([groups * outputs, inputs, *taps], dtype)
    return Case(lambda x, w: convolve(x, w, **attrs), [x, w], attrs)


def with_kernel_layout(draw, case):
    x, w = case.inputs
    layout = draw.pick(["HWIO", "HWOI", "OHWI", draw.layout("OIHW", w.shape)])
    return Case(
        lambda x, w: case.oracle(x, from_layout(w, "OIHW", layout)),
        [x, to_layout(w, "OIHW", layout)],
        {**case.attrs, "kernel_layout": layout},
        case.dtypes,
    )


@cases("conv2d")
def conv2d(draw):
    sizes, taps, attrs = random_window(draw)
    attrs["groups"], inputs, outputs = random_channels(draw)
    a, b, result, type_attrs = operand_types(draw)
    x = draw.array([draw.between(1, 2), attrs["groups"] * inputs, *sizes], a)
    w = draw.array([attrs["groups"] * outputs, inputs, *taps], b)
    plain = Case(lambda x, w: convolve(x, w, **attrs), [x, w], attrs | type_attrs, [result])
    case = in_layout(draw, with_kernel_layout(draw, plain))
    if draw.flag():
        return case
    source, target = case.attrs["layout"], draw.layout("NCHW", plain.expected()[0].shape)
    return Case(
        lambda x, w: to_layout(from_layout(case.oracle(x, w), "NCHW", source), "NCHW", target),
        case.inputs,
        {**case.attrs, "out_layout": target},
        [result],
    )


@cases("conv2d_transpose")
def conv2d_transpose(draw):
    _, taps, attrs = random_window(draw)
    groups, inputs, outputs = random_channels(draw)
    a, b, result, type_attrs = operand_types(draw)
    strides, dilation, (top, left, bottom, right) = (
        attrs[name] for name in ("strides", "dilation", "padding")
    )
    extra = [draw.between(0, max(s, d) - 1) for s, d in zip(strides, dilation, strict=True)]
    x = draw.array([draw.between(1, 2), groups * inputs, *draw.several(2, 5, 7)], a)

    def oracle(x, w):
        sizes = (np.array(x.shape[2:]) - 1) * strides + (np.array(taps) - 1) * dilation + 1
        y = np.zeros([len(x), groups * outputs, *sizes], wide(x).dtype)
        grouped = wide(x).reshape(len(x), groups, inputs, *x.shape[2:])
        for tap, where in tap_slices(y.shape, taps, strides, dilation):
            weights = wide(w)[(..., *tap)].reshape(groups, inputs, outputs)
            y[where] += np.einsum("ngihw,gio->ngohw", grouped, weights).reshape(y[where].shape)
        y = np.pad(y, [(0, 0), (0, 0), (0, extra[0]), (0, extra[1])])
        return y[:, :, top : y.shape[2] - bottom, left : y.shape[3] - right]

    attrs |= {"groups": groups, "output_padding": extra, **type_attrs}
    w = draw.array([groups * inputs, outputs, *taps], b)
    return in_layout(draw, Case(oracle, [x, w], attrs, [result]))


@cases("conv2d_winograd")
def conv2d_winograd(draw):
    """The weights are given plain, and test_operators.py transforms them."""
    dtype, channels = draw.dtype(["float32"]), draw.pick([1, 3, 8])
    x = draw.array([draw.between(1, 2), channels, *draw.several(2, 3, 13)], dtype)
    w = draw.array([draw.pick([1, 4, 5]), channels, 3, 3], dtype)
    attrs = {"tile_size": draw.pick([2, 4, 6]), "padding": draw.several(4, 0, 2)}
    # The transforms amplify rounding, by more for a larger tile.
    case = Case(
        lambda x, w: convolve(x, w, [1, 1], attrs["padding"], [1, 1]), [x, w], attrs, slack=5
    )
    return in_layout(draw, case)


@cases("deformable_conv2d")
def deformable_conv2d(draw):
    sizes, taps, attrs = random_window(draw)
    groups, moved, dtype = draw.between(1, 2), draw.between(1, 2), draw.dtype(["float32"])
    x = draw.array([draw.between(1, 2), 4, *sizes], dtype)
    w = draw.array([6, 4 // groups, *taps], dtype)
    pixels = convolve(x, w, groups=groups, **attrs).shape[2:]

    def oracle(x, offset, w):
        offset = offset.reshape(len(x), moved, *taps, 2, *pixels)
        starts = np.indices(pixels) * np.reshape(attrs["strides"], (2, 1, 1))
        y = np.zeros([len(x), 6, *pixels])
        for n, c, *tap in np.ndindex(len(x), 4, *taps):
            shift = np.array(tap) * attrs["dilation"] - attrs["padding"][:2]
            at = starts + shift.reshape(2, 1, 1) + offset[(n, c * moved // 4, *tap)]
            sample = scipy.ndimage.map_coordinates(x[n, c], at, order=1, mode="grid-constant")
            group, within = divmod(c, 4 // groups)
            outputs = slice(group * 6 // groups, (group + 1) * 6 // groups)
            y[n, outputs] += w[(outputs, within, *tap)].reshape(-1, 1, 1) * sample
        return y

    offset = draw.array([len(x), 2 * moved * taps[0] * taps[1], *pixels], dtype, -3, 3)
    return Case(oracle, [x, offset, w], {**attrs, "groups": groups, "deformable_groups": moved})


def random_pattern(draw, rows, columns):
    """The indices, in any order within a row, and indptr."""
    density, dtype = draw.pick([0, 0.1, 0.3, 0.6, 1]), draw.pick(["int32", "int64"])
    chosen = [
        draw.rng.permutation(columns)[: draw.rng.binomial(columns, density)] for _ in range(rows)
    ]
    return np.concatenate(chosen).astype(dtype), np.cumsum([0, *map(len, chosen)]).astype(dtype)


@cases("sparse_dense")
def sparse_dense(draw):
    block, dtype = (
        draw.pick([(), (), (1, 1), (4, 1), (2, 3), (16, 1)]),
        draw.dtype([*FLOATS, "int32"]),
    )
    rows, columns = draw.size(), draw.size()
    shape = np.multiply((rows, columns), block or 1)
    indices, indptr = random_pattern(draw, rows, columns)
    form = scipy.sparse.bsr_matrix if block else scipy.sparse.csr_matrix
    x = draw.array([draw.size(), shape[1]], dtype, -9, 9)
    inputs = [x, draw.array([len(indices), *block], dtype, -2, 2), indices, indptr]
    return Case(lambda x, *parts: x @ form(parts, tuple(shape)).toarray().T, inputs)


@cases("sparse_transpose")
def sparse_transpose(draw):
    size = draw.size()
    indices, indptr = random_pattern(draw, size, size)

    def oracle(*parts):
        matrix = scipy.sparse.csr_matrix(parts, (size, size)).T.tocsr().sorted_indices()
        return matrix.data, matrix.indices, matrix.indptr

    inputs = [draw.array(len(indices), draw.dtype()), indices, indptr]
    return Case(oracle, inputs, dtypes=[x.dtype for x in inputs])


def packed(bits, axis, dtype="uint32"):
    octets = np.packbits(np.moveaxis(bits.astype(np.uint8), axis, -1), axis=-1)
    words = np.ascontiguousarray(octets).view(np.dtype(dtype).newbyteorder(">"))
    return np.moveaxis(words, -1, axis).astype(dtype)


@cases("bitpack")
def bitpack(draw):
    word, shape = draw.pick(["uint8", "uint16", "uint32", "uint64"]), draw.shape(1, 3)
    axis, bits, bit_axis = draw.axis(len(shape)), draw.between(1, 4), draw.axis(len(shape) + 1)
    shape[axis] = 8 * np.dtype(word).itemsize * draw.between(1, 3)
    return Case(
        lambda x: np.stack([packed(x >> k & 1, axis, word) for k in range(bits)], bit_axis),
        [draw.array(shape, draw.pick(["uint8", "uint32", "int16"]))],
        {"bits": bits, "pack_axis": axis, "bit_axis": bit_axis, "pack_type": word},
        [word],
    )


@cases("binarize_pack")
def binarize_pack(draw):
    shape = draw.shape(1, 3)
    axis = draw.axis(len(shape))
    shape[axis] = 32 * draw.between(1, 3)
    x = draw.array(shape, "int8", -2, 1).astype(draw.dtype([*FLOATS, "int8"]))
    return Case(lambda x: packed(x >= 0, axis), [x], {"axis": axis}, ["uint32"])


@cases("binary_dense")
def binary_dense(draw):
    def signs(words):
        return np.unpackbits(np.ascontiguousarray(words).view(np.uint8), axis=1) * 2.0 - 1

    m, k, n = draw.shape(3, 3)
    inputs = [draw.array([m, k], "uint32"), draw.array([n, k], "uint32")]
    return Case(lambda x, w: signs(x) @ signs(w).T, inputs, dtypes=["float32"])


@cases("bitserial_dense", "bitserial_conv2d")
def bitserial(draw, name):
    data_bits, weight_bits, unipolar = draw.between(1, 4), draw.between(1, 3), draw.flag()
    result, dtype = draw.pick(["int32", "int32", "int16", "int64"]), draw.pick(["uint8", "uint32"])
    attrs = {
        "data_bits": data_bits,
        "weight_bits": weight_bits,
        "unipolar": unipolar,
        "out_dtype": result,
    }

    def values(x, w):
        w = wide(w) % 2**weight_bits
        return wide(x) % 2**data_bits, 2 * w - (2**weight_bits - 1) if unipolar else w

    depth = draw.pick([3, 32, 40, 64])
    if name == "bitserial_dense":
        inputs = [draw.array([draw.size(), depth], dtype) for _ in range(2)]
        return Case(lambda x, w: np.inner(*values(x, w)), inputs, attrs, [result])
    sizes, taps, window = random_window(draw)
    inputs = [draw.array([2, depth, *sizes], dtype), draw.array([draw.size(), depth, *taps], dtype)]
    case = Case(lambda x, w: convolve(*values(x, w), **window), inputs, attrs | window, [result])
    return in_layout(draw, with_kernel_layout(draw, case))
