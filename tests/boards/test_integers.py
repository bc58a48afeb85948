"""Faults that quantised models have met elsewhere, on each kind of dot product."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ferry
from tests.client import models as client_models
from tests.onnx import models
from tests.onnx.models import constant, floats, integers, one_node


@pytest.fixture(
    params=[
        "host",
        "x86-64-v2",
        "vulkan",
        "aarch64 cortex-a53",
        "aarch64 cortex-a76",
        "aarch64 max",
        "armv7 cortex-a9",
    ]
)
def run(request, board):
    """Runs a model, and gives its first output."""
    place = request.param
    options = {"server": board(*place.split())} if " " in place else {}
    if place == "vulkan":
        options["device"] = place

    def run(model, feeds):
        source = model.SerializeToString()
        if place == "x86-64-v2":
            source = ferry.compile(source, target=place)
        return ferry.Session(source, **options).run(None, feeds)[0]

    return run


def test_sums_of_the_largest_bytes_do_not_saturate(run):
    x = np.full((1, 64), 255, np.uint8)
    for weights in (np.full((64, 1), 127, np.int8), constant(np.full((64, 1), 127), np.int8)):
        assert run(*one_node("MatMulInteger", 10, x, weights)).tolist() == [[2072640]]
    # Whole tiles, at the other extreme.
    y = run(
        *one_node("MatMulInteger", 10, x.repeat(9, 0), constant(np.full((64, 70), -128), np.int8))
    )
    np.testing.assert_array_equal(y, np.full((9, 70), -2088960))


def test_halves_round_to_even_whatever_the_zero_point(run):
    x = np.float32([0.5, 1.5, 2.5, -0.5])
    for zero in (0, 3):
        y = run(*one_node("QuantizeLinear", 13, x, *models.quantised(1, zero, np.int8)))
        assert y.tolist() == [zero, 2 + zero, 2 + zero, zero]


def fake_quantised_product(bias, *tail):
    """Of bytes x, by weights at their largest, plus `bias` steps; then the nodes of `tail`."""
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "step"], ["fx"]),
        helper.make_node("DequantizeLinear", ["w", "step"], ["fw"]),
        helper.make_node("DequantizeLinear", ["b", "bias_step"], ["fb"]),
        helper.make_node("Gemm", ["fx", "fw", "fb"], ["y"]),
        *tail,
    ]
    weights = {"w": np.full((256, 16), 127, np.int8), "b": np.full(16, bias, np.int32)}
    weights |= {"step": np.float32(2**-10), "bias_step": np.float32(2**-20)}
    outputs = {node.output[0]: ("float32", [8, 16]) for node in tail or nodes[-1:]}
    return client_models.model(nodes, {"x": ("uint8", [8, 256])}, outputs, weights)


def test_a_bias_at_the_end_of_int32_does_not_wrap(run):
    y = run(fake_quantised_product(2**31 - 1), {"x": np.full((8, 256), 255, np.uint8)})
    np.testing.assert_allclose(y, (2**31 - 1 + 256 * 255 * 127) / 2**20, rtol=1e-6)


def test_half_precision_does_not_narrow_sums_that_two_kernels_read():
    tail = [helper.make_node("QuantizeLinear", ["y", f"scale{i}"], [f"q{i}"]) for i in range(2)]
    model = fake_quantised_product(0, *tail)
    for i, output in enumerate(model.graph.output):
        output.type.tensor_type.elem_type = onnx.TensorProto.UINT8
        model.graph.initializer.append(numpy_helper.from_array(np.float32(i + 1), f"scale{i}"))
    module = ferry.compile(model.SerializeToString(), precision="fp16")
    q = ferry.Session(module).run(None, {"x": np.full((8, 256), 255, np.uint8)})
    assert [np.unique(each).tolist() for each in q] == [[8], [4]]


def test_the_least_scale_saturates(run):
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "ten"], ["f"]),
        helper.make_node("Sub", ["f", "ten"], ["less"]),
        helper.make_node("QuantizeLinear", ["less", "least"], ["y"]),
    ]
    weights = {"ten": np.float32(10), "least": np.finfo(np.float32).tiny}
    model = client_models.model(nodes, {"x": ("uint8", [3])}, {"y": ("uint8", [3])}, weights)
    assert run(model, {"x": np.uint8([0, 1, 2])}).tolist() == [0, 0, 255]


def test_a_scale_has_a_gradient():
    node = helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"])
    weights = {"q": np.int8([2, 3, 4]), "zero": np.int8(1)}
    model = client_models.model(
        [node], {"scale": ("float32", [])}, {"y": ("float32", [3])}, weights
    )
    feeds = {"scale": np.array(0.1, np.float32), "y_grad": np.float32([1, 10, 100])}
    session = ferry.Session(ferry.grad(model.SerializeToString(), "scale"))
    assert session.run(["scale_grad"], feeds)[0] == 321


def test_a_border_counts_as_real_zero(run):
    x = np.full((1, 5, 4, 4), 129, np.uint8)
    arguments = [x, *models.quantised(1, 128), constant(np.ones((2, 5, 3, 3)), np.int8)]
    arguments += [*models.quantised(1, 0, np.int8), *models.quantised(1, 0)]
    y = run(*one_node("QLinearConv", 10, *arguments, pads=[1, 1, 1, 1]))
    taps = np.outer([2, 3, 3, 2], [2, 3, 3, 2])
    np.testing.assert_array_equal(y, np.broadcast_to(5 * taps, (1, 2, 4, 4)))


def test_requantising_is_one_float32_product_on_every_target(run):
    x, w = integers(13, 200), integers(200, 70, dtype=np.int8)
    scales = np.random.default_rng(0).uniform(0.001, 0.002, 70).astype(np.float32)
    arguments = [x, *models.quantised(0.013, 131), constant(w), floats(scales)]
    arguments += [constant(np.zeros(70), np.int8), *models.quantised(0.031, 117)]
    sums = (x.astype(np.int64) - 131) @ w.astype(np.int64)
    steps = sums.astype(np.float32) * (np.float32(0.013) * scales / np.float32(0.031))
    y = run(*one_node("QLinearMatMul", 10, *arguments))
    np.testing.assert_array_equal(y, np.clip(np.rint(steps) + 117, 0, 255))


def five_convolutions():
    """Each is quantised in its own way, and is named for that."""
    nodes, values = [], {"s": np.float32(0.05), "z": np.uint8(120), "z16": np.int16(0)}

    def add(op, inputs, name, **attributes):
        nodes.append(helper.make_node(op, inputs, [name], name=name, **attributes))
        return name

    x = "x"
    for i, name in enumerate(["plain", "by_channel", "float_input", "wide", "by_input_channel"]):
        if name != "float_input":
            zero = "z16" if name == "wide" else "z"
            x = add(
                "DequantizeLinear",
                [add("QuantizeLinear", [x, "s", zero], f"q{i}"), "s", zero],
                f"x{i}",
            )
        values[f"w{i}"] = integers(8, 8, 3, 3, dtype=np.int8, seed=i) // 2
        values[f"s{i}"] = (
            np.linspace(1, 2, 8, dtype=np.float32) / 500 if "channel" in name else np.float32(0.002)
        )
        weights = add(
            "DequantizeLinear", [f"w{i}", f"s{i}"], f"d{i}", axis=int(name == "by_input_channel")
        )
        x = add("Conv", [x, weights], name, pads=[1, 1, 1, 1])
    feeds = {"x": models.random(1, 8, 6, 6)}
    constants = [numpy_helper.from_array(np.asarray(v), name) for name, v in values.items()]
    return models.assemble(nodes, [models.declare("x", feeds["x"])], [x], 21, constants), feeds


def test_a_model_that_is_partly_in_integers_agrees_with_onnx_runtime(run):
    model, feeds = five_convolutions()
    (expected,) = models.oracle(model).run(None, feeds)
    np.testing.assert_allclose(run(model, feeds), expected, atol=0.02)


@pytest.mark.parametrize("target", ["host", "aarch64", "vulkan"])
def test_inspect_says_which_layers_run_in_integers_and_why_others_do_not(cli, target):
    onnx.save(five_convolutions()[0], "m.onnx")
    (variant,) = json.loads(cli("inspect", "m.onnx", "--target", target, "--json").stdout)[
        "targets"
    ]
    assert {each["node"]: (each["arithmetic"], each["reason"]) for each in variant["layers"]} == {
        "plain": ("int8", ""),
        "by_channel": ("int8", ""),
        "float_input": ("float32", "its input is not quantised"),
        "wide": ("float32", "its input is int16, not 8 bits"),
        "by_input_channel": (
            "float32",
            "the scale or zero point of its weight varies within one sum",
        ),
    }
    assert re.search(r"wide +float32 +its input is int16", cli("inspect", "m.onnx").stdout)


@pytest.mark.parametrize(
    ("target", "product", "count"),
    [
        ("x86-64-v3", r"vpmaddwd.*ymm", r"vpshufb"),
        ("x86-64-v3:alderlake", r"\{vex\}\s+vpdpbusd.*ymm", r"vpshufb"),
        ("x86-64-v4:icelake-server", r"vpdpbusd.*zmm", r"vpopcntd.*zmm"),
        ("aarch64", r"smlal.*h\[\d\]", r"\bcnt"),
        ("aarch64:cortex-a76", r"sdot.*4b\[\d\]", r"\bcnt"),
        ("aarch64:neoverse-v1", r"smmla", r"\bcnt"),
        ("armv7", r"vmlal\.s16", r"vcnt"),
        ("cuda:sm_87", r"dp4a", r"popc"),
    ],
)
def test_each_target_gets_its_own_instructions(cli, target, product, count):
    Path(
        "g.fg"
    ).write_text("""ferry 1 graph(%x: uint8[64,256], %w: int8[64,256], %b: uint32[64,32]) {
        %1 = dense(%x, %w) %2 = binary_dense(%b, %b) return y = %1, z = %2 }""")
    cli("compile", "g.fg", "--target", target, "--dump", "dump", "-o", "m.ferry")
    code = "".join(f.read_text() for f in Path("dump").iterdir() if f.suffix in (".s", ".ptx"))
    assert re.search(product, code)
    assert re.search(count, code)


def test_only_a_module_that_uses_a_dot_product_requires_it(cli):
    for dtype, is_required in (("float32", False), ("int8", True)):
        Path("g.fg").write_text(
            f"ferry 1 graph(%x: {dtype}[64,64]) {{ %1 = dense(%x, %x) return y = %1 }}"
        )
        report = cli("inspect", "g.fg", "--target", "x86-64-v4:cascadelake", "--json").stdout
        assert (
            "avx512vnni" in json.loads(report)["targets"][0]["requires"]["features"]
        ) == is_required
