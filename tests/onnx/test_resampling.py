"""Operators that change an image's size or sample it at computed places."""

import numpy as np
import pytest

from tests.onnx.models import (
    assert_matches_onnxruntime,
    assert_matches_reference,
    case,
    floats,
    integers,
    one_node,
    open_sizes,
    parse,
    random,
    run,
    weights,
)

LINE = random(2, 3, 11)
IMAGE = random(2, 3, 7, 9)
VOLUME = random(1, 2, 3, 5, 4)
EMPTY = floats([])
# Coordinates are rounded in float32, and every runtime orders that arithmetic in its own way.
TOLERANCE = 5e-5


def resize(opset, x=IMAGE, *, scales=None, sizes=None, roi=None, transform=None, **attributes):
    if transform:
        attributes["coordinate_transformation_mode"] = transform
    absent = EMPTY if opset == 11 else None
    given = [floats(values) if values else absent for values in (roi, scales)]
    return case("Resize", opset, x, *given, *([sizes] if sizes else []), **attributes)


# One axis grows and the other shrinks, to lengths that are not whole.
MIXED = [1, 1, 1.7, 0.6]
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
CROP = {"transform": "tf_crop_and_resize", "roi": [0, 0, -0.23, 0.3, 1, 1, 0.7, 1.3]}
FIT = {"sizes": [12, 5], "axes": [2, 3]}

