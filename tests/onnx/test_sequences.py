"""Recurrent layers, attention, Einsum, running sums and Fourier transforms."""

import numpy as np
import pytest
from onnx import helper

from tests.onnx.models import (
    assert_matches_onnxruntime,
    assert_same,
    case,
    constant,
    declare,
    one_node,
    open_sizes,
    oracle,
    random,
    run,
    weights,
)

STEPS, BATCH, WIDTH, HIDDEN = 5, 3, 7, 9
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LENGTHS = np.array([5, 1, 3], np.int32)
BOTH = {"direction": "bidirectional"}


def recurrent(op, *, opset=14, bias=True, lengths=None, state=False, peepholes=False, **attributes):
    ways = 2 if attributes.get("direction") == "bidirectional" else 1
    rows, states = GATES[op] * HIDDEN, 2 if op == "LSTM" else 1
    x, shape = random(STEPS, BATCH, WIDTH), (ways, BATCH, HIDDEN)
    arguments = [x, weights(ways, rows, WIDTH), weights(ways, rows, HIDDEN)]
    arguments += [weights(ways, 2 * rows) if bias else None, lengths]
    arguments += [random(*shape, seed=seed) if state else None for seed in range(states)]
    arguments += [weights(ways, 3 * HIDDEN)] if peepholes else []
    attributes.setdefault("outputs", 1 + states)
    return case(op, opset, *arguments, hidden_size=HIDDEN, **attributes)


