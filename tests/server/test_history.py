"""The history of benchmarks, on a hub and on the user's own machine, and baselines in CI."""

import contextlib
import json
import os
import sqlite3
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

import ferry
from tests.client import models
from tests.server.lab import eventually

# Counts of products. They are so far apart that no noise decides a verdict.
LIGHT, HEAVY = 1, 50


@pytest.fixture
def bench(cli):
    """Times a model of that much work, and gives the rows."""

    def run(flags="", work=LIGHT, path="model.onnx", status=0):
        models.save(models.chain(work), path)
        command = ["bench", path, "--runs", "5", "--json", *flags.split()]
        command += [] if "--threads" in flags else ["--threads", "1"]
        return json.loads(cli(*command, status=status).stdout)["results"]

    return run


@pytest.fixture
def history(cli):
    return lambda *flags: json.loads(cli("history", "--json", *flags).stdout)["results"]


@pytest.fixture(params=["own", "hub"])
def store(request):
    """Runs a test with the user's own history, and with a hub's. Gives its folder."""
    if request.param == "own":
        return Path(os.environ["FERRY_CACHE_DIR"]) / "history"
    request.getfixturevalue("hub")
    return request.getfixturevalue("lab").data


def verdicts(rows):
    return [row["baseline"]["verdict"] for row in rows]


def query(folder, sql):
    with contextlib.closing(sqlite3.connect(folder / "ferry.db")) as database, database:
        return database.execute(sql).fetchall()


def test_every_benchmark_is_kept_with_its_module_device_versions_and_label(
    place, bench, history, monkeypatch
):
    monkeypatch.setenv("FERRY_USER", "ada")
    assert history() == []
    start = datetime.now(UTC).replace(microsecond=0)
    rows = bench() + bench("--label naïve/v1")
    kept = history()[::-1]
    assert [entry["label"] for entry in kept] == [None, "naïve/v1"]
    assert [entry["module_kept"] for entry in kept] == [False, True]
    for row, entry in zip(rows, kept, strict=True):
        assert {field: entry[field] for field in row} == row
        assert start <= datetime.fromisoformat(entry["time"]) <= datetime.now(UTC)
        assert entry["user"] in {"ada", "admin"}
        assert (entry["device"], len(entry["module_hash"])) == (place, 64)
        assert entry["compiler_version"] == entry["agent_version"] == ferry.__version__


def test_history_filters_and_prints_for_people(lab, hub, cli, bench, history):
    assert "no such benchmark" in cli("history").stderr
    lab.join("b")
    bench("--label first --device all")
    bench("--label second --device b", path="other.onnx")

    def found(*flags):
        return sorted((row["label"], row["device"][0]) for row in history(*flags))

    assert found("--label", "first") == [("first", "a"), ("first", "b")]
    assert found("--device", "b/cpu:0") == [("first", "b"), ("second", "b")]
    assert found("--model", "any/other.onnx") == found("--limit", "1") == [("second", "b")]
    assert found("--label", "first", "--model", "other.onnx") == []
    heading, newest, *_ = cli("history").stdout.splitlines()
    assert heading.split()[:4] == ["time", "label", "model", "device"]
    assert newest.split()[1:4] == ["second", "other.onnx", "b/cpu:0"]
    assert "| second | other.onnx | b/cpu:0 |" in cli("history", "--format", "markdown").stdout
    assert history("--server", "") == []


def test_a_long_history_comes_whole_but_a_table_shows_the_newest(store, cli, bench, history):
    bench()
    columns = [row[1] for row in query(store, "PRAGMA table_info(benchmarks)")]
    copy = ", ".join("n" if name in ("sequence", "id", "label") else name for name in columns)
    numbers = "WITH RECURSIVE each(n) AS (VALUES (2) UNION SELECT n + 1 FROM each WHERE n < 1003)"
    query(store, f"INSERT INTO benchmarks {numbers} SELECT {copy} FROM benchmarks, each")
    assert [row["label"] for row in history()] == [*map(str, range(1003, 1, -1)), None]
    table = cli("history")
    assert len(table.stdout.splitlines()) == 1 + 50 and "--limit" in table.stderr


def test_a_backup_holds_the_history_and_the_baselines(store, bench, history, monkeypatch):
    bench("--label main", HEAVY)
    before = history()
    copy = Path("restored/history")
    copy.mkdir(parents=True)
    subprocess.run(["ferry-server", "backup", copy / "ferry.db", "--data-dir", store], check=True)
    bench("--label main")
    assert query(copy, "SELECT version FROM schema_version") == [(3,)]
    # A hub's file and a user's have one schema.
    monkeypatch.setenv("FERRY_DATA_DIR", "restored")
    assert history("--server", "") == before
    if "FERRY_SERVER" not in os.environ:
        assert bench("--baseline main")[0]["baseline"]["ratio"] < 1


def test_a_history_that_cannot_be_opened_fails_only_what_needs_it(cli, bench):
    bench()
    query(Path(os.environ["FERRY_CACHE_DIR"]) / "history", "UPDATE schema_version SET version = 99")
    command = ("bench", "model.onnx", "--runs", "1")
    assert "will not be in the history" in cli(*command).stderr
    for failing in [("history",), (*command, "--label", "x"), (*command, "--baseline", "x")]:
        assert "schema 99" in cli(*failing, status=1).stderr


def test_commands_that_start_together_are_all_recorded(lab, cli, history):
    models.save(models.chain(LIGHT))
    command = ["ferry", "bench", "model.onnx", "--runs", "1", "--threads", "1", "--label"]
    clients = [lab.start(*command, i) for i in range(4)]
    assert [client.wait(120) for client in clients] == [0] * 4, [client.log for client in clients]
    assert sorted(row["label"] for row in history()) == ["0", "1", "2", "3"]


