"""ferry.Graph, ferry.ops and ferry.grad, as a user meets them."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ferry
from ferry import ops
from tests.onnx import models

ROOT = Path(__file__).parents[2]
X = np.array([[-1.5, 0, 2], [3, 0.5, -4]], np.float32)


def run(graph, **feeds):
    return ferry.Session(graph).run(None, feeds)


def error_of(call):
    with pytest.raises(ferry.Error) as caught:
        call()
    return str(caught.value)


def test_a_graph_runs_at_any_batch_size(place):
    graph, w = ferry.Graph(), models.random(5, 3)
    x = graph.input("x", ["batch", 3], "float32")
    graph.output("y", ops.relu(ops.dense(x, graph.constant(w)) + 1.0))
    session = ferry.Session(graph)
    assert session.get_outputs()[0].shape == ["batch", 5]
    for rows in (X, X[:1]):
        assert_allclose(session.run(None, {"x": rows})[0], np.maximum(rows @ w.T + 1, 0), 1e-6)


def test_arithmetic_takes_numbers_and_arrays_on_either_side():
    def formulas(x, i):
        row = np.array([1, 2, 3], np.float32)
        floats = [2 - x, x / 4, 3 / (abs(x) + 1), -(x**2), 2**x, row * x, x @ X.T, abs(x) % 2]
        return [*floats, ~(x > 0) | (x >= 3) & (1 < x), 1 << i, i >> 1, 7 % i, i * 100]  # noqa: SIM300

    graph, i = ferry.Graph(), np.array([1, 2, 5], np.int8)
    values = formulas(graph.input("x", X.shape), graph.input("i", [3], np.int8))
    for k, value in enumerate(values):
        graph.output(f"y{k}", value)
    models.assert_same(run(graph, x=X, i=i), formulas(X, i))


def test_equality_compares_elements_and_values_stay_hashable():
    graph = ferry.Graph()
    x = graph.input("x", X.shape)
    for k, value in enumerate([x == 2, x != 0, x == abs(x), X[0] == x, X[0] != x]):
        graph.output(f"y{k}", value)
    models.assert_same(run(graph, x=X), [X == 2, X != 0, abs(X) == X, X[0] == X, X[0] != X])
    assert {x: 1}[x] == 1
    assert x not in (None, "x")


def test_a_float64_scalar_takes_the_type_of_the_tensor_beside_it():
    graph = ferry.Graph()
    x = graph.input("x", X.shape)
    graph.output("y", x / np.sqrt(4.0))
    graph.output("z", np.float64(3) * x)
    models.assert_same(run(graph, x=X), [X / 2, 3 * X])


def test_a_scalar_takes_no_pads():
    graph = ferry.Graph()
    x = graph.input("x", [])
    assert '"pads"' in error_of(lambda: ops.pad(x, pads=[1, 1]))
    graph.output("y", ops.pad(x, pads=[]))
    models.assert_same(run(graph, x=np.float32(3)), [np.array(3, np.float32)])


def test_layer_norm_keeps_its_digits_under_a_large_shift():
    x, dy = models.random(3, 67) + np.float32(1e6), models.random(3, 67, seed=1)
    graph = ferry.Graph()
    graph.output("y", ops.layer_norm(graph.input("x", x.shape), eps=0))
    wide = x.astype(np.float64)
    spread = wide.std(1, keepdims=True)
    y = (wide - wide.mean(1, keepdims=True)) / spread
    dx = (dy - dy.mean(1, keepdims=True) - y * (dy * y).mean(1, keepdims=True)) / spread
    models.assert_same(run(ferry.grad(graph, "x"), x=x, y_grad=dy), np.float32([y, dx]))


def test_values_of_no_graph_join_the_one_that_uses_them():
    ones = ops.ones(shape=[3]) * ops.full([1], value=2)
    for _ in range(2):
        graph = ferry.Graph()
        graph.output("y", ones + graph.input("x", X.shape))
        graph.output("z", ones)
        models.assert_same(run(graph, x=X), [X + 2, np.full(3, 2, np.float32)])


def test_a_constant_is_copied():
    graph, w = ferry.Graph(), X.copy()
    graph.output("y", graph.constant(w.T))
    w[:] = 0
    assert_array_equal(run(graph)[0], X.T)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, i: x + i, '"a" float32[2,3] and "b" int32[3] differ in type'),
        (lambda x, i: i + 0.5, "is 0.5, which does not fit int32"),
        (lambda x, i: x + np.ones(4, np.float32), "the shapes [2,3] and [4] do not broadcast"),
        (lambda x, i: x + ferry.Graph().input("z", [3]), "belongs to another graph"),
        (lambda x, i: ops.dense(x, X.T), '"x" float32[2,3] and "w" float32[3,2] differ'),
        (lambda x, i: ops.bias_add(x, X[0], axis=0), '"bias" float32[3] must be [2]'),
        (lambda x, i: ops.softmax(x, axis=2), '"axis" names axis 2'),
        (lambda x, i: ops.softmax(x, axis=1.5), '"axis" must be a whole number'),
        (lambda x, i: ops.softmax(x, dim=1), "it is softmax(x; axis=-1)"),
        (lambda x, i: ops.softmax(None), 'softmax needs its input "x"'),
        (lambda x, i: ops.relu("x"), '"x" must be numeric'),
        (lambda x, i: ops.layout_transform(x, "NC", "NC2c"), "do not divide C, which is 3"),
        (lambda x, i: ops.conv2d(x, x), "must have 4 axes, for the layout NCHW"),
        (lambda x, i: bool(x > 0), "choose with ferry.ops.where"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    graph = ferry.Graph()
    x, i = graph.input("x", X.shape), graph.input("i", [3], "int32")
    assert message in error_of(lambda: call(x, i))


def test_upsampling_rounds_its_size_as_pytorch_does():
    graph = ferry.Graph()
    graph.output("y", ops.upsampling(graph.input("x", [1, 1, 1, "w"]), 1, 1.4))
    session, module = ferry.Session(graph), ferry.Session(ferry.compile(graph))
    for width in (5, 44, 45, 46):
        feeds = {"x": np.zeros((1, 1, 1, width), np.float32)}
        assert session.run(None, feeds)[0].shape[3] == int(width * 1.4)
    assert "--dim" in error_of(lambda: module.run(None, {"x": feeds["x"][..., :45]}))


def test_an_unfinished_graph_is_refused():
    graph = ferry.Graph()
    x = graph.input("x", [3])
    assert "has no outputs" in error_of(lambda: run(graph))
    graph.output("y", x + ops.zeros(["n", 3]))
    assert 'two outputs are named "y"' in error_of(lambda: graph.output("y", x))
    assert 'the symbol "n" has no value' in error_of(lambda: run(graph))


def test_a_graph_saved_as_text_runs_from_the_command_line(cli):
    graph = ferry.Graph()
    bias = graph.input("the bias", [3], default=[1, 2, 3])
    graph.output("y", ops.add(graph.input("x", ["rows (many)", 3]), bias, name="shift"))
    graph.save("model.fg")
    np.save("x.npy", X)
    cli("compile", "model.fg")
    for model in ("model.fg", "model.ferry"):
        cli("run", model, "--input", "x.npy", "--output", "y.npz")
        assert_array_equal(np.load("y.npz")["y"], X + np.arange(1, 4))
    kernels = json.loads(cli("inspect", "model.ferry", "--json").stdout)["targets"][0]["kernels"]
    assert [kernel["nodes"] for kernel in kernels] == [["shift"]]


def test_an_included_model_takes_its_sizes_from_what_feeds_it():
    part = models.parse("(float[n,3] x, float[3] b) => (float[n,3] y) { y = Add(x, b) }")
    graph = ferry.Graph()
    twice = ops.concat([graph.input("x", ["rows", 3])] * 2, axis=0)
    y = graph.include(part.SerializeToString(), {"x": twice})["y"]
    assert (y.shape, list(graph.inputs)) == (["2*rows", 3], ["x", "b"])
    graph.output("y", y)
    assert_array_equal(run(graph, x=X, b=X[0])[0], np.concatenate([X, X]) + X[0])
    assert 'input "x" must be float32[3,3]' in error_of(
        lambda: graph.include(part.SerializeToString(), {"x": X[0]})
    )


LINEAR = models.parse(
    """(float[n,3] x) => (float[n,2] y, int64[n,1] best) {
        y = MatMul(x, w)
        best = ArgMax<axis=1>(y)
    }""",
    w=X.T,
).SerializeToString()


def test_a_weight_becomes_an_input_that_defaults_to_its_value(tmp_path, place):
    ferry.compile(ferry.grad(LINEAR, ["x", "w"])).save(tmp_path / "grad.ferry")
    session, dy = ferry.Session(tmp_path / "grad.ferry"), models.random(2, 2)
    assert [(x.name, x.has_default) for x in session.get_inputs()] == [
        ("x", False),
        ("w", True),
        ("y_grad", False),
    ]
    assert [y.name for y in session.get_outputs()] == ["y", "best", "x_grad", "w_grad"]
    for w, feeds in [(X.T, {}), (2 * X.T, {"w": 2 * X.T}), (X.T, {})]:
        got = session.run(["y", "x_grad", "w_grad"], {"x": X, "y_grad": dy, **feeds})
        models.assert_same(got, [X @ w, dy @ w.T, X.T @ dy])


def slopes(function, x):
    graph = ferry.Graph()
    graph.output("y", function(graph.input("x", [len(x)])))
    ones = np.ones(graph.outputs["y"].shape, np.float32)
    return run(ferry.grad(graph, "x"), x=np.array(x, np.float32), y_grad=ones)[1].tolist()


def test_gradients_at_kinks_and_through_steps():
    assert slopes(ops.relu, [-1, 0, 1]) == [0, 0, 1]
    assert slopes(abs, [-1, 0, 1]) == [-1, 0, 1]
    assert slopes(lambda x: ops.clip(x, 0, 6), [-1, 0, 6, 7]) == [0, 1, 1, 0]
    assert slopes(lambda x: x * ops.stop_gradient(x), [2, 3]) == [2, 3]
    assert slopes(lambda x: ops.floor(x) + ops.max_mask(x, [0]), [0.5, 2]) == [0, 0]
    assert slopes(lambda x: ops.max_pool(ops.reshape(x, [1, 1, 3]), [3]), [1, 5, 5]) == [0, 1, 0]


@pytest.mark.parametrize("x", [[2, 3, 5, 7], [2, 0, 5, 7], [0, 3, 0, 7], [0, 0, 0, 7]])
def test_a_product_has_a_second_derivative_where_factors_are_zero(x):
    graph = ferry.Graph()
    graph.output("y", ops.reduce_prod(graph.input("x", [4]), [0]))
    slope = ferry.Graph()
    fed = {"x": slope.input("x", [4]), "y_grad": slope.constant([1.0])}
    slope.output("slope", slope.include(ferry.grad(graph, "x"), fed)["x_grad"])
    session = ferry.Session(ferry.grad(slope, "x"))
    for i, row in enumerate(np.eye(4, dtype=np.float32)):
        (got,) = session.run(["x_grad"], {"x": np.float32(x), "slope_grad": row})
        assert_allclose(got, [(i != j) * np.delete(x, [i, j]).prod() for j in range(4)], atol=1e-5)


def test_what_has_no_gradient_is_named():
    text = b"""ferry 1 graph(%x: float32[1,32], %n: int32[]) {
        %w = constant(value=float32[]{2}) %bits = binarize_pack(%x)
        %votes = binary_dense(%bits, %bits) %y = multiply(%votes, %w) return y = %y }"""
    assert list(ferry.grad(text, "w").outputs) == ["y", "w_grad"]
    for wrt, message in [
        (["x"], 'node "votes" (binary_dense) has no gradient'),
        (["n"], '"n" is int32[], but only floats have gradients'),
        (["v"], 'no input or weight named "v"; it has: x, n, w'),
        (["w", "w"], 'names "w" twice'),
        ([], "wrt is empty"),
    ]:
        assert message in error_of(lambda wrt=wrt: ferry.grad(text, wrt))
    assert "not Module" in error_of(lambda: ferry.grad(ferry.compile(LINEAR), "x"))


def test_functions_describe_themselves():
    assert "as PyTorch's" in ops.nll_loss.__doc__
    assert str(inspect.signature(ops.clip)) == "(x, min=-inf, max=inf, *, name=None)"


def test_ferry_ops_lists_and_describes(cli):
    assert [line.split()[0] for line in cli("ops").stdout.splitlines()] == ops.__all__
    assert cli("ops", "dense").stdout.startswith('dense(x, w, bias?; out_dtype="")\n')
    (op,) = json.loads(cli("ops", "leaky_relu", "--json").stdout)["ops"]
    assert op["attributes"] == [{"name": "alpha", "type": "float", "default": 0.01}]
    assert "conv2d_transpose" in cli("ops", "conv2", status=2).stderr


def test_the_reference_page_and_the_stubs_are_fresh():
    subprocess.run([sys.executable, ROOT / "tools/describe_ops.py", "--check"], check=True)


def test_the_domain_ferry_refuses_what_the_registry_lacks():
    def refusal(node, version=1):
        model = models.parse(f"(float[2,3] x) => (float[2,3] y) {{ y = ferry.{node} }}")
        model.opset_import.add(domain="ferry", version=version)
        return models.refusal(model, {"x": X})

    assert "there is no such operator" in refusal("fused(x)")
    assert 'attribute "dim" is not supported' in refusal("softmax<dim=1>(x)")
    assert 'attribute "axis" must be an integer' in refusal('softmax<axis="1">(x)')
    assert re.search(r'node "softmax#0".*names axis 2', refusal("softmax<axis=2>(x)"))
    assert "upgrade TensorFerry" in refusal("relu(x)", version=2)
