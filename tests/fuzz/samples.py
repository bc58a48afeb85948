"""Sound inputs of each reader, for the fuzzers and the damage to start from."""

import io
import json
import random
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import ferry
from tests.client import models

KEPT = Path(__file__).parent / "inputs"
CASES = Path(onnx.__file__).parent / "backend/test/data/node"
DIGITS = Path(__file__).parents[2] / "examples/digits/digits.onnx"
EXTREMES = [0, -1, 1, 17, 2**16, 2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1, -(2**63)]


def onnx_models(every=1):
    files = [DIGITS, *sorted(CASES.glob("*/model.onnx"))[::every]]
    return [file.read_bytes() for file in files if file.stat().st_size < 1 << 15]


def with_extremes(case, chance):
    """The model of a case, with its integer inputs as constants and some numbers at their extremes.

    A fuzzer seldom makes those, as a longer number changes the length of every message around it.
    """
    model = onnx.load(case / "model.onnx")
    graph = model.graph

    def maybe(number):
        return chance.choice(EXTREMES) if chance.random() < odds else number

    odds = chance.choice([0.05, 0.2, 0.5])
    for i, port in enumerate(graph.input):
        if port.type.tensor_type.elem_type == onnx.TensorProto.INT64:
            given = numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/input_{i}.pb"))
            values = np.int64([maybe(v) for v in given.flat]).reshape(given.shape)
            graph.initializer.append(numpy_helper.from_array(values, port.name))
        for dim in port.type.tensor_type.shape.dim if chance.random() < 0.4 else ():
            dim.dim_value = maybe(dim.dim_value)
    for port in graph.output:
        port.ClearField("type")
    for attribute in (each for node in graph.node for each in node.attribute):
        attribute.ints[:] = map(maybe, list(attribute.ints))
        if attribute.HasField("i"):
            attribute.i = maybe(attribute.i)
    return model.SerializeToString()


def extreme_models(each=8):
    chance = random.Random(0)
    cases = [c for c in sorted(CASES.iterdir()) if (c / "model.onnx").stat().st_size < 1 << 12]
    return [*dict.fromkeys(with_extremes(case, chance) for case in cases for _ in range(each))]


def modules(every=25):
    found = []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "m.ferry"
        for model in onnx_models(every):
            try:
                ferry.compile(model, ["host", "vulkan"]).save(file)
            except ferry.Error:
                continue
            found.append(file.read_bytes())
    return found


def manifests():
    return [module[24 : 24 + int.from_bytes(module[12:16], "little")] for module in modules(8)]


def texts(every=8):
    """As imported, and in the primitive operators."""
    found = []
    for model in onnx_models(every):
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "m.onnx").write_bytes(model)
            command = ["ferry", "compile", "m.onnx", "--dump", "."]
            subprocess.run(command, cwd=folder, capture_output=True)
            for pattern in ("*_imported.fg", "*_fuse.fg"):
                found += [file.read_bytes() for file in Path(folder).glob(pattern)]
    return found


def arrays():
    found = [file.read_bytes() for file in sorted(CASES.glob("*/*/input_0.pb"))[::20]]
    for dtype in [*models.DTYPES, ">f4"]:
        x = np.arange(6).astype(dtype).reshape(2, 3)
        for save in (np.save, np.savez, np.savez_compressed):
            for array in (x, x.T):
                save(file := io.BytesIO(), array)
                found.append(file.getvalue())
    return found


def http_bodies():
    found = []
    for datatype, data in [("FP16", [[1.5], [2]]), ("INT64", [1, -2]), ("BOOL", [True, False])]:
        x = {"name": "x", "datatype": datatype, "shape": [2, 1]}
        outputs = [{"name": "y", "parameters": {"binary_data": True}}]
        body = {"id": "a", "parameters": {"timeout": 5}, "outputs": outputs}
        found.append(b"\n" + json.dumps(body | {"inputs": [x | {"data": data}]}).encode())
        head = json.dumps(body | {"inputs": [x | {"parameters": {"binary_data_size": 4}}]})
        found.append(f"{len(head)}\n{head}1234".encode())
    return found


BY_TARGET = {
    "onnx": lambda: onnx_models() + extreme_models(),
    "text": texts,
    "module": manifests,
    "arrays": arrays,
    "http": http_bodies,
    "agent": list,
}
