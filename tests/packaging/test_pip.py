"""`make test-pip`: what is committed, installed in new environments outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.pip

PROJECT = Path(__file__).parents[2]
# Each brings its own protobuf, ONNX, gRPC or LLVM.
NEIGHBOURS = ["onnx", "onnxruntime", "torch", "grpcio"]
USE = """
import importlib, subprocess, sys
for name in sys.argv[2:]:
    importlib.import_module(name)
import ferry, grpc, numpy as np, onnx, onnxruntime, torch

assert ferry.__file__.startswith(sys.prefix)
command = ["ferry-agent", "--listen", "127.0.0.1:0"]
agent = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
try:
    address = agent.stdout.readline().split()[-1]
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    assert b"cpu" in channel.unary_unary("/ferry.proto.DeviceService/ListDevices")(b"")
    model = onnx.load(sys.argv[1])
    onnx.checker.check_model(model)
    feeds = {"images": (torch.rand(3, 8, 8) @ torch.eye(8)).numpy()}
    (expected,) = onnxruntime.InferenceSession(sys.argv[1]).run(None, feeds)
    for server in ("", address):
        (got,) = ferry.Session(model.SerializeToString(), server=server).run(None, feeds)
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6)
finally:
    agent.terminate()
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_works_beside_its_neighbours(source, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{tmp_path}/venv/bin:/usr/bin:/bin"

    def run(*command):
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    run(sys._base_executable, "-m", "venv", "venv")
    package = f"git+{PROJECT.as_uri()}"
    if source == "wheel":
        run("pip", "wheel", "--no-deps", package)
        (package,) = tmp_path.glob("tensorferry-*.whl")
    run("pip", "install", package)
    model = PROJECT / "examples/digits/digits.onnx"
    run("python", "-c", f"import ferry; ferry.compile({str(model)!r}).save('m.ferry')")
    run("ferry", "bench", "m.ferry", "--dim", "batch=1", "--runs", "3")
    run("ferry-server", "--version")

    run("pip", "install", *NEIGHBOURS)
    names = ["ferry", "onnx", "onnxruntime", "torch", "grpc"]
    for order in (names, reversed(names)):
        run("python", "-c", USE, model, *order)
