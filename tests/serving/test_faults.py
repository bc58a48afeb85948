"""Agents that die, workers that crash, overload, and benchmarks in the way."""

import http.client
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from tests.client import models
from tests.server.lab import eventually
from tests.serving.clients import (
    crowd_at,
    curl,
    infer,
    inputs_of,
    parameters_of,
    publish,
    refusal,
    scaler,
    states,
)

ONE = {"x": np.ones((1, 1), np.float32)}
# It takes models.slow() a minute or more.
HUGE = {"x": np.zeros((3500, 3500), np.float32)}


def children(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def workers(agent):
    return [worker for spawner in children(agent.process.pid) for worker in children(spawner)]


def running(lab):
    """The one job that has been running for a while, once there is one."""
    return eventually(lambda: [j for j in lab.jobs() if j["seconds"] > 0.3 and not j["place"]])[0]


@pytest.mark.parametrize(
    ("how", "flags"),
    [(signal.SIGKILL, ()), (signal.SIGKILL, ("--max-batch", "8")), (signal.SIGTERM, ())],
)
def test_losing_one_of_two_agents_fails_none_of_32_clients(lab, hub, cli, how, flags):
    lab.join("b")
    publish(cli, scaler(2), "m", *flags)
    with crowd_at(hub.address, factors={1: 2}) as crowd:
        assert set(crowd.go_on()) == {(1, "a/cpu:0"), (1, "b/cpu:0")}
        hub.agent.stop(how)
        crowd.go_on()
        assert set(crowd.go_on()) == {(1, "b/cpu:0")}
        lab.join("a")
        eventually(lambda: (1, "a/cpu:0") in crowd.go_on())
    assert crowd.failures == []


def test_the_only_worker_may_die_and_fail_no_request(hub, cli):
    publish(cli, scaler(2))
    with crowd_at(hub.address, factors={1: 2}) as crowd:
        crowd.go_on()
        os.kill(*workers(hub.agent), signal.SIGKILL)
        crowd.go_on()
    assert crowd.failures == []


def test_a_request_that_has_crashed_two_is_not_given_a_third(lab, hub, client, cli):
    agents = {"a": hub.agent, "b": lab.join("b"), "c": lab.join("c")}
    publish(cli, models.slow())
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(refusal, infer, client, "m", HUGE, client_timeout=60)
        first = running(lab)
        agents.pop(first["device"][0]).stop(signal.SIGKILL)
        eventually(lambda: running(lab)["device"] != first["device"])
        os.kill(*workers(agents[running(lab)["device"][0]]), signal.SIGKILL)
        status, message = outcome.result()
    assert (status, "is not tried again" in message) == ("ABORTED", True)
    eventually(lambda: list(states(lab).values()).count("ready") == 2)
    assert infer(client, "m", ONE).as_numpy("power99").item() == 1


def test_a_run_past_its_timeout_fails_alone(hub, client, cli):
    publish(cli, models.slow(), "m", "--timeout", "0.5")
    assert refusal(infer, client, "m", HUGE)[0] == "DEADLINE_EXCEEDED"
    assert infer(client, "m", ONE).as_numpy("power99").item() == 1


def test_overload_is_refused_at_once_and_waiting_has_a_limit(lab, hub, client, cli):
    publish(cli, models.slow(), "m", "--max-queue", "2")
    body = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 1], "data": [1]}]}
    with ThreadPoolExecutor(8) as pool:
        long = pool.submit(refusal, infer, client, "m", HUGE, client_timeout=60)
        job = running(lab)
        assert (job["user"], job["model"]) == ("serving", "m")
        assert refusal(infer, client, "m", ONE, timeout=1000)[0] == "DEADLINE_EXCEEDED"

        waiting = [pool.submit(infer, client, "m", ONE, client_timeout=60) for _ in range(3)]
        refused = next(as_completed(waiting))
        assert refusal(refused.result)[0] == "RESOURCE_EXHAUSTED"
        status, answer = curl(hub, "/v2/models/m/infer", body=body)
        assert (status, "overloaded" in answer["error"]) == (429, True)
        assert lab.ask("models")["models"][0]["waiting"] == 2

        cli("cancel", job["id"])
        assert long.result()[0] == "CANCELLED"
        assert [w.result().as_numpy("power99").item() for w in waiting if w != refused] == [1, 1]


def test_with_no_agent_left_requests_fail_at_once(lab, hub, client, cli):
    publish(cli, scaler(2))
    hub.agent.stop(signal.SIGKILL)
    status, message = refusal(infer, client, "m", ONE, client_timeout=20)
    assert (status, "no replica" in message) == ("UNAVAILABLE", True)


