"""The com.microsoft operators that ONNX Runtime's optimiser and quantiser leave in models."""

import numpy as np
import pytest

from tests.onnx.models import (
    assert_matches_onnxruntime,
    assert_within_a_step,
    case,
    constant,
    floats,
    int8_weights,
    integers,
    open_sizes,
    oracle,
    quantised,
    random,
    run,
    weights,
)


def contrib(op, *arguments, **attributes):
    model, feeds = case(op, 17, *arguments, domain="com.microsoft", **attributes).values
    return pytest.param(model, feeds, id=op)


def int32(values):
    return np.asarray(values, np.int32)


# Two sequences of five tokens, and three heads of four.
X = random(2, 5, 12)
PROJECTION = (weights(12, 36), weights(36))
PADDING = int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
PAIRS = int32((random(2, 5, 5) > 0) | np.eye(5, dtype=bool))
PAST = random(2, 2, 3, 7, 4)
PAST_PADDING = int32(np.arange(12) >= [[0], [3]])


def attention(*arguments, **attributes):
    return contrib("Attention", X, *PROJECTION, *arguments, num_heads=3, **attributes)


def multi_head(*arguments, **attributes):
    return contrib("MultiHeadAttention", X, *arguments, num_heads=3, **attributes)


KEYS = (random(2, 7, 12), random(2, 7, 15))
SELF = (random(2, 5, 12, seed=1), random(2, 5, 12, seed=2))
ANGLES = (floats(np.cos(random(11, 2))), floats(np.sin(random(11, 2))))
NARROW = (floats(np.cos(random(11, 1))), floats(np.sin(random(11, 1))))
POSITIONS = np.array([[0, 1, 2, 3, 4], [10, 3, 3, 7, 0]])

ATTENTION = [
    attention(),
    attention(int32([5, 2])),
    # Where each sequence ends, and then where each starts.
    attention(int32([5, 4, 2, 1])),
    attention(PADDING, scale=0.3),
    attention(PADDING, mask_filter_value=-2.0),
    attention(PAIRS),
    attention(PADDING, unidirectional=1),
    attention(PAST_PADDING, PAST, unidirectional=1, outputs=2),
    attention(None, None, random(1, 3, 5, 5)),
    contrib("Attention", X, weights(12, 27), weights(27), num_heads=3, qkv_hidden_sizes=[6, 6, 15]),
    multi_head(*KEYS),
    multi_head(*KEYS, weights(39), int32(np.arange(7) < [[7], [4]]), scale=0.3),
    multi_head(*KEYS, None, int32([3, 7])),
    multi_head(*SELF, None, PAIRS, random(2, 1, 5, 5)),
    multi_head(*SELF, unidirectional=1),
    multi_head(*SELF, weights(36), PAST_PADDING, None, *PAST, unidirectional=1, outputs=3),
    multi_head(*PAST),
    contrib("RotaryEmbedding", X, POSITIONS, *ANGLES),
    contrib("RotaryEmbedding", random(2, 3, 5, 4), np.array([6]), *ANGLES, interleaved=1),
    contrib("RotaryEmbedding", X, POSITIONS, *NARROW, num_heads=3, rotary_embedding_dim=2),
]

GAIN, SHIFT, BIAS = (floats(random(12, seed=seed)) for seed in range(3))
IDS = int32([[3, 0, 16, 7, 7], [1, 12, 5, 0, 0]])
WORDS, PLACES, SEGMENTS = weights(17, 12), weights(11, 12), weights(2, 12)


def with_sum(parameters):
    """Leaves out the two statistics, which are for training, and keeps the sum that follows."""
    graph = parameters.values[0].graph
    graph.node[0].output[1:3] = ["", ""]
    del graph.output[1:3]
    return parameters


def embedding(segments, *arguments, **attributes):
    tables = (WORDS, PLACES, None if segments is None else SEGMENTS, GAIN, SHIFT)
    return contrib("EmbedLayerNormalization", IDS, segments, *tables, *arguments, **attributes)


