"""Small ONNX models, with NumPy as their oracle."""

from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

DTYPES = [
    *["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
    *["float16", "float32", "float64"],
]


def model(nodes, inputs, outputs, weights=None):
    """`inputs` and `outputs` map names to (dtype, shape)."""

    def infos(ports):
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in ports.items()
        ]

    initializers = [numpy_helper.from_array(w, name) for name, w in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", infos(inputs), infos(outputs), initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def save(proto, path="model.onnx"):
    Path(path).write_bytes(proto.SerializeToString())
    return path


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


WEIGHT = random(33, 17, seed=1)


def dense(weight=WEIGHT):
    """y = relu(x @ weight), for any batch."""
    nodes = [
        helper.make_node("MatMul", ["x", "weight"], ["product"], "layer/matmul"),
        helper.make_node("Relu", ["product"], ["y"], "layer/relu"),
    ]
    inputs, outputs = {"x": ("float32", ["batch", 33])}, {"y": ("float32", ["batch", 17])}
    return model(nodes, inputs, outputs, {"weight": weight})


def assert_dense(y, x, weight=WEIGHT):
    expected = np.maximum(x @ weight, 0)
    np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1e-5, strict=True)


def sum_and_difference():
    nodes = [
        helper.make_node("Add", ["a", "b"], ["sum"]),
        helper.make_node("Sub", ["a", "b"], ["difference"]),
    ]
    vector = ("float32", ["n"])
    return model(nodes, {"a": vector, "b": vector}, {"sum": vector, "difference": vector})


def copies(arrays, suffix="_copy"):
    """Gives back inputs like `arrays`, each under its name with the suffix."""
    nodes = [helper.make_node("Identity", [name], [name + suffix]) for name in arrays]
    inputs = {name: (a.dtype.name, a.shape) for name, a in arrays.items()}
    return model(nodes, inputs, {name + suffix: port for name, port in inputs.items()})


def reshape():
    """The value of the input "shape" decides the output's shape."""
    nodes = [helper.make_node("Reshape", ["x", "shape"], ["y"])]
    inputs = {"x": ("float32", [720]), "shape": ("int64", ["rank"])}
    return model(nodes, inputs, {"y": ("float32", None)})


def slow():
    """A hundred products of n by n matrices: at n = 1024, 200 GFLOP."""
    names = ["x", *(f"power{i}" for i in range(100))]
    nodes = [helper.make_node("MatMul", [names[i], "x"], [names[i + 1]]) for i in range(100)]
    square = ("float32", ["n", "n"])
    return model(nodes, {"x": square}, {names[-1]: square})


def chain(products, gain=1):
    """Multiplies x, of [64,64], by a scaled permutation that many times: work in proportion."""
    names = ["x", *(f"product{i}" for i in range(products - 1)), "y"]
    nodes = [helper.make_node("MatMul", [names[i], "w"], [names[i + 1]]) for i in range(products)]
    square = ("float32", [64, 64])
    weight = gain * np.roll(np.eye(64, dtype="f4"), 1, 0)
    return model(nodes, {"x": square}, {"y": square}, {"w": weight})


def overflows_in_half_precision():
    return chain(3, gain=1000)


def unsupported():
    nodes = [
        helper.make_node("Frobnicate", ["x"], ["t"], "first"),
        helper.make_node("Twiddle", ["t"], ["y"], "second"),
    ]
    return model(nodes, {"x": ("float32", [3])}, {"y": ("float32", [3])})
