"""Times resnet18, written with ferry.ops in several layouts, against itself in NCHW.

It also counts each module's kernels, and those among them that change a layout.
"""

import argparse
import functools
import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ferry
from benchmarks import programs, timing
from ferry import ops

# Of the image, the activations and the kernels. Three channels make no block.
LAYOUTS = {
    "NCHW": ("NCHW", "NCHW", "OIHW"),
    "NHWC": ("NHWC", "NHWC", "HWIO"),
    "HWCN": ("HWCN", "HWCN", "HWOI"),
    "NCHW8c": ("NCHW", "NCHW8c", "OIHW8i8o"),
}

_ROW = "{:<10}{:>9}{:>10}{:>10}{:>12}  {}"


def image_in(name: str, size: int) -> NDArray[Any]:
    image = np.random.default_rng(1).standard_normal((1, 3, size, size), np.float32)
    return np.ascontiguousarray(image.transpose(["NCHW".index(axis) for axis in LAYOUTS[name][0]]))


def resnet(name: str, size: int = 224, widths: Sequence[int] = (64, 128, 256, 512)) -> ferry.Graph:
    """With the same seeded weights in every layout."""
    image_layout, layout, kernel_layout = LAYOUTS[name]
    graph, random = ferry.Graph(), np.random.default_rng(0)

    def weights(*shape: int) -> NDArray[Any]:
        return random.standard_normal(shape, np.float32) * float(np.prod(shape[1:]) ** -0.5)

    def layer(x: ferry.Value, inputs: int, outputs: int, taps: int, stride: int) -> ferry.Value:
        kernel = "OIHW" if inputs == 3 else kernel_layout
        w = ops.layout_transform(weights(outputs, inputs, taps, taps), "OIHW", kernel)
        y = ops.conv2d(
            x,
            w,
            strides=[stride] * 2,
            padding=[taps // 2] * 4,
            layout=image_layout if inputs == 3 else layout,
            kernel_layout=kernel,
            out_layout=layout,
        )
        return ops.scale_shift(y, 1 + weights(outputs) / 8, weights(outputs) / 8, layout)

    x = graph.input("image", image_in(name, size).shape)
    x = ops.relu(layer(x, 3, widths[0], 7, 2))
    x = ops.max_pool(x, [3, 3], strides=[2, 2], padding=[1] * 4, layout=layout)
    channels = widths[0]
    for width in np.repeat(widths, 2).tolist():
        stride = 1 if width == channels else 2
        y = layer(ops.relu(layer(x, channels, width, 3, stride)), width, width, 3, 1)
        x = ops.relu(y + (x if stride == 1 else layer(x, channels, width, 1, stride)))
        channels = width
    features = ops.reshape(ops.global_avg_pool(x, layout), [1, channels])
    graph.output("scores", ops.dense(features, weights(1000, channels), weights(1000)))
    return graph


def kernels_of(module: ferry.Module) -> list[str]:
    """The name of each kernel that the module launches, in order."""
    with tempfile.TemporaryDirectory() as folder:
        module.save(path := Path(folder, "module.ferry"))
        report = subprocess.check_output([programs.find("ferry"), "inspect", path, "--json"])
    return [kernel["name"] for kernel in json.loads(report)["targets"][0]["kernels"]]


def transforms_between_convolutions(kernels: list[str]) -> list[str]:
    convolutions = [i for i, name in enumerate(kernels) if "_conv" in name]
    inside = kernels[convolutions[0] + 1 : convolutions[-1] + 1]
    return [name for name in inside if "transpose" in name]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.layouts", description=__doc__)
    parser.add_argument("--threads", type=timing.count, default=1)
    timing.add_options(parser, turns=9, runs=7)
    args = parser.parse_args()
    modules = {name: ferry.compile(resnet(name)) for name in LAYOUTS}
    calls = [
        functools.partial(
            ferry.Session(module, server="", threads=args.threads).run,
            None,
            {"image": image_in(name, 224)},
        )
        for name, module in modules.items()
    ]
    times = timing.median_ms_in_turns(calls, args.turns, args.runs)
    (reference,) = calls[0]()
    print(
        _ROW.format(
            "layout", "ms", "of NCHW", "kernels", "difference", "transforms between convolutions"
        )
    )
    for (name, module), call, ms in zip(modules.items(), calls, times, strict=True):
        kernels = kernels_of(module)
        difference = np.abs(call()[0] - reference).max() / np.abs(reference).max()
        figures = (f"{ms:.2f}", f"{ms / times[0]:.3f}", len(kernels), f"{difference:.1e}")
        print(_ROW.format(name, *figures, len(transforms_between_convolutions(kernels))))


if __name__ == "__main__":
    main()
