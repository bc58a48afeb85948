"""`ferry bench` across models and devices: its rows, its modes, its warnings and its formats."""

import csv
import json
import os
import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import ferry
from tests.client import models
from tests.server.lab import eventually

QUICK = ("--runs", "5", "--threads", "1")


@pytest.fixture
def bench(cli):
    """Writes model.onnx and x.npy, and gives the rows of a command."""
    models.save(models.dense())
    np.save("x.npy", models.random(5, 33))

    def run(arguments, status=0):
        printed = cli("bench", *arguments.split(), "--threads", "1", "--json", status=status)
        return json.loads(printed.stdout)["results"]

    return run


def start_on_all(lab, *flags):
    command = ["ferry", "bench", "model.onnx", "-i", "x.npy", "--device", "all", "--json"]
    return lab.start(*command, *QUICK, *flags)


def wait_in_the_queue(lab):
    eventually(lambda: any(job["state"] == "waiting" for job in lab.jobs()))


def test_there_is_a_row_for_each_model_device_and_precision(lab, hub, bench):
    lab.join("b")
    models.save(models.dense(-models.WEIGHT), "other.onnx")
    flags = "-i x.npy --runs 3 --device all --precision fp32,fp16 --no-compare"
    rows = bench(f"model.onnx other.onnx {flags}")
    assert [(row["model"], row["device"], row["precision"]) for row in rows] == [
        (model, device, precision)
        for model in ("model.onnx", "other.onnx")
        for device in ("a/cpu:0", "b/cpu:0")
        for precision in ("fp32", "fp16")
    ]
    assert {(row["check"], row["sample_count"], row["comparison"]) for row in rows} == {
        ("agrees", 3, None)
    }


def test_devices_work_in_parallel_and_a_wait_is_kept_apart_from_the_other_times(lab, hub, bench):
    lab.join("b")
    holder = lab.occupy("--device", "a")
    start = time.monotonic()
    client = start_on_all(lab)
    # The second row is done while the first has not had its turn.
    eventually(lambda: "model.onnx on b/cpu:0 (fp32) took" in client.log)
    wait_in_the_queue(lab)
    held = time.monotonic() - start
    time.sleep(min(held, 3))
    holder.stop(signal.SIGKILL)
    assert client.wait() == 0, client.log
    whole_ms = 1e3 * (time.monotonic() - start)

    waited, _ = json.loads(client.output)["results"]
    assert waited["queue_ms"] >= 1e3 * min(held, 3)
    parts = ["queue_ms", "upload_ms", "load_ms", "first_run_ms", "median_ms", "end_to_end_ms"]
    assert all(waited[part] > 0 for part in parts)
    assert sum(waited[part] for part in parts) < whole_ms


def test_a_device_in_this_process_has_no_queue_and_no_upload(bench):
    (row,) = bench("model.onnx -i x.npy --runs 1")
    assert (row["queue_ms"], row["upload_ms"], row["uploaded_bytes"]) == (0, 0, 0)


def test_each_distinct_target_is_compiled_once(lab, hub, bench):
    # Its description differs from a's, so the cache of modules would not spare a second compile.
    lab.join("b", prefix=["taskset", "-c", min(os.sched_getaffinity(0))])
    lab.join("c", gpus=True)
    rows = bench("model.onnx -i x.npy --runs 1 --device cpu --device c/vulkan:0")
    *cpus, gpu = [row["module_hash"] for row in rows]
    assert len(cpus) == 3 and len(set(cpus)) == 1 and gpu not in cpus
    assert len(list(Path(os.environ["FERRY_CACHE_DIR"]).glob("modules/*"))) == 2
    assert {row["check"] for row in rows} == {"agrees"}
    assert any("software driver" in warning for warning in rows[-1]["warnings"])


def test_a_device_that_dies_costs_one_row(lab, hub, bench):
    doomed = lab.join("b")
    lab.join("c")
    lab.occupy("--device", "b")
    client = start_on_all(lab)
    wait_in_the_queue(lab)
    doomed.stop(signal.SIGKILL)
    assert client.wait() == 1
    rows = json.loads(client.output)["results"]
    assert [row["sample_count"] for row in rows] == [5, 0, 5]
    assert [row["error"] is None for row in rows] == [True, False, True]
    assert rows[1]["median_ms"] is None
    assert "1 of 3 benchmarks failed:\nmodel.onnx on b/cpu:0: " in client.log
    assert sorted(row["device"] for row in lab.ask("history")["results"]) == ["a/cpu:0", "c/cpu:0"]


