"""Agents joining and leaving a hub, and modules on their way through it."""

import re
import signal
import sqlite3
from datetime import datetime, timezone

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import ferry
from tests.client import models
from tests.server.lab import NO_PROXY, eventually

X = models.random(5, 33)


def session(device="cpu", weight=models.WEIGHT, **options):
    return ferry.Session(models.dense(weight).SerializeToString(), device, **options)


def assert_serves(running):
    models.assert_dense(running.run(None, {"x": X})[0], X)


def test_devices_shows_versions_and_when_an_offline_agent_was_last_seen(lab, hub, cli):
    gone = lab.join("b", "--label", "board=rpi5")
    assert gone.stop() == 0
    eventually(lambda: not lab.devices()["b/cpu:0"]["online"])
    hub.stop()
    lab.start_hub()
    eventually(lambda: lab.devices()["a/cpu:0"]["online"])

    online, offline = lab.devices().values()
    assert (online["version"], online["last_seen"]) == (ferry.__version__, None)
    assert (offline["version"], offline["labels"]) == (ferry.__version__, {"board": "rpi5"})
    seen = datetime.strptime(offline["last_seen"], "%Y-%m-%dT%H:%M:%S%z")
    assert 0 <= (datetime.now(timezone.utc) - seen).total_seconds() < 120
    assert f"offline, last seen {offline['last_seen']}" in cli("devices").stdout
    with pytest.raises(ferry.Error, match="agent b is offline, and was last seen at") as error:
        session("board=rpi5")
    assert error.value.retryable
    assert session().device == "a/cpu:0"


def test_a_hub_lists_only_the_agents_that_are_asked_for(lab, hub):
    lab.join("b", "--label", "board=rpi5")
    assert lab.join("c", "--label", "board=rpi5").stop() == 0
    eventually(lambda: not lab.devices()["c/cpu:0"]["online"])
    with grpc.insecure_channel(lab.address, NO_PROXY) as channel:
        pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
        request, reply = (
            message_factory.GetMessageClass(pool.FindMessageTypeByName(f"ferry.proto.{name}"))
            for name in ("ListDevicesRequest", "ListDevicesReply")
        )
        call = channel.unary_unary("/ferry.proto.DeviceService/ListDevices")

        def listed(**fields):
            got = reply.FromString(call(request(**fields).SerializeToString()))
            assert got.hub
            assert got.versions.release == ferry.__version__
            return [agent.name for agent in got.agents], [device.id for device in got.devices]

        assert listed() == listed(only="") == (["a", "b", "c"], ["a/cpu:0", "b/cpu:0"])
        assert listed(only="board=rpi5") == (["b", "c"], ["b/cpu:0"])
        assert listed(only="cuda") == listed(only="cpu,") == listed(versions_only=True) == ([], [])


def test_an_empty_hub_says_how_to_add_agents(lab, cli):
    lab.start_hub()
    assert "ferry-agent --join" in cli("devices").stderr
    with pytest.raises(ferry.Error, match="there are no devices"):
        session()


def test_a_module_is_sent_once_for_the_whole_fleet(lab, hub, cli):
    lab.join("b")
    models.save(models.dense())
    np.save("x.npy", X)

    def uploaded(device):
        printed = cli("run", "model.onnx", "-i", "x.npy", "--device", device, "--check").stdout
        return re.search(rf"ran on {device}/cpu:0 .* uploaded (.*)", printed)[1]

    assert uploaded("a") != "0 B"
    assert uploaded("b") == "0 B"


def test_the_cache_keeps_under_max_disk(lab):
    lab.start_hub("--max-disk", "1M")
    lab.join("a")
    nodes = [models.helper.make_node("Add", ["x", "w"], ["y"])]

    def run(size, seed):
        weight, vector = models.random(size, seed=seed), ("float32", [size])
        model = models.model(nodes, {"x": vector}, {"y": vector}, {"w": weight})
        running = ferry.Session(model.SerializeToString())
        np.testing.assert_array_equal(running.run(None, {"x": weight})[0], 2 * weight)
        return running

    # Sessions that stay open hold none of it.
    sessions = [run(100_000, seed) for seed in range(5)]
    assert 400_000 < sum(f.stat().st_size for f in lab.data.glob("blobs-*/*")) <= 2**20
    with pytest.raises(ferry.Error, match=r"holds 1048576; restart .* larger --max-disk"):
        run(300_000, 0)
    del sessions


