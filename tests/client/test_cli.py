"""The `ferry` program from end to end, in process and through an agent."""

import hashlib
import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferry
from tests.client import models

BENCH_FIELDS = """model device target threads precision shapes error samples_ms end_to_end_ms
    median_ms ci95_ms min_ms p90_ms p99_ms load_ms first_run_ms peak_memory_bytes uploaded_bytes
    warnings queue_ms upload_ms sample_count mode rate_hz duration_s check offline failure
    temperature_c clock_mhz conditions module_hash compiler_version agent_version comparison
    baseline"""


@pytest.fixture
def x(cli):
    """Writes model.onnx, and x.npy to feed it."""
    models.save(models.dense())
    np.save("x.npy", models.random(5, 33))
    return np.load("x.npy")


def bench(cli, *arguments, status=0):
    return json.loads(cli("bench", *arguments, "--json", status=status).stdout)["results"]


def files():
    return sorted(path.name for path in Path().iterdir())


def cached_modules():
    return list(Path(os.environ["FERRY_CACHE_DIR"]).glob("modules/*"))


def test_help_and_version(cli):
    assert cli("--version").stdout == f"ferry {ferry.__version__}\n"
    for command in ["compile", "run", "bench", "history", "inspect", "devices"]:
        assert command in cli("--help").stdout
        assert f"Examples:\n  ferry {command}" in cli(command, "--help").stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "Usage"),
        ("launch", "launch"),
        ("run", "MODEL"),
        ("run absent.onnx", "absent.onnx"),
        ("run x.npy", "x.npy"),
        ("run model.onnx x.npy", "x.npy"),
        ("run model.onnx -i absent.npy", "absent.npy"),
        ("run model.onnx -i x.npy --threads 0", "--threads"),
        ("run model.onnx -i x.npy --timeout nan", "--timeout"),
        ("run model.onnx -i x.npy --precision int4", "fp32, fp16 and int8"),
        ("run model.onnx -i x.npy --device cuda", "local/cpu:0"),
        ("run model.onnx -i x.npy --server nowhere", "HOST:PORT"),
        ("run model.onnx -i x.npy -i x.npy", "no input is left for x.npy"),
        ("run model.onnx -i x=x.npy -i x=x.npy", "given twice"),
        ("run model.onnx -i x.npy --dim batch=4", "must be float32[4,33]"),
        ("run model.onnx -i x.npy -o model.onnx", "the model itself"),
        ("run model.onnx", 'missing input: "x" float32[batch,33]'),
        (
            "run model.onnx -i image=x.npy",
            'no input "image"; its inputs are: "x" float32[batch,33]',
        ),
        ("bench model.onnx", 'dimension "batch" of input "x" has no size; pass --dim batch=N'),
        ("bench model.onnx --dim batch", "NAME=N"),
        ("bench model.onnx --dim rows=1", 'no dimension "rows"'),
        ("bench model.onnx -i x.npy --runs 3 --duration 1", "give only one"),
        ("bench model.onnx -i x.npy --duration inf", "finite"),
        ("bench model.onnx -i x.npy --rate 0", "--rate"),
        ("bench model.onnx -i x.npy --rate 1e9", "runs a second"),
        ("bench model.onnx -i x.npy --format xml", "table, json, csv or markdown"),
        ("bench model.onnx -i x.npy --format csv --json", "--json"),
        ("bench model.onnx -i x.npy --label a\x1bb", "no control characters"),
        ("bench model.onnx -i x.npy --max-slowdown 5", "needs --baseline"),
        ("bench model.onnx -i x.npy --baseline main --max-slowdown -1", "0 or more"),
        ("history --limit 0", "--limit"),
        ("compile model.onnx --dim rows=1", "rows"),
        ("compile model.onnx --target z80", "x86-64-v3"),
    ],
)
def test_bad_usage_exits_2_and_says_what_was_expected(cli, x, command, message):
    result = cli(*command.split(), status=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert files() == ["model.onnx", "x.npy"]


@pytest.mark.parametrize("array", [models.random(5, 32), models.random(33)])
def test_a_wrong_shape_names_the_right_one(cli, x, array):
    np.save("x.npy", array)
    given = f"{array.dtype}[{','.join(map(str, array.shape))}]"
    error = cli("run", "model.onnx", "--input", "x.npy", status=2).stderr
    assert error == f'error: input "x" must be float32[batch,33], but it is {given}\n'


def test_run_saves_the_outputs_and_says_where_it_ran(cli, x, place):
    result = cli("run", "--input", "x.npy", "model.onnx", "--output", "out.npz", "--threads", "1")
    models.assert_dense(np.load("out.npz")["y"], x)
    assert f"ran on {place}" in result.stdout
    assert "1 thread)" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_run_without_an_output_file_sums_up_each_output(cli):
    np.savez("in.npz", a=np.arange(8, dtype="f4"), b=np.array([np.nan, *[1] * 7], "f4"))
    lines = cli("run", models.save(models.sum_and_difference()), "-i", "in.npz").stdout.splitlines()
    assert lines[:2] == [
        "sum         float32[8]  [nan 2 3 4 5 6 ...]  min 2  mean 5  max 8  1 NaN",
        "difference  float32[8]  [nan 0 1 2 3 4 ...]  min 0  mean 3  max 6  1 NaN",
    ]


def test_one_module_runs_at_any_batch_under_any_file_name(cli, x, place):
    cli("compile", "model.onnx")
    Path("model.ferry").replace("model.onnx")
    for batch in [0, 1, 13]:
        np.save("x.npy", models.random(batch, 33))
        cli("run", "model.onnx", "--input", "x.npy", "--output", "out.npz")
        models.assert_dense(np.load("out.npz")["y"], np.load("x.npy"))


def test_compiling_twice_gives_equal_bytes(cli, x):
    cli("compile", "model.onnx", "-o", "a.ferry")
    cli("compile", "model.onnx", "-o", "b.ferry", "--dump", "dump")
    assert Path("a.ferry").read_bytes() == Path("b.ferry").read_bytes()
    assert list(Path("dump").iterdir())
    assert "compiled already" in cli("compile", "a.ferry", "-o", "c.ferry", status=2).stderr


def test_a_damaged_module_is_refused(cli, x):
    cli("compile", "model.onnx")
    module = bytearray(Path("model.ferry").read_bytes())
    module[-9] ^= 1
    Path("model.ferry").write_bytes(module)
    assert "damaged" in cli("run", "model.ferry", "--input", "x.npy", status=2).stderr


@pytest.mark.parametrize("command", ["compile", "run"])
def test_an_unsupported_model_gets_one_error_and_leaves_the_old_output(cli, command):
    Path("out").write_text("old")
    error = cli(command, models.save(models.unsupported()), "-o", "out", status=2).stderr
    assert error.count("error:") == 1
    for word in ["first", "Frobnicate", "second", "Twiddle", "17"]:
        assert word in error
    assert Path("out").read_text() == "old"
    assert files() == ["model.onnx", "out"]


@pytest.mark.parametrize("output", ["absent/out.npz", "."])
def test_an_unwritable_output_is_found_before_the_work(cli, x, output):
    assert output in cli("run", "model.onnx", "-i", "x.npy", "-o", output, status=2).stderr
    assert not cached_modules()


def test_inspect_shows_the_signature_the_build_and_the_kernels(cli, x):
    cli("compile", "model.onnx", "--target", "x86-64-v3", "--target", "x86-64-v2")
    report = json.loads(cli("inspect", "model.ferry", "--json").stdout)
    assert report["inputs"] == [{"name": "x", "type": "float32", "shape": ["batch", 33]}]
    assert report["outputs"] == [{"name": "y", "type": "float32", "shape": ["batch", 17]}]
    source_hash = hashlib.sha256(Path("model.onnx").read_bytes()).hexdigest()
    assert report["build"]["source_hash"] == source_hash
    assert report["build"]["compiler_version"] == ferry.__version__
    assert report["build"]["options"] == ["target=x86-64-v3", "target=x86-64-v2"]
    best, other = report["targets"]
    assert (best["target"], other["target"]) == ("x86-64-v3", "x86-64-v2")
    assert "avx2" in best["requires"]["features"]
    assert best["weight_bytes"] >= models.WEIGHT.nbytes
    assert {"layer/matmul", "layer/relu"} <= {n for k in best["kernels"] for n in k["nodes"]}

    text = cli("inspect", "model.onnx", "--dim", "batch=3").stdout
    for fact in ["float32[3,33]", "float32[3,17]", source_hash, "layer/matmul"]:
        assert fact in text


def test_names_cannot_break_the_terminal_or_json(cli):
    proto = models.copies({"\x1b[2J\u009bé@@": models.random(3)})
    Path("model.onnx").write_bytes(proto.SerializeToString().replace(b"@@", b"\xff\xc3"))
    np.save("x.npy", models.random(3))
    escaped = r"\x1b[2J\xc2\x9bé\xff\xc3"
    assert escaped in cli("inspect", "model.onnx").stdout
    assert escaped in cli("run", "model.onnx", "-i", "x.npy", "-o", "out.npz").stdout
    assert escaped in cli("run", "model.onnx", status=2).stderr
    assert bench(cli, "model.onnx", "--runs", "1")[0]["shapes"] == {
        "\x1b[2J\u009bé\ufffd\ufffd": [3]
    }


def test_devices_lists_the_cpu(cli, place):
    device = json.loads(cli("devices", "--json").stdout)["devices"][0]
    assert " ".join(device) == (
        "id kind name target labels busy online last_seen version driver software cpu"
    )
    assert (device["online"], device["last_seen"]) == (True, None)
    assert device["version"] == ferry.__version__
    assert (device["driver"], device["software"]) == (None, False)
    assert (device["id"], device["kind"], device["busy"]) == (place, "cpu", False)
    assert device["labels"] == ({"room": "a"} if place.startswith("lab") else {})
    assert place in cli("devices").stdout


def test_a_server_that_is_gone_exits_1(cli, agent):
    agent.stop()
    assert agent.address in cli("devices", "--server", agent.address, status=1).stderr


def test_bench_reports_every_field(cli, x, place):
    (row,) = bench(cli, "model.onnx", "--dim", "batch=7", "--runs", "31", "--threads", "1")
    assert list(row) == BENCH_FIELDS.split()
    assert (row["model"], row["device"], row["error"]) == ("model.onnx", place, None)
    assert (row["threads"], row["precision"], row["shapes"]) == (1, "fp32", {"x": [7, 33]})
    assert len(row["samples_ms"]) == 31
    summary = [row[field] for field in ["min_ms", "median_ms", "p90_ms", "p99_ms"]]
    assert summary == pytest.approx(np.percentile(row["samples_ms"], [0, 50, 90, 99]))
    assert row["ci95_ms"][0] <= row["median_ms"] <= row["ci95_ms"][1]
    assert min(row["min_ms"], row["end_to_end_ms"], row["load_ms"], row["first_run_ms"]) > 0
    assert row["peak_memory_bytes"] >= models.WEIGHT.nbytes
    assert row["warnings"] == ['made up seeded values for input "x"']


def test_bench_stops_by_itself_and_prints_for_people(cli, x, place):
    result = cli("bench", "model.onnx", "--input", "x.npy", "--device", place, "--device", "cpu")
    assert result.stdout.count(f"model.onnx on {place}") == 1
    assert re.search(r"median +[\d.]+ ms", result.stdout)
    assert "made up" not in result.stderr


def test_in_bench_a_model_that_fails_costs_only_its_row(cli, x):
    names = ["absent.onnx", "model.onnx", models.save(models.sum_and_difference(), "add.onnx")]
    rows = bench(cli, *names, "--dim", "batch=2", "--dim", "n=3", "--runs", "2", status=2)
    assert [list(row) for row in rows] == [BENCH_FIELDS.split()] * 3
    assert "absent.onnx" in rows[0]["error"]
    assert (rows[0]["median_ms"], rows[0]["samples_ms"]) == (None, [])
    assert [row["shapes"] for row in rows[1:]] == [{"x": [2, 33]}, {"a": [3], "b": [3]}]


def test_a_second_run_uploads_nothing(cli, x, agent):
    command = ["model.onnx", "--input", "x.npy", "--server", agent.address]
    assert bench(cli, *command, "--runs", "1")[0]["uploaded_bytes"] > models.WEIGHT.nbytes
    assert bench(cli, *command, "--runs", "1")[0]["uploaded_bytes"] == 0
    assert "uploaded 0 B" in cli("run", *command).stdout


def test_a_200_mb_tensor_crosses_both_ways(cli, agent):
    sent = np.random.default_rng(0).integers(-(2**31), 2**31, 50_000_017, np.int32)
    np.save("x.npy", sent)
    model = models.save(models.copies({"x": sent}))
    cli("run", model, "--server", agent.address, "--input", "x.npy", "--output", "out.npz")
    assert np.array_equal(np.load("out.npz")["x_copy"], sent)
    Path("x.npy").unlink()
    Path("out.npz").unlink()


def test_a_deadline_is_named_and_leaves_no_file_and_the_device_serving(cli, x, place):
    np.save("big.npy", np.eye(1024, dtype="f4"))
    slow = models.save(models.slow(), "slow.onnx")
    error = cli("run", slow, "-i", "big.npy", "-o", "out.npz", "--timeout", "0.02", status=1).stderr
    assert "--timeout" in error
    assert "20ms" in error.replace(" ", "")
    assert files() == ["big.npy", "model.onnx", "slow.onnx", "x.npy"]
    cli("run", "model.onnx", "--input", "x.npy")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_samples_are_live_on_a_terminal_until_the_client_is_stopped(cli, x, place, ending):
    screen, terminal = pty.openpty()
    command = ["ferry", "bench", "model.onnx", "--dim", "batch=20000", "--runs", "1000000"]
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as client:
        os.close(terminal)
        shown = b""
        try:
            while shown.count(b" samples ") < 2:
                shown += os.read(screen, 4096)
        finally:
            client.send_signal(ending)
        assert client.wait(timeout=60) == -ending
    if ending == signal.SIGINT:
        assert b"cancelled" in os.read(screen, 65536)
    os.close(screen)
    assert b"\r\x1b[K[" in shown
    cli("run", "model.onnx", "--input", "x.npy", "--queue-timeout", "30")


def test_the_cache_is_reused_and_survives_damage(cli, x):
    command = ["run", "model.onnx", "--input", "x.npy", "--output", "out.npz"]
    cli(*command)
    (entry,) = cached_modules()
    first = entry.stat().st_ino
    cli(*command)
    assert entry.stat().st_ino == first

    whole = entry.read_bytes()
    entry.write_bytes(whole[:-100] + bytes(range(100)))
    cli(*command)
    models.assert_dense(np.load("out.npz")["y"], x)
    assert entry.read_bytes() == whole


def test_an_unusable_cache_folder_is_harmless(cli, x, monkeypatch):
    monkeypatch.setenv("FERRY_CACHE_DIR", "x.npy/cache")
    cli("run", "model.onnx", "--input", "x.npy", "--output", "out.npz")
    models.assert_dense(np.load("out.npz")["y"], x)


def test_new_external_data_is_never_served_from_the_cache(cli, x):
    Path("sub").mkdir()
    onnx.save(models.dense(), "sub/m.onnx", save_as_external_data=True, location="w.bin")
    for weight in [models.WEIGHT, -models.WEIGHT]:
        Path("sub/w.bin").write_bytes(weight.tobytes())
        os.utime("sub/w.bin", (0, 0))
        cli("run", "sub/m.onnx", "--input", "x.npy", "--output", "out.npz")
        models.assert_dense(np.load("out.npz")["y"], x, weight)
