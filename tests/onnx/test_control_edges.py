"""Where control meets the rest: limits, errors, ferry.Graph and ferry.grad."""

import numpy as np
import pytest

import ferry
from tests.onnx.models import (
    INT64_MAX,
    assert_matches_onnxruntime,
    assert_module_matches_onnxruntime,
    assert_same,
    load,
    oracle,
    random,
    refusal,
    run,
)
from tests.onnx.test_control import CASES, graph

X = random(3, 5)

# With several rows, none and one whose first element is positive.
TABLES = [random(17, 4), -np.abs(random(3, 4)), np.abs(random(1, 4))]


def after_selection(body, output="float[?,?] y", tables=TABLES):
    """The body has `kept`, some rows of a table, and their first and last, `top` and `end`."""
    text = f"""(float[N,4] x) => ({output}) {{
      origin = Squeeze(first) column = Gather<axis = 1>(x, origin) positive = Greater(column, zero)
      kept = Compress<axis = 0>(x, positive)
      second = Add(first, one) last = Neg(second) far = Constant<value_ints = [{INT64_MAX}]>()
      top = Slice(kept, first, second) end = Slice(kept, last, far)
      {body}
    }}"""
    return graph(text, x=tables)


EDGES = {
    "a_body_takes_its_number_and_condition_as_vectors": graph(
        """(int64[1] n, bool[1] go, float[3,5] x) => (float[?,1,5] y, bool[?,1] z) {
          y, z = Loop(n, go) <body = b (int64[1] i, bool[1] c)
              => (bool[1] d, float[1,5] s, bool[1] t) {
            d = Identity(c) s = Gather(x, i) t = Not(c)
          }>
        }""",
        n=[[3], [1]],
        go=np.array([True]),
        x=X,
    ),
    "a_found_batch_of_one_broadcasts_in_a_product": after_selection(
        "a = Unsqueeze(kept, second) b = Unsqueeze(top, last) y = MatMul(a, b)", "float[?,1,1] y"
    ),
    "a_found_size_of_one_broadcasts_in_a_slope": after_selection("y = PRelu(kept, end)"),
    "the_last_found_row_is_squeezed": after_selection(
        "y = Squeeze(end)", "float[4] y", TABLES[::2]
    ),
    "a_branch_of_another_rank_that_gives_nothing_is_not_the_one_assumed": after_selection(
        """size = Size(kept) none = Less(size, one)
        picked = If(none) <
          then_branch = t () => (float[?] a) { a = ConstantOfShape(first) },
          else_branch = f () => (float[?,?] b) { b = Neg(kept) }>
        y = Flatten<axis = 0>(picked)""",
        tables=TABLES[::2],
    ),
}


@pytest.mark.parametrize("name", EDGES)
def test_one_module_matches_onnxruntime_on_every_feed(name):
    model, runs = EDGES[name]
    assert_module_matches_onnxruntime(model, *runs)


def test_a_run_that_needs_a_branch_or_a_rank_that_was_left_out_fails():
    model, _ = EDGES["a_branch_of_another_rank_that_gives_nothing_is_not_the_one_assumed"]
    assert "only its else_branch is compiled" in refusal(model, {"x": TABLES[1]})
    model, _ = after_selection("y = Squeeze(kept)")
    assert "give it axes" in refusal(model, {"x": TABLES[2]})


ADDS_WITHIN = {
    "branch": """If(yes) <then_branch = t () => (float[?] p) { p = Add(a, b) },
                          else_branch = f () => (float[?] q) { q = Neg(a) }>""",
    "loop": """Loop(one, yes, a) <body = l (int64 i, bool c, float[?] v) => (bool d, float[?] w) {
                 d = Identity(c) w = Add(v, b) }>""",
}


def adds_within(kind):
    body = ADDS_WITHIN[kind].replace("yes", "go")
    text = f"(bool go, float[A] a, float[B] b) => (float[?] y) {{ y = {body} }}"
    return graph(text, go=True, a=[random(n) for n in (3, 3, 1)], b=[random(n) for n in (3, 1, 5)])


@pytest.mark.parametrize("kind", ADDS_WITHIN)
def test_a_session_compiles_again_for_sizes_that_break_an_assumption_within(kind, place):
    model, runs = adds_within(kind)
    assert_matches_onnxruntime(model, *runs, *runs)
    assert "do not broadcast" in refusal(model, runs[0] | {"b": random(2)})


