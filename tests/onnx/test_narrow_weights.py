"""Weights of 2 and 4 bits, as ONNX Runtime's quantiser writes them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import ferry
from tests.onnx.models import (
    assemble,
    assert_matches_onnxruntime,
    assert_same,
    declare,
    integers,
    random,
    refusal,
)

BITS = {
    TensorProto.INT4: 4,
    TensorProto.UINT4: 4,
    TensorProto.INT2: 2,
    TensorProto.UINT2: 2,
    TensorProto.UINT8: 8,
}
X = random(3, 37)


def stored(name, element_type, *shape, raw=True):
    packed = integers(-(-int(np.prod(shape)) * BITS[element_type] // 8))
    data = {"raw_data": packed.tobytes()} if raw else {"int32_data": packed.tolist()}
    return TensorProto(name=name, data_type=element_type, dims=shape, **data)


def scales(*shape):
    return numpy_helper.from_array(random(*shape) / 16, "scales")


def product(element_type, raw=True):
    """Of X and a weight whose last block is short."""
    nodes = [
        helper.make_node(
            "DequantizeLinear", ["w", "scales", "zeros"], ["f"], axis=0, block_size=16
        ),
        helper.make_node("MatMul", ["x", "f"], ["y"]),
    ]
    weight = stored("w", element_type, 37, 7, raw=raw)
    tensors = [weight, scales(3, 7), stored("zeros", element_type, 3, 7, raw=raw)]
    return assemble(nodes, [declare("x", X)], ["y"], 25, tensors)


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("element_type", BITS)
def test_a_narrow_weight_is_dequantised(element_type, raw):
    assert_matches_onnxruntime(product(element_type, raw), {"x": X})


def test_a_narrow_weight_may_be_external(tmp_path):
    want = ferry.Session(product(TensorProto.INT4).SerializeToString()).run(None, {"x": X})
    path = tmp_path / "m.onnx"
    onnx.save(product(TensorProto.INT4), path, save_as_external_data=True, size_threshold=0)
    assert_same(ferry.Session(path).run(None, {"x": X}), want)


def test_a_narrow_weight_that_is_cut_short_is_refused():
    model = product(TensorProto.INT4)
    model.graph.initializer[0].raw_data = bytes(129)
    assert 'tensor "w"' in refusal(model, {"x": X})


def test_other_operators_refuse_a_narrow_weight():
    node = helper.make_node("QuantizeLinear", ["x", "scales", "zeros"], ["y"])
    tensors = [scales(1), stored("zeros", TensorProto.INT4, 1)]
    assert "int4" in refusal(assemble([node], [declare("x", X)], ["y"], 21, tensors), {"x": X})


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("element_type", "bits"),
    [(TensorProto.INT4, 4), (TensorProto.UINT4, 4), (TensorProto.UINT8, 4), (TensorProto.UINT8, 8)],
)
def test_rows_are_gathered_from_a_quantised_table(element_type, bits, has_zeros):
    packing = BITS[element_type] // bits
    tensors = [stored("table", element_type, 11, 48 // packing), scales(11, 3)]
    if has_zeros:
        tensors.append(stored("zeros", element_type, 11, -(-3 // packing)))
    names = ["table", "ids", *(tensor.name for tensor in tensors[1:])]
    node = helper.make_node(
        "GatherBlockQuantized", names, ["y"], domain="com.microsoft", bits=bits, block_size=16
    )
    ids = np.array([[3, 0, 10], [-1, 7, 7]])
    model = assemble([node], [declare("ids", ids)], ["y"], 21, tensors)
    model.opset_import.add(domain="com.microsoft", version=1)
    assert_matches_onnxruntime(model, {"ids": ids})