def quantised_embedding(segments, mask):
    shapes = [(17, 12), (11, 12), None if segments is None else (2, 12), (12,), (12,)]
    tables = [shape and constant(integers(*shape, seed=k)) for k, shape in enumerate(shapes)]
    meanings = [shape and quantised(0.01 + k / 500, 120 + k) for k, shape in enumerate(shapes)]
    scales, zeros = ([meaning and meaning[part] for meaning in meanings] for part in (0, 1))
    arguments = (IDS, segments, *tables, mask, *scales, *zeros)
    return contrib("QEmbedLayerNormalization", *arguments, outputs=2, epsilon=0.1)


NORMALISATIONS = [
    contrib("SkipLayerNormalization", X, SELF[0], GAIN),
    contrib("SkipLayerNormalization", X, random(5, 12), GAIN, SHIFT, epsilon=0.1),
    with_sum(contrib("SkipLayerNormalization", X, SELF[0], GAIN, SHIFT, BIAS, outputs=4)),
    contrib("SkipSimplifiedLayerNormalization", X[0], SELF[0][0], GAIN, epsilon=0.1),
    with_sum(contrib("SkipSimplifiedLayerNormalization", X, SELF[0], GAIN, BIAS, outputs=4)),
    # The optimiser writes this one into ONNX's own domain.
    case("SimplifiedLayerNormalization", 17, X, GAIN, epsilon=0.01),
    embedding(1 - PADDING, PADDING, outputs=2),
    embedding(None, outputs=2, epsilon=0.1),
    embedding(1 - PADDING, PADDING, int32(POSITIONS), outputs=3),
    quantised_embedding(1 - PADDING, PADDING),
    quantised_embedding(None, None),
]

IMAGE = random(2, 4, 7, 9)
FILTERS = (weights(5, 4, 3, 3), weights(5))

FUSED = [
    contrib("Gelu", X * 3),
    contrib("FastGelu", X * 3),
    contrib("FastGelu", X, BIAS),
    contrib("BiasGelu", X, BIAS),
    contrib("QuickGelu", X * 3),
    contrib("QuickGelu", X, alpha=1.0),
    contrib("FusedConv", IMAGE, *FILTERS, random(2, 5, 7, 9), activation="Relu", pads=[1] * 4),
    contrib("FusedConv", IMAGE, *FILTERS, activation="Clip", activation_params=[-0.5, 1.0]),
    contrib("FusedConv", IMAGE, *FILTERS, activation="HardSigmoid", activation_params=[0.3, 0.4]),
    contrib("FusedConv", IMAGE, *FILTERS, activation="LeakyRelu", activation_params=[0.2]),
    contrib("FusedConv", IMAGE, weights(4, 1, 3, 2), activation="Tanh", group=4, strides=[2, 1]),
    contrib("FusedGemm", X[0], weights(17, 12), weights(17), transB=1, activation="Relu"),
    contrib(
        "FusedGemm",
        X[0],
        weights(5, 3),
        transA=1,
        alpha=2.0,
        activation="LeakyRelu",
        activation_alpha=0.2,
    ),
    contrib(
        "FusedGemm",
        X[0],
        weights(12, 3),
        random(5, 1),
        beta=0.5,
        activation="HardSigmoid",
        activation_alpha=0.3,
        activation_beta=0.4,
    ),
    contrib("FusedMatMul", X, KEYS[0], transB=1, alpha=0.25),
    contrib("FusedMatMul", X, weights(5, 17), transA=1),
    contrib("FusedMatMul", random(5, 2, 3, 7), random(2, 3, 7, 4), transBatchA=1),
    contrib(
        "FusedMatMul",
        random(7, 2, 5),
        random(3, 2, 7),
        transA=1,
        transB=1,
        transBatchA=1,
        transBatchB=1,
    ),
]

