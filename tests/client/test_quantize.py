"""ferry.quantize: what it rounds, what it leaves in float, and what it refuses."""

import weakref

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import ferry
from ferry import ops
from tests.client import models
from tests.client.quantised import (
    conv,
    error,
    graph_of,
    mlp,
    normal,
    operands,
    reasons,
    resnet,
    run,
    samples,
    weights,
)


def product(w, name="product"):
    return graph_of(lambda x: ops.matmul(x, w, name=name), "batch", w.shape[0])


def test_a_network_stays_near_float_on_other_inputs_and_sizes():
    graph = ferry.quantize(resnet(), samples(2, 3, 14, 10))
    assert [layer.precision for layer in graph.report.layers] == ["int8"] * 7
    assert operands(graph, "conv") == [["dequantize", "dequantize"]] * 7
    feeds = {"x": normal(5, 3, 14, 10)}
    assert 1e-3 < error(run(graph, feeds), run(resnet(), feeds)) < 0.04


def test_the_report_gives_the_errors_that_numpy_finds():
    w, given = weights(33, 17), samples(5, 33)
    graph = ferry.quantize(product(w), iter(given))
    x = np.concatenate([feeds["x"] for feeds in given])
    measured = pytest.approx(error(run(graph, {"x": x}), x @ w), rel=1e-3)
    assert graph.report.layers == [ferry.LayerReport(["product"], "matmul", "int8", measured, None)]
    assert (graph.report.samples, graph.report.output_errors) == (8, {"y": measured})
    assert "1 of 1 layer in int8, calibrated on 8 samples" in str(graph.report)


def test_each_output_channel_has_its_own_step():
    w = weights(33, 7) * np.float32([1e-6, 1e-3, 1, 1e3, 1e6, 1, 0])
    x = normal(64, 33)
    got = run(ferry.quantize(product(w), [{"x": x}]), {"x": x})
    assert max(error(got[:, i], (x @ w)[:, i]) for i in range(6)) < 0.02
    assert not got[:, 6].any()


def test_long_tails_are_clipped_where_that_lessens_the_error():
    x = np.random.default_rng(0).laplace(size=(1 << 20, 1)).astype("f4")
    got = run(ferry.quantize(product(np.ones((1, 1), "f4")), [{"x": x}]), {"x": x})
    step = np.ptp(x) / 255
    assert got.max() < x.max() - step
    assert error(got, x) < 0.95 * error(np.round(x / step) * step, x)


def test_one_huge_channel_does_not_crush_the_others():
    sizes = np.where(np.arange(41) == 3, 200, 1).astype("f4")
    w, x = weights(41, 12) / sizes[:, None], normal(200, 41) * sizes
    graph = ferry.quantize(product(w), [{"x": x}])
    assert reasons(graph) == {}
    # On one plain grid, a step would be several times the other channels' deviation.
    assert error(run(graph, {"x": x}), x @ w) < 0.1


