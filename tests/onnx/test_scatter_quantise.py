"""Indexing by data, quantised operators and models, and random operators."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnxruntime import quantization
from scipy import stats

import ferry
from tests.onnx.models import (
    assert_matches_onnxruntime,
    assert_same,
    assert_within_a_step,
    case,
    constant,
    floats,
    int8_weights,
    integers,
    load,
    one_node,
    oracle,
    parse,
    quantised,
    random,
    run,
)

X = random(3, 5, 7)
TABLE = random(3, 5)
DISTINCT = np.array([[4, -5], [1, 2], [-1, 3]])
REPEATED = np.array([[1, 1, -4, 0], [2, 4, 2, 2]], np.int32)
ROWS = np.array([[2, -1], [0, 1], [2, 4], [0, 1]])
LABELS = np.array([[0, 4, -1], [2, -5, 3]])
REDUCTIONS = ["add", "mul", "min", "max"]

INDEXING = [
    case("GatherElements", 11, TABLE, np.array([[2, -3, 0, 1]])),
    case("GatherElements", 13, TABLE, REPEATED, axis=-1),
    case("GatherElements", 13, X > 0, np.array([[[4, 0], [-2, 1]]]), axis=1),
    case("GatherND", 11, X, ROWS),
    case("GatherND", 13, X, np.array([[[2, 4, -7]], [[0, 0, 6]]])),
    case("GatherND", 12, X, DISTINCT[..., None], batch_dims=1),
    case("GatherND", 13, X, ROWS[:0]),
    case("Scatter", 9, TABLE, DISTINCT % 5, random(3, 2), axis=1),
    case("ScatterElements", 11, TABLE, np.array([[2, -3, 0, 1]]), random(1, 4)),
    case("ScatterElements", 13, TABLE > 0, DISTINCT, random(3, 2) > 0, axis=-1),
    *[
        case("ScatterElements", 18, TABLE, REPEATED, random(2, 4), axis=1, reduction=r)
        for r in REDUCTIONS
    ],
    case("ScatterND", 11, X, ROWS[:2], random(2, 7)),
    case("ScatterND", 13, random(7, dtype=np.int64), np.array([[[6], [0]]]), np.array([[8, 9]])),
    case("ScatterND", 13, X, ROWS[:0], random(0, 7)),
    *[case("ScatterND", 18, X, ROWS, random(4, 7), reduction=r) for r in REDUCTIONS],
    case("OneHot", 9, LABELS % 5, constant(5), floats([-1, 2.5])),
    case("OneHot", 11, LABELS, constant([5]), [0, 1], axis=1),
    # OneHot alone takes indices out of range: they give a row with nothing on.
    case("OneHot", 11, np.float32([1, 7, -9]), floats(3), np.float32([0, 1]), axis=0),
]

# Ties, and values past both ends of every type, once divided by a half.
EDGES = np.float32([-1e5, -64.25, -1.25, -0.75, -0.25, 0, 0.25, 0.75, 1.25, 63.75, 127.75, 1e5])
SCALES = [0.02, 0.5, 0.11, 0.007, 0.03]
BLOCKS = floats(np.abs(random(3, 2, 7)) / 20 + 0.01)
BYTES = integers(2, 4, 7, 9)

EXACT = [
    case("QuantizeLinear", 10, EDGES, floats(0.5)),
    case("QuantizeLinear", 13, EDGES, *quantised(0.5, -3, np.int8)),
    case("QuantizeLinear", 21, EDGES, *quantised(0.5, 1001, np.uint16)),
    case("QuantizeLinear", 21, EDGES, floats(0.5), output_dtype=TensorProto.INT8),
    case("QuantizeLinear", 13, X, *quantised(SCALES, [0, 128, 255, 7, 99])),
    case("QuantizeLinear", 21, X, BLOCKS, integers(3, 2, 7, dtype=np.int8), axis=1, block_size=3),
    case("DequantizeLinear", 10, BYTES, *quantised(0.03, 131)),
    case("DequantizeLinear", 13, random(17, dtype=np.int32) * 1000, floats(0.001)),
    case(
        "DequantizeLinear",
        13,
        integers(3, 5, dtype=np.int8),
        *quantised(SCALES, range(5), np.int8),
        axis=-1,
    ),
    case("DequantizeLinear", 21, integers(3, 5, 7, dtype=np.int8), BLOCKS, axis=1, block_size=3),
    case("DynamicQuantizeLinear", 11, X, outputs=3),
    case("DynamicQuantizeLinear", 11, -np.abs(TABLE), outputs=3),
    case("DynamicQuantizeLinear", 11, np.zeros(5, np.float32), outputs=3),
    case("MatMulInteger", 10, integers(5, 67), integers(67, 17)),
    case(
        "MatMulInteger",
        10,
        BYTES,
        int8_weights(9, 3),
        np.array(113, np.uint8),
        constant([3, -7, 0], np.int8),
    ),
    case("ConvInteger", 10, BYTES, integers(5, 4, 3, 2)),
    case(
        "ConvInteger",
        10,
        BYTES,
        constant(integers(6, 2, 3, 3)),
        constant(113, np.uint8),
        constant(127, np.uint8),
        group=2,
        pads=[1, 2, 1, 0],
        strides=[2, 1],
    ),
]

INPUT = (BYTES, *quantised(0.02, 113))
SIGNED = (integers(2, 4, 7, 9, dtype=np.int8), *quantised(0.02, -5, np.int8))
BIAS = constant(random(5) * 2000, np.int32)

REQUANTISED = [
    case(
        "QLinearMatMul", 10, *INPUT, integers(9, 17), *quantised(0.01, 120), *quantised(0.07, 131)
    ),
    case(
        "QLinearMatMul",
        21,
        *SIGNED,
        int8_weights(9, 5),
        *quantised(0.01, 0, np.int8),
        *quantised(0.03, 9, np.int8),
    ),
    case(
        "QLinearConv",
        10,
        *INPUT,
        int8_weights(5, 4, 3, 3),
        *quantised(SCALES, [0] * 5, np.int8),
        *quantised(0.3, 120),
        BIAS,
        pads=[1, 1, 1, 1],
    ),
    case(
        "QLinearConv",
        10,
        *INPUT,
        constant(integers(4, 1, 3, 2)),
        *quantised(0.01, 125),
        *quantised(0.05, 128),
        group=4,
        strides=[2, 2],
        dilations=[1, 2],
    ),
]


@pytest.mark.parametrize(("model", "feeds"), INDEXING + EXACT)
def test_operator_matches_onnxruntime(model, feeds):
    assert_matches_onnxruntime(model, feeds)


@pytest.mark.parametrize(("model", "feeds"), REQUANTISED)
def test_requantised_result_is_within_a_step_of_onnxruntime(model, feeds):
    assert_within_a_step(run(model, feeds), oracle(model).run(None, feeds))


@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        case("GatherElements", 13, TABLE, DISTINCT, axis=1),
        case("GatherND", 13, X, ROWS),
        case("ScatterElements", 18, TABLE, DISTINCT, random(3, 2), axis=1),
        case("ScatterND", 18, X, ROWS, random(4, 7), reduction="add"),
    ],
)
def test_an_index_out_of_range_is_an_error_that_the_session_survives(model, feeds):
    session = load(model)
    # The last would be in range if it were cut to 32 bits.
    for index in (5, -6, 2**32):
        indices = feeds["x1"].copy()
        indices[1, 1] = index
        with pytest.raises(ferry.Error, match="out of range"):
            session.run(None, feeds | {"x1": indices})
    assert_same(session.run(None, feeds), oracle(model).run(None, feeds))


NETWORKS = {
    "convolutions": (
        """(float[N,3,9,11] x) => (float[N,17] y) {
          a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1) b = Relu(a)
          c = Conv<group = 5, pads = [1, 1, 1, 1]>(b, w2) d = Add(b, c)
          e = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(d) f = GlobalAveragePool(e)
          g = Flatten(f) y = Gemm<transB = 1>(g, w3, b3)
        }""",
        {"w1": (5, 3, 3, 3), "b1": (5,), "w2": (5, 1, 3, 3), "w3": (17, 5), "b3": (17,)},
        (3, 9, 11),
    ),
    "gated_layer": (
        """(float[N,7,19] x) => (float[N,7,24] y) {
          a = MatMul(x, w1) b = Add(a, b1) c = Sigmoid(b) d = Mul(b, c)
          e = MatMul(d, w2) f = LeakyRelu(e) y = Concat<axis = 2>(f, x)
        }""",
        {"w1": (19, 33), "b1": (33,), "w2": (33, 5)},
        (7, 19),
    ),
}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, shape):
        self.feeds = ({"x": random(4, *shape, seed=seed)} for seed in range(3))

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("form", "activations", "per_channel"),
    [
        ("dynamic", "QUInt8", False),
        ("QOperator", "QUInt8", True),
        ("QDQ", "QUInt8", False),
        ("QDQ", "QInt8", True),
    ],
)
def test_a_model_from_onnxruntimes_quantiser_matches(
    network, form, activations, per_channel, tmp_path
):
    text, shapes, shape = NETWORKS[network]
    source, target = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
    onnx.save(parse(text, **{name: random(*size) / 4 for name, size in shapes.items()}), source)
    options = {"per_channel": per_channel, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, **options)
    else:
        options["quant_format"] = quantization.QuantFormat[form]
        options["activation_type"] = quantization.QuantType[activations]
        quantization.quantize_static(source, target, Samples(shape), **options)
    model = onnx.load(target)
    assert any("Quantize" in node.op_type for node in model.graph.node)
    ours, theirs = load(model), oracle(model)
    for batch in (1, 5):
        feeds = {"x": random(batch, *shape)}
        (got,), (want,) = ours.run(None, feeds), theirs.run(None, feeds)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        # A tie that rounds the other way in one layer moves a few results by a step or two.
        steps = np.abs(got - want) / (np.ptp(want) / 255)
        assert steps.max() < 4
        assert steps.mean() < 0.1


COUNT = 20011
ZEROS = np.zeros(COUNT, np.float32)
CHANCES = np.float32([0.1, 0, 0.6, 0.3])
# A right generator fails a test for one seed in a million.
UNLIKELY = 1e-6


def draw(op, *arguments, **attributes):
    """Checks that the seed alone decides the values, and returns them."""
    first, again, other = (
        run(*one_node(op, 18, *arguments, seed=seed, **attributes))[0] for seed in (3.0, 3.0, 4.0)
    )
    assert_same([again], [first], tolerance=0)
    assert not np.array_equal(first, other)
    return first


@pytest.mark.parametrize(
    ("op", "arguments", "attributes", "law"),
    [
        ("RandomNormal", [], {"shape": [COUNT], "mean": 2.0, "scale": 0.5}, stats.norm(2, 0.5)),
        ("RandomNormalLike", [ZEROS], {}, stats.norm()),
        ("RandomUniform", [], {"shape": [COUNT], "low": -1.0, "high": 3.0}, stats.uniform(-1, 4)),
        ("RandomUniformLike", [ZEROS > 0], {"dtype": TensorProto.FLOAT}, stats.uniform()),
    ],
)
def test_random_values_follow_their_law_independently(op, arguments, attributes, law):
    values = draw(op, *arguments, **attributes)
    assert (values.dtype, values.shape) == (np.float32, (COUNT,))
    assert stats.kstest(values, law.cdf).pvalue > UNLIKELY
    for lag in (1, 2, 16):
        assert stats.pearsonr(values[lag:], values[:-lag]).pvalue > UNLIKELY


def assert_frequencies(counts, chances):
    for count, chance in zip(counts, chances, strict=True):
        assert stats.binomtest(int(count), COUNT, float(chance)).pvalue > UNLIKELY


def test_bernoulli_gives_ones_at_each_elements_chance():
    chances = np.float32([0, 0.25, 0.9, 1])
    values = draw("Bernoulli", np.tile(chances, (COUNT, 1)))
    assert values.dtype == np.float32
    assert set(np.unique(values)) == {0, 1}
    assert_frequencies(values.sum(0), chances)


def test_multinomial_takes_each_row_as_unnormalised_logarithms():
    chances = np.stack([CHANCES, CHANCES[::-1]])
    values = draw("Multinomial", np.log(chances + 1e-30) + 5, sample_size=COUNT)
    assert (values.dtype, values.shape) == (np.int32, (2, COUNT))
    for row, want in zip(values, chances, strict=True):
        assert_frequencies(np.bincount(row, minlength=4), want)


def test_two_random_nodes_with_no_seed_are_not_merged():
    text = """(float[N] x) => (float[N] a, float[N] b) {
      a = RandomNormalLike(x) b = RandomNormalLike(x)
    }"""
    a, b = run(parse(text), {"x": ZEROS})
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.05