RECURRENT = [
    *[recurrent(op, opset=7, bias=False) for op in GATES],
    *[recurrent(op, direction="reverse", lengths=LENGTHS) for op in GATES],
    *[recurrent(op, lengths=LENGTHS, state=True, **BOTH) for op in GATES],
    *[recurrent(op, clip=0.4, state=True) for op in GATES],
    recurrent("LSTM", peepholes=True, state=True, **BOTH),
    recurrent("LSTM", input_forget=1, outputs=1),
    recurrent("LSTM", lengths=np.array([0, 5, 2], np.int32)),
    recurrent(
        "LSTM",
        activations=["HardSigmoid", "LeakyRelu", "Softsign"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
    ),
    recurrent("GRU", linear_before_reset=1, state=True, **BOTH),
    recurrent("GRU", activations=["Sigmoid", "Relu", "Sigmoid", "Softsign"], **BOTH),
    recurrent("RNN", activations=["Relu", "Tanh"], **BOTH),
    recurrent("RNN", activations=["ScaledTanh"], activation_alpha=[0.7], activation_beta=[1.3]),
]

Q, K, V = random(2, 4, 3, 8), random(2, 4, 5, 8), random(2, 4, 5, 7)
GROUPED = (Q, random(2, 2, 5, 8), random(2, 2, 5, 7))
PAST = (random(2, 4, 6, 8), random(2, 4, 6, 7))
FLAT = (random(2, 3, 32), random(2, 5, 16), random(2, 5, 14))
SEEN = (random(2, 1, 3, 5) > 0) | (np.arange(5) == 2)
PADDED_LEFT = np.tile(np.arange(5) > 1, (3, 1))
POSITIONS = np.array([[0, 1, 2], [10, 4, 7]])


def angles(*shape):
    return np.cos(random(*shape)), np.sin(random(*shape))


ATTENTION = [
    case("Attention", 23, Q, K, V),
    case("Attention", 23, Q, K, V, is_causal=1, scale=0.2),
    case("Attention", 23, Q, K, V, SEEN),
    case("Attention", 23, *GROUPED, random(3, 5), softcap=1.5),
    case("Attention", 23, *FLAT, q_num_heads=4, kv_num_heads=2),
    case("Attention", 23, Q, K, V, random(2, 4, 3, 11), *PAST, outputs=4, qk_matmul_output_mode=3),
    case("Attention", 23, Q, K[:, :, :3], V[:, :, :3], None, *PAST, is_causal=1, outputs=3),
    case("Attention", 24, Q, K, V, None, None, None, np.array([2, 5])),
    # With a cache that lies outside, the queries are its last tokens.
    case("Attention", 24, Q, K, V, None, None, None, np.array([4, 2]), is_causal=1),
    # Some queries may see no key.
    case("Attention", 23, *GROUPED, PADDED_LEFT, is_causal=1),
    case("Attention", 23, Q, K, V, np.float32(np.where(SEEN & [[1], [0], [1]], 0, -np.inf))),
    case("Attention", 24, Q, K, V, None, None, None, np.array([0, 5])),
    case("RotaryEmbedding", 23, Q, *angles(11, 4), POSITIONS),
    case("RotaryEmbedding", 23, Q, *angles(2, 3, 4), interleaved=1),
    case(
        "RotaryEmbedding",
        23,
        FLAT[0],
        *angles(11, 2),
        POSITIONS,
        num_heads=4,
        rotary_embedding_dim=4,
    ),
]


def einsum(equation, *shapes, dtype=np.float32):
    operands = [random(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    return case("Einsum", 12, *operands, equation=equation)


SUMS = [
    einsum("bhqd,bhkd->bhqk", (2, 3, 5, 17), (2, 3, 7, 17)),
    einsum("kj, ji", (3, 5), (5, 7)),
    einsum("...ij,...jk->...ki", (2, 1, 3, 5), (1, 4, 5, 7)),
    einsum("bii->ib", (3, 5, 5)),
    einsum("i,i->", (33,), (33,)),
    einsum("i,j->ji", (3,), (5,), dtype=np.int64),
    einsum("ab,bc,cde->da", (3, 5), (5, 7), (7, 2, 4)),
    einsum("a...b->b...", (3, 2, 4, 5)),
    case("CumSum", 11, random(3, 17, 5), constant(1)),
    case("CumSum", 14, random(3, 33), constant(-1, np.int32), exclusive=1),
    case("CumSum", 14, random(7, 3, dtype=np.int64), constant(0), reverse=1),
    case("CumSum", 14, random(2, 9, dtype=np.int32), constant(1), exclusive=1, reverse=1),
    case("CumSum", 14, random(2, 0), constant(1)),
    case("ReverseSequence", 10, random(5, 3, 2), LENGTHS.astype(np.int64)),
]

WINDOW = np.hanning(16).astype(np.float32)
SIGNAL = random(2, 67, 1)

TRANSFORMS = [
    case("DFT", 17, random(2, 16, 1)),
    case("DFT", 17, random(2, 3, 7, 2), axis=2, inverse=1),
    case("DFT", 17, random(2, 13, 1), onesided=1),
    case("DFT", 17, random(1, 11, 2), constant(16)),
    case("DFT", 20, random(2, 3, 11, 1), constant(6), onesided=1),
    case("DFT", 20, random(2, 5, 3, 2), None, constant(1)),
    case("STFT", 17, SIGNAL, constant(5), constant(WINDOW)),
    case("STFT", 17, SIGNAL, constant(7), None, constant(13), onesided=0),
    case("STFT", 17, SIGNAL, constant(16), WINDOW, constant(16)),
]


@pytest.mark.parametrize(("model", "feeds"), RECURRENT + ATTENTION + SUMS)
def test_operator_matches_onnxruntime(model, feeds):
    assert_matches_onnxruntime(model, feeds)


@pytest.mark.parametrize(("model", "feeds"), TRANSFORMS)
def test_fourier_transform_matches_onnxruntime(model, feeds):
    # ONNX Runtime's own error, at lengths that are not powers of two, is above the usual bound.
    assert_matches_onnxruntime(model, feeds, tolerance=1e-4)


@pytest.mark.parametrize(("model", "feeds"), [recurrent(op, state=True, **BOTH) for op in GATES])
def test_a_recurrent_layer_takes_the_batch_first(model, feeds):
    # ONNX Runtime lacks this layout, and ONNX's evaluator mistakes the shape of the state.
    y, *states = oracle(model).run(None, feeds)
    swapped = {name: value.swapaxes(0, 1).copy() for name, value in feeds.items()}
    model.graph.node[0].attribute.append(helper.make_attribute("layout", 1))
    del model.graph.input[:]
    model.graph.input.extend(declare(name, value) for name, value in swapped.items())
    want = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_same(run(model, swapped), want)


@pytest.mark.parametrize(("model", "feeds"), [recurrent(op, **BOTH) for op in GATES])
def test_one_recurrent_module_takes_any_length_and_batch(model, feeds):
    open_sizes(model, x0={0: "steps", 1: "batch"})
    others = [{"x0": random(1, 1, WIDTH)}, {"x0": random(33, 2, WIDTH)}]
    assert_matches_onnxruntime(model, feeds, *others)


def test_one_attention_module_takes_a_growing_cache():
    def step(tokens, past):
        new = [random(2, 4, tokens, 8, seed=seed) for seed in range(3)]
        cache = [random(2, 4, past, 8, seed=seed) for seed in (3, 4)]
        return one_node("Attention", 23, *new, None, *cache, is_causal=1, outputs=3)

    axes = {f"x{i}": {2: "tokens"} for i in range(3)} | {"x4": {2: "past"}, "x5": {2: "past"}}
    model = open_sizes(step(1, 1)[0], **axes)
    assert_matches_onnxruntime(model, *[step(*sizes)[1] for sizes in [(5, 0), (1, 5), (3, 17)]])


@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        case("CumSum", 14, SIGNAL, constant(1), reverse=1),
        case("Einsum", 12, SIGNAL, weights(1, 5), equation="btc,cd->dtb"),
        case("STFT", 17, SIGNAL, constant(5), constant(WINDOW)),
    ],
)
def test_one_module_takes_signals_of_any_length(model, feeds):
    open_sizes(model, x0={0: "batch", 1: "samples"})
    others = [{"x0": random(1, 16, 1)}, {"x0": random(3, 131, 1)}]
    assert_matches_onnxruntime(model, feeds, *others, tolerance=1e-4)
