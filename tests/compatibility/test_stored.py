"""What users stored with each release. No folder of stored/ changes; new formats get another.

Each has a module of models.dense() for six targets, and its graph as text; a hub's database, with a
token, an agent, a baseline, a profile and a served model; and the records of a tuning.
"""

import json
import re
import shutil
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import ferry
from tests.client import models
from tests.server.web import HTTP
from tests.serving import clients

X = models.random(5, 33)


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda p: p.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)


def assert_right(stored, y):
    """The weights are stored too, as a later NumPy may draw others."""
    models.assert_dense(y, X, np.load(stored / "weight.npy"))


@pytest.mark.parametrize("file", ["dense.ferry", "dense.fg"])
@pytest.mark.parametrize("device", ["cpu", "vulkan", "opencl"])
def test_a_module_and_a_graph_run(stored, agent, file, device):
    session = ferry.Session(stored / file, device, agent.address)
    assert_right(stored, session.run(None, {"x": X})[0])


def test_a_hubs_database_opens_whole(stored, lab, cli, monkeypatch):
    lab.data.mkdir()
    shutil.copy(stored / "ferry.db", lab.data)
    hub = lab.start_hub(*HTTP)
    monkeypatch.setenv("FERRY_TOKEN", "stored")
    assert [(t["role"], t["owner"]) for t in lab.ask("token", "list")["tokens"]] == [
        ("admin", "ci")
    ]
    assert lab.devices()["old/cpu:0"]["online"] is False
    (entry,) = lab.ask("history")["results"]
    assert (entry["label"], entry["module_kept"], len(entry["samples_ms"])) == ("main", True, 3)
    bearer = ["-H", "Authorization: Bearer stored"]
    assert "dense.ferry" in json.dumps(clients.curl(hub, "/api/profiles", *bearer)[1])

    cli("forget", "old")
    lab.join("old", token=lab.token("agent")[1])
    flags = ["--dim", "batch=5", "--threads", "1", "--runs", "3", "--max-slowdown", "1e6"]
    (row,) = lab.ask("bench", "dense.ferry", "--baseline", "main", *flags)["results"]
    assert row["baseline"]["module_hash"] == entry["module_hash"]
    with clients.grpc_client(hub.address) as client:
        answer = clients.infer(
            client, "dense", {"x": X}, headers={"authorization": "Bearer stored"}
        )
    assert_right(stored, answer.as_numpy("y"))


def test_tuning_records_are_taken_in_whole(stored, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("FERRY_CACHE_DIR", str(tmp_path / "cache"))
    cli("tune", "--import", "tuning.json")
    (file,) = (tmp_path / "cache/tuning").glob("*.json")
    before, after = (
        json.loads(f.read_text())["contractions"] for f in (stored / "tuning.json", file)
    )
    assert before
    assert all(old.items() <= new.items() for old, new in zip(before, after, strict=True))


def test_a_newer_format_is_refused_with_both_versions(stored, cli, lab):
    module = (stored / "dense.ferry").read_bytes()
    Path("dense.ferry").write_bytes(module[:8] + struct.pack("<I", 99) + module[12:])
    Path("dense.fg").write_text(Path("dense.fg").read_text().replace("ferry 1", "ferry 99", 1))
    records = json.loads(Path("tuning.json").read_text())
    Path("tuning.json").write_text(json.dumps(records | {"version": 99}))
    with closing(sqlite3.connect("ferry.db")) as database, database:
        database.execute("UPDATE schema_version SET version = 99")
    hub = lab.start("ferry-server", "--listen", "127.0.0.1:0", "--data-dir", stored)
    assert hub.wait() == 1
    commands = [
        ("inspect", "dense.ferry"),
        ("inspect", "dense.fg"),
        ("tune", "--import", "tuning.json"),
    ]
    for message in [hub.log, *(cli(*command, status=2).stderr for command in commands)]:
        assert re.search(r"(version|schema) 99\b.*(version|up to) [1-9]\b", message)
