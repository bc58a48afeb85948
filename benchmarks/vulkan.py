"""Times TensorFerry beside ncnn's Vulkan back end, on the same driver, in float32.

Both are timed from Python, copies included, in alternating turns. A speed above 1 means that
TensorFerry is faster. Each result is first checked against ONNX Runtime's.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
from numpy.typing import NDArray

import ferry
from benchmarks import models, peer, programs, timing

_MODELS = [m for m in models.TIMED if m.name in ("resnet18", "resnet50", "mobilenet_v2")]
_ROW = "{:<17}{:>16}{:>12}{:>8}"


def describe(selector: str) -> dict[str, Any]:
    for device in programs.devices():
        if device["id"].endswith("/" + selector):
            return device
    sys.exit(f"error: there is no device {selector}; see `ferry devices`")


def ncnn_runner(model: models.Model, device_name: str) -> Callable[[], NDArray[Any]]:
    names = [ncnn.get_gpu_info(i).device_name() for i in range(ncnn.get_gpu_count())]
    if device_name not in names:
        sys.exit(f"error: ncnn does not see {device_name}; it sees {names}")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.set_vulkan_device(names.index(device_name))
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(model.path(), Path(folder, "m.onnx"))
        convert = [str(Path(sys.executable).with_name("pnnx")), "m.onnx", "fp16=0"]
        subprocess.run(convert, cwd=folder, check=True, capture_output=True)
        net.load_param(f"{folder}/m.ncnn.param")
        net.load_model(f"{folder}/m.ncnn.bin")
    image = model.timed_feeds()["input"][0]

    def run() -> NDArray[Any]:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image))
            return np.array(extractor.extract("out0")[1])[None]

    return run


def compare(model: models.Model, device: dict[str, Any], args: argparse.Namespace) -> None:
    feeds = model.timed_feeds()
    session = ferry.Session(model.path(), device=device["id"])
    runners = {
        "TensorFerry": lambda: session.run(None, feeds)[0],
        "ncnn": ncnn_runner(model, device["name"]),
    }
    expected = peer.session(model.path()).run(None, feeds)[0]
    for name, run in runners.items():
        if peer.relative_difference(run(), expected) > peer.TOLERANCE:
            sys.exit(f"error: {name} and {peer.NAME} disagree on {model.name}")
    ours, theirs = timing.median_ms_in_turns(list(runners.values()), args.turns, args.runs)
    print(
        _ROW.format(model.name, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}"), flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.vulkan", description=__doc__)
    models.add_model_option(parser, _MODELS)
    parser.add_argument("--device", default="vulkan:0", metavar="vulkan:N")
    timing.add_options(parser, turns=2, runs=3)
    args = parser.parse_args()
    # The peer runs here.
    os.environ.pop("FERRY_SERVER", None)

    device = describe(args.device)
    print(f"Beside ncnn {ncnn.__version__}, on {device['name']} with {device['driver']}.")
    if device["software"]:
        print("This is a software driver: its times say nothing of any GPU.")
    print("\n" + _ROW.format("model", "TensorFerry ms", "ncnn ms", "speed"))
    for model in args.models:
        compare(model, device, args)


if __name__ == "__main__":
    try:
        main()
    except ferry.Error as error:
        sys.exit(f"error: {error}")
