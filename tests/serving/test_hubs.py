"""Several hubs on one PostgreSQL database, with one fleet."""

import contextlib
import itertools
import json
import re
import select
import signal
import socket
import subprocess
import threading

import numpy as np
import pytest

from tests.client import models
from tests.server.lab import NO_GPUS, eventually
from tests.server.web import HTTP
from tests.serving import postgres
from tests.serving.clients import (
    crowd_at,
    curl,
    grpc_client,
    infer,
    publish,
    refusal,
    scaler,
    states,
)

ONE = {"x": np.ones((1, 1), np.float32)}


@pytest.fixture(scope="module")
def installation():
    with postgres.installed() as server:
        yield server


@pytest.fixture
def server(installation, monkeypatch):
    """It runs, with an empty database that is FERRY_DATABASE."""
    monkeypatch.setenv("FERRY_DATABASE", installation.new_database())
    installation.start()
    yield installation
    installation.stop()


def start_hub(lab, name, address="127.0.0.1:0"):
    lab.address, lab.data = address, lab.folder / name
    return lab.start_hub()


@pytest.fixture
def hubs(server, lab):
    """Two, with the agents "a" and "b" in both. The second is FERRY_SERVER."""
    hubs = [start_hub(lab, "first"), start_hub(lab, "second")]
    for name in "ab":
        lab.join(name, "--join", hubs[0].address).expect("joined ")
    return hubs


def factor_at(hub):
    with grpc_client(hub.address) as client:
        return infer(client, "m", ONE).as_numpy("y").item()


