"""Tokens and roles, with Python's own gRPC as the caller."""

import re
import signal
import time
from pathlib import Path

import grpc
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import ferry
from tests.client import models
from tests.faults.processes import workers_of
from tests.server.lab import NO_GPUS, NO_PROXY, eventually

ROLES = {"agent", "user", "inference", "admin"}
USERS = {"user", "admin"}
INFERENCE = [
    *["ServerLive", "ServerReady", "ServerMetadata", "RepositoryIndex", "ModelReady"],
    *["ModelMetadata", "ModelConfig", "ModelStatistics", "ModelInfer", "ModelStreamInfer"],
]
OF_AGENTS = {
    "ferry.proto.DeviceService/ListDevices": USERS,
    "ferry.proto.DeviceService/Session": USERS,
    "ferry.proto.DeviceService/ListJobs": USERS,
    "ferry.proto.DeviceService/CancelJob": USERS,
    "ferry.proto.TokenService/CreateToken": {"admin"},
    "ferry.proto.TokenService/ListTokens": {"admin"},
    "ferry.proto.TokenService/RevokeToken": {"admin"},
}
OF_HUBS = {
    **OF_AGENTS,
    "ferry.proto.HubService/Join": {"agent"},
    "ferry.proto.HubService/Attach": {"agent"},
    "ferry.proto.HubService/Forget": {"admin"},
    "ferry.proto.HubService/AddProfile": USERS,
    "ferry.proto.HubService/AddRecord": USERS,
    "ferry.proto.HubService/FindRecords": USERS,
    "ferry.proto.HubService/ReadManifest": USERS,
    "ferry.proto.HubService/ReadBlob": USERS,
    "ferry.proto.ModelService/Publish": USERS,
    "ferry.proto.ModelService/Rollback": USERS,
    "ferry.proto.ModelService/Unpublish": USERS,
    "ferry.proto.ModelService/Drain": {"admin"},
    "ferry.proto.ModelService/ListModels": USERS,
    **{f"inference.GRPCInferenceService/{rpc}": {*USERS, "inference"} for rpc in INFERENCE},
    "grpc.health.v1.Health/Check": ROLES,
    "grpc.health.v1.Health/Watch": ROLES,
    "grpc.reflection.v1.ServerReflection/ServerReflectionInfo": ROLES,
    "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": ROLES,
}


@pytest.fixture(params=["agent", "hub"])
def server(request, lab, monkeypatch):
    """Has TLS and tokens, and one agent. Clients are its admin. Gives its RPCs."""
    lab.init()
    if request.param == "hub":
        lab.restart = lab.start_hub
        lab.server = lab.restart()
        lab.join("a")
        return OF_HUBS

    def start():
        agent = lab.start(
            *[
                "ferry-agent",
                "--listen",
                lab.address,
                "--name",
                "a",
                "--cache-dir",
                lab.folder / "a",
            ],
            *["--tls-cert", lab.data / "tls/hub.pem", "--tls-key", lab.data / "tls/hub.key"],
            FERRY_TOKEN=lab.admin_token,
            **NO_GPUS,
        )
        lab.address = agent.expect("listening on ")
        monkeypatch.setenv("FERRY_SERVER", lab.address)
        return agent

    lab.restart = start
    lab.server = start()
    return OF_AGENTS


def secure_channel(lab):
    return grpc.secure_channel(
        lab.address, grpc.ssl_channel_credentials(lab.ca.read_bytes()), NO_PROXY
    )


def outcome(channel, method, token):
    """The status of a call with one empty message; OK if anything is answered."""
    metadata = [] if token is None else [("authorization", f"Bearer {token}")]
    call = channel.stream_stream(f"/{method}")(iter([b""]), metadata=metadata, timeout=30)
    try:
        next(call, None)
    except grpc.RpcError as error:
        return error.code()
    call.cancel()
    return grpc.StatusCode.OK


def test_the_tables_here_hold_every_rpc():
    declared = set()
    for file in (Path(__file__).parents[2] / "proto").glob("*.proto"):
        text = file.read_text()
        package = re.search(r"^package (.*);", text, re.M)[1]
        for service, body in re.findall(r"^service (\w+) \{(.*?)^\}", text, re.M | re.S):
            declared |= {f"{package}.{service}/{rpc}" for rpc in re.findall(r"rpc (\w+)\(", body)}
    assert declared == set(OF_HUBS)


