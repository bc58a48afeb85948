"""--precision int8 on the command line: files of samples, reports, and checking quantised runs."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from PIL import Image

import ferry
from tests.client import models
from tests.client.quantised import conv, error, graph_of, normal, resnet, run, weights

INT8 = "--precision int8 --calibrate"
ROWS = normal(24, 33, seed=5)


@pytest.fixture
def command(cli):
    """Runs a line of `ferry`, beside model.onnx, the dense layer, with x.npy and s.npz."""
    models.save(models.dense())
    np.save("x.npy", normal(5, 33))
    np.savez("s.npz", x=ROWS)
    return lambda line, status=0: cli(*line.split(), status=status)


def in_python(model, samples, x):
    return run(ferry.quantize(model, samples), {"x": x})


def test_a_run_is_what_python_quantises_and_agrees_with_its_reference(command, place):
    result = command(f"run model.onnx -i x.npy -o y.npy --check {INT8} s.npz")
    assert "1 of 1 layer in int8, calibrated on 24 samples" in result.stderr
    x, y = np.load("x.npy"), np.load("y.npy")
    np.testing.assert_array_equal(y, in_python("model.onnx", [{"x": ROWS}], x))
    assert 1e-3 < error(y, np.maximum(x @ models.WEIGHT, 0)) < 0.03


@pytest.mark.parametrize("device", ["cpu", "vulkan", "opencl"])
def test_every_layer_that_the_report_lists_runs_in_integers_and_agrees(command, device):
    resnet().save("g.fg")
    np.savez("t.npz", x=normal(4, 3, 14, 10))
    assert (
        "7 of 7 layers"
        in command(f"run g.fg -i t.npz --device {device} --check {INT8} t.npz").stderr
    )
    lines = command(f"inspect g.fg {INT8} t.npz").stdout.splitlines()
    assert sum(line.endswith(" int8") for line in lines) == 7


@pytest.mark.parametrize(
    ("save", "path", "count"),
    [
        (lambda: np.savez_compressed("t.npz", x=ROWS.reshape(4, 6, 33)), "t.npz", 4),
        (lambda: np.savez("t.npz", ROWS.astype("f8")), "t.npz", 24),
        (lambda: np.savez("t.npz", x=np.asfortranarray(ROWS.astype(">f4"))), "t.npz", 24),
        (lambda: np.save("t.npy", ROWS), "t.npy", 24),
        (lambda: [np.savez(f"d/{i}.npz", x=ROWS[i::2]) for i in range(2)], "d", 24),
    ],
)
def test_samples_lie_along_the_first_axes_of_arrays(command, save, path, count):
    Path("d").mkdir()
    save()
    assert (
        f"on {count} samples" in command(f"run model.onnx -i x.npy -o y.npy {INT8} {path}").stderr
    )
    x = np.load("x.npy")
    np.testing.assert_array_equal(np.load("y.npy"), in_python("model.onnx", [{"x": ROWS}], x))
    np.testing.assert_array_equal(np.load("y.npy"), in_python("model.onnx", Path(path), x))


def test_a_fixed_batch_is_filled_and_a_lone_value_serves_every_sample(command):
    graph = ferry.Graph()
    x, gain = graph.input("x", [4, 33]), graph.input("gain", [])
    graph.output("y", (x * gain) @ weights(33, 7))
    graph.save("g.fg")
    np.savez("t.npz", x=ROWS, gain=np.float32(2))
    assert "on 6 samples" in command(f"compile g.fg {INT8} t.npz").stdout
    np.savez("t.npz", x=ROWS, gain=np.ones(5, "f4"))
    assert "holds 6 samples, but another holds 5" in command(f"compile g.fg {INT8} t.npz", 2).stderr
    np.savez("t.npz", x=ROWS[:7], gain=np.float32(2))
    assert "save a multiple of 4" in command(f"compile g.fg {INT8} t.npz", 2).stderr


@pytest.mark.parametrize("batch", [1, 3])
def test_a_folder_of_images_is_prepared_as_an_input_is(command, batch):
    graph_of(lambda x: conv(x, 4, "conv"), batch, 3, 6, 10).save("g.fg")
    pixels = np.random.default_rng(0).integers(0, 256, (3, 6, 10, 3), np.uint8)
    Path("d/cats").mkdir(parents=True)
    Path("d/.DS_Store").write_text("hidden")
    for name, each in zip(["a.png", "b.png", "cats/c.png"], pixels, strict=True):
        Image.fromarray(each).save(Path("d", name))
    assert "on 3 samples" in command(f"compile g.fg {INT8} d --mean 0.5 --std 0.25").stdout

    prepared = ((pixels.transpose(0, 3, 1, 2) / 255 - 0.5) / 0.25).astype("f4")
    given = [{"x": each[None].repeat(batch, 0)} for each in prepared]
    x = prepared[:batch]
    np.testing.assert_array_equal(run("g.ferry", {"x": x}), in_python("g.fg", given, x))
    Path("d/labels.txt").write_text("cat")
    assert "d/labels.txt: it is not a JPEG" in command(f"compile g.fg {INT8} d", 2).stderr


def test_compile_reports_each_layer_and_the_module_records_how_it_was_made(command):
    resnet().save("g.fg")

    def build(seed):
        np.savez("t.npz", x=normal(4, 3, 14, 10, seed=seed))
        table = command(f"compile g.fg {INT8} t.npz --keep-float head").stdout
        return table, Path("g.ferry").read_bytes(), command("inspect g.ferry").stdout.split()

    table, module, words = build(0)
    rows = {line.split()[0]: line.split()[1:] for line in table.splitlines() if line}
    assert rows["head"] == ["conv", "float", "-", "it", "matches", '"head"']
    assert rows["stem"][:2] == ["conv", "int8"]
    assert 0 < float(rows["stem"][2]) < 0.02
    assert {"precision=int8", "keep_float=head"} < set(words)
    assert build(0)[1] == module
    (samples,) = (word for word in words if word.startswith("samples="))
    assert samples not in build(1)[2]


def test_the_cache_tells_samples_and_patterns_apart(command, monkeypatch):
    monkeypatch.setenv("FERRY_CACHE_DIR", "cache")
    # The same rows in another order give the same graph, but not the same build info.
    np.savez("t.npz", x=ROWS[::-1])
    for flags, entries in [("s.npz", 1), ("s.npz", 1), ("t.npz", 2), ("t.npz --keep-float *u", 3)]:
        command(f"run model.onnx -i x.npy {INT8} {flags}")
        assert len(list(Path("cache/modules").iterdir())) == entries


def test_bench_gives_a_checked_row_for_each_precision(command):
    line = "bench model.onnx -i x.npy --runs 3 --no-compare --json --precision fp32,int8"
    rows = json.loads(command(line + " --calibrate s.npz").stdout)["results"]
    assert [(row["precision"], row["check"]) for row in rows] == [
        ("fp32", "agrees"),
        ("int8", "agrees"),
    ]
    assert rows[0]["module_hash"] != rows[1]["module_hash"]
    assert "int8 needs samples" in command(line, 2).stderr


def test_taps_profiles_and_inspecting_see_the_model_s_names(command):
    command(f"run model.onnx -i x.npy --dim batch=5 --tap product -o y.npz --check {INT8} s.npz")
    assert 1e-3 < error(np.load("y.npz")["product"], np.load("x.npy") @ models.WEIGHT) < 0.03
    assert "layer/matmul" in command(f"profile model.onnx -i x.npy --runs 1 {INT8} s.npz").stdout
    assert "precision=int8" in command(f"inspect model.onnx {INT8} s.npz").stdout


def test_a_hub_serves_a_quantised_model(command, lab):
    lab.start_hub()
    lab.join("a")
    served = command(f"publish model.onnx --name dense {INT8} s.npz")
    assert "1 of 1 layer in int8" in served.stderr
    assert "serving dense version 1" in served.stdout


def test_memory_does_not_grow_with_the_samples(command):
    graph_of(lambda x: x @ weights(1 << 15, 1), "batch", 1 << 15).save("g.fg")
    # From a small process, as a child starts with its parent's peak.
    script = (
        "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )

    def peak_megabytes(count):
        np.savez("t.npz", x=normal(1, 1 << 15).repeat(count, 0))
        line = [sys.executable, "-c", script, *f"ferry compile g.fg {INT8} t.npz".split()]
        return int(subprocess.check_output(line).split()[-1]) / 1024

    # The larger file is 128 MB.
    assert peak_megabytes(1024) < peak_megabytes(32) + 32


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--precision int8", "pass --calibrate SAMPLES"),
        ("--calibrate s.npz", "applies only with --precision int8"),
        ("--keep-float x", "apply only with --precision int8 --calibrate"),
        (f"{INT8} absent.npz", '"absent.npz": No such file'),
        (f"{INT8} empty", "the folder empty holds no samples"),
        (f"{INT8} model.onnx", "not a JPEG, a PNG, a .npz or a .npy"),
        (f"{INT8} name.npz", 'name.npz: the model has no input "z"'),
        (f"{INT8} none.npz", 'the array "x" is empty'),
        (f"{INT8} shape.npz", "must be float32[batch,33], but it is float32[1,32]"),
        (f"{INT8} nan.npz", 'sample 7 of nan.npz: input "x" holds a NaN at [0,3]'),
        (f"{INT8} damaged.npz", "damaged.npz: it is damaged"),
        (f"{INT8} s.npz --keep-float matmul", 'a whole name, such as "layer/matmul"'),
    ],
)
def test_bad_samples_and_flags_are_refused(command, flags, message):
    Path("empty").mkdir()
    np.savez("name.npz", z=ROWS)
    np.savez("none.npz", x=ROWS[:0])
    np.savez("shape.npz", x=ROWS[:, :32])
    np.savez("nan.npz", x=np.where(ROWS[7, 3] == ROWS, np.float32("nan"), ROWS))
    whole = Path("s.npz").read_bytes()
    Path("damaged.npz").write_bytes(whole.replace(ROWS[9].tobytes(), ROWS[8].tobytes()))
    assert message in command(f"compile model.onnx {flags}", 2).stderr
    assert not Path("model.ferry").exists()


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_a_check_allows_a_model_that_came_quantised_to_round_the_other_way(command, dtype):
    nodes = [
        helper.make_node("Tanh", ["x"], ["bent"]),
        helper.make_node("QuantizeLinear", ["bent", "step", "zero"], ["uint8"]),
        helper.make_node("DequantizeLinear", ["uint8", "step", "zero"], ["float32"]),
    ]
    step, constants = 1 / 127, {"step": np.float32(1 / 127), "zero": np.uint8(128)}
    ports = {"x": ("float32", [5, 33])}, {dtype: (dtype, [5, 33])}
    models.save(models.model(nodes, *ports, constants))
    (right,) = onnxruntime.InferenceSession("model.onnx").run(None, {"x": np.load("x.npy")})

    def check(steps, flags="", status=0):
        moved = right.copy()
        moved.flat[np.argmin(np.abs(np.load("x.npy")))] += steps * (1 if dtype == "uint8" else step)
        np.save("y.npy", moved)
        return command(f"run model.onnx -i x.npy --expect y.npy {flags}", status)

    check(1)
    assert "1 of 165 elements differ" in check(3, status=1).stderr
    check(1, "--atol 0 --rtol 0", status=1)
    assert "quantised already" in command(f"compile model.onnx {INT8} x.npy", 2).stderr


def test_a_model_that_is_quantised_as_it_runs_counts_as_quantised(command):
    nodes = [helper.make_node("DynamicQuantizeLinear", ["x"], ["y", "step", "zero"])]
    models.save(models.model(nodes, {"x": ("float32", [5, 33])}, {"y": ("uint8", [5, 33])}))
    assert "atol 2)" in command("run model.onnx -i x.npy --check --precision int8").stdout
