"""`ferry run --check`, `--expect` and `--tap`, and what `inspect` says of serial operators."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from tests.client import models

DEVICES = ["cpu", "vulkan", "opencl"]

# Each trip takes 1 from the roots of the trip before, until one of them is not a number.
LOOP = """ferry 1
graph(%x: float32[3], %trips: int64[]) {
  %go = constant(value=bool[]{true})
  %repeat = loop(%trips, %go, %x; carried=1, sizes=[3]) graph(%i: int64[], %v: float32[3]) {
    %on = constant(value=bool[]{true})
    %one = constant(value=float32[]{1})
    %root = sqrt(%v)
    %less = subtract(%root, %one)
    return on = %on, v = %less
  }
  %scaled = add(%repeat, %repeat)
  return y = %scaled
}"""

BRANCH = """ferry 1
graph(%mask: bool[n], %flag: bool[]) {
  %choose = if(%flag, %mask, %mask; sizes=[1, "#2"]) graph(%m: bool[n]) {
    %where = nonzero(%m; count="#0")
    return y = %where
  } graph(%m: bool[n]) {
    %other = logical_not(%m)
    %where_not = nonzero(%other; count="#1")
    return y = %where_not
  }
  %twice = add(%choose, %choose)
  return y = %twice
}"""


def node(op, inputs, name):
    return helper.make_node(op, inputs, [name + ":0"], name)


def save_layers(middle, weight):
    """Three products, each fused with what follows it. `middle` follows the second."""
    nodes = [
        node("MatMul", ["x", "identity"], "/in/MatMul"),
        node("Neg", ["/in/MatMul:0"], "/in/Neg"),
        node("MatMul", ["/in/Neg:0", "weight"], "/mid/MatMul"),
        node(middle, ["/mid/MatMul:0"], "/mid/" + middle),
        helper.make_node("MatMul", [f"/mid/{middle}:0", "identity"], ["y"], "/out/MatMul"),
    ]
    port = ("float32", ["batch", 33])
    weights = {"identity": np.eye(33, dtype="f4"), "weight": weight}
    models.save(models.model(nodes, {"x": port}, {"y": port}, weights))
    np.save("x.npy", models.random(5, 33))


@pytest.fixture
def run(cli):
    """Runs model.onnx, at first the dense layer, on x.npy."""
    models.save(models.dense())
    np.save("x.npy", models.random(5, 33))

    def call(flags, status=0):
        return cli("run", "model.onnx", "-i", "x.npy", *flags.split(), status=status)

    return call


def dense_output():
    return np.maximum(np.load("x.npy") @ models.WEIGHT, 0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "rtol"), [("fp32", 0.001), ("fp16", 0.05)])
def test_a_right_run_agrees_with_the_reference(run, place, device, precision, rtol):
    save_layers("Tanh", models.random(33, 33))
    result = run(f"--check --device {device} --precision {precision}")
    assert "checked against the reference\n  y  agrees  largest error " in result.stdout
    assert f"(rtol {rtol}," in result.stdout


@pytest.mark.parametrize("device", DEVICES)
def test_it_names_the_kernel_that_overflows_in_half_precision(run, place, device):
    save_layers("Abs", np.full((33, 33), 3e4, "f4"))
    run(f"--check --device {device}")
    result = run(f"--check --device {device} --precision fp16 -o out.npz", status=1)
    assert "y  DIFFERS" in result.stdout
    assert "the first kernel to diverge is " in result.stderr
    assert 'of nodes "/mid/MatMul", "/mid/Abs": ' in result.stderr
    assert not np.isfinite(np.load("out.npz")["y"]).all()


def test_rounding_before_an_overflow_is_not_blamed_for_it(cli):
    # Half precision stores 1.0003 as 1, so "cancel" gives 0 for 0.01: a tenth of the typical value.
    Path("g.fg").write_text("""ferry 1 graph(%x: float32[1,2], %w: float32[2,2], %v: float32[2,2]) {
        %a = constant(value=float32[2,2]{1, 0, 0, 1})
        %round = matmul(%x, %a) %cancel = matmul(%round, %w) %overflow = matmul(%cancel, %v)
        %last = matmul(%overflow, %a) return y = %last }""")
    arrays = {"x": [[1.0003, 1]], "w": [[32, 0], [-32, 0.2]], "v": [[1, 0], [0, 1e6]]}
    command = ["run", "g.fg", "-i", "in.npz", "--check", "--precision", "fp16"]
    np.savez("in.npz", **arrays)
    assert 'of node "overflow"' in cli(*command, status=1).stderr
    np.savez("in.npz", **arrays | {"v": np.eye(2)})
    assert 'of node "cancel"' in cli(*command, status=1).stderr


def test_it_names_the_kernel_that_makes_a_nan(run, place):
    save_layers("Sqrt", models.random(33, 33))
    np.savez("want.npz", y=np.zeros((5, 33), "f4"))
    for result in [run("--expect want.npz", status=1), run("--check")]:
        assert "the first kernel to make a NaN is " in result.stderr
        assert 'of nodes "/mid/MatMul", "/mid/Sqrt"\n' in result.stderr


def test_a_nan_in_an_input_is_blamed_on_no_kernel(run):
    np.save("x.npy", np.full((1, 33), np.nan, "f4"))
    assert 'input "x" holds a NaN' in run("--check").stderr


def test_it_names_a_kernel_that_a_rewrite_made_wrong(cli):
    Path("g.fg").write_text("""ferry 1 graph(%a: float32[1,2], %b: float32[2,1]) {
        %s = constant(value=float32[]{0.01})
        %scale = multiply(%a, %s) %product = matmul(%scale, %b) return y = %product }""")
    np.savez("in.npz", a=np.full((1, 2), 1e20, "f4"), b=np.full((2, 1), 1e19, "f4"))
    error = cli("run", "g.fg", "-i", "in.npz", "--check", status=1).stderr
    assert '"product", "scale": it computes what the optimiser made of these nodes' in error


def test_tolerances_decide_and_the_worst_element_is_named(run, place):
    y = dense_output()
    np.save("right.npy", y)
    assert "checked against right.npy\n  y  agrees" in run("--expect right.npy").stdout
    y[3, 2] = 2 * y[3, 2] + 0.5
    np.savez_compressed("wrong.npz", y=y.astype("f8"))
    error = run("--expect wrong.npz", status=1).stderr
    assert 'output "y": 1 of 85 elements differ' in error
    assert "the worst, at [3,2], is " in error
    assert "no kernel diverges, as the outputs agree with the reference" in error
    run("--expect wrong.npz --rtol 0.51 --atol 0.25")
    run("--expect wrong.npz --rtol 0.49 --atol 0.24", status=1)


def test_another_shape_is_a_mismatch(run):
    np.savez("want.npz", y=dense_output()[:1])
    assert "its shape is [5,17], not [1,17]" in run("--expect want.npz", status=1).stderr


def test_a_module_is_checked_only_against_expected_values(cli, run):
    np.savez("right.npz", y=dense_output())
    np.savez("wrong.npz", y=dense_output() + 1)
    cli("compile", "model.onnx")
    Path("model.ferry").replace("model.onnx")
    run("--expect right.npz")
    assert "no kernel is named, as a module holds no" in run("--expect wrong.npz", 1).stderr
    assert "--expect FILE.npz" in run("--check", status=2).stderr
    assert "give the model that it came from" in run("--tap product", status=2).stderr


def test_an_input_that_decides_a_shape_reaches_the_reference(cli):
    np.savez("in.npz", x=models.random(720), shape=np.array([6, -1]))
    result = cli("run", models.save(models.reshape()), "-i", "in.npz", "--check")
    assert "float32[6,120]" in result.stdout
    assert "y  agrees" in result.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rtol 0.1", "only with --check or --expect"),
        ("--check --rtol -1", "0 or more, not -1"),
        ("--check --atol nan", "finite"),
        ("--expect absent.npz", "absent.npz"),
        ("--expect model.onnx", "--expect takes a .npz"),
        ("--expect empty.npz", "nothing is checked"),
        ("--expect unnamed.npz", '"arr_0" is neither an output nor a tap; the outputs are: "y"'),
        ("--expect x.npy -o x.npy", "would replace the expected values"),
        ("--tap ghost", 'no tensor "ghost"'),
        ("--tap layer/matmul", 'is a node, not a tensor; tap its output "product"'),
        ("--tap product -o out.npy", "2 outputs"),
    ],
)
def test_bad_usage_names_its_cause(run, flags, message):
    np.savez("empty.npz")
    np.savez("unnamed.npz", dense_output())
    result = run(flags, status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_taps_follow_the_outputs_and_never_come_from_a_stale_cache(run, place):
    x = np.load("x.npy")
    run("-o out.npz")
    run("-o out.npz --tap product --tap y --tap x --tap weight --tap product --check")
    with np.load("out.npz") as out:
        assert list(out) == ["y", "product", "x", "weight"]
        np.testing.assert_allclose(out["product"], x @ models.WEIGHT, atol=1e-5)
        np.testing.assert_array_equal(out["x"], x)
        np.testing.assert_array_equal(out["weight"], models.WEIGHT)
    run("-o out.npz")
    assert list(np.load("out.npz")) == ["y"]


def test_a_tap_may_be_expected_and_what_is_not_is_said(run):
    np.savez("want.npz", product=np.load("x.npy") @ models.WEIGHT)
    lines = run("--tap product --expect want.npz").stdout.splitlines()
    assert lines[-2].split()[:3] == ["y", "not", "checked"]
    assert lines[-1].split()[:2] == ["product", "agrees"]


def test_a_module_records_its_taps(cli, run):
    cli("compile", "model.onnx", "--tap", "product")
    module = json.loads(cli("inspect", "model.ferry", "--json").stdout)
    assert "tap=product" in module["build"]["options"]
    assert module["outputs"][1] == {"name": "product", "type": "float32", "shape": ["batch", 17]}


@pytest.mark.parametrize("device", DEVICES)
def test_a_loop_is_checked_tapped_and_searched_on_every_trip(cli, place, device):
    Path("g.fg").write_text(LOOP)
    command = ["run", "g.fg", "-i", "in.npz", "--device", device, "--check"]
    np.savez("in.npz", x=np.array([1, 4, 25], "f4"), trips=2)
    result = cli(*command, "--tap", "repeat", "-o", "out.npz")
    assert result.stdout.count("agrees") == 2
    np.testing.assert_allclose(np.load("out.npz")["repeat"], [-1, 0, 1], atol=1e-6)
    assert "outside its branches and loops" in cli(*command, "--tap", "root", status=2).stderr

    np.savez("in.npz", x=np.array([1, 4, 25], "f4"), trips=3)
    assert 'to make a NaN is sqrt_subtract, of nodes "root", "less"' in cli(*command).stderr


@pytest.mark.parametrize(("flag", "y"), [(True, [[2, 6, 8]]), (False, [[0, 4]])])
def test_sizes_that_depend_on_data_are_checked(cli, place, flag, y):
    Path("g.fg").write_text(BRANCH)
    np.savez("in.npz", mask=np.array([0, 1, 0, 1, 1], bool), flag=flag)
    np.save("y.npy", y)
    np.save("short.npy", [[0]])
    command = ["run", "g.fg", "-i", "in.npz"]
    assert "y  agrees" in cli(*command, "--check").stdout
    assert "y  agrees" in cli(*command, "--expect", "y.npy").stdout
    assert "no kernel diverges" in cli(*command, "--expect", "short.npy", status=1).stderr


def test_inspect_lists_the_serial_operators(cli):
    Path("g.fg").write_text(BRANCH)
    cli("compile", "g.fg", "--target", "vulkan")
    (target,) = json.loads(cli("inspect", "g.ferry", "--json").stdout)["targets"]
    assert target["serial"] == [
        {"name": "if", "nodes": ["choose"]},
        {"name": "nonzero", "nodes": ["where"]},
        {"name": "nonzero", "nodes": ["where_not"]},
    ]
    Path("g.fg").write_text(LOOP)
    lines = cli("inspect", "g.fg").stdout.splitlines()
    assert lines[-2:] == ["  SERIAL, ON THE CPU  NODES", "  loop                repeat"]
    assert "SERIAL" not in cli("inspect", models.save(models.dense())).stdout
