"""Each of these is refused by name; docs/limits.md lists them all."""

import re
import struct
from pathlib import Path

import grpc
import numpy as np
import pytest
from onnx import helper

import ferry
from tests.client import models
from tests.server.lab import eventually
from tests.server.web import HTTP
from tests.serving import clients


def field(number, contents):
    length, head = len(contents), bytes([number << 3 | 2])
    while length > 127:
        head, length = head + bytes([length & 127 | 128]), length >> 7
    return head + bytes([length]) + contents


@pytest.mark.parametrize(
    ("number", "count", "message"),
    [(1, 1_000_001, "limit of 1000000 nodes"), (11, 4_000_001, "limit of 4000000 nodes, tensors")],
)
def test_a_model_with_too_many_parts(number, count, message):
    model = models.dense().SerializeToString() + field(7, field(number, b"") * count)
    with pytest.raises(ferry.Error, match=message):
        ferry.compile(model)


def test_a_text_with_too_many_nodes():
    nodes = "".join(f"%n{i}=relu(%x) " for i in range(1_000_001))
    with pytest.raises(ferry.Error, match="limit of 1000000 nodes"):
        ferry.compile(f"ferry 1 graph(%x: float32[1]) {{ {nodes} return y = %x }}".encode())


def test_a_manifest_that_is_too_long(cli):
    Path("m.ferry").write_bytes(b"\x89FERRY\r\n" + struct.pack("<IIQ", 1, (64 << 20) + 1, 0))
    assert "limit of 64 MiB" in cli("inspect", "m.ferry", status=2).stderr


@pytest.mark.parametrize("who", ["hub", "its agent", "an agent alone"])
def test_a_session_too_many_waits_for_none_and_harms_none(lab, start_agent, monkeypatch, who):
    limit = ["--max-sessions", "2"]
    if who == "an agent alone":
        monkeypatch.setenv("FERRY_SERVER", start_agent(flags=limit).address)
    else:
        lab.start_hub(*(limit if who == "hub" else []))
        lab.join("a", *([] if who == "hub" else limit))
    model, x = models.dense().SerializeToString(), models.random(3, 33)
    sessions = [ferry.Session(model) for _ in range(2)]
    with pytest.raises(ferry.Error, match=r"limit of 2 sessions.*--max-sessions") as refusal:
        ferry.Session(model)
    assert refusal.value.code == "RESOURCE_EXHAUSTED"
    models.assert_dense(sessions.pop().run(None, {"x": x})[0], x)

    def opens():
        try:
            return ferry.Session(model)
        except ferry.Error:
            return None

    models.assert_dense(eventually(opens).run(None, {"x": x})[0], x)


def test_calls_past_the_rate_get_429_or_resource_exhausted(lab):
    hub = lab.start_hub(*HTTP, "--max-rate", "2")
    with clients.grpc_client(hub.address) as client:

        def over_grpc():
            code, message = clients.refusal(clients.infer, client, "m", {"x": np.ones(1)})
            return code == "RESOURCE_EXHAUSTED" and message

        assert "2 calls a second" in eventually(over_grpc)
    eventually(lambda: clients.curl(hub, "/v2")[0] == 429)
    eventually(lambda: clients.curl(hub, "/v2")[0] == 200)


def doubling_functions(name):
    def call(i, source, target):
        op = f"F{i}" if i else "Relu"
        return helper.make_node(op, [source], [target], name, domain="own" if i else "")

    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
    vector = ("float32", [1])
    depth = 22 if len(name) < 10 else 16
    model = models.model([call(depth, "x", "y")], {"x": vector}, {"y": vector})
    model.opset_import.append(opsets[1])
    for i in range(depth):
        nodes = [call(i, "x", "t"), call(i, "t", "y")]
        model.functions.append(
            helper.make_function("own", f"F{i + 1}", ["x"], ["y"], nodes, opsets)
        )
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("name", "message"), [("f", "1000000 nodes"), ("f" * 10_000, "128 MiB")], ids=["nodes", "names"]
)
def test_functions_that_expand_to_too_much(name, message):
    with pytest.raises(ferry.Error, match=f"functions come to more than {message}"):
        ferry.compile(doubling_functions(name))


@pytest.mark.parametrize(("axes", "message"), [(17, "limit is 16"), (10**6, "over 1048576 bytes")])
def test_an_input_with_too_many_axes(axes, message):
    port = field(1, b"z") + field(2, field(1, field(2, field(1, b"") * axes)))
    with pytest.raises(ferry.Error, match=message):
        ferry.compile(models.dense().SerializeToString() + field(7, field(11, port)))


INFERENCE = "inference.GRPCInferenceService"
SESSION = "ferry.proto.DeviceService/Session"
STREAMS = [
    f"{INFERENCE}/ModelStreamInfer",
    SESSION,
    "grpc.health.v1.Health/Watch",
    "grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
]


def refusal_of(hub, method, message, **options):
    with (
        grpc.insecure_channel(hub.address, clients.DIRECT) as channel,
        pytest.raises(grpc.RpcError) as refusal,
    ):
        list(channel.stream_stream("/" + method)(iter([message]), timeout=60, **options))
    return f"{refusal.value.code().name}: {refusal.value.details()}"


def peak_megabytes(hub):
    status = Path(f"/proc/{hub.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10


@pytest.mark.parametrize(
    "method", [f"{INFERENCE}/ModelInfer", "ferry.proto.DeviceService/ListDevices", *STREAMS]
)
def test_a_message_that_is_too_large_or_damaged_ends_its_call_by_name(lab, method):
    hub = lab.start_hub()
    large = field(1, bytes(64 << 20))
    assert re.match(f"RESOURCE_EXHAUSTED: .*{64 << 20}", refusal_of(hub, method, large))
    assert "64 MiB once inflated" in refusal_of(
        hub, method, large, compression=grpc.Compression.Gzip
    )
    assert re.match(r"INTERNAL: .* valid \S+Request", refusal_of(hub, method, b"\x0a\x7f"))
    assert lab.devices() == {}


def test_a_message_that_swells_is_refused_before_it_has(lab):
    hub = lab.start_hub()
    infer, deflate = f"{INFERENCE}/ModelInfer", grpc.Compression.Deflate
    before = peak_megabytes(hub)
    assert "once inflated" in refusal_of(hub, infer, bytes(256 << 20), compression=deflate)
    assert peak_megabytes(hub) - before < 128
    for method, message in [
        (infer, field(5, b"") * 30_000_000),
        (f"{INFERENCE}/ModelStreamInfer", field(5, b"") * 30_000_000),
        (SESSION, field(4, field(1, b"") * 30_000_000)),
    ]:
        assert re.match("RESOURCE_EXHAUSTED: .*limit of 256 MiB", refusal_of(hub, method, message))
    assert peak_megabytes(hub) < 1024
    assert lab.devices() == {}


def test_an_array_that_claims_more_than_its_archive_can_hold(cli):
    np.savez_compressed("x.npz", x=models.random(1, 33))
    archive = bytearray(Path("x.npz").read_bytes())
    struct.pack_into("<I", archive, archive.index(b"PK\x01\x02") + 24, 1 << 31)
    Path("x.npz").write_bytes(archive)
    error = cli("run", models.save(models.dense()), "--input", "x.npz", status=2).stderr
    assert f"claims {1 << 31} bytes" in error


def test_a_tuning_file_that_is_too_long(cli):
    with Path("records.json").open("wb") as file:
        file.truncate((64 << 20) + 1)
    assert "limit of 64 MiB" in cli("tune", "--import", "records.json", status=2).stderr
