"""A lab whose boards and laptops accept no connection, and whose cables get cut.

The limits in seconds here are promises of the protocol's timers, not measures of speed.
"""

import signal
import time

import numpy as np
import pytest

from tests.client import models
from tests.server.lab import eventually
from tests.server.network import HUB, Network


class Site:
    def __init__(self, lab):
        self.lab = lab
        self.network = Network(lab)
        lab.init(HUB)
        lab.address = f"{HUB}:7070"
        self.hub = self.start_hub()
        self.laptop = self.network.add()
        lab.client_prefix = self.laptop.prefix
        self.boards = {name: self.network.add() for name in "ab"}
        self.agents = [lab.join(name, prefix=board.prefix) for name, board in self.boards.items()]

    def start_hub(self):
        return self.lab.start_hub(prefix=self.network.hub.prefix)

    def start(self, *arguments, **environment):
        return self.lab.start(*self.laptop.prefix, "ferry", *arguments, **environment)

    def ferry(self, *arguments, status=0, **environment):
        client = self.start(*arguments, **environment)
        assert client.wait(120) == status, client.log
        return client


@pytest.fixture
def site(lab, cli):
    models.save(models.dense())
    np.save("x.npy", models.random(5, 33))
    return Site(lab)


def test_every_command_works_with_agents_that_listen_on_no_port(lab, site):
    for board in site.boards.values():
        assert board.run("ss", "--no-header", "--listening", "--tcp", "--udp") == ""
    assert list(lab.devices()) == ["a/cpu:0", "b/cpu:0"]
    ran = site.ferry("run", "model.onnx", "-i", "x.npy", "--device", "b", "--check", "-o", "y.npy")
    assert "ran on b/cpu:0" in ran.output
    models.assert_dense(np.load("y.npy"), np.load("x.npy"))
    rows = lab.ask("bench", "model.onnx", "-i", "x.npy", "--device", "all", "--runs", "5")[
        "results"
    ]
    assert [(row["device"], len(row["samples_ms"])) for row in rows] == [
        ("a/cpu:0", 5),
        ("b/cpu:0", 5),
    ]
    assert len(lab.ask("history")["results"]) == 2

    client = lab.occupy("--device", "a")
    site.ferry("cancel", lab.jobs()[0]["id"])
    assert client.wait() == 1
    site.ferry("token", "revoke", lab.token("user")[0])
    site.agents[1].stop()
    eventually(lambda: not lab.devices()["b/cpu:0"]["online"])
    site.ferry("forget", "b")
    assert list(lab.devices()) == ["a/cpu:0"]
    plain = site.ferry("devices", status=2, FERRY_TLS_CA="")
    assert "refusing to send a token" in plain.log


def test_after_a_kill_of_the_hub_agents_are_back_in_10_s_and_no_result_is_missing(lab, site):
    loop = """for i in $(seq 200); do
        ferry bench model.onnx -i x.npy --device all --runs 5 --label run-$i >/dev/null || exit
        echo run-$i
    done"""
    client = lab.start(*site.laptop.prefix, "sh", "-c", loop)
    acknowledged = ["run-" + client.expect("run-") for _ in range(3)]
    site.hub.stop(signal.SIGKILL)
    assert client.wait() != 0
    acknowledged += client.output.split()

    site.start_hub()
    end = time.monotonic() + 10
    for agent in site.agents:
        agent.expect("joined ", seconds=max(end - time.monotonic(), 0))
    kept = {(row["label"], row["device"]) for row in lab.ask("history")["results"]}
    assert kept >= {(label, f"{name}/cpu:0") for label in acknowledged for name in "ab"}


def test_a_cut_link_ends_the_call_with_a_clear_error_in_15_s(lab, site):
    other_laptop = site.network.add()
    behind_the_hub = lab.occupy("--device", "a")
    lab.client_prefix = other_laptop.prefix
    before_the_hub = lab.occupy("--device", "b")
    lab.client_prefix = site.laptop.prefix

    site.boards["a"].cut()
    other_laptop.cut()
    end = time.monotonic() + 15
    for client in (behind_the_hub, before_the_hub):
        assert client.wait(seconds=end - time.monotonic()) == 1
    assert "the hub lost its link to agent a" in behind_the_hub.log
    assert f"lost the link to {HUB}:7070" in before_the_hub.log

    site.boards["a"].filter()
    site.agents[0].expect("joined ")
    for name in "ab":
        site.ferry("run", "model.onnx", "-i", "x.npy", "--device", name, "--queue-timeout", "5")


def test_an_upload_that_is_cut_halfway_resumes(lab, site):
    size = 32 * 2**20
    weight, vector = models.random(size // 4), ("float32", [size // 4])
    nodes = [models.helper.make_node("Add", ["x", "weight"], ["y"])]
    models.save(models.model(nodes, {"x": ("float32", [1])}, {"y": vector}, {"weight": weight}))
    np.save("x.npy", np.ones(1, np.float32))
    np.save("y.npy", weight + 1)
    run = ("run", "model.onnx", "-i", "x.npy", "--device", "a", "--expect", "y.npy")
    board = site.boards["a"]

    def cut_at_half(machine, direction, folder):
        machine.filter(f"{direction} quota over {size // 2} bytes drop")
        client = site.start(*run)
        eventually(
            lambda: any(f.stat().st_size > size * 0.4 for f in folder.glob("blobs-0/*.part"))
        )
        return client

    # First between the laptop and the hub, which a power cut then restarts.
    client = cut_at_half(site.laptop, "output", lab.data)
    site.hub.stop(signal.SIGKILL)
    client.stop(signal.SIGKILL)
    site.start_hub()
    site.agents[0].expect("joined ")

    # Then between the hub and the board. Neither link lets more than 62% by the second time.
    most = int(size * 0.62)
    site.laptop.filter(f"output quota over {most} bytes drop")
    client = cut_at_half(board, "input", lab.folder / "a")
    assert client.wait() == 1
    assert "the hub lost its link to agent a" in client.log
    board.filter(f"input quota over {most} bytes drop")
    site.agents[0].expect("joined ")
    assert "uploaded 0 B" in site.ferry(*run).output
    assert not list(lab.folder.rglob("*.part"))
