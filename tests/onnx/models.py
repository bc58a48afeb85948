"""Small ONNX models for the importer's tests, and ways to run them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import ferry

IR_VERSION = 10
INT64_MAX = 2**63 - 1
INT64_MIN = -(2**63)


def parse(text, opset=18, **initializers):
    """A model from ONNX's text form of a graph, less its name."""
    header = f'<ir_version: {IR_VERSION}, opset_import: ["" : {opset}]> graph '
    model = onnx.parser.parse_model(header + text)
    for name, value in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def declare(name, array):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


def assemble(nodes, inputs, outputs, opset=18, initializers=()):
    """A model whose outputs, given by name, declare neither type nor shape."""
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "graph", inputs, results, initializers)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)


def constant(value, dtype=None):
    """An argument of one_node that is stored in the model, as a weight is."""
    return numpy_helper.from_array(np.asarray(value, dtype))


def floats(value):
    return constant(value, np.float32)


def one_node(op, opset, /, *arguments, outputs=1, **attributes):
    """A model and its feeds. Arrays are inputs, lists are int64 constants, and None is left out."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(arguments)]
    named = dict(zip(names, arguments, strict=True))
    feeds = {name: value for name, value in named.items() if isinstance(value, np.ndarray)}
    constants = []
    for name, value in named.items():
        if isinstance(value, list):
            constants.append(numpy_helper.from_array(np.array(value, np.int64), name))
        elif isinstance(value, onnx.TensorProto):
            constants.append(numpy_helper.from_array(numpy_helper.to_array(value), name))
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, names, results, name="n", **attributes)
    inputs = [declare(name, value) for name, value in feeds.items()]
    model = assemble([node], inputs, results, opset, constants)
    if node.domain:
        model.opset_import.append(helper.make_opsetid(node.domain, 1))
    return model, feeds


def case(op, opset, /, *arguments, **attributes):
    """The parameters "model" and "feeds", named by the operator, its opset and its modes."""
    modes = [value for value in attributes.values() if isinstance(value, str)]
    name = "-".join([op, str(opset), *modes]).replace(" ", "")
    return pytest.param(*one_node(op, opset, *arguments, **attributes), id=name)


def open_sizes(model, **axes):
    """Makes axes of inputs symbolic, as in x0={0: "batch"}, and returns the model."""
    inputs = {value.name: value for value in model.graph.input}
    for name, symbols in axes.items():
        for axis, symbol in symbols.items():
            inputs[name].type.tensor_type.shape.dim[axis].dim_param = symbol
    return model


def random(*shape, dtype=np.float32, seed=0):
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    return np.asarray(values * 10 if np.dtype(dtype).kind == "i" else values).astype(dtype)


def integers(*shape, dtype=np.uint8, seed=0):
    """Spread over the whole range of the type."""
    limits = np.iinfo(dtype)
    generator = np.random.default_rng([seed, *shape])
    return np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def weights(*shape, seed=0):
    """A constant, small enough that gates and softmaxes do not saturate."""
    return constant(random(*shape, seed=seed) / 4)


def int8_weights(*shape, seed=0):
    """Of seven bits: with more, ONNX Runtime's sums saturate on a CPU that lacks VNNI."""
    return constant(integers(*shape, dtype=np.int8, seed=seed) // 2)


def quantised(scale, zero, dtype=np.uint8):
    """The two arguments that say what a quantised tensor means."""
    return floats(scale), constant(zero, dtype)


def load(model, **options):
    return ferry.Session(model.SerializeToString(), **options)


def run(model, feeds):
    return load(model).run(None, feeds)


def refusal(model, feeds=None, **options):
    """The message of the error that loading and running the model raises."""
    with pytest.raises(ferry.Error) as caught:
        load(model, **options).run(None, feeds or {})
    return str(caught.value)


def assert_same(got, want, tolerance=1e-5):
    assert len(got) == len(want)
    for a, b in zip(got, want, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if b.dtype.kind == "f":
            bound = max(tolerance, 2e-3) if b.dtype == np.float16 else tolerance
            np.testing.assert_allclose(a, b, rtol=bound, atol=bound)
        else:
            np.testing.assert_array_equal(a, b)


def assert_within_a_step(got, want, step=1):
    """For requantised results: a value close to a tie may round either way, but few are close."""
    for a, b in zip(got, want, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        steps = np.abs(a.astype(np.float64) - b) / step
        assert steps.max() < 1.01
        assert np.count_nonzero(steps > 0.01) <= 1 + steps.size // 50


def oracle(model):
    """ONNX Runtime, running the graph as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_matches_onnxruntime(model, *all_feeds, tolerance=1e-5, **options):
    """One session must match for each of the feeds."""
    theirs, ours = oracle(model), load(model, **options)
    for feeds in all_feeds:
        assert_same(ours.run(None, feeds), theirs.run(None, feeds), tolerance)


def assert_module_matches_onnxruntime(model, *all_feeds, tolerance=1e-5, device="cpu"):
    """The same for a module that is compiled ahead, and so cannot be compiled again for a feed."""
    module = ferry.compile(model.SerializeToString(), target="host" if device == "cpu" else device)
    theirs, ours = oracle(model), ferry.Session(module, device=device)
    for feeds in all_feeds:
        assert_same(ours.run(None, feeds), theirs.run(None, feeds), tolerance)


def assert_matches_reference(model, *all_feeds, tolerance=1e-5):
    """The same against ONNX's own evaluator, for what ONNX Runtime lacks."""
    theirs, ours = ReferenceEvaluator(model), load(model)
    for feeds in all_feeds:
        assert_same(ours.run(None, feeds), theirs.run(None, feeds), tolerance)
