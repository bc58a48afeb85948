"""ONNX's sequences of tensors, which exporters write for Python's lists."""

import numpy as np
import pytest

from tests.onnx.models import (
    assert_matches_onnxruntime,
    assert_module_matches_onnxruntime,
    parse,
    random,
    refusal,
)

NUMBERS = {"zero": 0, "one": 1, "two": 2, "last": -1, "lengths": [1, 0, 4], "yes": True}
FEEDS = [{"x": random(n, 5), "k": np.array(k)} for n, k in [(3, 1), (1, -2), (7, 0)]]


def model_of(body):
    return parse(f"(float[n,5] x, int64 k) => (float[?,?] y) {{ {body} }}", **NUMBERS)


@pytest.mark.parametrize(
    "body",
    [
        "s = SplitToSequence<axis=1>(x, two) t = Identity(s) y = SequenceAt(t, last)",
        "s = SplitToSequence<axis=1>(x) y = SequenceAt(s, k)",
        "s = SplitToSequence<axis=1, keepdims=0>(x) y = ConcatFromSequence<axis=0, new_axis=1>(s)",
        """s = SplitToSequence<axis=-1>(x, lengths)  t = SequenceErase(s, zero)
           u = SequenceInsert(t, x, last)  y = ConcatFromSequence<axis=1>(u)""",
        """e = Exp(x)  s = SequenceConstruct(x, e, x)  t = SequenceErase(s)  m = SequenceLength(t)
           y = Loop(m, yes, x) <body = b (int64 i, bool c, float[n,5] v) => (bool d, float[n,5] w) {
               d = Identity(c)  part = SequenceAt(t, i)  w = Mul(v, part)
           }>""",
    ],
)
def test_one_module_takes_any_size_that_leaves_the_lengths_of_lists_alone(body):
    assert_module_matches_onnxruntime(model_of(body), *FEEDS)


# As PyTorch writes repeat_interleave: a count for each row, and a loop that appends to a list.
APPENDING = """
    rows = SplitToSequence(x)  m = SequenceLength(rows)  empty = SequenceEmpty()
    all = Loop(m, yes, empty) <body = b (int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {
        d = Identity(c)  row = SequenceAt(rows, i)  twice = Concat<axis=0>(row, row)
        t = SequenceInsert(s, twice, zero)
    }>
    y = ConcatFromSequence<axis=0>(all)"""


def test_a_session_compiles_for_each_length_of_a_list():
    assert_matches_onnxruntime(model_of(APPENDING), *FEEDS)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("s = SequenceConstruct(x) y = Neg(s)", '"s" is a sequence'),
        ("y = SequenceConstruct(x)", 'output "y" is a sequence'),
        ("y = SequenceAt(x, zero)", "must be a sequence"),
        ("s = SequenceConstruct(x) y = SequenceAt(s, one)", "position 1 is out of range"),
        ("s = SequenceEmpty() t = SequenceErase(s) y = Neg(x)", "out of range"),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis=0>(s)", "is empty"),
        (
            "p = NonZero(x) s = SplitToSequence<axis=1>(p) y = Neg(x)",
            "must be known when compiling, but depends on data",
        ),
        (
            """c = Greater(k, zero)
               s = If(c) <then_branch = a () => (seq(float) t) { t = SequenceConstruct(x) },
                          else_branch = b () => (seq(float) e) { e = SequenceConstruct(x, x) }>
               y = ConcatFromSequence<axis=0>(s)""",
            "a branch gives a sequence",
        ),
    ],
)
def test_a_list_that_cannot_be_known_or_is_misused_is_refused(body, problem):
    assert problem in refusal(model_of(body), FEEDS[0])
