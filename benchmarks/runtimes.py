"""How each runtime is made to run an ONNX model on the CPU, in float32, with no tuning.

Each imports its package only when it is called, as several cannot share a process.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.models import Feeds

# Gives the first output.
Runner = Callable[[], NDArray[Any]]


def _program(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


def _with_shapes_of(path: Path, feeds: Feeds) -> Any:
    import onnx

    model = onnx.load(path)
    for port in model.graph.input:
        for dim, size in zip(port.type.tensor_type.shape.dim, feeds[port.name].shape, strict=True):
            dim.dim_value = size
    return model


def _compiled(path: Path, package: str, suffix: str, make: Callable[[Path], None]) -> Path:
    """The file that `make` writes, kept beside the model, as some compilers take minutes."""
    kept = path.with_name(f"{path.stem}.{package}-{metadata.version(package)}{suffix}")
    if not kept.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            make(draft := Path(folder, f"m{suffix}"))
            draft.replace(kept)
    return kept


def tensorferry(path: Path, feeds: Feeds, threads: int) -> Runner:
    import ferry

    session = ferry.Session(path, threads=threads, server="")
    return lambda: session.run(None, feeds)[0]


def onnx_runtime(path: Path, feeds: Feeds, threads: int) -> Runner:
    from benchmarks import peer

    session = peer.session(path, threads)
    return lambda: session.run(None, feeds)[0]


def openvino(path: Path, feeds: Feeds, threads: int) -> Runner:
    # This turns its telemetry off.
    os.environ["CI"] = "true"
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in feeds.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True)[0]


def ncnn_runner(net: Any, path: Path, feeds: Feeds) -> Runner:
    """Loads the model into `net`, whose options are set."""
    import ncnn

    if list(feeds) != ["input"]:
        raise ValueError("it is only set up for models of one image")
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(path, Path(folder, "m.onnx"))
        convert = [_program("pnnx"), "m.onnx", "fp16=0"]
        subprocess.run(convert, cwd=folder, check=True, capture_output=True)
        if net.load_param(f"{folder}/m.ncnn.param") or net.load_model(f"{folder}/m.ncnn.bin"):
            raise ValueError("it cannot load what pnnx made of the model")
    image = feeds["input"][0]

    def run() -> NDArray[Any]:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image))
            return np.array(extractor.extract("out0")[1])[None]

    return run


def ncnn(path: Path, feeds: Feeds, threads: int) -> Runner:
    import ncnn

    net = ncnn.Net()
    net.opt.use_vulkan_compute = False
    net.opt.num_threads = threads
    return ncnn_runner(net, path, feeds)


def iree(path: Path, feeds: Feeds, threads: int) -> Runner:
    import iree.runtime as runtime
    import onnx

    def make(output: Path) -> None:
        source, imported = output.with_suffix(".onnx"), output.with_suffix(".mlir")
        onnx.save(_with_shapes_of(path, feeds), source)
        flags = [
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
            "--iree-llvmcpu-target-cpu=host",
            "--iree-opt-level=O3",
            "--iree-opt-data-tiling",
            "--iree-llvmcpu-stack-allocation-limit=131072",
        ]
        for command in (
            [_program("iree-import-onnx"), source, "-o", imported],
            [_program("iree-compile"), imported, *flags, "-o", output],
        ):
            subprocess.run(list(map(str, command)), check=True, capture_output=True)

    compiled = _compiled(path, "iree-base-compiler", ".vmfb", make)
    runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    module = runtime.load_vm_flatbuffer_file(
        str(compiled), driver="local-sync" if threads == 1 else "local-task"
    )
    return lambda: module["main_graph"](*feeds.values()).to_host()


def tvm(path: Path, feeds: Feeds, threads: int) -> Runner:
    os.environ["TVM_NUM_THREADS"] = str(threads)
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    def make(output: Path) -> None:
        module = from_onnx(_with_shapes_of(path, feeds))
        module = relax.transform.DecomposeOpsForInference()(module)
        cpu = tvm.target.codegen.llvm_get_system_cpu()
        target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": os.cpu_count()})
        with target:
            module = relax.get_pipeline("zero")(module)
        tvm.compile(module, target).export_library(str(output))

    library = tvm.runtime.load_module(str(_compiled(path, "apache-tvm", ".so", make)))
    machine = relax.VirtualMachine(library, tvm.cpu())
    inputs = [tvm.runtime.tensor(array) for array in feeds.values()]
    return lambda: machine["main"](*inputs).numpy()


class Runtime(NamedTuple):
    package: str
    open: Callable[[Path, Feeds, int], Runner]


OURS = "TensorFerry"
PEERS = {
    "ONNX Runtime": Runtime("onnxruntime", onnx_runtime),
    "OpenVINO": Runtime("openvino", openvino),
    "ncnn": Runtime("ncnn", ncnn),
    "IREE": Runtime("iree-base-compiler", iree),
    "TVM": Runtime("apache-tvm", tvm),
}
