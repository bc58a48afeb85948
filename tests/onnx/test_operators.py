"""Operators beyond the core cases, the forms of older opsets, and faults of other importers."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import ferry
from tests.onnx.models import (
    assert_matches_onnxruntime,
    assert_same,
    load,
    one_node,
    random,
    refusal,
    run,
)

X = random(2, 3, 5)
IMAGE = random(2, 4, 7, 9)
INTS = random(3, 7, dtype=np.int32)
DIVISORS = np.array([1, -1, 2, -2, 3, -3, 7], np.int32)
EDGES = np.array([-np.inf, -200, -1, 0, 1, 200, np.inf, np.nan], np.float32)


def case(op, opset, *arguments, **attributes):
    return pytest.param(*one_node(op, opset, *arguments, **attributes), id=f"{op}-{opset}")


def batch_parameters(*shape):
    scale, shift, mean, variance = (random(*shape, seed=seed) for seed in range(4))
    return scale, shift, mean, np.abs(variance)


OLD_FORMS = [
    case("ArgMax", 7, X, axis=1, keepdims=0),
    case("AveragePool", 19, IMAGE, kernel_shape=[3, 2], pads=[1, 0, 1, 1]),
    case("AveragePool", 7, IMAGE, kernel_shape=[3, 2], pads=[1, 1, 1, 1], count_include_pad=1),
    case("BatchNormalization", 7, X, *batch_parameters(3, 5), spatial=0),
    case("BatchNormalization", 9, X, *batch_parameters(3), epsilon=0.01),
    case("Clip", 7, X, min=-0.5, max=0.25),
    case("Clip", 11, X, None, np.array(0.25, np.float32)),
    case("Dropout", 7, X, ratio=0.3),
    case("Gemm", 7, random(5, 3), random(7, 5), random(7), transA=1, transB=1, alpha=2.0, beta=0.5),
    case("LogSoftmax", 11, X, axis=-2),
    case("MaxPool", 7, IMAGE, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_LOWER"),
    case("MaxPool", 8, random(2, 3, 4, 5, 3), kernel_shape=[2, 3, 2], storage_order=1, outputs=2),
    case("Pad", 7, X, pads=[0, 1, 2, 1, 0, 3], value=1.5),
    case("ReduceMean", 13, X, axes=[-1, 0], keepdims=0),
    case("ReduceSum", 11, X, axes=[1]),
    case("Slice", 9, X, starts=[1, -4], ends=[1000, -1], axes=[2, 1]),
    case("Softmax", 7, X),
    case("Split", 11, X, axis=-1, split=[1, 0, 4], outputs=3),
    case("Squeeze", 11, random(1, 3, 1), axes=[-1]),
    case("Unsqueeze", 11, X, axes=[-1, 1]),
]

OTHER_FORMS = [
    case("Conv", 11, random(2, 4, 11), random(6, 2, 3), random(6), group=2, dilations=[2]),
    case("Conv", 11, IMAGE, random(5, 4, 2, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
    case("Conv", 11, random(1, 2, 5, 4, 3), random(3, 2, 2, 2, 2), auto_pad="VALID"),
    case("MatMul", 13, random(5), random(2, 5, 3)),
    case("MatMul", 13, X, random(5)),
    case("Pow", 15, np.abs(INTS), np.array(0.5, np.float32)),
    case("Pow", 15, X, np.array([3], np.int64)),
]

BEYOND_CORE = [
    case("CastLike", 15, X, INTS),
    case("Celu", 12, X, alpha=2.0),
    case("DepthToSpace", 13, random(2, 8, 3, 5), blocksize=2),
    case("DepthToSpace", 13, random(2, 8, 3, 5), blocksize=2, mode="CRD"),
    case("Elu", 7, EDGES, alpha=0.5),
    case("InstanceNormalization", 7, IMAGE, random(4), random(4, seed=1), epsilon=0.01),
    case("IsInf", 10, EDGES),
    case("IsInf", 10, EDGES, detect_negative=0),
    case("IsInf", 10, EDGES, detect_positive=0),
    case("IsInf", 10, EDGES, detect_negative=0, detect_positive=0),
    case("IsNaN", 9, EDGES),
    case("Mean", 13, X, random(2, 3, 5, seed=1), random(5)),
    case("Mish", 18, X),
    case("Mod", 13, INTS, DIVISORS),
    case("Mod", 13, INTS, DIVISORS, fmod=1),
    case("PRelu", 16, X, random(3, 1)),
    case("ReduceL1", 18, X, [1]),
    case("ReduceL2", 13, X, axes=[0, 2], keepdims=0),
    case("ReduceLogSum", 18, np.abs(X)),
    case("ReduceLogSumExp", 18, X * 100, [-1]),
    case("ReduceProd", 18, random(3, 19), [1]),
    case("ReduceSumSquare", 18, INTS, [0]),
    case("Selu", 7, X),
    case("Sign", 13, INTS),
    case("Size", 13, X),
    case("Softplus", 7, EDGES[1:-2]),
    case("Softsign", 7, X),
    case("SpaceToDepth", 13, random(2, 3, 6, 9), blocksize=3),
    case("ThresholdedRelu", 10, X, alpha=0.5),
    case("Tile", 13, X, [2, 1, 3]),
    case("Trilu", 14, X),
    case("Trilu", 14, X, np.array(-1), upper=0),
    case("Xor", 7, X > 0, random(5) > 0),
]


@pytest.mark.parametrize(("model", "feeds"), OLD_FORMS + OTHER_FORMS + BEYOND_CORE)
def test_operator_matches_onnxruntime(model, feeds):
    assert_matches_onnxruntime(model, feeds)


@pytest.mark.parametrize(
    ("attribute", "value", "want"),
    [
        ("value_int", -3, np.array(-3)),
        ("value_ints", [1, 2], np.array([1, 2])),
        ("value_float", 0.5, np.array(0.5, np.float32)),
        ("value_floats", [0.5, 2.0], np.array([0.5, 2], np.float32)),
    ],
)
def test_constant_takes_plain_numbers(attribute, value, want):
    assert_same(run(*one_node("Constant", 13, **{attribute: value})), [want])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_constant_may_be_sparse(indices):
    values = helper.make_tensor("values", TensorProto.FLOAT, [2], [7, 8])
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    want = np.array([[0, 7, 0], [0, 0, 8]], np.float32)
    assert_same(run(*one_node("Constant", 13, sparse_value=sparse)), [want])


@pytest.mark.parametrize(("opset", "dtype"), [(7, np.float32), (10, np.bool_)])
def test_dropout_mask_keeps_everything_in_the_type_of_its_opset(opset, dtype):
    assert_same(run(*one_node("Dropout", opset, X, outputs=2)), [X, np.ones(X.shape, dtype)])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_ceil_mode_drops_a_window_that_starts_in_the_end_padding(op):
    x = random(1, 1, 9, 9)
    window = {"kernel_shape": [4, 4], "strides": [4, 4], "pads": [2] * 4, "ceil_mode": 1}
    pool = np.max if op == "MaxPool" else np.mean
    spans = [slice(0, 2), slice(2, 6), slice(6, 9)]
    want = np.array([[[[pool(x[0, 0, rows, columns]) for columns in spans] for rows in spans]]])
    assert_same(run(*one_node(op, 19, x, **window)), [want])


def test_negative_pads_crop():
    x = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
    (y,) = run(*one_node("Pad", 18, x, [-1, -1, 1, 1]))
    assert y.tolist() == [[5, 6, 0], [8, 9, 0], [0, 0, 0]]
    assert "crop more than" in refusal(*one_node("Pad", 18, x, [-2, 0, -2, 0]))


def test_pad_applies_to_its_axes_alone():
    x = random(3, 4)
    assert_same(run(*one_node("Pad", 18, x, [1, 2], None, [1])), [np.pad(x, [(0, 0), (1, 2)])])


@pytest.mark.parametrize(("opset", "share"), [(11, 1 / 12), (13, 1 / 4)])
def test_softmax_has_the_default_axis_of_its_opset(opset, share):
    x = np.zeros((2, 3, 4), np.float32)
    assert_same(run(*one_node("Softmax", opset, x)), [x + np.float32(share)])


def test_gather_counts_from_the_end_and_survives_a_bad_index(place):
    model, feeds = one_node("Gather", 13, np.arange(1, 6), np.array([-1, -3, 0]))
    session = load(model)
    assert session.device == place
    with pytest.raises(ferry.Error, match="out of range"):
        session.run(None, feeds | {"x1": np.array([0, 5, 0])})
    assert session.run(None, feeds)[0].tolist() == [5, 3, 1]


def test_an_empty_slice_flows_through_later_operators():
    model, feeds = one_node("Slice", 13, random(10), [0], [5], [0], [-1])
    model.graph.node.extend(
        [
            helper.make_node("Exp", ["y0"], ["exp"]),
            helper.make_node("Concat", ["exp", "x0"], ["joined"], axis=0),
            helper.make_node("ReduceSum", ["exp"], ["sum"]),
        ]
    )
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, ["joined", "sum"]))
    assert_same(run(model, feeds), [random(0), feeds["x0"], np.zeros(1, np.float32)])


def test_integer_division_truncates_and_survives_zero(place):
    model, feeds = one_node("Div", 14, np.array([8, -8, 7, -7]), np.array([-3, 3, -2, 2]))
    session = load(model)
    assert session.run(None, feeds | {"x1": np.zeros(4, np.int64)})[0].tolist() == [0] * 4
    assert session.run(None, feeds)[0].tolist() == [-2, -2, -3, -3]


def test_a_large_odd_exponent_keeps_the_sign():
    exponents = np.array([2**24 + 1, 2**24 + 2, -(2**40) - 1, 3])
    (y,) = run(*one_node("Pow", 15, np.full(4, -1, np.float32), exponents))
    assert y.tolist() == [-1, 1, -1, -1]