def test_state_moves_to_the_module_that_is_compiled_again(place):
    session = load(adds_within("branch")[0], state={"a": "y"})
    session.set_state("a", np.float32([0, 0]))
    for b in ([1, 2], [10], [1, 2]):
        (y,) = session.run(None, {"go": np.array(True), "b": np.float32(b)})
    assert y.tolist() == [12, 14]


def calling(functions):
    text = "(float[3,5] x) => (float[3,5] y) { y = local.F0(x) }"
    return graph(text, functions=functions, x=[X])[0]


def nested(depth):
    callers = [
        f"F{k}(v) => (w) {{ t = local.F{k + 1}(v) w = Add(t, v) }}" for k in range(depth - 1)
    ]
    return calling([*callers, f"F{depth - 1}(v) => (w) {{ w = Identity(v) }}"])


def test_functions_nest_up_to_a_limit():
    assert_same(run(nested(32), {"x": X}), [32 * X])
    assert "more than 32 functions and subgraphs" in refusal(nested(33))


@pytest.mark.parametrize(
    "functions",
    [
        ["F0(v) => (w) { w = local.F0(v) }"],
        ["F0(v) => (w) { w = local.F1(v) }", "F1(v) => (w) { t = local.F0(v) w = local.F0(t) }"],
    ],
)
def test_a_function_that_calls_itself_is_refused(functions):
    assert "may not call itself" in refusal(calling(functions))


def test_a_timeout_ends_an_endless_loop_and_the_session_goes_on(place):
    model, runs = CASES["loop_with_no_condition_swaps_what_it_carries"]
    session = load(model, timeout=2)
    with pytest.raises(ferry.Error) as caught:
        session.run(None, runs[0] | {"n": np.array(INT64_MAX)})
    assert caught.value.code == "DEADLINE_EXCEEDED"
    assert_same(session.run(None, runs[0]), [runs[0]["q"], runs[0]["p"]])


@pytest.mark.parametrize(
    "name",
    [
        "if_branches_differ_in_size",
        "loop_with_no_count_shrinks_what_it_carries",
        "loop_nests_around_a_branch",
        "later_operators_take_a_computed_size",
        "durations_set_the_length",
    ],
)
def test_a_graph_includes_a_model_with_control_twice(name):
    model, _ = CASES[name]
    whole = ferry.Graph()
    for side in "ab":
        x = whole.input(side, [f"{side}_length"])
        for output, value in whole.include(model.SerializeToString(), {"x": x}).items():
            whole.output(side + output, value)
    a, b = random(7), np.abs(random(33))
    want = [y for x in (a, b) for y in oracle(model).run(None, {"x": x})]
    assert_same(ferry.Session(whole).run(None, {"a": a, "b": b}), want)


@pytest.mark.parametrize(
    ("name", "node"),
    [("if_reads_outer_names", "If#1"), ("loop_carries_and_stacks", "Loop#0")],
)
def test_a_gradient_through_control_is_refused_by_name(name, node):
    with pytest.raises(ferry.Error, match=f'node "{node}" .* has no gradient'):
        ferry.grad(CASES[name][0].SerializeToString(), "x")


def test_a_gradient_passes_beside_control():
    model, _ = graph(
        """(bool c, float[3,5] x, float[3,5] w) => (float[3,5] y) {
          picked = If(c) <
            then_branch = t () => (float[3,5] a) { a = Exp(x) },
            else_branch = f () => (float[3,5] b) { b = Neg(x) }>
          y = Mul(picked, w)
        }""",
        x=[X],
    )
    session = ferry.Session(ferry.grad(model.SerializeToString(), "w"))
    dy = random(3, 5, seed=1)
    for c, picked in [(True, np.exp(X)), (False, -X)]:
        got = session.run(["w_grad"], {"c": np.array(c), "x": X, "w": X, "y_grad": dy})
        assert_same(got, [dy * picked])


def test_a_gradient_reaches_what_a_selection_keeps():
    model, _ = graph(
        """(float[N] x) => (float[1] y) {
          positive = Greater(x, zero) kept = Compress(x, positive) squares = Mul(kept, kept)
          y = ReduceSum(squares)
        }""",
        x=[X],
    )
    session = ferry.Session(ferry.grad(model.SerializeToString(), "x"))
    for x in (random(33), -np.abs(random(5))):
        got = session.run(["x_grad"], {"x": x, "y_grad": np.float32([3])})
        assert_same(got, [6 * np.maximum(x, 0)])