def test_the_hub_picks_the_least_busy_match(lab, hub):
    lab.join("b", "--label", "shelf=1")
    lab.join("c", "--label", "shelf=1")
    sessions = [session() for _ in range(3)]
    assert sorted(s.device for s in sessions) == ["a/cpu:0", "b/cpu:0", "c/cpu:0"]
    lab.occupy("--device", "b")
    # Idle sessions count for less than one job.
    sessions += [session("shelf=1") for _ in range(3)]
    assert [s.device for s in sessions[3:]] == ["c/cpu:0"] * 3


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("who", ["hub", "agent"])
def test_a_session_outlives_a_restart_between_its_calls(lab, who, how):
    hub, agent = lab.start_hub(), lab.join("a")
    running = session()
    assert_serves(running)
    assert (hub if who == "hub" else agent).stop(how) == (0 if how == signal.SIGTERM else -how)
    if who == "hub":
        lab.start_hub()
        agent.expect("joined ")
    else:
        lab.join("a")
    assert_serves(running)


def test_an_agent_waits_for_a_hub_that_is_not_there_yet(lab):
    lab.start_hub().stop()
    agent = lab.start_agent("a")
    eventually(lambda: "keeps trying" in agent.log)
    lab.start_hub()
    assert agent.expect("joined ") == lab.address
    assert_serves(session())


def test_an_agent_that_dies_in_a_call_is_named(lab):
    lab.start_hub()
    agent = lab.join("a")
    client = lab.occupy()
    agent.stop(signal.SIGKILL)
    assert client.wait() == 1
    # A call that is lost in its first second is made again.
    assert re.search("the hub lost its link to agent a|agent a is offline", client.log)


@pytest.mark.parametrize("who", ["hub", "agent"])
def test_a_drain_lets_a_call_go_on_until_a_second_signal(lab, who):
    daemon = {"hub": lab.start_hub(), "agent": lab.join("a")}[who]
    running = session()
    client = lab.occupy()
    daemon.process.terminate()
    refusal = f"the {who} is shutting down|agent a is offline"
    # A call that came before the signal would wait for the benchmark. A load waits for nothing.
    with pytest.raises(ferry.Error, match=refusal):
        eventually(lambda: session() is None)
    with pytest.raises(ferry.Error, match=refusal):
        assert_serves(running)
    assert client.process.poll() is None
    assert daemon.stop() == 0
    assert client.wait() == 1
    assert re.search(refusal, client.log)


def test_a_name_is_its_agents_until_it_is_forgotten(lab, cli):
    hub, first = lab.start_hub(), lab.join("a")

    def assert_refused():
        other = lab.start_agent("a", folder="other")
        assert other.wait() == 1
        assert 'the name "a" belongs to another agent' in other.log
        assert "ferry forget a" in other.log

    assert_refused()
    assert "agent a is online" in cli("forget", "a", status=1).stderr
    first.stop()
    hub.stop(signal.SIGKILL)
    lab.start_hub()
    assert_refused()
    cli("forget", "a")
    assert lab.devices() == {}
    assert 'no agent "a"' in cli("forget", "a", status=2).stderr
    lab.join("a", folder="other")
    assert lab.start_agent("a").wait() == 1


def test_a_copy_of_an_agent_does_not_displace_it(lab):
    lab.start_hub()
    first = lab.join("a", "--label", "which=first")
    copy = lab.start_agent("a", "--label", "which=copy")
    eventually(lambda: "is online already" in copy.log)
    assert lab.devices()["a/cpu:0"]["labels"] == {"which": "first"}
    first.stop()
    copy.expect("joined ")


