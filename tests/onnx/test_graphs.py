"""The structure of graphs, and the errors for those that cannot be imported."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.onnx.models import assemble, assert_same, declare, one_node, parse, random, refusal, run

X = random(2, 3)


def model_of(*nodes, opset=18):
    return assemble(nodes, [declare("x", X)], ["y"], opset)


def test_a_long_chain_is_sorted_from_any_order():
    names = ["x", *map(str, range(50_000))]
    chain = [helper.make_node("Identity", [a], [b]) for a, b in itertools.pairwise(names)]
    model = model_of(helper.make_node("Neg", [names[-1]], ["y"]), *reversed(chain))
    assert_same(run(model, {"x": X}), [-X])


def test_a_chain_of_fifty_thousand_working_nodes_compiles(cli):
    # The values stay small whole numbers, so the result is exact, and each step can be undone, so
    # the result depends on every one of them.
    shear = np.float32([[1, 1, 0], [0, 1, 1], [0, 0, 1]])
    stored = {"shear": shear, "row": np.float32([1, 5, 2]), "prime": np.float32(251)}
    stored |= {"flat": np.array([-1]), "square": np.array([3, 3]), "turn": np.array([2, 0, 1])}
    steps = [
        ("Add", ["row"], {}, lambda v: v + stored["row"]),
        ("Transpose", [], {}, np.transpose),
        ("MatMul", ["shear"], {}, lambda v: v @ shear),
        ("Mul", ["row"], {}, lambda v: v * stored["row"]),
        ("Reshape", ["flat"], {}, np.ravel),
        ("Neg", [], {}, np.negative),
        ("Abs", [], {}, np.abs),
        ("Mod", ["prime"], {"fmod": 1}, lambda v: v % 251),
        ("Reshape", ["square"], {}, lambda v: v.reshape(3, 3)),
        ("Gather", ["turn"], {}, lambda v: v[stored["turn"]]),
    ] * 5000
    want = x = np.arange(9, dtype=np.float32).reshape(3, 3)
    nodes = []
    for k, (op, others, attributes, function) in enumerate(steps):
        nodes.append(helper.make_node(op, [f"v{k}", *others], [f"v{k + 1}"], **attributes))
        want = function(want)
    constants = [numpy_helper.from_array(np.asarray(v), name) for name, v in stored.items()]
    onnx.save(assemble(nodes, [declare("v0", x)], nodes[-1].output, 18, constants), "chain.onnx")
    np.save("x.npy", x)
    cli("run", "chain.onnx", "--input", "x.npy", "--output", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), want)


def test_inputs_and_initializers_may_be_outputs():
    model = parse("(float[2,3] x, float[1] unused) => (float[2,3] x, int64[2] w) {}", w=[4, 5])
    assert_same(run(model, {"x": X, "unused": random(1)}), [X, np.array([4, 5])])


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("a = Add(x, y) y = Neg(a)", "has a cycle"),
        ("y = Add(x, ghost)", 'reads "ghost"'),
        ("y = Neg(x) y = Abs(x)", 'tensor "y" is defined twice'),
        ("z = Neg(x)", 'no node computes the output "y"'),
        ("y = Shape(x)", 'output "y" is declared as float32, but the graph computes int64[2]'),
    ],
)
def test_a_malformed_graph_is_refused(body, problem):
    assert problem in refusal(parse(f"(float[2,3] x) => (float[2,3] y) {{ {body} }}"), {"x": X})


def test_one_error_lists_every_unsupported_node():
    model = model_of(
        helper.make_node("Frobnicate", ["x"], ["a"], name="first"),
        helper.make_node("Relu", ["a"], ["b"], name="fine"),
        helper.make_node("Relu", ["b"], ["c"], name="foreign", domain="com.example"),
        helper.make_node("Relu", ["c"], ["d"], name="leaky", alpha=0.5),
        helper.make_node("Relu", ["d", "x"], ["e", "spare"], name="greedy"),
        helper.make_node("Gelu", ["e"], ["f"], name="early"),
        helper.make_node("Cast", ["f"], ["y"], to=TensorProto.BFLOAT16),
        opset=13,
    )
    model.opset_import.add(domain="com.example", version=2)
    assert [line.strip() for line in refusal(model).splitlines()[1:]] == [
        'node "first" (Frobnicate, opset 13): the operator is not supported',
        'node "foreign" (com.example.Relu, opset 2): operators of this domain are not supported',
        'node "leaky" (Relu, opset 13): attribute "alpha" is not supported',
        'node "greedy" (Relu, opset 13): it has 2 inputs, but takes at most 1; '
        'output 1, "spare", is not supported',
        'node "early" (Gelu, opset 13): the operator is supported at opsets 20 to 27; '
        "convert the model with onnx.version_converter",
        'node "Cast#6" (Cast, opset 13): attribute "to" has element type bfloat16, '
        "which is not supported",
    ]


def test_a_model_that_onnxruntime_fitted_to_one_cpu_is_refused_with_the_cure():
    model = model_of(helper.make_node("ReorderInput", ["x"], ["y"], domain="com.microsoft.nchwc"))
    assert "ORT_ENABLE_EXTENDED" in refusal(model)


def test_unsupported_uses_of_supported_operators_are_listed_together():
    model = parse(
        """(int32[2,2] x) => (int32[2,2] y) {
            a = Gemm<alpha=0.5>(x, x)
            b = Gemm<alpha=1.5>(x, x)
            y = Add(a, b)
        }"""
    )
    message = refusal(model)
    assert 'node "Gemm#0" (Gemm, opset 18): scaling integers by 0.5' in message
    assert 'node "Gemm#1" (Gemm, opset 18): scaling integers by 1.5' in message


@pytest.mark.parametrize("opset", [6, 28])
def test_an_opset_out_of_range_is_refused(opset):
    message = refusal(*one_node("Add", opset, X, X))
    assert f"(Add, opset {opset}): the operator is supported at opsets 7 to 27" in message


def test_unsupported_types_are_refused_by_name():
    model = parse(
        """(string[2] text, seq(float[2]) list) => (string[2] y, float[1] z) {
            y = Identity(text)
            z = Cast<to=1>(w)
        }"""
    )
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT8E5M2, dims=[1], raw_data=b"0")
    message = refusal(model)
    assert 'input "text" has element type string' in message
    assert 'input "list" is not a tensor' in message
    assert 'input "w" has element type float8e5m2' in message


def test_an_input_needs_a_rank():
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, None)
    model = assemble([helper.make_node("Neg", ["x"], ["y"])], [x], ["y"])
    assert 'input "x" declares no shape' in refusal(model, {"x": X})


@pytest.mark.parametrize(
    ("node", "problem"),
    [
        (one_node("Add", 14, X), 'its input "B" is missing'),
        (one_node("Add", 14, X, random(4)), "[2,3] and [4] do not broadcast"),
        (one_node("Concat", 13, X, X), 'its attribute "axis" is missing'),
        (one_node("Concat", 13, X, X, axis=2), '"axis" names axis 2, but there are 2 axes'),
        (one_node("Constant", 13, value_int=1, value_float=1.0), 'attribute "value_float"'),
        (one_node("Conv", 11, random(1, 4, 5), random(2, 3, 1)), "the weight has 3 input channels"),
        (one_node("Conv", 11, random(1, 1, 5), random(2, 1, 1), random(3)), "for each channel"),
        (one_node("Gelu", 20, X, approximate="fast"), "must be one of: none, tanh"),
        (one_node("Gemm", 13, X, X.T, random(3, 2, 2)), "does not broadcast to [2,2]"),
        (one_node("LeakyRelu", 16, X, alpha=1), 'attribute "alpha" must be a float'),
        (one_node("ReduceSum", 13, X, axes=[0]), 'attribute "axes" is not supported'),
        (one_node("Reshape", 14, X, [4, -1]), '"x0" float32[2,3] cannot take the shape [4,-1]'),
        (one_node("Reshape", 14, X, [-1, -1]), "the size of the -1 is undecided"),
        (one_node("Slice", 13, X, [0], [1], [0], [0]), "a step is 0"),
        (one_node("Split", 13, X, axis=1, outputs=2), "does not split into [2,2]"),
        (one_node("Squeeze", 13, X, [0]), "must have size 1"),
        (one_node("Transpose", 13, X, perm=[1, 1]), "names axis 1 twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0].graph.node[0].op_type,
)
def test_a_bad_node_is_named_with_its_fault(node, problem):
    model, feeds = node
    message = refusal(model, feeds)
    assert f'node "n" ({model.graph.node[0].op_type}' in message
    assert problem in message
