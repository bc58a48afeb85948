"""A wider run, with PyTorch as the oracle of the operators that are defined as its own.

It needs PyTorch, so only `make test-pytorch` runs it.
"""

import numpy as np
import pytest

from tests.ops import harness
from tests.ops.case import Case, channels_first, from_layout, to_layout

pytestmark = pytest.mark.pytorch
CASES_ON = {"cpu": 60, "vulkan": 12, "opencl": 6}


def oracles():
    """By operator, a function of channels-first tensors and the attributes."""
    import torch
    import torch.nn.functional as f
    from torchvision.ops import deform_conv2d

    def padded(x, padding, value=0):
        count = x.dim() - 2
        return f.pad(
            x, [padding[k + end] for k in reversed(range(count)) for end in (0, count)], value=value
        )

    def conv(x, w, strides, padding, dilation, groups, **_):
        return getattr(f, f"conv{x.dim() - 2}d")(
            padded(x, padding), w, None, strides, 0, dilation, groups
        )

    def conv_transpose(x, w, strides, padding, dilation, groups, output_padding, **_):
        y = f.conv_transpose2d(x, w, None, strides, 0, output_padding, groups, dilation)
        return padded(y, [-width for width in padding])

    def deformable(x, offset, w, strides, padding, dilation, **_):
        return deform_conv2d(padded(x, padding), offset, w, None, strides, 0, dilation)

    def pool(kind, x, pool_size, strides, padding, dilation, ceil_mode, count_include_pad):
        count = x.dim() - 2
        if padding[:count] != padding[count:] or (kind == "avg" and max(dilation) > 1):
            return None
        more = (
            {"dilation": dilation}
            if kind == "max"
            else {"count_include_pad": bool(count_include_pad)}
        )
        function = getattr(f, f"{kind}_pool{count}d")
        return function(x, pool_size, strides, padding[:count], ceil_mode=bool(ceil_mode), **more)

    def pool_grad(kind, dy, x, **attrs):
        y = pool(kind, x.requires_grad_(), **attrs)
        return None if y is None else torch.autograd.grad(y, x, dy)[0]

    def upsampling(x, scale_h, scale_w, method, align_corners):
        align = None if method == "nearest" else bool(align_corners)
        return f.interpolate(x.contiguous(), None, (scale_h, scale_w), method, align)

    def norm(function):
        def over_axes(x, *parameters, axes, eps):
            last = list(range(-len(axes), 0))
            moved = x.movedim(axes, last)
            return function(moved, moved.shape[-len(axes) :], *parameters, eps).movedim(last, axes)

        return over_axes

    def adaptive(kind):
        return lambda x, output_size: getattr(f, f"adaptive_{kind}_pool{x.dim() - 2}d")(
            x, output_size
        )

    return {
        "conv": conv,
        "conv2d": conv,
        "conv2d_transpose": conv_transpose,
        "conv2d_winograd": lambda x, w, padding, **_: f.conv2d(padded(x, padding), w),
        "deformable_conv2d": deformable,
        "dense": lambda *inputs, **_: f.linear(*inputs),
        "max_pool": lambda x, **attrs: pool("max", x, **attrs),
        "avg_pool": lambda x, **attrs: pool("avg", x, **attrs),
        "max_pool_grad": lambda dy, x, **attrs: pool_grad("max", dy, x, **attrs),
        "avg_pool_grad": lambda dy, x, **attrs: pool_grad("avg", dy, x, **attrs),
        "adaptive_max_pool": adaptive("max"),
        "adaptive_avg_pool": adaptive("avg"),
        "upsampling": upsampling,
        "softmax": lambda x, axis: f.softmax(x, axis),
        "log_softmax": lambda x, axis: f.log_softmax(x, axis),
        "layer_norm": norm(f.layer_norm),
        "rms_norm": norm(f.rms_norm),
        "group_norm": lambda x, gamma, beta, groups, eps: f.group_norm(x, groups, gamma, beta, eps),
        "instance_norm": lambda x, gamma, beta, eps: f.instance_norm(
            x, weight=gamma, bias=beta, eps=eps
        ),
        "nll_loss": lambda x, target, weight, **attrs: f.nll_loss(
            x, target.long(), weight, **attrs
        ),
    }


def with_pytorch(oracle, case: Case):
    """The result, or None where PyTorch has no such form."""
    import torch

    # Their products wrap, which float64 cannot follow.
    if case.inputs[0].dtype == np.int32:
        return None
    attrs = dict(case.attrs)
    arrays = [x.astype(np.float64) for x in case.inputs]
    layout = attrs.pop("layout", None)
    if layout:
        letters = channels_first(sum(letter.isupper() for letter in layout))
        for k in range(2 if "pool_size" in attrs and len(arrays) == 2 else 1):
            arrays[k] = from_layout(arrays[k], letters, layout)
    if "kernel_layout" in attrs:
        arrays[1] = from_layout(arrays[1], "OIHW", attrs["kernel_layout"])
    y = oracle(*map(torch.tensor, arrays), **attrs)
    if y is None:
        return None
    y = y.detach().numpy()
    y = (
        y
        if np.dtype((case.dtypes or [case.inputs[0].dtype])[0]).kind == "f"
        else y.astype(np.int64)
    )
    return to_layout(y, letters, attrs.get("out_layout", layout)) if layout else y


@pytest.mark.parametrize("device", CASES_ON)
def test_matches_pytorch(device, subtests):
    for name, oracle in oracles().items():
        with subtests.test(name):
            # PyTorch's pools take fewer forms.
            count = CASES_ON[device] * (4 if name.startswith(("max_pool", "avg_pool")) else 1)
            compared = 0
            for case, results in harness.results_of(
                name, device, harness.draws(name, count, "pytorch")
            ):
                if (expected := with_pytorch(oracle, case)) is not None:
                    harness.assert_right(case, results, [expected])
                    compared += 1
            assert compared > 0