@pytest.mark.parametrize("groups", [None, 1, 2, 6])
@pytest.mark.parametrize("bias", [0, 1])
def test_rounding_the_weights_does_not_move_the_mean(groups, bias):
    # Whole numbers, which the input's grid holds exactly, with another mean in each channel.
    x = np.random.default_rng(0).integers(0, 4, (50, 6, 5, 7)) + 50 * np.arange(6)[:, None, None]
    x = (x + 2).astype("f4")
    if groups is None:
        x = x.transpose(0, 2, 3, 1)

    def layer(x):
        if groups is None:
            y = x @ weights(6, 12)
        else:
            y = ops.conv2d(x, weights(12, 6 // groups, 3, 3), groups=groups)
        return y + 3.0 if bias else y

    model = graph_of(layer, *x.shape)
    graph = ferry.quantize(model, [{"x": x}])
    assert len(operands(graph, "add")) == 1
    assert 0 < error(run(graph, {"x": x}), run(model, {"x": x})) < 2e-4


def test_residual_sums_and_pools_read_bytes():
    graph = ferry.quantize(resnet(), samples(2, 3, 14, 10))
    sums = [pair for pair in operands(graph, "add") if "constant" not in pair]
    assert [sorted(pair) for pair in sums] == [["add", "dequantize"]] * 2
    assert operands(graph, "max_pool") == [["dequantize"]]
    # The input, the stem before and after its pool, two values in each block, and the shortcut.
    assert len(operands(graph, "quantize")) == 8


def test_a_stream_between_norms_stays_in_float():
    def block(x):
        x = ops.layer_norm(x)
        return ops.layer_norm(ops.gelu(x @ weights(32, 48)) @ weights(48, 32) + x)

    graph = ferry.quantize(graph_of(block, "rows", 32), samples(9, 32))
    assert reasons(graph) == {}
    assert ["add", "layer_norm"] in operands(graph, "add")


def test_an_output_is_not_rounded_though_a_layer_reads_it():
    def network(x):
        hidden = ops.relu(x @ weights(33, 17))
        return {"hidden": ops.transpose(hidden, [1, 0]), "y": hidden @ weights(17, 7)}

    graph = ferry.quantize(graph_of(network, "batch", 33), samples(64, 33))
    assert reasons(graph) == {}
    assert len(np.unique(run(graph, {"x": normal(200, 33)}))) > 1000


@pytest.mark.parametrize(("size", "stays"), [(2, False), (600, True)])
def test_a_concat_of_unlike_ranges_stays_in_float(size, stays):
    def head(x):
        boxes, scores = conv(x, 4, "boxes") * size, ops.sigmoid(conv(x, 3, "scores"))
        return conv(ops.concat([boxes, scores * 8], axis=1), 5, "mix")

    found = reasons(ferry.quantize(graph_of(head, 1, 3, 9, 9), samples(1, 3, 9, 9)))
    assert list(found) == ["mix"] * stays
    assert all("concat of unlike ranges" in reason for reason in found.values())


def test_patterns_keep_layers_and_other_nodes_in_float():
    graph = ferry.quantize(resnet(), samples(2, 3, 14, 10), keep_float=["b[12]", "a_sum"])
    assert reasons(graph) == {"b1": 'it matches "b[12]"', "b2": 'it matches "b[12]"'}
    assert operands(graph, "conv").count(["relu", "constant"]) == 2
    assert ["add", "max_pool"] in operands(graph, "add")


def test_a_layer_with_a_large_error_stays_in_float():
    # Its two large inputs cancel, and leave what is finer than a step.
    base, fine = normal(50, 1) * 100, normal(50, 1, seed=1)
    w = np.float32([[1], [-1]])
    graph = ferry.quantize(product(w), [{"x": np.hstack([base + fine, base])}])
    assert reasons(graph) == {"product": "its error is above 0.1"}
    assert graph.report.layers[0].error > 0.3
    assert graph.report.output_errors == {"y": 0}


def test_the_layer_whose_error_is_magnified_later_stays_in_float():
    def network(x):
        wave = ops.sin(ops.matmul(x, weights(33, 17) * 40, name="phase"))
        return wave + ops.matmul(x, weights(33, 17, seed=1), name="offset")

    model, given = graph_of(network, "batch", 33), samples(16, 33)
    graph = ferry.quantize(model, given)
    assert list(reasons(graph)) == ["phase"]
    assert "takes the outputs' error past 0.1" in reasons(graph)["phase"]
    assert graph.report.layers[0].error < 0.02
    assert error(run(graph, given[0]), run(model, given[0])) < 0.02
    assert reasons(ferry.quantize(model, given, max_error=1)) == {}


def test_layers_that_no_grid_suits_say_why():
    def network(x):
        w = weights(5, 5)
        return {
            "plain": ops.matmul(x, w, name="plain"),
            "square": ops.matmul(x, ops.transpose(x, [1, 0]), name="square"),
            "dead": ops.matmul(ops.relu(-abs(x)), w, name="dead"),
            "log": ops.matmul(ops.log(x), w, name="log"),
            "huge": ops.matmul(x, w * np.float32("inf"), name="huge"),
        }

    assert reasons(ferry.quantize(graph_of(network, "batch", 5), samples(7, 5))) == {
        "square": "its second operand is not a constant",
        "dead": "its input is 0 or empty on all the samples",
        "log": "its input holds a NaN or an infinity on the samples",
        "huge": "its weights hold a NaN or an infinity",
    }


def test_layers_around_a_loop_and_a_branch_are_quantised():
    def body(nodes, inputs, outputs):
        return models.model(nodes, inputs, outputs, {}).graph

    make, rows, flag = helper.make_node, ("float32", ["batch", 9]), ("bool", [])
    step = body(
        [make("MatMul", ["v", "w"], ["next"], "inner"), make("Identity", ["on"], ["still"])],
        {"i": ("int64", []), "on": flag, "v": rows},
        {"still": flag, "next": rows},
    )
    sides = {
        side: body([make(op, ["looped"], [op])], {}, {op: rows})
        for side, op in [("then_branch", "Neg"), ("else_branch", "Abs")]
    }
    nodes = [
        make("MatMul", ["x", "w"], ["first"], "before"),
        make("Loop", ["trips", "", "first"], ["looped"], body=step),
        make("If", ["flag"], ["chosen"], **sides),
        make("MatMul", ["chosen", "w"], ["y"], "after"),
    ]
    inputs = {"x": rows, "trips": ("int64", []), "flag": flag}
    model = models.model(nodes, inputs, {"y": rows}, {"w": weights(9, 9)}).SerializeToString()
    given = [
        {"x": normal(20, 9, seed=i), "trips": np.array(i % 3), "flag": np.array(i % 2 == 0)}
        for i in range(6)
    ]
    graph = ferry.quantize(model, given)
    assert reasons(graph) == {"inner": "it is inside a branch or a loop"}
    (exact,) = onnxruntime.InferenceSession(model).run(None, given[2])
    assert 1e-3 < error(run(graph, given[2]), exact) < 0.04


def test_sessions_and_modules_take_the_precision(tmp_path):
    given, x = samples(5, 33), {"x": normal(3, 33)}
    graph = ferry.quantize(mlp(), given, keep_float="*fc2*")
    expected = run(graph, x)
    options = {"precision": "int8", "calibrate": given, "keep_float": "*fc2*"}
    session = ferry.Session(mlp(), **options)
    np.testing.assert_array_equal(session.run(None, x)[0], expected)
    assert session.bench(x, runs=1).precision == "int8"
    module = ferry.compile(mlp(), **options)
    assert ferry.Session(module).bench(x, runs=1).precision == "int8"
    graph.save(tmp_path / "g.fg")
    for model in (module, tmp_path / "g.fg"):
        np.testing.assert_array_equal(run(model, x, precision="int8"), expected)


@pytest.mark.parametrize("batch", [5, 3])
def test_a_dimension_may_be_fixed_at_any_size(batch):
    options = {"precision": "int8", "calibrate": samples(5, 33), "dims": {"batch": batch}}
    assert ferry.Session(mlp(), **options).get_inputs()[0].shape == [batch, 33]
    assert ferry.Session(ferry.compile(mlp(), **options)).get_inputs()[0].shape == [batch, 33]
    assert ferry.quantize(mlp(), samples(5, 33), {"batch": batch}).inputs["x"].shape == [batch, 33]


def test_every_sample_counts_and_none_is_held():
    def stream():
        earlier = []
        for i in range(100):
            x = normal(4, 33, seed=i) * (30 if i == 71 else 1)
            assert sum(ref() is not None for ref in earlier) <= 1
            earlier.append(weakref.ref(x))
            yield {"x": x}

    w, loud = weights(33, 17), normal(4, 33, seed=71) * 30
    graph = ferry.quantize(product(w), stream(), max_error=1)
    assert graph.report.samples == 100
    assert error(run(graph, {"x": loud}), loud @ w) < 0.03


def test_what_the_samples_raise_reaches_the_caller():
    def stream():
        yield from samples(5, 33)
        raise KeyError("gone")

    with pytest.raises(KeyError, match="gone"):
        ferry.quantize(mlp(), stream())


GOOD = {"x": normal(5, 33)}


def shaped_by_a_value():
    nodes = [helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)]
    inputs = {"x": ("float32", [5, 33]), "axes": ("int64", [1])}
    return models.model(nodes, inputs, {"y": ("float32", ["n"])}, {}).SerializeToString()


def in_float16():
    return graph_of(lambda x: ops.cast(x, "float16") @ weights(33, 7).astype("f2"), 5, 33)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ferry.quantize(mlp(), []), "there are no samples"),
        (lambda: ferry.quantize(mlp(), GOOD), "put a lone one in a list"),
        (lambda: ferry.quantize(mlp(), 3), "must be an iterable of feeds"),
        (lambda: ferry.quantize(mlp(), [GOOD["x"]]), "sample 0 must be a dict"),
        (lambda: ferry.quantize(mlp(), [GOOD, {}]), 'sample 1: missing input: "x"'),
        (lambda: ferry.quantize(mlp(), [{"z": GOOD["x"]}]), 'sample 0: .* no input "z"'),
        (lambda: ferry.quantize(mlp(), [GOOD, {"x": normal(5, 3)}]), r"sample 1: .*\[5,3\]"),
        (lambda: ferry.quantize(mlp(), [{"x": np.ones((5, 33))}]), "but it is float64"),
        (lambda: ferry.quantize(mlp(), [{"x": GOOD["x"] * np.nan}]), r"a NaN at \[0,0\]"),
        (lambda: ferry.quantize(mlp(), [GOOD], keep_float="fc1"), 'no node.*"/fc1/MatMul"'),
        (lambda: ferry.quantize(mlp(), [GOOD], max_error=0), "max_error must be"),
        (lambda: ferry.quantize(mlp(), [GOOD], {"n": 1}), 'no dimension "n"'),
        (lambda: ferry.quantize(graph_of(ops.relu, 5, 33), [GOOD]), "no convolution or matrix"),
        (lambda: ferry.quantize(in_float16(), [GOOD]), "1 layer, it computes in float16"),
        (lambda: ferry.quantize(shaped_by_a_value(), [GOOD]), '"axes" decides a shape'),
        (lambda: ferry.quantize(ferry.quantize(mlp(), [GOOD]), [GOOD]), "quantised already"),
        (lambda: ferry.compile(mlp(), precision="int8"), "int8 needs samples"),
        (lambda: ferry.Session(mlp(), calibrate=[GOOD]), 'only with precision="int8"'),
        (lambda: ferry.Session(mlp(), keep_float="*"), "apply only with"),
        (lambda: ferry.Session(ferry.compile(mlp()), precision="int8"), "compiled for fp32"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ferry.Error, match=message):
        call()
