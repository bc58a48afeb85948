"""The x86 client against real ARM agents under qemu-user."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ferry
from benchmarks import emulators
from tests.client import models

SUITE = Path(__file__).parents[2] / "build" / "tests" / "backend_test"
slow = pytest.mark.everything


@pytest.fixture
def x(cli):
    models.save(models.dense())
    np.save("x.npy", models.random(5, 33))
    return np.load("x.npy")


def run_suite(tests="*", **variables):
    command = [SUITE, f"--gtest_filter={tests}/cpu", "--gtest_brief=1"]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:]
    assert "[  PASSED  ] 0 tests" not in result.stdout


@pytest.mark.parametrize(
    ("architecture", "cpu"),
    [
        ("aarch64", "cortex-a53"),
        ("armv7", "cortex-a9"),
        pytest.param("aarch64", "max", marks=slow),
        pytest.param("armv7", "cortex-a15", marks=slow),
    ],
)
def test_the_back_end_suite_passes_through_an_agent(board, architecture, cpu):
    run_suite(FERRY_TEST_SERVER=board(architecture, cpu))


def test_the_integer_kernels_pass_with_sdot_and_i8mm(board):
    run_suite("Integers.*", FERRY_TEST_SERVER=board("aarch64", "max"))


@slow
def test_the_back_end_suite_passes_on_riscv64_through_the_c_api():
    runner = shlex.join(emulators.command("riscv64", "run_module"))
    run_suite(FERRY_TEST_RUNNER=runner, FERRY_TEST_TARGET="riscv64")


@pytest.mark.parametrize(
    ("architecture", "cpu", "target", "features"),
    [
        ("aarch64", "cortex-a53", "aarch64:cortex-a53", "neon"),
        ("aarch64", "cortex-a76", "aarch64:cortex-a76", "neon fullfp16 dotprod"),
        ("aarch64", "max", "aarch64", "neon fullfp16 dotprod i8mm bf16 sve sve2"),
        ("armv7", "cortex-a9", "armv7", "neon vfp3"),
        ("armv7", "cortex-a15", "armv7", "neon vfp3 vfp4 hwdiv-arm"),
    ],
)
def test_an_agent_describes_its_cpu_and_warns_of_its_times(
    cli, x, board, architecture, cpu, target, features
):
    server = ["--server", board(architecture, cpu)]
    (device,) = json.loads(cli("devices", "--json", *server).stdout)["devices"]
    assert (device["target"], device["cpu"]["features"]) == (target, features.split())
    assert device["cpu"]["emulator"].startswith("qemu-")

    assert "emulated" in cli("run", "model.onnx", "-i", "x.npy", "-o", "y.npy", *server).stderr
    models.assert_dense(np.load("y.npy"), x)
    report = cli("bench", "model.onnx", "-i", "x.npy", "--runs", "3", "--json", *server).stdout
    (warning,) = json.loads(report)["results"][0]["warnings"]
    assert "emulated by qemu" in warning


def test_an_a53_refuses_an_a76_module_before_its_weights_are_sent(cli, x, board):
    a53, a76 = board("aarch64", "cortex-a53"), board("aarch64", "cortex-a76")
    cli("compile", "model.onnx", "--target", "aarch64:cortex-a76")
    refusal = cli("run", "model.ferry", "-i", "x.npy", "--server", a53, status=1).stderr
    assert "dotprod" in refusal
    assert "--target aarch64:cortex-a53" in refusal

    cli("compile", "model.onnx", "--target", "rpi3", "--target", "rpi5", "--target", "armv7")
    for server, target in [(a53, "aarch64:cortex-a53"), (a76, "aarch64:cortex-a76")]:
        report = cli(
            "bench", "model.ferry", "-i", "x.npy", "--runs=1", "--json", "--server", server
        )
        (row,) = json.loads(report.stdout)["results"]
        assert row["target"] == target
        # The refusal left the weights unsent.
        (variant,) = [
            each
            for each in json.loads(cli("inspect", "model.ferry", "--json").stdout)["targets"]
            if each["target"] == target
        ]
        assert row["uploaded_bytes"] == variant["code_bytes"] + variant["weight_bytes"]
        models.assert_dense(ferry.Session("model.ferry", server=server).run(None, {"x": x})[0], x)


def test_an_arm_cpu_with_no_neon_is_refused_by_name(cli, x):
    cli("compile", "model.onnx", "--target", "armv7")
    agent = emulators.command("armv7", "ferry-agent", "cortex-a15,neon=off")
    command = [*agent, "run", "model.ferry", "-i", "x.npy"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "needs neon" in result.stderr) == (1, True), result.stderr


def test_32_bits_refuse_what_would_wrap_around(cli, board):
    server = board("armv7", "cortex-a15")
    outputs = "abcde"
    nodes = " ".join(f"%{o} = add(%x, %y)" if o == "a" else f"%{o} = exp(%a)" for o in outputs)
    results = ", ".join(f"{o} = %{o}" for o in outputs)
    graph = f"ferry 1 graph(%x: float32[n,1], %y: float32[m]) {{ {nodes} return {results} }}"
    module = ferry.compile(graph.encode(), "armv7")
    session = ferry.Session(module, server=server)

    def run(n, m):
        return session.run(None, {"x": np.ones((n, 1), "f"), "y": np.ones(m, "f")})

    # One tensor of 4 GiB and 128 KiB; then five of 820 MiB, which also pass 4 GiB by a little.
    for n, m in [(32768, 32769), (32768, 6554)]:
        with pytest.raises(ferry.Error, match="32-bit address space"):
            run(n, m)
    assert run(2, 3)[0].tolist() == [[2, 2, 2]] * 2


def test_32_bits_refuse_a_module_file_past_the_address_space(cli, x):
    cli("compile", "model.onnx", "--target", "armv7")
    # Wrapped around, its size would be the module's own.
    os.truncate("model.ferry", Path("model.ferry").stat().st_size + 2**32)
    command = [*emulators.command("armv7", "ferry-agent"), "run", "model.ferry", "-i", "x.npy"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "32-bit address space" in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize("architecture", ["aarch64", "armv7", pytest.param("x86-64", marks=slow)])
def test_the_one_file_agent_runs_a_module_with_no_network(cli, x, architecture):
    cli("compile", "model.onnx", "--target", "host" if architecture == "x86-64" else architecture)
    np.savez_compressed("in.npz", x=x)
    agent = emulators.command(architecture, "ferry-agent")
    subprocess.run([*agent, "run", "model.ferry", "-i", "in.npz", "-o", "out.npz"], check=True)
    models.assert_dense(np.load("out.npz")["y"], x)


@slow
@pytest.mark.parametrize("kind", ["vulkan", "opencl"])
def test_the_one_file_agent_opens_gpu_drivers(x, start_agent, kind):
    server = start_agent(program=emulators.command("x86-64", "ferry-agent")).address
    models.assert_dense(ferry.Session("model.onnx", kind, server).run(None, {"x": x})[0], x)
