"""What users see of GPU drivers, whether or not there are any."""

import json
import re

import numpy as np
import pytest

import ferry
from tests.client import models


@pytest.fixture
def no_drivers(tmp_path_factory, monkeypatch):
    """Hides whatever CUDA and OpenCL devices the machine has. List it before `place`."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path_factory.mktemp("vendors")))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)


@pytest.mark.parametrize("kind", ["cuda", "opencl"])
def test_a_kind_with_no_driver_says_so_and_lists_the_devices(no_drivers, place, cli, kind):
    models.save(models.dense())
    np.save("x.npy", models.random(5, 33))
    error = cli("run", "model.onnx", "-i", "x.npy", "--device", kind, status=2).stderr
    # A hub says whose note it is.
    (note,) = re.findall(rf"^note: (?:lab/)?{kind}: .*", error, re.MULTILINE)
    assert "driver" in note
    assert f'no device matches "{kind}"' in error
    assert place in error
    assert note.removeprefix("note: ") in json.loads(cli("devices", "--json").stdout)["notes"]
    # A hub's table leaves out each machine's details.
    assert (note in cli("devices").stdout) == note.startswith(f"note: {kind}")


def test_devices_lists_opencl_with_its_driver(cli, place):
    devices = json.loads(cli("devices", "--json").stdout)["devices"]
    device = next(each for each in devices if each["kind"] == "opencl")
    assert (device["id"], device["target"]) == (place.replace("cpu", "opencl"), "opencl")
    assert device["driver"]


def test_opencl_runs_in_a_process_that_holds_the_compiler(place):
    """PoCL brings an LLVM of its own."""
    model = models.dense().SerializeToString()
    feeds = {"x": models.random(5, 33)}
    (expected,) = ferry.Session(model).run(None, feeds)
    (actual,) = ferry.Session(model, device="opencl").run(None, feeds)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def test_a_command_for_the_cpu_opens_no_gpu_driver(cli, monkeypatch):
    models.save(models.dense())
    np.save("x.npy", models.random(5, 33))
    monkeypatch.setenv("LD_DEBUG", "files")
    drivers = ["libcuda.so.1", "libOpenCL.so.1", "libvulkan.so.1"]
    for command, opened in [(["run", "model.onnx", "-i", "x.npy"], []), (["devices"], drivers)]:
        log = cli(*command).stderr
        assert [driver for driver in drivers if driver in log] == opened