def test_joining_an_agent_or_asking_it_to_forget_says_that_it_is_no_hub(lab, agent, cli):
    lab.address = agent.address
    joiner = lab.start_agent("b")
    assert joiner.wait() == 2
    assert "is not a TensorFerry hub" in joiner.log
    assert "only a hub" in cli("forget", "b", "--server", agent.address, status=2).stderr


def test_tensors_around_grpcs_usual_limit_cross_intact_and_larger_than_a_cap_are_refused(lab):
    lab.start_hub()
    lab.join("a", "--max-input-size", "100M")
    port = ("uint8", ["n"])
    copy = models.model(
        [models.helper.make_node("Identity", ["x"], ["y"])], {"x": port}, {"y": port}
    )
    running = ferry.Session(copy.SerializeToString())
    with pytest.raises(ferry.Error, match="need 104857601 bytes, but 104857600 are available"):
        running.run(None, {"x": np.zeros(100 * 2**20 + 1, np.uint8)})
    for size in (2**22 - 1, 2**22, 2**22 + 1, 94_000_000):
        x = np.random.default_rng(size).integers(0, 256, size, np.uint8)
        assert np.array_equal(running.run(None, {"x": x})[0], x)


def test_a_timeout_names_its_limit_stops_the_work_and_spares_the_next_run(lab, place, cli):
    square = ("float32", ["n", "n"])
    nodes = [models.helper.make_node("MatMul", ["x", "x"], ["y"])]
    models.save(models.model(nodes, {"x": square}, {"y": square}))
    np.save("big.npy", np.ones((4096, 4096), np.float32))
    np.save("small.npy", np.eye(3, dtype=np.float32))
    error = cli("run", "model.onnx", "-i", "big.npy", "--timeout", "0.05", status=1).stderr
    assert "50ms" in error and "--timeout" in error
    cli("run", "model.onnx", "-i", "small.npy", "--expect", "small.npy", "--queue-timeout", "0.001")


def test_a_newer_database_is_refused_and_left_alone(lab):
    lab.start_hub().stop()
    with sqlite3.connect(lab.data / "ferry.db") as database:
        database.execute("UPDATE schema_version SET version = 99, release = '99.0.0'")
    hub = lab.start("ferry-server", "--listen", "127.0.0.1:0", "--data-dir", lab.data)
    assert hub.wait() == 1
    assert "schema 99, from TensorFerry 99.0.0" in hub.log and "upgrade" in hub.log
    assert database.execute("SELECT version FROM schema_version").fetchall() == [(99,)]


def test_a_backup_of_a_running_hub_restores_its_tokens_and_names(lab, tmp_path):
    lab.init()
    hub = lab.start_hub()
    lab.join("a").stop()
    backup = lab.start("ferry-server", "backup", tmp_path / "copy.db", "--data-dir", lab.data)
    assert backup.wait() == 0, backup.log
    assert (tmp_path / "copy.db").stat().st_mode & 0o077 == 0
    hub.stop()
    for file in lab.data.glob("ferry.db*"):
        file.unlink()
    (tmp_path / "copy.db").rename(lab.data / "ferry.db")
    lab.start_hub()
    assert list(lab.devices()) == ["a/cpu:0"]
    assert lab.start_agent("a", folder="other").wait() == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--listen HOST:PORT"),
        (["--listen", "7070"], "is not an address"),
        (["--listen", "0.0.0.0:0"], "--insecure"),
        (["--listen", "127.0.0.1:0", "--max-disk", "lots"], "is not a size"),
        (["--listen", "127.0.0.1:0", "--tls-cert", "absent.pem"], "absent.pem"),
        (["init"], "--host"),
        (["init", "--host", "hub:7070"], "with no port"),
        (["init", "--host", "a,DNS:b"], "neither a host's name"),
        (["renew"], "ferry-server init"),
        (["backup", "copy.db"], "no database"),
    ],
)
def test_bad_usage_of_the_hub_exits_2(lab, arguments, message):
    program = lab.start("ferry-server", *arguments)
    assert program.wait() == 2
    assert message in program.log
