"""`ferry-agent run`, and the agent's choice of cores."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.client import models


@pytest.fixture
def run(cli):
    """Writes model.ferry and x.npy, and runs `ferry-agent run`."""
    cli("compile", models.save(models.dense()), "--target", "host", "--target", "opencl")
    np.save("x.npy", models.random(5, 33))

    def call(arguments, status=0):
        command = ["ferry-agent", "run", *arguments.split()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == status, result.stderr
        return result

    return call


@pytest.mark.parametrize("flags", ["-i x.npy", "-i x=x.pb", "-i x.npy --device opencl"])
def test_it_saves_the_outputs(run, flags):
    x = np.load("x.npy")
    onnx.save_tensor(onnx.numpy_helper.from_array(x), "x.pb")
    assert "wrote out.npz" in run(f"model.ferry {flags} -o out.npz").stdout
    models.assert_dense(np.load("out.npz")["y"], x)


def test_it_converts_an_input_with_a_note(run):
    x = np.load("x.npy")
    np.save("x.npy", x.astype("float64"))
    assert "from float64 to float32" in run("model.ferry -i x.npy -o out.npz").stderr
    models.assert_dense(np.load("out.npz")["y"], x)


def test_it_times_made_up_inputs(run):
    result = run("model.ferry --runs 7 --dim batch=3 --threads 1")
    assert "float32[3,17]" in result.stdout
    assert "1 thread)" in result.stdout
    assert "7 samples" in result.stdout
    assert 'made up seeded values for input "x"' in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "MODULE"),
        ("model.onnx -i x.npy -o out.npz", "ferry compile"),
        ("model.ferry -o out.npz", "missing input"),
        ("model.ferry --runs 2", "--dim batch=N"),
        ("model.ferry --runs 0", "--runs"),
        ("model.ferry -i x.npy --dim batch=4 -o out.npz", "[4,33]"),
        ("model.ferry -i x.npy --cores 9999", "no core 9999"),
        ("model.ferry -i x.npy --device cpu:3", "local/cpu:0"),
        ("model.ferry -i x.npy -o model.ferry", "the model itself"),
    ],
)
def test_bad_usage_names_its_cause_and_writes_nothing(run, arguments, message):
    assert message in run(arguments, status=2).stderr
    assert not Path("out.npz").exists()


def test_a_list_may_name_a_core_that_the_process_was_not_given(run):
    first, *_, last = map(str, sorted(os.sched_getaffinity(0)) * 2)
    command = ["ferry-agent", "run", "model.ferry", "-i", "x.npy", "--cores", last]
    assert "1 thread" in subprocess.check_output(["taskset", "-c", first, *command], text=True)


def test_an_agent_keeps_to_the_cores_that_it_is_given(cli, start_agent):
    allowed = sorted(os.sched_getaffinity(0))
    server = ["--server", start_agent(flags=["--cores", str(allowed[-1])]).address]
    cpu = json.loads(cli("devices", "--json", *server).stdout)["devices"][0]["cpu"]
    assert (cpu["cores"], cpu["core_ids"]) == (1, allowed[-1:])
    assert {i for cluster in cpu["clusters"] for i in cluster["ids"]} >= set(allowed)
    assert f"1 thread on {allowed[-1]}" in cli("devices", *server).stdout
