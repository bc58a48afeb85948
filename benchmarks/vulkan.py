"""Times TensorFerry beside ncnn's Vulkan back end, on the same driver, in float32.

Both are timed from Python, copies included, in alternating turns. A speed above 1 means that
TensorFerry is faster. Each result is first checked against ONNX Runtime's.
"""

import argparse
import os
import sys
from typing import Any

import ncnn

import ferry
from benchmarks import models, peer, programs, runtimes, timing

_MODELS = [m for m in models.TIMED if m.name in ("resnet18", "resnet50", "mobilenet_v2")]
_ROW = "{:<17}{:>16}{:>12}{:>8}"


def describe(selector: str) -> dict[str, Any]:
    for device in programs.devices():
        if device["id"].endswith("/" + selector):
            return device
    sys.exit(f"error: there is no device {selector}; see `ferry devices`")


def ncnn_runner(model: models.Model, device_name: str) -> runtimes.Runner:
    names = [ncnn.get_gpu_info(i).device_name() for i in range(ncnn.get_gpu_count())]
    if device_name not in names:
        sys.exit(f"error: ncnn does not see {device_name}; it sees {names}")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.set_vulkan_device(names.index(device_name))
    return runtimes.ncnn_runner(net, model.path(), model.timed_feeds())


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
