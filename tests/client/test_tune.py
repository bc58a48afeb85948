"""`ferry tune` and its records. Whether a search finds anything is the machine's matter."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import ferry
from tests.client import models
from tests.server.lab import eventually

KEY = "matmul float32[60,96] float32[96,128]"
WEIGHT = models.random(96, 128)


@pytest.fixture
def model():
    ports = {"x": ("float32", [60, 96])}, {"y": ("float32", None)}
    node = helper.make_node("MatMul", ["x", "w"], ["y"], "layer")
    return models.save(models.model([node], *ports, {"w": WEIGHT}))


def stored():
    return list(Path(os.environ["FERRY_CACHE_DIR"]).glob("tuning/*.json"))


def records_with(cli, **fields):
    """A file of this machine's kind, with one record."""
    cli("tune", "--export", "records.json")
    records = json.loads(Path("records.json").read_text())
    records["contractions"] = [
        {"key": KEY, "config": "", "best": "", "speed": 1, "tried": [], **fields}
    ]
    Path("records.json").write_text(json.dumps(records))
    return records


def kernel_of(cli, *arguments):
    return json.loads(cli("inspect", *arguments, "--json").stdout)["targets"][0]["kernels"][0][
        "name"
    ]


def tune(cli, model, *flags):
    return json.loads(cli("tune", model, "--threads", "1", "--json", *flags).stdout)


def test_a_bad_record_is_replaced_by_one_that_later_compiles_use(cli, model):
    default = kernel_of(cli, model)
    # It loads a row of the panel for each multiply-add, and stores its sums every four steps.
    slow = "tile_rows=1 chunk_depth=4"
    records_with(cli, config=slow, best=slow)
    cli("tune", "--import", "records.json")
    assert "_1x" in kernel_of(cli, model)
    assert "_1x" in ferry.Session(model).profile(runs=1).kernels[0].name

    report = tune(cli, model, "--seconds", "100")
    (kernel,) = report["kernels"]
    assert (report["outcome"], report["finished"]) == ("kept", True)
    assert (kernel["key"], kernel["nodes"]) == (KEY, ["layer"])
    assert kernel["config"] == kernel["best"] != slow
    x = models.random(60, 96)
    np.testing.assert_allclose(ferry.Session(model).run(None, {"x": x})[0], x @ WEIGHT, atol=1e-4)
    assert tune(cli, model)["kernels"][0]["trials"] == 0

    assert "--threads 1" in cli("tune", model, "--threads", "2", status=2).stderr
    cli("tune", "--reset")
    assert kernel_of(cli, model) == default


def test_a_config_that_slows_the_whole_model_is_never_used(cli, model):
    default = kernel_of(cli, model)
    slow = "tile_rows=1 chunk_depth=4"
    # With every neighbour tried, the search has nothing to put in its place.
    knobs = {"panel_width": range(4, 129, 4), "block_tiles": range(1, 65)}
    tried = [f"panel_width={v} {slow}" for v in knobs["panel_width"]]
    tried += [f"tile_rows=1 block_tiles={v} chunk_depth=4" for v in knobs["block_tiles"]]
    tried += [f"tile_rows={v} chunk_depth=4" for v in range(1, 15)]
    tried += [f"tile_rows=1 chunk_depth={v}" for v in (96, 256, 4096)]
    records_with(cli, best=slow, speed=2, tried=tried)
    report = tune(cli, model, "--import", "records.json")
    assert (report["outcome"], report["kernels"][0]["best"]) == ("no_faster", "")
    assert kernel_of(cli, model) == default


def test_an_interrupted_search_goes_on_where_it_was(cli, model):
    process = subprocess.Popen(
        ["ferry", "tune", model, "--seconds", "100", "--threads", "1"], stdout=subprocess.DEVNULL
    )
    eventually(stored)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) in (0, -signal.SIGINT)
    (before,) = json.loads(stored()[0].read_text())["contractions"]
    (kernel,) = tune(cli, model, "--seconds", "100")["kernels"]
    assert kernel["tried"] == len(before["tried"]) + kernel["trials"] > kernel["trials"]


def test_a_budget_that_is_too_small_tries_nothing(cli, model):
    report = tune(cli, model, "--seconds", "0.001")
    assert (report["finished"], report["kernels"][0]["trials"]) == (False, 0)


def test_like_devices_of_a_hub_share_the_work(cli, lab):
    lab.start_hub()
    for name in "ab":
        lab.join(name)
    nodes = [helper.make_node("MatMul", [x, f"w{y}"], [y], y) for x, y in ("xh", "hy")]
    weights = {"wh": WEIGHT, "wy": models.random(128, 160)}
    ports = {"x": ("float32", [60, 96])}, {"y": ("float32", None)}
    report = tune(cli, models.save(models.model(nodes, *ports, weights)), "--seconds", "100")
    assert {device for k in report["kernels"] for device in k["devices"]} == {"a/cpu:0", "b/cpu:0"}


def test_a_gpu_is_tuned_too_and_has_records_of_its_own(cli, model):
    report = tune(cli, model, "--device", "vulkan", "--seconds", "8")
    assert report["kernels"][0]["trials"] > 0
    assert json.loads(stored()[0].read_text())["target"] == "vulkan"
    assert "of one kind" in cli("tune", model, "--device", "all", status=2).stderr


def test_records_for_a_board_serve_a_cross_compile(cli, model):
    records = records_with(cli, config="tile_rows=2")
    records |= {"kind": "0123456789abcdef", "target": "aarch64:cortex-a76"}
    # As an editor on Windows would save it.
    text = "\ufeff" + json.dumps(records, indent=1).replace("\n", "\r\n")
    Path("records.json").write_bytes(text.encode())
    cli("tune", "--import", "records.json")
    assert "_2x" in kernel_of(cli, model, "--target", "rpi5")
    assert "_2x" not in kernel_of(cli, model, "--target", "rpi4") + kernel_of(cli, model)


def test_bad_records_are_refused_by_name_and_never_break_a_compile(cli, model):
    good = records_with(cli, config="tile_rows=2")
    for text, words in [
        ("", "damaged"),
        ("[" * 100000, "no tuning records"),
        (
            json.dumps({**good, "version": 9, "release": "9.0.0"}),
            "version 9, from TensorFerry 9.0.0",
        ),
        (json.dumps({**good, "kind": "../../../escape"}), '"kind"'),
        (json.dumps(good).replace("tile_rows=2", "tile_rows=-2"), "tile_rows=-2"),
    ]:
        Path("bad.json").write_text(text)
        assert words in cli("tune", "--import", "bad.json", status=2).stderr
    assert not stored()
    cli("tune", "--import", "records.json")
    stored()[0].write_text("{")
    cli("compile", model)
    assert "--reset" in cli("tune", model, status=2).stderr
    cli("tune", "model.ferry", "--reset", status=2)