def test_ctrl_c_ends_the_work_on_every_device_and_records_nothing(lab, hub, bench):
    lab.join("b")
    command = "ferry bench model.onnx -i x.npy --device all --rate 0.01 --duration 1000"
    client = lab.start(*command.split())
    eventually(lambda: len(lab.jobs()) == 2)
    assert client.stop(signal.SIGINT) == -signal.SIGINT
    eventually(lambda: not lab.jobs())
    assert lab.ask("history")["results"] == []


def test_each_row_says_whether_it_agrees_with_the_reference(bench):
    models.save(models.overflows_in_half_precision())
    flags = "--runs 3 --precision fp32,fp16 --no-compare"
    right, wrong = bench(f"model.onnx {flags}", status=1)
    assert (right["check"], right["failure"]) == ("agrees", None)
    assert (wrong["check"], wrong["error"], wrong["sample_count"]) == ("differs", None, 3)
    assert 'output "y" differs from the reference' in wrong["failure"]
    assert [row["check"] for row in bench(f"model.onnx {flags} --no-check")] == ["unchecked"] * 2


def test_a_module_given_alone_is_marked_unchecked(cli, bench):
    cli("compile", "model.onnx", "--precision", "fp16")
    (row,) = bench("model.ferry -i x.npy --runs 3")
    assert (row["check"], row["precision"]) == ("unchecked", "fp16")
    assert re.search("check +unchecked", cli("bench", "model.ferry", "-i", "x.npy", *QUICK).stdout)


def test_the_report_names_its_mode(cli, bench, place):
    def mode(flags):
        (row,) = bench(f"model.onnx -i x.npy {flags}")
        return row["mode"], row["rate_hz"], row["duration_s"]

    assert mode("--runs 3") == ("back to back", None, None)
    assert mode("--runs 3 --rate 10") == ("paced", 10, None)
    assert mode("--duration 0.1") == ("sustained", None, 0.1)
    command = ("bench", "model.onnx", "-i", "x.npy")
    assert "5 samples, back to back)" in cli(*command, *QUICK).stdout
    assert "paced at 10 Hz for 0.2 s)" in cli(*command, "--rate", "10", "--duration", "0.2").stdout


def test_a_rate_paces_the_runs_and_its_pauses_count_against_no_timeout(bench, hub):
    (row,) = bench("model.onnx -i x.npy --rate 0.6 --runs 2 --timeout 1")
    assert row["conditions"][-1]["elapsed_ms"] >= 1000 / 0.6
    assert sum(row["samples_ms"]) < 1000 / 0.6


def test_a_duration_sustains_the_runs(bench, hub):
    (row,) = bench("model.onnx -i x.npy --duration 0.5")
    assert row["conditions"][-1]["elapsed_ms"] > 350
    assert row["sample_count"] == len(row["samples_ms"]) <= 100_000
    (row,) = bench("model.onnx -i x.npy --duration 0.5 --rate 10")
    assert 1 <= row["sample_count"] <= 5


def test_temperature_and_a_falling_clock_stream_from_the_device_and_become_a_warning(lab, bench):
    def write(file, value):
        path = lab.folder / "root/sys" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_name("new").write_text(f"{value}\n")
        path.with_name("new").replace(path)

    def heat_up(step):
        write("class/thermal/thermal_zone0/temp", 50_000 + 20 * step)
        for core in os.sched_getaffinity(0):
            clock = f"devices/system/cpu/cpu{core}/cpufreq/scaling_cur_freq"
            write(clock, int(2_400_000 * 0.99**step) + 1)

    write("class/thermal/thermal_zone0/type", "cpu-thermal")
    heat_up(0)
    lab.start_hub()
    lab.join("a", FERRY_SYSTEM_ROOT=str(lab.folder / "root"))
    command = "ferry bench model.onnx --dim batch=20000 --threads 1 --duration 3"
    client = lab.start(*command.split())
    eventually(lab.jobs)
    for step in range(1000):
        heat_up(step)
        time.sleep(0.03)
        if client.process.poll() is not None:
            break
    assert client.wait() == 0, client.log

    assert re.search(r"samples so far, the last .* ms, \d+ C, \d+ MHz", client.log)
    assert re.search(r"throttling: its clock fell from .* MHz; the temperature went", client.log)
    assert re.search(r"temperature +\d+ C at most\n +clock +\d+ MHz", client.output)
    (row,) = lab.ask("history")["results"]
    clocks = [reading["clock_mhz"] for reading in row["conditions"]]
    assert 2401 > clocks[0] > row["clock_mhz"] > clocks[-1]
    assert row["temperature_c"] == row["conditions"][-1]["temperature_c"] > 50


