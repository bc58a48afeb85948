"""Each of these is refused by name; docs/limits.md lists them all."""

import struct
from pathlib import Path

import numpy as np
import pytest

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