def test_every_rpc_refuses_no_token_a_wrong_one_a_revoked_one_and_the_wrong_role(lab, server, cli):
    good = {role: lab.token(role)[1] for role in ROLES}
    bad = [None, "", "ferry_" + "0" * 48, good["admin"][:-1], good["admin"] + "0"]
    for role in ROLES:
        name, secret = lab.token(role)
        cli("token", "revoke", name)
        bad.append(secret)
    refusals = {grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED}
    with secure_channel(lab) as channel:
        for method, allowed in server.items():
            for token in bad:
                assert outcome(channel, method, token) == grpc.StatusCode.UNAUTHENTICATED, method
            for role, token in good.items():
                code = outcome(channel, method, token)
                if role in allowed:
                    assert code not in {*refusals, grpc.StatusCode.UNIMPLEMENTED}, (method, role)
                else:
                    assert code == grpc.StatusCode.PERMISSION_DENIED, (method, role)
        for method in OF_HUBS.keys() - server:
            assert outcome(channel, method, None) == grpc.StatusCode.UNIMPLEMENTED


def test_tokens_are_listed_stored_hashed_and_survive_a_restart(lab, server, cli):
    secret = cli("token", "create", "--owner", "ci", "--expires", "90d").stdout.strip()
    revoked, revoked_secret = lab.token("user", "left")
    cli("token", "revoke", revoked)
    lab.server.stop(signal.SIGKILL)
    lab.restart()

    *_, ci, left = lab.ask("token", "list")["tokens"]
    assert (ci["owner"], ci["role"], ci["revoked"]) == ("ci", "user", None)
    assert ci["expires"] > ci["created"]
    assert (left["id"], left["expires"]) == (revoked, None)
    assert re.search(f"{revoked} +user +left .* revoked", cli("token", "list").stdout)
    for file in lab.folder.rglob("*"):
        assert file.is_dir() or secret.removeprefix("ferry_").encode() not in file.read_bytes()

    Path("ci.token").write_bytes(b"\xef\xbb\xbf " + secret.encode() + b"\r\n\r\n")
    cli("devices", "--token-file", "ci.token")
    assert "needs admin" in cli("token", "list", "--token-file", "ci.token", status=1).stderr
    with pytest.raises(ferry.Error, match="the token was revoked") as error:
        ferry.Session(models.dense().SerializeToString(), token=revoked_secret)
    assert (error.value.code, error.value.retryable) == ("UNAUTHENTICATED", False)


def test_revoking_ends_a_running_call_and_an_idle_session(lab, server, cli):
    name, secret = lab.token("user", "ada")
    idle = ferry.Session(models.dense().SerializeToString(), token=secret)
    client = lab.occupy(FERRY_TOKEN=secret, user="not-ada")
    assert [job["user"] for job in lab.jobs()] == ["ada"]
    cli("token", "revoke", name)
    assert client.wait() == 1
    assert "the token was revoked" in client.log
    eventually(lambda: not list(workers(lab)))
    with pytest.raises(ferry.Error, match="the token was revoked"):
        idle.run(None, {"x": models.random(1, 33)})


def workers(lab):
    for program in lab.programs:
        if program.process.args[0] == "ferry-agent" and program.process.returncode is None:
            yield from workers_of(program)


def test_a_worker_does_not_inherit_the_token(lab, server):
    session = ferry.Session(models.dense().SerializeToString())
    (worker,) = workers(lab)
    environment = Path(f"/proc/{worker}/environ").read_bytes()
    assert b"PATH=" in environment
    assert b"FERRY_TOKEN" not in environment
    del session


def test_a_token_stops_working_when_it_expires(lab, server, cli, monkeypatch):
    secret = lab.token("user", "ada", "--expires", "2s")[1]
    with secure_channel(lab) as channel:
        method = "ferry.proto.DeviceService/Session"
        pending = iter(lambda: time.sleep(60), 0)
        stream = channel.stream_stream(f"/{method}")(
            pending, metadata=[("authorization", f"Bearer {secret}")], timeout=30
        )
        assert stream.code() in {grpc.StatusCode.CANCELLED, grpc.StatusCode.UNAUTHENTICATED}
    monkeypatch.setenv("FERRY_TOKEN", secret)
    assert "the token expired at 20" in cli("devices", status=1).stderr


