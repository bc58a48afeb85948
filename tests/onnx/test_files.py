"""How models are stored: encodings of weights, external data, and files that are not models."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import ferry
from tests.onnx.models import assemble, assert_same, declare, load, parse, random, refusal, run

TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
WEIGHT = random(5)


def returning(tensors):
    nodes = [helper.make_node("Identity", [t.name], [f"{t.name}_out"]) for t in tensors]
    return assemble(nodes, [], [node.output[0] for node in nodes], initializers=tensors)


def extremes(dtype):
    if dtype.kind == "b":
        return np.array([True, False, True])
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return np.array([limits.min, 1, limits.max], dtype)


@pytest.mark.parametrize("raw", [True, False])
def test_weights_of_every_type_load_from_both_encodings(raw):
    arrays = [extremes(np.dtype(name)) for name in TYPES.split()]
    tensors = [
        helper.make_tensor(
            a.dtype.name,
            helper.np_dtype_to_tensor_dtype(a.dtype),
            a.shape,
            a.tobytes() if raw else a,
            raw=raw,
        )
        for a in arrays
    ]
    for got, want in zip(run(returning(tensors), {}), arrays, strict=True):
        assert (got.dtype, got.tobytes()) == (want.dtype, want.tobytes())


@pytest.mark.parametrize("data", [{"raw_data": bytes(8)}, {"float_data": [1, 2]}])
def test_a_declared_size_is_checked_before_it_is_allocated(data):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2**40], **data)
    message = refusal(returning([tensor]))
    assert 'tensor "w"' in message
    assert "are given" in message


def adding_model():
    return parse("(float[5] x) => (float[5] y) { y = Add(x, w) }", w=WEIGHT)


def test_an_initializer_among_the_inputs_is_a_constant():
    model = adding_model()
    model.graph.input.append(declare("w", WEIGHT))
    session = load(model)
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert_same(session.run(None, {"x": WEIGHT}), [2 * WEIGHT])


def test_shapes_that_an_edit_left_stale_are_ignored():
    model = parse("(float[N,5] x) => (float[1,7] y) { t = Add(x, w) y = Neg(t) }", w=WEIGHT)
    model.graph.value_info.append(declare("t", random(1, 9, 2)))
    assert_same(run(model, {"x": random(3, 5)}), [-(random(3, 5) + WEIGHT)])


def test_nodes_weights_and_dimensions_may_have_any_name():
    name = 'a "b"\\ */ %0 #1\n名'
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [name, 5])
    weight = onnx.numpy_helper.from_array(WEIGHT, name)
    model = assemble([helper.make_node("Add", ["x", name], ["y"], name)], [x], ["y"], 18, [weight])
    for device in ["cpu", "vulkan", "opencl"]:
        session = load(model, device=device)
        assert session.get_inputs()[0].shape == [name, 5]
        assert_same(session.run(None, {"x": random(3, 5)}), [random(3, 5) + WEIGHT])


def save_with_external_weight(path, **fields):
    model = adding_model()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in fields.items():
        weight.external_data.add(key=key, value=str(value))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def assert_adds_the_weight(path):
    assert_same(ferry.Session(path).run(None, {"x": WEIGHT}), [2 * WEIGHT])


def test_external_data_is_found_beside_the_model_from_another_folder(tmp_path, monkeypatch):
    save_with_external_weight(tmp_path / "sub/m.onnx", location="w.bin", offset=3, length=20)
    (tmp_path / "sub/w.bin").write_bytes(b"odd" + WEIGHT.tobytes() + b"more")
    monkeypatch.chdir(tmp_path)
    assert_adds_the_weight("sub/m.onnx")


def test_a_model_and_its_data_may_both_be_links_into_one_store(tmp_path):
    save_with_external_weight(tmp_path / "store/1", location="w.bin")
    (tmp_path / "store/2").write_bytes(WEIGHT.tobytes())
    (tmp_path / "m").mkdir()
    (tmp_path / "m/m.onnx").symlink_to("../store/1")
    (tmp_path / "m/w.bin").symlink_to("../store/2")
    assert_adds_the_weight(tmp_path / "m/m.onnx")


@pytest.mark.parametrize("location", ["../w.bin", "{folder}/w.bin", "link.bin"])
def test_external_data_outside_the_folder_is_refused_by_name(tmp_path, location):
    location = location.format(folder=tmp_path)
    path = save_with_external_weight(tmp_path / "sub/m.onnx", location=location)
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    (tmp_path / "sub/link.bin").symlink_to("../w.bin")
    with pytest.raises(ferry.Error, match="outside the model's folder") as caught:
        assert_adds_the_weight(path)
    assert location in str(caught.value)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"offset": 4}, 'past the end of external data "w.bin"'),
        ({"offset": 2**64 - 4}, 'past the end of external data "w.bin"'),
        ({"offset": -4}, "not a count of bytes"),
        ({"length": 16}, "takes 20 bytes"),
        ({"location": "absent.bin"}, 'cannot read external data "absent.bin"'),
    ],
)
def test_external_data_that_is_not_there_is_refused(tmp_path, fields, problem):
    path = save_with_external_weight(tmp_path / "m.onnx", **{"location": "w.bin"} | fields)
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    with pytest.raises(ferry.Error, match=problem):
        assert_adds_the_weight(path)


def test_external_data_needs_the_path_of_the_model(tmp_path):
    path = save_with_external_weight(tmp_path / "m.onnx", location="w.bin")
    assert "give the model's path" in refusal(onnx.load(path, load_external_data=False))


@pytest.mark.parametrize(
    ("contents", "problem"),
    [
        (b"", "is empty"),
        (adding_model().SerializeToString()[:40], "truncated"),
        (b"\xff\xd8\xff\xe0 a photograph", "not an ONNX model"),
        (onnx.ModelProto(ir_version=10).SerializeToString(), "holds no graph"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"PK\x03\x04\x00\x00\x08\x08archive/data.pkl", "PyTorch checkpoint"),
        (b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.", "PyTorch checkpoint"),
        (b"\x1c\x00\x00\x00TFL3\x14\x00 \x00", "TFLite"),
        (b'\x0a\0\0\0\0\0\0\0{"w":{}}  ', "safetensors"),
        (b"GGUF\x03\0\0\0", "GGUF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_a_model_is_called_by_its_name(tmp_path, contents, problem):
    (tmp_path / "m.onnx").write_bytes(contents)
    with pytest.raises(ferry.Error, match=problem) as caught:
        ferry.Session(tmp_path / "m.onnx")
    assert str(caught.value).count("m.onnx") == 1


def test_every_truncation_is_refused():
    contents = adding_model().SerializeToString()
    for length in range(len(contents)):
        with pytest.raises(ferry.Error):
            ferry.Session(contents[:length])


def test_external_data_may_lie_past_four_gibibytes(tmp_path):
    path = save_with_external_weight(tmp_path / "m.onnx", location="w.bin", offset=2**32 + 64)
    with (tmp_path / "w.bin").open("wb") as sparse:
        sparse.seek(2**32 + 64)
        sparse.write(WEIGHT.tobytes())
    assert_adds_the_weight(ferry.compile(path))


@pytest.mark.skipif("FERRY_TEST_HUGE" not in os.environ, reason="slow; set FERRY_TEST_HUGE")
def test_one_weight_may_be_larger_than_two_gibibytes(cli, place):
    rows = 2**29 // len(WEIGHT) + 7
    model = parse("(int64[2] x) => (float[2,5] y) { y = Gather(w, x) }")
    weight = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[rows, 5])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="w.bin")
    Path("m.onnx").write_bytes(model.SerializeToString())
    with Path("w.bin").open("wb") as sparse:
        sparse.seek((rows - 1) * WEIGHT.nbytes)
        sparse.write(WEIGHT.tobytes())
    np.save("x.npy", [rows - 1, 0])
    cli("run", "m.onnx", "--input", "x.npy", "--output", "y.npy")
    assert_same([np.load("y.npy")], [np.stack([WEIGHT, 0 * WEIGHT])])
