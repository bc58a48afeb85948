"""Requests that run together, and the check that lets them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.client import models
from tests.server.lab import eventually
from tests.serving.clients import infer, inputs_of, parameters_of, publish, refusal, scaler

node = helper.make_node
# So long that only a full batch runs.
PATIENT = ("--max-delay", "10s")


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def test_requests_of_equal_shape_run_together_and_each_gets_its_own_rows(client, cli):
    publish(cli, scaler(2), "m", "--max-batch", "4", *PATIENT)
    shapes = [(1, 3), (2, 3), (1, 3), (2, 5), (2, 5), (9, 5), (0, 5)]
    xs = [models.random(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    results = at_once(*[lambda x=x: infer(client, "m", {"x": x}) for x in xs])
    for x, result in zip(xs, results, strict=True):
        np.testing.assert_array_equal(result.as_numpy("y"), 2 * x, strict=True)
    assert [parameters_of(r)["batch_requests"] for r in results] == [3, 3, 3, 2, 2, 1, 1]


def test_a_request_waits_for_others_no_longer_than_the_delay(client, cli):
    publish(cli, scaler(2), "m", "--max-batch", "4", "--max-delay", "30")
    result = infer(client, "m", {"x": models.random(1, 3)}, client_timeout=20)
    assert parameters_of(result)["queue_time_ns"] >= 30e6


def test_a_wrong_request_harms_no_other_in_its_batch(client, cli):
    table = models.random(10, 3)
    lookup = models.model(
        [node("Gather", ["table", "id"], ["row"], "lookup")],
        {"id": ("int64", ["batch"])},
        {"row": ("float32", ["batch", 3])},
        {"table": table},
    )
    publish(cli, lookup, "m", "--max-batch", "4", *PATIENT)
    one = np.array([1])
    *good, outside, name, shape, dtype, count = at_once(
        *[lambda i=i: infer(client, "m", {"id": np.array([i])}) for i in range(3)],
        lambda: refusal(infer, client, "m", {"id": np.array([10])}),
        lambda: refusal(infer, client, "m", {"ids": one}),
        lambda: refusal(infer, client, "m", {"id": one[None]}),
        lambda: refusal(infer, client, "m", {"id": one.astype(np.int32)}),
        lambda: refusal(client.infer, "m", [inputs_of({"id": one})[0].set_shape([2])]),
    )
    np.testing.assert_array_equal([result.as_numpy("row")[0] for result in good], table[:3])
    assert {error[0] for error in [outside, name, shape, dtype, count]} == {"INVALID_ARGUMENT"}
    assert "lookup" in outside[1]


def over_rows(op):
    return [node(op, ["x"], ["t"], axes=[0]), node("Sub", ["x", "t"], ["y"])]


MIXERS = {
    "mean": over_rows("ReduceMean"),
    "maximum": over_rows("ReduceMax"),
    "minimum": over_rows("ReduceMin"),
    "softmax": [node("Softmax", ["x"], ["y"], axis=0)],
    "earlier rows": [node("CumSum", ["x", "zero"], ["y"])],
    "later rows": [node("CumSum", ["x", "zero"], ["y"], reverse=1)],
    "faintly": [
        node("ReduceMean", ["x"], ["t"], axes=[0]),
        node("Mul", ["t", "little"], ["u"]),
        node("Add", ["x", "u"], ["y"]),
    ],
    "one scale for all": [
        node("DynamicQuantizeLinear", ["x"], ["q", "scale", "point"]),
        node("DequantizeLinear", ["q", "scale", "point"], ["y"]),
    ],
    "the count of rows": [
        node("Shape", ["x"], ["s"], end=1),
        node("Cast", ["s"], ["n"], to=TensorProto.FLOAT),
        node("Div", ["x", "n"], ["y"]),
    ],
    "a summary": [node("ReduceMean", ["x"], ["y"], axes=[0])],
    "pairs": [node("Transpose", ["x"], ["t"]), node("MatMul", ["x", "t"], ["y"])],
}


def test_a_model_whose_rows_affect_each_other_is_not_batched(hub, cli, subtests):
    constants = {"zero": np.array(0), "little": np.float32(1e-5)}
    for name, nodes in MIXERS.items():
        with subtests.test(name):
            ports = {"x": ("float32", ["batch", 4])}, {"y": ("float32", None)}
            model = models.model(nodes, *ports, constants)
            error = publish(cli, model, "m", "--max-batch", "8", status=2).stderr
            assert "cannot be batched" in error
            assert "could not run" not in error
    fixed = publish(cli, scaler(2), "m", "--max-batch", "8", "--dim", "batch=1", status=2)
    assert "is not symbolic" in fixed.stderr


@pytest.mark.parametrize("mixes", [False, True])
def test_the_check_varies_integers_too(hub, cli, mixes):
    nodes = [
        node("Gather", ["table", "ids"], ["rows"]),
        node("Softmax", ["rows"], ["y"], axis=0 if mixes else 1),
    ]
    ports = {"ids": ("int64", ["batch", "length"])}, {"y": ("float32", None)}
    model = models.model(nodes, *ports, {"table": models.random(10, 3)})
    publish(cli, model, "m", "--max-batch", "8", status=2 if mixes else 0)


QUANTISED = [
    node("Gather", ["table", "x"], ["rows"]),
    node("DynamicQuantizeLinear", ["rows"], ["q", "scale", "point"]),
    node("DequantizeLinear", ["q", "scale", "point"], ["y"]),
]
SCALED = [
    node("Cast", ["x"], ["f"], to=TensorProto.FLOAT),
    node("ReduceMax", ["f"], ["most"]),
    node("Div", ["f", "most"], ["y"]),
]
CENTRED = [
    node("Gather", ["table", "x"], ["rows"]),
    node("ReduceMean", ["rows"], ["mean"], axes=[0]),
    node("Sub", ["rows", "mean"], ["y"]),
]


@pytest.mark.parametrize(
    ("nodes", "dtype", "sample"),
    [(QUANTISED, "int64", None), (SCALED, "uint8", None), (CENTRED, "int64", [[7]])],
)
def test_rows_of_integers_that_share_their_range_do_not_hide_mixing(hub, cli, nodes, dtype, sample):
    ports = {"x": (dtype, ["batch", "length"])}, {"y": ("float32", None)}
    model = models.model(nodes, *ports, {"table": models.random(10, 3)})
    flags = ["--max-batch", "2"]
    if sample:
        np.save("x.npy", sample)
        flags += ["--input", "x.npy"]
    assert "changes with other rows" in publish(cli, model, "m", *flags, status=2).stderr


def test_a_full_batch_does_not_wait_for_an_older_one_of_another_shape(lab, client, cli):
    publish(cli, scaler(2), "m", "--max-batch", "4", *PATIENT)
    with ThreadPoolExecutor(1) as pool:
        older = pool.submit(infer, client, "m", {"x": models.random(1, 3)})
        eventually(lambda: lab.ask("models")["models"][0]["waiting"] == 1)
        infer(client, "m", {"x": models.random(4, 5)})
        infer(client, "m", {"x": models.random(3, 3)})
        assert parameters_of(older.result())["batch_requests"] == 2