RESIZES = [
    case("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 3.0]),
    case("Upsample", 7, IMAGE, scales=[1.0, 1.0, 1.5, 2.0], mode="linear"),
    case("Upsample", 9, IMAGE, floats([1, 1, 2.5, 1.25]), mode="nearest"),
    case("Resize", 10, IMAGE, floats(MIXED), mode="nearest"),
    case("Resize", 10, IMAGE, floats(MIXED), mode="linear"),
    resize(11, scales=[1, 1, 2, 2], transform="asymmetric", nearest_mode="floor"),
    resize(11, sizes=[2, 3, 10, 4], transform="tf_half_pixel_for_nn"),
    resize(11, sizes=[2, 3, 13, 5], mode="linear"),
    *[
        resize(19, scales=MIXED, mode=m, transform=t)
        for m in ("linear", "cubic")
        for t in TRANSFORMS
    ],
    *[
        resize(13, sizes=[2, 3, 13, 4], mode=mode, transform="align_corners")
        for mode in ("nearest", "linear", "cubic")
    ],
    # These scales put coordinates exactly on ties.
    *[resize(13, scales=[1, 1, 4, 2], transform="asymmetric", nearest_mode=n) for n in ROUNDINGS],
    resize(13, sizes=[2, 3, 1, 5], mode="linear", transform="pytorch_half_pixel"),
    resize(13, sizes=[2, 3, 1, 1], mode="linear", transform="align_corners"),
    resize(13, random(1, 2, 1, 1), sizes=[1, 2, 3, 5], mode="cubic"),
    resize(13, scales=[1, 1, 2, 1.5], mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
    resize(13, sizes=[2, 3, 5, 8], mode="linear", extrapolation_value=7.0, **CROP),
    resize(13, sizes=[2, 3, 5, 8], mode="nearest", **CROP),
    resize(13, LINE, scales=[1, 1, 2.3], mode="linear"),
    resize(13, VOLUME, sizes=[1, 2, 5, 3, 7], mode="linear"),
    resize(13, random(1, 5, 7, 3), scales=[1, 2, 1.5, 1], mode="linear"),
    resize(13, scales=[2, 0.7, 1, 3], mode="nearest"),
    resize(13, integers(1, 2, 5, 3), scales=[1, 1, 3, 2], mode="nearest"),
    resize(18, random(1, 2, 17, 23), sizes=[1, 2, 5, 7], mode="linear", antialias=1),
    resize(18, random(1, 2, 17, 23), scales=[1, 1, 0.4, 0.3], mode="cubic", antialias=1),
    resize(18, scales=MIXED, mode="linear", antialias=1),
    resize(18, scales=[1, 1, 0.6, 0.6], mode="cubic", antialias=1, exclude_outside=1),
    resize(18, scales=[0.6, 1.7], axes=[3, 2], mode="linear"),
    resize(18, sizes=[4, 16], axes=[-2, -1], mode="nearest"),
    resize(18, mode="linear", keep_aspect_ratio_policy="not_larger", **FIT),
    resize(18, mode="linear", keep_aspect_ratio_policy="not_smaller", **FIT),
]

# A third of the points lie outside the image.
GRID = random(2, 5, 3, 2)
THETA = random(2, 2, 3)
BOXES = np.array([[0.3, 0.6, 6.2, 5.1], [-2.2, 1.1, 11.4, 8.3], [4.1, 3.2, 4.3, 3.3]], np.float32)
ROIS = (IMAGE, BOXES, np.array([1, 0, 1]))
BINS = {"output_height": 2, "output_width": 3}
POOLED = np.array([[1, 0, 1, 7, 5], [0, 2.6, 0.4, 14, 9], [1, 3, 3, 3, 3]], np.float32)

SAMPLERS = [
    case("GridSample", 16, IMAGE, GRID),
    case("GridSample", 16, IMAGE, GRID, mode="bicubic", align_corners=1),
    case("GridSample", 16, IMAGE, GRID, mode="bilinear", padding_mode="border", align_corners=1),
    case("GridSample", 20, IMAGE, GRID * 3, mode="linear", padding_mode="reflection"),
    case("GridSample", 20, IMAGE, GRID, mode="nearest", padding_mode="zeros"),
    case("GridSample", 20, IMAGE, GRID, mode="nearest", padding_mode="reflection", align_corners=1),
    case("GridSample", 20, IMAGE, GRID, mode="cubic", padding_mode="border"),
    case("GridSample", 20, VOLUME, random(1, 2, 3, 5, 3), mode="linear"),
    case("AffineGrid", 20, THETA, [2, 3, 5, 7]),
    case("AffineGrid", 20, random(1, 3, 4), [1, 1, 2, 3, 5], align_corners=1),
    case("RoiAlign", 10, *ROIS, sampling_ratio=2, **BINS),
    case("RoiAlign", 16, *ROIS, **BINS),
    case("RoiAlign", 16, *ROIS, mode="max", sampling_ratio=2, spatial_scale=0.5, **BINS),
    case("RoiAlign", 16, *ROIS, coordinate_transformation_mode="output_half_pixel", **BINS),
    case("MaxRoiPool", 7, IMAGE, POOLED, pooled_shape=[2, 3]),
    case("MaxRoiPool", 7, IMAGE, POOLED, pooled_shape=[3, 2], spatial_scale=0.5),
]


def transposed(x, *shape, opset=11, bias=False, **attributes):
    biases = [weights(shape[1] * attributes.get("group", 1))] if bias else []
    return case("ConvTranspose", opset, x, weights(*shape), *biases, **attributes)


FOUR = random(1, 4, 5, 7)
UNPOOL = {"kernel_shape": [2, 2], "strides": [2, 2]}
PLACES = np.array([[[[5, 2], [8, 15]], [[16, 23], [29, 26]]]])

WINDOWS = [
    transposed(LINE, 3, 5, 16, strides=[8], pads=[4, 4], bias=True),
    transposed(LINE, 3, 1, 3, group=3, dilations=[2], strides=[3], output_padding=[2]),
    transposed(IMAGE, 3, 17, 2, 2, strides=[2, 2], bias=True, opset=7),
    transposed(IMAGE, 3, 2, 3, 3),
    transposed(IMAGE, 3, 2, 3, 4, strides=[2, 3], pads=[1, 0, 2, 3], output_padding=[1, 2]),
    transposed(IMAGE, 3, 2, 1, 2, strides=[3, 4], bias=True),
    transposed(FOUR, 4, 3, 3, 2, group=2, dilations=[2, 3], strides=[2, 1], bias=True),
    transposed(FOUR, 4, 2, 3, 3, strides=[2, 2], output_shape=[10, 14]),
    transposed(FOUR, 4, 2, 3, 3, strides=[3, 2], output_shape=[16, 16], output_padding=[1, 1]),
    transposed(FOUR, 4, 2, 3, 4, strides=[2, 3], auto_pad="SAME_UPPER"),
    transposed(FOUR, 4, 2, 3, 4, strides=[2, 3], auto_pad="SAME_LOWER"),
    transposed(FOUR, 4, 2, 3, 2, strides=[2, 2], auto_pad="VALID"),
    transposed(VOLUME, 2, 3, 2, 3, 2, strides=[2, 1, 3], pads=[0, 1, 1, 1, 0, 0], bias=True),
    case("ConvTranspose", 22, IMAGE, random(3, 2, 3, 3), random(2), strides=[2, 2]),
    case("Col2Im", 18, random(2, 12, 20), [5, 7], [2, 3]),
    case(
        "Col2Im",
        18,
        random(1, 6, 15),
        [5, 7],
        [2, 3],
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 0, 2],
    ),
    case("Col2Im", 18, random(1, 8, 24), [3, 4, 5], [2, 2, 2]),
    case("MaxUnpool", 9, random(1, 2, 2, 2), PLACES, **UNPOOL),
    case("MaxUnpool", 11, random(1, 2, 2, 2), PLACES, [1, 2, 4, 4], **UNPOOL),
    case("MaxUnpool", 11, random(1, 1, 3), np.array([[[1, 4, 6]]]), kernel_shape=[3], strides=[2]),
    case("LpPool", 7, IMAGE, kernel_shape=[3, 2], pads=[1, 0, 1, 1]),
    case("LpPool", 11, LINE, kernel_shape=[4], strides=[3], p=1, auto_pad="SAME_LOWER"),
    case("LpPool", 18, IMAGE, kernel_shape=[2, 2], strides=[2, 2], dilations=[1, 2], ceil_mode=1),
    case("LpPool", 18, VOLUME, kernel_shape=[2, 3, 2], p=3),
    case("GlobalLpPool", 7, IMAGE, p=3),
]


@pytest.mark.parametrize(("model", "feeds"), RESIZES + SAMPLERS + WINDOWS)
def test_operator_matches_onnxruntime(model, feeds):
    assert_matches_onnxruntime(model, feeds, tolerance=TOLERANCE)


@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        resize(19, LINE, scales=[1, 1, 1.6], mode="cubic"),
        resize(19, sizes=[2, 5, 4, 9], mode="linear"),
        case("DeformConv", 19, FOUR, weights(3, 4, 2, 2), random(1, 8, 4, 6)),
        case(
            "DeformConv",
            19,
            FOUR,
            weights(6, 2, 3, 2),
            random(1, 24, 3, 6),
            weights(6),
            random(1, 12, 3, 6),
            group=2,
            offset_group=2,
            strides=[2, 1],
            dilations=[1, 2],
            pads=[1, 0, 1, 1],
        ),
    ],
)
def test_operator_matches_the_reference(model, feeds):
    assert_matches_reference(model, feeds, tolerance=TOLERANCE)