def test_only_its_user_or_an_admin_cancels_a_job(lab, server, cli, monkeypatch):
    ada, bob = lab.token("user", "ada")[1], lab.token("user", "bob")[1]
    clients = [lab.occupy(FERRY_TOKEN=ada) for _ in range(2)]
    monkeypatch.setenv("FERRY_TOKEN", bob)
    monkeypatch.setenv("FERRY_USER", "ada")
    assert "a-1 is ada's bench" in cli("cancel", "a-1", status=1).stderr
    for token, job, client in zip([ada, lab.admin_token], ["a-1", "a-2"], clients, strict=True):
        monkeypatch.setenv("FERRY_TOKEN", token)
        cli("cancel", job)
        assert client.wait() == 1


def test_a_revoked_agent_goes_offline_and_rejoins_with_a_new_token(lab, cli):
    lab.init()
    lab.start_hub()
    name, secret = lab.token("agent")
    Path("agent.token").write_text(secret)
    agent = lab.join("a", "--token-file", "agent.token")
    client = lab.occupy()
    cli("token", "revoke", name)
    assert client.wait() == 1
    eventually(lambda: not lab.devices()["a/cpu:0"]["online"])
    eventually(lambda: "the token was revoked" in agent.log)
    Path("agent.token").write_text(lab.agent_token)
    agent.expect("joined ")


@pytest.mark.parametrize(
    ("token", "message"),
    [("", "needs a token"), ("wrong", "does not know the token"), (None, "this needs agent")],
)
def test_an_agent_that_is_refused_at_first_says_why_and_exits(lab, token, message):
    lab.init()
    lab.start_hub()
    agent = lab.start_agent("a", token=lab.admin_token if token is None else token)
    assert agent.wait() == 1
    assert message in agent.log


def test_one_token_in_a_file_serves_a_hub_for_every_role(lab, cli, monkeypatch):
    Path("shared.token").write_text("a-secret\n")
    lab.start_hub("--token-file", "shared.token")
    lab.join("a", token="a-secret")
    assert "needs a token" in cli("devices", status=1).stderr
    monkeypatch.setenv("FERRY_TOKEN", "a-secret")
    assert list(lab.devices()) == ["a/cpu:0"]
    assert lab.token("user")[1].startswith("ferry_")


def test_a_server_that_admits_everyone_makes_no_tokens(hub, cli):
    assert "ferry-server init" in cli("token", "create", "--owner", "ada", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["create"], "--owner"),
        (["create", "--owner", "ada", "--role", "root"], "the roles are agent, user"),
        (["create", "--owner", "a" * 65], "1 to 64 printable"),
        (["create", "--owner", "a\x1b[2J"], "printable"),
        (["create", "--owner", "ada", "--expires", "soon"], "like 90d"),
        (["create", "--owner", "ada", "--expires", "2001-01-01"], "not a time to come"),
        (["create", "--owner", "ada", "--expires", "1e9d"], "at most 100 years"),
        (["revoke", "0"], "no token has that id"),
    ],
)
def test_bad_usage_of_token_exits_2(lab, cli, arguments, message):
    lab.init()
    lab.start_hub()
    assert message in cli("token", *arguments, status=2).stderr


def test_reflection_describes_every_rpc_well_enough_to_call_one(lab, hub):
    with grpc.insecure_channel(lab.address, NO_PROXY) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = descriptor_pool.DescriptorPool(database)
        methods = {
            f"{service}/{method.name}": method
            for service in database.get_services()
            for method in pool.FindServiceByName(service).methods
        }
        assert methods.keys() == OF_HUBS.keys()
        name = "ferry.proto.DeviceService/ListDevices"
        reply = message_factory.GetMessageClass(methods[name].output_type)
        listed = reply.FromString(channel.unary_unary(f"/{name}")(b""))
        assert [device.id for device in listed.devices] == ["a/cpu:0"]
        with pytest.raises(KeyError):
            pool.FindServiceByName("no.Such")


def test_health_follows_a_drain(lab, hub):
    replies = health_pb2.HealthCheckResponse
    with grpc.insecure_channel(lab.address, NO_PROXY) as channel:
        health = health_pb2_grpc.HealthStub(channel)
        for service in ("", "ferry.proto.DeviceService"):
            assert (
                health.Check(health_pb2.HealthCheckRequest(service=service)).status
                == replies.SERVING
            )
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            health.Check(health_pb2.HealthCheckRequest(service="no.Such"))
        watch = health.Watch(health_pb2.HealthCheckRequest(), timeout=30)
        assert next(watch).status == replies.SERVING
        lab.occupy()
        hub.process.terminate()
        assert next(watch).status == replies.NOT_SERVING
