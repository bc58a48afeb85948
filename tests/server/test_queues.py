"""Turns, places and cancelling, on an agent and through a hub alike."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferry
from tests.client import models
from tests.server.lab import eventually


@pytest.fixture(params=["agent", "hub"])
def server(request, lab, monkeypatch, cli):
    """Its one agent is "lab"."""
    if request.param == "hub":
        lab.start_hub()
        lab.join("lab")
    else:
        monkeypatch.setenv("FERRY_SERVER", request.getfixturevalue("agent").address)
    models.save(models.dense())
    np.save("x.npy", models.random(5, 33))
    yield
    # Or the agent would wait for their calls.
    lab.close()


def test_users_take_turns(lab, server, cli):
    # Each of these holds the machine until it is cancelled.
    users = ["ada", "ada", "ada", "bob", "bob", "cy"]
    clients = [lab.occupy(user=user) for user in users]
    assert [(job["user"], job["place"]) for job in lab.jobs()] == list(
        zip(["ada", "bob", "cy", "ada", "bob", "ada"], range(6), strict=True)
    )
    served = []
    for left in reversed(range(len(users))):
        (running,) = [job for job in lab.jobs() if job["state"] == "running"]
        served.append(running["user"])
        cli("cancel", running["id"])
        eventually(lambda left=left: len(lab.jobs()) == left)
    assert served == ["ada", "bob", "cy", "ada", "bob", "ada"]
    assert [client.wait() for client in clients] == [1] * len(users)


def test_a_waiting_client_sees_its_place_and_who_is_ahead(lab, server, cli):
    first, second = lab.occupy(user="ada"), lab.occupy(user="bob")
    waiting = lab.start("ferry", "run", "model.onnx", "-i", "x.npy", "--check", FERRY_USER="cy")
    ahead = "ada's bench of long.onnx, bob's bench of long.onnx"
    eventually(lambda: f"job lab-3 is waiting at place 2, behind {ahead}" in waiting.log)
    eventually(lambda: "waiting, place 2" in cli("jobs").stdout)
    job = lab.jobs()[2]
    assert job.pop("seconds") > 0
    assert job == {
        "id": "lab-3",
        "device": "lab/cpu:0",
        "user": "cy",
        "kind": "run",
        "model": "model.onnx",
        "state": "waiting",
        "place": 2,
    }

    lab.monkeypatch.setenv("FERRY_USER", "dee")
    cli("cancel", "lab-2")
    assert second.wait() == 1
    assert "job lab-2 was cancelled by dee" in second.log
    eventually(lambda: "at place 1, behind ada's bench of long.onnx\n" in waiting.log)
    assert first.process.poll() is None
    cli("cancel", "lab-1")
    assert waiting.wait() == 0
    eventually(lambda: not lab.jobs())
    assert 'no job "lab-1"' in cli("cancel", "lab-1", status=2).stderr


def test_a_queue_timeout_leaves_the_queue(lab, server, cli):
    lab.occupy()
    error = cli("run", "model.onnx", "-i", "x.npy", "--queue-timeout", "0.2", status=1).stderr
    assert "still busy after 200ms" in error
    eventually(lambda: len(lab.jobs()) == 1)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_client_that_is_killed_or_stopped_frees_its_device_in_15_s(lab, hub, cli, how):
    models.save(models.dense())
    np.save("x.npy", models.random(5, 33))
    lab.occupy().process.send_signal(how)
    cli("run", "model.onnx", "-i", "x.npy", "--queue-timeout", "15")


def test_each_of_many_callers_gets_its_own_answer(lab, hub):
    lab.join("b")
    module = ferry.compile(models.dense().SerializeToString())

    def call(seed):
        session = ferry.Session(module, threads=1)
        for batch in range(1, 6):
            x = models.random(batch, 33, seed=seed)
            models.assert_dense(session.run(None, {"x": x})[0], x)
        return session.device

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(call, range(32))) == {"a/cpu:0", "b/cpu:0"}


def test_jobs_needs_a_server(cli):
    assert "pass --server" in cli("jobs", status=2).stderr