def test_a_slowdown_is_confirmed_with_the_stored_module_and_exits_1(
    store, cli, bench, monkeypatch, tmp_path
):
    (old,) = bench("--label main")
    # As on a new CI runner, which has neither the old model nor its module.
    monkeypatch.setenv("FERRY_DATA_DIR", os.environ["FERRY_CACHE_DIR"])
    monkeypatch.setenv("FERRY_CACHE_DIR", str(tmp_path / "empty"))
    (row,) = bench("--baseline main --max-slowdown 5", HEAVY, status=1)
    baseline = row["baseline"]
    assert (baseline["verdict"], baseline["max_slowdown"]) == ("slower", 5)
    assert (baseline["module_hash"], baseline["median_ms"]) == (
        old["module_hash"],
        old["median_ms"],
    )
    assert baseline["rounds"] >= 10 and baseline["ci99"][0] > 1.05

    command = ("bench", "model.onnx", "--runs", "5", "--threads", "1", "--baseline", "main")
    failed = cli(*command, "--allow-missing", status=1)
    assert 'slower than baseline "main"' in failed.stderr and "allows 2%" in failed.stderr
    assert "): slower" in failed.stdout
    assert verdicts(bench("--baseline main --max-slowdown 1e7", HEAVY)) == ["passed"]


def test_stored_times_alone_decide_nothing(store, bench):
    bench("--label main", HEAVY)
    query(store, "UPDATE benchmarks SET median_ms = 1e-9, ci95_low_ms = 1e-9, ci95_high_ms = 1e-9")
    rows = bench("--baseline main", HEAVY) + bench("--baseline main", LIGHT)
    assert verdicts(rows) == ["same module", "passed"]
    assert all("the module is not the cause" in row["warnings"][-1] for row in rows)


def test_a_baseline_matches_by_name_device_shapes_threads_and_precision(lab, hub, cli):
    lab.join("b")
    Path("elsewhere").mkdir()
    for path in ("model.onnx", "elsewhere/model.onnx", "other.onnx"):
        models.save(models.dense(), path)
    usual = (
        "model.onnx --device a --dim batch=2 --threads 1 --precision fp32 --runs 1 --baseline v1"
    )
    cli("bench", *usual.replace("--baseline", "--label").split())
    assert "same module" in cli("bench", *("elsewhere/" + usual).split()).stdout
    for old, new in [
        ("model.onnx", "other.onnx"),
        ("--device a", "--device b"),
        ("batch=2", "batch=3"),
        ("--threads 1", "--threads 2"),
        ("fp32", "fp16"),
        ("v1", "v2"),
    ]:
        error = cli("bench", *usual.replace(old, new).split(), status=1).stderr
        assert "there is no baseline" in error and "--allow-missing" in error


def test_a_missing_baseline_exits_1_unless_it_is_allowed(store, bench):
    assert verdicts(bench("--baseline main --max-slowdown 5", status=1)) == ["missing"]
    (row,) = bench("--baseline main --max-slowdown 5 --allow-missing")
    assert row["failure"] is None and 'no baseline "main"' in row["warnings"][-1]


def test_an_offline_device_exits_1_unless_it_is_allowed(lab, hub, bench):
    agent = lab.join("b")
    bench("--label main --device all")
    agent.stop()
    eventually(lambda: not lab.devices()["b/cpu:0"]["online"])
    for flag, status in [("", 1), ("--allow-missing", 0)]:
        online, offline = bench(f"--baseline main --device all {flag}", status=status)
        assert verdicts([online]) == ["same module"]
        assert offline["offline"] and "agent b is offline" in offline["error"]
    bench("--baseline main --device b", status=1)


def test_only_the_newest_run_that_passes_is_its_labels_baseline(store, bench, history):
    gated = "--label main --baseline main"
    assert verdicts(bench(gated, HEAVY, status=1)) == ["missing"]
    assert verdicts(bench(gated, LIGHT)) == ["passed"]
    assert verdicts(bench(gated, HEAVY, status=1)) == ["slower"]
    assert [row["module_kept"] for row in history()] == [False, True, False]
    assert query(store, "SELECT COUNT(*) FROM modules") == [(1,)]
    # A slowdown is accepted by recording it with no gate.
    bench("--label main", HEAVY)
    assert verdicts(bench(gated, HEAVY)) == ["same module"]


def test_wrong_outputs_never_become_a_baseline(cli, history):
    models.save(models.overflows_in_half_precision())
    flags = "--runs 1 --precision fp16 --label main --baseline main"
    cli("bench", "model.onnx", *flags.split(), status=1)
    assert [(row["check"], row["module_kept"]) for row in history()] == [("differs", False)]


def test_a_session_records_on_a_hub_with_the_secrets_that_it_is_given(
    lab, bench, history, monkeypatch
):
    lab.init()
    lab.start_hub()
    lab.join("a")
    _, token = lab.token("user", "ada")
    path = models.save(models.chain(LIGHT))
    with monkeypatch.context() as bare:
        bare.delenv("FERRY_TOKEN")
        bare.delenv("FERRY_TLS_CA")
        session = ferry.Session(path, threads=1, token=token, tls_ca=lab.ca)
        result = session.bench(runs=2, rate=50, label="main")
    assert (result.mode, result.rate_hz, result.check) == ("paced", 50, "unchecked")
    (row,) = history()
    assert (row["user"], row["label"], row["samples_ms"]) == ("ada", "main", result.samples_ms)
    assert verdicts(bench("--baseline main", HEAVY, status=1)) == ["slower"]
