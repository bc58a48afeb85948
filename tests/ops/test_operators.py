"""Every public operator against NumPy and SciPy, on each back end and by each way in."""

import numpy as np
import pytest
from onnx import helper

import ferry
from tests.onnx import models
from tests.ops import harness
from tests.ops.case import GENERATORS


def test_every_operator_has_an_oracle():
    assert {*harness.NAMES, "winograd_weight_transform"} == set(ferry.ops.__all__)


@pytest.mark.parametrize("device", harness.CASES_ON)
@pytest.mark.parametrize("name", harness.NAMES)
def test_matches_its_oracle(name, device):
    draws = harness.draws(name, harness.CASES_ON[device], device)
    for case, results in harness.results_of(name, device, draws):
        harness.assert_right(case, results)


def nodes_of(name, case):
    """The operator, inputs, results and attributes of each node."""
    inputs = [f"x{k}" for k in range(len(case.inputs))]
    results = [f"y{k}" for k in range(len(case.expected()))]
    attrs = {key: int(v) if isinstance(v, bool) else v for key, v in case.attrs.items()}
    if name != "conv2d_winograd":
        return [(name, inputs, results, attrs)]
    first = ("winograd_weight_transform", ["x1"], ["u"], {"tile_size": attrs["tile_size"]})
    return [first, (name, ["x0", "u"], results, attrs)]


def as_onnx(nodes, feeds):
    made = []
    for op, inputs, results, attrs in nodes:
        made.append(helper.make_node(op, inputs, results, domain="ferry"))
        for key, value in attrs.items():
            kind = helper.AttributeProto.INTS if isinstance(value, list) else None
            made[-1].attribute.append(helper.make_attribute(key, value, attr_type=kind))
    model = models.assemble(made, [models.declare(*feed) for feed in feeds.items()], nodes[-1][2])
    model.opset_import.append(helper.make_opsetid("ferry", 1))
    return model.SerializeToString()


def as_text(nodes, feeds):
    def values(names):
        return ", ".join(f"%{name}" for name in names)

    header = ", ".join(f"%{name}: {x.dtype}{list(x.shape)}" for name, x in feeds.items())
    lines = [f"ferry 1 graph({header}) {{"]
    for op, inputs, results, attrs in nodes:
        arguments = [values(inputs), ", ".join(f"{key}={value}" for key, value in attrs.items())]
        lines.append(f"{values(results)} = {op}({'; '.join(filter(None, arguments))})")
    lines.append("return " + ", ".join(f"{name} = %{name}" for name in nodes[-1][2]) + " }")
    return "\n".join(lines).encode()


@pytest.mark.parametrize("form", [as_onnx, as_text])
@pytest.mark.parametrize("name", harness.NAMES)
def test_can_be_written_in_a_file(name, form):
    case = GENERATORS[name](*harness.draws(name, 1, form.__name__))
    feeds = {f"x{k}": x for k, x in enumerate(case.inputs)}
    harness.assert_right(case, ferry.Session(form(nodes_of(name, case), feeds)).run(None, feeds))


def spoiled(draw, case):
    """The arguments, with one of them changed at random."""
    inputs, attrs = list(case.inputs), dict(case.attrs)
    if attrs and (not inputs or draw.flag()):
        key = draw.pick(list(attrs))
        if isinstance(attrs[key], list):
            attrs[key] = draw.several(draw.pick([len(attrs[key]), draw.between(0, 4)]), -2, 5)
        elif isinstance(attrs[key], str):
            attrs[key] = draw.pick(["", "NHWC", "NC", "NCHW0c", "OIHW4o", "bool", "int8", "sum"])
        else:
            attrs[key] = draw.pick([-9, -1, 0, 1, 2, 5, 70])
    else:
        k = draw.between(0, len(inputs) - 1)
        shape = [draw.pick([size, size, size, 0, 1, size + 1]) for size in inputs[k].shape]
        shape = draw.pick([shape, shape, shape[1:], [*shape, 2], []])
        inputs[k] = np.zeros(shape, draw.pick([inputs[k].dtype] * 3 + ["bool", "int32", "float32"]))
    return inputs, attrs


@pytest.mark.parametrize("name", harness.NAMES)
def test_odd_arguments_are_refused_or_run(name):
    accepted = []
    for draw in harness.draws(name, 40, "odd"):
        inputs, attrs = spoiled(draw, GENERATORS[name](draw))
        graph = ferry.Graph()
        feeds = {f"x{k}": x for k, x in enumerate(inputs)}
        try:
            values = [graph.input(port, x.shape, x.dtype) for port, x in feeds.items()]
            graph.output("y", harness.apply(name, values, attrs)[0])
            accepted.append((graph, feeds))
        except ferry.Error as error:
            assert error.code == "INVALID_ARGUMENT", f"{error}: {attrs} {graph}"
    # Those with empty inputs first, as they have the most edges.
    accepted.sort(key=lambda each: all(x.size for x in each[1].values()))
    for graph, feeds in accepted[:3]:
        try:
            (y,) = ferry.Session(graph).run(None, feeds)
            assert list(y.shape) == graph.outputs["y"].shape
        except ferry.Error as error:
            assert "is out of range" in str(error), f"{error}: {graph}"
