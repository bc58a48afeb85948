"""What `ferry run` reads and writes, checked against NumPy's and ONNX's own readers and writers."""

import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from tests.client import models


def run_copies(cli, arrays, *inputs):
    """Sends files through a model that copies its inputs, and expects `arrays` back."""
    cli("run", models.save(models.copies(arrays)), *inputs, "--output", "out.npz")
    with np.load("out.npz") as outputs:
        assert list(outputs) == [name + "_copy" for name in arrays]
        for name, array in arrays.items():
            native = array.astype(array.dtype.name)
            np.testing.assert_array_equal(outputs[name + "_copy"], native, strict=True)


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_every_type_survives_every_layout(cli, savez, order, byte_order):
    values = np.random.default_rng(0).integers(0, 100, (2, 3, 5))
    arrays = {
        name: values.astype(np.dtype(name).newbyteorder(byte_order), order=order)
        for name in models.DTYPES
    }
    savez("in.npz", **arrays)
    run_copies(cli, arrays, "--input", "in.npz")


def test_scalars_vectors_and_empty_arrays_keep_their_shapes(cli):
    arrays = {"scalar": np.array(2.5), "vector": np.arange(1), "empty": np.zeros((3, 0))}
    np.savez("in.npz", **arrays)
    run_copies(cli, arrays, "--input", "in.npz")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_reads_each_npy_version(cli, version):
    x = models.random(3, 7)
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version)
    run_copies(cli, {"x": x}, "--input", "x.npy")


def test_reads_zip64_records(cli, monkeypatch):
    x = models.random(3, 7)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    np.savez("in.npz", x=x)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 2**31 - 1)
    assert b"PK\x06\x06" in Path("in.npz").read_bytes()
    run_copies(cli, {"x": x}, "--input", "in.npz")


def test_odd_names_survive(cli):
    names = ["/layer/out:0", "../up", "naïve 名前", "a=b", "two\nlines", "x.npy"]
    arrays = {name: models.random(2, seed=i) for i, name in enumerate(names)}
    np.savez("in.npz", **arrays)
    run_copies(cli, arrays, "--input", "in.npz")


def test_names_and_paths_may_hold_an_equals_sign(cli):
    arrays = {"k=v": models.random(2), "plain": models.random(3)}
    np.save("a=1.npy", arrays["k=v"])
    np.save("b=2.npy", arrays["plain"])
    run_copies(cli, arrays, "--input", "b=2.npy", "--input", "k=v=a=1.npy")


def test_onnx_tensors_go_by_their_own_name_or_else_in_order(cli):
    arrays = {"a": models.random(3), "b": models.random(3, seed=1)}
    Path("b.pb").write_bytes(numpy_helper.from_array(arrays["b"], "b").SerializeToString())
    Path("a.pb").write_bytes(numpy_helper.from_array(arrays["a"], "other").SerializeToString())
    run_copies(cli, arrays, "--input", "b.pb", "--input", "a.pb")


def test_a_name_picks_its_array_from_an_archive(cli):
    x = models.random(3)
    np.savez("in.npz", x=x, labels=np.arange(3))
    run_copies(cli, {"x": x}, "--input", "x=in.npz")


def test_reads_a_pipe_and_writes_one_output_as_npy(cli):
    x = models.random(5, 33)
    np.save("x.npy", x)
    command = ["ferry", "run", models.save(models.dense()), "-i", "/dev/stdin", "-o", "y.npy"]
    subprocess.run(command, input=Path("x.npy").read_bytes(), check=True)
    models.assert_dense(np.load("y.npy"), x)


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (np.array([{"a": 1}], dtype=object), "pickled"),
        (np.zeros(3, np.complex64), '"<c8" is not supported'),
        (np.array(["text"]), '"<U4" is not supported'),
        (np.zeros(3, [("field", "f4")]), "structured"),
    ],
)
def test_refuses_what_is_not_plain_numbers(cli, array, reason):
    np.savez("in.npz", x=array)
    error = cli("run", models.save(models.dense()), "--input", "in.npz", status=2).stderr
    assert 'in.npz: array "x"' in error
    assert reason in error


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_refuses_a_file_that_is_cut_short(cli, name):
    np.save("x.npy", models.random(1, 33))
    np.savez("x.npz", x=models.random(1, 33))
    whole = Path(name).read_bytes()
    model = models.save(models.dense())
    for length in [0, 3, 7, 9, 40, 128, len(whole) - 1]:
        Path(name).write_bytes(whole[:length])
        assert name in cli("run", model, "--input", name, status=2).stderr


def test_refuses_an_archive_with_a_flipped_bit(cli):
    x = models.random(1, 33)
    np.savez("x.npz", x=x)
    archive = bytearray(Path("x.npz").read_bytes())
    archive[archive.index(x.tobytes())] ^= 1
    Path("x.npz").write_bytes(archive)
    assert "CRC" in cli("run", models.save(models.dense()), "--input", "x.npz", status=2).stderr


def test_a_shape_is_not_taken_on_trust(cli):
    with Path("x.npy").open("wb") as file:
        header = {"descr": ">f4", "fortran_order": True, "shape": (2**40, 33)}
        np.lib.format.write_array_header_1_0(file, header)
    error = cli("run", models.save(models.dense()), "--input", "x.npy", status=2).stderr
    assert f"takes {2**40 * 33 * 4} bytes, but 0 are given" in error


def run_as(cli, dtype, array, status=0):
    np.save("x.npy", array)
    model = models.save(models.copies({"x": np.zeros(array.shape, dtype)}))
    return cli("run", model, "--input", "x.npy", "--output", "y.npy", status=status).stderr


@pytest.mark.parametrize(
    ("given", "values", "wanted"),
    [
        ("float64", [0.1, -3e38, 1e-60, np.inf, np.nan], "float32"),
        ("float32", [0.1, 65504], "float16"),
        ("int32", [-(2**31), 2**31 - 1], "int64"),
        ("int64", [-(2**31), 2**31 - 1], "int32"),
        ("uint64", [2**63 - 1], "int64"),
        ("int32", [2**24, -(2**31)], "float32"),
        ("float64", [-(2.0**63), 7, -0.0], "int64"),
        ("int64", [0, 1], "bool"),
        ("bool", [False, True], "float32"),
    ],
)
def test_a_type_is_converted_with_a_note_where_that_is_safe(cli, given, values, wanted):
    array = np.array(values, given)
    assert run_as(cli, wanted, array) == f'note: converted input "x" from {given} to {wanted}\n'
    np.testing.assert_array_equal(np.load("y.npy"), array.astype(wanted), strict=True)


@pytest.mark.parametrize(
    ("given", "value", "wanted"),
    [
        ("float64", 1e39, "float32"),
        ("float32", 65520, "float16"),
        ("float64", 1.5, "int64"),
        ("float64", np.nan, "int64"),
        ("float64", 2.0**63, "int64"),
        ("float64", 2.0**64, "uint64"),
        ("float32", -1, "uint8"),
        ("int64", 2**31, "int32"),
        ("int64", -1, "uint64"),
        ("uint64", 2**63, "int64"),
        ("int32", 2**24 + 1, "float32"),
        ("int64", 2**53 + 1, "float64"),
        ("int64", 2**63 - 1, "float64"),
        ("uint8", 2, "bool"),
    ],
)
def test_a_value_that_would_change_is_refused_with_its_place(cli, given, value, wanted):
    error = run_as(cli, wanted, np.array([[0, 0], [value, 0]], given), status=2)
    assert f'input "x" must be {wanted}, but it is {given}, and {wanted} cannot hold' in error
    assert " at [1,0]" in error
