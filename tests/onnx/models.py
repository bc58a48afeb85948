"""Small ONNX models for the importer's tests, and ways to run them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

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


def one_node(op, opset, *arguments, outputs=1, **attributes):
    """A model and its feeds. Arrays are inputs, lists are constants, and None is left out."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(arguments)]
    named = dict(zip(names, arguments, strict=True))
    feeds = {name: value for name, value in named.items() if isinstance(value, np.ndarray)}
    constants = [
        numpy_helper.from_array(np.array(value, np.int64), name)
        for name, value in named.items()
        if isinstance(value, list)
    ]
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, names, results, name="n", **attributes)
    inputs = [declare(name, value) for name, value in feeds.items()]
    return assemble([node], inputs, results, opset, constants), feeds


def random(*shape, dtype=np.float32, seed=0):
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    return np.asarray(values * 10 if np.dtype(dtype).kind == "i" else values).astype(dtype)


def load(model, **options):
    return ferry.Session(model.SerializeToString(), **options)


def run(model, feeds):
    return load(model).run(None, feeds)


def refusal(model, feeds=None, **options):
    """The message of the error that loading and running the model raises."""
    with pytest.raises(ferry.Error) as caught:
        load(model, **options).run(None, feeds or {})
    return str(caught.value)


def assert_same(got, want):
    assert len(got) == len(want)
    for a, b in zip(got, want, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if b.dtype.kind == "f":
            tolerance = 2e-3 if b.dtype == np.float16 else 1e-5
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(a, b)


def assert_matches_onnxruntime(model, *all_feeds):
    """One session must match for each of the feeds."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    oracle = onnxruntime.InferenceSession(model.SerializeToString(), options)
    session = load(model)
    for feeds in all_feeds:
        assert_same(session.run(None, feeds), oracle.run(None, feeds))
