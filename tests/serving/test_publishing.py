"""Versions of a model, and where its replicas are."""

import json
import signal
import subprocess

import numpy as np
from onnx import helper

from tests.client import models
from tests.server.lab import eventually
from tests.server.web import HTTP, database
from tests.serving.clients import (
    crowd_at,
    grpc_client,
    infer,
    parameters_of,
    publish,
    refusal,
    replicas,
    scaler,
    states,
)

ONE = {"x": np.ones((1, 1), np.float32)}


def served(client):
    """The version that answers, and its factor."""
    result = infer(client, "m", ONE)
    return int(result.get_response().model_version), result.as_numpy("y").item()


def test_versions_are_kept_rolled_back_and_never_renumbered(lab, client, cli):
    for factor in range(1, 7):
        printed = publish(cli, scaler(10 * factor)).stdout
        assert f"serving m version {factor}" in printed
        assert served(client) == (factor, 10 * factor)
    assert lab.ask("models")["models"][0]["versions"] == [2, 3, 4, 5, 6]
    assert lab.ask("rollback", "m")["version"] == 5
    assert served(client) == (5, 50)
    cli("rollback", "m", "--to", "2")
    assert served(client) == (2, 20)
    assert "no version before 2" in cli("rollback", "m", status=2).stderr
    assert "are 2, 3, 4, 5, 6" in cli("rollback", "m", "--to", "1", status=2).stderr

    cli("unpublish", "m")
    assert refusal(served, client)[0] == "NOT_FOUND"
    assert 'no model "m"' in cli("unpublish", "m", status=2).stderr
    with database(lab) as connection:
        assert connection.execute("SELECT COUNT(*) FROM blob_pieces").fetchone() == (0,)
    publish(cli, scaler(70))
    assert served(client) == (7, 70)


def test_a_rollback_skips_a_version_that_was_itself_rolled_back(lab, client, cli):
    publish(cli, scaler(10))
    for factor in range(2, 8):
        publish(cli, scaler(10 * factor))
        cli("rollback", "m")
        assert served(client) == (1, 10)


def test_no_request_fails_while_versions_change_or_an_agent_drains(lab, hub, cli):
    lab.join("b")
    publish(cli, scaler(2))
    with crowd_at(hub.address, factors={1: 2, 2: 3}) as crowd:
        assert set(crowd.go_on()) == {(1, "a/cpu:0"), (1, "b/cpu:0")}
        publish(cli, scaler(3), "m", "--max-batch", "4")
        crowd.go_on()
        assert {version for version, _ in crowd.go_on()} == {2}
        cli("rollback", "m")
        cli("drain", "a")
        crowd.go_on()
        assert set(crowd.go_on()) == {(1, "b/cpu:0")}
        assert "drained" in replicas(lab)["a/cpu:0"]["reason"]
        cli("drain", "a", "--undo")
        eventually(lambda: (1, "a/cpu:0") in crowd.go_on())
    assert crowd.failures == []
    assert 'no agent "c"' in cli("drain", "c", status=2).stderr
    assert "m has no replica" in cli("drain", "a", "b").stderr


def test_a_version_that_cannot_warm_up_leaves_the_old_one(lab, client, cli):
    publish(cli, scaler(2))
    cli("compile", "m.onnx", "--target", "rpi5", "-o", "arm.ferry")
    error = cli("publish", "arm.ferry", "--name", "m", status=1).stderr
    assert "a/cpu:0 is unable" in error
    assert "what is served has not changed" in error

    np.save("x.npy", models.random(1024, 1024))
    slow = ("--input", "x.npy", "--timeout", "0.05")
    assert "--timeout" in publish(cli, models.slow(), "m", *slow, status=1).stderr
    assert (
        "--wait" in publish(cli, models.slow(), "m", *slow[:2], "--wait", "0.05", status=1).stderr
    )
    nowhere = ("--device", "board=rpi5", "--target", "rpi5")
    assert "is online" in publish(cli, scaler(3), "m", *nowhere, status=1).stderr
    assert served(client) == (1, 2)
    assert lab.ask("models")["models"][0]["versions"] == [1]


def test_devices_that_are_offline_or_come_later_get_replicas(lab, hub, client, cli):
    lab.join("off", "--label", "pool=x", gpus=True).stop()
    eventually(lambda: not lab.devices()["off/cpu:0"]["online"])
    flags = ("--device", "pool=x", "--device", "pool=x,vulkan:0", "--target", "rpi5", "--json")
    done = publish(cli, scaler(2), "m", *flags)
    assert "requests will fail until" in done.stderr
    assert {"vulkan", "aarch64:cortex-a76"} < {*json.loads(done.stdout)["targets"]}
    assert "offline" in replicas(lab)["off/cpu:0"]["reason"]
    assert refusal(served, client)[0] == "UNAVAILABLE"

    lab.join("off", "--label", "pool=x", gpus=True)
    lab.join("new", "--label", "pool=x")
    expected = dict.fromkeys(["new/cpu:0", "off/cpu:0", "off/vulkan:0"], "ready")
    eventually(lambda: states(lab) == expected)
    results = [infer(client, "m", ONE) for _ in range(30)]
    assert {result.as_numpy("y").item() for result in results} == {2}
    assert {parameters_of(result)["device"] for result in results} == set(expected)