BYTES = (integers(2, 4, 7, 9), *quantised(0.021, 113))
SIGNED = (integers(2, 4, 7, 9, dtype=np.int8), *quantised(0.021, -5, np.int8))
ROW = (integers(9), *quantised(0.013, 140))
OUT, SIGNED_OUT = quantised(0.031, 121), quantised(0.031, 7, np.int8)
FINE = quantised(0.0093, 121)
MATRIX = (integers(5, 33), *quantised(0.02, 113))
COLUMN_SCALES = floats(np.linspace(0.002, 0.01, 17))
COLUMN_ZEROS = constant(np.arange(17) - 8, np.int8)
INT_BIAS = constant(random(17) * 2000, np.int32)

REQUANTISED = [
    contrib("QLinearAdd", *BYTES, *ROW, *OUT),
    contrib(
        "QLinearAdd",
        *SIGNED,
        integers(4, 1, 1, dtype=np.int8),
        *quantised(0.013, 3, np.int8),
        *SIGNED_OUT,
    ),
    contrib("QLinearMul", *BYTES, *ROW, *OUT),
    contrib("QLinearSigmoid", *BYTES, *quantised(1 / 256, 0)),
    contrib("QLinearLeakyRelu", *SIGNED, *SIGNED_OUT, alpha=0.2),
    contrib("QLinearAveragePool", *BYTES, *FINE, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
    contrib(
        "QLinearAveragePool",
        *BYTES,
        *FINE,
        kernel_shape=[3, 3],
        pads=[1] * 4,
        count_include_pad=1,
        channels_last=1,
    ),
    contrib("QLinearGlobalAveragePool", *BYTES, *FINE, channels_last=0),
    contrib("QLinearGlobalAveragePool", *SIGNED, *SIGNED_OUT, channels_last=1),
    contrib("QLinearConcat", *OUT, *BYTES, integers(2, 3, 7, 9), *OUT, axis=1),
    contrib("QLinearSoftmax", *BYTES, *quantised(1 / 256, 0), axis=1, opset=13),
    contrib("QLinearSoftmax", *SIGNED, *quantised(1 / 256, -128, np.int8), axis=2, opset=11),
    contrib("QLinearWhere", random(7, 1) > 0, *BYTES, *ROW, *OUT),
    contrib(
        "QGemm",
        *MATRIX,
        int8_weights(17, 33),
        *quantised(0.005, 0, np.int8),
        INT_BIAS,
        *OUT,
        transB=1,
    ),
    contrib("QuantizeLinear", X, *OUT),
]

COLUMNS = (int8_weights(33, 17), COLUMN_SCALES)
TOKENS = (integers(2, 5, 12), int8_weights(12, 36), weights(36), floats(0.02))


def lstm(ways, channels, *state, **attributes):
    """Of seven inputs and five hidden units. Its weights are the transposes of LSTM's."""
    meaning = quantised(np.full((ways, *channels), 0.01), np.zeros((ways, *channels)), np.int8)
    matrices = (int8_weights(ways, 7, 20), int8_weights(ways, 5, 20), weights(ways, 40))
    arguments = (random(4, 3, 7), *matrices, *(state or [None] * 3), None, *meaning, *meaning)
    return contrib("DynamicQuantizeLSTM", *arguments, hidden_size=5, outputs=3, **attributes)


TO_FLOAT = [
    contrib("DequantizeLinear", *SIGNED),
    contrib("QGemm", *MATRIX, *COLUMNS, COLUMN_ZEROS, alpha=0.5),
    contrib("DynamicQuantizeMatMul", random(2, 5, 33), int8_weights(33, 17), floats(0.01)),
    contrib("DynamicQuantizeMatMul", random(5, 33), *COLUMNS, COLUMN_ZEROS, weights(17)),
    contrib("MatMulIntegerToFloat", MATRIX[0], integers(33, 17), floats(0.002), floats(0.01)),
    contrib(
        "MatMulIntegerToFloat",
        MATRIX[0],
        COLUMNS[0],
        MATRIX[1],
        COLUMN_SCALES,
        MATRIX[2],
        COLUMN_ZEROS,
        weights(17),
    ),
    contrib(
        "QAttention",
        *TOKENS,
        floats(0.005),
        PADDING,
        constant(113, np.uint8),
        constant(2, np.int8),
        num_heads=3,
    ),
    contrib(
        "QAttention",
        *TOKENS,
        floats(np.linspace(0.002, 0.01, 36)),
        None,
        constant(113, np.uint8),
        None,
        PAST,
        num_heads=3,
        unidirectional=1,
        outputs=2,
    ),
]


def few_bits(bits, depth, zeros=None, bias=None):
    """A product with seven columns of weights, in blocks of 16."""
    blocks = -(-depth // 16)
    points = {
        None: None,
        "packed": constant(integers(7, -(-blocks * bits // 8), seed=1)),
        "floats": floats(random(7, blocks) + 7),
    }
    packed, scales = integers(7, blocks, 2 * bits), random(7, blocks) / 2**bits
    arguments = [random(2, 3, depth), constant(packed), floats(scales), points[zeros], None, bias]
    sizes = {"K": depth, "N": 7, "bits": bits, "block_size": 16}
    return contrib("MatMulNBits", *arguments, weight_prepacked=0, **sizes)


def coded(quant_type):
    """A product with 37 by 7 weights of 4 bits, whose last byte and last block are not full."""
    arguments = (random(2, 3, 37), constant(integers(130)), floats(np.abs(random(17))))
    return contrib("MatMulBnb4", *arguments, K=37, N=7, block_size=16, quant_type=quant_type)


FEW_BITS = [
    coded(0),
    coded(1),
    *[few_bits(bits, 32) for bits in (2, 4, 8)],
    *[few_bits(bits, 37, "packed", weights(7)) for bits in (2, 4, 8)],
    few_bits(4, 37, "floats"),
]


@pytest.mark.parametrize(
    ("model", "feeds"), ATTENTION + NORMALISATIONS + FUSED + TO_FLOAT + FEW_BITS
)
def test_operator_matches_onnxruntime(model, feeds):
    assert_matches_onnxruntime(model, feeds)


@pytest.mark.parametrize(("model", "feeds"), REQUANTISED)
def test_requantised_result_is_within_a_step_of_onnxruntime(model, feeds):
    assert_within_a_step(run(model, feeds), oracle(model).run(None, feeds))


@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        lstm(1, []),
        lstm(2, [20], int32([4, 1, 3]), *random(2, 2, 3, 5), direction="bidirectional"),
    ],
)
def test_a_quantised_lstm_matches_to_within_the_rounding_of_its_inputs(model, feeds):
    # ONNX Runtime rounds the input and each step's state to 8 bits, in groups of its own choosing.
    assert_matches_onnxruntime(model, feeds, tolerance=2e-2)


def test_one_attention_module_takes_any_batch_length_and_cache():
    model, feeds = attention(PAST_PADDING, PAST, unidirectional=1, outputs=2).values
    open_sizes(
        model, x0={0: "batch", 1: "tokens"}, x3={0: "batch", 1: "all"}, x4={1: "batch", 3: "past"}
    )
    others = [
        {
            "x0": random(batch, tokens, 12),
            "x3": np.ones((batch, past + tokens), np.int32),
            "x4": random(2, batch, 3, past, 4),
        }
        for batch, tokens, past in [(1, 17, 0), (3, 1, 33)]
    ]
    assert_matches_onnxruntime(model, feeds, *others)


def test_causal_attention_over_more_keys_than_queries_is_the_same_at_a_symbolic_length():
    model, feeds = multi_head(*KEYS, unidirectional=1).values
    assert_matches_onnxruntime(model, feeds)
    open_sizes(model, x0={1: "queries"})
    assert_matches_onnxruntime(model, *(feeds | {"x0": random(2, n, 12)} for n in (1, 2, 7)))
