"""Small float networks for the tests of quantising, and ways to read what became of them."""

import re

import numpy as np

import ferry
from ferry import ops


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("f4")


def weights(*shape, seed=0):
    """Of a convolution or a product that keeps the size of its input's values."""
    terms = shape[0] if len(shape) == 2 else np.prod(shape[1:])
    return normal(*shape, seed=seed) / np.float32(terms**0.5)


def samples(*shape, count=8, seed=100):
    return [{"x": normal(*shape, seed=seed + i)} for i in range(count)]


def graph_of(function, *shape):
    graph = ferry.Graph()
    results = function(graph.input("x", shape))
    for name, value in (results if isinstance(results, dict) else {"y": results}).items():
        graph.output(name, value)
    return graph


def conv(x, channels, name, taps=3, groups=1):
    w = weights(channels, x.shape[1] // groups, taps, taps, seed=sum(name.encode()))
    y = ops.conv2d(x, w, padding=[taps // 2] * 4, groups=groups, name=name)
    return y + normal(channels, 1, 1) / 4


def mlp():
    def network(x):
        hidden = ops.relu(ops.matmul(x, weights(33, 17), name="/fc1/MatMul"))
        return ops.matmul(hidden, weights(17, 7, seed=1), name="/fc2/MatMul")

    return graph_of(network, "batch", 33)


def resnet():
    """A stem, a pool, a plain block, a block with a projection, and a head."""

    def network(x):
        x = ops.max_pool(ops.relu(conv(x, 8, "stem")), pool_size=[2, 2], strides=[2, 2])
        x = ops.relu(ops.add(conv(ops.relu(conv(x, 8, "a1")), 8, "a2"), x, name="a_sum"))
        x = ops.relu(conv(ops.relu(conv(x, 12, "b1")), 12, "b2", groups=3) + conv(x, 12, "b3", 1))
        return conv(x, 5, "head", taps=1)

    return graph_of(network, "batch", 3, 14, 10)


def run(model, feeds, **options):
    return ferry.Session(model, **options).run(None, feeds)[0]


def error(got, exact):
    return np.linalg.norm(got.astype("f8") - exact) / np.linalg.norm(exact)


def reasons(graph):
    """Of the layers that stay in float, by their last names."""
    return {layer.nodes[-1]: layer.reason for layer in graph.report.layers if layer.reason}


def operands(graph, op):
    """For each node that applies `op`, the operators that make its operands."""
    nodes = re.findall(r"(%\w+): \S+ = (\w+)\(([^;)]*)", str(graph))
    makers = {value: maker for value, maker, _ in nodes}
    return [
        [makers.get(value, "input") for value in arguments.split(", ")]
        for _, maker, arguments in nodes
        if maker == op
    ]