def test_two_models_on_one_device_are_timed_in_turns_and_given_a_ratio(cli, bench, place):
    models.save(models.chain(1), "light.onnx")
    models.save(models.chain(50), "heavy.onnx")
    first, second = bench("light.onnx heavy.onnx --runs 5")
    assert first["comparison"] is None
    ratio = second["comparison"]
    assert (ratio["model"], ratio["different"]) == ("light.onnx", True)
    assert 1.02 < ratio["ci99"][0] <= ratio["ratio"] <= ratio["ci99"][1]
    assert ratio["rounds"] >= 10
    table = cli("bench", "heavy.onnx", "light.onnx", *QUICK).stdout
    assert re.search(r"0\.\d+x \(99%: [\d.]+ to [\d.]+\): faster than heavy.onnx", table)


def test_three_models_are_compared_only_on_request(bench):
    names = [models.save(models.chain(n), f"{n}.onnx") for n in (1, 50, 51)]
    flags = " ".join([*names, "--runs 5"])
    assert [row["comparison"] for row in bench(flags)] == [None] * 3
    assert [row["comparison"]["model"] for row in bench(flags + " --compare")[1:]] == ["1.onnx"] * 2


def test_a_table_csv_and_markdown_give_the_same_rows(lab, hub, cli, bench):
    lab.join("b").stop()
    eventually(lambda: not lab.devices()["b/cpu:0"]["online"])

    def printed(form):
        command = ("bench", "model.onnx", "-i", "x.npy", "--device", "all", *QUICK)
        return cli(*command, "--format", form, status=1).stdout.splitlines()

    heading, good, bad = printed("table")
    assert re.match(
        "model +device .* mode +median +95% interval .*upload +load +first run .*check", heading
    )
    assert re.match(r"model.onnx +a/cpu:0 +1 +fp32 +back to back +[\d.]+ ms .* agrees", good)
    assert re.match("model.onnx +b/cpu:0 .* offline", bad)

    heading, rule, good, bad = printed("markdown")
    assert heading.startswith("| model | device | ") and set(rule) == set("|-")
    assert {line.count("|") for line in (heading, rule, good, bad)} == {heading.count("|")}
    assert "| agrees |" in good and "agent b is offline" in bad

    good, bad = csv.DictReader(printed("csv"))
    assert (good["device"], good["shapes"], good["check"]) == ("a/cpu:0", "x[5,33]", "agrees")
    assert 0 < float(good["ci95_low_ms"]) <= float(good["median_ms"]) <= float(good["ci95_high_ms"])
    assert (bad["median_ms"], bad["offline"]) == ("", "true")

    rows = json.loads("".join(printed("json")))["results"]
    assert [row["offline"] for row in rows] == [False, True]


def test_a_leading_equals_sign_stays_text_in_csv(cli, bench):
    Path("model.onnx").rename("=1+1")
    label = '=HYPERLINK("x","y")'
    printed = cli("bench", "=1+1", "-i", "x.npy", *QUICK, "--label", label, "--format", "csv")
    (row,) = csv.DictReader(printed.stdout.splitlines())
    assert row["model"] == "'=1+1"
    (row,) = csv.DictReader(cli("history", "--format", "csv").stdout.splitlines())
    assert (row["model"], row["label"]) == ("'=1+1", "'" + label)


def test_a_model_named_dot_dot_x_is_stored_only_by_hash(lab, hub, cli, monkeypatch):
    models.save(models.dense(), "x")
    Path("below").mkdir()
    monkeypatch.chdir("below")
    cli("bench", "../x", "--dim", "batch=1", *QUICK, "--label", "../x")
    ferry.Session("../x", dims={"batch": 2}).bench(runs=1, name="../x", label="../x")
    assert not list(lab.folder.rglob("x"))
    blobs = [file.name for file in lab.folder.glob("*/blobs-0/*") if file.stat().st_size > 0]
    assert blobs and all(re.fullmatch("[0-9a-f]{64}", name) for name in blobs)
