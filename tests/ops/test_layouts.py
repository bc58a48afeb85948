"""A network gets the same kernels whatever layout it is written in."""

import re

import numpy as np
import pytest

import ferry
from benchmarks import layouts
from ferry import ops

SMALL = {"size": 33, "widths": (8, 16)}


def convolutions(kernels):
    return [re.sub(r"^k\d+_", "", name) for name in kernels if "_conv" in name]


@pytest.fixture(scope="module")
def channels_first():
    return ferry.compile(layouts.resnet("NCHW", **SMALL))


@pytest.mark.parametrize("name", layouts.LAYOUTS)
def test_a_resnet_has_no_transform_between_its_convolutions(name, channels_first):
    module = ferry.compile(layouts.resnet(name, **SMALL))
    kernels, usual = layouts.kernels_of(module), layouts.kernels_of(channels_first)
    assert layouts.transforms_between_convolutions(kernels) == []
    assert len(convolutions(kernels)) == len(convolutions(usual)) == 10
    assert len(kernels) <= len(usual)
    (got,) = ferry.Session(module).run(None, {"image": layouts.image_in(name, 33)})
    (want,) = ferry.Session(channels_first).run(None, {"image": layouts.image_in("NCHW", 33)})
    np.testing.assert_allclose(got, want, atol=1e-5)


def pad_rows(x, layout):
    widths = [int(axis == "H") for axis in re.findall(r"\d*[A-Za-z]", layout)]
    return ops.pad(x, pads=widths * 2, mode="reflect")


ONES = np.ones(16, np.float32)
FOLLOWERS = {
    "pad": pad_rows,
    "avg_pool": lambda x, layout: ops.avg_pool(x, [2, 2], layout=layout),
    "adaptive_max_pool": lambda x, layout: ops.adaptive_max_pool(x, [4, 3], layout),
    "group_norm": lambda x, layout: ops.group_norm(x, ONES, ONES, groups=4, layout=layout),
    "instance_norm": lambda x, layout: ops.instance_norm(x, ONES, ONES, layout=layout),
    "upsampling": lambda x, layout: ops.upsampling(x, 2, 2, "bilinear", layout=layout),
    "excitation": lambda x, layout: x * ops.sigmoid(ops.global_avg_pool(x, layout)),
    "concat": lambda x, layout: ops.concat(x, ops.relu(x), axis=layout.index("W")),
}


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "HWCN", "NCHW4c", "NCHW16c"])
@pytest.mark.parametrize("follower", FOLLOWERS)
def test_an_operator_follows_the_convolution_before_it(follower, layout):
    graph, w = ferry.Graph(), np.ones((16, 16, 3, 3), np.float32)
    x = ops.conv2d(graph.input("x", ["n", 16, 9, 11]), w, out_layout=layout)
    graph.output("y", ops.conv2d(FOLLOWERS[follower](x, layout), w, layout=layout))
    kernels = layouts.kernels_of(ferry.compile(graph))
    assert layouts.transforms_between_convolutions(kernels) == []
