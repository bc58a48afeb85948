"""`ferry profile` and Session.profile(). No test here depends on how long anything takes."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import ferry
from tests.client import models


def layers():
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"], "<first>"),
        helper.make_node("Softmax", ["h"], ["y"], "second"),
    ]
    ports = {"x": ("float32", ["batch", 48])}, {"y": ("float32", None)}
    return models.save(models.model(nodes, *ports, {"w": models.random(48, 80)}))


@pytest.mark.parametrize("device", ["cpu", "vulkan", "opencl"])
def test_each_kernel_is_rated_under_its_nodes(cli, device):
    flags = ("--dim", "batch=7", "--device", device, "--runs", "3", "--trace", "trace.json")
    result = cli("profile", layers(), *flags, "--json")
    profile = json.loads(result.stdout)
    assert "made up" in result.stderr
    product, softmax = profile["kernels"]
    assert (product["nodes"], softmax["nodes"]) == (["<first>"], ["second"])
    assert product["flops"] == 2 * 7 * 48 * 80
    assert softmax["bytes"] == 2 * 4 * 7 * 80
    assert product["gflops"] == pytest.approx(product["flops"] / product["ms"] / 1e6)
    ceiling = profile["ceiling"]
    shares = {
        "compute": product["gflops"] / ceiling["gflops"],
        "memory": product["gb_per_s"] / ceiling["bandwidths"][0]["gb_per_s"],
    }
    assert product["ceiling_share"] == pytest.approx(max(shares.values()))
    assert product["bound"] == max(shares, key=shares.get)
    assert profile["runs"] == 3 and profile["total_ms"] > 0

    first, second = [
        e for e in json.loads(Path("trace.json").read_text())["traceEvents"] if e["ph"] == "X"
    ]
    assert (first["name"], first["ts"], second["ts"]) == ("<first>", 0, first["dur"])
    assert first["dur"] == pytest.approx(1e3 * product["ms"], abs=1e-3)


def test_a_session_profiles_wherever_it_runs(cli, place):
    profile = ferry.Session(layers()).profile({"x": models.random(3, 48)}, runs=2)
    assert (profile.device, profile.warnings) == (place, [])
    assert [kernel.flops for kernel in profile.kernels] == [2 * 3 * 48 * 80, 3 * 80]


def test_the_table_names_the_nodes_and_a_trace_never_replaces_the_model(cli):
    path = layers()
    printed = cli("profile", path, "--dim", "batch=7", "--runs", "1").stdout
    assert all(word in printed for word in ["GFLOP/s", "<first>", "second", "ceiling: "])
    cli("profile", path, "--dim", "batch=7", "--trace", path, status=2)
    assert (
        "from 1 to 1000"
        in cli("profile", path, "--dim", "batch=7", "--runs", "5000", status=2).stderr
    )


def test_a_kernel_in_a_loop_is_summed_over_its_trips(cli):
    value = helper.make_tensor_value_info
    body = helper.make_graph(
        [
            helper.make_node("Identity", ["go"], ["again"]),
            helper.make_node("MatMul", ["v", "w"], ["next"], "step"),
        ],
        "body",
        [value("i", 7, []), value("go", 9, []), value("v", 1, [2, 16])],
        [value("again", 9, []), value("next", 1, [2, 16])],
    )
    loop = helper.make_node("Loop", ["trips", "", "x"], ["y"], "loop", body=body)
    inputs = {"trips": ("int64", []), "x": ("float32", [2, 16])}
    model = models.model([loop], inputs, {"y": ("float32", None)}, {"w": models.random(16, 16)})
    profile = ferry.Session(model.SerializeToString()).profile({"trips": np.array(5)}, runs=2)
    (step,) = [kernel for kernel in profile.kernels if "step" in kernel.nodes]
    assert (step.calls, step["flops"]) == (5, 5 * 2 * 2 * 16 * 16)
    control = profile.kernels[-1]
    assert (control.name, control.nodes, control.bound) == ("control", ["loop"], None)