def test_a_fractional_resize_uses_the_scale_given_not_the_ratio_of_the_sizes():
    x = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
    modes = {"mode": "nearest", "coordinate_transformation_mode": "half_pixel"}
    (y,) = run(*one_node("Resize", 11, x, EMPTY, floats([1, 1, 2.5, 2.5]), **modes))
    sources = [0, 0, 0, 1, 1, 2, 2]
    assert y.tolist() == [[x[0, 0][np.ix_(sources, sources)].tolist()]]


@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        resize(13, scales=[1, 1, 2, 2], transform="asymmetric", nearest_mode="floor"),
        resize(13, scales=[1, 1, 2.5, 0.75], mode="linear"),
        resize(18, sizes=[5, 6], axes=[2, 3], mode="cubic", transform="align_corners"),
        resize(18, sizes=[3, 4], axes=[2, 3], mode="linear", antialias=1),
        transposed(IMAGE, 3, 2, 3, 3, strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]),
    ],
)
def test_one_module_takes_images_of_any_size(model, feeds):
    open_sizes(model, x0={0: "batch", 2: "height", 3: "width"})
    others = [{"x0": random(1, 3, 2, 17)}, {"x0": random(3, 3, 13, 3)}]
    assert_matches_onnxruntime(model, feeds, *others, tolerance=TOLERANCE)


def test_resize_takes_its_sizes_from_an_input():
    model, feeds = one_node("Resize", 13, IMAGE, None, None, np.array([2, 3, 5, 5]), mode="linear")
    other = feeds | {"x3": np.array([2, 3, 17, 1])}
    assert_matches_onnxruntime(model, feeds, other, tolerance=TOLERANCE)


def test_resize_takes_its_scales_from_an_input():
    model, feeds = one_node("Resize", 13, IMAGE, None, np.array(MIXED, np.float32), mode="linear")
    other = feeds | {"x2": np.array([1, 1, 0.5, 3], np.float32)}
    assert_matches_onnxruntime(model, feeds, other, tolerance=TOLERANCE)


def test_roi_align_takes_any_number_of_boxes():
    model, feeds = one_node("RoiAlign", 16, *ROIS, sampling_ratio=2, **BINS)
    open_sizes(model, x1={0: "boxes"}, x2={0: "boxes"})
    fewer = [feeds | {name: feeds[name][:count] for name in ("x1", "x2")} for count in (1, 0)]
    assert_matches_onnxruntime(model, feeds, *fewer, tolerance=TOLERANCE)


@pytest.mark.parametrize("transform", ["asymmetric", "half_pixel"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
def test_a_tie_between_neighbours_goes_the_way_asked_though_the_scale_is_rounded(
    transform, rounding
):
    model = parse(
        f"""(float[N] x, float[M] like) => (float[M] y) {{
            sizes = Shape(like)
            y = Resize<coordinate_transformation_mode="{transform}", nearest_mode="{rounding}">
                (x, "", "", sizes)
        }}"""
    )
    ramps = [np.arange(n, dtype=np.float32) for n in range(1, 60)]
    assert_matches_onnxruntime(model, *({"x": x, "like": like} for x in ramps for like in ramps))
