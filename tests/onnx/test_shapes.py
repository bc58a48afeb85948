"""Symbolic dimensions, and the arithmetic on shapes that exporters write."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import ferry
from tests.onnx.models import (
    INT64_MAX,
    INT64_MIN,
    assemble,
    assert_matches_onnxruntime,
    assert_module_matches_onnxruntime,
    assert_same,
    load,
    parse,
    random,
    refusal,
)

FLATTEN = """(float[N,3,4,4] x) => (float[1,48] y) {
    shape = Shape(x)
    n = Gather(shape, zero)
    first = Unsqueeze(n, axes)
    flat = Concat<axis=0>(first, rest)
    y = Reshape(x, flat)
}"""


def flatten_model():
    return parse(FLATTEN, zero=0, axes=[0], rest=[-1])


def test_a_computed_shape_follows_the_batch_whatever_the_output_declares():
    session = load(flatten_model())
    for batch in [1, 5, 0, 2]:
        x = random(batch, 3, 4, 4)
        assert_same(session.run(None, {"x": x}), [x.reshape(batch, 48)])


def test_a_batch_that_nothing_sets_is_never_taken_for_one(cli):
    Path("m.onnx").write_bytes(flatten_model().SerializeToString())
    assert load(flatten_model()).get_outputs()[0].shape == ["N", 48]
    assert 'dimension "N" of input "x" has no size' in cli("bench", "m.onnx", status=2).stderr


def test_dims_fix_a_symbol():
    model = flatten_model()
    assert load(model, dims={"N": 2}).run(None, {"x": random(2, 3, 4, 4)})[0].shape == (2, 48)
    assert "[2,3,4,4]" in refusal(model, {"x": random(3, 3, 4, 4)}, dims={"N": 2})


def test_an_unknown_dimension_is_refused_with_those_that_exist():
    with pytest.raises(ferry.Error, match=r'"batch".*\bN\b'):
        ferry.compile(flatten_model().SerializeToString(), dims={"batch": 2})


@pytest.mark.parametrize("unknown", [None, -1, "?"])
def test_each_unnamed_dimension_is_a_symbol_of_its_own(unknown):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [unknown, unknown])
    session = load(assemble([helper.make_node("Transpose", ["x"], ["y"])], [x], ["y"]))
    assert session.get_inputs()[0].shape == ["x_dim0", "x_dim1"]
    assert_same(session.run(None, {"x": random(3, 5)}), [random(3, 5).T])


def test_expand_as_pytorch_writes_it():
    # -1 stands for "keep this axis", which the export turns into 1 with Equal and Where.
    model = parse(
        """(float[N,1,H,W] x, float[1,3] row) => (float[N,?,3] y) {
            pooled = MaxPool<kernel_shape=[3,3], strides=[2,2]>(x)
            shape = Shape(pooled)
            sides = Slice(shape, two, end)
            area = ReduceProd(sides)
            n = Shape<end=1>(x)
            asked = Concat<axis=0>(n, area, keep)
            rank = Shape(asked)
            ones = ConstantOfShape<value=int64[1] {1}>(rank)
            marks = Mul(ones, keep)
            kept = Equal(asked, marks)
            target = Where(kept, ones, asked)
            y = Expand(row, target)
        }""",
        two=[2],
        end=[INT64_MAX],
        keep=[-1],
    )
    sizes = [(1, 1, 3, 3), (2, 1, 8, 5), (3, 1, 7, 12)]
    assert_matches_onnxruntime(model, *({"x": random(*s), "row": random(1, 3)} for s in sizes))


def test_heads_split_and_scale_by_computed_sizes():
    model = parse(
        """(float[B,T,12] x) => (float[B,3,T,4] y) {
            shape = Shape(x)
            narrow = Cast<to=6>(shape)
            wide = Cast<to=7>(narrow)
            lead, width = Split(wide, lengths)
            depth = Div(width, heads)
            target = Concat<axis=0>(lead, heads, depth)
            split = Reshape(x, target)
            turned = Transpose<perm=[0,2,1,3]>(split)
            real = Cast<to=1>(depth)
            root = Sqrt(real)
            y = Div(turned, root)
        }""",
        lengths=[2, 1],
        heads=[3],
    )
    assert_matches_onnxruntime(model, *({"x": random(b, t, 12)} for b, t in [(1, 1), (3, 7)]))


def test_ranges_and_tables_follow_a_length():
    model = parse(
        """(float[T] x, float[9] table) => (int64[T] up, int64[?] down, float[T] y, float[?] z) {
            length = Size(x)
            up = Range(zero, length, one)
            down = Range(length, one, minus_two)
            end = Shape(x)
            part = Slice(table, start, end)
            y = Add(x, part)
            back = Neg(end)
            z = Slice(table, back, far)
        }""",
        zero=0,
        one=1,
        minus_two=-2,
        start=[0],
        far=[INT64_MAX],
    )
    assert_matches_onnxruntime(model, *({"x": random(t), "table": random(9)} for t in [1, 4, 9]))
    assert "do not broadcast" in refusal(model, {"x": random(10), "table": random(9)})


@pytest.mark.parametrize(
    ("formula", "oracle"),
    [
        ("r = Div(a, three)", lambda a: int(a / 3)),
        ("m = Neg(three) r = Div(a, m)", lambda a: int(a / -3)),
        ("r = Mod(a, three)", lambda a: a % 3),
        ("r = Mod<fmod=1>(a, three)", lambda a: int(np.fmod(a, 3))),
        ("r = Abs(a)", abs),
        ("r = Min(a, three)", lambda a: min(a, 3)),
        ("c = Equal(a, three) r = Where(c, five, a)", lambda a: 5 if a == 3 else a),
        ("c = Less(a, three) d = Not(c) r = Cast<to=7>(d)", lambda a: int(a >= 3)),
        ("c = Cast<to=9>(a) r = Cast<to=7>(c)", lambda a: int(a != 0)),
    ],
)
def test_arithmetic_on_sizes_is_exact_on_both_sides_of_zero(formula, oracle):
    model = parse(
        f"""(float[N] x) => (float[?] y) {{
            n = Shape(x)
            a = Sub(n, five)
            {formula}
            length = Add(r, five)
            y = ConstantOfShape(length)
        }}""",
        three=[3],
        five=[5],
    )
    session = load(model)
    for n in range(12):
        assert session.run(None, {"x": random(n)})[0].shape == (oracle(n - 5) + 5,)


def slice_by_the_specification(x, start, end, step):
    n = len(x)
    start, end = (bound + n if bound < 0 else bound for bound in (start, end))
    if step > 0:
        return x[max(start, 0) : max(end, 0) : step]
    return x[list(range(min(max(start, 0), n - 1), max(min(end, n), -1), step))]


@pytest.mark.parametrize("step", [1, 2, -1, -3, INT64_MAX, INT64_MIN])
def test_slices_of_a_symbolic_axis_clamp_their_bounds(step):
    bounds = list(itertools.product([0, 2, -1, -4, INT64_MAX], [1, -2, 2**31 - 1, INT64_MIN]))
    numbers = {0, step, *itertools.chain(*bounds)}
    constants = [numpy_helper.from_array(np.array([k]), str(k)) for k in sorted(numbers)]
    nodes = [
        helper.make_node("Slice", ["x", str(start), str(end), "0", str(step)], [f"{start}:{end}"])
        for start, end in bounds
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N"])
    session = load(assemble(nodes, [x], [node.output[0] for node in nodes], 18, constants))
    for n in [1, 2, 3, 7]:
        want = [slice_by_the_specification(random(n), *pair, step) for pair in bounds]
        assert_same(session.run(None, {"x": random(n)}), want)


def test_the_last_row_of_a_symbolic_axis_broadcasts():
    model = parse(
        """(float[N,3] x) => (float[N,3] y, float[3] z) {
            last = Slice(x, start, end)
            y = Sub(x, last)
            z = Gather(x, index)
        }""",
        start=[-1],
        end=[INT64_MAX],
        index=-2,
    )
    assert_matches_onnxruntime(model, {"x": random(2, 3)}, {"x": random(5, 3)})
    assert "index -2 is out of range" in refusal(model, {"x": random(1, 3)})


def test_same_padding_follows_symbolic_sides():
    model = parse(
        """(float[1,2,H,W] x) => (float[1,3,?,?] y) {
            c = Conv<auto_pad="SAME_UPPER", strides=[2,1]>(x, w)
            y = MaxPool<auto_pad="SAME_LOWER", kernel_shape=[3,3], strides=[2,2]>(c)
        }""",
        w=random(3, 2, 3, 2),
    )
    assert_matches_onnxruntime(model, *({"x": random(1, 2, h, w)} for h, w in [(7, 8), (10, 5)]))


def test_same_padding_keeps_the_sizes_of_a_deep_network_short():
    layers = [(2, "wide"), (1, "point"), (1, "wide"), (2, "point")] * 4
    nodes = [
        helper.make_node("Conv", [f"v{i}", w], [f"v{i + 1}"], auto_pad="SAME_UPPER", strides=[s])
        for i, (s, w) in enumerate(layers)
    ]
    weights = [random(1, 1, 3), random(1, 1, 1)]
    constants = list(map(numpy_helper.from_array, weights, ["wide", "point"]))
    x = helper.make_tensor_value_info("v0", TensorProto.FLOAT, [1, 1, "W"])
    model = assemble(nodes, [x], [f"v{len(layers)}"], 18, constants)
    assert load(model).get_outputs()[0].shape == [1, 1, "(W + 255)/256"]
    assert_matches_onnxruntime(model, *({"v0": random(1, 1, w)} for w in [1, 256, 777]))


SQUEEZE = "(float[N,1,3] x) => (float[N,3] y) { y = Squeeze(x) }"


def test_a_module_refuses_a_size_that_would_change_the_rank():
    module = ferry.compile(parse(SQUEEZE).SerializeToString())
    with pytest.raises(ferry.Error, match="the rank changes when N is 1"):
        ferry.Session(module).run(None, {"x": random(1, 1, 3)})


def test_a_session_compiles_again_for_sizes_that_break_an_assumption():
    assert_matches_onnxruntime(parse(SQUEEZE), *({"x": random(n, 1, 3)} for n in [2, 1, 4]))
    add = parse("(float[A,3] a, float[B,3] b) => (float[?,3] y) { y = Add(a, b) }")
    pairs = [(2, 2), (2, 1), (1, 5)]
    assert_matches_onnxruntime(add, *({"a": random(a, 3), "b": random(b, 3)} for a, b in pairs))
    assert "do not broadcast" in refusal(add, {"a": random(2, 3), "b": random(4, 3)})


def test_one_module_takes_a_shape_that_is_computed_in_floats():
    model = parse(
        """(float[N] x) => (float[?] y) {
            n = Shape(x)
            real = Cast<to=1>(n)
            root = Sqrt(real)
            end = Cast<to=7>(root)
            y = Slice(x, start, end)
        }""",
        start=[0],
    )
    assert_module_matches_onnxruntime(model, {"x": random(10)}, {"x": random(17)})


def test_a_session_compiles_for_each_size_if_an_axis_is_computed_from_one():
    model = parse(
        "(float[N,3,5] x) => (float[?,?,?] y) { n = Shape<end=1>(x) y = ReduceMax(x, n) }"
    )
    assert_matches_onnxruntime(model, {"x": random(1, 3, 5)}, {"x": random(2, 3, 5)})
    with pytest.raises(ferry.Error, match="--dim"):
        ferry.compile(model.SerializeToString())


def test_a_session_never_compiles_a_file_that_has_changed(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(parse(SQUEEZE).SerializeToString())
    unchanged, changed = ferry.Session(path), ferry.Session(path)
    assert unchanged.run(None, {"x": random(1, 1, 3)})[0].shape == (3,)
    path.write_bytes(parse(SQUEEZE.replace("Squeeze", "Neg")).SerializeToString())
    with pytest.raises(ferry.Error, match="the rank changes when N is 1"):
        changed.run(None, {"x": random(1, 1, 3)})


def test_an_input_may_decide_a_shape():
    model = parse(
        """(float[12] x, int64[2] half) => (float[?,?] y) {
            shape = Add(half, half)
            y = Reshape(x, shape)
        }"""
    )
    halves = [np.array([1, 3]), np.array([3, 1])]
    runs = [{"x": random(12), "half": half} for half in halves]
    assert_matches_onnxruntime(model, *runs)
    assert_module_matches_onnxruntime(model, *runs)


def test_an_input_that_decides_an_axis_is_needed_when_compiling():
    model = parse("(float[3,5] x, int64[1] axes) => (float[?,?] y) { y = ReduceMax(x, axes) }")
    assert_matches_onnxruntime(model, *({"x": random(3, 5), "axes": np.array([k])} for k in (0, 1)))
    with pytest.raises(ferry.Error, match='input "axes"'):
        ferry.compile(model.SerializeToString())


def test_an_input_whose_shape_alone_decides_one_is_not():
    module = ferry.compile(flatten_model().SerializeToString())
    assert [port.name for port in ferry.Session(module).get_inputs()] == ["x"]


def test_an_empty_part_of_a_concat_need_not_suit_the_others():
    model = parse("(float[A,B] a, float[3,4] b) => (float[?,4] y) { y = Concat<axis=0>(a, b) }")
    assert_matches_onnxruntime(
        model, *({"a": random(*s), "b": random(3, 4)} for s in [(0, 1), (2, 4)])
    )
    assert "differ outside axis 0" in refusal(model, {"a": random(1, 1), "b": random(3, 4)})


def padded_windows(width):
    """Pads as PyTorch writes them, last axis first, and then a split into windows of 4 by 4."""
    text = f"""(float[b,h,w,2] x, int64[n] data) => (float[?,4,4,2] y) {{
        whole = Shape(x)  size = Gather(whole, inner)  {width}
        bottom, right = Split<num_outputs=2>(extra)
        list = Concat<axis=0>(zero, zero, zero, right, zero, bottom, zero, zero)
        pairs = Reshape(list, by_two)  turned = Slice(pairs, last, far, zero, last)
        ends = Transpose(turned)  pads = Reshape(ends, last)  padded = Pad(x, pads)
        shape = Shape(padded)  b, rows, columns, c = Split<num_outputs=4>(shape)
        down = Div(rows, four)  across = Div(columns, four)
        grid = Concat<axis=0>(b, down, four, across, four, c)  split = Reshape(padded, grid)
        windows = Transpose<perm=[0,1,3,2,4,5]>(split)  y = Reshape(windows, each)
    }}"""
    numbers = {"zero": [0], "one": [1], "four": [4], "last": [-1], "far": [-9], "inner": [1, 2]}
    return parse(text, by_two=[-1, 2], each=[-1, 4, 4, 2], **numbers)


def compiled_output_shape(model):
    return ferry.Session(ferry.compile(model.SerializeToString())).get_outputs()[0].shape


WINDOW_FEEDS = [
    {"x": random(b, h, w, 2), "data": -np.array([h, w]) % 4}
    for b, h, w in [(2, 5, 8), (1, 4, 1), (3, 7, 14)]
]


@pytest.mark.parametrize(
    "width",
    [
        "over = Mod(size, four)  short = Sub(four, over)  extra = Mod(short, four)",
        "over = Mod<fmod=1>(size, four)  short = Sub(four, over)  extra = Mod<fmod=1>(short, four)",
        "negated = Neg(size)  extra = Mod(negated, four)",
    ],
)
def test_padding_to_a_multiple_is_worked_out_when_compiling(width):
    model = padded_windows(width)
    assert "#" not in str(compiled_output_shape(model))
    assert_module_matches_onnxruntime(model, *WINDOW_FEEDS)


def test_only_the_axes_that_are_padded_by_data_get_a_found_size():
    model = padded_windows("places = Sub(inner, one)  extra = Gather(data, places)")
    assert str(compiled_output_shape(model)).count("#") == 2
    assert_module_matches_onnxruntime(model, *WINDOW_FEEDS)
