"""GroupQueryAttention, as ONNX Runtime's builder of language models writes it."""

import numpy as np
import pytest

from tests.onnx.models import (
    assert_module_matches_onnxruntime,
    floats,
    one_node,
    open_sizes,
    random,
    refusal,
)

HEADS, SHARED, WIDTH = 6, 2, 32
ANGLES = (floats(np.cos(random(23, 8))), floats(np.sin(random(23, 8))))
# The count of new tokens, the rows of the cache, and each sequence's length with the new tokens.
STEPS = [(5, 0, [5, 5]), (1, 7, [8, 8, 3]), (3, 4, [7]), (1, 11, [6, 2]), (4, 9, [4]), (1, 0, [1])]
# As ONNX Runtime's optimiser writes them out.
DEFAULTS = {"smooth_softmax": -1, "qk_output": 0, "causal": 1, "sliding_window_cache": 0}
DEFAULTS |= {"k_quant_type": "NONE", "v_quant_type": "NONE", "qk_norm_epsilon": 1e-6}


def arguments(tokens, room, lengths, packed=False):
    batch = len(lengths)
    fresh = [
        random(batch, tokens, n * WIDTH, seed=k) for k, n in enumerate([HEADS, SHARED, SHARED])
    ]
    if packed:
        fresh = [np.concatenate(fresh, -1), None, None]
    past = random(2, batch, SHARED, room, WIDTH)
    return [*fresh, *past, np.int32(lengths) - 1, np.array(max(lengths), np.int32)]


def attention(*inputs, **attributes):
    attributes |= {"num_heads": HEADS, "kv_num_heads": SHARED, "domain": "com.microsoft"}
    return one_node("GroupQueryAttention", 21, *inputs, outputs=3, **attributes)


@pytest.mark.parametrize(
    ("packed", "more", "attributes"),
    [
        (False, [], {}),
        (True, ANGLES, {"do_rotary": 1, "scale": 0.3}),
        (False, ANGLES, {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3}),
        (False, [], {"softcap": 0.7, "smooth_softmax": 1}),
        (False, [None] * 4 + [floats(random(HEADS))], DEFAULTS),
    ],
)
def test_one_module_takes_prompts_and_steps_with_a_cache_of_any_length(packed, more, attributes):
    cases = [attention(*arguments(*step, packed), *more, **attributes) for step in STEPS]
    model, feeds = cases[0]
    fresh = {name: {0: "batch", 1: "tokens"} for name in ("x0", "x1", "x2") if name in feeds}
    past = {name: {0: "batch", 2: "past"} for name in ("x3", "x4")}
    open_sizes(model, x5={0: "batch"}, **fresh, **past)
    assert_module_matches_onnxruntime(model, *(feeds for _, feeds in cases))


@pytest.mark.parametrize("step", [*STEPS[:3], (5, 0, [5, 3])])
def test_positions_and_a_bias_may_be_given(step):
    tokens, _, lengths = step
    positions = (np.arange(len(lengths) * tokens).reshape(-1, tokens) * 7 + 2) % 23
    bias = random(len(lengths), 1, tokens, max(lengths))
    model, feeds = attention(*arguments(*step), *ANGLES, positions, bias, do_rotary=1)
    assert_module_matches_onnxruntime(model, feeds)


@pytest.mark.parametrize("last", [-1, 1, 7])
def test_a_length_that_does_not_suit_the_cache_is_an_error(last):
    model, feeds = attention(*arguments(3, 4, [7]))
    assert "does not suit" in refusal(model, feeds | {"x5": np.int32([last])})