@contextlib.contextmanager
def balancer(*addresses):
    """Gives each connection to the next hub that takes it. Yields its own address."""
    turns = itertools.cycle(addresses)

    def carry(client):
        with client, contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for address in [next(turns), *addresses]:
                with contextlib.suppress(OSError):
                    hub = stack.enter_context(socket.create_connection(address.split(":")))
                    # A killed hub's port may outlast its connections. A live hub speaks first.
                    if hub.recv(1, socket.MSG_PEEK):
                        break
            other = {client: hub, hub: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[source].sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=carry, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def test_a_change_at_one_hub_holds_at_all_once_it_returns(lab, hubs, cli):
    first, second = hubs
    publish(cli, scaler(2))
    assert factor_at(first) == 2
    publish(cli, scaler(3), "m", "--server", first.address)
    assert factor_at(second) == 3
    cli("rollback", "m")
    assert factor_at(first) == 2
    cli("drain", "a")
    assert states(lab, "m", "--server", first.address) == {"a/cpu:0": "unable", "b/cpu:0": "ready"}
    cli("unpublish", "m")
    assert refusal(factor_at, first)[0] == "NOT_FOUND"


def test_hubs_share_the_history_and_its_baselines(lab, hubs, cli):
    weight = models.random(33, 17 * 1024)
    model = models.dense(weight)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    bench = ("bench", models.save(model), "--dim", "batch=1", "--device", "a", "--runs", "20")
    (made,) = lab.ask(*bench, "--label", "mäin'; --")["results"]
    at_first = ("--server", hubs[0].address)
    (kept,) = lab.ask("history", *at_first)["results"]
    assert (kept["label"], kept["median_ms"]) == ("mäin'; --", made["median_ms"])
    cli(*bench, *at_first, "--baseline", "mäin'; --", "--max-slowdown", "10000")
    assert len(lab.ask("history", "--model", "model.onnx")["results"]) == 2


def test_killing_one_of_two_hubs_fails_only_the_calls_that_were_on_it(lab, hubs, cli):
    first, second = hubs
    publish(cli, scaler(2))
    with (
        balancer(first.address, second.address) as balanced,
        crowd_at(balanced, balanced, balanced, second.address, factors={1: 2, 2: 3}) as crowd,
    ):
        crowd.go_on()
        assert lab.ask("models", "--server", first.address)["models"][0]["succeeded"] > 0
        first.stop(signal.SIGKILL)
        crowd.go_on()
        publish(cli, scaler(3), "m", "--server", balanced)
        crowd.go_on()
        assert {version for version, _ in crowd.go_on()} == {2}
    failed = [number for number, _ in crowd.failures]
    assert len(failed) == len(set(failed)) <= 24
    assert all(number % 4 != 3 for number in failed)
    assert {error.status() for _, error in crowd.failures} == {"StatusCode.UNAVAILABLE"}
    assert factor_at(start_hub(lab, "third", first.address)) == 3


def test_inference_goes_on_while_the_database_is_away(server, hubs, cli):
    publish(cli, scaler(2))
    server.stop()
    error = publish(cli, scaler(3), status=1).stderr
    assert "cannot reach the database" in error
    assert [factor_at(hub) for hub in hubs] == [2, 2]
    server.start()
    publish(cli, scaler(3))
    assert [factor_at(hub) for hub in hubs] == [3, 3]
    assert "hush" not in error + hubs[0].log


def test_an_agent_joins_each_address_of_a_name_and_tokens_are_shared(server, lab, cli):
    lab.init("hubs.test")
    port = postgres.free_port()
    (lab.folder / "hosts").write_text("127.0.0.1 hubs.test\n")
    lab.address = f"127.0.0.1:{port}"
    lab.start_hub()
    lab.address = f"127.0.0.2:{port}"
    lab.start_hub()
    agent = lab.start(
        *["ferry-agent", "--join-all", f"hubs.test:{port}", "--cache-dir", lab.folder / "a"],
        FERRY_TOKEN=lab.agent_token,
        LD_PRELOAD="libnss_wrapper.so",
        NSS_WRAPPER_DISABLE_DEEPBIND="1",  # A sanitizer refuses that.
        NSS_WRAPPER_HOSTS=str(lab.folder / "hosts"),
        **NO_GPUS,
    )
    assert agent.expect("joined ") == f"127.0.0.1:{port}"
    (lab.folder / "new").write_text("127.0.0.1 hubs.test\n127.0.0.2 hubs.test\n")
    (lab.folder / "new").rename(lab.folder / "hosts")
    assert agent.expect("joined ") == f"127.0.0.2:{port}"

    at_first = ("--server", f"127.0.0.1:{port}")
    tokens = json.loads(cli("token", "list", "--json", *at_first).stdout)["tokens"]
    cli("token", "revoke", next(t["id"] for t in tokens if t["role"] == "agent"), *at_first)
    eventually(lambda: all(re.search("agent .* left", hub.log) for hub in lab.programs[:2]))
    assert agent.stop() == 0


def test_an_agent_can_come_back_while_the_database_is_away(server, lab, cli):
    hub = lab.start_hub(*HTTP)
    agent = lab.join("a")
    publish(cli, scaler(2))
    server.stop()
    agent.stop()
    lab.join("a")
    eventually(lambda: curl(hub, "/v2/models/m/ready")[0] == 200)
    assert factor_at(hub) == 2
    stranger = lab.start_agent("b")
    eventually(lambda: "cannot reach the database" in stranger.log)
    assert "cannot reach a server" not in stranger.log
    metrics = subprocess.check_output(["curl", "-sf", "--noproxy", "*", f"{hub.http}/metrics"])
    assert b'ferry_agents{state="online"} 1' in metrics


def test_hubs_agree_on_a_new_token_and_on_an_agent_that_only_one_has(server, lab, cli):
    lab.init("127.0.0.1")
    first = lab.start_hub()
    lab.join("a")
    lab.address = "127.0.0.1:0"
    lab.start_hub()
    cli("forget", "a")
    (lab.folder / "token").write_text(lab.token("user")[1])
    assert (
        "a/cpu:0"
        in cli("devices", "--server", first.address, "--token-file", lab.folder / "token").stdout
    )


def test_a_hub_that_refuses_does_not_end_an_agent_that_another_has(lab):
    lab.start_hub()
    other = f"127.0.0.1:{postgres.free_port()}"
    agent = lab.join("a", "--join", other)
    flags = ("--listen", other, "--data-dir", lab.folder / "other")
    lab.start("ferry-server", *flags, FERRY_TOKEN="a-secret-that-the-agent-lacks")
    eventually(lambda: "needs a token" in agent.log)
    assert lab.devices()["a/cpu:0"]["online"]


def test_a_wrong_url_is_refused_without_its_password(tmp_path):
    for url, status, words in [
        ("mysql://me:hush@127.0.0.1/db", 2, "must be a URL"),
        ("postgresql://me:hush%zz@127.0.0.1/db", 2, "must be a URL"),
        (f"postgresql://me:hush@127.0.0.1:{postgres.free_port()}/db", 1, "cannot reach"),
    ]:
        command = ["ferry-server", "--listen", "127.0.0.1:0", "--data-dir", tmp_path]
        result = subprocess.run([*command, "--database", url], capture_output=True, text=True)
        assert (result.returncode, words in result.stderr) == (status, True), result.stderr
        assert "hush" not in result.stderr
