"""The Python package from end to end, in process and through an agent."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import ferry
from tests.client import models

DENSE = models.dense().SerializeToString()
DIGITS = Path(__file__).parents[2] / "examples/digits"


def test_a_trained_model_agrees_with_onnx_runtime(place):
    feeds = {"images": np.load(DIGITS / "held_out.npz")["images"].astype("f4")}
    ours = ferry.Session(DIGITS / "digits.onnx")
    theirs = onnxruntime.InferenceSession(DIGITS / "digits.onnx")
    assert ours.device == place
    np.testing.assert_allclose(ours.run(None, feeds), theirs.run(None, feeds), atol=1e-5)

    def signature(session):
        return [(t.name, t.shape, t.type) for t in session.get_inputs() + session.get_outputs()]

    assert signature(ours) == signature(theirs)


def test_the_demo_reads_the_digits():
    command = [sys.executable, "-m", "examples.digits.demo"]
    demo = subprocess.run(command, cwd=DIGITS.parents[1], capture_output=True, text=True)
    assert demo.returncode == 0, demo.stderr
    # As scikit-learn scores the model in train.py.
    rows = [line.split()[:2] for line in demo.stdout.splitlines() if "194 of 200" in line]
    assert [device for device, _ in rows] == ["host/cpu:0", "host/vulkan:0", "board/cpu:0"]
    assert rows[-1][1] == "aarch64:cortex-a76"
    assert "median" in demo.stdout


def test_a_model_may_be_a_path_bytes_or_a_module(tmp_path):
    module = ferry.compile(DENSE)
    module.save(tmp_path / "m.ferry")
    path = models.save(models.dense(), tmp_path / "m.onnx")
    x = models.random(3, 33)
    saved = tmp_path / "m.ferry"
    for model in [DENSE, path, str(path), module, saved, saved.read_bytes()]:
        models.assert_dense(ferry.Session(model).run(None, {"x": x})[0], x)


def test_dims_fix_a_dimension():
    for model, dims in [(DENSE, {"batch": 3}), (ferry.compile(DENSE, dims={"batch": 3}), None)]:
        session = ferry.Session(model, dims=dims)
        assert session.get_inputs()[0].shape == [3, 33]
        assert session.get_outputs()[0].shape == [3, 17]
        with pytest.raises(ferry.Error, match=r"must be float32\[3,33\]"):
            session.run(None, {"x": models.random(4, 33)})


def test_outputs_come_in_the_order_asked():
    session = ferry.Session(models.sum_and_difference().SerializeToString())
    a, b = models.random(7), models.random(7, seed=1)
    outputs = session.run(["difference", "sum"], {"b": b, "a": a})
    np.testing.assert_array_equal(outputs, [a - b, a + b])


def test_every_type_and_numpy_scalars_cross(place):
    arrays = {name: np.arange(7).astype(name) for name in models.DTYPES}
    arrays |= {"scalar": np.float32(2.5), "flag": np.True_, "empty": np.zeros((0, 3))}
    outputs = ferry.Session(models.copies(arrays).SerializeToString()).run(None, arrays)
    for output, array in zip(outputs, arrays.values(), strict=True):
        np.testing.assert_array_equal(output, np.asarray(array), strict=True)


def test_any_layout_of_an_array_is_accepted():
    session = ferry.Session(DENSE)
    x = models.random(6, 33)
    misaligned = np.frombuffer(b"\0" + x.tobytes(), "f4", offset=1).reshape(x.shape)
    broadcast = np.broadcast_to(x[0], x.shape)
    for view in [x[::2], x[::-1], np.asfortranarray(x), x.astype(">f4"), misaligned, broadcast]:
        models.assert_dense(session.run(None, {"x": view})[0], view)


def test_outputs_are_the_callers_own(place):
    x = models.random(1000)
    session = ferry.Session(models.copies({"x": x}).SerializeToString())
    (first,) = session.run(None, {"x": x})
    (second,) = session.run(None, {"x": -x})
    del session
    gc.collect()
    first += 1
    np.testing.assert_array_equal(x, models.random(1000))
    np.testing.assert_array_equal([first, second], [x + 1, -x])


def test_threads_share_a_session(place):
    session = ferry.Session(DENSE)
    inputs = [models.random(1 + i % 7, 33, seed=i) for i in range(64)]
    with ThreadPoolExecutor(4) as pool:
        outputs = pool.map(lambda x: session.run(None, {"x": x})[0], inputs)
    for y, x in zip(outputs, inputs, strict=True):
        models.assert_dense(y, x)


def test_compiles_for_the_values_that_decide_a_shape(place, tmp_path):
    path = models.save(models.reshape(), tmp_path / "m.onnx")
    session = ferry.Session(path)
    path.write_bytes(b"")
    x = models.random(720)
    # More than a session keeps loaded, and each twice.
    shapes = [[720], [2, 3, 120], *([n, -1] for n in [1, 2, 3, 4, 5, 6, 8, 9])] * 2
    with ThreadPoolExecutor(3) as pool:
        outputs = pool.map(lambda s: session.run(None, {"x": x, "shape": np.array(s)})[0], shapes)
    for y, shape in zip(outputs, shapes, strict=True):
        np.testing.assert_array_equal(y, x.reshape(shape), strict=True)


def test_bench_gives_the_fields_of_the_json(place):
    result = ferry.Session(DENSE, threads=1).bench({"x": models.random(3, 33)}, runs=9)
    assert (result.device, result.threads, result.shapes) == (place, 1, {"x": [3, 33]})
    assert len(result.samples_ms) == 9
    assert result.median_ms == np.median(result.samples_ms)
    assert result.warnings == []
    assert "made up" in ferry.Session(DENSE, dims={"batch": 2}).bench(runs=1).warnings[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.run(None, {}), 'missing input: "x" float32[batch,33]'),
        (lambda s: s.run(None, {"z": 1.0}), 'no input "z"; its inputs are: "x"'),
        (lambda s: s.run(None, {"x": np.zeros((1, 33))}), "must be float32[batch,33]"),
        (lambda s: s.run(None, {"x": np.array(["text"])}), 'input "x" must be float32'),
        (lambda s: s.run(None, {"x": [[1], [2, 3]]}), 'input "x" is not an array'),
        (lambda s: s.run(None, [1]), "must be a dict"),
        (lambda s: s.run(["z"], {}), 'no output "z"; its outputs are: "y"'),
        (lambda s: s.run("y", {}), "output_names must be a list"),
        (lambda s: s.bench(), 'dimension "batch" of input "x" has no size'),
        (lambda s: s.bench(runs=0), "runs must be"),
        (lambda s: s.bench(rate=0), "rate must be"),
        (lambda s: s.bench(runs=1, duration=1), "give only one"),
        (lambda s: s.bench(label="main"), "only on a hub"),
        (lambda s: ferry.Session(7), "model must be"),
        (lambda s: ferry.Session("absent.onnx"), "absent.onnx"),
        (lambda s: ferry.Session(b"\xff\xfe junk"), "ONNX"),
        (lambda s: ferry.Session(models.unsupported().SerializeToString()), "Twiddle"),
        (lambda s: ferry.Session(DENSE, device="cpu:7"), "local/cpu:0"),
        (lambda s: ferry.Session(DENSE, threads=-1), "threads must be"),
        (lambda s: ferry.Session(DENSE, dims={"rows": 1}), 'no dimension "rows"'),
        (lambda s: ferry.Session(DENSE, dims={"batch": 1.5}), 'dimension "batch" must be'),
        (lambda s: ferry.Session(DENSE, precision="int4"), "fp32, fp16 and int8"),
        (lambda s: ferry.Session(DENSE, token=5), "token"),
        (lambda s: ferry.compile(DENSE, target="z80"), "x86-64-v3"),
        (lambda s: ferry.compile(DENSE, target=[]), "at least one"),
        (lambda s: ferry.compile(DENSE).save("absent/m.ferry"), "absent/m.ferry"),
    ],
)
def test_a_mistake_raises_an_error_that_names_it(call, message):
    with pytest.raises(ferry.Error) as caught:
        call(ferry.Session(DENSE))
    assert message in str(caught.value)
    assert caught.value.code in {"INVALID_ARGUMENT", "NOT_FOUND", "UNIMPLEMENTED"}
    assert not caught.value.retryable


def test_a_session_outlives_its_agent(start_agent):
    agent = start_agent()
    session = ferry.Session(DENSE, server=agent.address)
    x = models.random(3, 33)
    agent.stop()
    with pytest.raises(ferry.Error) as caught:
        session.run(None, {"x": x})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, copy.retryable, str(copy)) == ("UNAVAILABLE", True, str(caught.value))

    start_agent(agent.address)
    models.assert_dense(session.run(None, {"x": x})[0], x)


def test_a_session_survives_a_deadline(place):
    session = ferry.Session(models.slow().SerializeToString(), timeout=0.5)
    with pytest.raises(ferry.Error) as caught:
        session.run(None, {"x": np.eye(2048, dtype="f4")})
    assert caught.value.code == "DEADLINE_EXCEEDED"
    small = np.eye(3, dtype="f4")
    np.testing.assert_array_equal(session.run(None, {"x": small})[0], small)


def test_other_threads_run_during_a_call_and_ctrl_c_ends_it(place):
    session = ferry.Session(DENSE)
    feeds = {"x": models.random(20_000, 33)}
    # The timer's thread can fire only if the call lets go of the interpreter.
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            session.bench(feeds, runs=1_000_000)
    finally:
        signal.signal(signal.SIGINT, previous)
    x = models.random(3, 33)
    models.assert_dense(session.run(None, {"x": x})[0], x)