def test_a_device_that_cannot_run_it_says_why(lab, hub, cli):
    cli("compile", models.save(scaler(2)), "-o", "cpu.ferry")
    cli("publish", "cpu.ferry", "--name", "m", "--device", "all")
    lab.join("g", gpus=True)
    eventually(lambda: states(lab).get("g/cpu:0") == "ready")
    assert states(lab)["g/vulkan:0"] == "unable"
    assert "unable: g/vulkan:0" in cli("models").stdout
    assert "recompile with --target vulkan" in replicas(lab)["g/vulkan:0"]["reason"]


def test_a_hub_that_was_killed_serves_again_from_its_database_alone(lab, hub, cli):
    publish(cli, scaler(2))
    hub.stop(signal.SIGKILL)
    hub.agent.stop()
    subprocess.run(["rm", "-r", lab.data / "blobs-0", lab.folder / "a/blobs-0"], check=True)
    hub = lab.start_hub(*HTTP)
    probe = ["ferry-server", "probe", "--http", hub.http, "--data-dir", lab.data]
    assert subprocess.run([*probe, "--live"]).returncode == 0
    assert subprocess.run(probe).returncode == 1
    lab.start_agent("a")
    with grpc_client(hub.address) as client:
        # It waits for the agent.
        assert served(client) == (1, 2)
    eventually(lambda: subprocess.run(probe).returncode == 0)
    assert hub.stop() == 0
    assert subprocess.run([*probe, "--live"]).returncode == 1


def test_a_probe_uses_tls_and_a_token(lab, monkeypatch):
    lab.init()
    hub = lab.start_hub(*HTTP)
    probe = ["ferry-server", "probe", "--data-dir", lab.data, "--http"]
    eventually(lambda: subprocess.run([*probe, hub.http]).returncode == 0)
    monkeypatch.setenv("FERRY_TOKEN", "wrong")
    assert subprocess.run([*probe, hub.http]).returncode == 1


def test_an_input_that_decides_a_shape_is_compiled_in(client, cli):
    x = models.random(720)
    np.savez("sample.npz", x=x, shape=np.array([8, 90]))
    publish(cli, models.reshape(), "m", "--input", "sample.npz")
    np.testing.assert_array_equal(infer(client, "m", {"x": x}).as_numpy("y"), x.reshape(8, 90))


def test_an_output_may_have_a_size_that_depends_on_data(client, cli):
    nodes = [helper.make_node("NonZero", ["x"], ["y"])]
    publish(cli, models.model(nodes, {"x": ("float32", ["n"])}, {"y": ("int64", [1, None])}))
    assert infer(client, "m", {"x": np.float32([0, 2, 0, 3])}).as_numpy("y").tolist() == [[1, 3]]


def test_bad_flags_are_refused_by_name(hub, agent, cli):
    models.save(scaler(2))
    for flags, words in [
        *[(["--name", name], "cannot name a model") for name in ["a/b", "..", "stats", "x" * 101]],
        (["--name", "m", "--max-batch", "5000"], "--max-batch must be"),
        (["--name", "m", "--max-delay", "2"], "needs --max-batch"),
        (["--name", "m", "--max-batch", "2", "--max-delay", "soon"], "is not a time"),
        (["--name", "m", "--max-batch", "2", "--max-delay", "1h"], "--max-delay must be"),
        (["--name", "m", "--max-queue", "0"], "--max-queue must be"),
        (["--name", "m", "--device", "nobody"], "a/cpu:0"),
        (["--name", "m", "--server", agent.address], "only a hub serves"),
    ]:
        assert words in cli("publish", "model.onnx", *flags, status=2).stderr


def test_bench_loads_a_served_model(lab, hub, cli):
    publish(cli, models.dense(), "m", "--max-batch", "4", "--max-delay", "5s")
    (result,) = lab.ask(
        "bench", "--served", "m", "--concurrency", "2", "--dim", "batch=4", "--runs", "50"
    )["results"]
    assert (result["requests"], result["failed"], result["devices"]) == (50, 0, {"a/cpu:0": 50})
    assert 0 < result["device_ms"] < result["median_ms"] <= result["p99_ms"] <= result["max_ms"]
    assert result["requests_per_second"] == 50 / result["seconds"]
    assert lab.ask("models")["models"][0]["succeeded"] == 51

    publish(cli, models.dense(), "m", "--max-queue", "1")
    printed = cli("bench", "--served", "m", "--duration", "0.2")
    assert "requests a second" in printed.stdout
    assert 'dimension "batch" is 1' in printed.stderr
    assert (
        "overloaded"
        in cli("bench", "--served", "m", "--concurrency", "32", "--runs", "999", status=1).stderr
    )
    assert 'no model "n"' in cli("bench", "--served", "n", status=2).stderr
    assert "--served" in cli("bench", "m.onnx", "--concurrency", "2", status=2).stderr
