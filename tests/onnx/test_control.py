"""Branches, loops, functions and sizes that depend on data. One module takes all of its feeds."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.onnx.models import (
    INT64_MAX,
    INT64_MIN,
    assert_module_matches_onnxruntime,
    constant,
    floats,
    load,
    one_node,
    open_sizes,
    parse,
    random,
)

X = random(3, 5)
VECTORS = [random(7), random(1), -np.abs(random(5)), random(33), random(0)]
REPEATS = [np.array(values, np.int64) for values in ([3, -1, 3, 7, -1, 0, 3], [5], [2] * 17)]


def each(**values):
    """Feeds from columns: a list has a value for each run, and anything else is for all of them."""
    runs = max(len(value) for value in values.values() if isinstance(value, list))
    return [
        {name: np.asarray(v[run] if isinstance(v, list) else v) for name, v in values.items()}
        for run in range(runs)
    ]


def graph(text, opset=18, functions=(), **values):
    """The text may use a few constants by name."""
    known = {"zero": np.float32(0), "one": np.int64(1), "first": [0], "yes": True}
    used = {name: value for name, value in known.items() if name in text}
    model = parse(text, opset, **used)
    for function in functions:
        header = f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]> '
        model.functions.append(onnx.parser.parse_function(header + function))
    if functions:
        model.opset_import.append(helper.make_opsetid("local", 1))
    return model, each(**values)


def node(op, opset, *arguments, **attributes):
    """A list is an input with a value for each run. The sizes that vary between runs are open."""
    model, feeds = one_node(
        op,
        opset,
        *[np.asarray(a[0]) if isinstance(a, list) else a for a in arguments],
        **attributes,
    )
    runs = each(**{name: arguments[int(name[1:])] for name in feeds})
    for name in feeds:
        sizes = zip(*[run[name].shape for run in runs], strict=True)
        varying = [axis for axis, seen in enumerate(sizes) if len(set(seen)) > 1]
        open_sizes(model, **{name: {axis: f"{name}_{axis}" for axis in varying}})
    return model, runs


BRANCHES = {
    "if_reads_outer_names": graph(
        """(bool c, float[3,5] x) => (float[3,5] y, float[3,5] z) {
          e = Exp(x)
          y, z = If(c) <
            then_branch = t () => (float[3,5] a, float[3,5] b) { a = Add(e, x) b = Identity(x) },
            else_branch = f () => (float[3,5] a, float[3,5] b) { a = Neg(e) b = Max(x, zero) }>
        }""",
        c=[True, False, True],
        x=X,
    ),
    "if_branches_differ_in_size": graph(
        """(float[N] x) => (float[?] y) {
          sum = ReduceSum<keepdims = 0>(x)
          c = Greater(sum, zero)
          picked = If(c) <
            then_branch = t () => (float[?] a) { a = Concat<axis = 0>(x, x) },
            else_branch = f () => (float[2] b) { b = Constant<value_floats = [1.0, 2.0]>() }>
          y = Sigmoid(picked)
        }""",
        x=[*VECTORS, np.abs(random(9))],
    ),
    "if_on_a_size_skips_a_branch_that_would_fail": graph(
        """(float[N] x) => (float y) {
          size = Size(x)
          c = Greater(size, one)
          y = If(c) <
            then_branch = t () => (float a) { a = Gather(x, one) },
            else_branch = f () => (float b) { b = Identity(zero) }>
        }""",
        x=VECTORS,
    ),
    "if_nests": graph(
        """(bool[1] c, bool d, float[3,5] x) => (float[3,5] y) {
          y = If(c) <
            then_branch = t () => (float[3,5] a) {
              e = Tanh(x)
              a = If(d) <
                then_branch = tt () => (float[3,5] p) { p = Mul(e, x) },
                else_branch = tf () => (float[3,5] q) { q = Softmax(e) }>
            },
            else_branch = f () => (float[3,5] b) { e = Abs(x) b = Sqrt(e) }>
        }""",
        opset=13,
        c=[[True], [True], [False]],
        d=[True, False, True],
        x=X,
    ),
}

LOOPS = {
    "loop_carries_and_stacks": graph(
        """(int64 n, bool go, float[3,5] x) => (float[3,5] y, float[?,3,5] all, int64[?] trips) {
          y, all, trips = Loop(n, go, x) <body = b (int64 i, bool c, float[3,5] v)
              => (bool d, float[3,5] w, float[3,5] s, int64 j) {
            d = Identity(c) t = Tanh(v) w = Add(t, x) s = Neg(w) j = Identity(i)
          }>
        }""",
        n=[3, 0, 1, 37, 5, -1],
        go=[True, True, True, True, False, True],
        x=X,
    ),
    "loop_grows_what_it_carries": graph(
        """(int64 n, float[N] x) => (float[?] y) {
          y = Loop(n, yes, x) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] w) {
            d = Identity(c) t = Cos(v) w = Concat<axis = 0>(v, t, x)
          }>
        }""",
        n=[2, 9, 0, 1, 3],
        x=VECTORS,
    ),
    "loop_with_no_count_shrinks_what_it_carries": graph(
        """(float[N] x) => (float[?] y, int64[?] sizes) {
          y, sizes = Loop("", yes, x) <body = b (int64 i, bool c, float[?] v)
              => (bool d, float[?] w, int64 size) {
            mean = ReduceMean(v) above = Greater(v, mean) w = Compress(v, above)
            size = Size(w) d = Greater(size, one)
          }>
        }""",
        x=VECTORS[:-1],
    ),
    "loop_exits_early": graph(
        """(int64 n, int64 start, int64 limit) => (int64 y, int64[?] all) {
          y, all = Loop(n, yes, start) <body = b (int64 i, bool c, int64 v)
              => (bool d, int64 w, int64 s) {
            w = Add(v, i) d = Less(w, limit) s = Identity(w)
          }>
        }""",
        opset=11,
        n=[100, 3, INT64_MAX, 100],
        start=2,
        limit=[20, 20, 5000, 0],
    ),
    "loop_with_no_condition_swaps_what_it_carries": graph(
        """(int64 n, float[7] p, float[7] q) => (float[7] y, float[7] z) {
          y, z = Loop(n, "", p, q) <body = b (int64 i, bool c, float[7] u, float[7] v)
              => (bool d, float[7] s, float[7] t) {
            d = Identity(c) s = Identity(v) t = Identity(u)
          }>
        }""",
        n=[1, 2, 0, 7],
        p=random(7),
        q=random(7, seed=1),
    ),
    "loop_nests_around_a_branch": graph(
        """(float[N] x) => (float y, float[?] sums) {
          n = Size(x)
          y, sums = Loop(n, yes, zero) <body = outer (int64 i, bool c, float v)
              => (bool d, float w, float s) {
            d = Identity(c)
            s = Loop(i, yes, zero) <body = inner (int64 j, bool e, float u) => (bool f, float t) {
              f = Identity(e) xi = Gather(x, i) xj = Gather(x, j) less = Less(xj, xi)
              t = If(less) <
                then_branch = a () => (float p) { p = Add(u, xj) },
                else_branch = b () => (float q) { q = Identity(u) }>
            }>
            w = Max(v, s)
          }>
        }""",
        x=VECTORS[:-1],
    ),
    "scan_keeps_state": graph(
        """(float[5] h, float[T,3] x, float[3,5] m) => (float[5] y, float[T,5] all) {
          y, all = Scan(h, x) <num_scan_inputs = 1,
            body = b (float[5] v, float[3] row) => (float[5] w, float[5] s) {
              p = MatMul(row, m) t = Add(p, v) w = Tanh(t) s = Neg(w)
          }>
        }""",
        opset=9,
        h=random(5),
        x=[random(steps, 3) for steps in (4, 1, 17)],
        m=X,
    ),
    "scan_takes_axes_and_directions": graph(
        """(float[3] h, float[3,T] x, float[T,3] z) => (float[3] y, float[3,T] p, float[T,3] q) {
          y, p, q = Scan(h, x, z) <num_scan_inputs = 2,
            scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
            scan_output_axes = [1, 0], scan_output_directions = [0, 1],
            body = b (float[3] v, float[3] s, float[3] t) => (float[3] w, float[3] a, float[3] c) {
              w = Add(v, s) a = Mul(w, t) c = Sub(v, t)
          }>
        }""",
        h=random(3),
        x=[random(3, 5), random(3, 1)],
        z=[random(5, 3), random(1, 3)],
    ),
    "scan_at_opset_8_has_a_batch": graph(
        """(float[2,3] h, float[2,T,3] x) => (float[2,3] y, float[2,T,3] all) {
          y, all = Scan("", h, x) <num_scan_inputs = 1,
            body = b (float[3] v, float[3] row) => (float[3] w, float[3] s) {
              w = Add(v, row) s = Identity(w)
          }>
        }""",
        opset=8,
        h=random(2, 3),
        x=[random(2, 5, 3), random(2, 1, 3)],
    ),
}

LEAK = "Leak<slope, axis: int = 0>(x) => (y) { t = LeakyRelu<alpha: float = @slope>(x)"
LEAK += " y = Softmax<axis: int = @axis>(t) }"

FUNCTIONS = {
    "function_attributes_are_given_defaulted_or_absent": graph(
        """(float[N,5] x) => (float[N,5] t, float[N,5] y, float[N,5] z) {
          t = local.Leak<slope = 0.5, axis = 1>(x) y = local.Leak<slope = 2.0>(x) z = local.Leak(x)
        }""",
        functions=[LEAK],
        x=[X, random(1, 5)],
    ),
    "function_passes_an_attribute_to_a_function_in_a_branch": graph(
        """(bool c, float[3,5] x) => (float[3,5] y) { y = local.Maybe<k = 0.3>(c, x) }""",
        functions=[
            LEAK,
            """Maybe<k>(c, v) => (w) { w = If(c) <
              then_branch = t () => (float[3,5] a) { a = local.Leak<slope: float = @k>(v) },
              else_branch = f () => (float[3,5] b) { b = Elu<alpha: float = @k>(v) }> }""",
        ],
        c=[True, False],
        x=X,
    ),
    "function_lacks_an_optional_input": graph(
        """(float[N] x) => (float[N] y, float[N] z) {
          y = local.Bound(x, "", zero) z = local.Bound(x, zero)
        }""",
        functions=["Bound(v, low, high) => (w) { w = Clip(v, low, high) }"],
        x=VECTORS,
    ),
}


def boxes(batch, count, centred=False):
    corner, size = random(batch, count, 2) / 2, np.abs(random(batch, count, 2, seed=1)) + 1
    return np.concatenate([corner, size if centred else corner + size], -1)


SCORES = [random(2, 3, 17), random(1, 3, 1), random(1, 3, 67)]
BOXES = [boxes(len(scores), scores.shape[2]) for scores in SCORES]
CENTRED = [boxes(len(scores), scores.shape[2], centred=True) for scores in SCORES]
NMS = "NonMaxSuppression"
TIES = np.array([[2, 5, 2, 5, 1, 5, 2], [0] * 7])

SIZES = {
    "nonzero": node("NonZero", 13, [X > 0, X > 9, random(1, 5) < 9, random(0, 5) > 0]),
    "nonzero_of_floats": node("NonZero", 9, [np.float32([0, -0.0, np.nan, 2]), random(33)]),
    "nms": node(NMS, 11, BOXES, SCORES, constant([5]), floats([0.3]), floats([-0.5])),
    "nms_centred": node(
        NMS, 10, CENTRED, SCORES, constant([99]), floats([0.4]), center_point_box=1
    ),
    "nms_flipped_corners_and_limits_as_inputs": node(
        NMS,
        11,
        BOXES[0][..., [2, 1, 0, 3]],
        SCORES[0],
        [[3], [0], [INT64_MAX], [3]],
        list(np.float32([[0.5], [0.5], [0.2], [0.5]])),
        list(np.float32([[0], [0], [-9], [9]])),
    ),
    "compress_an_axis": node("Compress", 11, X, [X[0] > 0, X[0] > 9, [False, True]], axis=-1),
    "compress_flat": node("Compress", 9, X, [X.ravel() > 0, [True]]),
    "unique_sorted": node("Unique", 11, REPEATS, outputs=4),
    "unique_in_order_seen": node("Unique", 11, [X.round(), abs(X).round()], sorted=0, outputs=4),
    "unique_columns": node("Unique", 11, [TIES, TIES[::-1] % 2], axis=1, outputs=4),
    "top_k_as_an_attribute": node("TopK", 9, [X, random(1, 5)], k=2, outputs=2),
    "top_k_as_an_input": node("TopK", 11, random(3, 33), [[5], [33], [1], [0]], outputs=2),
    "top_k_smallest": node(
        "TopK", 11, [X, random(67, 5)], constant([3]), axis=0, largest=0, outputs=2
    ),
    "top_k_prefers_the_earlier_of_equals": node("TopK", 11, TIES, [[2], [5]], outputs=2),
    "range": node("Range", 11, [0, 10, 3, -4], [7, -3, 3, -9], [2, -4, 1, 1]),
    "range_of_floats": node("Range", 11, floats(0.5), list(np.float32([2, 0, 9.3])), floats(0.25)),
    "slice": node(
        "Slice",
        13,
        random(3, 11),
        [[1], [-1], [7], [-99]],
        [[INT64_MAX], [INT64_MIN], [2], [-2]],
        constant([1]),
        [[3], [-2], [1], [1]],
    ),
    "reshape": node("Reshape", 14, random(4, 6), [[3, 8], [-1, 2], [0, -1], [24, 1]]),
    "expand": node("Expand", 13, random(3, 1), [[2, 1, 5], [1, 3, 1], [0, 3, 2]]),
    "constant_of_shape": node("ConstantOfShape", 9, [[2, 3], [0, 5], [17, 1]], value=constant([7])),
    "tile": node("Tile", 13, X, [[2, 1], [1, 3], [0, 1]]),
    "pad": node("Pad", 18, X, [[0, 1, 2, 0], [1, -2, 0, 3]]),
    "later_operators_take_a_computed_size": graph(
        """(float[N] x) => (float[?,?] y, float total) {
          positive = Greater(x, zero) places = NonZero(positive) column = Transpose(places)
          kept = Gather(x, column) row = Transpose(kept) y = MatMul(kept, row)
          total = ReduceSum<keepdims = 0>(y)
        }""",
        x=VECTORS,
    ),
    "durations_set_the_length": graph(
        """(float[N] x) => (bool[N,?] path, float[?] ramp) {
          magnitude = Abs(x) rounded = Ceil(magnitude) durations = Cast<to = 7>(rounded)
          axis = Squeeze(first) ends = CumSum(durations, axis)
          length = ReduceMax<keepdims = 0>(ends)
          frames = Range(axis, length, one) second = Unsqueeze(one, first)
          column = Unsqueeze(ends, second) path = Less(frames, column)
          shape = Unsqueeze(length, first) zeros = ConstantOfShape(shape)
          times = Cast<to = 1>(frames) ramp = Add(zeros, times)
        }""",
        x=VECTORS[:-1],
    ),
}

CASES = BRANCHES | LOOPS | FUNCTIONS | SIZES
ON_A_GPU = [
    "if_branches_differ_in_size",
    "loop_carries_and_stacks",
    "loop_grows_what_it_carries",
    "scan_keeps_state",
    "nms",
    "top_k_as_an_input",
    "later_operators_take_a_computed_size",
]


@pytest.mark.parametrize("name", CASES)
def test_one_module_matches_onnxruntime_on_every_feed(name):
    model, runs = CASES[name]
    assert_module_matches_onnxruntime(model, *runs)


@pytest.mark.parametrize("name", ON_A_GPU)
def test_a_gpu_matches_too(name):
    model, runs = CASES[name]
    assert_module_matches_onnxruntime(model, *runs, tolerance=1e-4, device="vulkan")


@pytest.mark.parametrize("name", ON_A_GPU)
def test_an_agent_matches_too(name, agent, monkeypatch):
    monkeypatch.setenv("FERRY_SERVER", agent.address)
    model, runs = CASES[name]
    assert load(model).device == "lab/cpu:0"
    assert_module_matches_onnxruntime(model, *runs)