def test_a_benchmark_stalls_no_request_that_another_replica_could_take(lab, hub, cli):
    lab.join("b")
    publish(cli, scaler(2))
    with crowd_at(hub.address, factors={1: 2, 2: 3}) as crowd:
        crowd.go_on()
        bench = lab.occupy("--device", "a")
        # Each client is answered again, the one whose request went to "a" too.
        crowd.go_on()
        assert set(crowd.go_on()) == {(1, "b/cpu:0")}
        assert "waits behind a benchmark" in publish(cli, scaler(3)).stderr
        bench.stop(signal.SIGKILL)
        eventually(lambda: (2, "a/cpu:0") in crowd.go_on())
    assert crowd.failures == []


def test_the_only_replica_answers_once_the_benchmark_ends(lab, hub, client, cli):
    publish(cli, scaler(2))
    bench = lab.occupy()
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(infer, client, "m", ONE)
        eventually(lambda: any(job["place"] and job["seconds"] > 0.2 for job in lab.jobs()))
        bench.stop(signal.SIGKILL)
        assert parameters_of(answer.result())["queue_time_ns"] > 0.2e9
    assert lab.ask("models")["models"][0]["succeeded"] == 1


def test_a_hub_that_is_stopped_answers_every_request_and_exits(hub, cli):
    publish(cli, scaler(2))
    with crowd_at(hub.address, factors={1: 2}) as crowd:
        crowd.go_on()
        assert hub.stop() == 0
    # gRPC itself cancels a call that arrives as the port closes.
    refusals = {"StatusCode.UNAVAILABLE", "StatusCode.CANCELLED"}
    assert {error.status() for _, error in crowd.failures} <= refusals


def test_a_hub_that_is_stopped_finishes_sending_its_answers(hub, cli):
    publish(cli, outer_product())
    body = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [3000, 1], "data": [1] * 3000}]}
    connection = http.client.HTTPConnection(hub.http)
    connection.request(
        "POST",
        "/v2/models/m/infer",
        json.dumps({**body, "parameters": {"binary_data_output": True}}),
    )
    answer = connection.getresponse()
    hub.process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        hub.process.wait(1.5)
    assert len(answer.read()) > 4 * 3000**2
    connection.close()
    assert hub.wait() == 0


def outer_product():
    nodes = [
        helper.make_node("Transpose", ["x"], ["t"]),
        helper.make_node("Mul", ["x", "t"], ["y"]),
    ]
    return models.model(nodes, {"x": ("float32", ["n", 1])}, {"y": ("float32", None)})


def test_outputs_too_large_to_send_are_refused_before_they_are_made(client, cli):
    publish(cli, outer_product())
    status, message = refusal(infer, client, "m", {"x": np.ones((30000, 1), np.float32)})
    assert (status, "the limit is 1073741824" in message) == ("INVALID_ARGUMENT", True)


def test_time_on_a_device_that_is_lost_does_not_count_as_waiting(lab, hub, client, cli):
    agents = {"a": hub.agent, "b": lab.join("b")}
    publish(cli, models.slow(), "m", "--queue-timeout", "1")
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(refusal, infer, client, "m", HUGE, client_timeout=60)
        eventually(lambda: running(lab)["seconds"] > 1.2)
        lost = running(lab)["device"]
        agents[lost[0]].stop(signal.SIGKILL)
        eventually(lambda: running(lab)["device"] != lost)
        cli("cancel", running(lab)["id"])
        assert outcome.result()[0] == "CANCELLED"


def test_a_long_run_stalls_no_request_that_another_replica_could_take(lab, hub, cli):
    lab.join("b")
    publish(cli, scaler(2))
    np.save("huge.npy", HUGE["x"])
    with crowd_at(hub.address, factors={1: 2}) as crowd:
        crowd.go_on()
        slow = models.save(models.slow(), "slow.onnx")
        lab.start("ferry", "run", slow, "--input", "huge.npy", "--device", "a", "--threads", "1")
        eventually(lambda: any(job["place"] and job["user"] == "serving" for job in lab.jobs()))
        crowd.go_on()
        assert any(job["model"] == "slow.onnx" for job in lab.jobs())
    assert crowd.failures == []


def test_a_call_that_is_cancelled_leaves_the_queue(lab, hub, client, cli):
    def waiting():
        return lab.ask("models")["models"][0]["waiting"]

    publish(cli, scaler(2))
    lab.occupy()
    calls = [client.async_infer("m", inputs_of(ONE), lambda **_: None) for _ in range(3)]
    eventually(lambda: waiting() == 3)
    for call in calls:
        call.cancel()
    eventually(lambda: waiting() == 0, 10)
